//! Evaluating nodes on demand, each once.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Body, Needs, Port};
use super::conditionals::Conditional;
use super::frames::Frame;
use super::lowering::unsupported;
use super::naming::Anchors;
use super::{Lazy, Value};
use crate::limits::Nesting;
use crate::{Result, Tensor, error};

/// The nodes of a body that have been evaluated in one call, branch or iteration.
pub struct Scope<'a> {
    pub(super) body: &'a Body<'a>,
    /// The scope of the same body that a branch or loop stands in.
    parent: Option<&'a Scope<'a>>,
    pub(super) nesting: Nesting,
    fed: FxHashMap<Port, Lazy>,
    fed_nodes: FxHashSet<usize>,
    pub(super) done: FxHashMap<usize, Result<Vec<Lazy>>>,
    /// Present where every node is to have a counterpart of its name in the graph.
    pub(super) anchors: Option<Anchors>,
}

/// What is evaluated as one.
enum Unit {
    Node,
    Conditional(Conditional),
    Loop(Frame),
}

impl<'a> Scope<'a> {
    /// A scope in which nothing has been evaluated.
    pub fn new(body: &'a Body<'a>) -> Self {
        Self {
            body,
            parent: None,
            nesting: Nesting::default(),
            fed: FxHashMap::default(),
            fed_nodes: FxHashSet::default(),
            done: FxHashMap::default(),
            anchors: None,
        }
    }

    /// A scope for a function that is called from `caller`.
    pub(super) fn below(body: &'a Body<'a>, caller: &Nesting) -> Result<Self> {
        Ok(Self { nesting: caller.deeper()?, ..Self::new(body) })
    }

    /// A scope for a branch or a loop's body, which sees what this one has.
    pub(super) fn inner(&'a self) -> Result<Self> {
        Ok(Self { parent: Some(self), ..Self::below(self.body, &self.nesting)? })
    }

    /// Gives a port its value, so that its node need not run.
    pub fn feed(&mut self, port: Port, value: Lazy) {
        self.fed.insert(port, value);
        self.fed_nodes.insert(port.node);
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    /// The value of a port that was fed, or whose node has been evaluated. What failed outside a branch or loop may
    /// belong inside it, and so does not count there.
    pub(super) fn known(&self, port: Port) -> Option<Lazy> {
        self.chain().find_map(|scope| {
            let of_node = |outputs: &Result<Vec<Lazy>>| {
                let missing = || match self.body.op(port.node) {
                    op if !self.body.importer.supports(op) => Err(unsupported(op)),
                    op => Err(error!(DataLoss, "a {op} node has no output {}", port.output)),
                };
                outputs.as_ref().map_err(Clone::clone)?.get(port.output).cloned().unwrap_or_else(missing)
            };
            let done =
                || scope.done.get(&port.node).map(of_node).filter(|value| value.is_ok() || std::ptr::eq(scope, self));
            scope.fed.get(&port).cloned().or_else(done)
        })
    }

    pub(super) fn value(&self, port: Port) -> Lazy {
        self.known(port).unwrap_or_else(|| Err(error!(InvalidArgument, "the graph has a cycle")))
    }

    /// Whether a node has run well, once that is known. One that was fed counts as having run.
    fn outcome(&self, node: usize) -> Option<Result<()>> {
        self.chain().find_map(|scope| match scope.done.get(&node) {
            Some(Err(_)) if !std::ptr::eq(scope, self) => None,
            Some(outputs) => Some(outputs.as_ref().map(drop).map_err(Clone::clone)),
            None => scope.fed_nodes.contains(&node).then_some(Ok(())),
        })
    }

    /// A port's value, after evaluating what it needs.
    pub fn fetch(&mut self, port: Port) -> Result<Tensor> {
        self.fetch_lazy(port)?.tensor()
    }

    pub(super) fn fetch_lazy(&mut self, port: Port) -> Lazy {
        if self.known(port).is_none() {
            self.evaluate(port.node);
        }
        self.value(port)
    }

    /// Evaluates a node for its effects.
    pub fn run(&mut self, node: usize) -> Result<()> {
        if self.outcome(node).is_none() {
            self.evaluate(node);
        }
        self.outcome(node).unwrap_or(Ok(()))
    }

    fn unit(&self, node: usize) -> Result<(Unit, Needs)> {
        Ok(match self.body.op(node) {
            "Exit" => Frame::of_exit(self.body, node).map(|(frame, needs)| (Unit::Loop(frame), needs))?,
            "Merge" if self.body.needs(node)?.data.len() > 1 => Conditional::of_merge(self.body, node)
                .map(|(conditional, needs)| (Unit::Conditional(conditional), needs))?,
            _ => (Unit::Node, self.body.needs(node)?),
        })
    }

    /// Evaluates what `wanted` needs, depth first and without recursion, and then the node itself.
    fn evaluate(&mut self, wanted: usize) {
        let mut pending = vec![(wanted, None)];
        let mut started = FxHashSet::default();
        while let Some((node, unit)) = pending.pop() {
            match unit {
                _ if self.done.contains_key(&node) => {}
                None if started.insert(node) => {
                    let unit = self.unit(node);
                    let needs = unit.as_ref().map(|(_, needs)| needs.clone()).unwrap_or_default();
                    pending.push((node, Some(unit)));
                    let data = needs.data.iter().filter(|&&port| self.known(port).is_none()).map(|port| port.node);
                    let controls = needs.controls.iter().copied().filter(|&node| self.outcome(node).is_none());
                    pending.extend(controls.chain(data).rev().map(|node| (node, None)));
                }
                None => {}
                Some(unit) => {
                    let outcome = unit.and_then(|(unit, needs)| self.finish(node, &unit, &needs));
                    self.done
                        .entry(node)
                        .or_insert(outcome.and(Err(error!(DataLoss, "a frame of the graph is malformed"))));
                }
            }
        }
    }

    fn finish(&mut self, node: usize, unit: &Unit, needs: &Needs) -> Result<()> {
        // A function's nodes were counted when it was called, but a frame's are known only as they are reached.
        self.parent.map_or(Ok(()), |_| self.nesting.count(1))?;
        needs.controls.iter().try_for_each(|&control| self.outcome(control).unwrap_or(Ok(())))?;
        self.anchored(node, needs, |scope| match unit {
            Unit::Conditional(conditional) => conditional.evaluate(scope),
            Unit::Loop(frame) => frame.evaluate(scope),
            Unit::Node => {
                let inputs: Vec<Result<Value>> = needs.data.iter().map(|&port| scope.value(port)).collect();
                let def =
                    scope.body.nodes.get(node).ok_or_else(|| error!(InvalidArgument, "an argument was not given"))?;
                Ok(vec![(node, scope.lower(def, &inputs)?)])
            }
        })
    }
}
