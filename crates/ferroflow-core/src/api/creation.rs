//! Making tensors, and changing their dtype.

use std::ops::Range;

use super::op_functions;
use crate::options::TensorOption;
use crate::value::tensor::{Literal, Operand};
use crate::{DType, IntoTensor, Result, Tensor, Tensors, Variable, ensure, math, op, options};

options! {
    /// Python's lone `dtype` keyword: a [`DType`], or `()` for the function's default.
    WithDType {
        /// The dtype of the result.
        dtype: DType as some = None,
    }
    from DType => dtype
}

/// A tensor of Rust data, which keeps its element type: `[1f32, 2.]` is float32, and `[1., 2.]` float64.
///
/// ```
/// # use ferroflow_core as tf;
/// let words = tf::constant(vec![vec!["a", "b"], vec!["c", "d"]])?;
/// assert_eq!(words.spec().to_string(), "string (2, 2)");
/// assert!(tf::constant(vec![vec![1], vec![2, 3]]).is_err());
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If nested lists differ in length.
#[track_caller]
pub fn constant(value: impl IntoTensor) -> Result<Tensor> {
    value.into_tensor()
}

/// [`constant`] with a dtype, as Python's `tf.constant(value, dtype)`.
///
/// # Errors
/// If the value is a tensor or variable of another dtype, or would lose fractions or imaginary parts. Both take a [`cast`].
#[track_caller]
pub fn convert_to_tensor<T: IntoTensor>(value: T, dtype: impl Into<WithDType>) -> Result<Tensor> {
    let wanted = dtype.into().dtype;
    let value = value.into_operand()?.settle(wanted)?;
    let (from, to) = (value.dtype(), wanted.unwrap_or(value.dtype()));
    let breadth = |dtype: DType| [dtype.is_numeric(), dtype.is_floating() || dtype.is_complex(), dtype.is_complex()];
    let converts = if T::IS_TENSOR { from == to } else { breadth(from) <= breadth(to) };
    ensure!(converts, "convert_to_tensor: {from} does not convert to {to}; use cast");
    cast(value, to)
}

/// `x` as another dtype. Floats lose their fractions on the way to integers, and complex numbers their imaginary parts.
#[track_caller]
pub fn cast(x: impl IntoTensor, dtype: DType) -> Result<Tensor> {
    let x = x.into_tensor()?;
    if x.dtype() == dtype { Ok(x) } else { op("Cast").input(x).attr("DstT", dtype).output() }
}

/// As [`cast`], with each value first limited to what `dtype` can hold.
///
/// ```
/// # use ferroflow_core::{self as tf, DType};
/// assert_eq!(tf::saturate_cast([-3f32, 7.9, 300.], DType::UInt8)?.to_vec::<u8>()?, [0, 7, 255]);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn saturate_cast(value: impl IntoTensor, dtype: DType) -> Result<Tensor> {
    let value = value.into_tensor()?;
    let value = if value.dtype().is_complex() && !dtype.is_complex() { math::real(value)? } else { value };
    let value = if value.dtype().is_half() { cast(value, DType::Float32)? } else { value };
    let (from, Some(limits)) = (value.dtype(), finite_range(dtype)) else { return cast(value, dtype) };
    let bounds = match from.integer_range() {
        Some((least, greatest)) => {
            let (low, high) = dtype.integer_range().unwrap_or((limits.0 as i128, limits.1 as i128));
            [low.max(least), high.min(greatest)].map(|bound| Literal::Int(bound, from))
        }
        None if from.is_floating() => [limits.0, limits.1].map(|bound| Literal::Float(bound, from)),
        None => return cast(value, dtype),
    };
    cast(crate::clip_by_value(value, Operand::Literal(bounds[0]), Operand::Literal(bounds[1])), dtype)
}

/// The least and greatest finite value of a real type.
fn finite_range(dtype: DType) -> Option<(f64, f64)> {
    let greatest: f64 = match dtype {
        DType::Float16 => half::f16::MAX.into(),
        DType::BFloat16 => half::bf16::MAX.into(),
        DType::Float32 => f32::MAX.into(),
        _ => return dtype.integer_range().map(|(least, greatest)| (least as f64, greatest as f64)),
    };
    Some((-greatest, greatest))
}

/// The same bytes as another dtype. Narrower elements add a last axis, and wider ones take it up.
#[track_caller]
pub fn bitcast(input: impl IntoTensor, dtype: DType) -> Result<Tensor> {
    op("Bitcast").input(input).attr("type", dtype).output()
}

op_functions! {
    /// A tensor of shape `dims` whose elements are all the scalar `value`.
    fill(dims, value) = "Fill";
    /// Zeros in the shape and dtype of `input`.
    zeros_like(input) = "ZerosLike";
    /// Ones in the shape and dtype of `input`.
    ones_like(input) = "OnesLike";
    /// The same values as another tensor.
    identity(input) = "Identity";
    /// The same values, through which no gradient flows.
    stop_gradient(input) = "StopGradient";
}

