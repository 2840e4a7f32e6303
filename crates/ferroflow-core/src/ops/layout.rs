//! Reordering and repeating the elements of one tensor.

use super::prelude::*;
use super::region::{self, Region};

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        transpose("Transpose").kernel(transposed),
        transpose("ConjugateTranspose").composed(|call| math::conj(transposed(call))),
        OpDef::new("InvertPermutation", "(x: T) -> (y: T)")
            .attrs("T in index = int32")
            .shape(|args| Ok(args.ranked::<1>(0)?))
            .kernel(|call| {
                let order = call.input(0).ints();
                ensure!(order.iter().all(|&axis| axis >= 0), "{order:?} is not a permutation");
                shape_vector(&inverse(&permutation(&order)?), call.specs[0].dtype)
            })
            .not_differentiable(),
        broadcast_to(),
        tile(),
        reverse(),
        reverse_sequence(),
        roll(),
    ]
}

/// The distinct axes in a list, counted from the front.
pub(super) fn distinct_axes(axes: &[i64], rank: usize) -> Result<Dims> {
    let mut distinct = Dims::new();
    for &axis in axes {
        let axis = resolve_axis(axis, rank)?;
        ensure!(!distinct.contains(&axis), "axis {axis} is given twice");
        distinct.push(axis);
    }
    Ok(distinct)
}

fn permutation(order: &[i64]) -> Result<Dims> {
    let mut seen = smallvec::SmallVec::<[bool; 16]>::from_elem(false, order.len());
    let claim = |&place: &i64| {
        let free = resolve_axis(place, order.len()).ok().filter(|&place| !std::mem::replace(&mut seen[place], true));
        free.ok_or_else(|| {
            error!(InvalidArgument, "{place} is repeated or out of range in a permutation of {}", order.len())
        })
    };
    order.iter().map(claim).collect()
}

fn inverse(order: &[usize]) -> Dims {
    let mut inverse = Dims::from_elem(0, order.len());
    order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
    inverse
}

/// The sizes of the first input, which must have an axis for each item of the vector input `list`.
pub(super) fn dims_matching(args: &Args, list: usize, len: usize) -> Inferred<Dims> {
    let shape = args.input(0).shape();
    let Some(rank) = shape.rank() else {
        return if len <= crate::value::shape::MAX_RANK {
            Ok(Dims::from_elem(dim::UNKNOWN, len))
        } else {
            Err(Stop::unknown())
        };
    };
    ensure!(dim::agree(len, rank), "{} must have length {rank}, one for each axis, not {len}", args.input_name(list));
    Ok(Dims::from_slice(shape.raw()))
}

/// The items of a vector input that has one for each of `rank` axes.
pub(super) fn per_axis(args: &Args, list: usize, rank: usize) -> Inferred<PartialInts> {
    args.partial_ints(list).map_err(|_| Stop::of_rank(rank))
}

fn transpose(name: &'static str) -> OpDef {
    OpDef::new(name, "(x: T, perm: Tperm) -> (y: T)")
        .attrs("T in data; Tperm in index = int32")
        .shape(|args| {
            let dims = dims_matching(args, 1, args.ranked::<1>(1)?[0])?;
            let order = permutation(&args.ints(1).ok_or_else(|| Stop::of_rank(dims.len()))?)?;
            Ok(order.iter().map(|&axis| dims[axis]).collect::<Dims>())
        })
        .gradient(0, move |forward, grad| {
            let order = forward.input(1);
            let back = match order.is_symbolic() {
                true => math::invert_permutation(order % tf::size(order, order.dtype())),
                false => shape_vector(&inverse(&permutation(&order.ints())?), DType::Int32),
            };
            op(name).input(grad).input(back).output()
        })
}

fn transposed(call: &mut Call) -> Result<Tensor> {
    region::transpose(call.input(0), &permutation(&call.input(1).ints())?)
}

/// Narrows `target` to what broadcasting `dims` to it implies.
pub(super) fn check_broadcast(dims: &[usize], target: &mut [usize]) -> Result<()> {
    let fits = |(&size, &wanted): (&usize, &usize)| size == 1 || dim::agree(size, wanted);
    ensure!(
        dims.len() <= target.len() && dims.iter().rev().zip(target.iter().rev()).all(fits),
        "shape {} cannot be broadcast to {}",
        Show(dims),
        Show(target)
    );
    let pairs = target.iter_mut().rev().zip(dims.iter().rev());
    pairs.filter(|(_, size)| **size != 1).for_each(|(wanted, &size)| *wanted = size.min(*wanted));
    Ok(())
}

fn broadcast_to() -> OpDef {
    OpDef::new("BroadcastTo", "(input: T, shape: Tidx) -> (output: T)")
        .attrs("T in data; Tidx in index = int32")
        .shape(|args| {
            let mut dims = args.shape_input(1)?;
            check_broadcast(args.input(0).dims(), &mut dims)?;
            Ok(dims)
        })
        .kernel(|call| region::broadcast(call.input(0), call.output_dims(0)))
        .forwards_hints()
        .gradient(0, |forward, grad| unbroadcast(grad, forward.input(0)))
}

