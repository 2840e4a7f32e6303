//! Version 1's loops: `Enter`, `Merge`, `Switch`, `NextIteration` and `Exit` around a `LoopCond`.

use super::body::{Body, Needs, Port};
use super::naming::Evaluated;
use super::{Lazy, Scope, Value, attr, values};
use crate::control::repeat;
use crate::{ByteString, Result, Tensor, Tensors, bail, error};

pub(super) struct Frame {
    condition: Port,
    variables: Vec<LoopVariable>,
    /// Every `Enter`, with what enters through it.
    entries: Vec<(usize, Port)>,
}

struct LoopVariable {
    first: Port,
    merge: usize,
    switch: Option<usize>,
    next: usize,
}

impl Frame {
    /// The loop that ends in `exit`, and what it needs from outside.
    pub(super) fn of_exit(body: &Body, exit: usize) -> Result<(Self, Needs)> {
        let switch = body.input(exit, 0)?.node;
        let (loop_cond, merge) = (body.input(switch, 1)?.node, body.input(switch, 0)?.node);
        let frame_of = |enter: usize| {
            attr::<ByteString>(body.nodes.get(enter).filter(|_| body.op(enter) == "Enter")?, "frame_name")
        };
        let name = body
            .needs(merge)?
            .nodes()
            .find_map(frame_of)
            .ok_or_else(|| error!(DataLoss, "an Exit belongs to no loop"))?;
        let of_type = |op: &'static str| (0..body.nodes.len()).filter(move |&node| body.op(node) == op);
        let enters = of_type("Enter").filter(|&enter| frame_of(enter).as_ref() == Some(&name));
        let entries = enters.map(|enter| Ok((enter, body.input(enter, 0)?))).collect::<Result<Vec<_>>>()?;

        let mut variables = Vec::new();
        for merge in of_type("Merge") {
            let inputs = body.needs(merge)?.data;
            let Some(&(_, first)) = entries.iter().find(|(enter, _)| inputs.iter().any(|input| input.node == *enter))
            else {
                continue;
            };
            let Some(next) = inputs.iter().find(|input| body.op(input.node) == "NextIteration") else { continue };
            let takes = |switch, index, node| body.input(switch, index).is_ok_and(|input| input.node == node);
            let switch = of_type("Switch").find(|&switch| takes(switch, 0, merge) && takes(switch, 1, loop_cond));
            variables.push(LoopVariable { first, merge, switch, next: next.node });
        }
        let mut needs = Needs::default();
        for &(enter, port) in &entries {
            needs.data.push(port);
            needs.controls.extend(body.needs(enter)?.controls);
        }
        Ok((Self { condition: body.input(loop_cond, 0)?, variables, entries }, needs))
    }

    /// The scope of one iteration.
    fn iteration<'a>(&self, outer: &'a Scope<'a>, state: &[Tensor]) -> Result<Scope<'a>> {
        let mut scope = outer.inner()?;
        self.entries.iter().for_each(|&(node, port)| scope.feed(Port { node, output: 0 }, outer.value(port)));
        for (variable, value) in self.variables.iter().zip(state) {
            let value: Lazy = Ok(Value::Tensor(value.clone()));
            variable.switch.iter().for_each(|&node| scope.feed(Port { node, output: 1 }, value.clone()));
            scope.feed(Port { node: variable.merge, output: 0 }, value);
        }
        Ok(scope)
    }

    pub(super) fn evaluate(&self, outer: &Scope) -> Result<Evaluated> {
        if self.variables.is_empty() {
            bail!("a loop has no variables");
        }
        let first =
            self.variables.iter().map(|variable| outer.value(variable.first)?.tensor()).collect::<Result<Tensors>>()?;
        let condition = |state: &Tensors| self.iteration(outer, state)?.fetch(self.condition);
        let step = |state: Tensors| {
            let mut scope = self.iteration(outer, &state)?;
            self.variables.iter().map(|variable| scope.fetch(Port { node: variable.next, output: 0 })).collect()
        };
        let body = outer.body;
        let last = outer.within(&body.nodes[self.variables[0].merge].name, || repeat(&condition, &step, first))?;
        let exit = |node: usize| {
            let switch = body.input(node, 0).ok().filter(|_| body.op(node) == "Exit")?.node;
            let position = self.variables.iter().position(|variable| variable.switch == Some(switch))?;
            Some((node, values([last[position].clone()])))
        };
        Ok((0..body.nodes.len()).filter_map(exit).collect())
    }
}
