//! PNG, JPEG, BMP and GIF images. The codecs need the `image` feature.

#[cfg(feature = "image")]
mod codecs;

#[cfg(feature = "image")]
pub use codecs::{decode, encode};

/// How to store an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// PNG, with zlib's level from 0 to 9 or else its default.
    Png(Option<u8>),
    /// Baseline JPEG without chroma subsampling, of a quality up to 100.
    Jpeg(u8),
}

/// Fails, since the codecs are not built.
#[cfg(not(feature = "image"))]
pub fn decode(_bytes: &[u8], _max_bytes: usize) -> crate::Result<crate::RawArray> {
    Err(not_built())
}

/// Fails, since the codecs are not built.
#[cfg(not(feature = "image"))]
pub fn encode(_pixels: &crate::RawArray, _encoding: Encoding) -> crate::Result<Vec<u8>> {
    Err(not_built())
}

#[cfg(not(feature = "image"))]
fn not_built() -> crate::Error {
    crate::error::error!(Unsupported, "image codecs need Ferroflow's cargo feature \"image\"")
}
