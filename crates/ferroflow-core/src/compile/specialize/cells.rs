//! Recognising the arithmetic of an LSTM or a GRU in the body of a loop.
//!
//! What goes into a gate is read as a sum of the step's input times a matrix, a state times a matrix, and a bias. So it
//! does not matter whether the gates are multiplied together and then cut apart, or one by one.

use std::sync::LazyLock;

use ferroflow_ir::recurrence::Cell;

use super::body::Body;
use crate::compile::pattern::{Match, Pattern, any, call, reshaped};
use crate::compile::report::{Attempt, require};
use crate::graph::{Edge, Node};
use crate::{DType, Result, Tensor, math};

/// A cell that has been found, with its weights as tensors outside the loop.
pub(super) struct FoundCell {
    pub cell: Cell,
    /// The step's input.
    pub x: Edge,
    /// Each state before and after the step. The first is the output.
    pub states: Vec<(Edge, Edge)>,
    pub kernel: Tensor,
    pub bias: Tensor,
    pub recurrent: Tensor,
    /// What is added to the recurrent product of a GRU whose reset gate comes after it.
    pub recurrent_bias: Option<Tensor>,
}

/// `x · kernel + state · recurrent + bias`, of which any term may be missing.
#[derive(Default)]
struct Linear {
    input: Option<(Edge, Tensor)>,
    state: Option<(Edge, Tensor)>,
    /// One row.
    bias: Option<Tensor>,
}

const NOT_LINEAR: &str = "a gate is not a sum of the step's input and the state, each times a matrix";

/// An LSTM's new `h`. Its names are the sums that go into the gates, the old `carry` and the `new_carry`.
pub(in crate::compile) fn lstm_pattern() -> Pattern {
    let gate = |name| call("Sigmoid", [&any(name)]);
    let new_carry = gate("forget") * any("carry") + gate("input") * call("Tanh", [&any("candidate")]);
    gate("output") * call("Tanh", [&new_carry.named("new_carry")])
}

fn gru_pattern() -> Pattern {
    let (h, update) = (any("h"), call("Sigmoid", [&any("update")]).named("update_gate"));
    let reset = call("Sigmoid", [&any("reset")]);
    let reset_after = any("projected") + &reset * any("recalled");
    let reset_before = any("projected") + call("MatMul", [&reshaped((&reset * &h).named("reset_state"))]);
    let candidate = call("Tanh", [&(reset_after | reset_before).named("candidate")]);
    &update * &h + (Pattern::from(1.) - &update) * candidate
}

static LSTM: LazyLock<Pattern> = LazyLock::new(lstm_pattern);
static GRU: LazyLock<Pattern> = LazyLock::new(gru_pattern);

