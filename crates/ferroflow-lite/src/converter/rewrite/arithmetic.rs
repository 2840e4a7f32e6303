//! Arithmetic on floats in fewer spellings, which all have int8 kernels.

use super::editor::Editor;
use crate::converter::graph::{Id, Operator};
use crate::prelude::*;

pub(super) fn is_finite(values: &Tensor) -> bool {
    values.as_slice::<f32>().is_ok_and(|values| values.iter().all(|value| value.is_finite()))
}

/// Negations, squares, small powers, and differences and quotients with a constant, as sums and products.
pub(super) fn respell(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let output = operator.outputs[0];
    let Some(&x) = operator.inputs.first().filter(|_| editor.is_float(output)) else { return Ok(None) };
    let constant = operator.inputs.get(1).and_then(|&second| editor.constant(second)).cloned();
    let exponent = editor.with_scalar(operator, "POW").filter(|(base, _)| *base == x).map(|(_, exponent)| exponent);
    Ok(Some(match (operator.name, constant, exponent) {
        ("NEG", ..) => editor.add_with_constant(output, "MUL", x, -1f32)?,
        ("SUB", Some(constant), _) => editor.add_with_constant(output, "ADD", x, tf::negative(constant))?,
        ("DIV", Some(constant), _) => match math::reciprocal(constant)? {
            factor if is_finite(&factor) => editor.add_with_constant(output, "MUL", x, factor)?,
            _ => return Ok(None),
        },
        ("SQUARE", ..) | (.., Some(2.)) => match editor.made_by(x, "SUB").map(|difference| difference.inputs.clone()) {
            // That kernel broadcasts over no more axes.
            Some(operands) if editor.shape(x).rank() <= Some(4) => {
                editor.add_like(output, "SQUARED_DIFFERENCE", &operands)
            }
            _ => editor.add_like(output, "MUL", &[x, x]),
        },
        (.., Some(3.)) => {
            let square = editor.add_like(output, "MUL", &[x, x]);
            editor.add_like(output, "MUL", &[square, x])
        }
        _ => return Ok(None),
    }))
}

/// Drops `x + 0` and `x * 1`, and joins the constants of two sums or two products in a row.
pub(super) fn join_constants(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let (name, output) = (operator.name, operator.outputs[0]);
    type Join = fn(Tensor, Tensor) -> Result<Tensor>;
    let (neutral, join): (f32, Join) = match name {
        "ADD" => (0., tf::add),
        "MUL" => (1., tf::multiply),
        _ => return Ok(None),
    };
    let Some((x, second)) = editor.with_constant(operator, name) else { return Ok(None) };
    let keeps_shape = editor.shape(x).rank().is_some() && editor.shape(x) == editor.shape(output);
    if keeps_shape && editor.floats(second).is_some_and(|values| values.iter().all(|&value| value == neutral)) {
        return Ok(Some(x));
    }

    let earlier = editor.maker(x).filter(|_| editor.is_private(x)).and_then(|maker| editor.with_constant(maker, name));
    let Some((source, first)) = earlier else { return Ok(None) };
    let (first, second) = (editor.known(first)?.clone(), editor.known(second)?.clone());
    let most_elements = first.count().max(second.count());
    match join(first, second)? {
        joined if is_finite(&joined) && joined.count() <= most_elements => {
            editor.add_with_constant(output, name, source, joined).map(Some)
        }
        _ => Ok(None),
    }
}

/// `a + b * -1` as `a - b`, once the patterns have been found.
pub(super) fn subtraction(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let (&[left, right], "ADD") = (&operator.inputs[..], operator.name) else { return Ok(None) };
    let negated = |id: Id| editor.with_scalar(editor.maker(id)?, "MUL").filter(|(_, factor)| *factor == -1.);
    let operands = [(left, right), (right, left)].into_iter().find_map(|(a, b)| Some([a, negated(b)?.0]));
    Ok(operands.map(|operands| editor.add_like(operator.outputs[0], "SUB", &operands)))
}
