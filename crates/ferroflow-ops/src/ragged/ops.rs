//! Ops on ragged tensors, each of which is flat values and a partition into rows for each ragged axis.

use ferroflow_core::internal::ops::rows::{self, NOWHERE, Skip, Update};
use ferroflow_core::internal::ops::{Ints, broadcast, cast, region, stacked};

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    [on_parts, super::variants::ops].into_iter().flat_map(|family| family()).collect()
}

fn on_parts() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "RaggedRange",
            "(starts: T, limits: T, deltas: T) -> (rt_nested_splits: Tsplits, rt_dense_values: T)",
        )
        .attrs("T in floats | index = int32; Tsplits in index = int64")
        .shape(|args| {
            ensure!(args.inputs.iter().all(|input| input.rank() <= Some(1)), "the bounds must be scalars or vectors");
            args.same_shape((0..3).filter(|&index| args.input(index).rank() == Some(1)))?;
            let rows = args.broadcast_shape().map_err(|_| Stop::of_rank(1))?.raw().first().copied().unwrap_or(1);
            Ok(vec![[dim::add(rows, 1)].into(), TensorShape::of_rank(1)])
        })
        .composed(|call| {
            let count = call.output_dims(0)[0] - 1;
            let bounds =
                call.inputs.iter().map(|bound| region::broadcast(bound, &[count])).collect::<Result<Vec<_>>>()?;
            let range = |row| op("Range").inputs(bounds.iter().map(|bound| bound.view(row, &[]))).output();
            // `Range` refuses a limit on the wrong side of the start, where a row is just empty.
            let is_backward = math::not_equal(bounds[1].less(&bounds[0]), bounds[2].less(0))?;
            ensure!(!math::reduce_any(bounds[2].equal(0), ())?.item::<bool>()?, "a delta must not be zero");
            let nothing = Tensor::zeros(call.specs[1].dtype, &[0])?;
            let row = |(row, &is_backward): (usize, &bool)| if is_backward { Ok(nothing.clone()) } else { range(row) };
            let rows = is_backward.data().iter().enumerate().map(row).collect::<Result<Vec<_>>>()?;
            Ok([
                splits_of(rows.iter().map(Tensor::count), call.specs[0].dtype)?,
                tf::concat(rows.iter().chain([&nothing]), 0)?,
            ])
        })
        .not_differentiable(),
        OpDef::new(
            "RaggedGather",
            "(params_nested_splits: PARAMS_RAGGED_RANK * Tsplits, params_dense_values: Tvalues, indices: Tindices)
                -> (output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits, output_dense_values: Tvalues)",
        )
        .attrs("Tvalues in data; Tindices in index; Tsplits in index = int64")
        .shape(|args| {
            let levels = args.inputs.len() - 2;
            let outputs = args.int("OUTPUT_RAGGED_RANK") as usize;
            let rank = args.at_least(levels + 1, 1)?.len();
            ensure!(outputs == levels + rank - 1, "OUTPUT_RAGGED_RANK must be {}, not {outputs}", levels + rank - 1);
            let mut shapes = vec![TensorShape::of_rank(1); outputs];
            shapes.push(stacked(dim::UNKNOWN, &args.at_least(levels, 1)?[1..]).into_shape());
            Ok(shapes)
        })
        .kernel(gather)
        .moves(&["params_dense_values"], "output_dense_values"),
        OpDef::new(
            "RaggedTensorToSparse",
            "(rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: T)
                -> (sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64)",
        )
        .attrs("T in data; Tsplits in index = int64")
        .shape(|args| {
            let levels = args.inputs.len() - 1;
            let rank = levels + args.at_least(levels, 1)?.len();
            let count = dim::product(args.dims(levels)?);
            Ok(vec![[count, rank].into(), [count].into(), [rank].into()])
        })
        .kernel(to_sparse)
        .moves(&["rt_dense_values"], "sparse_values"),
        OpDef::new(
            "RaggedTensorToTensor",
            "(shape: Tshape, values: T, default_value: T, row_partition_tensors: num_row_partition_tensors * Tindex)
                -> (result: T)",
        )
        .attrs("T in data; Tindex in index; Tshape in index; row_partition_types: strings")
        .shape(requested_dims)
        .kernel(to_tensor)
        .moves(&["values", "default_value"], "result"),
    ]
}

