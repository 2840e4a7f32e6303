//! What did not fuse, and why.

use std::borrow::Cow;
use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::analysis::Analysis;
use super::step::declared_outputs;
use crate::Error;
use crate::graph::{Edge, Node};
use crate::profiler::Unfused;

/// Why something was left as it is.
#[derive(Clone)]
pub(super) struct Refusal(pub Cow<'static, str>);

/// What a try at a fusion gives.
pub(super) type Attempt<T> = Result<T, Refusal>;

impl From<&'static str> for Refusal {
    fn from(reason: &'static str) -> Self {
        Self(reason.into())
    }
}

/// The ops that were to be fused are still there, and will fail by themselves if they have to.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error.message().to_owned().into())
    }
}

pub(super) fn require(condition: bool, reason: &'static str) -> Attempt<()> {
    if condition { Ok(()) } else { Err(reason.into()) }
}

#[derive(Default)]
pub(super) struct Report {
    certain: RefCell<Vec<Unfused>>,
    /// By the names of the nodes that were matched. A larger pattern may still take those, so they count only at the end.
    refusals: RefCell<FxHashMap<String, Refusal>>,
}

impl Report {
    pub(super) fn add(&self, kind: &'static str, node: &Node, reason: Refusal) {
        self.certain.borrow_mut().push(Unfused { kind, node: node.name.to_string(), reason: reason.0 });
    }

    pub(super) fn note_refusal(&self, node: &Node, reason: &Refusal) {
        self.refusals.borrow_mut().insert(node.name.to_string(), reason.clone());
    }

    /// Adds the nodes that are left of what the patterns look for.
    pub(super) fn add_leftovers(&self, analysis: &Analysis) {
        for (index, node) in analysis.steps().filter(|&(index, _)| !analysis.is_invariant(index)) {
            let Some(kind) = telltale(analysis, index) else { continue };
            let fallback = if analysis.is_checked(index) { "no pattern has this spelling" } else { UNKNOWN_SHAPE };
            let reason = self.refusals.borrow().get(&*node.name).cloned();
            self.add(kind, node, reason.unwrap_or(fallback.into()));
        }
    }

    pub(super) fn unfused(&self, analysis: &Analysis) -> Vec<Unfused> {
        for (index, node) in analysis.steps() {
            let is_product = matches!(node.op.name(), "MatMul" | "Conv2D" | "DepthwiseConv2dNative");
            if is_product && !analysis.is_checked(index) && declared_outputs(node).is_none() {
                self.add("product", node, UNKNOWN_SHAPE.into());
            }
        }
        self.certain.take()
    }
}

const UNKNOWN_SHAPE: &str = "its shapes depend on values";

/// What a node is the telltale sign of.
fn telltale(analysis: &Analysis, index: usize) -> Option<&'static str> {
    let comes_from = |ops: &[&str], depth: usize| comes_from(analysis, analysis.node(index).inputs[0], ops, depth);
    match analysis.node(index).op.name() {
        "Softmax" if comes_from(&["Einsum", "BatchMatMulV2"], 6) => Some("attention"),
        "Rsqrt" | "Sqrt" if comes_from(&["Mean"], 1) => Some("norm"),
        "Erf" | "Erfc" => Some("GELU"),
        "BatchToSpaceND" if comes_from(&["Conv2D", "DepthwiseConv2dNative"], 1) => Some("dilated convolution"),
        _ => None,
    }
}

/// Whether one of `ops` makes `edge`, or lies behind it across at most `depth` cheap nodes.
fn comes_from(analysis: &Analysis, edge: Edge, ops: &[&str], depth: usize) -> bool {
    let node = analysis.node(edge.node);
    let is_cheap = matches!(node.op.name(), "AddV2" | "Sub" | "Mul" | "RealDiv" | "SelectV2" | "Reshape" | "Tanh");
    ops.contains(&node.op.name())
        || (depth > 0 && is_cheap && node.inputs.iter().any(|&input| comes_from(analysis, input, ops, depth - 1)))
}
