//! A product of float32 rows with weights that stay in 16, 8 or 4 bits.
//!
//! `codes` is `[k, columns]`, or with `transpose_b`, `[columns, k]`. With `packs_int4`, each of its bytes holds two
//! neighbours along the last axis, the low half first. A weight is `(code - zero_point) * scale`. Those two have a value for
//! each column and each `group_size` terms, laid out as the codes are, or the shape `[0]` if there are none.

use ferroflow_ir::quantized::{Format, Layout, Rounding};
use ferroflow_kernels::quantized::QuantizedMatrix;

use super::{given, run_expansion};
use crate::dispatch::Op;
use crate::ops::prelude::*;

const NAME: &str = "FusedQuantizedMatMul";

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(NAME, "(x: float32, codes: W, scales: float32, zero_points: int8) -> (y: float32)")
            .attrs("columns: int; transpose_b: bool = false; packs_int4: bool = false; group_size: int = 0")
            .attrs("input_rounding: one of none symmetric asymmetric = 'none'")
            .shape(|args| {
                let (layout, mut dims) = (layout(args, args.inputs)?, Dims::from_slice(args.at_least(0, 1)?));
                dims.pop();
                dims.push(layout.n);
                Ok(dims)
            })
            .kernel(kernel)
            .gradient(0, input_gradient)
            .expands_to(|op, inputs| Ok(vec![multiply(op, &inputs[0], &widened(op, inputs)?)?])),
    ]
}

/// Checks the inputs. All sizes but those of the rows must be known.
pub(crate) fn layout(op: &Op, inputs: &[Tensor]) -> Result<Layout> {
    let format = match (inputs[1].dtype(), op.flag("packs_int4")) {
        (DType::BFloat16, false) => Format::BFloat16,
        (DType::Float16, false) => Format::Float16,
        (DType::Int8, false) => Format::Int8,
        (DType::Int8, true) => Format::Int4,
        (dtype, _) => bail!("the codes must be int8, or if they are not packed, 16-bit floats, and not {dtype}"),
    };
    let (Ok(n), Ok(group_size)) = (usize::try_from(op.int("columns")), usize::try_from(op.int("group_size"))) else {
        bail!("columns and group_size must not be negative");
    };
    let k = inputs[0].shape().dim(-1)?;
    let group_len = if group_size == 0 { k } else { group_size.min(k) }.max(1);
    let layout = Layout { format, k, n, is_transposed: op.flag("transpose_b"), group_len };

    let ([lines, len], codes) = (layout.lines(), inputs[1].shape());
    let expected = [lines, if format == Format::Int4 { len.div_ceil(2) } else { len }];
    ensure!(codes == expected, "for rows of {k} and {n} columns the codes must have shape {expected:?}, not {codes}");
    for grid in inputs[2..].iter().filter_map(given) {
        let fits = grid.shape().num_elements() == Some(layout.groups().saturating_mul(n));
        ensure!(fits, "{} groups of {n} columns do not fit the shape {}", layout.groups(), grid.shape());
    }
    Ok(layout)
}

fn rounding(op: &Op) -> Option<Rounding> {
    match op.text("input_rounding") {
        "symmetric" => Some(Rounding::Symmetric),
        "asymmetric" => Some(Rounding::Asymmetric),
        _ => None,
    }
}

fn kernel(call: &mut Call) -> Result<Vec<Tensor>> {
    let layout = layout(call, call.inputs)?;
    if !QuantizedMatrix::suits(&layout) {
        return run_expansion(call);
    }
    let (codes, mut y) = (call.input(1).as_bytes()?, call.allocate(0)?);
    let weights = QuantizedMatrix { layout, codes, scales: call.input(2).data(), zero_points: call.input(3).data() };
    weights.multiply(call.input(0).data(), rounding(call), y.data_mut());
    Ok(vec![y])
}

/// The gradient passes straight through any rounding of the input, as in Keras.
fn input_gradient(forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    let (layout, [_, codes, scales, zero_points]) = (layout(forward.op(), forward.inputs())?, forward.inputs()) else {
        bail!("it takes four inputs");
    };
    if layout.groups() > 1 || given(zero_points).is_some() {
        return product(grad, &widened(forward.op(), forward.inputs())?, !layout.is_transposed);
    }
    let scaled = given(scales).map_or(Ok(grad.clone()), |scales| math::multiply(grad, tf::reshape(scales, [-1])))?;
    let call = op(NAME).input(tf::ensure_shape(scaled, forward.output(0).shape())).input(codes);
    let call = call.input(tf::zeros([0], DType::Float32)).input(zero_points).attr("columns", layout.k);
    call.attr("transpose_b", !layout.is_transposed).attr("packs_int4", layout.format == Format::Int4).output()
}

/// The weights as float32, transposed if the codes are.
fn widened(op: &Op, inputs: &[Tensor]) -> Result<Tensor> {
    let layout = layout(op, inputs)?;
    let ([lines, len], mut codes) = (layout.lines(), inputs[1].clone());
    if layout.format == Format::Int4 {
        let halves = [tf::bitwise::left_shift(&codes, 4)?, codes].map(|half| tf::bitwise::right_shift(half, 4));
        codes = tf::reshape(tf::stack(halves, -1), [lines, len.next_multiple_of(2)])?.slice(s![.., ..len as i64])?;
    }
    let (shape, axis) =
        if layout.is_transposed { ([layout.n, layout.groups()], 1) } else { ([layout.groups(), layout.n], 0) };
    let spread = |grid: &Tensor| {
        let grid = tf::reshape(tf::cast(grid, DType::Float32), shape);
        let groups = Vec::from_iter((0..layout.k).map(|term| (term / layout.group_len) as i32));
        if layout.groups() == 1 { grid } else { tf::gather(grid, groups, tf::Gather::new().axis(axis)) }
    };
    let steps = given(&inputs[3]).map(spread).into_iter().fold(tf::cast(codes, DType::Float32), math::subtract);
    given(&inputs[2]).map(spread).into_iter().fold(steps, math::multiply)
}

/// The op's result, given its [`widened`] weights.
pub(crate) fn multiply(op: &Op, x: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let Some(rounding) = rounding(op) else { return product(x, weights, op.flag("transpose_b")) };
    let by_row = tf::Reduce::from(-1).keepdims(true);
    let (factor, zero_point) = match rounding {
        Rounding::Symmetric => {
            let magnitude = tf::reduce_max(tf::abs(x), by_row)?;
            (math::divide(127f32, magnitude + Rounding::EPSILON)?, tf::constant(0f32)?)
        }
        Rounding::Asymmetric => {
            let least = tf::minimum(tf::reduce_min(x, by_row.clone()), 0)?;
            let range = tf::maximum(tf::reduce_max(x, by_row), 0) - &least;
            let factor = math::divide(255f32, tf::maximum(range, Rounding::LEAST_RANGE))?;
            (factor.clone(), tf::round(math::subtract(-128f32, least * factor))?)
        }
    };
    let steps = tf::clip_by_value(tf::round(x * &factor) + &zero_point, -128, 127) - &zero_point;
    math::divide(product(&steps.eval()?, weights, op.flag("transpose_b")), factor)
}

/// Rows of any rank times a matrix.
fn product(x: &Tensor, weights: &Tensor, transpose_b: bool) -> Result<Tensor> {
    let options = tf::linalg::MatMul::new().transpose_b(transpose_b);
    match x.rank() {
        Some(1) => tf::squeeze(tf::matmul(tf::expand_dims(x, 0), weights, options), 0),
        _ => tf::matmul(x, weights, options),
    }
}