/// The number of rows that a number of splits delimit.
pub(crate) fn row_count(splits: usize) -> Result<usize> {
    ensure!(splits > 0, "row splits cannot be empty");
    Ok(dim::known(splits).map_or(dim::UNKNOWN, |splits| splits - 1))
}

/// Checks the bounds of the rows of `count` values.
pub(crate) fn row_splits(splits: &Tensor, count: usize) -> Result<Vec<usize>> {
    let bounds = splits.ints();
    let is_valid = bounds.first() == Some(&0) && bounds.last() == Some(&(count as i64)) && bounds.is_sorted();
    ensure!(splits.rank() == Some(1) && is_valid, "row splits must be a vector that rises from 0 to {count}");
    Ok(bounds.iter().map(|&bound| bound as usize).collect())
}

/// The bounds of rows of these lengths.
pub(crate) fn splits_of(lengths: impl IntoIterator<Item = usize>, dtype: DType) -> Result<Tensor> {
    ensure!(matches!(dtype, DType::Int32 | DType::Int64), "row splits are int32 or int64, not {dtype}");
    let mut splits = vec![0];
    lengths.into_iter().for_each(|len| splits.push(splits[splits.len() - 1] + len as i64));
    Tensor::from_indices(&splits, dtype, &[splits.len()])
}

/// The checked splits of each ragged axis, outermost first.
pub(super) fn nested_splits(splits: &[Tensor], values: &Tensor) -> Result<Vec<Vec<usize>>> {
    let counts = splits[1..].iter().map(|inner| inner.count().saturating_sub(1)).chain([values.dims()[0]]);
    splits.iter().zip(counts).map(|(splits, count)| row_splits(splits, count)).collect()
}

fn gather(call: &mut Call) -> Result<Vec<Tensor>> {
    let (splits, [values, indices]) = call.inputs.split_last_chunk().expect("the schema has these inputs");
    let levels = nested_splits(splits, values)?;
    let dtype = splits[0].dtype();
    let dims = indices.dims();
    let uniform = |axis: usize| {
        let bounds = Tensor::allocate(DType::Int64, &dims[..axis])?;
        splits_of(std::iter::repeat_n(dims[axis], bounds.count()), dtype)
    };
    let mut outputs = (1..dims.len()).map(uniform).collect::<Result<Vec<_>>>()?;
    let mut picked = rows::positions(indices, &[levels[0].len() - 1], Skip::Nothing)?;
    for level in &levels {
        let spans = || picked.iter().map(|&row| level[row]..level[row + 1]);
        outputs.push(splits_of(spans().map(|span| span.len()), dtype)?);
        let mut inner = rows::with_capacity(spans().map(|span| span.len()).fold(0, dim::add))?;
        inner.extend(spans().flatten());
        picked = inner;
    }
    outputs.push(rows::gather_along(values, 0, &picked)?);
    Ok(outputs)
}

fn to_sparse(call: &mut Call) -> Result<[Tensor; 3]> {
    let (values, splits) = call.inputs.split_last().expect("the schema has these inputs");
    let levels = nested_splits(splits, values)?;
    let mut indices = call.allocate(0)?;
    let mut dims = Dims::from_slice(&[levels[0].len() - 1]);
    dims.extend(levels.iter().map(|level| level.windows(2).map(|span| span[1] - span[0]).max().unwrap_or(0)));
    dims.extend_from_slice(&values.dims()[1..]);
    for (mut position, index) in indices.data_mut::<i64>().chunks_mut(dims.len()).enumerate() {
        for axis in (1..dims.len()).rev() {
            let level = levels.get(axis - 1);
            let row = level
                .map_or_else(|| position / dims[axis], |level| level.partition_point(|&bound| bound <= position) - 1);
            let start = level.map_or(row * dims[axis], |level| level[row]);
            (index[axis], position) = ((position - start) as i64, row);
        }
        index[0] = position as i64;
    }
    Ok([indices, values.reshaped(&[values.count()]), shape_vector(&dims, DType::Int64)?])
}

