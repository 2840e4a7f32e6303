//! `keras.ops`: NumPy's functions and those of neural networks, with Keras's names, defaults and dtypes.
//!
//! They take tensors of any kind. Between the layers of a functional model, each is saved as Keras saves it. Python's
//! keyword arguments are one last value of the type [`Keywords`]: `()` gives the defaults, and a plain value stands for the
//! function's first keyword.
//!
//! ```
//! use ferroflow::{self as tf, keras::ops};
//!
//! let x = tf::constant([[1, 5, 2], [4, 0, 9]])?;
//! assert_eq!(ops::median(&x, 1)?.to_vec::<f32>()?, [2., 4.]);
//! assert_eq!(ops::sum(&x, ops::Keywords::new().axis(0).keepdims(true))?.shape(), [1, 3]);
//! // As in Keras, operands of different dtypes are promoted.
//! assert_eq!(ops::max(ops::add(&x, 0.5), ())?.item::<f32>()?, 9.5);
//! # tf::Result::<()>::Ok(())
//! ```
//!
//! Each function fails if a keyword is not one of its own, or if the arguments do not fit each other. The functions that take
//! other functions are `tf::cond`, `tf::while_loop`, `tf::scan` and `tf::map_fn` here.

mod arguments;
mod call;
pub(crate) mod definitions;
mod functions;
pub mod image;
pub(crate) mod indexing;
mod keywords;

pub(crate) use arguments::{Arguments, Bound, operand_index, placeholder};
pub(crate) use call::call_unary;
pub use functions::*;
pub use keywords::Keywords;

/// Declares functions as `name(parameters; keywords) = Class;`. A parameter is a tensor, a `list` of them or a `dtype`. A
/// function that gives several tensors says `-> Tensors`.
macro_rules! operations {
    ($($name:ident $parameters:tt $(-> $result:ident)? = $class:ident;)*) => {
        $($crate::ops::function!($name $parameters $class $($result)?);)*
    };
}

macro_rules! function {
    ($name:ident $parameters:tt $class:ident) => {
        $crate::ops::function!($name $parameters $class Tensor);
    };
    ($name:ident ($($parameter:ident $(: $kind:ident)?),*) $class:ident $result:ident) => {
        #[doc = concat!("Keras's operation `", stringify!($class), "`.")]
        pub fn $name($($parameter: parameter!(type $($kind)?)),*) -> Result<$result> {
            let given = vec![$((stringify!($parameter), parameter!($parameter $($kind)?))),*];
            call(stringify!($class), given, Keywords::new(), &[])?.unpack()
        }
    };
    ($name:ident ($($parameter:ident $(: $kind:ident)?),*; $($keyword:ident)+) $class:ident $result:ident) => {
        #[doc = concat!("Keras's operation `", stringify!($class), "`. Its keywords are:", $(" `", stringify!($keyword), "`"),+)]
        pub fn $name($($parameter: parameter!(type $($kind)?),)* keywords: impl Into<Keywords>) -> Result<$result> {
            let given = vec![$((stringify!($parameter), parameter!($parameter $($kind)?))),*];
            call(stringify!($class), given, keywords.into(), &[$(stringify!($keyword)),+])?.unpack()
        }
    };
}

/// The type of a parameter of each kind, and its argument as a [`Given`](call::Given).
macro_rules! parameter {
    (type) => { impl IntoTensor };
    (type list) => { impl IntoIterator<Item = impl IntoTensor> };
    (type dtype) => { DType };
    ($name:ident) => { Given::one($name) };
    ($name:ident list) => { Given::list($name) };
    ($name:ident dtype) => { Given::DType($name) };
}

use {function, operations, parameter};
