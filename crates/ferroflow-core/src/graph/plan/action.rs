//! How a step runs. A small op's time goes on its checks, so what can be settled when the plan is made is.

use smallvec::SmallVec;

use crate::dispatch::route::Inputs;
use crate::dispatch::{Outputs, execute, infer};
use crate::graph::{Node, Program};
use crate::ops::compiled::Compiled;
use crate::{Result, Tensor, backend};

pub(super) enum Action {
    /// The shapes depend on values, so each run checks them.
    Check,
    Execute,
    /// A kernel that a pass made for exactly these inputs.
    Compiled,
    /// Each output is a run of one input's elements, from its own start.
    Views {
        input: usize,
        starts: SmallVec<[usize; 4]>,
    },
}

impl Action {
    pub(super) fn of(program: &Program, node: &Node) -> Self {
        match node.op.name() {
            _ if !node.is_checked => Self::Check,
            "Compiled" | "StatefulCompiled" => Self::Compiled,
            "Reshape" | "Slice" | "Split" | "SplitV" | "StridedSlice" | "Unpack" => {
                Self::views(program, node).unwrap_or(Self::Execute)
            }
            _ => Self::Execute,
        }
    }

    /// Tries the kernel on a stand-in, to see whether it only makes views.
    fn views(program: &Program, node: &Node) -> Option<Self> {
        /// Beside the work that follows on more elements than this, the checks cost nothing.
        const MOST_ELEMENTS: usize = 1 << 16;
        node.outputs
            .iter()
            .all(|spec| (1..=MOST_ELEMENTS).contains(&spec.shape.num_elements().unwrap_or(0)))
            .then_some(())?;
        let constants = Vec::from_iter(node.inputs.iter().map(|edge| program.nodes[edge.node].constant()));
        let input = constants.iter().position(Option::is_none)?;
        let spec = Some(program.spec(node.inputs[input])).filter(|spec| spec.dtype.size() > 0)?;
        constants[input + 1..].iter().all(Option::is_some).then_some(())?;

        let whole = Tensor::allocate(spec.dtype, spec.shape.raw()).ok()?;
        let mut inputs: Inputs = constants.iter().map(|constant| constant.unwrap_or(&whole).clone()).collect();
        let outputs = execute(&node.op, &mut inputs, &node.outputs).ok()?;
        let start = |output: &Tensor| {
            let (all, first) = (whole.bytes().as_ptr_range(), output.bytes().as_ptr());
            all.contains(&first).then(|| (first.addr() - all.start.addr()) / spec.dtype.size())
        };
        Some(Self::Views { input, starts: outputs.iter().map(start).collect::<Option<_>>()? })
    }

    #[inline]
    pub(super) fn run(&self, node: &Node, inputs: &mut [Tensor]) -> Result<Outputs> {
        match self {
            Self::Check => infer(&node.op, inputs).and_then(|checked| execute(&node.op, inputs, &checked.specs)),
            // An input may be on another device then, which only the general way looks for.
            _ if backend::is_in_use() => execute(&node.op, inputs, &node.outputs),
            Self::Execute => execute(&node.op, inputs, &node.outputs),
            Self::Compiled => Compiled::of(&node.op).expect("a pass gave the node its kernel").run(inputs),
            Self::Views { input, starts } => Ok(starts
                .iter()
                .zip(&node.outputs)
                .map(|(&start, spec)| inputs[*input].view(start, spec.shape.raw()))
                .collect()),
        }
    }
}
