//! Moving a sparse tensor's entries.

use ferroflow_core::internal::ops::creation::filled;
use ferroflow_core::internal::ops::rows::{self, Update};
use ferroflow_core::internal::ops::{Ints, region};

use super::{Sparse, check, in_order, index_matrix, part_shapes, positions};
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "SparseToDense",
            "(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T) -> (dense: T)",
        )
        .attrs("T in data; Tindices in index; validate_indices: bool = true")
        .shape(|args| {
            args.ranked::<0>(3)?;
            args.shape_input(1)
        })
        .kernel(to_dense)
        .moves(&["sparse_values", "default_value"], "dense"),
        OpDef::new(
            "SparseReorder",
            "(input_indices: int64, input_values: T, input_shape: int64)
                -> (output_indices: int64, output_values: T)",
        )
        .attrs("T in data")
        .shape(|args| Ok(part_shapes(check(args, [0, 1, 2])?)))
        .kernel(|call| {
            let sparse = Sparse::new(call, [0, 1, 2])?;
            in_order(sparse.entries().zip(0..).collect(), sparse.values, sparse.dims.len())
        })
        .moves(&["input_values"], "output_values"),
        OpDef::new(
            "SparseReshape",
            "(input_indices: int64, input_shape: int64, new_shape: int64)
                -> (output_indices: int64, output_shape: int64)",
        )
        .shape(|args| {
            let ([count, columns], [rank], [new_rank]) = (args.ranked(0)?, args.ranked(1)?, args.ranked(2)?);
            ensure!(dim::agree(columns, rank), "indices of {columns} axes do not fit a shape of rank {rank}");
            Ok(vec![[count, new_rank].into(), [new_rank].into()])
        })
        .kernel(reshape)
        .not_differentiable(),
        OpDef::new(
            "SparseConcat",
            "(indices: N * int64, values: N * T, shapes: N * int64)
                -> (output_indices: int64, output_values: T, output_shape: int64)",
        )
        .attrs("T in data; concat_dim: int")
        .shape(|args| {
            let parts = args.inputs.len() / 3;
            let mut total = [0, dim::UNKNOWN];
            for part in 0..parts {
                let [count, rank] = check(args, [part, parts + part, 2 * parts + part])?;
                ensure!(dim::agree(rank, total[1]), "the ranks {rank} and {} differ", total[1]);
                total = [dim::add(total[0], count), rank.min(total[1])];
            }
            Ok(part_shapes(total))
        })
        .composed(concat)
        .moves(&["values"], "output_values"),
        OpDef::new(
            "SparseSlice",
            "(indices: int64, values: T, shape: int64, start: int64, size: int64)
                -> (output_indices: int64, output_values: T, output_shape: int64)",
        )
        .attrs("T in data")
        .shape(|args| {
            args.same_shape(2..5)?;
            Ok(part_shapes([dim::UNKNOWN, check(args, [0, 1, 2])?[1]]))
        })
        .kernel(slice)
        .moves(&["values"], "output_values"),
        OpDef::new(
            "SparseFillEmptyRows",
            "(indices: int64, values: T, dense_shape: int64, default_value: T)
                -> (output_indices: int64, output_values: T, empty_row_indicator: bool, reverse_index_map: int64)",
        )
        .attrs("T in data")
        .shape(|args| {
            let [count, rank] = check(args, [0, 1, 2])?;
            let [] = args.ranked(3)?;
            ensure!(rank > 0, "a scalar has no rows");
            Ok(vec![[dim::UNKNOWN, rank].into(), TensorShape::of_rank(1), TensorShape::of_rank(1), [count].into()])
        })
        .composed(fill_empty_rows)
        .moves(&["values", "default_value"], "output_values"),
    ]
}

fn to_dense(call: &mut Call) -> Result<Tensor> {
    let indices = call.input(0);
    let values = call.input(2);
    let dims = call.output_dims(0);
    let [count, rank] = match *indices.dims() {
        [] => [1, 1],
        [count] => [count, 1],
        [count, rank] => [count, rank],
        _ => bail!("sparse_indices must have rank 2 or less, not shape {}", indices.shape()),
    };
    ensure!(rank == dims.len(), "indices of {rank} axes do not fit shape {}", Show(dims));
    ensure!(
        values.dims().is_empty() || values.dims() == [count],
        "there are {count} indices for values of shape {}",
        values.shape()
    );
    let mut dense = filled(call.input(3), dims)?;
    let positions = positions(&indices.reshaped(&[count, rank]), dims)?;
    if let Some(at) = positions.windows(2).position(|pair| pair[0] >= pair[1]).filter(|_| call.flag("validate_indices"))
    {
        bail!("index {} is out of order or repeated; sparse::reorder sorts a sparse tensor", at + 1);
    }
    rows::scatter(Update::Replace, &mut dense, &positions, &region::broadcast(values, &[count])?)?;
    Ok(dense)
}

