//! Writing `.tflite` files: a model as plain data, and its bytes.

mod encode;
mod options;
mod versions;

pub use encode::encode;
pub use options::{Field, Options};

use super::Signature;
use crate::{DataType, RawArray};

/// A model to be written.
pub struct Model {
    /// The first is the main one.
    pub subgraphs: Vec<Subgraph>,
    /// Its entry points.
    pub signatures: Vec<Signature>,
    /// What made it.
    pub description: String,
}

/// A signature's graph, or the function of a branch or loop.
pub struct Subgraph {
    /// Its name.
    pub name: String,
    /// Operators, inputs and outputs refer to these by their positions.
    pub tensors: Vec<Tensor>,
    /// In the order in which they run.
    pub operators: Vec<Operator>,
    /// Its input tensors.
    pub inputs: Vec<usize>,
    /// Its output tensors.
    pub outputs: Vec<usize>,
}

/// A constant, or a value that is computed.
pub struct Tensor {
    /// Its name.
    pub name: String,
    /// Its element type.
    pub dtype: DataType,
    /// Its sizes, as far as they and their number are known.
    pub shape: Option<Vec<Option<usize>>>,
    /// The value of a constant.
    pub value: Option<RawArray>,
    /// What its integers stand for, if it is quantised.
    pub quantization: Option<Quantization>,
}

/// An integer `q` stands for `scale * (q - zero_point)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    /// One, or one for each index along `axis`.
    pub scales: Vec<f32>,
    /// The same for all the scales.
    pub zero_point: i64,
    /// The axis of several scales.
    pub axis: usize,
}

/// One call of a builtin.
#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    /// The builtin's name, such as `CONV_2D`.
    pub name: &'static str,
    /// Its input tensors.
    pub inputs: Vec<usize>,
    /// Its output tensors.
    pub outputs: Vec<usize>,
    /// Those that are not given take the schema's defaults.
    pub options: Options,
}

/// Whether the schema has a builtin of this name.
pub fn is_builtin(name: &str) -> bool {
    super::names::code(name).is_some()
}

/// The code by which a file names an element type, if it can hold that type.
pub fn type_code(dtype: DataType) -> Option<i8> {
    (0..=i8::MAX).find(|&code| super::data_type(code).is_ok_and(|known| known == dtype))
}
