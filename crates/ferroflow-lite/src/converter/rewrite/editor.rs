//! One pass of rules over a graph, and what they may ask about it.

use std::ops::{Deref, DerefMut};

use tf::{TensorShape, TensorSpec};

use crate::converter::graph::{Graph, Id, Operator, Options, fixed_sizes};
use crate::prelude::*;

/// Gives the value that stands for an operator's one output, if the rule applies.
pub(super) type Rule = fn(&mut Editor, &Operator) -> Result<Option<Id>>;

/// A graph that holds the operators before the one that the rules are looking at.
pub(super) struct Editor<'a> {
    graph: &'a mut Graph,
    /// The position of the operator that makes each value.
    makers: Vec<Option<usize>>,
    /// How often each value is read. Operators that have died in this pass still count.
    readers: Vec<usize>,
}

impl Editor<'_> {
    /// Whether a rule applied.
    pub(super) fn pass(graph: &mut Graph, rules: &[Rule]) -> Result<bool> {
        let (readers, pending) = (graph.reader_counts(), std::mem::take(&mut graph.operators));
        let mut stand_ins: Vec<Id> = (0..graph.values.len()).collect();
        let mut editor = Editor { graph, makers: Vec::new(), readers };
        let mut has_changed = false;
        for mut operator in pending {
            operator.inputs.iter_mut().for_each(|input| *input = stand_ins[*input]);
            let Some(stand_in) = editor.first_match(&operator, rules)? else {
                editor.push(operator);
                continue;
            };
            let output = operator.outputs[0];
            editor.readers.resize(editor.values.len(), 0);
            editor.readers[stand_in] += editor.readers[output];
            operator.inputs.iter().for_each(|&input| editor.readers[input] -= 1);
            stand_ins[output] = stand_in;
            has_changed = true;
        }
        graph.outputs.iter_mut().for_each(|output| *output = stand_ins[*output]);
        graph.prune();
        Ok(has_changed)
    }

    fn first_match(&mut self, operator: &Operator, rules: &[Rule]) -> Result<Option<Id>> {
        if operator.outputs.len() != 1 || operator.options.is_set("activation") {
            return Ok(None);
        }
        rules.iter().find_map(|rule| rule(self, operator).transpose()).transpose()
    }

    fn push(&mut self, operator: Operator) {
        self.makers.resize(self.values.len(), None);
        operator.outputs.iter().for_each(|&output| self.makers[output] = Some(self.graph.operators.len()));
        self.graph.operators.push(operator);
    }

    /// Appends an operator with one output.
    pub(super) fn add(&mut self, name: &'static str, inputs: &[Id], options: Options, spec: TensorSpec) -> Id {
        let output = self.graph.emit(name, inputs, options, spec);
        self.makers.resize(self.values.len(), None);
        self.makers[output] = Some(self.operators.len() - 1);
        self.readers.resize(self.values.len(), 0);
        inputs.iter().for_each(|&input| self.readers[input] += 1);
        output
    }

    /// Appends an operator without options, whose output has the dtype and shape of `model`.
    pub(super) fn add_like(&mut self, model: Id, name: &'static str, inputs: &[Id]) -> Id {
        self.add(name, inputs, Options::default(), self.spec(model).clone())
    }

    /// Appends an operator on `x` and a constant, whose output has the dtype and shape of `model`.
    pub(super) fn add_with_constant(
        &mut self,
        model: Id,
        name: &'static str,
        x: Id,
        constant: impl IntoTensor,
    ) -> Result<Id> {
        let constant = self.add_constant("operand", constant)?;
        Ok(self.add_like(model, name, &[x, constant]))
    }

    /// Appends a `RESHAPE`, unless no constant says that shape.
    pub(super) fn add_reshape(&mut self, x: Id, shape: &TensorShape) -> Result<Option<Id>> {
        let Some(sizes) = fixed_sizes(shape) else { return Ok(None) };
        let inputs = [x, self.add_ints("shape", &sizes)?];
        Ok(Some(self.add("RESHAPE", &inputs, Options::default(), TensorSpec::new(shape, self.dtype(x)))))
    }

    /// The operator that makes a value, unless it has a fused activation.
    pub(super) fn maker(&self, id: Id) -> Option<&Operator> {
        let position = (*self.makers.get(id)?)?;
        Some(&self.operators[position]).filter(|maker| !maker.options.is_set("activation"))
    }

    /// The same, if it is this builtin.
    pub(super) fn made_by(&self, id: Id, name: &str) -> Option<&Operator> {
        self.maker(id).filter(|maker| maker.name == name)
    }

    /// Whether no more than one operator reads a value.
    pub(super) fn is_private(&self, id: Id) -> bool {
        self.readers.get(id).is_some_and(|&count| count <= 1)
    }

    /// The position of the operator whose result nothing but `id`'s reader sees, though it may be reshaped on the way.
    /// Such an operator may be changed.
    pub(super) fn private_source(&self, id: Id) -> Option<usize> {
        let maker = self.maker(id).filter(|_| self.is_private(id))?;
        if maker.name == "RESHAPE" { self.private_source(maker.inputs[0]) } else { self.makers[id] }
    }

    /// The other operand and the constant of a commutative operator on floats, if it is this builtin.
    pub(super) fn with_constant(&self, operator: &Operator, name: &str) -> Option<(Id, Id)> {
        let &[left, right] = &operator.inputs[..] else { return None };
        let has_constant = |&(_, constant): &(Id, Id)| operator.name == name && self.floats(constant).is_some();
        [(left, right), (right, left)].into_iter().find(has_constant)
    }

    /// The same for a constant of one element, which leaves the other operand's shape as it is.
    pub(super) fn with_scalar(&self, operator: &Operator, name: &str) -> Option<(Id, f32)> {
        let (x, constant) = self.with_constant(operator, name)?;
        let keeps_shape = self.shape(constant).rank() <= self.shape(x).rank().or(Some(0));
        Some((x, self.scalar(constant).filter(|_| keeps_shape)?))
    }
}

impl Deref for Editor<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        self.graph
    }
}

impl DerefMut for Editor<'_> {
    fn deref_mut(&mut self) -> &mut Graph {
        self.graph
    }
}