fn tile() -> OpDef {
    OpDef::new("Tile", "(input: T, multiples: Tmultiples) -> (output: T)")
        .attrs("T in data; Tmultiples in index = int32")
        .shape(|args| {
            let mut dims = dims_matching(args, 1, args.ranked::<1>(1)?[0])?;
            for (axis, multiple) in per_axis(args, 1, dims.len())?.into_iter().enumerate() {
                dims[axis] = dim::mul(dims[axis], args.partial_size(1, multiple)?);
            }
            Ok(dims)
        })
        .kernel(|call| {
            // Tiling is broadcasting along a new axis before each old one.
            let pairs = || call.input(0).dims().iter().zip(call.output_dims(0));
            let spread: Dims = pairs().flat_map(|(&size, _)| [1, size]).collect();
            let repeated: Dims = pairs().flat_map(|(&size, &tiled)| [tiled / size, size]).collect();
            Region::whole(&spread).broadcast(&repeated).read(call.input(0), call.output_dims(0))
        })
        .forwards_hints()
        .gradient(0, |forward, grad| {
            let pairs = tf::stack([tf::cast(forward.input(1), DType::Int64), sizes_of(forward.input(0))], 1)?;
            let copies = tf::range((0, tf::size(&pairs, ()), 2))?;
            reshape_like(math::reduce_sum(tf::reshape(grad, tf::reshape(pairs, -1)), copies), forward.input(0))
        })
}

fn reverse() -> OpDef {
    OpDef::new("ReverseV2", "(tensor: T, axis: Tidx) -> (output: T)")
        .attrs("T in data; Tidx in index = int32")
        .shape(|args| {
            if let (Some(axes), Some(rank)) = (args.vector(1)?, args.input(0).rank()) {
                distinct_axes(&axes, rank)?;
            }
            Ok(args.input(0).shape().clone())
        })
        .kernel(|call| {
            let dims = call.input(0).dims();
            let axes = distinct_axes(&call.input(1).ints(), dims.len())?;
            axes.into_iter().fold(Region::whole(dims), Region::reverse).read(call.input(0), dims)
        })
        .forwards_hints()
        .gradient(0, |forward, grad| tf::reverse(grad, forward.input(1)))
}

fn reverse_sequence() -> OpDef {
    let axes =
        |args: &Args| Inferred::Ok(distinct_axes(&[args.int("batch_dim"), args.int("seq_dim")], args.dims(0)?.len())?);
    OpDef::new("ReverseSequence", "(input: T, seq_lengths: Tlen) -> (output: T)")
        .attrs("T in data; Tlen in index = int64; seq_dim: int; batch_dim: int = 0")
        .shape(move |args| {
            let ([count], batch_axis, mut dims) = (args.ranked(1)?, axes(args)?[0], Dims::from_slice(args.dims(0)?));
            dims[batch_axis] = dim::merge(count, dims[batch_axis]).ok_or_else(|| {
                error!(InvalidArgument, "there are {count} lengths for {} sequences", dims[batch_axis])
            })?;
            Ok(dims)
        })
        .kernel(move |call| {
            let (input, axes, mut output) = (call.input(0), axes(&call.args())?, call.allocate(0)?);
            let (batch_axis, time_axis, steps) = (axes[0], axes[1], input.dims()[axes[1]]);
            for (row, len) in call.input(1).ints().into_iter().enumerate() {
                ensure!((0..=steps as i64).contains(&len), "length {len} is out of range for {steps} steps");
                let (len, sequence) = (len as usize, Region::whole(input.dims()).narrow(batch_axis, row, 1));
                let (filled, padding) =
                    (sequence.clone().narrow(time_axis, 0, len), sequence.narrow(time_axis, len, steps - len));
                region::copy(input, &filled.clone().reverse(time_axis), &mut output, &filled)?;
                region::copy(input, &padding, &mut output, &padding)?;
            }
            Ok(output)
        })
        .gradient(0, |forward, grad| {
            op("ReverseSequence").input(grad).input(forward.input(1)).attrs_of(forward.op()).output()
        })
}

fn roll() -> OpDef {
    OpDef::new("Roll", "(input: T, shift: Tshift, axis: Taxis) -> (output: T)")
        .attrs("T in data; Tshift in index; Taxis in index")
        .shape(|args| {
            ensure!(args.same_shape(1..3)?.raw().len() <= 1, "shift and axis must be scalars or vectors");
            Ok(Dims::from_slice(args.at_least(0, 1)?))
        })
        .kernel(|call| {
            let (mut rolled, dims) = (call.input(0).clone(), call.output_dims(0));
            for (shift, axis) in call.input(1).ints().into_iter().zip(call.input(2).ints()) {
                let axis = resolve_axis(axis, dims.len())?;
                let wrapped = shift.rem_euclid(dims[axis] as i64) as usize;
                let (kept, mut output) = (dims[axis] - wrapped, call.allocate(0)?);
                let part = |start, len| Region::whole(dims).narrow(axis, start, len);
                region::copy(&rolled, &part(0, kept), &mut output, &part(wrapped, kept))?;
                region::copy(&rolled, &part(kept, wrapped), &mut output, &part(0, wrapped))?;
                rolled = output;
            }
            Ok(rolled)
        })
        .gradient(0, |forward, grad| op("Roll").input(grad).input(-forward.input(1)).input(forward.input(2)).output())
}
