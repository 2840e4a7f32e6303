//! Weights as float16, which an interpreter widens once as it loads them.

use std::collections::HashMap;

use super::grid::Range;
use crate::converter::graph::{Graph, Options};
use crate::prelude::*;

/// A smaller constant would save less than its `DEQUANTIZE` costs, and is often an epsilon that float16 would lose.
const LEAST_ELEMENTS: usize = 64;
/// The greatest float16, and the least one that has all its digits.
const NORMAL: std::ops::RangeInclusive<f32> = 6.104e-5..=65504.;

/// A constant whose largest value float16 cannot hold stays as it is.
pub(in crate::converter) fn halve_weights(graph: &mut Graph) -> Result<()> {
    let mut widened = HashMap::new();
    for mut operator in std::mem::take(&mut graph.operators) {
        for input in &mut operator.inputs {
            let Some(values) = graph.floats(*input).filter(|values| values.len() >= LEAST_ELEMENTS) else { continue };
            if let Some(&known) = widened.get(input) {
                *input = known;
                continue;
            }
            let Range { low, high } = Range::of(values);
            let source = graph.values[*input].clone();
            if let Some(real) = source.constant.filter(|_| NORMAL.contains(&high.max(-low))) {
                let half = graph.add_constant(source.name, tf::cast(real, DType::Float16))?;
                let wide = graph.emit("DEQUANTIZE", &[half], Options::default(), source.spec);
                widened.insert(*input, wide);
                *input = wide;
            }
        }
        graph.operators.push(operator);
    }
    Ok(())
}
