//! The first stage: a function is dispatched again, until it has only ops that are close to Lite's builtins.
//!
//! Variables that no signature assigns become constants, and whatever follows from constants is worked out. Sizes that
//! are unknown stay so. A rule says an op in simpler ones, which the next round looks at in their turn.

mod channels;
mod compositions;
mod control;
mod einsum;
mod halves;
mod lists;
mod recurrence;
mod slices;
mod variables;
mod windows;

use std::cell::Cell;
use std::collections::HashSet;

pub(super) use lists::is_list_op;
use tf::internal::Op;
use tf::internal::graphs::{Program, Structure, expanded, is_pure};
use tf::{ConcreteFunction, TensorSpec};
pub(super) use variables::Variables;

use crate::prelude::*;

/// Rules are nested only a few deep. Whatever is left after this many rounds is named as unsupported.
const MOST_ROUNDS: usize = 12;
/// A constant that an op spreads over more elements than this is cheaper to compute than to store.
const MOST_SPREAD_ELEMENTS: usize = 1 << 20;

/// What stands for an op's outputs, or `None` if the rule does not apply.
type Lowered = Result<Option<Vec<Tensor>>>;

fn one(output: impl IntoTensor) -> Lowered {
    Ok(Some(vec![output.into_tensor()?]))
}

/// The size of an axis, which is a constant if it is known.
fn size_of(x: &Tensor, axis: usize) -> Result<Tensor> {
    tf::shape(x, ())?.slice(s![axis])
}

/// The function in ops that are close to Lite's, with a flat list of parameters.
pub(super) fn lower(function: &ConcreteFunction, variables: &Variables) -> Result<ConcreteFunction> {
    let mut function = function.clone();
    for number in 0..MOST_ROUNDS {
        // The first round drops what only gradients need, which may use lists in ways that tensors cannot follow.
        let lowers_lists = number > 0 && lists::can_lower(function.program());
        let round = Round { variables, is_first: number == 0, lowers_lists, has_changed: Cell::new(number == 0) };
        let specs: Vec<_> = function.inputs().iter().map(|input| input.spec().clone()).collect();
        let body = |arguments: Tensors| Ok(round.inline(function.program(), &arguments)?.into());
        function = ConcreteFunction::trace("converted", &Structure::flat(specs.len()), &specs, &body)?;
        if !round.has_changed.get() {
            break;
        }
    }
    Ok(function)
}

/// Which nodes the outputs need, or have an effect that the file must have too.
pub(super) fn live_nodes(program: &Program) -> Vec<bool> {
    program.needed_by((0..program.nodes.len()).filter(|&index| has_lasting_effect(&program.nodes[index].op)))
}

/// Lite has no operators that check or print, and a model gives the same outputs without them.
fn is_diagnostic(op: &Op) -> bool {
    matches!(op.name(), "Assert" | "NoOp" | "PrintV2" | "Print" | "CheckNumerics")
}

fn has_lasting_effect(op: &Op) -> bool {
    let mut functions = op.functions().peekable();
    match functions.peek() {
        Some(_) => functions.any(|function| function.program().nodes.iter().any(|node| has_lasting_effect(&node.op))),
        None => op.def.has_effect() && !is_diagnostic(op),
    }
}

/// One pass over a function and those inside it.
struct Round<'a> {
    variables: &'a Variables,
    is_first: bool,
    lowers_lists: bool,
    /// Whether it has made ops that it has not looked at.
    has_changed: Cell<bool>,
}

