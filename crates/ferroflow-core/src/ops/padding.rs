//! Adding borders to a tensor.

use smallvec::SmallVec;

use super::layout::dims_matching;
use super::prelude::*;
use super::region::{Region, around};
use super::rows::{self, Update};

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        padding("Pad", "(input: T, paddings: Tpaddings) -> (output: T)")
            .shape(padded_dims)
            .kernel(|call| pad(call.input(0), &borders(&call.args(), 1)?, &Tensor::zeros(call.specs[0].dtype, &[])?))
            .gradient(0, interior),
        padding("PadV2", "(input: T, paddings: Tpaddings, constant_values: T) -> (output: T)")
            .shape(|args| args.ranked::<0>(2).map_err(Stop::from).and_then(|[]| padded_dims(args)))
            .kernel(|call| pad(call.input(0), &borders(&call.args(), 1)?, call.input(2)))
            .gradient(0, interior)
            .gradient(2, |forward, grad| {
                let is_border = op("PadV2").input(tf::zeros_like(forward.input(0))).input(forward.input(1)).input(1);
                math::reduce_sum(grad * is_border.output(), ())
            }),
        mirror("MirrorPad", "MirrorPadGrad")
            .shape(|args| {
                let dims = padded_dims(args)?;
                Ok(check_mirror(args, args.input(0).dims()).map(|()| dims)?)
            })
            .kernel(|call| {
                let mut padded = call.input(0).clone();
                for (axis, border) in
                    borders(&call.args(), 1)?.into_iter().enumerate().filter(|(_, border)| *border != [0, 0])
                {
                    padded = rows::gather_along(&padded, axis, &mirrored(call, padded.dims()[axis], border))?;
                }
                Ok(padded)
            }),
        mirror("MirrorPadGrad", "MirrorPad")
            .shape(|args| {
                let dims = resize_axes(args, crop)?;
                Ok(check_mirror(args, &dims).map(|()| dims)?)
            })
            .kernel(fold_borders),
    ]
}

/// How many elements lie before and after each axis, or [`dim::UNKNOWN`].
pub(crate) type Borders = SmallVec<[[usize; 2]; 5]>;

/// The rows of an input that is a matrix of two columns.
pub(crate) fn borders(args: &Args, input: usize) -> Inferred<Borders> {
    let [rows, columns] = args.ranked(input)?;
    ensure!(dim::agree(columns, 2), "{} must have two columns, not {columns}", args.input_name(input));

    let sizes = match (args.partial_ints(input), dim::known(rows)) {
        (Err(_), Some(rows @ ..=crate::value::shape::MAX_RANK)) => PartialInts::from_elem(None, 2 * rows),
        (sizes, _) => sizes?,
    };
    let border = |pair: &[Option<i64>]| Ok([args.partial_size(input, pair[0])?, args.partial_size(input, pair[1])?]);
    sizes.chunks(2).map(border).collect()
}

pub(super) fn extend(size: usize, [before, after]: [usize; 2]) -> Result<usize> {
    Ok(dim::add(size, dim::add(before, after)))
}

pub(super) fn crop(size: usize, [before, after]: [usize; 2]) -> Result<usize> {
    let Some((size, cut)) = dim::known(size).zip(dim::known(dim::add(before, after))) else { return Ok(dim::UNKNOWN) };
    size.checked_sub(cut)
        .ok_or_else(|| error!(InvalidArgument, "{before} and {after} cannot be cut from a size of {size}"))
}

fn padding(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature).attrs("T in data; Tpaddings in index = int32")
}

fn resize_axes(args: &Args, resize: fn(usize, [usize; 2]) -> Result<usize>) -> Inferred<Dims> {
    let dims = dims_matching(args, 1, args.ranked::<2>(1)?[0])?;
    let borders = borders(args, 1)
        .or_else(|stop| stop.allow_unknown().map(|()| Borders::from_elem([dim::UNKNOWN; 2], dims.len())))?;
    Ok(dims.into_iter().zip(borders).map(|(size, border)| resize(size, border)).collect::<Result<_>>()?)
}

fn padded_dims(args: &Args) -> Inferred<Dims> {
    resize_axes(args, extend)
}

/// An eager tensor with borders of the scalar `value`. Each element is written once.
pub(super) fn pad(input: &Tensor, borders: &[[usize; 2]], value: &Tensor) -> Result<Tensor> {
    let dims =
        input.dims().iter().zip(borders).map(|(&size, &border)| extend(size, border)).collect::<Result<Dims>>()?;
    if *dims == *input.dims() {
        return Ok(input.clone());
    }
    let mut output = Tensor::allocate(input.dtype(), &dims)?;
    let mut inside = Region::whole(&dims);
    for (axis, (&size, &[before, after])) in input.dims().iter().zip(borders).enumerate() {
        inside.clone().narrow(axis, 0, before).fill(&mut output, value)?;
        inside.clone().narrow(axis, before + size, after).fill(&mut output, value)?;
        inside = inside.narrow(axis, before, size);
    }
    inside.write(&mut output, input).map(|()| output)
}

fn interior(forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    let begin = tf::cast(forward.input(1).slice(s![.., 0]), DType::Int64);
    tf::slice(grad, begin, sizes_of(forward.input(0)))
}

/// The two mirror ops are each other's gradient.
fn mirror(name: &'static str, adjoint: &'static str) -> OpDef {
    padding(name, "(input: T, paddings: Tpaddings) -> (output: T)")
        .attrs("mode: one of REFLECT SYMMETRIC")
        .gradient(0, move |forward, grad| {
            op(adjoint).input(grad).input(forward.input(1)).attrs_of(forward.op()).output()
        })
}

/// How many elements at an edge are not repeated.
fn edge(op: &crate::dispatch::Op) -> usize {
    usize::from(op.text("mode") == "REFLECT")
}

/// Checks that a tensor of shape `dims` has enough elements to mirror into its borders.
fn check_mirror(args: &Args, dims: &[usize]) -> Result<()> {
    for (&size, border) in dims.iter().zip(borders(args, 1).unwrap_or_default()) {
        for width in border.into_iter().filter_map(dim::known).filter(|&width| width > 0) {
            ensure!(
                width + edge(args) <= size,
                "a size of {size} is too small for {} padding of {width}",
                args.text("mode")
            );
        }
    }
    Ok(())
}

/// Where each position of a padded axis comes from.
fn mirrored(call: &Call, size: usize, [before, after]: [usize; 2]) -> Vec<usize> {
    let edge = edge(call);
    (edge..edge + before).rev().chain(0..size).chain((0..size.saturating_sub(edge)).rev().take(after)).collect()
}

fn fold_borders(call: &mut Call) -> Result<Tensor> {
    let mut folded = call.input(0).clone();
    for (axis, border) in borders(&call.args(), 1)?.into_iter().enumerate().filter(|(_, border)| *border != [0, 0]) {
        let (mut dims, size) = (Dims::from_slice(folded.dims()), call.output_dims(0)[axis]);
        let ([outer, padded, _], sources) = (around(&dims, axis), mirrored(call, size, border));
        let mut positions = rows::with_capacity(outer * padded)?;
        positions.extend((0..outer).flat_map(|block| sources.iter().map(move |source| block * size + source)));
        dims[axis] = size;
        let mut sums = Tensor::zeros(folded.dtype(), &dims)?;
        rows::scatter(Update::ADD, &mut sums, &positions, &folded)?;
        folded = sums;
    }
    Ok(folded)
}
