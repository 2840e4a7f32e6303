//! Each fused step in TensorFlow's ops, for a back end that has no kernel for it, and for tests of those that have.

use ferroflow_ir::{
    Binary, Chain, ChainInput, Contraction, Convolution, Formula, Geometry, Instruction, RowMap, Step, Unary, Window,
};

use crate::dispatch::Outputs;
use crate::{self as tf, DType, Result, Tensor, TensorSpec, math, nn, op};

/// Runs a step op by op, where the symbols have the values `sizes`.
pub(crate) fn run(step: &Step, operands: &[Tensor], sizes: &[usize], outputs: &[TensorSpec]) -> Result<Outputs> {
    tf::init_scope(|| {
        let results = match step {
            Step::Contraction(step) => contraction(step, operands, sizes)?,
            Step::Chain(step) => chain(step, operands, sizes)?,
            Step::LstmGates => lstm_gates(&operands[0], &operands[1])?,
        };
        results
            .iter()
            .zip(outputs)
            .map(|(result, spec)| tf::reshape(tf::cast(result, spec.dtype), &spec.shape))
            .collect()
    })
}

fn unary(function: Unary, x: &Tensor) -> Result<Tensor> {
    match function {
        Unary::Gelu => nn::gelu(x, false),
        Unary::GeluTanh => nn::gelu(x, true),
        Unary::Swish => nn::swish(x),
        Unary::HardSwish => (x * nn::relu6(x + 3)? / 6).eval(),
        named => op(&format!("{named:?}")).input(x).output(),
    }
}

fn binary(function: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let result = match function {
        Binary::LeakyRelu => tf::where_(math::greater(a, 0), a, a * b),
        Binary::GeluGrad => op("FusedGeluGrad").inputs([a, b]).output(),
        named => op(&format!("{named:?}")).inputs([a, b]).output(),
    };
    tf::cast(result, DType::Float32)
}

/// The inputs are floats of one shape.
fn evaluate(formula: &Formula, mut values: Vec<Tensor>) -> Result<Vec<Tensor>> {
    for instruction in &formula.instructions {
        values.push(match *instruction {
            Instruction::Unary(function, x) => unary(function, &values[x])?,
            Instruction::Binary(function, a, b) => binary(function, &values[a], &values[b])?,
            Instruction::Select(flag, a, b) => tf::where_(math::not_equal(&values[flag], 0), &values[a], &values[b])?,
        });
    }
    Ok(formula.results.iter().map(|&result| values[result].clone()).collect())
}

fn chain(step: &Chain, operands: &[Tensor], sizes: &[usize]) -> Result<Vec<Tensor>> {
    let (operands, ids) = operands.split_at(step.inputs.len());
    let mut ids = ids.iter();
    let read = |handle: &Tensor| op("ReadVariableOp").input(handle).attr("dtype", DType::Float32).output();
    let input = |(operand, reading): (&Tensor, &ChainInput)| {
        let whole = match reading {
            ChainInput::Whole => Ok(operand.clone()),
            ChainInput::Broadcast(full) => {
                tf::broadcast_to(operand, Vec::from_iter(full.iter().map(|size| size.given(sizes))))
            }
            ChainInput::Rows(count) => {
                math::unsorted_segment_sum(operand, ids.next().expect("rows have ids"), count.given(sizes))
            }
            ChainInput::Variable | ChainInput::Updated => read(operand),
        };
        tf::reshape(tf::cast(whole, DType::Float32), [-1])
    };
    let inputs = operands.iter().zip(&step.inputs).map(input).collect::<Result<_>>()?;
    let mut results = evaluate(&step.formula, inputs)?.into_iter();
    let updated = operands.iter().zip(&step.inputs).filter(|(_, reading)| **reading == ChainInput::Updated);
    for ((handle, _), value) in updated.zip(results.by_ref()) {
        op("AssignVariableOp").input(handle).input(tf::reshape(value, read(handle)?.shape())).run()?;
    }
    Ok(results.collect())
}

