//! The operators that slide a window over an image. Their filters have the output channels first.

use crate::import::folded;
use crate::prelude::*;

fn padding(node: &Node) -> Result<&'static str> {
    Ok(if node.flag(0)? { "VALID" } else { "SAME" })
}

/// The steps down and across, which the options give in the other order from `field` on.
pub(crate) fn steps(node: &Node, field: usize) -> Result<[i32; 4]> {
    Ok([1, node.operator.options.get(field + 1, 1)?, node.operator.options.get(field, 1)?, 1])
}

pub(crate) fn sliding(node: &Node, name: &str) -> Result<OpBuilder> {
    Ok(op(name).attr("padding", padding(node)?).attr("strides", steps(node, 1)?))
}

/// Adds the input `bias`, if there is one, and applies the activation in an option.
pub(crate) fn finished(node: &Node, call: OpBuilder, bias: usize, activation: usize) -> Result<Tensor> {
    node.activated(activation, node.optional(bias).into_iter().fold(call.output(), tf::add))
}

pub(super) fn convolution(node: &Node) -> Result<Tensor> {
    // Left to the compiler, which keeps only the packed filter. Done now, the graph would hold a copy beside the file's.
    let filter = tf::transpose(node.input(1)?, [1, 2, 3, 0]);
    finished(
        node,
        sliding(node, "Conv2D")?.attr("dilations", steps(node, 4)?).input(node.input(0)?).input(filter),
        2,
        3,
    )
}

pub(super) fn depthwise(node: &Node) -> Result<Tensor> {
    let (x, filter) = (node.input(0)?, node.input(1)?);
    let [height, width, channels] =
        [filter.shape().dim(1)?, filter.shape().dim(2)?, x.shape().dim(3)?].map(|size| size as i64);
    let filter = folded(filter, |filter| tf::reshape(filter, [height, width, channels, -1]));
    finished(
        node,
        sliding(node, "DepthwiseConv2dNative")?.attr("dilations", steps(node, 5)?).input(x).input(filter),
        2,
        4,
    )
}

pub(super) fn transposed(node: &Node) -> Result<Tensor> {
    let filter = tf::transpose(node.input(1)?, [1, 2, 0, 3]);
    finished(
        node,
        sliding(node, "Conv2DBackpropInput")?.input(node.input(0)?).input(filter).input(node.input(2)?),
        3,
        3,
    )
}

/// The options give the steps in depth, across and down.
fn sliding_in_3d(node: &Node, name: &str) -> Result<OpBuilder> {
    let step = |field| node.operator.options.get(field, 1);
    let steps = |field| Result::<_>::Ok([1, step(field)?, step(field + 2)?, step(field + 1)?, 1]);
    Ok(op(name).attr("padding", padding(node)?).attr("strides", steps(1)?).attr("dilations", steps(5)?))
}

pub(super) fn volumetric(node: &Node) -> Result<Tensor> {
    finished(node, sliding_in_3d(node, "Conv3D")?.inputs([node.input(0)?, node.input(1)?]), 2, 4)
}

pub(super) fn transposed_volumetric(node: &Node) -> Result<Tensor> {
    let call = sliding_in_3d(node, "Conv3DBackpropInputV2")?;
    finished(node, call.inputs([node.input(0)?, node.input(1)?, node.input(2)?]), 3, 4)
}

pub(super) fn pool(node: &Node, name: &str, x: &Tensor) -> Result<Tensor> {
    sliding(node, name)?.attr("ksize", steps(node, 3)?).input(x).output()
}

pub(super) fn resize(node: &Node, name: &str, field: usize) -> Result<Tensor> {
    let call = node.call(name)?.attr("align_corners", node.flag(field)?);
    let resized = call.attr("half_pixel_centers", node.flag(field + 1)?).output()?;
    // TensorFlow interpolates any pixels to float32.
    match node.input(0)?.dtype() {
        dtype if dtype.is_integer() && resized.dtype() != dtype => tf::cast(tf::round(resized), dtype),
        dtype => tf::cast(resized, dtype),
    }
}
