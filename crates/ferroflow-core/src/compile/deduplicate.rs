//! Computing each value once.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::simplify::redirect;
use super::step::varying_value;
use crate::TensorSpec;
use crate::graph::{Edge, Node, Program};

/// Larger constants are not worth hashing.
const LONGEST_CONSTANT: usize = 256;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Constant(TensorSpec, SmallVec<[u8; 16]>),
    Varying(usize),
    Call(&'static str, SmallVec<[Edge; 3]>),
}

fn key(node: &Node) -> Option<Key> {
    if let Some(varying) = varying_value(node) {
        return Some(Key::Varying(varying));
    }
    match node.constant() {
        Some(value) => {
            let bytes = value.as_bytes().ok().filter(|bytes| bytes.len() <= LONGEST_CONSTANT)?;
            Some(Key::Constant(value.spec().clone(), bytes.into()))
        }
        None => {
            (node.op.def.is_pure() && !node.inputs.is_empty()).then(|| Key::Call(node.op.name(), node.inputs.clone()))
        }
    }
}

pub(super) fn merge_equal_nodes(program: &mut Program) {
    let mut seen = FxHashMap::<Key, SmallVec<[usize; 2]>>::default();
    // The latest read of each variable since it may last have been written.
    let mut reads = FxHashMap::<Edge, usize>::default();
    // Nothing is known of a dead node's sizes, so it cannot stand for a live one.
    let live = program.live_nodes();
    redirect(program, |nodes, index| {
        let node = live[index].then(|| &nodes[index])?;
        let is_known = |edge: &Edge| nodes[edge.node].constant().is_some();
        if node.op.def.has_effect() {
            let mut handles =
                node.inputs.iter().filter(|edge| nodes[edge.node].outputs[edge.output].dtype == crate::DType::Resource);
            if node.op.functions().next().is_some() || !handles.all(is_known) {
                reads.clear();
            }
            node.inputs.iter().for_each(|edge| _ = reads.remove(edge));
        } else if node.op.name() == "ReadVariableOp" && is_known(&node.inputs[0]) {
            return Some(vec![Edge::first(*reads.entry(node.inputs[0]).or_insert(index))]);
        }
        let candidates = seen.entry(key(node)?).or_default();
        let twin =
            candidates.iter().copied().find(|&other| node.inputs.is_empty() || nodes[other].op.attrs == node.op.attrs);
        if twin.is_none() {
            candidates.push(index);
        }
        twin.map(|twin| (0..node.outputs.len()).map(|output| Edge { node: twin, output }).collect())
    });
}
