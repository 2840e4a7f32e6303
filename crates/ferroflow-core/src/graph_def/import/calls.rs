//! The ops that call functions of the file's library, which are inlined.

use ferroflow_formats::proto::{AttrKind, NodeDef};

use super::body::{Body, Port};
use super::{Importer, Lazy, Scope, tensors, values};
use crate::control::{Branch, Selector, branch, repeat};
use crate::limits::Nesting;
use crate::{Result, Tensor, Tensors, ensure, error};

impl Importer {
    /// Evaluates a function's effects and results.
    pub(super) fn call_lazily(&self, name: &str, arguments: &[Lazy], caller: &Nesting) -> Result<Vec<Lazy>> {
        let function = self.function(name)?;
        let signature =
            function.signature.as_ref().ok_or_else(|| error!(DataLoss, "the function {name:?} has no signature"))?;
        let wanted = signature.input_arg.len();
        let given = arguments.len();
        ensure!(wanted == given, "the function {name:?} takes {wanted} arguments, not {given}");
        caller.count(1 + function.node_def.len())?;
        let body = Body::new(self, &function.node_def, &signature.input_arg);
        let mut scope = Scope::below(&body, caller)?;
        for (argument, node) in arguments.iter().zip(body.nodes.len()..) {
            scope.feed(Port { node, output: 0 }, argument.clone());
        }
        let result = |output: &String| {
            scope.fetch_lazy(body.port(
                function.ret.get(output).ok_or_else(|| error!(DataLoss, "{name:?} does not return {output:?}"))?,
            )?)
        };
        let results = signature.output_arg.iter().map(|output| &output.name).map(result).collect();
        function.control_ret.values().try_for_each(|effect| scope.run(body.node_named(effect)?))?;
        Ok(results)
    }

    /// Dispatches the ops of a function of the library on `arguments`.
    pub fn call(&self, name: &str, arguments: &[Tensor], caller: &Nesting) -> Result<Tensors> {
        tensors(&self.call_lazily(name, &values(arguments.to_vec()), caller)?).map(Tensors::from)
    }

    /// Dispatches a node that is no part of the graph on `inputs`, whatever inputs it names.
    pub fn apply(&self, node: &NodeDef, inputs: &[Tensor], caller: &Nesting) -> Result<Tensors> {
        let body = Body::new(self, &[], &[]);
        let outputs = Scope::below(&body, caller)?.lower(node, &values(inputs.to_vec()))?;
        tensors(&outputs).map(Tensors::from)
    }
}

/// The names of the functions in an attribute.
pub(super) fn functions_in<'a>(node: &'a NodeDef, attr: &str) -> Vec<&'a str> {
    match node.attr.get(attr).and_then(|attr| attr.value.as_ref()) {
        Some(AttrKind::Func(function)) => vec![&function.name],
        Some(AttrKind::List(list)) => list.func.iter().map(|function| &*function.name).collect(),
        _ => Vec::new(),
    }
}

fn function_in<'a>(node: &'a NodeDef, attr: &str) -> Result<&'a str> {
    functions_in(node, attr).pop().ok_or_else(|| error!(DataLoss, "attribute {attr} names no function"))
}

impl Scope<'_> {
    pub(super) fn partitioned_call(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        self.body.importer.call_lazily(function_in(node, "f")?, inputs, &self.nesting)
    }

    pub(super) fn selection(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let (selector, arguments) = inputs.split_first().ok_or_else(|| error!(DataLoss, "a branch has no inputs"))?;
        let (how, names) = match node.op.ends_with("If") {
            true => (Selector::Truth, vec![function_in(node, "then_branch")?, function_in(node, "else_branch")?]),
            false => (Selector::Index, functions_in(node, "branches")),
        };
        let call =
            |name| move || tensors(&self.body.importer.call_lazily(name, arguments, &self.nesting)?).map(Tensors::from);
        let calls: Vec<_> = names.into_iter().map(call).collect();
        branch(how, &selector.clone()?.tensor()?, &calls.iter().map(|call| call as Branch).collect::<Vec<_>>())
            .map(values)
    }

    pub(super) fn repetition(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let call = |attr, state: &[Tensor]| self.body.importer.call(function_in(node, attr)?, state, &self.nesting);
        let condition = |state: &Tensors| call("cond", state)?.single().cloned();
        repeat(&condition, &|state| call("body", &state), tensors(inputs)?.into()).map(values)
    }
}
