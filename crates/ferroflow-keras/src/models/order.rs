//! Keras's order of a functional model's layers, which its files and its lists of weights depend on.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::functional::Node;
use crate::AnyLayer;

/// Farthest from the outputs first, and among equals those first that a walk back from the outputs meets first.
pub(super) fn layer_order(nodes: &[Node]) -> Vec<AnyLayer> {
    let mut depths = vec![0; nodes.len()];
    let mut ranks = FxHashMap::<usize, (usize, usize, &AnyLayer)>::default();
    for (index, node) in nodes.iter().enumerate().rev() {
        let layer = &node.action.layer;
        let (depth, discovered, _) = ranks.entry(layer.address()).or_insert((0, node.discovered, layer));
        (*depth, *discovered) = (depths[index].max(*depth), node.discovered.min(*discovered));
        node.parents().for_each(|parent| depths[parent] = depths[parent].max(*depth + 1));
    }
    let mut ranked: Vec<_> = ranks.into_values().collect();
    ranked.sort_by_key(|&(depth, discovered, layer)| (Reverse(depth), discovered, layer.name()));
    ranked.into_iter().map(|(.., layer)| layer.clone()).collect()
}
