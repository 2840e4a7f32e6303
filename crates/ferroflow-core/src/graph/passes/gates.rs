//! Recognising the gates of an LSTM step, as Keras writes them.

use super::lower::either;
use super::rewriter::Rewriter;
use crate::graph::analysis::Analysis;
use crate::graph::{Edge, Node};
use crate::ops::compiled::FusedGates;
use crate::{DType, Result};

/// Replaces a node that is the step's `h`, and with it the step's `c`, and says whether it was one.
pub(super) fn fuse(rewriter: &mut Rewriter, index: usize, node: &Node) -> Result<bool> {
    let Some([sums, before, c]) = step(rewriter.old, node) else { return Ok(false) };
    let states = rewriter.emit(index, FusedGates(node.outputs[0].clone()), rewriter.values(&[sums, before]))?;
    [index, c.node].into_iter().zip(states).try_for_each(|(node, state)| rewriter.replace(node, state))?;
    Ok(true)
}

/// The gates' sums, and the old and new `c`.
fn step(old: &Analysis, h: &Node) -> Option<[Edge; 3]> {
    let spec = h.outputs.first().filter(|spec| h.is_checked && h.op.name() == "Mul" && spec.dtype == DType::Float32)?;
    // In training the gradient reads the activations, and then they must be kept.
    let private = |edge: Edge, op: &str| old.made_by(edge, &[op]).filter(|_| old.only_user(edge).is_some());
    let argument = |edge, function| Some(private(edge, function)?.inputs[0]);
    either(h, |opened, squashed| {
        let (last, c) = (argument(opened, "Sigmoid")?, argument(squashed, "Tanh")?);
        let split = old.made_by(last, &["Split"]).filter(|split| split.outputs.len() == 4 && last.output == 3)?;
        let is_gate = |edge, function, output| argument(edge, function) == Some(Edge { output, ..last });
        let before = either(old.made_by(c, &["AddV2", "Add"])?, |kept, added| {
            either(private(added, "Mul")?, |gate, new| {
                (is_gate(gate, "Sigmoid", 0) && is_gate(new, "Tanh", 2)).then_some(())
            })?;
            either(private(kept, "Mul")?, |gate, before| is_gate(gate, "Sigmoid", 1).then_some(before))
        })?;
        let (&[rows @ (1..), units @ (1..)], sums) = (spec.shape.raw(), split.inputs[1]) else { return None };
        let fits =
            old.dims(sums) == [rows, 4 * units] && [before, last].iter().all(|&edge| old.dims(edge) == [rows, units]);
        fits.then_some([sums, before, c])
    })
}
