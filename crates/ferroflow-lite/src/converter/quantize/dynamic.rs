//! Dynamic-range quantisation: int8 weights, for which the kernels quantise their float inputs anew in each call.

use std::collections::HashMap;

use super::grid::{Range, add_quantized, add_twin, symmetric};
use crate::converter::graph::{Field, Graph, Id, Operator, Options, Weighted};
use crate::prelude::*;

/// Fewer weights save next to nothing, and are often those of a first layer, which matter most.
const LEAST_ELEMENTS: usize = 1024;

/// How an operator comes by the real numbers of its int8 weights.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// It has a kernel that takes them as they are.
    Direct,
    /// They are dequantised once, as the model is loaded.
    Widened,
    /// It picks some rows, and those are dequantised.
    Picked,
}

/// The input that holds an operator's weights, the axis of their scales, and how it uses them.
fn weights_of(graph: &Graph, operator: &Operator) -> Option<(usize, Option<usize>, Use)> {
    let Some(layout) = Weighted::of(operator.name) else {
        return match operator.name {
            "GATHER" => Some((0, None, Use::Picked)),
            "BATCH_MATMUL" => Some((usize::from(graph.constant(operator.inputs[1]).is_some()), None, Use::Widened)),
            _ => None,
        };
    };
    let last_size = |input: usize| graph.shape(operator.inputs[input]).get(-1);
    let has_kernel = match operator.name {
        "DEPTHWISE_CONV_2D" => true,
        // XNNPACK must know which axes are rows.
        "FULLY_CONNECTED" => graph.shape(operator.inputs[layout.data]).rank().is_some(),
        // Not with groups.
        "CONV_2D" => last_size(layout.data) == last_size(layout.weights),
        _ => false,
    };
    Some((layout.weights, Some(layout.channel_axis), if has_kernel { Use::Direct } else { Use::Widened }))
}

/// Quantises the big weights that are still floats.
pub(in crate::converter) fn quantize_weights(graph: &mut Graph) -> Result<()> {
    let mut quantized: HashMap<(Id, Option<usize>), Id> = HashMap::new();
    for mut operator in std::mem::take(&mut graph.operators) {
        let is_worth_it = |&(input, ..): &(usize, _, _)| {
            let values = graph.floats(operator.inputs[input]).unwrap_or_default();
            values.len() >= LEAST_ELEMENTS && Range::of(values).width().is_finite()
        };
        let Some((input, axis, how)) = weights_of(graph, &operator).filter(is_worth_it) else {
            graph.operators.push(operator);
            continue;
        };
        let real = operator.inputs[input];
        let quantization = symmetric(graph.known(real)?, axis)?;
        let integers = match quantized.get(&(real, axis)) {
            Some(&known) => known,
            None => add_quantized(graph, real, quantization.clone(), DType::Int8)?,
        };
        quantized.insert((real, axis), integers);

        operator.inputs[input] = match how {
            Use::Widened => graph.emit("DEQUANTIZE", &[integers], Options::default(), graph.spec(real).clone()),
            Use::Direct | Use::Picked => integers,
        };
        if operator.name == "FULLY_CONNECTED" {
            operator.options = operator.options.with("asymmetric_quantize_inputs", Field::Flag(true));
        }
        if how == Use::Picked {
            let rows = add_twin(graph, operator.outputs[0], quantization, DType::Int8);
            let outputs = std::mem::replace(&mut operator.outputs, vec![rows]);
            graph.operators.push(operator);
            operator = Operator { name: "DEQUANTIZE", inputs: vec![rows], outputs, options: Options::default() };
        }
        graph.operators.push(operator);
    }
    Ok(())
}