/// Zeros, float32 unless a dtype is given. For bool that is `false`, and for strings the empty one.
///
/// ```
/// # use ferroflow_core::{self as tf, DType};
/// assert_eq!(tf::zeros([2, 3], ())?.spec().to_string(), "float32 (2, 3)");
/// assert_eq!(tf::zeros((), DType::Int64)?.item::<i64>()?, 0);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn zeros(shape: impl IntoTensor, dtype: impl Into<WithDType>) -> Result<Tensor> {
    fill(as_vector(shape), Tensor::zeros(dtype.into().dtype_or(DType::Float32), &[]))
}

/// Ones, float32 unless a dtype is given.
#[track_caller]
pub fn ones(shape: impl IntoTensor, dtype: impl Into<WithDType>) -> Result<Tensor> {
    fill(as_vector(shape), one(dtype.into().dtype_or(DType::Float32)))
}

/// The scalar 1.
#[doc(hidden)]
pub fn one(dtype: DType) -> Result<Tensor> {
    crate::ops::cast::cast(&true.into_tensor()?, dtype)
}

/// Lets a bare size stand for a shape of one axis.
#[track_caller]
#[doc(hidden)]
pub fn as_vector(shape: impl IntoTensor) -> Result<Tensor> {
    let shape = shape.into_tensor()?;
    if shape.rank() == Some(0) { crate::reshape(shape, [1]) } else { Ok(shape) }
}

/// The arguments of [`range`]: `limit`, `start..limit`, `(start, limit)` or `(start, limit, delta)`.
pub trait RangeArgs {
    /// The start, limit and delta.
    #[doc(hidden)]
    fn into_bounds(self) -> Result<[Operand; 3]>;
}

impl<A: IntoTensor, B: IntoTensor, C: IntoTensor> RangeArgs for (A, B, C) {
    fn into_bounds(self) -> Result<[Operand; 3]> {
        Ok([self.0.into_operand()?, self.1.into_operand()?, self.2.into_operand()?])
    }
}

impl<A: IntoTensor, B: IntoTensor> RangeArgs for (A, B) {
    fn into_bounds(self) -> Result<[Operand; 3]> {
        (self.0, self.1, 1i8).into_bounds()
    }
}

impl<T: IntoTensor> RangeArgs for Range<T> {
    fn into_bounds(self) -> Result<[Operand; 3]> {
        (self.start, self.end).into_bounds()
    }
}

macro_rules! limits {
    ($($type:ty),*) => {$(
        impl RangeArgs for $type {
            fn into_bounds(self) -> Result<[Operand; 3]> {
                (0i8, self).into_bounds()
            }
        }
    )*};
}

limits!(i32, i64, usize, f32, f64, Tensor, &Tensor, &Variable, crate::Expr, Result<Tensor>);

/// The numbers from a start up to but without a limit.
///
/// ```
/// # use ferroflow_core as tf;
/// assert_eq!(tf::range(3)?.to_vec::<i32>()?, [0, 1, 2]);
/// assert_eq!(tf::range((1, 0, -0.5f32))?.to_vec::<f32>()?, [1.0, 0.5]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the delta is zero, or leads away from the limit.
#[track_caller]
pub fn range(bounds: impl RangeArgs) -> Result<Tensor> {
    let bounds = bounds.into_bounds()?;
    let mut dtypes = bounds.iter().filter_map(Operand::dtype);
    let first = dtypes.next();
    let has_float = bounds.iter().any(|bound| matches!(bound, Operand::Literal(Literal::Float(..))));
    let is_mixed = dtypes.any(|dtype| Some(dtype) != first) || (has_float && first.is_some_and(DType::is_integer));
    if !is_mixed {
        return op("Range").inputs(bounds).output();
    }
    // As in Python, all take the widest dtype among them, where a bare float counts as float32.
    let dtypes = bounds.iter().filter_map(Operand::dtype).chain(has_float.then_some(DType::Float32));
    let widest = dtypes.max_by_key(|dtype| (dtype.is_floating(), dtype.size())).unwrap_or(DType::Float32);
    op("Range").inputs(bounds.map(|bound| cast(bound.settle(Some(widest)), widest))).output()
}

/// `num` evenly spaced values from `start` to `stop`, both included, along a new first axis.
#[track_caller]
pub fn linspace(start: impl IntoTensor, stop: impl IntoTensor, num: usize) -> Result<Tensor> {
    let ends = Operand::settle_together([start.into_operand()?, stop.into_operand()?])?;
    let dtype = if ends[0].dtype().is_integer() { DType::Float64 } else { ends[0].dtype() };
    let [start, stop] = [cast(&ends[0], dtype)?, cast(&ends[1], dtype)?];
    let last = num.saturating_sub(1).max(1);
    let delta = ((&stop - &start) / last).eval()?;
    let along_first_axis = crate::concat([constant([num]), ones(crate::rank(&delta), DType::Int64)], 0);
    let steps = crate::reshape(range(num), along_first_axis)?;
    let values = &start + delta * cast(&steps, dtype);
    // Neither rounding nor an infinity may keep the ends from being `start` and `stop` themselves.
    crate::where_(steps.equal(last), stop, crate::where_(steps.equal(0), &start, values))
}

