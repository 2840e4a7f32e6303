//! Rewrites that make a specialised program cheaper to run. Its gradients no longer matter at this point.

mod deduplicate;
mod simplify;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Edge, Node, Program};

pub(super) fn optimize(program: &mut Program) {
    simplify::bypass_no_ops(program);
    deduplicate::merge_equal_nodes(program);
}

/// Visits the nodes in order. `replace` may name, for each output of one, an earlier edge that later nodes are to read
/// instead; a node that nothing reads any more is dead.
fn redirect(program: &mut Program, mut replace: impl FnMut(&[Arc<Node>], usize) -> Option<Vec<Edge>>) {
    let mut replacements = FxHashMap::<Edge, Edge>::default();
    for index in 0..program.nodes.len() {
        for edge in &mut Arc::make_mut(&mut program.nodes[index]).inputs {
            *edge = replacements.get(edge).copied().unwrap_or(*edge);
        }
        let edges = replace(&program.nodes, index).into_iter().flatten().enumerate();
        replacements.extend(edges.map(|(output, edge)| (Edge { node: index, output }, edge)));
    }
    for edge in &mut program.outputs {
        *edge = replacements.get(edge).copied().unwrap_or(*edge);
    }
}
