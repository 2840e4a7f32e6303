//! The values that 256 steps cannot hold well enough, and that stay floats in an int8 model.

use std::collections::HashMap;

use super::grid::Range;
use crate::converter::graph::{Graph, Id, Operator, Weighted};

/// With a wider range, one step of a softmax's input would change its output by more than a factor of e.
const WIDEST_LOGITS: f32 = 255.;
/// An extreme keeps its input's grid, which must not be more times as wide as its own range.
const MOST_EXCESS: f32 = 16.;
/// The least byte of an int8 `LOG_SOFTMAX` stands for this.
const LEAST_LOG_PROBABILITY: f32 = -16.;
/// The least variance of a norm must be so many steps of the variances' grid.
const LEAST_VARIANCE_STEPS: f32 = 4.;

/// A flag for each value.
pub(super) fn must_stay_floats(graph: &Graph, ranges: &[Range]) -> Vec<bool> {
    let mut must_stay = Vec::from_iter(ranges.iter().map(|range| !range.width().is_finite()));
    let logarithms = graph.operators.iter().filter(|operator| operator.name == "LOG_SOFTMAX");
    let clipped = logarithms.map(|operator| operator.outputs[0]).filter(|&id| ranges[id].low < LEAST_LOG_PROBABILITY);
    let found = [masked_values(graph, ranges), coarse_variances(graph, ranges), future_indices(graph)];
    for id in found.into_iter().flatten().chain(clipped) {
        must_stay[id] = true;
    }
    must_stay
}

/// What leads to a softmax or an extreme, once a mask or a padding has put huge numbers among it.
fn masked_values(graph: &Graph, ranges: &[Range]) -> Vec<Id> {
    // The widest range that the readers of each value can bear.
    let mut limits = vec![f32::INFINITY; graph.values.len()];
    let mut found = Vec::new();
    for operator in graph.operators.iter().rev() {
        let Some(&output) = operator.outputs.first() else { continue };
        let is_too_wide = ranges[output].width() > limits[output];
        let limit = match operator.name {
            "SOFTMAX" | "LOG_SOFTMAX" => WIDEST_LOGITS,
            "MAX_POOL_2D" | "REDUCE_MAX" | "REDUCE_MIN" => MOST_EXCESS * ranges[output].width(),
            "RESHAPE" if is_too_wide => limits[output],
            "ADD" | "SUB" | "MUL" | "SELECT_V2" | "PADV2" if is_too_wide => {
                found.push(output);
                limits[output]
            }
            _ => continue,
        };
        operator.inputs.iter().for_each(|&input| limits[input] = limits[input].min(limit));
    }
    found
}

/// The floats that become integers, back to the last layer with weights. Rounding them would pick another index.
fn future_indices(graph: &Graph) -> Vec<Id> {
    let mut is_index = vec![false; graph.values.len()];
    let mut found = Vec::new();
    for operator in graph.operators.iter().rev().filter(|operator| Weighted::of(operator.name).is_none()) {
        let makes_integers = operator.name == "CAST" && graph.dtype(operator.outputs[0]).is_integer();
        let indices = Vec::from_iter(operator.outputs.iter().copied().filter(|&output| is_index[output]));
        if makes_integers || !indices.is_empty() {
            operator.inputs.iter().for_each(|&input| is_index[input] |= graph.is_float(input));
            found.extend(indices);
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