impl Body<'_> {
    /// The cell whose new output state is `h`. `None` if that is not spelled as one is.
    pub(super) fn cell(&self, h: Edge) -> Option<Attempt<FoundCell>> {
        (self.analysis.dtype(h) == DType::Float32).then_some(())?;
        self.find(&LSTM, h).map(|found| self.lstm(&found)).or_else(|| self.find(&GRU, h).map(|found| self.gru(&found)))
    }

    fn lstm(&self, found: &Match) -> Attempt<FoundCell> {
        let gates = ["input", "forget", "candidate", "output"].iter().map(|&name| self.linear(found[name], 0));
        let gates = gates.collect::<Attempt<Vec<_>>>()?;
        let (h, _) = gates[0].state.clone().ok_or(NOT_LINEAR)?;
        joined(Cell::Lstm, &gates, &[h; 4], vec![(h, found.root), (found["carry"], found["new_carry"])])
    }

    fn gru(&self, found: &Match) -> Attempt<FoundCell> {
        let (h, states) = (found["h"], vec![(found["h"], found.root)]);
        let (update, reset) = (self.linear(found["update"], 0)?, self.linear(found["reset"], 0)?);
        let Some(recalled) = found.get("recalled") else {
            let gates = [update, reset, self.linear(found["candidate"], 0)?];
            return joined(Cell::Gru { reset_after: false }, &gates, &[h, h, found["reset_state"]], states);
        };
        let (projected, recalled) = (self.linear(found["projected"], 0)?, self.linear(recalled, 0)?);
        require(projected.state.is_none() && recalled.input.is_none(), NOT_LINEAR)?;
        let gates = [update, reset, Linear { state: recalled.state, ..projected }];
        let cell = joined(Cell::Gru { reset_after: true }, &gates, &[h; 3], states)?;
        let padded = |bias: Tensor| crate::pad(crate::reshape(&bias, [-1]), [[2 * bias.dims()[1], 0]], ());
        Ok(FoundCell { recurrent_bias: recalled.bias.map(padded).transpose()?, ..cell })
    }

    fn linear(&self, edge: Edge, depth: usize) -> Attempt<Linear> {
        const DEEPEST: usize = 8;
        require(depth < DEEPEST, NOT_LINEAR)?;
        if self.is_unchanging(edge) {
            let bias = self.hoisted(edge)?;
            require(matches!(bias.shape().dims()?, [_] | [1, _]), NOT_LINEAR)?;
            return Ok(Linear { bias: Some(crate::reshape(bias, [1, -1])?), ..Linear::default() });
        }
        let node = self.node(edge);
        match (node.op.name(), &node.inputs[..]) {
            ("MatMul", &[a, weights]) if !node.op.flag("transpose_a") => {
                let weights = self.hoisted(weights)?;
                let weights = if node.op.flag("transpose_b") { crate::transpose(weights, [1, 0])? } else { weights };
                let &[width, _] = weights.shape().dims()? else { return Err(NOT_LINEAR.into()) };
                let a = self.before_flattening(a, width);
                let is_input = self.source_of_row(a).is_some();
                let (input, state) = if is_input { (Some((a, weights)), None) } else { (None, Some((a, weights))) };
                Ok(Linear { input, state, bias: None })
            }
            ("AddV2" | "Add" | "BiasAdd", &[a, b]) => self.linear(a, depth + 1)?.plus(self.linear(b, depth + 1)?),
            _ => {
                let position = self.column_source(node).ok_or(NOT_LINEAR)?;
                let others = node.inputs.iter().enumerate().filter(|&(own, _)| own != position);
                let others = others.map(|(_, &other)| self.hoisted(other)).collect::<Attempt<Vec<_>>>()?;
                // Taking columns of a product is taking those of its weights.
                let columns = |matrix: Tensor| {
                    let inputs = [&others[..position], &[matrix], &others[position..]].concat();
                    Ok(node.op.apply(&inputs)?.swap_remove(edge.output))
                };
                Ok(self.linear(node.inputs[position], depth + 1)?.map(columns)?)
            }
        }
    }

    /// Looks through a reshape to rows of `width`. The step's input and its states are checked to be such rows already.
    fn before_flattening(&self, edge: Edge, width: usize) -> Edge {
        let node = self.node(edge);
        let flattens = node.op.name() == "Reshape"
            && self.analysis.ints(node.inputs[1]).is_some_and(|shape| *shape == [-1, width as i64]);
        if flattens { node.inputs[0] } else { edge }
    }

    /// Which input a node takes some columns of, if that is all that it does to a matrix.
    fn column_source(&self, node: &Node) -> Option<usize> {
        let is_last_axis = |axis: Edge| self.analysis.ints(axis).is_some_and(|axis| matches!(axis[..], [1 | -1]));
        match node.op.name() {
            "Split" => is_last_axis(node.inputs[0]).then_some(1),
            "SplitV" => is_last_axis(node.inputs[2]).then_some(0),
            "StridedSlice" => {
                let mask = |name| node.op.int(name);
                let takes_all_rows = mask("ellipsis_mask") == 1 || mask("begin_mask") & mask("end_mask") & 1 == 1;
                let keeps_rank = mask("new_axis_mask") | mask("shrink_axis_mask") == 0;
                (takes_all_rows && keeps_rank && self.analysis.ints(node.inputs[3])?[..] == [1, 1]).then_some(0)
            }
            _ => None,
        }
    }
}

impl Linear {
    fn matrices(&self) -> impl Iterator<Item = &Tensor> {
        self.input.iter().chain(&self.state).map(|(_, weights)| weights).chain(&self.bias)
    }

    fn plus(self, other: Self) -> Attempt<Self> {
        let widths: Vec<_> = self.matrices().chain(other.matrices()).map(|matrix| matrix.shape().get(1)).collect();
        let has_term_twice =
            (self.input.is_some() && other.input.is_some()) || (self.state.is_some() && other.state.is_some());
        require(!has_term_twice && widths.iter().all(|&width| width == widths[0]), NOT_LINEAR)?;
        let bias = self.bias.into_iter().chain(other.bias).map(Ok).reduce(math::add).transpose()?;
        Ok(Self { input: self.input.or(other.input), state: self.state.or(other.state), bias })
    }

    fn map(self, function: impl Fn(Tensor) -> Result<Tensor>) -> Result<Self> {
        let term =
            |term: Option<(Edge, Tensor)>| term.map(|(edge, weights)| Ok((edge, function(weights)?))).transpose();
        let (input, state): (Result<_>, Result<_>) = (term(self.input), term(self.state));
        Ok(Self { input: input?, state: state?, bias: self.bias.map(&function).transpose()? })
    }
}

/// The cell with these gates, of which each multiplies its recurrent weights by the matching one of `recalled`.
fn joined(cell: Cell, gates: &[Linear], recalled: &[Edge], states: Vec<(Edge, Edge)>) -> Attempt<FoundCell> {
    let (x, first_kernel) = gates[0].input.as_ref().ok_or(NOT_LINEAR)?;
    let units = first_kernel.shape().dim(1)?;
    let (mut kernels, mut recurrent_kernels, mut biases) = (Vec::new(), Vec::new(), Vec::new());
    for (gate, &wanted) in gates.iter().zip(recalled) {
        let (Some((input, kernel)), Some((state, recurrent))) = (&gate.input, &gate.state) else {
            return Err(NOT_LINEAR.into());
        };
        require(
            input == x && *state == wanted && gate.matrices().all(|matrix| matrix.shape().get(1) == Some(units)),
            NOT_LINEAR,
        )?;
        kernels.push(kernel);
        recurrent_kernels.push(recurrent);
        biases.push(gate.bias.clone().map_or_else(|| crate::zeros([1, units], ()), Ok));
    }
    Ok(FoundCell {
        cell,
        x: *x,
        states,
        kernel: crate::concat(kernels, 1)?,
        bias: crate::concat(biases, 1)?,
        recurrent: crate::concat(recurrent_kernels, 1)?,
        recurrent_bias: None,
    })
}
