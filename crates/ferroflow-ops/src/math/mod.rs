//! `tf.math`.
//!
//! Functions of two tensors broadcast them as NumPy does. Their dtypes must agree, and a bare number takes the other
//! operand's. A dtype or shape that does not fit is an `InvalidArgument` error that names the op and what it got.

pub(crate) mod ops;

#[doc(inline)]
pub use ferroflow_core::math::*;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{IntoTensor, Result, Tensor, options};

ferroflow_core::op_functions! {
    /// The inverse of `erf`.
    erfinv(x) = "Erfinv";
    /// The quantile of the standard normal distribution.
    ndtri(x) = "Ndtri";
    /// The lower regularised incomplete gamma function.
    igamma(a, x) = "Igamma";
    /// The upper regularised incomplete gamma function.
    igammac(a, x) = "Igammac";
    /// The regularised incomplete beta function. Only `x` has a gradient.
    betainc(a, b, x) = "Betainc";
    /// The modified Bessel function of the first kind and order 0.
    bessel_i0(x) = "BesselI0";
    /// [`bessel_i0`] times `exp(-abs(x))`.
    bessel_i0e(x) = "BesselI0e";
    /// The modified Bessel function of the first kind and order 1.
    bessel_i1(x) = "BesselI1";
    /// [`bessel_i1`] times `exp(-abs(x))`.
    bessel_i1e(x) = "BesselI1e";
    /// The next float after `x1` in the direction of `x2`.
    nextafter(x1, x2) = "NextAfter";
}

options! {
    /// The keyword arguments of [`cumulative_logsumexp`]. An axis converts into it.
    CumulativeLogsumexp {
        /// The axis to run along; the first by default.
        axis: i64 = 0,
        /// Leaves each element out of its own sum.
        exclusive: bool = false,
        /// Runs from the end.
        reverse: bool = false,
    }
    from i64 => axis
}

/// The logarithm of the running sum of exponentials, without overflow.
#[track_caller]
pub fn cumulative_logsumexp(x: impl IntoTensor, options: impl Into<CumulativeLogsumexp>) -> Result<Tensor> {
    let CumulativeLogsumexp { axis, exclusive, reverse } = options.into();
    op("CumulativeLogsumexp").input(x).input(axis).attr("exclusive", exclusive).attr("reverse", reverse).output()
}

options! {
    /// The keyword arguments of [`approx_max_k`] and [`approx_min_k`]. The answer is exact, so no recall is asked for.
    ApproxTopK {
        /// The axis to search along; the last by default.
        reduction_dimension: i64 = -1,
    }
}

/// The `k` greatest values along an axis, and their indices.
#[track_caller]
pub fn approx_max_k(operand: impl IntoTensor, k: usize, options: impl Into<ApproxTopK>) -> Result<(Tensor, Tensor)> {
    let call = op("ApproxTopK").input(operand).attr("k", k);
    call.attr("reduction_dimension", options.into().reduction_dimension).unpack().map(Into::into)
}

/// The `k` least values along an axis, and their indices.
#[track_caller]
pub fn approx_min_k(operand: impl IntoTensor, k: usize, options: impl Into<ApproxTopK>) -> Result<(Tensor, Tensor)> {
    let call = op("ApproxTopK").input(operand).attr("k", k).attr("is_max_k", false);
    call.attr("reduction_dimension", options.into().reduction_dimension).unpack().map(Into::into)
}
