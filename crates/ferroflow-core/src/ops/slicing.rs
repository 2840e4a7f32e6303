//! Reading and writing evenly spaced parts of a tensor.

use smallvec::SmallVec;

use super::layout::{check_broadcast, dims_matching, per_axis};
use super::prelude::*;
use super::region::{self, Region};
use crate::OpBuilder;
use crate::dispatch::View;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        slice(),
        strided("StridedSlice", "(input: T, begin: Index, end: Index, strides: Index) -> (output: T)")
            .shape(|args| Ok(Selection::new(args, args.input(0).shape())?.dims))
            .kernel(|call| {
                let (input, selection) = (call.input(0), Selection::new(&call.args(), call.input(0).shape())?);
                selection.region(input.dims()).read(input, &selection.dims)
            })
            .views(View::Runs { input: 0, starts: start_of_run })
            .forwards_hints()
            .gradient(0, |forward, grad| {
                same_index(op("StridedSliceGrad").input(sizes_of(forward.input(0))), forward).input(grad).output()
            }),
        strided("StridedSliceGrad", "(shape: Index, begin: Index, end: Index, strides: Index, dy: T) -> (output: T)")
            .shape(|args| {
                let shape = args.shape_input(0)?.into_shape();
                match Selection::new(args, &shape) {
                    Ok(selection) => drop(selection.dims.into_shape().merge_with(args.input(4).shape())?),
                    Err(stop) => stop.allow_unknown()?,
                }
                Ok(shape)
            })
            .kernel(|call| {
                let mut output = call.zeros(0)?;
                assign(&call.args(), &mut output).map(|()| output)
            })
            .gradient(4, read_same_part),
        strided(
            "TensorStridedSliceUpdate",
            "(input: T, begin: Index, end: Index, strides: Index, value: T) -> (output: T)",
        )
        .shape(|args| Ok(check_assignment(args, args.input(0).shape()).map(|()| args.input(0).shape().clone())?))
        .kernel(|call| {
            call.inputs[0].unshare()?;
            let mut output = call.inputs[0].take();
            assign(&call.args(), &mut output).map(|()| output)
        })
        .gradient(0, |forward, grad| same_index(op("TensorStridedSliceUpdate").input(grad), forward).input(0).output())
        .gradient(4, |forward, grad| unbroadcast(read_same_part(forward, grad), forward.input(4))),
    ]
}

fn start_of_run(args: &Args, _: &[tf::TensorSpec]) -> Option<Vec<usize>> {
    let selection = Selection::new(args, args.input(0).shape()).ok()?;
    Some(vec![selection.region(args.input(0).dims()).start_of_run()?])
}

fn slice() -> OpDef {
    OpDef::new("Slice", "(input: T, begin: Index, size: Index) -> (output: T)")
        .attrs("T in data; Index in index")
        .shape(|args| {
            dims_matching(args, 1, args.ranked::<1>(1)?[0]).map(drop).or_else(Stop::allow_unknown)?;
            let mut dims = dims_matching(args, 2, args.ranked::<1>(2)?[0])?;
            let starts = per_axis(args, 1, dims.len()).unwrap_or_else(|_| PartialInts::from_elem(None, dims.len()));
            for (axis, (start, len)) in starts.into_iter().zip(per_axis(args, 2, dims.len())?).enumerate() {
                let (size, start) = (dims[axis], args.partial_size(1, start)?);
                let rest = dim::known(size).zip(dim::known(start)).map(|(size, start)| size.checked_sub(start));
                ensure!(rest != Some(None), "begin {start} is out of range for axis {axis} of size {size}");
                let rest = rest.flatten().unwrap_or(dim::UNKNOWN);
                dims[axis] = if len == Some(-1) { rest } else { args.partial_size(2, len)? };
                ensure!(
                    dims[axis] <= rest || len.is_none(),
                    "{} elements from {start} on do not fit axis {axis} of size {size}",
                    dims[axis]
                );
            }
            Ok(dims)
        })
        .kernel(|call| {
            let (dims, whole) = (call.output_dims(0), Region::whole(call.input(0).dims()));
            let starts = call.input(1).ints().into_iter().enumerate();
            starts
                .fold(whole, |part, (axis, start)| part.narrow(axis, start as usize, dims[axis]))
                .read(call.input(0), dims)
        })
        .forwards_hints()
        .gradient(0, |forward, grad| {
            let begin = tf::cast(forward.input(1), DType::Int64)?;
            let bounds = [begin.clone(), math::add(&begin, sizes_of(grad))?, tf::ones_like(&begin)?];
            op("StridedSliceGrad").input(sizes_of(forward.input(0))).inputs(bounds).input(grad).output()
        })
}

/// An op whose inputs 1 to 3 are the begin, end and strides of an index in Python's brackets.
pub(super) fn strided(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature).attrs(
        "T in data; Index in int16 | index; begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0;
         new_axis_mask: int = 0; shrink_axis_mask: int = 0",
    )
}

/// Adds the index of a strided op to a call of another.
fn same_index(call: OpBuilder, forward: &Operation) -> OpBuilder {
    call.inputs(forward.inputs()[1..4].iter().map(|bounds| tf::cast(bounds, DType::Int64))).attrs_of(forward.op())
}

fn read_same_part(forward: &Operation, whole: &Tensor) -> Result<Tensor> {
    same_index(op("StridedSlice").input(whole), forward).output()
}

/// Checks that a strided op's input 4 can be broadcast to the part that it selects of a tensor of `shape`.
pub(super) fn check_assignment(args: &Args, shape: &TensorShape) -> Result<()> {
    match Selection::new(args, shape) {
        Ok(mut selection) => check_broadcast(args.input(4).dims(), &mut selection.dims),
        Err(stop) => stop.allow_unknown(),
    }
}

