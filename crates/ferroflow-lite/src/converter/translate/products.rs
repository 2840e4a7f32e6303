//! Products of matrices.

use super::node::Node;
use crate::converter::graph::{Field, Options};
use crate::prelude::*;

const MOST_BATCHED_AXES: usize = 5;
const MOST_DENSE_AXES: usize = 6;

/// A product with a constant matrix is `FULLY_CONNECTED`, whose weights have a row for each output. `flags` are the
/// attributes that say which operands are transposed.
pub(super) fn product(node: &mut Node, flags: [&str; 2]) -> Result<Options> {
    let [is_left_transposed, is_right_transposed] = flags.map(|flag| node.op.flag(flag));
    let [left, right] = [0, 1].map(|input| node.graph.shape(node.inputs[input]).rank());
    let are_floats = node.graph.is_float(node.inputs[1]) && node.graph.is_float(node.outputs[0]);
    node.require(are_floats, "on mixed dtypes")?;
    if is_left_transposed || right != Some(2) || node.graph.constant(node.inputs[1]).is_none() {
        node.require(left.max(right) <= Some(MOST_BATCHED_AXES), format_args!("on over {MOST_BATCHED_AXES} axes"))?;
        return node.copied(&[("adj_x", flags[0]), ("adj_y", flags[1])]);
    }
    node.require(left <= Some(MOST_DENSE_AXES), format_args!("on over {MOST_DENSE_AXES} axes"))?;
    if !is_right_transposed {
        node.transpose(1, &[1, 0])?;
    }
    node.builtin = "FULLY_CONNECTED";
    node.add_bias(node.size(1, 0)?)?;
    Ok(Options::default().with("keep_num_dims", Field::Flag(left != Some(2))))
}
