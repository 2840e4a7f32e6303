//! Finding every op that a run would need and that is not supported, before the first of them fails.

use std::collections::BTreeSet;

use ferroflow_formats::proto::NodeDef;
use rustc_hash::FxHashSet;

use super::Importer;
use super::body::{Body, Port};
use super::calls::functions_in;

impl Importer {
    /// The unsupported ops among `nodes` and the functions that they call.
    pub fn unsupported_among<'a>(&'a self, nodes: impl IntoIterator<Item = &'a NodeDef>) -> BTreeSet<String> {
        let mut pending = Vec::from_iter(nodes);
        let mut seen = FxHashSet::default();
        let mut unsupported = BTreeSet::new();
        while let Some(node) = pending.pop() {
            if !self.supports(&node.op) {
                unsupported.insert(node.op.clone());
            }
            unsupported.extend(self.unsupported_inside(node));
            let called = node.attr.keys().flat_map(|attr| functions_in(node, attr)).chain([&*node.op]);
            let unseen = called.filter(|name| seen.insert(*name)).filter_map(|name| self.function(name).ok());
            pending.extend(unseen.flat_map(|function| &function.node_def));
        }
        unsupported
    }
}

impl<'a> Body<'a> {
    /// The nodes that `wanted` depend on, short of the ports that are fed.
    pub fn ancestors(&self, wanted: &[Port], fed: &[Port]) -> Vec<&'a NodeDef> {
        let mut pending = wanted.to_vec();
        let mut seen = FxHashSet::default();
        while let Some(port) = pending.pop() {
            if !fed.contains(&port) && seen.insert(port.node) {
                let needs = self.needs(port.node).unwrap_or_default();
                pending.extend(
                    needs.data.into_iter().chain(needs.controls.into_iter().map(|node| Port { node, output: 0 })),
                );
            }
        }
        seen.into_iter().filter_map(|node| self.nodes.get(node)).collect()
    }
}
