//! Bypassing nodes that hand their input on unchanged.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::facts::Facts;
use crate::graph::{Edge, Node, Program};

/// Ops that change nothing when their output has their first input's shape and dtype.
const NO_OPS_AT_SAME_SPEC: &[&str] = &[
    "BroadcastTo",
    "Cast",
    "EnsureShape",
    "Max",
    "Mean",
    "Min",
    "Pad",
    "PadV2",
    "Reshape",
    "Slice",
    "Squeeze",
    "Sum",
    "Tile",
];

/// Goes through the nodes in order, and points the users of each at the edges that `replace` gives in place of its outputs.
pub(super) fn redirect(program: &mut Program, mut replace: impl FnMut(&mut [Arc<Node>], usize) -> Option<Vec<Edge>>) {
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

pub(super) fn bypass_no_ops(program: &mut Program, facts: &Facts) {
    redirect(program, |nodes, index| {
        if matches!(nodes[index].op.name(), "Identity" | "IdentityN" | "StopGradient") {
            return Some(nodes[index].inputs.to_vec());
        }
        if !facts.is_checked(index) {
            return None;
        }
        skip_inner_reshape(nodes, index, facts);
        let (source, own) = (unchanged_source(nodes, index, facts)?, Edge::first(index));
        let has_same_dtype = nodes[source.node].outputs[source.output].dtype == nodes[index].outputs[0].dtype;
        (has_same_dtype && facts.sizes(source)? == facts.sizes(own)?).then(|| vec![source])
    });
}

fn skip_inner_reshape(nodes: &mut [Arc<Node>], index: usize, facts: &Facts) {
    let is_reshape = |node: usize| nodes[node].op.name() == "Reshape" && facts.is_checked(node);
    if is_reshape(index) && is_reshape(nodes[index].inputs[0].node) {
        let source = nodes[nodes[index].inputs[0].node].inputs[0];
        Arc::make_mut(&mut nodes[index]).inputs[0] = source;
    }
}

/// The edge that a node's output equals, provided that the two have one shape and dtype.
fn unchanged_source(nodes: &[Arc<Node>], index: usize, facts: &Facts) -> Option<Edge> {
    let node = &nodes[index];
    let constant = |edge: Edge| nodes[edge.node].constant();
    let is_one =
        |edge: Edge| constant(edge).is_some_and(|factor| factor.item::<f32>().is_ok_and(|factor| factor == 1.));
    match (node.op.name(), &node.inputs[..]) {
        ("Mul" | "RealDiv", &[x, factor]) if is_one(factor) => Some(x),
        ("Mul", &[factor, x]) if is_one(factor) => Some(x),
        ("Transpose", &[transposed, outer]) => {
            let inner = &nodes[transposed.node];
            (inner.op.name() == "Transpose" && facts.is_checked(transposed.node)).then_some(())?;
            let (first, second) = (constant(inner.inputs[1])?.ints(), constant(outer)?.ints());
            let rank = first.len() as i64;
            let both = second.iter().map(|&axis| first[axis.rem_euclid(rank) as usize].rem_euclid(rank));
            both.eq(0..rank).then_some(inner.inputs[0])
        }
        (name, &[x, ..]) if NO_OPS_AT_SAME_SPEC.contains(&name) => Some(x),
        _ => None,
    }
}
