//! Telling which part of an attention's mask is only causality, which the kernel can skip.

use std::sync::LazyLock;

use ferroflow_ir::Size;

use crate::compile::analysis::Analysis;
use crate::compile::pattern::{Pattern, any, call};
use crate::compile::rewriter::Rewriter;
use crate::graph::{Edge, Program};
use crate::{DType, Result, Tensor, math};

/// Masks are made of few nodes.
const DEEPEST: usize = 12;

/// A mask that holds where `rest` does and, if `is_causal`, the key is not after the query.
pub(super) struct SplitMask {
    pub is_causal: bool,
    /// It broadcasts to the mask's shape.
    pub rest: Option<Tensor>,
}

/// Splits a mask over `scores`, which are the counts of queries and of keys.
pub(super) fn split(rewriter: &Rewriter, mask: Edge, scores: &[Size]) -> Result<SplitMask> {
    split_at(rewriter, mask, scores, 0)
}

fn split_at(rewriter: &Rewriter, mask: Edge, scores: &[Size], depth: usize) -> Result<SplitMask> {
    let (old, node) = (rewriter.old, rewriter.old.node(mask.node));
    let whole = SplitMask { is_causal: false, rest: Some(rewriter.value(mask)) };
    if is_all_ones(old, mask) {
        return Ok(SplitMask { is_causal: false, rest: None });
    }
    if depth == DEEPEST || !old.sizes(mask).ends_with(scores) {
        return Ok(whole);
    }
    if is_lower_triangle(rewriter, mask) {
        return Ok(SplitMask { is_causal: true, rest: None });
    }
    let split = match node.op.name() {
        _ if !old.is_fusable(mask.node) => return Ok(whole),
        "LogicalAnd" => {
            let [a, b] = [0, 1].map(|input| split_at(rewriter, node.inputs[input], scores, depth + 1));
            let (a, b) = (a?, b?);
            let rest = a.rest.into_iter().chain(b.rest).map(Ok).reduce(math::logical_and).transpose()?;
            SplitMask { is_causal: a.is_causal || b.is_causal, rest }
        }
        "Reshape" | "BroadcastTo" if old.sizes(node.inputs[0]).ends_with(scores) => {
            let inner = split_at(rewriter, node.inputs[0], scores, depth + 1)?;
            let again = |rest: Tensor| {
                node.op.apply(&[spread(rewriter, rest, node.inputs[0])?, rewriter.value(node.inputs[1])])
            };
            SplitMask {
                is_causal: inner.is_causal,
                rest: inner.rest.map(again).transpose()?.and_then(|mut rest| rest.pop()),
            }
        }
        _ => return Ok(whole),
    };
    Ok(if split.is_causal || split.rest.is_none() { split } else { whole })
}

/// `value`, broadcast to the shape of `model`.
pub(super) fn spread(rewriter: &Rewriter, value: Tensor, model: Edge) -> Result<Tensor> {
    crate::broadcast_to(value, rewriter.shape_vector(rewriter.old.sizes(model), DType::Int64))
}

fn is_all_ones(old: &Analysis, edge: Edge) -> bool {
    let node = old.node(edge.node);
    let filler = if node.op.name() == "Fill" { old.node(node.inputs[1].node) } else { node };
    let as_floats = |constant: &Tensor| crate::ops::cast::cast(constant, DType::Float32)?.to_vec::<f32>();
    filler
        .constant()
        .is_some_and(|constant| as_floats(constant).is_ok_and(|values| values.iter().all(|&value| value == 1.)))
}

/// The ways in which Keras makes a causal mask of any size.
static TRIANGLE: LazyLock<Pattern> = LazyLock::new(|| {
    fn is_along(old: &Analysis, sums: Edge, from_end: i64) -> bool {
        let (node, rank) = (old.node(sums.node), old.sizes(sums).len() as i64);
        let is_plain = !node.op.flag("exclusive") && !node.op.flag("reverse") && old.dtype(sums).is_integer();
        is_plain && old.ints(node.inputs[1]).is_some_and(|axis| axis[0].rem_euclid(rank) == rank - from_end)
    }
    let ones = &any("ones").when(is_all_ones);
    let rows = call("Cumsum", [ones]).when(|old, sums| is_along(old, sums, 2));
    let columns = call("Cumsum", [ones]).when(|old, sums| is_along(old, sums, 1));
    let all_below = any("lower").when(|old, count| old.ints(count).is_some_and(|count| count[0] < 0));
    let none_above = any("upper").when(|old, count| old.ints(count).is_some_and(|count| count[0] == 0));
    let band = call("MatrixBandPart", [ones, &all_below, &none_above]);
    call("GreaterEqual", [&rows, &columns]) | call("Cast", [&band]) | band
});

fn is_lower_triangle(rewriter: &Rewriter, mask: Edge) -> bool {
    let old = rewriter.old;
    if TRIANGLE.find(old, mask).is_some() {
        return true;
    }
    let &[.., Size::Fixed(queries), Size::Fixed(keys)] = old.sizes(mask) else { return false };
    let is_triangle =
        |flags: &[bool]| flags.iter().enumerate().all(|(at, &flag)| flag == (at % keys <= at / keys % queries));
    is_constant(old, mask)
        && Program::lift(&rewriter.value(mask)).is_ok_and(|mask| mask.as_slice().is_ok_and(is_triangle))
}

/// Whether an edge depends on no argument and no variable.
fn is_constant(old: &Analysis, edge: Edge) -> bool {
    let (mut waiting, mut seen) = (vec![edge.node], rustc_hash::FxHashSet::default());
    while let Some(index) = waiting.pop() {
        if !old.is_invariant(index) || !old.node(index).op.def.is_pure() {
            return false;
        }
        waiting.extend(old.node(index).inputs.iter().map(|input| input.node).filter(|&node| seen.insert(node)));
    }
    true
}
