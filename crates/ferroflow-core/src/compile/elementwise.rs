//! Which nodes are elementwise, and how a formula is made of them.

use ferroflow_ir::{Binary, Chain, ChainInput, Formula, Instruction, Size, Step, Unary};

use super::analysis::Analysis;
use super::rewriter::Rewriter;
use super::step::work_of;
use crate::graph::{Edge, Node};
use crate::{DType, Result, Tensor};

/// What a node does to each element.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Elementwise {
    Unary(Unary),
    Binary(Binary),
    /// With the operands exchanged.
    Flipped(Binary),
    Select,
    /// The same numbers in the same order.
    Same,
}

/// The function among `$function`s that is named as the op is.
macro_rules! by_name {
    ($op:expr, $kind:ident: $($function:ident)*) => {
        match $op {
            $(stringify!($function) => Some(Elementwise::$kind($kind::$function)),)*
            _ => None,
        }
    };
}

impl Elementwise {
    /// What a node does, if it can be fused and works on floats and flags.
    pub(super) fn of(old: &Analysis, index: usize) -> Option<Self> {
        let (node, function) = (old.node(index), Self::of_op(old, old.node(index))?);
        let result = Edge::first(index);
        let has_plain_dtype = |&edge: &Edge| matches!(old.dtype(edge), DType::Float32 | DType::Bool);
        // A comparison of shapes that do not broadcast may be a scalar.
        let is_broadcast = |&edge: &Edge| function == Self::Same || broadcasts_to(old.sizes(edge), old.sizes(result));
        let operands = function.operands(node);
        let fits = operands.iter().chain([&result]).all(has_plain_dtype) && operands.iter().all(is_broadcast);
        (fits && old.is_fusable(index)).then_some(function)
    }

    fn of_op(old: &Analysis, node: &Node) -> Option<Self> {
        if let Some(Step::Chain(Chain { formula, .. })) = work_of(node) {
            return match formula.instructions[..] {
                [Instruction::Unary(function, 0)] => Some(Self::Unary(function)),
                [Instruction::Binary(function, 0, 1)] => Some(Self::Binary(function)),
                _ => None,
            };
        }
        Some(match node.op.name() {
            "AddV2" => Self::Binary(Binary::Add),
            "RealDiv" => Self::Binary(Binary::Div),
            "LogicalAnd" => Self::Binary(Binary::Mul),
            "LogicalOr" => Self::Binary(Binary::Maximum),
            "Less" => Self::Flipped(Binary::Greater),
            "LessEqual" => Self::Flipped(Binary::GreaterEqual),
            "FusedGelu" => Self::Unary(Unary::Gelu),
            "FusedGeluGrad" => Self::Binary(Binary::GeluGrad),
            "SelectV2" => Self::Select,
            "Reshape" => Self::Same,
            "Cast" if old.dtype(node.inputs[0]) == DType::Bool => Self::Same,
            name => {
                let unary = by_name!(name, Unary: Abs Neg Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Tanh Sigmoid Erf
                    Erfc Softplus Softsign Relu Relu6 Elu Selu Floor Ceil Round Sin Cos);
                unary
                    .or(by_name!(name, Binary: Sub Mul Maximum Minimum SquaredDifference ReluGrad Relu6Grad TanhGrad
                    SigmoidGrad Greater GreaterEqual Equal NotEqual))?
            }
        })
    }

    /// The inputs that are read element by element.
    pub(super) fn operands(self, node: &Node) -> &[Edge] {
        if self == Self::Same { &node.inputs[..1] } else { &node.inputs }
    }
}

pub(super) fn broadcasts_to(sizes: &[Size], full: &[Size]) -> bool {
    let fits = |(&size, &wanted): (&Size, &Size)| size == wanted || size == Size::ONE;
    sizes.len() <= full.len() && sizes.iter().rev().zip(full.iter().rev()).all(fits)
}

/// A value of a formula that is being built, whose count of inputs is not known yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Input(usize),
    Result(usize),
}

/// Builds a formula, whose inputs are each described by an `I`.
pub(super) struct FormulaBuilder<I> {
    pub inputs: Vec<I>,
    calls: Vec<(Elementwise, Vec<Slot>)>,
}

impl<I> Default for FormulaBuilder<I> {
    fn default() -> Self {
        Self { inputs: Vec::new(), calls: Vec::new() }
    }
}

impl<I: PartialEq> FormulaBuilder<I> {
    pub(super) fn input(&mut self, input: I) -> Slot {
        Slot::Input(self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        }))
    }

    pub(super) fn call(&mut self, function: Elementwise, sources: Vec<Slot>) -> Slot {
        if function == Elementwise::Same {
            return sources[0];
        }
        self.calls.push((function, sources));
        Slot::Result(self.calls.len() - 1)
    }

    pub(super) fn finish(&self, results: impl IntoIterator<Item = Slot>) -> Formula {
        let number = |slot: Slot| match slot {
            Slot::Input(input) => input,
            Slot::Result(call) => self.inputs.len() + call,
        };
        let instruction = |(function, sources): &(Elementwise, Vec<Slot>)| {
            let source = |position: usize| number(sources[position]);
            match *function {
                Elementwise::Unary(function) => Instruction::Unary(function, source(0)),
                Elementwise::Binary(function) => Instruction::Binary(function, source(0), source(1)),
                Elementwise::Flipped(function) => Instruction::Binary(function, source(1), source(0)),
                Elementwise::Select | Elementwise::Same => Instruction::Select(source(0), source(1), source(2)),
            }
        };
        let instructions = self.calls.iter().map(instruction).collect();
        Formula { inputs: self.inputs.len(), instructions, results: results.into_iter().map(number).collect() }
    }
}

/// A function that no op has, as a step under the name of the node `index`.
pub(super) fn emit_unary(rewriter: &Rewriter, index: usize, function: Unary, x: Edge) -> Result<Tensor> {
    emit_instruction(rewriter, index, Instruction::Unary(function, 0), x, None)
}

/// Likewise, a function of `x` and a scalar.
pub(super) fn emit_binary(
    rewriter: &Rewriter,
    index: usize,
    function: Binary,
    x: Edge,
    scalar: Tensor,
) -> Result<Tensor> {
    emit_instruction(rewriter, index, Instruction::Binary(function, 0, 1), x, Some(scalar))
}

fn emit_instruction(
    rewriter: &Rewriter,
    index: usize,
    instruction: Instruction,
    x: Edge,
    scalar: Option<Tensor>,
) -> Result<Tensor> {
    let old = rewriter.old;
    let of_scalar = scalar.is_some().then(|| ChainInput::Broadcast(old.sizes(x).into()));
    let inputs: Vec<_> = [ChainInput::Whole].into_iter().chain(of_scalar).collect();
    let formula = Formula { inputs: inputs.len(), instructions: vec![instruction], results: vec![inputs.len()] };
    let operands: Vec<_> = [rewriter.value(x)].into_iter().chain(scalar).collect();
    let step = Step::Chain(Chain { formula, len: old.count(x), inputs });
    Ok(rewriter.emit(index, step, &operands, vec![old.output_like(x)])?.remove(0))
}
