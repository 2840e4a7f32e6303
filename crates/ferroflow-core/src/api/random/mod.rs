//! `tf.random`.
//!
//! Values come from Philox, TensorFlow's generator, and never depend on the number of threads. After [`set_seed`], the
//! same calls in the same order give the same values.
//!
//! An op that is given a `seed` has a stream of its own, as in TensorFlow. In a traced function or a dataset's closure
//! each call is such an op, so two with one seed draw alike, as a picture and its mask need. Eager calls of one function
//! with one seed are a single op, whose stream goes on.

pub mod distributions;
mod stateless;

pub use stateless::*;

use super::as_vector;
use crate::options::TensorOption;
use crate::{DType, IntoTensor, OpBuilder, Result, Tensor, ensure, op, options};

/// Restarts the random streams of this thread from `seed`, and gives threads that have not drawn yet theirs.
///
/// ```
/// # use ferroflow_core as tf;
/// tf::random::set_seed(7);
/// let first = tf::random::normal([4], ())?;
/// tf::random::set_seed(7);
/// assert_eq!(tf::random::normal([4], ())?.to_vec::<f32>()?, first.to_vec::<f32>()?);
/// # tf::Result::<()>::Ok(())
/// ```
pub fn set_seed(seed: u64) {
    crate::ops::random::streams::restart(seed);
}

/// Starts a call of a stateful random op, with its own seed if one is given.
#[track_caller]
#[doc(hidden)]
pub fn seeded(name: &str, seed: Option<u64>) -> OpBuilder {
    // As in TensorFlow, two zeros mean that the op has no seed of its own.
    seed.into_iter().fold(op(name), |call, seed| call.attr("seed", 1).attr("seed2", seed.cast_signed()))
}

options! {
    /// The keyword arguments of [`uniform`]. A dtype converts into it.
    Uniform {
        /// The least value; 0 by default.
        minval: TensorOption as tensor = None,
        /// The bound that all values are below. It is 1 by default for floats, and required for integers.
        maxval: TensorOption as tensor = None,
        /// The dtype; float32 by default.
        dtype: DType = DType::Float32,
        /// Gives the op a [stream of its own](crate::random).
        seed: u64 as some = None,
    }
    from DType => dtype
}

/// Values spread evenly over a range.
#[track_caller]
pub fn uniform(shape: impl IntoTensor, options: impl Into<Uniform>) -> Result<Tensor> {
    let (shape, options) = (as_vector(shape)?, options.into());
    let (seed, name) = (options.seed, if options.dtype.is_integer() { "RandomUniformInt" } else { "RandomUniform" });
    spread(seeded(name, seed).input(shape), options)
}

/// Finishes a call of an op that draws integers between bounds, or floats from the unit interval.
#[track_caller]
fn spread(call: OpBuilder, Uniform { minval, maxval, dtype, .. }: Uniform) -> Result<Tensor> {
    ensure!(maxval.is_some() || !dtype.is_integer(), "uniform: {dtype} values need a maxval");
    let is_unit = minval.is_none() && maxval.is_none();
    let minval = minval.unwrap_or(0.into_operand()).into_tensor_like(dtype)?;
    let maxval = maxval.unwrap_or(1.into_operand()).into_tensor_like(dtype)?;
    if dtype.is_integer() {
        return call.input(minval).input(maxval).output();
    }
    let unit = call.attr("dtype", dtype).output()?;
    if is_unit { Ok(unit) } else { (unit * (maxval - &minval) + minval).eval() }
}

options! {
    /// The keyword arguments of [`normal`] and [`truncated_normal`]. A dtype converts into it.
    Normal {
        /// The mean; 0 by default.
        mean: TensorOption as tensor = None,
        /// The standard deviation; 1 by default.
        stddev: TensorOption as tensor = None,
        /// The dtype; float32 by default.
        dtype: DType = DType::Float32,
        /// Gives the op a [stream of its own](crate::random).
        seed: u64 as some = None,
    }
    from DType => dtype
}