fn reshape(call: &mut Call) -> Result<[Tensor; 2]> {
    let dims = call.args().shape_input(1)?;
    let mut sizes = call.input(2).ints();
    let total = dims.iter().try_fold(1i64, |total, &size| total.checked_mul(size.max(1) as i64));
    let total = total.ok_or_else(|| error!(InvalidArgument, "shape {} has too many elements", Show(&dims)))?;
    let total = if dims.contains(&0) { 0 } else { total };
    let product = |sizes: &[i64]| sizes.iter().try_fold(1i64, |product, &size| product.checked_mul(size));
    if let Some(open) = sizes.iter().position(|&size| size == -1) {
        sizes[open] = 1;
        sizes[open] = product(&sizes).and_then(|others| total.checked_div(others)).unwrap_or(-1);
    }
    let fits = sizes.iter().all(|&size| size >= 0) && product(&sizes) == Some(total);
    ensure!(fits, "shape {} cannot be reshaped to {:?}", Show(&dims), call.input(2).ints());
    let unravel = |mut position: usize| {
        let mut index = sizes.clone();
        index.iter_mut().rev().for_each(|at| (*at, position) = (position as i64 % *at, position / *at as usize));
        index
    };
    let indices = index_matrix(positions(call.input(0), &dims)?.into_iter().map(unravel), sizes.len())?;
    Ok([indices, sizes.to_vec().into_tensor()?])
}

fn concat(call: &mut Call) -> Result<[Tensor; 3]> {
    let parts = call.inputs.len() / 3;
    let mut entries = Vec::new();
    let mut dims = call.args().shape_input(2 * parts)?;
    let axis = resolve_axis(call.int("concat_dim"), dims.len())?;
    dims[axis] = 0;
    for part in 0..parts {
        let mut sparse = Sparse::new(call, [part, parts + part, 2 * parts + part])?;
        let offset = dims[axis];
        let len = std::mem::replace(&mut sparse.dims[axis], dims[axis]);
        ensure!(sparse.dims == dims, "the shapes differ along another axis than {axis}");
        ensure!(offset + len <= i64::MAX as usize, "the joined axis is too long");
        for mut index in sparse.entries().map(Ints::from_slice) {
            index[axis] += offset as i64;
            entries.push((index, entries.len()));
        }
        dims[axis] += len;
    }
    let [indices, values] = in_order(entries, &tf::concat(&call.inputs[parts..2 * parts], 0)?, dims.len())?;
    Ok([indices, values, shape_vector(&dims, DType::Int64)?])
}

fn slice(call: &mut Call) -> Result<[Tensor; 3]> {
    let sparse = Sparse::new(call, [0, 1, 2])?;
    let starts = call.args().shape_input(3)?;
    let sizes = call.args().shape_input(4)?;
    let dims: Dims =
        (0..sizes.len()).map(|axis| sizes[axis].min(sparse.dims[axis].saturating_sub(starts[axis]))).collect();
    let shift = |index: &[i64]| -> Option<Ints> {
        let shifted = index.iter().zip(&starts).map(|(&at, &start)| at - start as i64);
        shifted.zip(&dims).map(|(at, &size)| (0..size as i64).contains(&at).then_some(at)).collect()
    };
    let (indices, sources): (Vec<_>, Vec<usize>) =
        sparse.entries().zip(0usize..).filter_map(|(index, at)| Some((shift(index)?, at))).unzip();
    Ok([
        index_matrix(indices, dims.len())?,
        rows::gather_along(sparse.values, 0, &sources)?,
        shape_vector(&dims, DType::Int64)?,
    ])
}

fn fill_empty_rows(call: &mut Call) -> Result<[Tensor; 4]> {
    let sparse = Sparse::new(call, [0, 1, 2])?;
    let count = sparse.values.count();
    let rank = sparse.dims.len();
    let mut is_empty = filled(&true.into_tensor()?, &sparse.dims[..1])?;
    sparse.entries().for_each(|index| is_empty.data_mut::<u8>()[index[0] as usize] = 0);
    // Each entry's row, and its position among the values, of which the default is the last.
    let mut entries: Vec<(i64, usize)> = rows::with_capacity(count + sparse.dims[0])?;
    entries.extend(sparse.entries().map(|index| index[0]).zip(0..));
    entries.extend((0..).zip(is_empty.data::<bool>()).filter(|(_, empty)| **empty).map(|(row, _)| (row, count)));
    entries.sort_unstable();
    let mut places = vec![0; count];
    let indices = entries.iter().enumerate().map(|(place, &(row, source))| match places.get_mut(source) {
        Some(slot) => {
            *slot = place;
            Ints::from_slice(sparse.index(source))
        }
        None => std::iter::once(row).chain(std::iter::repeat_n(0, rank - 1)).collect(),
    });
    let indices = index_matrix(indices, rank)?;
    let values = tf::concat([sparse.values, &call.input(3).reshaped(&[1])], 0)?;
    let sources: Vec<_> = entries.iter().map(|&(_, source)| source).collect();
    Ok([indices, rows::gather_along(&values, 0, &sources)?, is_empty, places.into_tensor()?])
}
