//! What can be told of a model without running it.

use ferroflow_core::TensorShape;

use crate::Port;

/// An overview of a model.
#[derive(Debug, Default)]
pub struct Description {
    /// Such as `SavedModel`.
    pub format: &'static str,
    /// How many elements its weights have.
    pub parameters: usize,
    /// The ways to call it.
    pub signatures: Vec<Signature>,
    /// Only a Keras model has any.
    pub layers: Vec<Layer>,
    /// The layers, laid out for people.
    pub summary: Option<String>,
}

/// One way to call a model.
#[derive(Debug)]
pub struct Signature {
    /// A model's main graph has none.
    pub key: Option<String>,
    /// What it takes.
    pub inputs: Vec<Port>,
    /// What it returns.
    pub outputs: Vec<Port>,
    /// The ops that it may need and that cannot run here.
    pub unsupported: Vec<String>,
}

/// One layer of a Keras model.
#[derive(Debug)]
pub struct Layer {
    /// Its name in the model.
    pub name: String,
    /// Such as `Dense`.
    pub class: String,
    /// One for each output.
    pub output_shapes: Vec<TensorShape>,
    /// How many elements its weights have.
    pub parameters: usize,
}