options! {
    /// The keyword arguments of [`meshgrid`]. An indexing converts into it.
    Meshgrid {
        /// `xy`, the default, where the first vector runs along the second axis; or `ij`, where each runs along its own.
        indexing: String as into = "xy".into(),
    }
    from &str => indexing
}

/// For vectors of coordinates, each one's coordinate at every point of the grid that they span.
///
/// ```
/// # use ferroflow_core as tf;
/// let [x, y] = tf::meshgrid([tf::range(3), tf::range(2)], ())?.try_into()?;
/// assert_eq!((x.to_vec::<i32>()?, y.to_vec::<i32>()?), (vec![0, 1, 2, 0, 1, 2], vec![0, 0, 0, 1, 1, 1]));
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn meshgrid(vectors: impl IntoIterator<Item = impl IntoTensor>, options: impl Into<Meshgrid>) -> Result<Tensors> {
    let (vectors, indexing) =
        (vectors.into_iter().map(IntoTensor::into_tensor).collect::<Result<Vec<_>>>()?, options.into().indexing);
    ensure!(indexing == "xy" || indexing == "ij", "meshgrid: indexing must be xy or ij, not {indexing:?}");
    let count = vectors.len();
    let swapped = |index: usize| if indexing == "xy" && count > 1 && index < 2 { 1 - index } else { index };
    let sizes = crate::stack((0..count).map(|axis| crate::size(&vectors[swapped(axis)], ())), 0);
    let spread = |index: usize| {
        let along_own_axis: Vec<i32> = (0..count).map(|axis| if axis == swapped(index) { -1 } else { 1 }).collect();
        crate::broadcast_to(crate::reshape(&vectors[index], along_own_axis), sizes.clone())
    };
    (0..count).map(spread).collect()
}

options! {
    /// The keyword arguments of [`eye`]. A dtype converts into it.
    Eye {
        /// The number of columns, if it is not that of the rows.
        num_columns: usize as some = None,
        /// The dtype; float32 by default.
        dtype: DType = DType::Float32,
    }
    from DType => dtype
}

/// The identity matrix.
#[track_caller]
pub fn eye(num_rows: usize, options: impl Into<Eye>) -> Result<Tensor> {
    let Eye { num_columns, dtype } = options.into();
    one_hot(range(num_rows), num_columns.unwrap_or(num_rows), dtype)
}

options! {
    /// The keyword arguments of [`one_hot`]. A dtype converts into it.
    OneHot {
        /// The value at each index; one by default.
        on_value: TensorOption as tensor = None,
        /// The value elsewhere; zero by default.
        off_value: TensorOption as tensor = None,
        /// Where the new axis goes; last by default.
        axis: i64 = -1,
        /// The dtype; by default that of the values, or float32.
        dtype: DType as some = None,
    }
    from DType => dtype
}

/// Adds an axis of size `depth` that is one at each index and zero elsewhere. An index out of range gives all zeros.
#[track_caller]
pub fn one_hot(indices: impl IntoTensor, depth: impl IntoTensor, options: impl Into<OneHot>) -> Result<Tensor> {
    let options = options.into();
    let (on, off) = (options.on_value.transpose()?, options.off_value.transpose()?);
    let dtype = options.dtype.or(Operand::common_dtype(on.iter().chain(&off))).unwrap_or(DType::Float32);
    let on = on.map_or_else(|| one(dtype), |on| on.settle(Some(dtype)));
    let off = off.map_or_else(|| Tensor::zeros(dtype, &[]), |off| off.settle(Some(dtype)));
    op("OneHot").input(indices).input(depth).input(on).input(off).attr("axis", options.axis).output()
}

options! {
    /// The keyword arguments of [`sequence_mask`]. A `maxlen` converts into it.
    SequenceMask {
        /// The size of the new axis; by default the greatest length.
        maxlen: TensorOption as tensor = None,
        /// The dtype; bool by default.
        dtype: DType = DType::Bool,
    }
    from i32, usize, &Tensor => maxlen
}

/// Adds a last axis that is true at the first `lengths` positions.
#[track_caller]
pub fn sequence_mask(lengths: impl IntoTensor, options: impl Into<SequenceMask>) -> Result<Tensor> {
    let (lengths, options) = (lengths.into_tensor()?, options.into());
    let maxlen = match options.maxlen {
        Some(maxlen) => maxlen.into_tensor()?,
        None => math::maximum(math::reduce_max(&lengths, ()), 0)?,
    };
    // As in Python, the lengths lose their fractions if `maxlen` is an integer.
    let dtype = if maxlen.dtype().is_integer() { DType::Int64 } else { maxlen.dtype() };
    cast(math::less(range(cast(maxlen, dtype)), crate::expand_dims(cast(lengths, dtype), -1)), options.dtype)
}

impl WithDType {
    /// The chosen dtype, or else `default`.
    #[doc(hidden)]
    pub fn dtype_or(&self, default: DType) -> DType {
        self.dtype.unwrap_or(default)
    }
}
