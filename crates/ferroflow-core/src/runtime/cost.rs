//! The arithmetic of the ops that a profile gives a rate for.

use std::collections::BTreeMap;

use ferroflow_ir::{ChainInput, Step};

use crate::backend::geometry::{Shape, name_of};
use crate::dispatch::{Op, infer};
use crate::{Tensor, TensorShape};

/// The name and the multiply-adds of a step that has not been lowered to a kernel of the CPU's.
pub(super) fn of_step(step: &Step, sizes: &[usize]) -> (&'static str, usize) {
    match step {
        Step::Contraction(step) => (name_of(&step.geometry), Shape::of(&step.geometry, sizes).multiply_adds()),
        Step::Chain(chain) if chain.inputs.contains(&ChainInput::Updated) => ("FusedUpdate", 0),
        Step::Chain(_) => ("FusedElementwise", 0),
        Step::LstmGates => ("FusedLSTMGates", 0),
    }
}

pub(super) fn multiply_adds(op: &Op, inputs: &[Tensor]) -> Option<usize> {
    let output = || infer(op, inputs).ok()?.specs.first().map(|spec| spec.shape.clone());
    let count = |input: usize| inputs.get(input).map(Tensor::count);
    // A convolution uses each weight once for each pixel of its result, and a recurrence once for each row.
    let rows = |shape: &TensorShape| shape.num_elements()?.checked_div(shape.get(-1)?);
    match op.name() {
        "Conv2D" | "DepthwiseConv2dNative" | "LiteConvolve" | "LiteConvolveFloats" => {
            Some(rows(&output()?)? * count(1)?)
        }
        "Conv2DBackpropInput" | "DepthwiseConv2dNativeBackpropInput" => Some(rows(inputs[2].shape())? * count(1)?),
        "Conv2DBackpropFilter" | "DepthwiseConv2dNativeBackpropFilter" => {
            Some(rows(inputs[2].shape())? * output()?.num_elements()?)
        }
        "FusedQuantizedMatMul" => Some(output()?.num_elements()? * inputs[0].shape().get(-1)?),
        "FusedLSTM" | "FusedGRU" => Some(rows(inputs[0].shape())? * count(1)?),
        "FusedAttention" => {
            let (&[.., key_width], &[_, keys, _, value_width]) = (inputs[0].dims(), inputs[2].dims()) else {
                return None;
            };
            let pairs = rows(inputs[0].shape())? * keys / if op.flag("causal") { 2 } else { 1 };
            Some(pairs * (key_width + value_width))
        }
        "MatMul" | "BatchMatMul" | "BatchMatMulV2" => {
            let terms = crate::ops::products::matmul::product(op, inputs[0].dims(), inputs[1].dims()).ok()?.k;
            Some(output()?.num_elements()? * terms)
        }
        "Einsum" => {
            let terms = op.text("equation").split([',', '-']).zip(inputs);
            let sizes: BTreeMap<_, _> = terms.flat_map(|(term, input)| term.chars().zip(input.dims())).collect();
            Some(sizes.into_values().product())
        }
        _ => None,
    }
}
