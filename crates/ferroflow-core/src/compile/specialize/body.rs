//! The body of a loop: what stays the same from round to round, what counts the rounds, and what goes by that count.
//!
//! TensorFlow reads and writes a step's row through a list. The Lite converter keeps a tensor instead, gathers a row from
//! it, and joins a new one between two slices of it.

use std::sync::LazyLock;

use crate::Tensor;
use crate::compile::analysis::Analysis;
use crate::compile::pattern::{Match, Pattern, any, call};
use crate::compile::report::{Attempt, require};
use crate::graph::{Edge, Node, Program};

/// `rows`, of rank 3, with `item` in the place `position`, after which `next_position` comes.
static SPLICE: LazyLock<Pattern> = LazyLock::new(|| {
    fn is(body: &Analysis, edge: Edge, values: &[i64]) -> bool {
        body.ints(edge).is_some_and(|own| *own == *values)
    }
    let axis = &any("axis").when(|body, axis| is(body, axis, &[0]));
    let (origin, open) =
        (any("origin").when(|body, at| is(body, at, &[0; 3])), any("open").when(|body, to| is(body, to, &[-1; 3])));
    let vector = |first: &'static str, rest: Pattern| call("ConcatV2", [&call("Reshape", [&any(first)]), &rest]);
    let up_to = vector("position", any("whole_rows").when(|body, sizes| is(body, sizes, &[-1, -1])));
    let from = vector("next_position", any("row_starts").when(|body, starts| is(body, starts, &[0, 0])));
    let rows = &any("rows");
    let item = call("Reshape", [&any("item")]) | call("ExpandDims", [&any("item"), axis]);
    call("ConcatV2", [&call("Slice", [rows, &origin, &up_to]), &item, &call("Slice", [rows, &from, &open]), axis])
});

/// The body of a loop, with the values that the loop starts from.
pub(super) struct Body<'a> {
    pub analysis: &'a Analysis<'a>,
    pub initial: &'a [Tensor],
    /// Whether each node gives the same in every round.
    is_unchanging: Vec<bool>,
}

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

    pub(super) fn is_unchanging(&self, edge: Edge) -> bool {
        self.is_unchanging[edge.node]
    }

    /// A variable's value after a round.
    pub(super) fn next(&self, variable: usize) -> Edge {
        self.analysis.program.outputs[variable]
    }

    pub(super) fn is_unchanged(&self, variable: usize) -> bool {
        self.variable(self.next(variable)) == Some(variable)
    }

    /// Whether a variable is the count of rounds so far.
    pub(super) fn is_counter(&self, variable: usize) -> bool {
        let sum = self.node(self.next(variable));
        let adds_one = matches!(sum.op.name(), "AddV2" | "Add")
            && self.variable(sum.inputs[0]) == Some(variable)
            && self.node(sum.inputs[1]).constant().is_some_and(|step| is_scalar(step, 1));
        adds_one && is_scalar(&self.initial[variable], 0)
    }

    pub(super) fn is_count(&self, edge: Edge) -> bool {
        self.variable(edge).is_some_and(|variable| self.is_counter(variable))
    }

    /// The list or the tensor of which an edge is the row for this round.
    pub(super) fn source_of_row(&self, edge: Edge) -> Option<Edge> {
        let node = self.node(edge);
        let is_row = match node.op.name() {
            "TensorListGetItem" => true,
            "GatherV2" => node.op.int("batch_dims") == 0 && self.analysis.ints(node.inputs[2])?[..] == [0],
            _ => false,
        };
        (is_row && self.is_count(node.inputs[1])).then(|| node.inputs[0])
    }

    /// What each round puts in its own row of a variable that is a tensor.
    pub(super) fn spliced_item(&self, variable: usize) -> Option<Edge> {
        let found = self.find(&SPLICE, self.next(variable))?;
        let counter = self.variable(found["position"]).filter(|&counter| self.is_counter(counter))?;
        (self.variable(found["rows"]) == Some(variable) && found["next_position"] == self.next(counter))
            .then(|| found["item"])
    }
}

fn is_scalar(tensor: &Tensor, value: i32) -> bool {
    tensor.rank() == Some(0) && tensor.item::<i32>().is_ok_and(|item| item == value)
}
