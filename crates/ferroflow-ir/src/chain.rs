//! Elementwise work in one pass over memory, which may update variables in place.

use crate::{Formula, Size};

/// A formula that is applied to whole tensors.
///
/// Its operands are one for each input, and then the ids of each input of [`Rows`](ChainInput::Rows). The formula's
/// first results go to the [updated](ChainInput::Updated) variables, and the rest are the step's outputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    /// What is computed for each element.
    pub formula: Formula,
    /// The count of elements.
    pub len: Size,
    /// How each input of the formula is read.
    pub inputs: Vec<ChainInput>,
}

/// How a [`Chain`] reads an operand.
#[derive(Clone, Debug, PartialEq)]
pub enum ChainInput {
    /// A tensor with all the elements, in any shape.
    Whole,
    /// A tensor that is broadcast to this shape.
    Broadcast(Vec<Size>),
    /// Rows that are summed by their ids into this many rows of zeros, as an embedding's gradient is.
    Rows(Size),
    /// The handle of a variable that is only read.
    Variable,
    /// The handle of a variable that is read, and then takes the formula's next result.
    Updated,
}

impl Chain {
    /// Whether it reads or writes variables, and so has to keep its place among other steps that do.
    pub fn uses_variables(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input, ChainInput::Variable | ChainInput::Updated))
    }
}