/// The partitions of a call of `RaggedTensorToTensor`: its inputs after any that gives the number of rows.
fn partitions<'a>(args: &'a Args) -> Result<(&'a [tf::ByteString], &'a [Tensor])> {
    let kinds = args.text_list("row_partition_types");
    let tensors = &args.inputs[3..];
    let skipped = usize::from(kinds.first().is_some_and(|kind| *kind == "FIRST_DIM_SIZE"));
    ensure!(kinds.len() == tensors.len() && kinds.len() > skipped, "row_partition_types must describe each partition");
    Ok((&kinds[skipped..], &tensors[skipped..]))
}

fn requested_dims(args: &Args) -> Inferred<Dims> {
    let levels = partitions(args)?.0.len();
    let inner = &args.at_least(1, 1)?[1..];
    let mut dims = Dims::from_elem(dim::UNKNOWN, levels + 1);
    dims.extend_from_slice(inner);
    if args.input(0).rank() != Some(0) {
        let sizes = args.ints(0).ok_or_else(|| Stop::of_rank(dims.len()))?;
        let requested = TensorShape::from(sizes.as_slice());
        dims = dim::merge_all(&dims, requested.raw()).ok_or_else(|| {
            error!(InvalidArgument, "a ragged tensor of shape {} cannot become {requested}", Show(&dims))
        })?;
    }
    Ok(dims)
}

/// The row of each of a partition's values.
fn row_ids(kind: &tf::ByteString, partition: &Tensor, rows: usize) -> Result<Ints> {
    let bounds = partition.ints();
    if *kind == "VALUE_ROWIDS" {
        ensure!(
            bounds.is_sorted() && bounds.iter().all(|id| (0..rows as i64).contains(id)),
            "row ids must rise, and be below {rows}"
        );
        return Ok(bounds);
    }
    ensure!(*kind == "ROW_SPLITS" && bounds.len() == rows + 1, "{kind:?} is not a partition into {rows} rows");
    let splits = row_splits(partition, usize::try_from(bounds[rows]).unwrap_or(0))?;
    let mut ids = rows::with_capacity(splits[rows])?;
    ids.extend((0..).zip(splits.windows(2)).flat_map(|(row, span)| std::iter::repeat_n(row, span[1] - span[0])));
    Ok(ids.into())
}

fn to_tensor(call: &mut Call) -> Result<Tensor> {
    let args = call.args();
    let (kinds, tensors) = partitions(&args)?;
    let mut dims = requested_dims(&args)?;
    let values = call.input(1);
    let mut count = if kinds.len() + 3 < call.inputs.len() { args.size(3)? } else { row_count(tensors[0].count())? };
    let mut levels = Vec::new();
    dims[0] = dim::known(dims[0]).unwrap_or(count);
    for (axis, (kind, partition)) in (1..).zip(kinds.iter().zip(tensors)) {
        let ids = row_ids(kind, &cast(partition, DType::Int64)?, count)?;
        dims[axis] = dim::known(dims[axis]).unwrap_or_else(|| ids.chunk_by(i64::eq).map(<[_]>::len).max().unwrap_or(0));
        count = ids.len();
        levels.push(ids);
    }
    ensure!(count == values.dims()[0], "the partitions are of {count} values, not {}", values.dims()[0]);
    let default = call.input(2).dims();
    let inner = &values.dims()[1..];
    ensure!(*broadcast(default, inner)? == *inner, "a default of shape {} does not fit", Show(default));
    let mut output = region::broadcast(call.input(2), &dims)?;

    // The position of each row of the level above, among the output's rows of that rank. It starts as the identity.
    let mut above: Option<Vec<usize>> = None;
    for (ids, &width) in levels.iter().zip(&dims[1..]) {
        let start = |row: usize| above.as_ref().map_or(if row < dims[0] { row } else { NOWHERE }, |above| above[row]);
        let place = |row: usize, column| if row == NOWHERE || column >= width { NOWHERE } else { row * width + column };
        let places = ids.chunk_by(i64::eq).flat_map(|run| (0..run.len()).map(move |column| (run[0] as usize, column)));
        above = Some(places.map(|(row, column)| place(start(row), column)).collect());
    }
    rows::scatter(Update::Replace, &mut output, &above.unwrap_or_default(), values)?;
    Ok(output)
}
