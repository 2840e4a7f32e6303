//! Making arrays.

use crate::prelude::*;

/// An array of Rust data of any rank, which keeps its element type, or of a tensor, whose memory it shares. A bare `i32`
/// is int64, as Python's integers are. No gradient flows back through it.
///
/// ```
/// # use {ferroflow_core as tf, ferroflow_numpy as np};
/// assert_eq!(format!("{:?}", np::array([1f32, 2.5])?), "array([1. , 2.5], dtype=float32)");
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn array(object: impl IntoTensor) -> Result<NDArray> {
    NDArray::new(object)
}

/// The numbers from a start up to but without a stop, given as `stop`, `start..stop`, `(start, stop)` or
/// `(start, stop, step)`. Integers give int64.
///
/// ```
/// # use {ferroflow_core as tf, ferroflow_numpy as np};
/// assert_eq!(np::arange(3)?.to_vec::<i64>()?, [0, 1, 2]);
/// assert_eq!(np::arange((1, 0, -0.5))?, [1.0, 0.5]);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn arange(bounds: impl tf::RangeArgs) -> Result<NDArray> {
    compute(|| range(bounds.into_bounds()?))
}

fn range(bounds: [Operand; 3]) -> Result<NDArray> {
    let dtype = Some(rules::result_type(&bounds)?).filter(|dtype| dtype.is_floating()).unwrap_or(DType::Int64);
    let [start, stop, step] = bounds.map(|bound| rules::array(rules::stored_as(bound, dtype)));
    let (start, stop, step) = (start?, stop?, step?);
    ensure!(number(&step)? != 0.0, "arange: the step must not be zero");
    if dtype.is_integer() {
        let stop = if number(&step)? > 0.0 { np::maximum(&start, stop) } else { np::minimum(&start, stop) };
        return rules::array(tf::range((start, stop, step)));
    }
    let count = ((number(stop)? - number(&start)?) / number(&step)?).ceil();
    ensure!(count.is_finite(), "arange: the number of elements is {count}");
    // NumPy steps by the distance between the first two values as they are rounded.
    (arange(count as i64)?.astype(dtype)? * (&start + step - &start) + start).eval()
}

options! {
    /// The keyword arguments of [`linspace`]. A number of values converts into it.
    Linspace {
        /// The number of values; 50 by default.
        num: usize = 50,
        /// Whether `stop` is the last value, as it is by default.
        endpoint: bool = true,
    }
    from usize => num
}

options! {
    /// The keyword arguments of [`eye`]. A dtype converts into it.
    Eye {
        /// The number of columns, NumPy's `M`, if it is not that of the rows.
        m: usize as some = None,
        /// How far above the main diagonal the ones are.
        k: i64 = 0,
        /// The dtype; float64 by default.
        dtype: DType = DType::Float64,
    }
    from DType => dtype
}

functions! {
    /// [`array()`], as `dtype` if one is given.
    fn asarray(a: values, dtype: into WithDType) -> NDArray {
        a.astype(rules::dtype_or(dtype, a.dtype()))
    }

    /// Zeros, float64 unless a dtype is given. Memory is taken only as it is written.
    fn zeros(shape: array, dtype: into WithDType) -> NDArray {
        rules::zeros(rules::dtype_or(dtype, DType::Float64), &sizes("a shape", &shape)?)
    }

    /// The same as [`zeros`]: an array never shows what its memory held before.
    fn empty(shape: array, dtype: into WithDType) -> NDArray {
        zeros(shape, dtype)
    }

    /// Ones, float64 unless a dtype is given.
    fn ones(shape: array, dtype: into WithDType) -> NDArray {
        full(shape, true, rules::dtype_or(dtype, DType::Float64))
    }

    /// `fill_value` broadcast to `shape`, in its own dtype unless one is given.
    fn full(shape: array, fill_value: array, dtype: into WithDType) -> NDArray {
        let dtype = rules::dtype_or(dtype, fill_value.dtype());
        np::broadcast_to(rules::stored_as(fill_value.into_operand()?, dtype), shape)
    }

    /// Zeros in the shape of `a`, and in its dtype unless one is given.
    fn zeros_like(a: values, dtype: into WithDType) -> NDArray {
        zeros(a.dims(), rules::dtype_or(dtype, a.dtype()))
    }

    /// Ones in the shape of `a`, and in its dtype unless one is given.
    fn ones_like(a: values, dtype: into WithDType) -> NDArray {
        full_like(a, true, dtype)
    }

    /// `fill_value` in the shape of `a`, and in its dtype unless one is given.
    fn full_like(a: values, fill_value: array, dtype: into WithDType) -> NDArray {
        full(a.dims(), fill_value, rules::dtype_or(dtype, a.dtype()))
    }

    /// Evenly spaced values from `start` to `stop`, along a new first axis.
    fn linspace(start: operand, stop: operand, options: into Linspace) -> NDArray {
        let (Linspace { num, endpoint }, ends) = (options, [start, stop]);
        let dtype = rules::fractional(rules::result_type(&ends)?);
        let [start, stop] = ends.map(|end| rules::convert(end, dtype));
        let (start, stop) = (rules::array(start)?, rules::array(stop)?);
        let step = ((&stop - &start) / num.saturating_sub(endpoint.into()).max(1)).eval()?;
        let counts = arange(num)?.astype(dtype)?.reshape([vec![num], vec![1; step.ndim()]].concat())?;
        let mut values = (counts * step + start).eval()?;
        if endpoint && num > 1 {
            values.set(s![-1], stop)?;
        }
        Ok(values)
    }

    /// A matrix of `n` rows with ones on one diagonal.
    fn eye(n: plain usize, options: into Eye) -> NDArray {
        diagonal_numbers(n, options.m.unwrap_or(n))?.equal(options.k)?.astype(options.dtype)
    }

    /// A vector of the little-endian elements in `buffer`, float64 unless a dtype is given.
    fn frombuffer(buffer: into Vec<u8>, dtype: into WithDType) -> NDArray {
        let dtype = rules::dtype_or(dtype, DType::Float64);
        let len = buffer.len() / dtype.size().max(1);
        NDArray::from_bytes(buffer, dtype, [len])
    }

    /// For vectors of coordinates, each one's coordinate at every point of the grid that they span.
    fn meshgrid(vectors: operands, options: into tf::Meshgrid) -> Vec<NDArray> {
        tf::meshgrid(vectors.into_iter().map(rules::array), options)?.unpack()
    }
}

/// For each element of a matrix, how far above the main diagonal it is.
pub(crate) fn diagonal_numbers(rows: usize, columns: usize) -> Result<NDArray> {
    (arange(columns)? - arange(rows)?.reshape([rows, 1])).eval()
}
