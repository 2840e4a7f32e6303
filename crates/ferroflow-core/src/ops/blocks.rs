//! Moving blocks of an image's positions into its channels or its batch, and back.

use super::padding::{self, Borders};
use super::prelude::*;
use super::region::Region;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        depth_op("SpaceToDepth", "DepthToSpace", true),
        depth_op("DepthToSpace", "SpaceToDepth", false),
        batch_op(
            "SpaceToBatchND",
            "(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> (output: T)",
            "BatchToSpaceND",
        )
        .attrs("Tpaddings in index = int32")
        .shape(batched_dims)
        .kernel(space_to_batch),
        batch_op(
            "BatchToSpaceND",
            "(input: T, block_shape: Tblock_shape, crops: Tcrops) -> (output: T)",
            "SpaceToBatchND",
        )
        .attrs("Tcrops in index = int32")
        .shape(unbatched_dims)
        .kernel(batch_to_space),
    ]
}

fn divide(size: usize, block: usize) -> Result<usize> {
    dim::exact_div(size, block)
        .ok_or_else(|| error!(InvalidArgument, "a size of {size} does not divide into blocks of {block}"))
}

fn depth_op(name: &'static str, inverse: &'static str, deepens: bool) -> OpDef {
    OpDef::new(name, "(input: T) -> (output: T)")
        .attrs("T in data; block_size: int; data_format: one of NHWC NCHW = NHWC")
        .shape(move |args| {
            ensure!(args.int("block_size") >= 2, "block_size must be 2 or more, not {}", args.int("block_size"));
            let (block, mut dims) = (args.int("block_size") as usize, args.ranked::<4>(0)?);
            let channel_axis = if args.text("data_format") == "NHWC" { 3 } else { 1 };
            for (axis, size) in dims.iter_mut().enumerate().skip(1) {
                let factor = if axis == channel_axis { dim::mul(block, block) } else { block };
                *size =
                    if (axis == channel_axis) == deepens { dim::mul(*size, factor) } else { divide(*size, factor)? };
            }
            Ok(dims)
        })
        .kernel(move |call| {
            let (input, dims, block) = (call.input(0), call.output_dims(0), call.int("block_size") as usize);
            let &[batch, a, b, c] = (if deepens { dims } else { input.dims() }) else {
                unreachable!("the rank was checked")
            };
            // The axes of the shallow form with its positions split by blocks, and their order in the deep form.
            let (shallow, order) = match call.text("data_format") {
                "NHWC" => ([batch, a, block, b, block, c / block / block], [0, 1, 3, 2, 4, 5]),
                _ => ([batch, a / block / block, b, block, c, block], [0, 3, 5, 1, 2, 4]),
            };
            let blocks = Region::whole(&shallow).permute(&order);
            if deepens { blocks.read(input, dims) } else { written(&blocks, input, dims) }
        })
        .gradient(0, move |forward, grad| op(inverse).input(grad).attrs_of(forward.op()).output())
}

/// The tensor of shape `dims` of which `source` is the region `whole`, which covers it.
fn written(whole: &Region, source: &Tensor, dims: &[usize]) -> Result<Tensor> {
    let mut output = Tensor::allocate(source.dtype(), dims)?;
    whole.write(&mut output, source).map(|()| output)
}

fn batch_op(name: &'static str, signature: &'static str, inverse: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in data; Tblock_shape in index = int32")
        .gradient(0, move |forward, grad| op(inverse).input(grad).inputs(&forward.inputs()[1..]).output())
}

/// The block's sizes, and the borders of those axes.
fn blocks(args: &Args) -> Inferred<(Dims, Borders)> {
    let rank = args.dims(0)?.len();
    let of_same_rank = |stop: Stop| stop.allow_unknown().map_or_else(Stop::from, |()| Stop::of_rank(rank));
    let (block, borders) =
        (args.shape_input(1).map_err(of_same_rank)?, padding::borders(args, 2).map_err(of_same_rank)?);
    ensure!(!block.contains(&0), "block_shape must be positive, not {}", Show(&block));
    ensure!(block.len() < rank, "a block of {} axes needs an input with more", block.len());
    ensure!(
        borders.len() == block.len(),
        "{} must have one row for each of the block's {} axes",
        args.input_name(2),
        block.len()
    );
    Ok((block, borders))
}

fn batched_dims(args: &Args) -> Inferred<Dims> {
    let ((block, borders), mut dims) = (blocks(args)?, Dims::from_slice(args.dims(0)?));
    dims[0] = dim::mul(dims[0], dim::product(&block));
    for ((size, block), border) in dims[1..].iter_mut().zip(block).zip(borders) {
        *size = divide(padding::extend(*size, border)?, block)?;
    }
    Ok(dims)
}

fn unbatched_dims(args: &Args) -> Inferred<Dims> {
    let ((block, borders), mut dims) = (blocks(args)?, Dims::from_slice(args.dims(0)?));
    dims[0] = divide(dims[0], dim::product(&block))?;
    for ((size, block), border) in dims[1..].iter_mut().zip(block).zip(borders) {
        *size = padding::crop(dim::mul(*size, block), border)?;
    }
    Ok(dims)
}

/// The elements of a tensor of shape `spatial` in the order of its batched form: by place in the block first.
fn batched_order(spatial: &[usize], block: &[usize]) -> Region {
    let (count, mut split) = (block.len(), Dims::from_slice(&spatial[..1]));
    split.extend(spatial[1..].iter().zip(block).flat_map(|(&size, &block)| [size / block, block]));
    split.push(spatial[1 + count..].iter().product());
    let (within, across) = ((0..count).map(|axis| 2 * axis + 2), (0..=count).map(|axis| 2 * axis + 1));
    Region::whole(&split).permute(&within.chain([0]).chain(across).collect::<Dims>())
}

fn space_to_batch(call: &mut Call) -> Result<Tensor> {
    let (input, (block, mut borders)) = (call.input(0), blocks(&call.args())?);
    borders.insert(0, [0, 0]);
    borders.resize(input.dims().len(), [0, 0]);
    let padded = padding::pad(input, &borders, &Tensor::zeros(input.dtype(), &[])?)?;
    batched_order(padded.dims(), &block).read(&padded, call.output_dims(0))
}

fn batch_to_space(call: &mut Call) -> Result<Tensor> {
    let (dims, (block, borders)) = (call.output_dims(0), blocks(&call.args())?);
    let mut uncropped = Dims::from_slice(dims);
    uncropped[1..].iter_mut().zip(&borders).for_each(|(size, [before, after])| *size += before + after);
    let whole = written(&batched_order(&uncropped, &block), call.input(0), &uncropped)?;
    let starts = (1..).zip(borders);
    starts
        .fold(Region::whole(&uncropped), |part, (axis, [start, _])| part.narrow(axis, start, dims[axis]))
        .read(&whole, dims)
}
