//! The ops that slide a window over an image, whose channels are last by now.

use super::node::Node;
use crate::converter::graph::{Field, Options, SAME, VALID};
use crate::prelude::*;

/// Adds an option for each spatial axis from an attribute that has a value for every axis.
fn by_axis(node: &Node, options: Options, attr: &str, names: &[&'static str]) -> Result<Options> {
    let [1, values @ .., 1] = node.op.int_list(attr) else {
        return Err(error!(Unimplemented, "with {attr} over the batch or the channels"));
    };
    Ok(names.iter().zip(values).fold(options, |options, (name, &value)| options.with(name, Field::Int(value as i32))))
}

fn padding(node: &Node) -> Result<Options> {
    let padding = node.op.text("padding");
    node.require(padding != "EXPLICIT", "with explicit padding")?;
    Ok(Options::default().with("padding", Field::Case(if padding == "SAME" { SAME } else { VALID })))
}

fn strided(node: &Node) -> Result<Options> {
    by_axis(node, padding(node)?, "strides", &["stride_h", "stride_w"])
}

fn dilated(node: &Node) -> Result<Options> {
    by_axis(node, strided(node)?, "dilations", &["dilation_h", "dilation_w"])
}

pub(super) fn convolution(node: &mut Node) -> Result<Options> {
    // With a group for each channel it is a depthwise one, for which there are better kernels.
    let channels = node.graph.shape(node.inputs[0]).get(3);
    if let (Some(channels @ 2..), 1) = (channels, node.size(1, 2)?) {
        node.builtin = "DEPTHWISE_CONV_2D";
        return by_channel(node, channels, node.size(1, 3)? / channels);
    }
    node.transpose(1, &[3, 0, 1, 2])?;
    node.add_bias(node.size(1, 0)?)?;
    dilated(node)
}

pub(super) fn depthwise(node: &mut Node) -> Result<Options> {
    by_channel(node, node.size(1, 2)?, node.size(1, 3)?)
}

fn by_channel(node: &mut Node, channels: usize, multiplier: usize) -> Result<Options> {
    node.reshape(1, &[1, node.size(1, 0)?, node.size(1, 1)?, channels * multiplier])?;
    node.add_bias(channels * multiplier)?;
    Ok(dilated(node)?.with("depth_multiplier", Field::Int(multiplier as i32)))
}

pub(super) fn transposed(node: &mut Node) -> Result<Options> {
    node.require(node.op.int_list("dilations").iter().all(|&dilation| dilation == 1), "with dilation")?;
    node.require(node.graph.shape(node.inputs[0]).get(0) == Some(4), "without all four sizes of its output")?;
    let channels = node.size(1, 2)?;
    node.require(node.graph.shape(node.outputs[0]).get(3).is_none_or(|all| all == channels), "with groups")?;
    node.transpose(1, &[2, 0, 1, 3])?;
    node.add_bias(channels)?;
    strided(node)
}

/// These two builtins take TensorFlow's filters as they are.
pub(super) fn volumetric(node: &mut Node) -> Result<Options> {
    let (wide_side, channels) = match node.builtin {
        "CONV_3D" => (node.inputs[0], node.size(1, 4)?),
        _ => (node.outputs[0], node.size(1, 3)?),
    };
    let own = node.size(1, 3)?;
    node.require(node.graph.shape(wide_side).get(4).is_none_or(|all| all == own), "with groups")?;
    node.add_bias(channels)?;
    let options = by_axis(node, padding(node)?, "strides", &["stride_d", "stride_h", "stride_w"])?;
    by_axis(node, options, "dilations", &["dilation_d", "dilation_h", "dilation_w"])
}

pub(super) fn pool(node: &mut Node) -> Result<Options> {
    by_axis(node, strided(node)?, "ksize", &["filter_h", "filter_w"])
}

pub(super) fn resize(node: &mut Node) -> Result<Options> {
    node.copied(&[("align_corners", "align_corners"), ("half_pixel_centers", "half_pixel_centers")])
}

/// Moving blocks between space and the batch.
pub(super) fn blocks(node: &mut Node) -> Result<Options> {
    let spatial_axes = node.size(1, 0)?;
    let fits = node.graph.shape(node.inputs[0]).rank() == Some(spatial_axes + 2);
    node.require(fits, "without a block size for each axis between the batch and the channels")?;
    Ok(Options::default())
}
