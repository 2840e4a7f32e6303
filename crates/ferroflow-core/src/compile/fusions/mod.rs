//! Replacing what a [`Pattern`] matches by fewer or cheaper ops.

mod activations;
mod attention;
mod convolutions;
mod masks;
mod norms;
mod pooling;
mod unrolled;

use std::sync::LazyLock;

use super::analysis::Analysis;
use super::pattern::{Match, Pattern};
use super::report::{Attempt, Refusal};
use super::rewriter::Rewriter;
use crate::graph::Edge;
use crate::{DType, Result, Tensor};

/// A pattern, and what stands for the edge that it matches: the same elements, in any shape.
struct Fusion {
    pattern: Pattern,
    rewrite: fn(&mut Rewriter, &Match) -> Attempt<Tensor>,
}

static FUSIONS: LazyLock<Vec<Fusion>> = LazyLock::new(|| {
    let families = [
        activations::fusions,
        norms::fusions,
        attention::fusions,
        convolutions::fusions,
        pooling::fusions,
        unrolled::fusions,
    ];
    families.into_iter().flat_map(|family| family()).collect()
});

/// Patterns are matched in the old program, so a large one is found even where a smaller one inside it was replaced.
pub(super) fn fuse(rewriter: &mut Rewriter) -> Result<()> {
    let (old, mut products) = (rewriter.old, unrolled::HoistedProducts::default());
    for (index, node) in old.steps() {
        rewriter.name_after(index);
        let is_float32 = node.outputs.first().is_some_and(|spec| spec.dtype == DType::Float32);
        let is_candidate = is_float32 && old.is_fusable(index) && !old.is_invariant(index);
        let value =
            is_candidate.then(|| first_fusion(rewriter, index).map(Ok).or_else(|| products.row_of(rewriter, index)));
        match value.flatten() {
            Some(value) => rewriter.replace(index, value?)?,
            None => rewriter.copy(index)?,
        }
    }
    Ok(())
}

fn first_fusion(rewriter: &mut Rewriter, index: usize) -> Option<Tensor> {
    let old = rewriter.old;
    for fusion in FUSIONS.iter() {
        let Some(found) = fusion.pattern.find(old, Edge::first(index)) else { continue };
        match (fusion.rewrite)(rewriter, &found) {
            Ok(value) => return Some(value),
            Err(reason) => found.nodes.iter().for_each(|&node| rewriter.report.note_refusal(old.node(node), &reason)),
        }
    }
    None
}

/// Refuses a match of which an inner value, other than `kept`, is read elsewhere, as a gradient reads them.
fn require_private(old: &Analysis, found: &Match, kept: Option<Edge>) -> Attempt<()> {
    match found.escaping_values(old).find(|&value| Some(value) != kept) {
        Some(value) => {
            Err(Refusal(format!("the result of its {} is also read elsewhere", old.node(value.node).op.name()).into()))
        }
        None => Ok(()),
    }
}
