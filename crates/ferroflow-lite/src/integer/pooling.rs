//! Poolings and means of int8 tensors.

use ferroflow_kernels::integer::Saturation;

use super::ops::Attributes;
use super::{ByteGrid, Bytes, Site};
use crate::operators::windows::{sliding, steps};
use crate::prelude::*;

pub(super) fn pool(site: &mut Site, grid: ByteGrid, is_max: bool) -> Result<Option<Bytes>> {
    let (Some(x), Some(saturation)) = (site.bytes(0)?, site.saturation(5, grid)?) else { return Ok(None) };
    let x = if is_max { x.onto(grid)? } else { x };
    let call = sliding(site.node, "LitePool")?.attr("ksize", steps(site.node, 3)?).attr("takes_max", is_max);
    let call = call.input(&x.tensor).grids([x.grid.scale / grid.scale], [x.grid.zero_point]);
    Ok(Some(Bytes::new(call.saturation(saturation).output()?, grid)))
}

/// A mean over neighbouring axes, such as those of an image, is a pooling with one window.
pub(super) fn mean(site: &mut Site, grid: ByteGrid) -> Result<Option<Bytes>> {
    /// With fewer elements after the axes, floats are faster.
    const FEWEST_CHANNELS: usize = 8;
    /// The sum of more might overflow.
    const MOST_PIXELS: usize = 1 << 23;
    let (Some(x), Some(axes)) = (site.bytes(0)?, site.real(1)?.filter(|axes| !axes.is_symbolic())) else {
        return Ok(None);
    };
    let Ok(dims) = x.tensor.shape().dims() else { return Ok(None) };
    let resolve = |&axis: &i64| tf::internal::ops::resolve_axis(axis, dims.len()).ok();
    let Some(mut axes) = axes.ints().iter().map(resolve).collect::<Option<Vec<_>>>() else { return Ok(None) };
    axes.sort_unstable();
    axes.dedup();
    let (Some(&first), Some(&last)) = (axes.first(), axes.last()) else { return Ok(None) };
    let (before, after) = (&dims[..first], &dims[last + 1..]);
    let [images, pixels, channels] = [before, &dims[first..=last], after].map(tf::internal::ops::dim::product);
    if last - first >= axes.len() || channels < FEWEST_CHANNELS || !(1..=MOST_PIXELS).contains(&pixels) {
        return Ok(None);
    }

    let call = op("LitePool").input(tf::reshape(&x.tensor, [images, pixels, 1, channels])).attr("takes_max", false);
    let call = call.attr("ksize", [1, pixels as i32, 1, 1]).attr("strides", [1; 4]).attr("padding", "VALID");
    let call =
        call.grids([x.grid.scale / grid.scale], [x.grid.zero_point]).saturation(Saturation::new(grid.zero_point));
    let kept = vec![1; if site.node.flag(0)? { axes.len() } else { 0 }];
    Ok(Some(Bytes::new(tf::reshape(call.output(), [before, &kept, after].concat())?, grid)))
}
