//! Equal operators on equal inputs, computed once.

use std::collections::HashMap;

use crate::converter::graph::{Graph, Id, may_have_effect};

/// Sizes and axes are small. Comparing weights is left to the writer, which stores equal ones once.
const MOST_COMPARED_BYTES: usize = 256;
/// The builtins that may give something else each time.
const VARYING: [&str; 3] = ["READ_VARIABLE", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"];

pub(super) fn merge(graph: &mut Graph) {
    let mut stand_ins: Vec<Id> = (0..graph.values.len()).collect();
    let mut constants = HashMap::new();
    for (id, value) in graph.values.iter().enumerate() {
        let bytes = value.constant.as_ref().and_then(|constant| constant.as_bytes().ok());
        if let Some(bytes) = bytes.filter(|bytes| bytes.len() <= MOST_COMPARED_BYTES) {
            stand_ins[id] = *constants.entry((&value.spec, bytes)).or_insert(id);
        }
    }

    let mut seen: HashMap<_, Vec<usize>> = HashMap::new();
    for position in 0..graph.operators.len() {
        graph.operators[position].inputs.iter_mut().for_each(|input| *input = stand_ins[*input]);
        let operator = &graph.operators[position];
        if may_have_effect(operator) || VARYING.contains(&operator.name) {
            continue;
        }
        let alike = seen.entry((operator.name, operator.inputs.clone())).or_default();
        // The outputs' dtype is all that tells one cast from another.
        let dtypes = |outputs: &[Id]| Vec::from_iter(outputs.iter().map(|&output| graph.dtype(output)));
        let twin = alike.iter().map(|&earlier| &graph.operators[earlier]).find(|earlier| {
            earlier.options == operator.options && dtypes(&earlier.outputs) == dtypes(&operator.outputs)
        });
        match twin {
            Some(twin) => operator.outputs.iter().zip(&twin.outputs).for_each(|(&own, &its)| stand_ins[own] = its),
            None => alike.push(position),
        }
    }
    graph.outputs.iter_mut().for_each(|output| *output = stand_ins[*output]);
    graph.prune();
}
