//! Telling whether two traces compute the same.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::ConcreteFunction;
use crate::graph::Edge;
use crate::{AttrValue, ByteString, Tensor};

impl ConcreteFunction {
    /// A hash of how the outputs follow from the inputs. Names, `Identity` ops and unused nodes do not count, and
    /// variables count by their identity.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u64 {
        let program = &self.traced.program;
        let mut of_nodes: Vec<u64> = Vec::with_capacity(program.nodes.len());
        let of_edge = |of_nodes: &[u64], edge: &Edge| match program.inputs.iter().position(|input| input == edge) {
            Some(position) => position as u64,
            None => of_nodes[edge.node].wrapping_add(edge.output as u64),
        };
        for node in &program.nodes {
            let inputs: Vec<_> = node.inputs.iter().map(|edge| of_edge(&of_nodes, edge)).collect();
            let mut hasher = DefaultHasher::new();
            (node.op.name(), &inputs).hash(&mut hasher);
            for (name, value) in &node.op.attrs {
                name.hash(&mut hasher);
                hash_attr(value, &mut hasher);
            }
            of_nodes.push(if node.op.name() == "Identity" { inputs[0] } else { hasher.finish() });
        }
        let mut hasher = DefaultHasher::new();
        program.outputs.iter().for_each(|edge| of_edge(&of_nodes, edge).hash(&mut hasher));
        hasher.finish()
    }
}

fn hash_attr(value: &AttrValue, hasher: &mut DefaultHasher) {
    match value {
        AttrValue::Tensor(tensor) => hash_tensor(tensor, hasher),
        AttrValue::Tensors(tensors) => tensors.iter().for_each(|tensor| hash_tensor(tensor, hasher)),
        AttrValue::Func(function) => function.fingerprint().hash(hasher),
        AttrValue::Funcs(functions) => functions.iter().for_each(|function| function.fingerprint().hash(hasher)),
        plain => format!("{plain:?}").hash(hasher),
    }
}

fn hash_tensor(tensor: &Tensor, hasher: &mut DefaultHasher) {
    tensor.spec().hash(hasher);
    match (tensor.as_bytes(), tensor.as_slice::<ByteString>()) {
        (Ok(bytes), _) => bytes.hash(hasher),
        (_, Ok(strings)) => strings.hash(hasher),
        _ => tensor.id().hash(hasher),
    }
}