/// Writes a strided op's input 4 to the part that it selects of `target`, which changes only if this succeeds.
pub(super) fn assign(args: &Args, target: &mut Tensor) -> Result<()> {
    let (part, dims) = assigned_part(args, target.dims())?;
    target.unshare()?;
    let value = Region::whole(args.input(4).dims()).broadcast(&dims);
    region::copy(args.input(4), &value.squeeze(), target, &part.squeeze())
}

/// The part that a strided op selects of a tensor of shape `dims`, and the shape that its input 4 is broadcast to.
pub(crate) fn assigned_part(args: &Args, dims: &[usize]) -> Result<(Region, Dims)> {
    let mut selection = Selection::new(args, &dims.into())?;
    check_broadcast(args.input(4).dims(), &mut selection.dims)?;
    Ok((selection.region(dims), selection.dims))
}

/// What an index picks out of a tensor.
struct Selection {
    /// For each axis of the tensor. They mean nothing where a size or bound is unknown.
    ranges: SmallVec<[Positions; 5]>,
    /// The shape of the result, with new axes and without those that were indexed by one position.
    dims: Dims,
}

#[derive(Clone, Copy)]
pub(crate) struct Positions {
    pub start: usize,
    pub len: usize,
    pub step: isize,
}

/// One end of a range.
#[derive(Clone, Copy)]
pub(crate) enum Bound {
    Open,
    At(i64),
    Unknown,
}

impl Positions {
    fn all(size: usize) -> Self {
        Self { start: 0, len: size, step: 1 }
    }

    /// Python's `slice(begin, end, step).indices(size)`, or `None` if too little is known.
    pub(crate) fn of_range(begin: Bound, end: Bound, step: i64, size: usize) -> Option<Self> {
        let size = i64::try_from(size).ok()?;
        let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let place = |bound, open| match bound {
            Bound::Open => Some(open),
            Bound::At(at) => Some((if at < 0 { at + size } else { at }).clamp(first.min(last), first.max(last))),
            Bound::Unknown => None,
        };
        let (start, stop) = (place(begin, first)?, place(end, last)?);
        let len = (((stop - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        Some(Self { start: start.max(0) as usize, len: len as usize, step: step as isize })
    }

    pub(crate) fn of_position(position: Option<i64>, axis: usize, size: usize) -> Result<Self> {
        let start = match position.zip(dim::known(size)) {
            Some((position, size)) => resolve_axis(position, size).map_err(|_| {
                error!(InvalidArgument, "index {position} is out of range for axis {axis} of size {size}")
            })?,
            None => 0,
        };
        Ok(Self { start, len: 1, step: 1 })
    }
}

impl Selection {
    fn new(args: &Args, shape: &TensorShape) -> Inferred<Self> {
        let ([begins], [ends], [steps]) = (args.ranked(1)?, args.ranked(2)?, args.ranked(3)?);
        ensure!(
            dim::merge(begins, ends).is_some_and(|len| dim::agree(len, steps)),
            "begin, end and strides must have the same length"
        );
        let (begins, ends, steps) = (args.partial_ints(1)?, args.partial_ints(2)?, args.partial_ints(3)?);
        let [open_begin, open_end, ellipsis, new_axis, shrink] =
            ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"].map(|name| args.int(name));
        ensure!(ellipsis.count_ones() <= 1, "an index can have only one ellipsis");
        let has = |mask: i64, item: usize| item < 64 && mask >> item & 1 == 1;

        let (rank, sizes) = (shape.rank().ok_or_else(Stop::unknown)?, shape.raw());
        let indexed = (0..begins.len()).filter(|&item| !has(ellipsis | new_axis, item)).count();
        ensure!(indexed <= rank, "an index of {indexed} axes is too long for shape {shape}");
        let mut selection = Self { ranges: SmallVec::new(), dims: Dims::new() };
        for item in 0..begins.len() {
            let (axis, step) = (selection.ranges.len(), steps[item]);
            if has(ellipsis, item) {
                selection.take_whole(&sizes[axis..][..rank - indexed]);
            } else if has(new_axis, item) {
                selection.dims.push(1);
            } else if has(shrink, item) {
                ensure!(step.is_none_or(|step| step > 0), "the stride of a single position must be positive");
                selection.ranges.push(Positions::of_position(begins[item], axis, sizes[axis])?);
            } else {
                ensure!(step != Some(0), "strides must not be zero");
                let bound = |mask, at: Option<i64>| {
                    if has(mask, item) { Bound::Open } else { at.map_or(Bound::Unknown, Bound::At) }
                };
                let (begin, end) = (bound(open_begin, begins[item]), bound(open_end, ends[item]));
                let range = step.and_then(|step| Positions::of_range(begin, end, step, sizes[axis]));
                selection.take(range.unwrap_or(Positions::all(dim::UNKNOWN)));
            }
        }
        selection.take_whole(&sizes[selection.ranges.len()..]);
        Ok(selection)
    }

    fn take(&mut self, range: Positions) {
        self.ranges.push(range);
        self.dims.push(range.len);
    }

    fn take_whole(&mut self, sizes: &[usize]) {
        sizes.iter().for_each(|&size| self.take(Positions::all(size)));
    }

    fn region(&self, dims: &[usize]) -> Region {
        let ranges = self.ranges.iter().enumerate();
        ranges.fold(Region::whole(dims), |part, (axis, range)| part.step(axis, range.start, range.len, range.step))
    }
}
