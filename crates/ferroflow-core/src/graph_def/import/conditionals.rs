//! Version 1's branches: the nodes between some `Switch`es and some `Merge`s that share a predicate.

use rustc_hash::FxHashSet;

use super::body::{Body, Needs, Port};
use super::frames::Frame;
use super::naming::Evaluated;
use super::{Scope, values};
use crate::control::{Selector, branch};
use crate::limits::Nesting;
use crate::{IntoTensor, Result, Tensors, error};

pub(super) struct Conditional {
    predicate: Port,
    /// Each `Merge`, with which of its two inputs comes from the true branch.
    merges: Vec<(usize, usize)>,
    switches: Vec<usize>,
}

/// A `Switch` that a value comes through.
struct Guard {
    switch: usize,
    predicate: Port,
    is_true: bool,
}

/// Where a predicate comes from, past the copies that each branch makes of it.
fn origin(body: &Body, mut port: Port) -> Result<Port> {
    for _ in 0..body.nodes.len() {
        if body.op(port.node) != "Identity" {
            break;
        }
        port = body.input(port.node, 0)?;
    }
    Ok(port)
}

/// The first `Switch`es on the ways back from `start`, leaping over whole branches and loops.
fn guards(body: &Body, start: Port, nesting: &Nesting) -> Result<Vec<Guard>> {
    let mut found = Vec::new();
    let mut pending = vec![start];
    let mut seen = FxHashSet::default();
    while let Some(port @ Port { node, output }) = pending.pop() {
        nesting.count(1)?;
        let needs = match body.op(node) {
            _ if !seen.insert(port) => continue,
            "Enter" => continue,
            "Switch" => {
                found.push(Guard {
                    switch: node,
                    predicate: origin(body, body.input(node, 1)?)?,
                    is_true: output == 1,
                });
                continue;
            }
            "Exit" => Frame::of_exit(body, node)?.1,
            "Merge" if body.needs(node)?.nodes().any(|input| body.op(input) == "NextIteration") => continue,
            "Merge" if body.needs(node)?.data.len() > 1 => {
                Conditional::of_one(body, node, &nesting.deeper()?)?.needs(body)?
            }
            _ => body.needs(node)?,
        };
        pending.extend(needs.data.into_iter().chain(needs.controls.into_iter().map(|node| Port { node, output: 0 })));
    }
    Ok(found)
}

impl Conditional {
    fn of_one(body: &Body, merge: usize, nesting: &Nesting) -> Result<Self> {
        let unsupported = || {
            error!(Unimplemented, "the Merge {:?} does not join two branches of one condition", body.nodes[merge].name)
        };
        let [first, second] = body.needs(merge)?.data[..] else { return Err(unsupported()) };
        let (first, second) = (guards(body, first, nesting)?, guards(body, second, nesting)?);
        let is_opposed = |a: &&Guard| second.iter().any(|b| a.predicate == b.predicate && a.is_true != b.is_true);
        let &Guard { predicate, is_true, .. } = first.iter().find(is_opposed).ok_or_else(unsupported)?;
        let switches = first
            .iter()
            .chain(&second)
            .filter(|guard| guard.predicate == predicate)
            .map(|guard| guard.switch)
            .collect();
        Ok(Self { predicate, merges: vec![(merge, usize::from(!is_true))], switches })
    }

    /// The conditional that ends in `merge` and in its siblings, and what it needs from outside.
    pub(super) fn of_merge(body: &Body, merge: usize) -> Result<(Self, Needs)> {
        let mut whole = Self::of_one(body, merge, &Nesting::default())?;
        // Only `tf.cond` is sure to name the merges of one branch alike, and they never depend on each other.
        let stem = |node: usize| {
            body.nodes[node].name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '_')
        };
        let is_sibling = |&other: &usize| {
            other != merge && body.op(other) == "Merge" && stem(other) == stem(merge) && stem(merge).contains('/')
        };
        for sibling in (0..body.nodes.len())
            .filter(is_sibling)
            .filter_map(|other| Self::of_one(body, other, &Nesting::default()).ok())
        {
            if sibling.predicate == whole.predicate {
                whole.merges.extend(sibling.merges);
                whole.switches.extend(sibling.switches);
            }
        }
        let needs = whole.needs(body)?;
        Ok((whole, needs))
    }

    fn needs(&self, body: &Body) -> Result<Needs> {
        let mut needs = Needs { data: vec![self.predicate], controls: Vec::new() };
        for &switch in &self.switches {
            needs.data.extend([body.input(switch, 0)?, body.input(switch, 1)?]);
            needs.controls.extend(body.needs(switch)?.controls);
        }
        Ok(needs)
    }

    /// Each merge's value and its `value_index`, in one branch.
    fn side(&self, outer: &Scope, is_true: bool) -> Result<Tensors> {
        let body = outer.body;
        let mut scope = outer.inner()?;
        for &node in &self.switches {
            scope.feed(Port { node, output: usize::from(is_true) }, outer.value(body.input(node, 0)?));
        }
        let mut results = Tensors::new();
        for &(merge, true_input) in &self.merges {
            let input = if is_true { true_input } else { 1 - true_input };
            results.extend([scope.fetch(body.input(merge, input)?)?, (input as i32).into_tensor()?]);
        }
        Ok(results)
    }

    pub(super) fn evaluate(&self, outer: &Scope) -> Result<Evaluated> {
        let predicate = outer.value(self.predicate)?.tensor()?;
        let choose = || branch(Selector::Truth, &predicate, &[&|| self.side(outer, true), &|| self.side(outer, false)]);
        let results = outer.within(&outer.body.nodes[self.merges[0].0].name, choose)?;
        Ok(self
            .merges
            .iter()
            .zip(results.chunks(2))
            .map(|(&(merge, _), outputs)| (merge, values(outputs.to_vec())))
            .collect())
    }
}
