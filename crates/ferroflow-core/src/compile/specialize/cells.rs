//! Recognising the arithmetic of an LSTM or a GRU in the body of a loop.
//!
//! What goes into a gate is read as a sum of the step's input times a matrix, a state times a matrix, and a bias. So it
//! does not matter whether the gates are multiplied together and then cut apart, or one by one.

use std::sync::LazyLock;

use ferroflow_ir::recurrence::Cell;

use crate::compile::analysis::Analysis;
use crate::compile::pattern::{Match, Pattern, any, call};
use crate::compile::report::{Attempt, require};
use crate::graph::{Edge, Node, Program};
use crate::{DType, Result, Tensor, math};

/// The body of a loop, with the values that the loop starts from.
pub(super) struct Body<'a> {
    pub analysis: &'a Analysis<'a>,
    pub initial: &'a [Tensor],
    /// Whether each node gives the same in every round.
    is_unchanging: Vec<bool>,
}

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
    let reset_before = any("projected") + call("MatMul", [&(&reset * &h).named("reset_state")]);
    let candidate = call("Tanh", [&(reset_after | reset_before).named("candidate")]);
    &update * &h + (Pattern::from(1.) - &update) * candidate
}

static LSTM: LazyLock<Pattern> = LazyLock::new(lstm_pattern);
static GRU: LazyLock<Pattern> = LazyLock::new(gru_pattern);

impl<'a> Body<'a> {
    pub(super) fn new(analysis: &'a Analysis<'a>, initial: &'a [Tensor]) -> Self {
        let program = analysis.program;
        let mut is_unchanging = Vec::<bool>::new();
        for (index, node) in program.nodes.iter().enumerate() {
            let only_reads = node.op.def.is_pure() || node.op.name() == "ReadVariableOp";
            is_unchanging.push(match program.inputs.iter().position(|input| input.node == index) {
                Some(variable) => program.outputs[variable] == program.inputs[variable],
                None => only_reads && node.inputs.iter().all(|edge| is_unchanging[edge.node]),
            });
        }
        Self { analysis, initial, is_unchanging }
    }

    pub(super) fn node(&self, edge: Edge) -> &'a Node {
        self.analysis.node(edge.node)
    }

    pub(super) fn find(&self, pattern: &Pattern, edge: Edge) -> Option<Match> {
        pattern.find_through(self.analysis, edge, &|_| true)
    }

    /// The loop variable whose value at the start of a round this is.
    pub(super) fn variable(&self, edge: Edge) -> Option<usize> {
        self.analysis.program.inputs.iter().position(|&input| input == edge)
    }

    /// An edge that is the same in every round, computed before the loop.
    pub(super) fn hoisted(&self, edge: Edge) -> Attempt<Tensor> {
        require(self.is_unchanging[edge.node], "a weight changes from step to step")?;
        Ok(Program { outputs: vec![edge], ..self.analysis.program.clone() }.replay(self.initial)?.remove(0))
    }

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
        if self.is_unchanging[edge.node] {
            let bias = self.hoisted(edge)?;
            require(matches!(bias.shape().dims()?, [_] | [1, _]), NOT_LINEAR)?;
            return Ok(Linear { bias: Some(crate::reshape(bias, [1, -1])?), ..Linear::default() });
        }
        let node = self.node(edge);
        match (node.op.name(), &node.inputs[..]) {
            ("MatMul", &[a, weights]) if !node.op.flag("transpose_a") && !node.op.flag("transpose_b") => {
                let weights = self.hoisted(weights)?;
                require(weights.shape().dims()?.len() == 2, NOT_LINEAR)?;
                let is_input = self.node(a).op.name() == "TensorListGetItem";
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
