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
