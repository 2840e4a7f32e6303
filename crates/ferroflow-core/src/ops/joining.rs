//! Putting tensors together along an axis, and taking one apart.

use super::prelude::*;
use super::region::Region;
use crate::dispatch::View;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        pack(),
        unpack(),
        concat("ConcatV2", "(values: N * T, axis: Tidx) -> (output: T)", |count| (0..count - 1, count - 1))
            .attrs("Tidx in index = int32")
            .forwards_hints(),
        concat("Concat", "(concat_dim: int32, values: N * T) -> (output: T)", |count| (1..count, 0)),
        concat_offset(),
        splitter("Split", "(split_dim: int32, value: T) -> (output: num_split * T)", 1, 0).shape(equal_parts).views(
            View::Runs {
                input: 1,
                starts: |args, parts| starts_of_parts(args.input(1).dims(), args.ints(0)?[0], parts),
            },
        ),
        splitter("SplitV", "(value: T, size_splits: Tlen, split_dim: int32) -> (output: num_split * T)", 0, 2)
            .attrs("Tlen in int8 | index = int64")
            .shape(listed_parts)
            .views(View::Runs {
                input: 0,
                starts: |args, parts| starts_of_parts(args.input(0).dims(), args.ints(2)?[0], parts),
            })
            .forwards_hints(),
    ]
}

/// Lays eager tensors that agree before `axis` side by side from there on, as a tensor of shape `dims`.
pub(super) fn join(parts: &[Tensor], axis: usize, dims: &[usize]) -> Result<Tensor> {
    if let [only] = parts {
        return Ok(only.reshaped(dims));
    }
    let mut output = Tensor::allocate(parts[0].dtype(), dims)?;
    let (rows, mut start) = (rows_at(dims, axis), 0);
    for part in parts {
        let width = part.dims()[axis..].iter().product();
        rows.clone().narrow(1, start, width).write(&mut output, part)?;
        start += width;
    }
    Ok(output)
}

/// The inverse of [`join`], into the call's outputs.
fn cut(call: &Call, whole: &Tensor, axis: usize) -> Result<Outputs> {
    let (rows, mut start) = (rows_at(whole.dims(), axis), 0);
    let part = |output| {
        let width = call.output_dims(output)[axis..].iter().product();
        start += width;
        rows.clone().narrow(1, start - width, width).read(whole, call.output_dims(output))
    };
    (0..call.specs.len()).map(part).collect()
}

/// Where the parts of a [`cut`] begin, if nothing lies before its axis, so that each is one run.
fn starts_of_parts(whole: &[usize], axis: i64, parts: &[tf::TensorSpec]) -> Option<Vec<usize>> {
    let is_one_row = whole[..resolve_axis(axis, whole.len()).ok()?].iter().all(|&size| size == 1);
    let advance =
        |start: &mut usize, part: &tf::TensorSpec| Some(std::mem::replace(start, *start + part.shape.num_elements()?));
    is_one_row.then(|| parts.iter().scan(0, advance).collect())
}

/// A tensor as a matrix whose rows start at `axis`.
fn rows_at(dims: &[usize], axis: usize) -> Region {
    Region::whole(&[dims[..axis].iter().product(), dims[axis..].iter().product()])
}

/// The gradient of each output, with zeros where there is none.
pub(super) fn dense_gradients(forward: &Operation, gradients: &[Gradient]) -> Result<Vec<Tensor>> {
    gradients.iter().zip(forward.outputs()).map(|(gradient, output)| gradient.or_zeros_like(output)).collect()
}

