//! Activations that TensorFlow spells in several ops, and Lite has one builtin for.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::editor::Editor;
use crate::converter::graph::{Field, Id, Operator, Options};
use crate::prelude::*;

/// The coefficients of a polynomial, from the constant one up.
type Cubic = [f32; 4];

/// How far back a polynomial's operators are followed.
const MOST_DEPTH: usize = 8;

/// `builtin(x) = factor * x * (function(argument(x)) + offset)`.
struct Gate {
    builtin: &'static str,
    is_approximate: bool,
    function: &'static str,
    argument: Cubic,
    offset: f32,
    factor: f32,
}

const GELU: Gate = Gate {
    builtin: "GELU",
    is_approximate: false,
    function: "Erf",
    argument: [0., FRAC_1_SQRT_2, 0., 0.],
    offset: 1.,
    factor: 0.5,
};
const HARD_SWISH: Gate =
    Gate { builtin: "HARD_SWISH", function: "RELU6", argument: [3., 1., 0., 0.], offset: 0., factor: 1. / 6., ..GELU };
const TANH_SLOPE: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GATES: [Gate; 5] = [
    GELU,
    Gate { function: "Erfc", argument: [0., -FRAC_1_SQRT_2, 0., 0.], offset: 0., ..GELU },
    Gate { is_approximate: true, function: "TANH", argument: [0., TANH_SLOPE, 0., TANH_SLOPE * 0.044715], ..GELU },
    HARD_SWISH,
    Gate { function: "RELU_0_TO_1", argument: [0.5, 1. / 6., 0., 0.], factor: 1., ..HARD_SWISH },
];

fn is_close(a: f32, b: f32) -> bool {
    (a - b).abs() <= 1e-5 * b.abs()
}

/// `MAXIMUM` and `MINIMUM` with the bounds of one of the ReLUs.
pub(super) fn clamp(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let Some((x, outer)) = bounds(editor, operator) else { return Ok(None) };
    let inner = editor.maker(x).and_then(|maker| bounds(editor, maker));
    let joined = inner.map(|(source, inner)| (source, [outer[0].max(inner[0]), outer[1].min(inner[1])]));
    let alone = (operator.name != "RELU").then_some((x, outer));
    let as_relu = |(source, bounds): (Id, [f32; 2])| match bounds {
        [0., f32::INFINITY] => Some(("RELU", source)),
        [0., 6.] => Some(("RELU6", source)),
        [0., 1.] => Some(("RELU_0_TO_1", source)),
        [-1., 1.] => Some(("RELU_N1_TO_1", source)),
        _ => None,
    };
    let found = joined.and_then(as_relu).or_else(|| as_relu(alone?));
    Ok(found.map(|(name, source)| editor.add_like(operator.outputs[0], name, &[source])))
}

/// What an operator clamps, and the least and greatest values that it lets through.
fn bounds(editor: &Editor, operator: &Operator) -> Option<(Id, [f32; 2])> {
    let from_below = editor.with_scalar(operator, "MAXIMUM").map(|(x, low)| (x, [low, f32::INFINITY]));
    let from_above = editor.with_scalar(operator, "MINIMUM").map(|(x, high)| (x, [f32::NEG_INFINITY, high]));
    from_below.or(from_above).or_else(|| (operator.name == "RELU").then(|| (operator.inputs[0], [0., f32::INFINITY])))
}

/// GELU and hard swish, wherever their constant factors stand.
pub(super) fn gated(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let (&[left, right], "MUL") = (&operator.inputs[..], operator.name) else { return Ok(None) };
    let found = find_gate(editor, left, right).or_else(|| find_gate(editor, right, left));
    let Some((gate, x, factor)) = found else { return Ok(None) };
    let options = if gate.is_approximate {
        Options::default().with("approximate", Field::Flag(true))
    } else {
        Options::default()
    };
    let activated = editor.add(gate.builtin, &[x], options, editor.spec(x).clone());
    if is_close(factor, 1.) {
        Ok(Some(activated))
    } else {
        editor.add_with_constant(x, "MUL", activated, factor).map(Some)
    }
}

