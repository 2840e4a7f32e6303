//! Reducing along axes.

use super::{abs, exp, is_finite, log, not_equal, real, sqrt, square};
use crate::options::TensorOption;
use crate::{DType, IntoTensor, Result, Tensor, cast, op, options, range, rank, stop_gradient, where_, zeros_like};

options! {
    /// The keyword arguments of reductions. An axis or a list of axes converts into it, and `()` means all axes.
    Reduce {
        /// The axis or axes to reduce; all by default.
        axis: TensorOption as tensor = None,
        /// Keeps each reduced axis, with size 1.
        keepdims: bool = false,
    }
    from i32, i64, usize, &[i64], Vec<i64>, Tensor, &Tensor => axis
}

impl<const N: usize> From<[i64; N]> for Reduce {
    fn from(axes: [i64; N]) -> Self {
        Self::new().axis(axes)
    }
}

#[track_caller]
fn reduce(name: &str, input: Tensor, options: Reduce) -> Result<Tensor> {
    let is_hidden_scalar = options.axis.is_none() && !options.keepdims && input.rank().is_none();
    let axes = match (options.axis, input.rank()) {
        (Some(axes), _) => axes.into_tensor(),
        (None, Some(rank)) => (0..rank as i32).collect::<Vec<_>>().into_tensor(),
        (None, None) => range(rank(&input)),
    };
    let call = op(name).input(input).input(axes);
    let reduced = if options.keepdims { call.attr("keep_dims", true) } else { call }.output();
    if is_hidden_scalar { crate::ensure_shape(reduced, ()) } else { reduced }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident = $op:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        /// If an axis is out of range or given twice.
        #[track_caller]
        pub fn $name(input: impl IntoTensor, options: impl Into<Reduce>) -> Result<Tensor> {
            reduce($op, input.into_tensor()?, options.into())
        }
    )*};
}

reductions! {
    /// The sum.
    ///
    /// ```
    /// # use ferroflow_core as tf;
    /// let x = tf::constant([[1, 2], [3, 4]])?;
    /// assert_eq!(tf::reduce_sum(&x, ())?.item::<i32>()?, 10);
    /// assert_eq!(tf::reduce_sum(&x, -1)?.to_vec::<i32>()?, [3, 7]);
    /// assert_eq!(tf::reduce_sum(&x, tf::Reduce::new().axis(0).keepdims(true))?.shape(), [1, 2]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    reduce_sum = "Sum";
    /// The mean, which for integers is rounded towards zero.
    reduce_mean = "Mean";
    /// The product.
    reduce_prod = "Prod";
    /// The greatest element, or NaN if there is one.
    reduce_max = "Max";
    /// The least element, or NaN if there is one.
    reduce_min = "Min";
    /// Whether all are true.
    reduce_all = "All";
    /// Whether any is true.
    reduce_any = "Any";
}

/// The mean squared distance from the mean.
#[track_caller]
pub fn reduce_variance(input: impl IntoTensor, options: impl Into<Reduce>) -> Result<Tensor> {
    let (x, options) = (input.into_tensor()?, options.into());
    crate::ensure!(!x.dtype().is_integer(), "reduce_variance: the input must be real or complex, not {}", x.dtype());
    let mean = reduce_mean(&x, options.clone().keepdims(true));
    reduce_mean(squared_length((x - mean).eval()?), options)
}

#[track_caller]
fn squared_length(x: Tensor) -> Result<Tensor> {
    if x.dtype().is_complex() { real(square(abs(x))) } else { square(x) }
}

/// The square root of [`reduce_variance`].
#[track_caller]
pub fn reduce_std(input: impl IntoTensor, options: impl Into<Reduce>) -> Result<Tensor> {
    sqrt(reduce_variance(input, options))
}

/// The square root of the sum of squares.
#[track_caller]
pub fn reduce_euclidean_norm(input: impl IntoTensor, options: impl Into<Reduce>) -> Result<Tensor> {
    let x = input.into_tensor()?;
    let dtype = x.dtype();
    let squares = reduce_sum(squared_length(x), options)?;
    cast(sqrt(if dtype.is_integer() { cast(squares, DType::Float64)? } else { squares }), dtype)
}

/// `log(sum(exp(x)))`, without overflow.
#[track_caller]
pub fn reduce_logsumexp(input: impl IntoTensor, options: impl Into<Reduce>) -> Result<Tensor> {
    let (x, options) = (input.into_tensor()?, options.into());
    let greatest = reduce_max(&x, options.clone().keepdims(true))?;
    let shift = stop_gradient(where_(is_finite(&greatest), &greatest, zeros_like(&greatest)))?;
    let shifted = log(reduce_sum(exp(x - &shift), options))?;
    (crate::reshape(shift, crate::shape(&shifted, ())) + shifted).eval()
}

/// How many elements are not zero, as int64.
#[track_caller]
pub fn count_nonzero(input: impl IntoTensor, options: impl Into<Reduce>) -> Result<Tensor> {
    let x = input.into_tensor()?;
    reduce_sum(cast(not_equal(&x, Tensor::zeros(x.dtype(), &[])), DType::Int64), options)
}

options! {
    /// The keyword arguments of [`argmax`] and [`argmin`]. An axis converts into it.
    Arg {
        /// The axis to search along; 0 by default.
        axis: i64 = 0,
        /// The dtype of the positions; int64 by default.
        output_type: DType = DType::Int64,
    }
    from i64 => axis
}

/// The position of the greatest element along an axis, the first among equals.
#[track_caller]
pub fn argmax(input: impl IntoTensor, options: impl Into<Arg>) -> Result<Tensor> {
    let Arg { axis, output_type } = options.into();
    op("ArgMax").input(input).input(axis).attr("output_type", output_type).output()
}

/// The position of the least element along an axis, the first among equals.
#[track_caller]
pub fn argmin(input: impl IntoTensor, options: impl Into<Arg>) -> Result<Tensor> {
    let Arg { axis, output_type } = options.into();
    op("ArgMin").input(input).input(axis).attr("output_type", output_type).output()
}

options! {
    /// The keyword arguments of [`cumsum`] and [`cumprod`]. An axis converts into it.
    Cumulative {
        /// The axis to run along; 0 by default.
        axis: i64 = 0,
        /// Leaves each element out of its own result.
        exclusive: bool = false,
        /// Runs from the end.
        reverse: bool = false,
    }
    from i64 => axis
}

#[track_caller]
fn accumulate(name: &str, x: Tensor, Cumulative { axis, exclusive, reverse }: Cumulative) -> Result<Tensor> {
    op(name).input(x).input(axis).attr("exclusive", exclusive).attr("reverse", reverse).output()
}

/// The running sum.
#[track_caller]
pub fn cumsum(x: impl IntoTensor, options: impl Into<Cumulative>) -> Result<Tensor> {
    accumulate("Cumsum", x.into_tensor()?, options.into())
}

/// The running product.
#[track_caller]
pub fn cumprod(x: impl IntoTensor, options: impl Into<Cumulative>) -> Result<Tensor> {
    accumulate("Cumprod", x.into_tensor()?, options.into())
}

impl Reduce {
    /// The axes, and whether they are kept.
    #[doc(hidden)]
    pub fn into_parts(self) -> (TensorOption, bool) {
        (self.axis, self.keepdims)
    }
}
