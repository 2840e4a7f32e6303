//! `tf.ragged`.

mod indexing;
pub(crate) mod ops;
mod tensor;
mod variants;

pub(crate) use tensor::as_tensors;
pub use tensor::{FromRows, MaybeRagged, RaggedTensor, ToTensor};
pub(crate) use tensor::{Parts, splits_from_lengths};

use ferroflow_core::internal::ops::Operand;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, ensure, s};

/// Stacks rows of any lengths. A row that is a dense tensor keeps its inner axes dense, as with Python's `ragged_rank=1`.
/// For more ragged axes, the rows are ragged tensors themselves.
///
/// ```
/// # use ferroflow as tf;
/// let rows = tf::ragged::constant([vec![3, 1, 4], vec![], vec![5]])?;
/// assert_eq!(rows.row_splits().to_vec::<i64>()?, [0, 3, 3, 4]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If there are no rows, or they differ in dtype or rank.
#[track_caller]
pub fn constant(rows: impl IntoIterator<Item = impl MaybeRagged>) -> Result<RaggedTensor> {
    stack(&rows.into_iter().map(MaybeRagged::into_parts).collect::<Result<Vec<_>>>()?)
}

#[track_caller]
fn stack(rows: &[Parts]) -> Result<RaggedTensor> {
    let values = tf::concat(rows.iter().map(|row| &row.values), 0)?;
    let depth = rows[0].splits.len();
    ensure!(rows.iter().all(|row| row.splits.len() == depth), "ragged::constant: the rows differ in their ragged rank");
    let mut splits = vec![splits_from_lengths(tf::stack(rows.iter().map(Parts::nrows), 0)?)?];
    for level in 0..depth {
        splits.push(splits_from_lengths(tf::concat(rows.iter().map(|row| lengths(&row.splits[level])), 0)?)?);
    }
    Ok(RaggedTensor(Parts { values, splits }))
}

fn lengths(splits: &Tensor) -> Result<Tensor> {
    (splits.slice(s![1..])? - splits.slice(s![..-1])).eval()
}

/// One [`range`](ferroflow_core::range()) in each row. Each argument is a scalar, or a vector with an item for each row.
#[track_caller]
pub fn range(starts: impl IntoTensor, limits: impl IntoTensor, deltas: impl IntoTensor) -> Result<RaggedTensor> {
    let bounds = Operand::settle_together([starts.into_operand()?, limits.into_operand()?, deltas.into_operand()?])?;
    let [splits, values] = op("RaggedRange").inputs(bounds).attr("Tsplits", DType::Int64).unpack()?;
    Ok(RaggedTensor(Parts { values, splits: vec![splits] }))
}
