//! Recognising attention without a mask, as Keras writes it.

use super::rewriter::Rewriter;
use crate::graph::{Edge, Node};
use crate::{DType, Result, Tensor};

/// The operands of an einsum in the order of `pattern`, if it is that equation with other letters.
fn operands(node: &Node, pattern: &str) -> Option<[Edge; 2]> {
    let ((left, rest), &[a, b]) = (node.op.text("equation").split_once(',')?, &node.inputs[..]) else { return None };
    let (right, output) = rest.split_once("->")?;
    let shape = |equation: &str| equation.chars().map(|letter| equation.find(letter)).collect::<Vec<_>>();
    let orders = [(format!("{left},{right}->{output}"), [a, b]), (format!("{right},{left}->{output}"), [b, a])];
    orders.into_iter().find(|(equation, _)| shape(equation) == shape(pattern)).map(|(_, edges)| edges)
}

pub(super) fn fuse(rewriter: &Rewriter, _index: usize, node: &Node) -> Option<Result<Tensor>> {
    let (old, [weights, value]) = (rewriter.old, operands(node, "bhqk,bkhv->bqhv")?);
    // In training the gradient reads the weights, and then they must be kept.
    let private = |edge, op| old.private(edge, &[op]);
    let unscaled = |edge: Edge| {
        let by_scalar = |product: &Node| {
            Some((product.inputs[0], old.scalar(product.inputs[1])?)).filter(|(x, _)| old.dims(*x) == old.dims(edge))
        };
        private(edge, "Mul").and_then(by_scalar).unwrap_or((edge, 1.))
    };
    let (scores, late_scale) = unscaled(private(weights, "Softmax")?.inputs[0]);
    let [key, query] = operands(private(scores, "Einsum")?, "bkhd,bqhd->bhqk")?;
    let (query, early_scale) = unscaled(query);

    let (&[batch, _, heads, key_width], &[_, keys, _, value_width]) = (old.dims(query), old.dims(value)) else {
        return None;
    };
    let fits = old.dims(key) == [batch, keys, heads, key_width] && old.dims(value) == [batch, keys, heads, value_width];
    let emit = || {
        let call = crate::op("FusedAttention").inputs(rewriter.values(&[query, key, value]));
        let call = call.input(crate::zeros([0], DType::Bool)).input(crate::zeros([0], DType::Float32));
        call.attr("scale", early_scale * late_scale).unpack().map(|[output, _]| output)
    };
    (fits && keys * key_width > 0 && node.outputs[0].dtype == DType::Float32).then(emit)
}
