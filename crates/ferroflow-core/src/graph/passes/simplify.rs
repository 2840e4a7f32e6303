//! Bypassing nodes that hand their input on unchanged.

use super::redirect;
use crate::graph::Program;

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

pub(super) fn bypass_no_ops(program: &mut Program) {
    redirect(program, |nodes, index| {
        if let ("Reshape", Some(inner)) =
            (nodes[index].op.name(), nodes[index].inputs.first().map(|edge| &nodes[edge.node]))
            && inner.op.name() == "Reshape"
            && inner.is_checked
        {
            let source = inner.inputs[0];
            std::sync::Arc::make_mut(&mut nodes[index]).inputs[0] = source;
        }
        let node = &nodes[index];
        let source = node.inputs.first()?;
        match node.op.name() {
            "Identity" | "IdentityN" | "StopGradient" => Some(node.inputs.to_vec()),
            name if node.is_checked && NO_OPS_AT_SAME_SPEC.contains(&name) => {
                (node.outputs[0] == nodes[source.node].outputs[source.output]).then(|| vec![*source])
            }
            _ => None,
        }
    });
}
