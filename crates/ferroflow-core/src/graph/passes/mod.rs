//! Rewrites of a program whose shapes are known. They run once for each plan, and nothing differentiates their result.

mod attention;
mod chains;
mod deduplicate;
mod gelu;
mod lower;
mod lstm;
mod products;
mod rewriter;
mod simplify;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Edge, Node, Program};
use crate::Result;

pub(super) fn optimize(mut program: Program) -> Result<Program> {
    for pass in [lower::to_fewer_ops, products::fuse, chains::fuse] {
        simplify::bypass_no_ops(&mut program);
        deduplicate::merge_equal_nodes(&mut program);
        program = rewriter::rewrite(&program, pass)?;
    }
    simplify::bypass_no_ops(&mut program);
    Ok(program)
}

/// Goes through the nodes in order, and points the users of each at the edges that `replace` gives in place of its outputs.
fn redirect(program: &mut Program, mut replace: impl FnMut(&mut [Arc<Node>], usize) -> Option<Vec<Edge>>) {
    let mut replacements = FxHashMap::<Edge, Edge>::default();
    for index in 0..program.nodes.len() {
        if program.nodes[index].inputs.iter().any(|edge| replacements.contains_key(edge)) {
            for edge in &mut Arc::make_mut(&mut program.nodes[index]).inputs {
                *edge = replacements.get(edge).copied().unwrap_or(*edge);
            }
        }
        let edges = replace(&mut program.nodes, index).into_iter().flatten().enumerate();
        replacements.extend(edges.map(|(output, edge)| (Edge { node: index, output }, edge)));
    }
    for edge in &mut program.outputs {
        *edge = replacements.get(edge).copied().unwrap_or(*edge);
    }
}