fn map_rows(map: &RowMap, matrix: Tensor, operands: &[Tensor], sizes: &[usize]) -> Result<Tensor> {
    let (shape, row_count) = (matrix.shape().clone(), matrix.dims()[0]);
    let mut inputs = vec![matrix];
    for (operand, spread) in operands.iter().zip(&map.operands) {
        let (repeat, rows) = (spread.repeat.given(sizes), spread.rows.given(sizes));
        let picked = Vec::from_iter((0..row_count).map(|row| row / repeat % rows));
        inputs.push(tf::broadcast_to(tf::gather(tf::reshape(operand, [rows as i64, -1]), picked, ()), &shape)?);
    }
    Ok(evaluate(&map.formula, inputs)?.remove(0))
}

fn contraction(step: &Contraction, operands: &[Tensor], sizes: &[usize]) -> Result<Vec<Tensor>> {
    let (before, rest) = operands.split_at(step.weights_position());
    let input = match &step.prologue {
        Some(prologue) => {
            let parts = before.iter().zip(&prologue.parts).map(|(part, &width)| tf::reshape(part, [-1, width as i64]));
            map_rows(&prologue.map, tf::concat(parts, 1)?, &before[prologue.parts.len()..], sizes)?
        }
        None => before[0].clone(),
    };
    let columns = step.geometry.columns().given(sizes) as i64;
    let as_rows = |tensor: &Tensor| tf::reshape(tensor, [-1, columns]);
    let (terms, after) = rest[1..].split_at(usize::from(step.has_bias) + usize::from(step.has_residual));
    let mut result =
        terms.iter().map(as_rows).try_fold(as_rows(&product(step.geometry, &input, &rest[0], sizes)?)?, math::add)?;
    if let Some(map) = &step.epilogue {
        result = map_rows(map, result, after, sizes)?;
    }
    let means = match step.geometry {
        Geometry::Convolution(conv) if step.has_means => {
            Some(tf::reduce_mean(tf::reshape(&result, [conv.batch.given(sizes) as i64, -1, columns]), 1)?)
        }
        _ => None,
    };
    Ok([result].into_iter().chain(means).collect())
}

fn product(geometry: Geometry, input: &Tensor, weights: &Tensor, sizes: &[usize]) -> Result<Tensor> {
    let conv = match geometry {
        Geometry::Convolution(conv) | Geometry::Transposed(conv) => conv,
        Geometry::Matrices(matrices) => {
            let [m, n, k] = [matrices.m, matrices.n, matrices.k].map(|size| size.given(sizes));
            let a = tf::reshape(input, if matrices.transpose_a { [k, m] } else { [m, k] });
            let b = tf::reshape(weights, if matrices.transpose_b { [n, k] } else { [k, n] });
            let call = op("MatMul").input(a).input(b).attr("transpose_a", matrices.transpose_a);
            return call.attr("transpose_b", matrices.transpose_b).output();
        }
    };
    let Convolution { batch, rows, cols, in_channels, out_channels, groups } = conv;
    let images = [batch.given(sizes), rows.input.given(sizes), cols.input.given(sizes), in_channels];
    let results = [batch.given(sizes), rows.output.given(sizes), cols.output.given(sizes), out_channels];
    let filter = tf::reshape(weights, [rows.size, cols.size, in_channels / groups, out_channels]);
    let call = match geometry {
        Geometry::Transposed(_) => op("Conv2DBackpropInput")
            .input(images.map(|size| size as i32))
            .input(filter)
            .input(tf::reshape(input, results)),
        _ => op("Conv2D").input(tf::reshape(input, images)).input(filter),
    };
    let padding = |window: Window| {
        let reach = (window.output.given(sizes) - 1) * window.stride + (window.size - 1) * window.dilation + 1;
        [window.padding(sizes), reach.saturating_sub(window.padding(sizes) + window.input.given(sizes))]
    };
    let call = call
        .attr("padding", "EXPLICIT")
        .attr("explicit_paddings", [[0, 0], padding(rows), padding(cols), [0, 0]].concat());
    call.attr("strides", [1, rows.stride, cols.stride, 1])
        .attr("dilations", [1, rows.dilation, cols.dilation, 1])
        .output()
}

fn lstm_gates(sums: &Tensor, carry: &Tensor) -> Result<Vec<Tensor>> {
    let [input, forget, candidate, output]: [Tensor; 4] = tf::split(sums, 4, 1)?.unpack()?;
    let carry = (tf::sigmoid(forget)? * carry + tf::sigmoid(input)? * tf::tanh(candidate)).eval()?;
    Ok(vec![math::multiply(tf::sigmoid(output), tf::tanh(&carry))?, carry])
}
