//! The values that 256 steps cannot hold well enough, and that stay floats in an int8 model.

use std::collections::HashMap;

use super::grid::Range;
use crate::converter::graph::{Graph, Id, Operator};

/// With a wider range, one step of a softmax's input would change its output by more than a factor of e.
const WIDEST_LOGITS: f32 = 255.;
/// The least variance of a norm must be so many steps of the variances' grid.
const LEAST_VARIANCE_STEPS: f32 = 4.;

/// A flag for each value.
pub(super) fn must_stay_floats(graph: &Graph, ranges: &[Range]) -> Vec<bool> {
    let mut must_stay = Vec::from_iter(ranges.iter().map(|range| !range.width().is_finite()));
    for id in masked_scores(graph, ranges).into_iter().chain(coarse_variances(graph, ranges)) {
        must_stay[id] = true;
    }
    must_stay
}

/// The scores of an attention, once a mask has put a huge negative number among them.
fn masked_scores(graph: &Graph, ranges: &[Range]) -> Vec<Id> {
    let mut is_too_wide = vec![false; graph.values.len()];
    let mut found = Vec::new();
    for operator in graph.operators.iter().rev() {
        let is_masking = matches!(operator.name, "ADD" | "SUB" | "MUL" | "SELECT_V2");
        let leads_to_softmax = match operator.name {
            "SOFTMAX" | "LOG_SOFTMAX" => true,
            name => (is_masking || name == "RESHAPE") && is_too_wide[operator.outputs[0]],
        };
        if leads_to_softmax {
            operator.inputs.iter().for_each(|&input| is_too_wide[input] |= ranges[input].width() > WIDEST_LOGITS);
            found.extend(operator.outputs.iter().filter(|_| is_masking));
        }
    }
    found
}

/// The statistics of a norm, from the squares to the `RSQRT`, if some rows' variance would be rounded to next to
/// nothing. Those rows would then be scaled up without bound.
fn coarse_variances(graph: &Graph, ranges: &[Range]) -> Vec<Id> {
    let makers: HashMap<_, _> =
        graph.operators.iter().filter_map(|maker| Some((*maker.outputs.first()?, maker))).collect();
    let source = |id: &Id| {
        let maker = makers.get(id).filter(|maker| matches!(maker.name, "ADD" | "MEAN" | "SUM" | "RESHAPE"))?;
        maker.inputs.iter().copied().find(|&input| graph.constant(input).is_none())
    };
    let mut found = Vec::new();
    for root in graph.operators.iter().filter(|operator| operator.name == "RSQRT") {
        let least_variance = ranges[root.outputs[0]].high.powi(-2);
        let statistics = Vec::from_iter(std::iter::successors(Some(root.inputs[0]), source));
        // The squares may be coarser, as their errors are averaged.
        let is_coarse = |id: &Id| {
            let steps = if source(id).is_some() { LEAST_VARIANCE_STEPS } else { 1. };
            ranges[*id].step() * steps > least_variance
        };
        if statistics.iter().any(is_coarse) {
            // The norm's own scale may be multiplied in before the values are.
            let scales_it = |reader: &&Operator| {
                let has_constant = reader.inputs.iter().any(|&input| graph.constant(input).is_some());
                reader.name == "MUL" && has_constant && reader.inputs.contains(&root.outputs[0])
            };
            let factors = graph.operators.iter().filter(scales_it).chain([root]);
            found.extend(statistics.into_iter().chain(factors.map(|factor| factor.outputs[0])));
        }
    }
    found
}
