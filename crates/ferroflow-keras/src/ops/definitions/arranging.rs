//! Operations that move, repeat or pad a tensor's elements.

use super::prelude::*;
use super::windows::with_channels_last;

definitions! { |a|
    in Some("numpy") => {
        Ravel "x" flat(a.x());
        Reshape "x | newshape" tf::reshape(a.x(), a.vector("newshape"));
        View "x | dtype" view(&a.x()?, a.or("dtype", a.x()?.dtype())?);
        BroadcastTo "x | shape" tf::broadcast_to(a.x(), a.vector("shape"));
        ExpandDims "x | axis" expand_dims(a.x()?, a.get("axis")?);
        Squeeze "x | axis" squeeze(a.x()?, a.get("axis")?);
        Transpose "x | axes" transpose(a.x()?, a.get("axes")?);
        Swapaxes "x | axis1 axis2" swap_axes(a.x()?, a.get("axis1")?, a.get("axis2")?);
        Moveaxis "x | source destination" move_axes(&a.x()?, a.get("source")?, a.get("destination")?);
        Flip "x | axis" tf::reverse(a.x(), a.or("axis", all_axes(&a.x()?)?)?);
        Fliplr "x" tf::reverse(a.x(), [1]);
        Flipud "x" tf::reverse(a.x(), [0]);
        Rot90 "array | k axes" rotate(a.x()?, a.or("k", 1)?, &a.or("axes", vec![0, 1])?);
        Roll "x | shift axis" roll(a);
        Tile "x | repeats" tile(a.x()?, a.vector("repeats")?);
        Repeat "x | repeats axis" a.along().and_then(|(x, axis)| tf::repeat(x, a.tensor("repeats"), axis));
        Pad "x constant_values | pad_width mode" pad(a);
    }
    in Some("nn") => {
        DepthToSpace "x | block_size data_format" with_channels_last(a, |x| tf::depth_to_space(x, a.get("block_size")?, ()));
        SpaceToDepth "x | block_size data_format" with_channels_last(a, |x| tf::space_to_depth(x, a.get("block_size")?, ()));
    }
}

/// The same bytes as elements of another dtype, of which the last axis then has more or fewer.
fn view(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let (old, new) = (x.dtype().size(), dtype.size());
    if old == new {
        return tf::bitcast(x, dtype);
    }
    ensure!(x.rank() > Some(0) && old > 0 && new > 0, "{} cannot be viewed as {dtype}", x.spec());
    let mut sizes = sizes_of(x, all_axes(x)?)?;
    let last = sizes.len() - 1;
    sizes[last] = math::floordiv(&sizes[last] * size(old), size(new))?;
    let pieces = if new > old { tf::reshape(x, [-1, (new / old) as i32]) } else { flat(x) };
    reshaped(tf::bitcast(pieces, dtype), &sizes)
}

/// Without axes it drops those that are known to have size 1, so that a batch of one keeps its axis.
fn squeeze(x: Tensor, axes: Option<Vec<i64>>) -> Result<Tensor> {
    let Some(rank) = x.rank() else { return tf::squeeze(x, axes.unwrap_or_default()) };
    let axes = axes.unwrap_or_else(|| (0..rank as i64).filter(|&axis| x.shape().get(axis) == Some(1)).collect());
    if axes.is_empty() { Ok(x) } else { tf::squeeze(x, axes) }
}

fn expand_dims(x: Tensor, axes: Vec<i64>) -> Result<Tensor> {
    let rank = (rank_of(x.shape())? + axes.len()) as i64;
    let mut axes: Vec<_> = axes.into_iter().map(|axis| if axis < 0 { axis + rank } else { axis }).collect();
    axes.sort_unstable();
    axes.into_iter().try_fold(x, tf::expand_dims)
}

fn transpose(x: Tensor, axes: Option<Vec<i64>>) -> Result<Tensor> {
    let Some(axes) = axes else { return tf::transpose(x, ()) };
    tf::transpose(&x, axes.into_iter().map(|axis| resolve(axis, x.shape())).collect::<Result<Vec<_>>>()?)
}

fn swap_axes(x: Tensor, first: i64, second: i64) -> Result<Tensor> {
    let mut order = all_axes(&x)?;
    order.swap(resolve(first, x.shape())?, resolve(second, x.shape())?);
    tf::transpose(x, order)
}

fn move_axes(x: &Tensor, sources: Vec<i64>, destinations: Vec<i64>) -> Result<Tensor> {
    ensure!(sources.len() == destinations.len(), "there must be as many destinations as sources");
    let pair = |(from, to): (i64, i64)| Ok((resolve(to, x.shape())?, resolve(from, x.shape())?));
    let mut moves = sources.into_iter().zip(destinations).map(pair).collect::<Result<Vec<_>>>()?;
    moves.sort_unstable();
    let mut order = Vec::from_iter((0..rank_of(x.shape())?).filter(|axis| moves.iter().all(|(_, from)| from != axis)));
    moves.into_iter().for_each(|(to, from)| order.insert(to.min(order.len()), from));
    tf::transpose(x, order)
}

/// Quarter turns from the first of two axes towards the second.
fn rotate(x: Tensor, turns: i64, plane: &[i64]) -> Result<Tensor> {
    let &[first, second] = plane else { bail!("axes must name two axes, not {plane:?}") };
    ensure!(resolve(first, x.shape())? != resolve(second, x.shape())?, "axes must be different, not {plane:?}");
    match turns.rem_euclid(4) {
        0 => Ok(x),
        1 => swap_axes(tf::reverse(x, [second])?, first, second),
        2 => tf::reverse(x, [first, second]),
        _ => swap_axes(tf::reverse(x, [first])?, first, second),
    }
}

fn roll(a: &Arguments) -> Result<Tensor> {
    let (x, shifts) = (a.x()?, a.vector("shift")?);
    if !a.has("axis") {
        return tf::reshape(tf::roll(tf::reshape(&x, [-1]), tf::reduce_sum(shifts, ()), 0), tf::shape(&x, ()));
    }
    let axes = a.vector("axis")?;
    tf::roll(x, &shifts + tf::zeros_like(&axes), axes + tf::zeros_like(&shifts))
}

fn tile(x: Tensor, repeats: Tensor) -> Result<Tensor> {
    let (rank, count) = (rank_of(x.shape())?, repeats.shape().dim(0)?);
    let x = (rank..count).try_fold(x, |x, _| tf::expand_dims(x, 0))?;
    tf::tile(x, if count < rank { tf::concat([tf::constant(vec![1; rank - count])?, repeats], 0)? } else { repeats })
}

fn pad(a: &Arguments) -> Result<Tensor> {
    let (x, mut options) = (a.x()?, tf::Pad::new().mode(a.or("mode", "constant".to_owned())?.to_uppercase()));
    if a.has("constant_values") {
        options = options.constant_values(a.like("constant_values", &x));
    }
    tf::pad(&x, tf::broadcast_to(a.tensor("pad_width"), [rank_of(x.shape())?, 2]), options)
}