/// The activation, its input and the factor after it, that give `scaled * gate`.
fn find_gate(editor: &Editor, scaled: Id, gate: Id) -> Option<(&'static Gate, Id, f32)> {
    let (core, slope, intercept) = without_constants(editor, gate);
    let function = editor.maker(core)?;
    let known =
        GATES.iter().find(|known| known.function == function.name && is_close(intercept, known.offset * slope))?;
    let (mut x, mut factor) = (scaled, slope / known.factor);
    loop {
        let argument = polynomial(editor, function.inputs[0], x, MOST_DEPTH);
        if argument.is_some_and(|argument| argument.iter().zip(known.argument).all(|(&a, b)| is_close(a, b))) {
            return Some((known, x, factor));
        }
        let (source, scale) = editor.with_scalar(editor.maker(x)?, "MUL")?;
        (x, factor) = (source, factor * scale);
    }
}

/// A value as `core * slope + intercept`.
fn without_constants(editor: &Editor, id: Id) -> (Id, f32, f32) {
    let (mut core, mut slope, mut intercept) = (id, 1., 0.);
    while let Some(maker) = editor.maker(core) {
        match (editor.with_scalar(maker, "MUL"), editor.with_scalar(maker, "ADD")) {
            (Some((source, factor)), _) => (core, slope) = (source, slope * factor),
            (_, Some((source, term))) => (core, intercept) = (source, intercept + slope * term),
            _ => break,
        }
    }
    (core, slope, intercept)
}

/// A value as a polynomial in `x`.
fn polynomial(editor: &Editor, id: Id, x: Id, depth: usize) -> Option<Cubic> {
    if id == x {
        return Some([0., 1., 0., 0.]);
    }
    if let Some(constant) = editor.scalar(id) {
        return (editor.shape(id).rank() <= editor.shape(x).rank().or(Some(0))).then_some([constant, 0., 0., 0.]);
    }
    let maker = editor.maker(id).filter(|maker| depth > 0 && matches!(maker.name, "ADD" | "MUL"))?;
    let left = polynomial(editor, maker.inputs[0], x, depth - 1)?;
    let right = polynomial(editor, maker.inputs[1], x, depth - 1)?;
    if maker.name == "ADD" {
        return Some(std::array::from_fn(|power| left[power] + right[power]));
    }
    let degree = |cubic: &Cubic| cubic.iter().rposition(|&coefficient| coefficient != 0.).unwrap_or(0);
    let coefficient = |power: usize| (0..=power).map(|first| left[first] * right[power - first]).sum();
    (degree(&left) + degree(&right) < left.len()).then(|| std::array::from_fn(coefficient))
}

/// `relu(x) + relu(-x) * -alpha`, which is how Keras spells PReLU and a ReLU with a negative slope.
pub(super) fn leaky(editor: &mut Editor, operator: &Operator) -> Result<Option<Id>> {
    let (&[left, right], "ADD" | "SUB") = (&operator.inputs[..], operator.name) else { return Ok(None) };
    let rectified = |id: Id| editor.made_by(id, "RELU").map(|relu| relu.inputs[0]);
    let find = |positive: Id, negative: Id| {
        let (x, (part, slopes)) = (rectified(positive)?, editor.with_constant(editor.maker(negative)?, "MUL")?);
        let is_mirrored = editor.with_scalar(editor.maker(rectified(part)?)?, "MUL") == Some((x, -1.));
        is_mirrored.then_some((x, editor.constant(slopes)?.clone()))
    };
    let is_sum = operator.name == "ADD";
    let Some((x, slopes)) = find(left, right).or_else(|| find(right, left).filter(|_| is_sum)) else { return Ok(None) };
    // The kernel broadcasts the slopes alone, over no more axes than this.
    if editor.shape(x) != editor.shape(operator.outputs[0]) || !matches!(editor.shape(x).rank(), Some(..=4)) {
        return Ok(None);
    }
    let slopes = if is_sum { tf::negative(slopes)? } else { slopes };
    if let &[alpha] = slopes.as_slice::<f32>()? {
        let options = Options::default().with("alpha", Field::Float(alpha));
        return Ok(Some(editor.add("LEAKY_RELU", &[x], options, editor.spec(x).clone())));
    }
    editor.add_with_constant(x, "PRELU", x, slopes).map(Some)
}
