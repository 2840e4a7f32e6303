//! The operators that keep their states between calls.

use tf::Variable;

use crate::prelude::*;

/// A kind of cell, by where an operator's inputs hold its parts.
#[derive(Clone, Copy)]
struct Cell {
    run: fn(&Node, Cell, &[Tensor]) -> Result<Tensor>,
    /// The first of its weights.
    weights: usize,
    /// The first of its states.
    states: usize,
    /// The first of its kernels for a second sequence, which may be absent or past the last input.
    auxiliary: usize,
    /// The first of its weights for layer norms, if the operator has a place for them.
    norms: Option<usize>,
    /// The field of the options that names its activation.
    activation: usize,
}

const RNN: Cell = Cell { run: run_rnn, weights: 1, states: 4, auxiliary: 10, norms: None, activation: 1 };
const LSTM: Cell = Cell { run: run_lstm, weights: 1, states: 18, auxiliary: 40, norms: Some(20), activation: 0 };

pub(super) fn rnn_step(node: &Node) -> Result<Tensor> {
    one_way(node, Cell { activation: 0, ..RNN }, true)
}

pub(super) fn rnn(node: &Node) -> Result<Tensor> {
    one_way(node, RNN, node.flag(0)?)
}

pub(super) fn bidirectional_rnn(node: &Node) -> Result<Tensors> {
    let backward = Cell { weights: 5, states: 8, auxiliary: 11, ..RNN };
    both_ways(node, [RNN, backward], node.optional(9), node.flag(0)?, node.flag(2)?)
}

pub(super) fn lstm_step(node: &Node) -> Result<Tensors> {
    const BASIC: i8 = 1;
    if node.case(3)? == BASIC { basic_lstm_step(node) } else { one_way(node, LSTM, true).into_tensors() }
}

pub(super) fn lstm(node: &Node) -> Result<Tensor> {
    one_way(node, LSTM, node.flag(3)?)
}

pub(super) fn bidirectional_lstm(node: &Node) -> Result<Tensors> {
    let forward = Cell { states: 35, norms: None, ..LSTM };
    let backward = Cell { weights: 18, states: 37, auxiliary: 44, ..forward };
    let is_time_major = node.operator.options.get(4, 1u8)? != 0;
    both_ways(node, [forward, backward], node.optional(39), is_time_major, node.flag(3)?)
}

/// Swaps the first two axes unless time is the first.
fn by_step(x: &Tensor, is_time_major: bool) -> Result<Tensor> {
    if is_time_major { Ok(x.clone()) } else { tf::transpose(x, [1, 0, 2]) }
}

/// A matrix is a single step.
fn one_way(node: &Node, cell: Cell, is_time_major: bool) -> Result<Tensor> {
    let x = node.input(0)?;
    if x.rank() == Some(2) {
        return tf::squeeze((cell.run)(node, cell, &[tf::expand_dims(x, 0)?]), [0]);
    }
    by_step(&(cell.run)(node, cell, &[by_step(x, is_time_major)?])?, is_time_major)
}

/// Both cells read a `second` sequence if they have kernels for it. Otherwise it is the backward cell's input.
fn both_ways(
    node: &Node,
    [forward, backward]: [Cell; 2],
    second: Option<&Tensor>,
    is_time_major: bool,
    is_merged: bool,
) -> Result<Tensors> {
    let sequences = [node.input(0)?].into_iter().chain(second).map(|x| by_step(x, is_time_major));
    let sequences = sequences.collect::<Result<Vec<_>>>()?;
    // The last kernel is one that no cell with any of them lacks.
    let reads_both = node.optional(backward.auxiliary - 1).is_some();
    let (onward, back) = if reads_both {
        (&sequences[..], &sequences[..])
    } else {
        (&sequences[..1], &sequences[sequences.len() - 1..])
    };

    let reversed = back.iter().map(|x| tf::reverse(x, [0])).collect::<Result<Vec<_>>>()?;
    let outputs = [(forward.run)(node, forward, onward)?, tf::reverse((backward.run)(node, backward, &reversed), [0])?];
    let outputs = outputs.map(|output| by_step(&output, is_time_major));
    if is_merged { tf::concat(outputs, 2).into_tensors() } else { outputs.into_iter().collect() }
}

