//! `tf.image`. An image is `[height, width, channels]`, and most functions also take a batch of them.
//!
//! Floats run from 0 to 1, and integers from 0 to their greatest value. The codecs need the cargo feature `image`,
//! which is on by default.
//!
//! ```
//! # use ferroflow::{self as tf, image};
//! let pixels = tf::constant([[[0u8], [255]]])?;
//! let wide = image::resize(image::convert_image_dtype(pixels, tf::DType::Float32, ()), [1, 4], ())?;
//! assert_eq!(wide.to_vec::<f32>()?, [0., 0.25, 0.75, 1.]);
//! # tf::Result::<()>::Ok(())
//! ```

mod boxes;
mod codecs;
mod color;
mod geometry;
mod measures;
pub(crate) mod ops;
mod resizing;

pub use boxes::*;
pub use codecs::*;
pub use color::*;
pub use geometry::*;
pub use measures::*;
pub use resizing::*;

use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, ensure, s};

/// An image or a batch of them.
struct Images {
    tensor: Tensor,
    is_batch: bool,
}

impl Images {
    fn new(images: impl IntoTensor) -> Result<Self> {
        let tensor = images.into_tensor()?;
        ensure!(matches!(tensor.rank(), Some(3 | 4)), "images must have rank 3 or 4, not shape {}", tensor.shape());
        Ok(Self { is_batch: tensor.rank() == Some(4), tensor })
    }

    /// The height and the width, as one vector.
    fn size(&self, dtype: DType) -> Result<Tensor> {
        tf::cast(tf::shape(&self.tensor, ())?.slice(s![-3..-1]), dtype)
    }

    /// Applies a function of batches.
    #[track_caller]
    fn map(&self, function: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
        if self.is_batch {
            function(self.tensor.clone())
        } else {
            tf::squeeze(function(tf::expand_dims(&self.tensor, 0)?), 0)
        }
    }
}