fn pack() -> OpDef {
    OpDef::new("Pack", "(values: N * T) -> (output: T)")
        .attrs("T in data; axis: int = 0")
        .shape(|args| {
            let shape = args.same_shape(0..args.inputs.len())?;
            let axis = resolve_axis(args.int("axis"), shape.rank().ok_or_else(Stop::unknown)? + 1)?;
            let mut dims = Dims::from_slice(shape.raw());
            dims.insert(axis, args.inputs.len());
            Ok(dims)
        })
        .kernel(|call| {
            join(call.inputs, resolve_axis(call.int("axis"), call.output_dims(0).len())?, call.output_dims(0))
        })
        .forwards_hints()
        .gradients(|forward, grads| {
            let parts =
                op("Unpack").input(&grads[0]).attr("num", forward.inputs().len()).attrs_of(forward.op()).run()?;
            Ok(parts.into_iter().map(Gradient::from).collect())
        })
}

fn unpack() -> OpDef {
    OpDef::new("Unpack", "(value: T) -> (output: num * T)")
        .attrs("T in data; axis: int = 0")
        .shape(|args| {
            let (mut dims, count) = (Dims::from_slice(args.dims(0)?), args.int("num") as usize);
            let axis = resolve_axis(args.int("axis"), dims.len())?;
            let size = dims.remove(axis);
            ensure!(dim::agree(size, count), "axis {axis} has size {size}, so it does not unpack into {count}");
            Ok(dims)
        })
        .kernel(|call| cut(call, call.input(0), resolve_axis(call.int("axis"), call.input(0).dims().len())?))
        .views(View::Runs {
            input: 0,
            starts: |args, parts| starts_of_parts(args.input(0).dims(), args.int("axis"), parts),
        })
        .forwards_hints()
        .gradients(|forward, grads| {
            Ok(vec![tf::stack(dense_gradients(forward, grads)?, forward.op().int("axis"))?.into()])
        })
}

/// The shape that joining tensors along `axis` gives. An item is `None` where even the rank is unknown.
fn joined_dims<'a>(parts: impl Iterator<Item = Option<&'a [usize]>> + Clone, axis: Option<i64>) -> Inferred<Dims> {
    let first = parts.clone().flatten().next().ok_or_else(Stop::unknown)?;
    ensure!(!first.is_empty(), "scalars cannot be concatenated; use stack");
    let axis = resolve_axis(axis.ok_or_else(|| Stop::of_rank(first.len()))?, first.len())?;
    let (mut dims, mut total) = (Dims::from_slice(first), 0);
    for part in parts {
        dims[axis] = dim::UNKNOWN;
        if let Some(part) = part {
            dims = dim::merge_all(&dims, part).ok_or_else(|| {
                error!(InvalidArgument, "shapes {} and {} may differ only along axis {axis}", Show(first), Show(part))
            })?;
        }
        total = dim::add(total, dims[axis]);
    }
    dims[axis] = total;
    Ok(dims)
}

/// `places` gives the indices of the values and of the axis among so many inputs.
fn concat(name: &'static str, signature: &'static str, places: fn(usize) -> (std::ops::Range<usize>, usize)) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in data")
        .shape(move |args| {
            let (values, axis) = places(args.inputs.len());
            joined_dims(values.map(|value| args.dims(value).ok()), args.lone_int(axis)?)
        })
        .kernel(move |call| {
            let ((values, axis), dims) = (places(call.inputs.len()), call.output_dims(0));
            join(&call.inputs[values], resolve_axis(call.input(axis).ints()[0], dims.len())?, dims)
        })
        .gradients(move |forward, grads| {
            let (values, axis) = places(forward.inputs().len());
            let (mut gradients, values) = (vec![Gradient::NONE; values.start], &forward.inputs()[values]);
            let axis = tf::reshape(tf::cast(forward.input(axis), DType::Int32), ())?;
            let known = axis
                .ints()
                .first()
                .and_then(|&axis| values.iter().map(|value| value.shape().get(axis)).collect::<Option<Dims>>())
                .filter(|_| !axis.is_symbolic());
            let sizes = match known {
                Some(sizes) => shape_vector(&sizes, DType::Int64),
                None => tf::stack(values.iter().map(|value| sizes_of(value)?.slice(s![&axis])), 0),
            };
            let parts = op("SplitV").input(&grads[0]).input(sizes).input(axis).attr("num_split", values.len()).run()?;
            gradients.extend(parts.into_iter().map(Gradient::from));
            Ok(gradients)
        })
}

