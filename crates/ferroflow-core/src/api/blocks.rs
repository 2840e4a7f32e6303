//! Moving blocks of an image's positions into its channels or its batch, and back.

use super::op_functions;
use crate::{IntoTensor, Result, Tensor, op, options};

op_functions! {
    /// Pads the axes after the first, and makes each place in a block of `block_shape` an image of its own.
    space_to_batch(input, block_shape, paddings) = "SpaceToBatchND";
    /// The older name of [`space_to_batch`].
    space_to_batch_nd(input, block_shape, paddings) = "SpaceToBatchND";
    /// The inverse of [`space_to_batch`], with `crops` in place of its paddings.
    batch_to_space(input, block_shape, crops) = "BatchToSpaceND";
}

options! {
    /// The keyword arguments of [`space_to_depth`] and [`depth_to_space`]. A data format converts into it.
    DepthBlocks {
        /// `NHWC`, which is the default, or `NCHW`.
        data_format: String as into = "NHWC".into(),
    }
    from &str => data_format
}

/// Makes each square of `block_size` by `block_size` pixels one pixel, with all their channels.
///
/// ```
/// # use ferroflow_core as tf;
/// let image = tf::reshape(tf::range(8), [1, 2, 4, 1])?;
/// assert_eq!(tf::space_to_depth(image, 2, ())?.to_vec::<i32>()?, [0, 1, 4, 5, 2, 3, 6, 7]);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn space_to_depth(input: impl IntoTensor, block_size: usize, options: impl Into<DepthBlocks>) -> Result<Tensor> {
    op("SpaceToDepth")
        .input(input)
        .attr("block_size", block_size)
        .attr("data_format", options.into().data_format)
        .output()
}

/// The inverse of [`space_to_depth`].
#[track_caller]
pub fn depth_to_space(input: impl IntoTensor, block_size: usize, options: impl Into<DepthBlocks>) -> Result<Tensor> {
    op("DepthToSpace")
        .input(input)
        .attr("block_size", block_size)
        .attr("data_format", options.into().data_format)
        .output()
}
