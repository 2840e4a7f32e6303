//! Padding and dilation become attributes of a convolution, where TensorFlow copies the input for them.
//!
//! A convolution over one axis is one over images of a single line, with reshapes around it.

use ferroflow_ir::Size;

use super::{Fusion, require_private};
use crate::compile::analysis::Analysis;
use crate::compile::pattern::{Match, Pattern, any, call, reshaped};
use crate::compile::report::{Attempt, require};
use crate::compile::rewriter::Rewriter;
use crate::dispatch::{Op, OpBuilder};
use crate::graph::Edge;
use crate::{DType, Tensor, op};

const ODD_PADDING: &str = "its padding is not a fixed count of zeros around the lines and columns";

pub(super) fn fusions() -> Vec<Fusion> {
    let (x, filter) = (&any("x"), &any("filter"));
    let either = |ops: [&'static str; 2], inputs: &[&Pattern; 2]| call(ops[0], *inputs) | call(ops[1], *inputs);
    let convolution =
        |input: &Pattern| either(["Conv2D", "DepthwiseConv2dNative"], &[input, filter]).named("convolution");
    let pad = call("Pad", [x, &any("paddings")]).named("padded");
    let padded = reshaped(pad.clone());

    let by_filter =
        either(["Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter"], &[&padded, &any("filter_sizes")]);
    let by_input =
        either(["Conv2DBackpropInput", "DepthwiseConv2dNativeBackpropInput"], &[&any("input_sizes"), filter]);
    let cropped = call("Slice", [&reshaped(by_input.named("convolution")).named("whole"), &any("begin")]);

    let batched = call("SpaceToBatchND", [&(pad | x), &any("block"), &any("block_paddings")]).named("batched");
    let convolved = reshaped(convolution(&reshaped(batched))).named("convolved");
    let dilated = call("BatchToSpaceND", [&convolved, &any("block"), &any("crops")]);
    vec![
        Fusion { pattern: convolution(&padded) | by_filter.named("convolution"), rewrite: with_padding },
        Fusion { pattern: cropped, rewrite: cropped_gradient },
        Fusion { pattern: dilated, rewrite: with_dilation },
    ]
}

/// The zeros before and after each axis of NHWC images.
type Padding = [i64; 8];

/// The sizes of images, or those of sequences as images of one line.
fn as_images(sizes: &[Size]) -> Attempt<[Size; 4]> {
    match *sizes {
        [batch, length, channels] => Ok([batch, Size::ONE, length, channels]),
        [batch, height, width, channels] => Ok([batch, height, width, channels]),
        _ => Err("it is not over one or two axes".into()),
    }
}

/// From the pairs of all the axes of images or sequences.
fn padding_of(pairs: &[i64]) -> Attempt<Padding> {
    match *pairs {
        [0, 0, before, after, 0, 0] => Ok([0, 0, 0, 0, before, after, 0, 0]),
        [0, 0, top, bottom, left, right, 0, 0] => Ok([0, 0, top, bottom, left, right, 0, 0]),
        _ => Err(ODD_PADDING.into()),
    }
}

/// That of the `Pad` in a match, if it has one.
fn outer_padding(old: &Analysis, found: &Match) -> Attempt<Padding> {
    found.get("paddings").map_or(Ok([0; 8]), |pairs| padding_of(&old.ints(pairs).ok_or(ODD_PADDING)?))
}

/// The start of a call that is like `convolution`, with more padding.
fn padded_call(convolution: &Op, paddings: &[Padding]) -> Attempt<OpBuilder> {
    require(convolution.text("padding") != "SAME" && convolution.text("data_format") == "NHWC", ODD_PADDING)?;
    let own = convolution.int_list("explicit_paddings");
    let total =
        |at: usize| paddings.iter().map(|padding| padding[at]).chain(own.get(at).copied()).fold(0, i64::saturating_add);
    let amounts = Vec::from_iter((0..8).map(total));
    Ok(op(convolution.name()).attrs_of(convolution).attr("padding", "EXPLICIT").attr("explicit_paddings", amounts))
}

/// Refuses a reshape that does more than to make sequences images.
fn require_same_images(old: &Analysis, outer: Edge, images: Edge) -> Attempt<()> {
    require(as_images(old.sizes(outer))? == old.sizes(images), "a reshape moves its axes")
}

fn unpadded_images(rewriter: &Rewriter, found: &Match) -> Attempt<Tensor> {
    Ok(rewriter.reshape(rewriter.value(found["x"]), &as_images(rewriter.old.sizes(found["x"]))?)?)
}

fn with_padding(rewriter: &mut Rewriter, found: &Match) -> Attempt<Tensor> {
    let (old, node) = (rewriter.old, rewriter.old.node(found.root.node));
    require_same_images(old, found["padded"], node.inputs[0])?;
    let call = padded_call(&node.op, &[outer_padding(old, found)?])?;
    Ok(call.input(unpadded_images(rewriter, found)?).inputs(rewriter.values(&node.inputs[1..])).output()?)
}

/// The gradient of a padded input, without the part for the padding.
fn cropped_gradient(rewriter: &mut Rewriter, found: &Match) -> Attempt<Tensor> {
    let (old, node) = (rewriter.old, rewriter.old.node(found["convolution"].node));
    require_private(old, found, None)?;
    require_same_images(old, found["whole"], found["convolution"])?;
    let (whole, part, begin) =
        (old.sizes(found["whole"]), old.sizes(found.root), old.ints(found["begin"]).ok_or(ODD_PADDING)?);
    let mut pairs = Vec::new();
    for ((whole, part), before) in whole.iter().zip(part).zip(begin) {
        let cut = if whole == part {
            0
        } else {
            whole.fixed().zip(part.fixed()).map(|(whole, part)| whole - part).ok_or(ODD_PADDING)?
        };
        pairs.extend([before, cut as i64 - before]);
    }
    let call =
        padded_call(&node.op, &[padding_of(&pairs)?])?.input(rewriter.shape_vector(&as_images(part)?, DType::Int32));
    Ok(call.inputs(rewriter.values(&node.inputs[1..])).output()?)
}

fn with_dilation(rewriter: &mut Rewriter, found: &Match) -> Attempt<Tensor> {
    let (old, node) = (rewriter.old, rewriter.old.node(found["convolution"].node));
    require_same_images(old, found["batched"], node.inputs[0])?;
    require_same_images(old, found["convolved"], found["convolution"])?;
    let is_dense = ["strides", "dilations"].iter().all(|steps| node.op.int_list(steps) == [1; 4]);
    require(is_dense && node.op.text("padding") == "VALID", "it has a stride or padding of its own")?;

    let constant = |name: &str| old.ints(found[name]).ok_or("its padding changes between calls");
    let (block, paddings, crops) = (constant("block")?, constant("block_paddings")?, constant("crops")?);
    let is_all_spatial = |edge: Edge| block.len() + 2 == old.sizes(edge).len();
    require(is_all_spatial(found["x"]) && is_all_spatial(found.root), "it is not over all the spatial axes")?;
    // What is cropped off the result is padding that was only there to fill the blocks.
    let needed = paddings.iter().zip(&crops).map(|(padding, crop)| padding - crop);
    let needed = padding_of(&[&[0, 0], &Vec::from_iter(needed)[..], &[0, 0]].concat())?;
    let dilations = [&[1, 1][..3 - block.len()], &block[..], &[1]].concat();

    let call = padded_call(&node.op, &[outer_padding(old, found)?, needed])?.attr("dilations", dilations);
    Ok(call.input(unpadded_images(rewriter, found)?).input(rewriter.value(found["filter"])).output()?)
}
