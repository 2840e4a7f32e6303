//! What JAX writes as custom calls or composites, because StableHLO has no op for it.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, Result, Tensor};

use super::scope::Call;
use super::{Rule, elementwise, sorting, windows};

/// The rule for a custom call's target or a composite's name.
pub(super) fn rule_for(name: &str) -> Option<Rule> {
    Some(match name {
        "shape_assertion" => Rule::Several(shape_assertion),
        "Sharding" | "annotate_device_placement" | "LayoutConstraint" => Rule::Identity,
        "AllocateBuffer" => Rule::One(uninitialized),
        "mhlo.topk" | "chlo.top_k" | "stablehlo.dynamic_top_k" => Rule::Several(sorting::top_k),
        "ApproxTopK" | "stablehlo.dynamic_approx_top_k" => Rule::Several(sorting::approximate_top_k),
        "stablehlo.dynamic_reduce_window" => Rule::Several(windows::reduce_window),
        _ => Rule::Elementwise(elementwise::Rule::Op(special_function(name)?)),
    })
}

fn special_function(name: &str) -> Option<&'static str> {
    Some(match name.strip_prefix("chlo.").or(name.strip_prefix("mhlo."))? {
        "acos" => "Acos",
        "acosh" => "Acosh",
        "asin" => "Asin",
        "asinh" => "Asinh",
        "atanh" => "Atanh",
        "cosh" => "Cosh",
        "erf" => "Erf",
        "sinh" => "Sinh",
        "tan" => "Tan",
        _ => return None,
    })
}

/// Checks that the arguments' sizes fit the symbols. The message has `{0}`, `{1}` and so on for further operands.
fn shape_assertion(call: &Call) -> Result<Vec<Tensor>> {
    const MOST_PIECES: usize = 64;
    let mut pieces = Vec::new();
    for piece in call.text("error_message")?.split(['{', '}']).take(MOST_PIECES) {
        let operand = piece.parse::<usize>().ok().and_then(|index| call.operands.get(index.checked_add(1)?));
        pieces.push(operand.map_or_else(|| tf::constant(piece.trim()), |operand| operand.whole())?);
    }
    Ok(op("Assert").input(call.tensor(0)).inputs(pieces).outputs()?.into())
}

/// A tensor whose values do not matter. If its sizes are not fixed, they are the operand.
fn uninitialized(call: &Call) -> Result<Tensor> {
    let spec = call.result()?;
    let sizes = if call.operands.is_empty() { super::sizes::vector_of(spec.shape()) } else { call.tensor(0) };
    tf::zeros(sizes, spec.dtype())
}
