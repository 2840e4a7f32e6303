//! The third stage: fewer operators that compute the same.
//!
//! LiteRT runs a file's operators much as they are, and an int8 model rounds after each, so its speed and its accuracy
//! both depend on what is fused here.

mod activations;
mod arithmetic;
mod convolutions;
mod duplicates;
mod editor;
mod folding;
mod shapes;

use editor::{Editor, Rule};

use super::graph::Graph;
use crate::prelude::*;

/// Each rule only ever simplifies, so this is never reached; and a graph is right after any number of passes.
const MOST_PASSES: usize = 32;

pub(super) fn rewrite(graph: &mut Graph) -> Result<()> {
    let spelling: &[Rule] = &[
        shapes::reshape,
        shapes::restored_axes,
        shapes::transpose,
        arithmetic::respell,
        arithmetic::join_constants,
        activations::clamp,
        activations::gated,
        activations::leaky,
        convolutions::dilated,
        convolutions::padded,
    ];
    // Folding comes second, because it would take apart what the patterns look for.
    let fusing: &[Rule] = &[folding::into_weights, shapes::restored_axes, folding::activation, arithmetic::subtraction];
    for rules in [spelling, fusing] {
        for _ in 0..MOST_PASSES {
            duplicates::merge(graph);
            if !Editor::pass(graph, rules)? {
                break;
            }
        }
    }
    Ok(())
}
