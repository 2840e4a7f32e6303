//! PNG, JPEG, BMP, GIF and WebP images. The codecs need the `image` feature.

#[cfg(feature = "image")]
mod channels;
#[cfg(feature = "image")]
mod decoding;
#[cfg(feature = "image")]
mod encoding;
#[cfg(feature = "image")]
mod layout;

#[cfg(feature = "image")]
pub use {
    decoding::{decode, jpeg_shape, orientation},
    encoding::encode,
};

/// How to store an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding<'a> {
    /// PNG, with zlib's level from 0 to 9 or else its default.
    Png(Option<u8>),
    /// JPEG.
    Jpeg(Jpeg<'a>),
}

/// The choices in a JPEG file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jpeg<'a> {
    /// Up to 100.
    pub quality: u8,
    /// Whether a coarse image comes first.
    pub progressive: bool,
    /// Whether the Huffman tables are made for this image.
    pub optimize_size: bool,
    /// Whether colour has half the resolution along both axes.
    pub chroma_downsampling: bool,
    /// Pixels to the unit, across and down.
    pub density: (u16, u16),
    /// Whether that unit is the centimetre rather than the inch.
    pub is_metric: bool,
    /// An XMP packet, or nothing.
    pub xmp_metadata: &'a [u8],
}

/// Fails, since the codecs are not built.
#[cfg(not(feature = "image"))]
pub fn decode(_bytes: &[u8], _channels: Option<usize>, _max_bytes: usize) -> crate::Result<crate::RawArray> {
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

/// Stands in for the reader of EXIF orientations, which this build lacks.
///
/// # Errors
/// Always.
#[cfg(not(feature = "image"))]
pub fn orientation(_bytes: &[u8]) -> crate::Result<u8> {
    Err(not_built())
}

/// Stands in for the reader of JPEG headers, which this build lacks.
///
/// # Errors
/// Always.
#[cfg(not(feature = "image"))]
pub fn jpeg_shape(_bytes: &[u8]) -> crate::Result<[usize; 3]> {
    Err(not_built())
}