#[track_caller]
fn scaled(name: &str, shape: Tensor, options: Normal) -> Result<Tensor> {
    scale(seeded(name, options.seed).input(shape), options)
}

/// Finishes a call of an op that draws standard normal values.
#[track_caller]
fn scale(call: OpBuilder, options: Normal) -> Result<Tensor> {
    let standard = call.attr("dtype", options.dtype).output();
    let spread = options.stddev.into_iter().fold(standard, crate::multiply);
    options.mean.into_iter().fold(spread, crate::add)
}

/// Values from a normal distribution.
#[track_caller]
pub fn normal(shape: impl IntoTensor, options: impl Into<Normal>) -> Result<Tensor> {
    scaled("RandomStandardNormal", as_vector(shape)?, options.into())
}

/// As [`normal`], with values further than two standard deviations from the mean drawn again.
#[track_caller]
pub fn truncated_normal(shape: impl IntoTensor, options: impl Into<Normal>) -> Result<Tensor> {
    scaled("TruncatedNormal", as_vector(shape)?, options.into())
}

options! {
    /// Python's lone `seed` keyword: a number, or `()` for none.
    WithSeed {
        /// Gives the op a [stream of its own](crate::random).
        seed: u64 as some = None,
    }
    from u64 => seed
}

/// The rows in a random order.
#[track_caller]
pub fn shuffle(value: impl IntoTensor, seed: impl Into<WithSeed>) -> Result<Tensor> {
    seeded("RandomShuffle", seed.into().seed).input(value).output()
}

/// For each row of unnormalised log-probabilities, `num_samples` classes drawn from it, as int64.
#[track_caller]
pub fn categorical(logits: impl IntoTensor, num_samples: impl IntoTensor, seed: impl Into<WithSeed>) -> Result<Tensor> {
    seeded("Multinomial", seed.into().seed).input(logits).input(num_samples).output()
}

options! {
    /// The keyword arguments of [`gamma`]. A dtype converts into it.
    Gamma {
        /// The inverse scale; 1 by default.
        beta: TensorOption as tensor = None,
        /// The dtype; float32 by default.
        dtype: DType = DType::Float32,
        /// Gives the op a [stream of its own](crate::random).
        seed: u64 as some = None,
    }
    from DType => dtype
}

/// `shape` values from the gamma distribution of each `alpha` and `beta`, whose axes come last. There is no gradient
/// for `alpha`.
#[track_caller]
pub fn gamma(shape: impl IntoTensor, alpha: impl IntoTensor, options: impl Into<Gamma>) -> Result<Tensor> {
    let Gamma { beta, dtype, seed } = options.into();
    let beta = beta.unwrap_or(1.into_operand()).into_tensor_like(dtype)?;
    let alpha = crate::add(alpha, crate::stop_gradient(crate::zeros_like(&beta)));
    let values = seeded("RandomGamma", seed).input(as_vector(shape)).input(alpha).output()? / beta;
    // A small `alpha` gives values that round to zero, which lies outside the distribution.
    let least_normal = match dtype {
        DType::Float16 => half::f16::MIN_POSITIVE.into(),
        DType::Float64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    crate::maximum(values, least_normal)
}

options! {
    /// The keyword arguments of [`poisson`]. A dtype converts into it.
    Poisson {
        /// The dtype; float32 by default.
        dtype: DType = DType::Float32,
        /// Gives the op a [stream of its own](crate::random).
        seed: u64 as some = None,
    }
    from DType => dtype
}

/// `shape` counts from the Poisson distribution of each rate in `lam`, whose axes come last.
#[track_caller]
pub fn poisson(shape: impl IntoTensor, lam: impl IntoTensor, options: impl Into<Poisson>) -> Result<Tensor> {
    let Poisson { dtype, seed } = options.into();
    seeded("RandomPoissonV2", seed).input(as_vector(shape)).input(lam).attr("dtype", dtype).output()
}

impl Uniform {
    /// With the seed of `options`, if they have one.
    #[doc(hidden)]
    pub fn seeded_as(self, options: WithSeed) -> Self {
        Self { seed: options.seed, ..self }
    }
}
