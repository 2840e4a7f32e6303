//! NumPy's functions, under NumPy's names. The `ferroflow` crate re-exports this as `np`.
//!
//! A function takes arrays, eager tensors or Rust data, promotes dtypes as NumPy 2 does, and returns an [`NDArray`].
//! A shape, axis or dtype that does not fit is an `InvalidArgument` error.
//!
//! It runs at once, even inside a traced function, and has no gradient. So it refuses a tensor that is symbolic, a
//! variable while tracing, and a value that a tape watches, unless it only looks at that value as [`argmax`] does.
//!
//! ```
//! # use {ferroflow_core::{self as tf, s}, ferroflow_numpy as np};
//! let x = np::arange(6)?.reshape([2, 3])?;
//! let centred = (&x - np::mean(&x, 0)).eval()?;
//! assert_eq!(centred.slice(s![.., 0])?, [-1.5, 1.5]);
//! # tf::Result::<()>::Ok(())
//! ```

// `linalg` calls the decompositions by name, so they must be linked.
extern crate ferroflow_ops as _;

mod binning;
mod creation;
mod elementwise;
mod files;
#[cfg(feature = "ndarray")]
mod interop;
mod joining;
pub mod linalg;
mod products;
pub mod random;
mod selection;
mod shapes;
mod sorting;
mod statistics;
mod text;

pub use binning::*;
pub use constants::*;
pub use creation::*;
pub use elementwise::*;
pub use ferroflow_core::dtypes::{
    bool, complex64, complex128, float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64,
};
pub use ferroflow_core::internal::numpy::{Axis, Variance, promote_types};
pub use ferroflow_core::{NDArray, NDArrayView};
pub use files::*;
#[cfg(feature = "ndarray")]
pub use interop::*;
pub use joining::*;
pub use products::*;
pub use selection::*;
pub use shapes::*;
pub use sorting::*;
pub use statistics::*;
pub use text::*;

#[allow(non_upper_case_globals)]
mod constants {
    /// A circle's circumference over its diameter.
    pub const pi: f64 = std::f64::consts::PI;
    /// The base of the natural logarithm.
    pub const e: f64 = std::f64::consts::E;
    /// The Euler–Mascheroni constant.
    pub const euler_gamma: f64 = 0.577_215_664_901_532_9;
    /// Positive infinity.
    pub const inf: f64 = f64::INFINITY;
    /// Not a number.
    pub const nan: f64 = f64::NAN;
    /// In an index, a new axis of size 1.
    pub const newaxis: ferroflow_core::Index = ferroflow_core::Index::NEW_AXIS;
}

/// What every file needs.
mod prelude {
    pub(crate) use ferroflow_core::internal::TensorOption;
    pub(crate) use ferroflow_core::internal::numpy::{self as rules, Axis, Operand, array, compute, eagerly};
    pub(crate) use ferroflow_core::{
        self as tf, DType, IntoTensor, NDArray, Reduce, Result, Tensor, WithDType, bail, ensure, error, math, options,
        s,
    };

    pub(crate) use crate as np;

    /// Declares public functions whose generic arguments are only converted, for a body that is compiled once and runs
    /// eagerly. An argument is an `array`, the `values` of one whose gradient would mean nothing, an `operand` (which may be a bare number), a list of `operands`, what
    /// converts `into` a type, or a `plain` type.
    macro_rules! functions {
        ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $how:ident $($type:ty)?),*) -> $output:ty $body:block)*) => {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name($($arg: functions!(@outer $how $($type)?)),*) -> Result<$output> {
                fn run($($arg: functions!(@inner $how $($type)?)),*) -> Result<$output> $body

                eagerly(|| run($(functions!(@convert $how $arg)),*))
            }
        )*};
        (@outer operands) => { impl IntoIterator<Item = impl IntoTensor> };
        (@outer into $type:ty) => { impl Into<$type> };
        (@outer plain $type:ty) => { $type };
        (@outer $how:ident) => { impl IntoTensor };
        (@inner array) => { NDArray };
        (@inner values) => { NDArray };
        (@inner operand) => { Operand };
        (@inner operands) => { Vec<Operand> };
        (@inner $how:ident $type:ty) => { $type };
        (@convert array $arg:ident) => { rules::array($arg)? };
        (@convert values $arg:ident) => { NDArray::new($arg)? };
        (@convert operand $arg:ident) => { $arg.into_operand()? };
        (@convert operands $arg:ident) => { $arg.into_iter().map(IntoTensor::into_operand).collect::<Result<_>>()? };
        (@convert into $arg:ident) => { $arg.into() };
        (@convert plain $arg:ident) => { $arg };
    }

    pub(crate) use functions;

    /// An integer or a list of them, such as a shape.
    pub(crate) fn integers(what: &str, values: &NDArray) -> Result<Vec<i64>> {
        ensure!(values.dtype().is_integer() && values.ndim() <= 1, "{what} must be integers, not {}", values.spec());
        rules::stored_as(values.into_operand()?, DType::Int64)?.to_vec()
    }

    /// For counts and positions, where NumPy takes a bool for 0 or 1.
    pub(crate) fn bools_as_integers(values: NDArray) -> Result<NDArray> {
        if values.dtype() == DType::Bool { values.astype(DType::Int64) } else { Ok(values) }
    }

    /// [`integers`] that are not negative.
    pub(crate) fn sizes(what: &str, values: &NDArray) -> Result<Vec<usize>> {
        let size =
            |size| usize::try_from(size).map_err(|_| error!(InvalidArgument, "{what} cannot be negative: {values}"));
        integers(what, values)?.into_iter().map(size).collect()
    }

    /// The one number that an array holds.
    pub(crate) fn number(value: impl IntoTensor) -> Result<f64> {
        array(value)?.astype(DType::Float64)?.item()
    }

    /// Whether all of some comparisons hold.
    pub(crate) fn holds(flags: impl IntoTensor) -> Result<bool> {
        array(flags)?.all(())?.item()
    }

    /// `a[:, ..., item]` with `item` at `axis`.
    pub(crate) fn along(a: &NDArray, axis: usize, item: impl Into<tf::Index>) -> Result<NDArray> {
        a.slice(std::iter::repeat_n(tf::Index::from(..), axis).chain([item.into()]).collect::<Vec<_>>())
            .map(NDArray::from)
    }
}
