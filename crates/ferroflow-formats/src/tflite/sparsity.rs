//! Sparse constants.
//!
//! The tensor may be cut into blocks, which adds an axis for each one that is cut. The axes are then walked in some order,
//! as the levels of a tree. Each level is dense, or lists its indices as compressed sparse rows do.

use super::Table;
use crate::error::{Result, ensure, error};

pub(super) struct Sparsity {
    levels: Vec<Level>,
}

struct Level {
    size: usize,
    /// How far a step along it goes in the dense tensor.
    stride: usize,
    rows: Option<Rows>,
}

/// The indices that are present under node `n` of the level above are `indices[bounds[n]..bounds[n + 1]]`.
struct Rows {
    bounds: Vec<usize>,
    indices: Vec<usize>,
}

/// A vector of a union, whose type is in `field` and whose table is in the next.
fn index_vector(level: Table, field: usize) -> Result<Vec<usize>> {
    let table = level.table(field + 1)?;
    Ok(match level.get(field, 0u8)? {
        1 => table.vector::<u32>(0)?.into_iter().map(|index| index as usize).collect(),
        2 => table.vector::<u16>(0)?.into_iter().map(usize::from).collect(),
        3 => table.vector::<u8>(0)?.into_iter().map(usize::from).collect(),
        other => return Err(error!(Corrupt, "sparse indices are of type {other}")),
    })
}

impl Sparsity {
    /// The elements of `shape` must be countable in a `usize`.
    pub(super) fn read(table: Table, shape: &[usize]) -> Result<Self> {
        const MOST_LEVELS: usize = 32;
        let order = Vec::from_iter(table.vector::<u32>(0)?.into_iter().map(|axis| axis as usize));
        let cut_axes = table.vector::<u32>(1)?;
        let tables = table.tables(2)?;
        let count = shape.len() + cut_axes.len();
        let is_whole = count <= MOST_LEVELS && order.len() == count && tables.len() == count;
        ensure!(is_whole && (0..count).all(|axis| order.contains(&axis)), Corrupt, "its sparse axes do not add up");

        let mut sizes = shape.to_vec();
        let mut strides = Vec::from_iter((1..=shape.len()).map(|next| shape[next..].iter().product::<usize>()));
        for axis in cut_axes.into_iter().map(|axis| axis as usize) {
            let level = order.iter().position(|&own| own == sizes.len()).unwrap_or_default();
            let block = tables[level].get(1, 0u32)? as usize;
            let fits = axis < shape.len() && block > 0 && sizes[axis].is_multiple_of(block);
            ensure!(fits, Corrupt, "blocks of {block} do not fit axis {axis} of {shape:?}");
            sizes[axis] /= block;
            sizes.push(block);
            strides.push(strides[axis]);
            strides[axis] *= block;
        }

        let level = |(table, axis): (Table, usize)| {
            let rows = || Result::<_>::Ok(Rows { bounds: index_vector(table, 2)?, indices: index_vector(table, 4)? });
            Ok(Level { size: sizes[axis], stride: strides[axis], rows: table.flag(0)?.then(rows).transpose()? })
        };
        Ok(Self { levels: tables.into_iter().zip(order).map(level).collect::<Result<_>>()? })
    }

    /// Where each stored element lies in the dense tensor. The file has room for `room` of them.
    pub(super) fn positions(&self, room: usize) -> Result<Vec<usize>> {
        // Every node of a dense level leads to a row or to an element, so the file bounds their number.
        let row_counts = self.levels.iter().flat_map(|level| &level.rows).map(|rows| rows.bounds.len());
        let most_nodes = row_counts.fold(room, usize::max);
        self.levels.iter().try_fold(vec![0], |above, level| level.positions(&above, most_nodes))
    }
}

impl Level {
    fn positions(&self, above: &[usize], most_nodes: usize) -> Result<Vec<usize>> {
        let Some(Rows { bounds, indices }) = &self.rows else {
            ensure!(above.len().saturating_mul(self.size) <= most_nodes, Corrupt, "it lacks sparse elements");
            return Ok(above.iter().flat_map(|start| (0..self.size).map(move |at| start + at * self.stride)).collect());
        };
        let are_rows = bounds.len() > above.len() && bounds.is_sorted() && bounds.last() <= Some(&indices.len());
        ensure!(are_rows && indices.iter().all(|&at| at < self.size), Corrupt, "its sparse indices are out of range");
        let rows = above.iter().zip(bounds.windows(2).map(|row| &indices[row[0]..row[1]]));
        Ok(rows.flat_map(|(start, row)| row.iter().map(move |at| start + at * self.stride)).collect())
    }
}
