//! What follows a convolution or product, done by that operator itself.

use super::arithmetic::is_finite;
use super::editor::Editor;
use crate::converter::graph::{Field, Id, Operator, Weighted};
use crate::prelude::*;

/// The activations that can be fused, each with its case in the schema.
const FUSED: [(&str, i8); 3] = [("RELU", 1), ("RELU_N1_TO_1", 2), ("RELU6", 3)];
/// The builtins that apply one, besides those with weights.
const ACTIVATING: [&str; 6] = ["ADD", "SUB", "MUL", "DIV", "AVERAGE_POOL_2D", "MAX_POOL_2D"];

/// A scale or a shift for each channel, such as a batch norm's, goes into the weights and the bias.
pub(super) fn into_weights(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let found = editor.with_constant(operator, "ADD").or_else(|| editor.with_constant(operator, "MUL"));
    let Some((x, constant)) = found.filter(|&(x, _)| editor.shape(x) == editor.shape(operator.outputs[0])) else {
        return Ok(None);
    };
    let Some(position) = editor.private_source(x) else { return Ok(None) };
    let source = editor.operators[position].clone();
    let Some(layout) = Weighted::of(source.name) else { return Ok(None) };
    let Some(bias) = editor.constant(source.inputs[layout.bias]) else { return Ok(None) };
    let Some(by_channel) = by_channel(editor, constant, x, bias.count())? else { return Ok(None) };

    let changes = match (operator.name, editor.constant(source.inputs[layout.weights])) {
        ("ADD", _) => vec![(layout.bias, tf::add(bias, by_channel)?)],
        (_, Some(weights)) => {
            let along = (0..weights.dims().len()).map(|axis| if axis == layout.channel_axis { -1 } else { 1 });
            let scaled = tf::multiply(weights, tf::reshape(&by_channel, Vec::from_iter(along)))?;
            vec![(layout.weights, scaled), (layout.bias, tf::multiply(bias, by_channel)?)]
        }
        _ => return Ok(None),
    };
    for (input, value) in changes {
        let name = editor.values[source.inputs[input]].name.clone();
        editor.operators[position].inputs[input] = editor.add_constant(name, value)?;
    }
    Ok(Some(x))
}

/// A constant that is broadcast over `x`, as a vector with an element for each channel. The channels are as many of the
/// last axes of `x` as it takes, since they may have been reshaped.
fn by_channel(editor: &Editor, constant: Id, x: Id, channels: usize) -> Result<Option<Tensor>> {
    let (Some(constant), Ok(mut sizes)) = (editor.constant(constant), editor.shape(x).as_list()) else {
        return Ok(None);
    };
    let own = Vec::from_iter(constant.dims().iter().copied().skip_while(|&size| size == 1));
    let mut last_axes = Vec::new();
    while !own.is_empty() && last_axes.iter().product::<usize>() < channels {
        let Some(Some(size)) = sizes.pop() else { return Ok(None) };
        last_axes.insert(0, size);
    }
    if own.is_empty() {
        last_axes = vec![channels];
    }
    if last_axes.iter().product::<usize>() != channels || own.len() > last_axes.len() || !is_finite(constant) {
        return Ok(None);
    }
    tf::reshape(tf::broadcast_to(constant.reshaped(&own), last_axes), [-1]).map(Some)
}

pub(super) fn activation(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let Some(&(_, case)) = FUSED.iter().find(|(name, _)| *name == operator.name) else { return Ok(None) };
    let x = operator.inputs[0];
    let Some(position) = editor.private_source(x) else { return Ok(None) };
    let source = &mut editor.operators[position];
    if Weighted::of(source.name).is_none() && !ACTIVATING.contains(&source.name) {
        return Ok(None);
    }
    source.options = source.options.clone().with("activation", Field::Case(case));
    Ok(Some(x))
}
