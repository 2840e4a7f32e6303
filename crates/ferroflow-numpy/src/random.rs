//! `np.random`.
//!
//! Values come from the generator of `tf::random`. A seed repeats them from run to run, but they are not the ones that
//! NumPy draws from that seed. A `size` is a number or a shape, and `()` gives one value for each set of parameters.

use std::hash::{BuildHasher, RandomState};

use crate::prelude::*;

/// Restarts the stream of these functions and `NDArray::shuffle`. That of `tf::random` is another.
pub fn seed(seed: u64) {
    rules::seed(seed);
}

/// What a random op of TensorFlow's gives on NumPy's stream.
fn drawn(draw: impl FnOnce() -> Result<Tensor>) -> Result<NDArray> {
    array(rules::with_numpy_stream(draw))
}

options! {
    /// The keyword arguments of [`choice`]. A number of draws converts into it.
    Choice {
        /// The number or shape of the draws; a single one by default.
        size: TensorOption as tensor = None,
        /// Whether a row may be drawn more than once, as it may by default.
        replace: bool = true,
        /// The probability of each row; all the same by default.
        p: TensorOption as tensor = None,
    }
    from usize => size
}

/// `loc + scale * draw(size)`.
fn scaled(loc: NDArray, scale: NDArray, size: NDArray, draw: fn(NDArray) -> Result<NDArray>) -> Result<NDArray> {
    let size = if size.size() == 0 { array(tf::broadcast_static_shape(loc.shape(), scale.shape()))? } else { size };
    let standard = draw(size)?;
    let values = (&standard * &scale + &loc).eval()?;
    ensure!(
        values.shape() == standard.shape(),
        "parameters of shape {} exceed the size {}",
        values.shape(),
        standard.shape()
    );
    Ok(values)
}

/// An array's rows, or for a number the integers below it.
fn population(a: NDArray) -> Result<NDArray> {
    if a.ndim() == 0 { np::arange(sizes("the size of a population", &a)?[0]) } else { Ok(a) }
}

fn weighted_rows(p: NDArray, len: usize, count: usize, replace: bool) -> Result<NDArray> {
    ensure!(p.dims() == [len], "choice: p of shape {} does not fit {len} rows", p.shape());
    let tolerance = if p.dtype() == DType::Float64 { f64::EPSILON } else { f32::EPSILON.into() }.sqrt();
    let p = p.astype(DType::Float64)?;
    let (ends, total) = (p.cumsum(())?, number(p.sum(()))?);
    ensure!(holds(p.greater_equal(0))?, "choice: probabilities cannot be negative or NaN");
    ensure!((total - 1.0).abs() <= tolerance, "choice: the probabilities sum to {total}, not 1");
    if replace {
        return np::searchsorted(&ends / ends.slice(s![-1]), random(count), "right");
    }
    ensure!(number(p.greater(0)?.sum(()))? >= count as f64, "choice: fewer than {count} rows can be drawn");
    // Each row waits for an exponential time at its own rate, and the first to arrive are drawn.
    np::argsort(-np::log(random(len))? / p, ())?.slice(s![..count]).map(NDArray::from)
}

