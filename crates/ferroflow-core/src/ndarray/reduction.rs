//! An array's reductions, with NumPy's dtypes and its treatment of NaN and empty axes.

use super::promotion::fractional;
use super::{NDArray, compute};
use crate::options::TensorOption;
use crate::value::shape::resolve_axis;
use crate::{self as tf, DType, IntoTensor, Reduce, Result, Tensor, cast, ensure, math, options};

options! {
    /// NumPy's lone `axis` keyword: a number, or `()` for the default, which for most functions is to flatten the array.
    Axis {
        /// The axis to work along.
        axis: i64 as some = None,
    }
    from i64 => axis
}

impl Axis {
    #[doc(hidden)]
    pub fn or(self, default: i64) -> Self {
        self.axis.unwrap_or(default).into()
    }
    /// The array to work on, and the axis counted from the front.
    #[doc(hidden)]
    pub fn resolve(self, array: &NDArray) -> Result<(NDArray, usize)> {
        match self.axis {
            Some(axis) => Ok((array.clone(), resolve_axis(axis, array.ndim())?)),
            None => Ok((array.ravel(), 0)),
        }
    }
}

options! {
    /// The keyword arguments of `var` and `std`. An axis or a list of axes converts into it, and `()` means all axes.
    Variance {
        /// The axis or axes to reduce; all by default.
        axis: TensorOption as tensor = None,
        /// Keeps each reduced axis, with size 1.
        keepdims: bool = false,
        /// What to take off the number of elements before dividing by it; 0 by default.
        ddof: usize = 0,
    }
    from i64 => axis
}

impl<const N: usize> From<[i64; N]> for Variance {
    fn from(axes: [i64; N]) -> Self {
        Self::new().axis(axes)
    }
}

/// The axes that a reduction covers, counted from the front, and whether it keeps them.
pub fn reduced_axes(options: &Reduce, rank: usize) -> Result<(Vec<usize>, bool)> {
    let Some(axes) = options.axis.clone() else { return Ok(((0..rank).collect(), options.keepdims)) };
    Ok((distinct_axes(axes, rank)?, options.keepdims))
}

/// An axis or a list of different axes, counted from the front.
pub fn distinct_axes(axes: impl IntoTensor, rank: usize) -> Result<Vec<usize>> {
    let axes = NDArray::new(axes)?;
    ensure!(axes.dtype().is_integer() && axes.ndim() <= 1, "axes must be integers, not {}", axes.spec());
    let mut resolved = Vec::new();
    for axis in axes.ints() {
        let axis = resolve_axis(axis, rank)?;
        ensure!(!resolved.contains(&axis), "axis {axis} is given twice");
        resolved.push(axis);
    }
    Ok(resolved)
}

/// Sums and products of integers and bools have 64 bits.
fn widened(x: &Tensor) -> Result<Tensor> {
    match x.dtype() {
        dtype if dtype.is_unsigned() => cast(x, DType::UInt64),
        dtype if dtype.is_integer() || dtype == DType::Bool => cast(x, DType::Int64),
        _ => Ok(x.clone()),
    }
}

type Reduction = fn(Tensor, Reduce) -> Result<Tensor>;

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident($options:ty) = |$x:ident, $given:ident| $body:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        /// If an axis is out of range, or the dtype does not suit.
        #[track_caller]
        pub fn $name(&self, options: impl Into<$options>) -> Result<Self> {
            let work: fn(&Self, $options) -> Result<Tensor> = |$x, $given| $body;
            compute(|| work(self, options.into()))
        }
    )*};
}

impl NDArray {
    reductions! {
        /// The sum, in 64 bits for integers and bools.
        sum(Reduce) = |x, options| math::reduce_sum(widened(x), options);
        /// The product, in 64 bits for integers and bools.
        prod(Reduce) = |x, options| math::reduce_prod(widened(x), options);
        /// The mean, as float64 for integers and bools.
        mean(Reduce) = |x, options| math::reduce_mean(cast(x, fractional(x.dtype())), options);
        /// The mean squared distance from the mean.
        var(Variance) = |x, options| x.variance(options);
        /// The square root of [`var`](Self::var).
        std(Variance) = |x, options| math::sqrt(x.variance(options));
        /// The least element, or NaN if there is one. An empty axis has none, which is an error.
        min(Reduce) = |x, options| x.extreme("min", math::reduce_min, options);
        /// The greatest element, or NaN if there is one. An empty axis has none, which is an error.
        max(Reduce) = |x, options| x.extreme("max", math::reduce_max, options);
        /// Whether any element is not zero.
        any(Reduce) = |x, options| math::reduce_any(cast(x, DType::Bool), options);
        /// Whether no element is zero.
        all(Reduce) = |x, options| math::reduce_all(cast(x, DType::Bool), options);
        /// The position of the first least element, or of the first NaN, as int64.
        argmin(Axis) = |x, axis| x.position(math::argmin, axis);
        /// The position of the first greatest element, or of the first NaN, as int64.
        argmax(Axis) = |x, axis| x.position(math::argmax, axis);
        /// The running sum, in 64 bits for integers and bools.
        cumsum(Axis) = |x, axis| axis.resolve(x).and_then(|(x, axis)| math::cumsum(widened(&x), axis as i64));
        /// The running product, in 64 bits for integers and bools.
        cumprod(Axis) = |x, axis| axis.resolve(x).and_then(|(x, axis)| math::cumprod(widened(&x), axis as i64));
    }

    fn reduced_count(&self, options: &Reduce) -> Result<usize> {
        Ok(reduced_axes(options, self.ndim())?.0.into_iter().map(|axis| self.dims()[axis]).product())
    }

    fn variance(&self, Variance { axis, keepdims, ddof }: Variance) -> Result<Tensor> {
        let (options, dtype) = (Reduce { axis, keepdims }, fractional(self.dtype()));
        let count = self.reduced_count(&options)?;
        let x = self.astype(if dtype.is_half() { DType::Float32 } else { dtype })?;
        let squares = math::square(math::abs(&x - x.mean(options.clone().keepdims(true))));
        cast(math::reduce_sum(squares, options)? / count.saturating_sub(ddof), dtype.real_dtype())
    }

    fn extreme(&self, name: &str, reduce: Reduction, options: Reduce) -> Result<Tensor> {
        ensure!(self.reduced_count(&options)? > 0, "{name}: shape {} has no elements to choose from", self.shape());
        let ordered = if self.dtype() == DType::Bool { DType::UInt8 } else { self.dtype() };
        cast(reduce(cast(self, ordered)?, options), self.dtype())
    }

    fn position(&self, search: fn(Tensor, i64) -> Result<Tensor>, axis: Axis) -> Result<Tensor> {
        let (Self(x), axis) = axis.resolve(self).map(|(x, axis)| (x, axis as i64))?;
        if !x.dtype().is_floating() {
            return search(x, axis);
        }
        let (is_nan, found) = (math::is_nan(&x)?, search(x, axis)?);
        tf::where_(math::reduce_any(&is_nan, axis), math::argmax(&is_nan, axis), found)
    }
}
