//! Reshapes and transposes that cancel or join.

use tf::TensorShape;

use super::editor::Editor;
use crate::converter::graph::{Field, Id, Operator, fixed_sizes};
use crate::prelude::*;

pub(super) fn reshape(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let (&[x, sizes], "RESHAPE") = (&operator.inputs[..], operator.name) else { return Ok(None) };
    let output = operator.outputs[0];
    if editor.shape(x) == editor.shape(output) && fixed_sizes(editor.shape(x)).is_some() {
        return Ok(Some(x));
    }
    let earlier = editor.maker(x).filter(|maker| matches!(maker.name, "RESHAPE" | "SQUEEZE" | "EXPAND_DIMS"));
    let source = earlier.map(|earlier| earlier.inputs[0]);
    Ok(source.map(|source| editor.add_like(output, "RESHAPE", &[source, sizes])))
}

/// A reshape that only gives back the axes that the operator before it dropped: those that a reduction took away, or
/// the leading ones that were joined into the rows of a `FULLY_CONNECTED`.
pub(super) fn restored_axes(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let (&[x, _], "RESHAPE") = (&operator.inputs[..], operator.name) else { return Ok(None) };
    let spec = editor.spec(operator.outputs[0]).clone();
    let Some(mut maker) = editor.maker(x).filter(|_| editor.is_private(x)).cloned() else { return Ok(None) };
    let (option, whole) = match maker.name {
        "MEAN" | "SUM" | "REDUCE_MAX" | "REDUCE_MIN" => ("keep_dims", with_reduced_axes(editor, &maker)),
        "FULLY_CONNECTED" => {
            let Some(joining) = editor.made_by(maker.inputs[0], "RESHAPE") else { return Ok(None) };
            maker.inputs[0] = joining.inputs[0];
            ("keep_num_dims", with_leading_axes(editor, &maker))
        }
        _ => return Ok(None),
    };
    // Two unknown sizes might have changed places.
    if whole.as_ref() != Some(spec.shape()) || fixed_sizes(spec.shape()).is_none() {
        return Ok(None);
    }
    Ok(Some(editor.add(maker.name, &maker.inputs, maker.options.with(option, Field::Flag(true)), spec)))
}

/// The shape that a reduction gives if it keeps its axes.
fn with_reduced_axes(editor: &Editor, reduction: &Operator) -> Option<TensorShape> {
    let mut sizes = editor.shape(reduction.inputs[0]).as_list().ok()?;
    for axis in editor.ints(reduction.inputs[1])? {
        let axis = axis.checked_rem_euclid(sizes.len() as i64)?;
        sizes[axis as usize] = Some(1);
    }
    Some(sizes.into())
}

/// The shape that a product gives if it works on the last axis of its input.
fn with_leading_axes(editor: &Editor, product: &Operator) -> Option<TensorShape> {
    let mut sizes = editor.shape(product.inputs[0]).as_list().ok()?;
    let (depth, weights) = (sizes.pop()??, editor.shape(product.inputs[1]));
    sizes.push(weights.get(0));
    (weights.get(1) == Some(depth)).then(|| sizes.into())
}

pub(super) fn transpose(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let Some(order) = order_of(editor, operator) else { return Ok(None) };
    let (x, output) = (operator.inputs[0], operator.outputs[0]);
    if order.is_sorted() {
        return Ok(Some(x));
    }
    if let Some((source, first)) =
        editor.maker(x).and_then(|maker| Some((maker.inputs.first()?, order_of(editor, maker)?)))
    {
        let joined = Vec::from_iter(order.iter().map(|&axis| first[axis as usize]));
        let inputs = [*source, editor.add_ints("order", &joined)?];
        return Ok(Some(editor.add_like(output, "TRANSPOSE", &inputs)));
    }
    let moves_only_ones = order.iter().filter(|&&axis| editor.shape(x).get(axis) != Some(1)).is_sorted();
    if moves_only_ones { editor.add_reshape(x, &editor.shape(output).clone()) } else { Ok(None) }
}

fn order_of(editor: &Editor, operator: &Operator) -> Option<Vec<i64>> {
    let order = editor.ints(*operator.inputs.get(1).filter(|_| operator.name == "TRANSPOSE")?)?;
    Some(order.iter().map(|axis| axis.rem_euclid(order.len() as i64)).collect())
}
