//! TensorFlow Lite: `.tflite` models, imported into the same graph and run by the same executor as all others.
//!
//! Models in int8 and uint8 run on integer kernels, and quantised weights stay as small as the file has them. An operator
//! that has no such kernel computes in float32, and its result is rounded to its grid.
//!
//! ```no_run
//! use ferroflow as tf;
//!
//! let mut interpreter = tf::lite::Interpreter::new("classifier.tflite", ())?;
//! let (input, output) = (interpreter.get_input_details()[0].clone(), interpreter.get_output_details()[0].index());
//! interpreter.allocate_tensors()?;
//! interpreter.set_tensor(input.index(), tf::zeros(input.shape(), input.dtype()))?;
//! interpreter.invoke()?;
//! println!("{}", interpreter.get_tensor(output)?);
//! # tf::Result::<()>::Ok(())
//! ```

// Some operators are ops of that crate, which are called by name and so must be linked.
extern crate ferroflow_ops as _;

#[doc(hidden)]
pub mod converter;
mod details;
mod import;
mod integer;
mod interpreter;
mod node;
mod operators;
mod quantization;
mod signature;
mod survey;
mod values;

pub use converter::{Converted, Drift, Optimize};
pub use details::TensorDetails;
pub use interpreter::{Interpreter, InterpreterOptions};
pub use signature::SignatureRunner;

/// What the files of this crate have in common.
mod prelude {
    pub(crate) use ferroflow_core::raw_ops::{OpBuilder, op};
    pub(crate) use ferroflow_core::{
        self as tf, DType, IntoTensor, IntoTensors, Result, Tensor, Tensors, ensure, error, math, nn, s,
    };
    pub(crate) use ferroflow_formats::tflite;

    pub(crate) use crate::node::Node;
}