functions! {
    /// float64 values spread evenly from 0 up to but without 1.
    fn random(size: array) -> NDArray {
        drawn(|| tf::random::uniform(size, DType::Float64))
    }

    /// The same as [`random`].
    fn rand(size: array) -> NDArray {
        random(size)
    }

    /// float64 values from the standard normal distribution.
    fn randn(size: array) -> NDArray {
        drawn(|| tf::random::normal(size, DType::Float64))
    }

    /// int64 values from `low` up to but without `high`.
    fn randint(low: plain i64, high: plain i64, size: array) -> NDArray {
        drawn(|| tf::random::uniform(size, tf::random::Uniform::new().minval(low).maxval(high).dtype(DType::Int64)))
    }

    /// float64 values from a normal distribution with mean `loc` and standard deviation `scale`.
    fn normal(loc: array, scale: array, size: array) -> NDArray {
        ensure!(!holds(scale.less(0)?.any(()))?, "normal: the scale cannot be negative");
        scaled(loc, scale, size, randn)
    }

    /// float64 values spread evenly from `low` up to but without `high`.
    fn uniform(low: array, high: array, size: array) -> NDArray {
        let width = (high.astype(DType::Float64)? - &low).eval()?;
        scaled(low, width, size, random)
    }

    /// The rows of an array, or for a number the integers below it, in a random order.
    fn permutation(x: array) -> NDArray {
        drawn(|| tf::random::shuffle(population(x), ()))
    }

    /// Puts an array's rows in a random order.
    fn shuffle(x: plain &mut NDArray) -> () {
        x.shuffle()
    }

    /// Rows drawn from an array, or for a number integers below it.
    fn choice(a: array, options: into Choice) -> NDArray {
        let (a, Choice { size, replace, p }) = (population(a)?, options);
        let draws = np::zeros(size.unwrap_or(().into_operand()), DType::Bool)?;
        let (len, count) = (a.dims()[0], draws.size());
        ensure!(count <= len || (replace && len > 0), "choice: {count} rows cannot be drawn from {len}");
        let rows = match p {
            Some(p) => weighted_rows(array(p)?, len, count, replace),
            None if replace && len > 0 => randint(0, len as i64, count),
            None => permutation(len)?.slice(s![..count]).map(NDArray::from),
        };
        a.slice(s![rows?.reshape(draws.dims())]).map(NDArray::from)
    }
}

options! {
    /// The keyword argument of [`default_rng`]: a number, or `()` for a seed from the system.
    Seed {
        /// Decides all that the generator draws.
        seed: u64 as some = None,
    }
    from u64 => seed
}

/// A stream of its own, which other draws do not disturb. A clone goes on from the same place.
#[derive(Clone, Debug)]
pub struct Generator(rules::Stream);

/// A new [`Generator`].
///
/// ```
/// # use {ferroflow_core as tf, ferroflow_numpy as np};
/// let mut rng = np::random::default_rng(42);
/// let noise = rng.normal(0, 0.1, [2, 3])?;
/// assert_eq!(noise, np::random::default_rng(42).normal(0, 0.1, [2, 3])?);
/// assert_ne!(noise, rng.normal(0, 0.1, [2, 3])?);
/// # tf::Result::<()>::Ok(())
/// ```
pub fn default_rng(seed: impl Into<Seed>) -> Generator {
    Generator(rules::Stream::new(seed.into().seed.unwrap_or_else(|| RandomState::new().hash_one(()))))
}

macro_rules! draws {
    ($($name:ident($($arg:ident: $type:ty),*) -> $output:ty = $function:ident;)*) => {$(
        #[doc = concat!("As [`", stringify!($function), "()`], from this generator.")]
        #[track_caller]
        pub fn $name(&mut self, $($arg: $type),*) -> Result<$output> {
            eagerly(|| self.0.lend(|| $function($($arg),*)))
        }
    )*};
}

impl Generator {
    draws! {
        random(size: impl IntoTensor) -> NDArray = random;
        standard_normal(size: impl IntoTensor) -> NDArray = randn;
        integers(low: i64, high: i64, size: impl IntoTensor) -> NDArray = randint;
        normal(loc: impl IntoTensor, scale: impl IntoTensor, size: impl IntoTensor) -> NDArray = normal;
        uniform(low: impl IntoTensor, high: impl IntoTensor, size: impl IntoTensor) -> NDArray = uniform;
        permutation(x: impl IntoTensor) -> NDArray = permutation;
        shuffle(x: &mut NDArray) -> () = shuffle;
        choice(a: impl IntoTensor, options: impl Into<Choice>) -> NDArray = choice;
    }
}