fn concat_offset() -> OpDef {
    OpDef::new("ConcatOffset", "(concat_dim: int32, shape: N * shape_type) -> (offset: N * shape_type)")
        .attrs("shape_type in index = int32")
        .shape(|args| {
            let ([], [_]) = (args.ranked(0)?, args.ranked(1)?);
            Ok(args.same_shape(1..args.inputs.len())?)
        })
        .kernel(|call| {
            let shapes =
                (1..call.inputs.len()).map(|input| call.args().shape_input(input)).collect::<Inferred<Vec<_>>>()?;
            let axis = call.input(0).ints()[0];
            let mut offset =
                Dims::from_elem(0, joined_dims(shapes.iter().map(|dims| Some(&dims[..])), Some(axis))?.len());
            let axis = resolve_axis(axis, offset.len())?;
            let start_of = |dims: &Dims| {
                let start = shape_vector(&offset, call.specs[0].dtype);
                offset[axis] = dim::add(offset[axis], dims[axis]);
                start
            };
            shapes.iter().map(start_of).collect::<Result<Outputs>>()
        })
        .not_differentiable()
}

/// `value` and `axis` are the indices of those inputs.
fn splitter(name: &'static str, signature: &'static str, value: usize, axis: usize) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in data")
        .kernel(move |call| {
            let whole = call.input(value);
            cut(call, whole, resolve_axis(call.input(axis).ints()[0], whole.dims().len())?)
        })
        .gradients(move |forward, grads| {
            let mut gradients = vec![Gradient::NONE; value];
            gradients.push(tf::concat(dense_gradients(forward, grads)?, forward.input(axis))?.into());
            Ok(gradients)
        })
}

fn part_count(args: &Args) -> Result<usize> {
    ensure!(args.int("num_split") > 0, "num_split must be positive, not {}", args.int("num_split"));
    Ok(args.int("num_split") as usize)
}

fn equal_parts(args: &Args) -> Inferred<Dims> {
    let (count, mut dims) = (part_count(args)?, Dims::from_slice(args.dims(1)?));
    let axis = args.axis(0, dims.len(), dims.len())?;
    dims[axis] = dim::exact_div(dims[axis], count).ok_or_else(|| {
        error!(InvalidArgument, "axis {axis} has size {}, which does not split into {count} equal parts", dims[axis])
    })?;
    Ok(dims)
}

fn listed_parts(args: &Args) -> Inferred<Vec<TensorShape>> {
    let (count, [listed], axis) = (part_count(args)?, args.ranked(1)?, args.lone_int(2)?);
    ensure!(dim::agree(listed, count), "there are {listed} sizes for {count} parts");
    let dims = args.dims(0)?;
    let axis = resolve_axis(axis.ok_or_else(|| Stop::of_rank(dims.len()))?, dims.len())?;
    let sizes = args.partial_ints(1).unwrap_or_else(|_| PartialInts::from_elem(None, count));
    let open = sizes.iter().filter(|&&size| size == Some(-1)).count();
    ensure!(open <= 1, "only one size may be -1");
    let mut taken = 0;
    for &size in sizes.iter().filter(|&&size| size != Some(-1)) {
        taken = dim::add(taken, args.partial_size(1, size)?);
    }
    let rest = match (dim::known(dims[axis]), dim::known(taken)) {
        (Some(size), Some(taken)) => {
            ensure!(
                taken == size || (taken < size && open == 1),
                "parts of {taken} in all do not make up a size of {size}"
            );
            size - taken
        }
        _ => dim::UNKNOWN,
    };
    let part = |size: Option<i64>| {
        let mut dims = Dims::from_slice(dims);
        dims[axis] = size.map_or(dim::UNKNOWN, |size| usize::try_from(size).unwrap_or(rest));
        dims.into_shape()
    };
    Ok(sizes.into_iter().map(part).collect())
}
