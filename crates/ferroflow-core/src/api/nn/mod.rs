//! `tf.nn`, but for the functions that return sparse tensors, which `ferroflow-ops` adds.

mod activations;
mod convolution;
mod losses;
mod normalization;
mod pooling;
mod window;

pub use activations::*;
pub use convolution::*;
pub use losses::*;
pub use normalization::*;
pub use pooling::*;
pub use window::WithDataFormat;

pub use super::math::{sigmoid, softplus, tanh};
use crate::options::TensorOption;
use crate::{DType, IntoTensor, Result, Tensor, cast, ensure, math, op, options, random, shape, where_};

/// Adds one number to each channel of a tensor of rank 2 or more.
#[track_caller]
pub fn bias_add(value: impl IntoTensor, bias: impl IntoTensor, options: impl Into<WithDataFormat>) -> Result<Tensor> {
    let format = if window::is_channels_first(options.into().data_format.as_deref())? { "NCHW" } else { "NHWC" };
    op("BiasAdd").input(value).input(bias).attr("data_format", format).output()
}

options! {
    /// The keyword arguments of [`dropout`].
    Dropout {
        /// The shape of the random mask, which is broadcast against the input; the input's own by default, and for
        /// a size of -1.
        noise_shape: TensorOption as tensor = None,
        /// Gives the op a [stream of its own](crate::random).
        seed: u64 as some = None,
    }
}

/// Sets each element to zero with probability `rate`, and scales the others so that the expected sum stays the same.
///
/// ```
/// # use ferroflow_core as tf;
/// let kept = tf::nn::dropout(tf::ones([100], ()), 0.75, ())?;
/// assert!(kept.as_slice::<f32>()?.iter().all(|&x| x == 0. || x == 4.));
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If `x` is not of a float type, or `rate` is not at least 0 and less than 1.
#[track_caller]
pub fn dropout(x: impl IntoTensor, rate: f64, options: impl Into<Dropout>) -> Result<Tensor> {
    let (x, Dropout { noise_shape, seed }) = (x.into_tensor()?, options.into());
    ensure!((0.0..1.0).contains(&rate), "dropout: rate must be at least 0 and less than 1, not {rate}");
    ensure!(x.dtype().is_floating(), "dropout: x must be of a float type, not {}", x.dtype());
    if rate == 0.0 {
        return Ok(x);
    }
    let noise_shape = match noise_shape {
        Some(sizes) => {
            let sizes = cast(super::as_vector(sizes), DType::Int32)?;
            let may_lack_sizes = sizes.hinted_ints().is_some_and(|sizes| sizes.contains(&-1));
            if may_lack_sizes { where_(sizes.equal(-1), shape(&x, ()), &sizes) } else { Ok(sizes) }
        }
        None => shape(&x, ()),
    };
    let noise = random::uniform(noise_shape, random::Uniform { seed, ..Default::default() });
    where_(math::greater_equal(noise, rate), x * (1.0 / (1.0 - rate)), 0)
}

options! {
    /// The keyword arguments of [`embedding_lookup`].
    EmbeddingLookup {
        /// Scales down each embedding whose Euclidean norm is greater.
        max_norm: f64 as some = None,
    }
}

/// The rows of `params` at `ids`. The gradient is sparse.
///
/// # Errors
/// If an id is negative or too large.
#[track_caller]
pub fn embedding_lookup(
    params: impl IntoTensor,
    ids: impl IntoTensor,
    options: impl Into<EmbeddingLookup>,
) -> Result<Tensor> {
    let ids = ids.into_tensor()?;
    let rows = crate::gather(params, &ids, ())?;
    let Some(max_norm) = options.into().max_norm else { return Ok(rows) };
    crate::clip_by_norm(&rows, max_norm, crate::range((crate::rank(ids)?, crate::rank(&rows)?))?)
}

/// The share of the elements that are zero, as float32. It is NaN if there are none.
#[track_caller]
pub fn zero_fraction(value: impl IntoTensor) -> Result<Tensor> {
    let value = value.into_tensor()?;
    let size = crate::size(&value, DType::Int64)?;
    math::divide(cast(&size - math::count_nonzero(value, ()), DType::Float32), cast(size, DType::Float32))
}
