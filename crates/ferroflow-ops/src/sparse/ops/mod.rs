//! Ops on sparse tensors, each of which is three inputs: `indices`, `values` and `dense_shape`.

mod arithmetic;
mod counts;
mod crosses;
mod derived;
mod features;
mod groups;
mod layout;
mod serializing;

use ferroflow_core::internal::ops::addressed_positions;
use ferroflow_core::internal::ops::rows::{self, Skip};

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    let families = [
        arithmetic::ops,
        counts::ops,
        crosses::ops,
        derived::ops,
        features::ops,
        groups::ops,
        layout::ops,
        serializing::ops,
    ];
    families.into_iter().flat_map(|family| family()).collect()
}

/// Checks that three inputs have the shapes of a sparse tensor's parts, and gives its number of entries and its rank.
pub(crate) fn check(args: &Args, inputs: [usize; 3]) -> Result<[usize; 2]> {
    let [rows, columns] = args.ranked(inputs[0])?;
    let [count] = args.ranked(inputs[1])?;
    let [rank] = args.ranked(inputs[2])?;
    ensure!(dim::agree(rows, count), "there are {rows} indices for {count} values");
    ensure!(dim::agree(columns, rank), "indices of {columns} axes do not fit a shape of rank {rank}");
    Ok([rows.min(count), columns.min(rank)])
}

/// The shapes of the parts of a sparse tensor.
pub(crate) fn part_shapes([count, rank]: [usize; 2]) -> Vec<TensorShape> {
    vec![[count, rank].into(), [count].into(), [rank].into()]
}

/// An eager sparse tensor whose indices are all inside its shape.
pub(crate) struct Sparse<'a> {
    indices: &'a [i64],
    pub values: &'a Tensor,
    pub dims: Dims,
}

impl<'a> Sparse<'a> {
    /// The parts must have passed [`check`].
    pub(crate) fn new(call: &'a Call, [indices, values, shape]: [usize; 3]) -> Result<Self> {
        let sparse = Self {
            indices: call.input(indices).data(),
            values: call.input(values),
            dims: call.args().shape_input(shape)?,
        };
        let is_inside =
            |index: &&[i64]| index.iter().zip(&sparse.dims).all(|(&at, &size)| (0..size as i64).contains(&at));
        if let Some(index) = sparse.entries().find(|index| !is_inside(index)) {
            bail!("index {index:?} is out of range for shape {}", Show(&sparse.dims));
        }
        Ok(sparse)
    }

    pub(crate) fn check_order(&self) -> Result<()> {
        let is_ordered = self.entries().is_sorted_by(|a, b| a < b);
        ensure!(is_ordered, "indices are out of order or repeated; sparse::reorder sorts a sparse tensor");
        Ok(())
    }

    fn index(&self, entry: usize) -> &'a [i64] {
        &self.indices[entry * self.dims.len()..][..self.dims.len()]
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &'a [i64]> {
        (0..self.values.count()).map(|entry| self.index(entry))
    }
}

pub(crate) fn index_matrix<I: AsRef<[i64]>>(indices: impl IntoIterator<Item = I>, rank: usize) -> Result<Tensor> {
    let mut flat = Vec::new();
    let count = indices.into_iter().inspect(|index| flat.extend_from_slice(index.as_ref())).count();
    Tensor::from_vec(flat, [count, rank])
}

/// The row-major position of each row of `indices` in a tensor of shape `dims`, which must be small enough to exist.
pub(crate) fn positions(indices: &Tensor, dims: &[usize]) -> Result<Vec<usize>> {
    Ok(addressed_positions(dims, indices, Skip::Nothing)?.0)
}

/// The parts of a sparse matrix whose rows have these lengths, and whose entries are packed to the left.
pub(crate) fn from_rows(lengths: &[usize], values: Tensor) -> Result<[Tensor; 3]> {
    let indices = (0..).zip(lengths).flat_map(|(row, &len)| (0..len as i64).map(move |column| [row, column]));
    let shape = [lengths.len(), lengths.iter().copied().max().unwrap_or(0)];
    Ok([index_matrix(indices, 2)?, values, shape.into_tensor()?])
}

/// The indices and values of `entries`, each of which is an index and a position in `values`, in row-major order.
fn in_order<I: AsRef<[i64]>>(mut entries: Vec<(I, usize)>, values: &Tensor, rank: usize) -> Result<[Tensor; 2]> {
    entries.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
    let (indices, sources): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
    Ok([index_matrix(indices, rank)?, rows::gather_along(values, 0, &sources)?])
}
