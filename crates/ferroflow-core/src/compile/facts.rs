//! What is known of each node before a plan runs: the sizes of its outputs, and the values of those that follow from sizes.

use ferroflow_ir::Size;
use smallvec::SmallVec;

use super::step::{declared_outputs, varying_value};
use super::symbols::{Claim, LARGEST_VALUE, Operand, Rule, Sizes, Symbols, Value};
use crate::graph::{Edge, Node, Program};
use crate::{DType, Tensor, TensorShape};

/// The facts of a program's nodes, in their order.
#[derive(Default)]
pub(crate) struct Facts(Vec<NodeFacts>);

#[derive(Default)]
struct NodeFacts {
    /// Whether its op's checks have seen all that they need, now or in a guard.
    is_checked: bool,
    outputs: SmallVec<[OutputFacts; 1]>,
}

struct OutputFacts {
    dtype: DType,
    sizes: Option<Sizes>,
    value: Option<Value>,
}

fn sizes_of(shape: &TensorShape) -> Option<Sizes> {
    shape.is_fully_defined().then(|| shape.raw().iter().copied().map(Size::Fixed).collect())
}

impl Facts {
    pub(super) fn of(program: &Program, symbols: &Symbols) -> Self {
        let mut facts = Self::default();
        for (index, (node, is_live)) in program.nodes.iter().zip(program.live_nodes()).enumerate() {
            if is_live || index < program.inputs.len() {
                facts.add(node, symbols);
            } else {
                facts.0.push(NodeFacts::default());
            }
        }
        facts
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_checked(&self, node: usize) -> bool {
        self.0.get(node).is_some_and(|facts| facts.is_checked)
    }

    pub(super) fn sizes(&self, edge: Edge) -> Option<&[Size]> {
        self.0.get(edge.node)?.outputs.get(edge.output)?.sizes.as_deref()
    }

    pub(super) fn value(&self, edge: Edge) -> Option<Value> {
        self.0[edge.node].outputs[edge.output].value
    }

    /// Learns about the next node. A program's arguments are its first nodes.
    pub(super) fn add(&mut self, node: &Node, symbols: &Symbols) {
        let from_spec =
            |spec: &crate::TensorSpec| OutputFacts { dtype: spec.dtype, sizes: sizes_of(&spec.shape), value: None };
        let mut facts =
            NodeFacts { is_checked: node.is_checked, outputs: node.outputs.iter().map(from_spec).collect() };
        if let Some(claims) = self.claims(node, symbols) {
            facts.is_checked = true;
            for (output, claim) in facts.outputs.iter_mut().zip(claims) {
                match claim {
                    Claim::Nothing => {}
                    Claim::Shape(sizes) => output.sizes = Some(sizes),
                    Claim::Value(value) => {
                        (output.sizes, output.value) = (sizes_of(symbols.tensor(value).shape()), Some(value))
                    }
                }
            }
        }
        self.0.push(facts);
    }

    /// What the symbols add to the shapes that the node was traced with.
    fn claims(&self, node: &Node, symbols: &Symbols) -> Option<Vec<Claim>> {
        if symbols.is_empty() {
            return None;
        }
        if let Some(sizes) = symbols.argument(self.len()) {
            return Some(vec![Claim::Shape(sizes)]);
        }
        if let Some(constant) = node.constant() {
            return is_worth_knowing(constant).then(|| vec![Claim::Value(symbols.constant(constant))]);
        }
        if let Some(varying) = varying_value(node) {
            return Some(vec![Claim::Value(Value::Varying(varying))]);
        }
        if let Some(outputs) = declared_outputs(node) {
            return Some(outputs.iter().map(|output| Claim::Shape(output.sizes.clone())).collect());
        }
        let operands = node.inputs.iter().map(|&edge| self.operand(edge)).collect::<Option<Vec<_>>>()?;
        let is_settled = node.is_checked && !operands.iter().any(Operand::varies);
        if is_settled || node.op.functions().next().is_some() {
            return None;
        }
        symbols.apply(Rule::Op(node.op.clone()), operands)
    }

    fn operand(&self, edge: Edge) -> Option<Operand> {
        match &self.0[edge.node].outputs[edge.output] {
            OutputFacts { value: Some(value), .. } => Some(Operand::Value(*value)),
            // The shapes inside a list or a variable are not among the facts.
            OutputFacts { dtype, .. } if dtype.is_handle() => None,
            OutputFacts { dtype, sizes, .. } => Some(Operand::Shaped(*dtype, sizes.clone()?)),
        }
    }
}

/// Shape rules read small constants and the handles of variables.
fn is_worth_knowing(constant: &Tensor) -> bool {
    constant.dtype() == DType::Resource || (constant.dtype().size() > 0 && constant.count() <= LARGEST_VALUE)
}
