//! A recurrent cell that runs over a whole sequence.

/// The arithmetic of one step, with sigmoid gates and a hyperbolic tangent for the candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    /// Long short-term memory. Its gates are in the order input, forget, candidate, output.
    Lstm,
    /// A gated recurrent unit. Its gates are in the order update, reset, candidate.
    Gru {
        /// Whether the reset gate scales the recurrent product, rather than the state that goes into it.
        reset_after: bool,
    },
}

impl Cell {
    /// How many blocks of columns the kernels have.
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru { .. } => 3,
        }
    }

    /// How many states pass from step to step.
    pub fn states(self) -> usize {
        match self {
            Self::Lstm => 2,
            Self::Gru { .. } => 1,
        }
    }

    /// How many values the gradient needs of each unit at each step: the output state before the step, each gate's
    /// activation, and one more.
    ///
    /// For an LSTM the last is the carry before the step. For a GRU it is what the reset gate scales if it comes after the
    /// product, and else the scaled state.
    pub fn reserved(self) -> usize {
        self.gates() + 2
    }
}

/// A cell's run over a sequence. Where a mask is false, a sample keeps its states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Recurrence {
    /// What a step does.
    pub cell: Cell,
    /// Whether a sequence's steps come before its samples.
    pub time_major: bool,
    /// Whether the last step runs first. Each output stays at the position of its input.
    pub reverse: bool,
    /// Whether a masked step's output is zero, rather than the state that it keeps.
    pub zeroes_masked: bool,
}