impl Round<'_> {
    fn inline(&self, program: &Program, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let live = live_nodes(program);
        let live_nodes = || program.nodes.iter().enumerate().filter(|&(index, _)| live[index]);
        let edges = live_nodes().flat_map(|(_, node)| &node.inputs).chain(&program.outputs);
        let read: HashSet<_> = edges.map(|edge| (edge.node, edge.output)).collect();

        let mut values = vec![Vec::new(); program.nodes.len()];
        for (edge, argument) in program.inputs.iter().zip(arguments) {
            values[edge.node] = vec![argument.clone()];
        }
        for (index, node) in live_nodes() {
            let inputs: Vec<_> = node.inputs.iter().map(|edge| values[edge.node][edge.output].clone()).collect();
            let is_read: Vec<_> = (0..node.outputs.len()).map(|output| read.contains(&(index, output))).collect();
            let dtypes = node.inputs.iter().map(|edge| program.nodes[edge.node].outputs[edge.output].dtype());
            let (op, inputs) = halves::widened_call(&node.op, inputs, &Vec::from_iter(dtypes))?;
            let outputs = match node.name.rsplit_once('/') {
                Some((scope, _)) => tf::name_scope(scope, || self.node(&op, &inputs, &is_read)),
                None => self.node(&op, &inputs, &is_read),
            };
            let outputs = outputs.map_err(|error| error.context(format_args!("node {:?}", node.name)))?;
            for ((output, old), is_read) in outputs.into_iter().zip(&node.outputs).zip(is_read) {
                values[index].push(if is_read { with_known_sizes(output, old)? } else { output });
            }
        }
        program.outputs.iter().map(|edge| halves::widened(values[edge.node][edge.output].clone())).collect()
    }

    /// What stands for a node's outputs. Those that are not read may be anything.
    fn node(&self, op: &Op, inputs: &[Tensor], is_read: &[bool]) -> Result<Vec<Tensor>> {
        match op.name() {
            "Const" => return Ok(vec![op.tensor_attr("value").clone()]),
            "Identity" | "IdentityN" | "Snapshot" | "StopGradient" | "PreventGradient" | "PlaceholderWithDefault" => {
                return Ok(inputs.to_vec());
            }
            "Cast" if op.dtype("DstT") == inputs[0].dtype() => return Ok(inputs.to_vec()),
            "If" | "StatelessIf" | "Case" | "StatelessCase" => return self.branch(op, inputs, is_read),
            "While" | "StatelessWhile" => return self.repeat(op, inputs, is_read),
            _ if is_diagnostic(op) => return Ok(inputs.iter().take(is_read.len()).cloned().collect()),
            _ => {}
        }
        if let Some(value) = self.variables.frozen_read(op, inputs)? {
            return Ok(vec![value]);
        }
        if let Some(outputs) = folded(op, inputs)? {
            return Ok(outputs);
        }
        match self.by_rule(op, inputs, is_read)? {
            Some(outputs) => {
                self.has_changed.set(true);
                Ok(outputs)
            }
            None => op.apply(inputs),
        }
    }

    fn by_rule(&self, op: &Op, inputs: &[Tensor], is_read: &[bool]) -> Lowered {
        match op.name() {
            "FusedGelu" => return Ok(None),
            "FusedLSTM" | "FusedGRU" if recurrence::is_long(op, inputs) => {
                return recurrence::as_loop(op, inputs, is_read).map(Some);
            }
            "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => {
                return channels::batch_norm(op, inputs, is_read);
            }
            "BiasAdd" => return channels::bias_add(op, inputs),
            "Einsum" => return einsum::lower(op.text("equation"), inputs),
            "StridedSlice" => {
                return slices::without_ellipsis(op, inputs)?
                    .map_or_else(|| slices::without_zero_ends(op, inputs), |outputs| Ok(Some(outputs)));
            }
            // Lite's kernel does not broadcast, and two unknown sizes may differ.
            "Atan2" if self.is_first && !inputs[0].shape().is_fully_defined() => {
                return compositions::broadcast(op, inputs);
            }
            name if is_list_op(name) => return if self.lowers_lists { lists::lower(op, inputs) } else { Ok(None) },
            _ => {}
        }
        for rule in [variables::lower, windows::lower, compositions::lower] {
            if let Some(outputs) = rule(op, inputs)? {
                return Ok(Some(outputs));
            }
        }
        expanded(op, inputs).transpose()
    }
}

/// The outputs of an op on constants.
fn folded(op: &Op, inputs: &[Tensor]) -> Lowered {
    let is_plain_constant = |input: &Tensor| !input.is_symbolic() && input.dtype() != DType::Resource;
    if !is_pure(op) || !inputs.iter().all(is_plain_constant) {
        return Ok(None);
    }
    // Tracing tells the outputs' sizes, and leaves a node that nothing reads if they are worked out after all.
    let traced = op.apply(inputs)?;
    let spreads = matches!(op.name(), "Fill" | "BroadcastTo" | "Tile");
    let is_storable = |output: &Tensor| {
        let is_too_big = spreads && output.shape().num_elements() > Some(MOST_SPREAD_ELEMENTS);
        !is_too_big && !matches!(output.dtype(), DType::Variant | DType::Resource)
    };
    if !traced.iter().all(is_storable) {
        return Ok(None);
    }
    if traced.iter().any(Tensor::is_symbolic) {
        tf::init_scope(|| op.apply(inputs)).map(Some)
    } else {
        Ok(Some(traced))
    }
}

/// Keeps what was known of an output's shape, which the ops that replace it may not be able to tell.
fn with_known_sizes(output: Tensor, old: &TensorSpec) -> Result<Tensor> {
    let is_alike = output.is_symbolic() && output.dtype() == old.dtype();
    match output.shape().merge_with(old.shape()) {
        Ok(merged) if is_alike && merged != *output.shape() => tf::ensure_shape(output, merged),
        _ => Ok(output),
    }
}