/// `x` times weights whose rows are the units, plus any bias. A vector of weights is a diagonal.
fn dense(x: &Tensor, weights: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let product = match weights.rank() {
        Some(1) => tf::multiply(x, weights),
        _ => tf::matmul(x, weights, tf::linalg::MatMul::new().transpose_b(true)),
    };
    bias.into_iter().fold(product, tf::add)
}

/// The first sequence's share of a unit's input, and that of the second if there is one.
fn from_inputs(node: &Node, row: &[Tensor], kernel: usize, auxiliary: usize, bias: Option<&Tensor>) -> Result<Tensor> {
    let second = row.get(1).map(|x| dense(x, node.input(auxiliary)?, None));
    second.into_iter().fold(dense(&row[0], node.input(kernel)?, bias), tf::add)
}

fn clipped(x: Result<Tensor>, limit: f32) -> Result<Tensor> {
    if limit > 0. { tf::clip_by_value(x, -limit, limit) } else { x }
}

/// Runs `step` over time-major sequences, from the cell's states, which have these sizes. The first is the output.
fn over_steps(
    node: &Node,
    cell: Cell,
    sequences: &[Tensor],
    sizes: &[usize],
    step: &impl Fn(&[Tensor], &[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Tensor> {
    let batch = sequences[0].shape().dim(1)?;
    let kept = sizes.iter().zip(cell.states..).map(|(&units, input)| node.state(input, &[batch, units]));
    let kept = kept.collect::<Result<Vec<_>>>()?;
    let advance = |states: &[Tensor], row: &[Tensor]| step(row, states).map(|next| (next.clone(), next[..1].to_vec()));
    let first = kept.iter().map(Variable::read_value).collect::<Result<_>>()?;
    let (last, mut outputs) = tf::internal::sweep(&advance, first, sequences)?;
    kept.iter().zip(last).try_for_each(|(state, last)| state.assign(last))?;
    Ok(outputs.remove(0))
}

/// Its weights are a kernel, a recurrent kernel and a bias.
fn run_rnn(node: &Node, cell: Cell, sequences: &[Tensor]) -> Result<Tensor> {
    let step = |row: &[Tensor], states: &[Tensor]| {
        let new = from_inputs(node, row, cell.weights, cell.auxiliary, node.optional(cell.weights + 2));
        let old = dense(&states[0], node.input(cell.weights + 1)?, None);
        Ok(vec![node.activated(cell.activation, tf::add(new, old))?])
    };
    over_steps(node, cell, sequences, &[node.input(cell.weights)?.shape().dim(0)?], &step)
}

/// Its weights are, for the input, forget, cell and output gates: the kernels, the recurrent kernels, three peepholes and
/// the biases. Then comes a projection with its bias.
fn run_lstm(node: &Node, cell: Cell, sequences: &[Tensor]) -> Result<Tensor> {
    let [kernels, recurrent, peepholes, biases, projection] = [0, 4, 8, 11, 15].map(|offset| cell.weights + offset);
    let step = |row: &[Tensor], states: &[Tensor]| {
        let gate = |gate: usize, peephole: Option<(usize, &Tensor)>| {
            let norm = cell.norms.and_then(|norms| node.optional(norms + gate));
            let bias = node.optional(biases + gate);
            let new = from_inputs(node, row, kernels + gate, cell.auxiliary + gate, bias.filter(|_| norm.is_none()));
            let sum = tf::add(new, dense(&states[0], node.input(recurrent + gate)?, None));
            let peeped = peephole.and_then(|(number, carry)| Some(node.optional(peepholes + number)? * carry));
            let sum = peeped.into_iter().fold(sum, tf::add)?;
            match norm {
                Some(norm) => bias.into_iter().fold(tf::multiply(standardized(&sum), norm), tf::add),
                None => Ok(sum),
            }
        };
        let forget = tf::sigmoid(gate(1, Some((1, &states[1]))))?;
        // Without a kernel of its own, the input gate is the forget gate's complement.
        let input = match node.optional(kernels) {
            Some(_) => tf::sigmoid(gate(0, Some((0, &states[1]))))?,
            None => (1 - &forget).eval()?,
        };
        let candidate = node.activated(cell.activation, gate(2, None))?;
        let carry = clipped((forget * &states[1] + input * candidate).eval(), node.float(1)?)?;
        let output = tf::multiply(tf::sigmoid(gate(3, Some((2, &carry)))), node.activated(cell.activation, &carry))?;
        let output = match node.optional(projection) {
            Some(weights) => clipped(dense(&output, weights, node.optional(projection + 1)), node.float(2)?)?,
            None => output,
        };
        Ok(vec![output, carry])
    };
    let last_recurrent = node.input(recurrent + 3)?.shape();
    over_steps(node, cell, sequences, &[last_recurrent.dim(-1)?, last_recurrent.dim(0)?], &step)
}

fn standardized(rows: &Tensor) -> Result<Tensor> {
    const EPSILON: f32 = 1e-8;
    let mean = |x: &Tensor| op("Mean").input(x).input(-1).attr("keep_dims", true).output();
    let centred = tf::subtract(rows, mean(rows))?;
    tf::multiply(&centred, math::rsqrt(tf::add(mean(&tf::square(&centred)?), EPSILON)))
}

/// One step of the plain cell, with one kernel for the input and the last output. It also returns what it multiplies by
/// that, and the product. A state that the graph does not compute or take is kept from the last call.
fn basic_lstm_step(node: &Node) -> Result<Tensors> {
    let (x, kernel) = (node.input(0)?, node.input(2)?);
    let shape = [x.shape().dim(0)?, kernel.shape().dim(0)? / 4];
    let previous = |index| node.optional(index).cloned().map_or_else(|| node.state(index, &shape)?.read_value(), Ok);

    let joined = tf::concat([x.clone(), previous(1)?], 1)?;
    let product = dense(&joined, kernel, node.optional(3))?;
    let gates = tf::split(&product, 4, 1)?;
    let [input, forget, output] = [0, 2, 3].map(|gate| tf::sigmoid(&gates[gate]));
    let carry = (input? * tf::tanh(&gates[1])? + forget? * previous(4)?).eval()?;
    let output = tf::multiply(output, tf::tanh(&carry))?;
    for (index, next) in [(1, &output), (4, &carry)].into_iter().filter(|&(index, _)| node.optional(index).is_none()) {
        node.state(index, &shape)?.assign(next)?;
    }
    Ok(vec![output, carry, joined, product].into())
}

/// A convolution over time of low rank. Each filter remembers its last few responses, and a unit sums some filters.
pub(super) fn svdf(node: &Node) -> Result<Tensor> {
    let [batch, _] = node.sizes(0)?;
    let [filters, memory] = node.sizes(2)?;
    let rank = node.int(0)?;
    ensure!(rank > 0, "the rank must be positive, not {rank}");
    let state = node.state(4, &[batch, filters, memory])?;
    let newest = tf::expand_dims(dense(node.input(0)?, node.input(1)?, None), -1);
    let responses = tf::concat([state.read_value()?.slice(s![.., .., 1..]), newest], 2)?;
    state.assign(&responses)?;

    let filtered = tf::reduce_sum(responses * node.input(2)?, 2);
    let units = tf::reduce_sum(tf::reshape(filtered, [batch as i64, -1, rank.into()]), 2);
    node.activated(1, node.optional(3).into_iter().fold(units, tf::add))
}
