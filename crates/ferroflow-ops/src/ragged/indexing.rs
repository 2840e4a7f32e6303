//! Indexing a ragged tensor.

use ferroflow_core::internal::ops::{Item, Operand, as_indices};
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, Index, IntoIndex, IntoTensor, Result, Tensor, bail, ensure, s};

use super::{Parts, RaggedTensor};

impl RaggedTensor {
    /// Python's `self[index]`, where the result is still ragged, as in `s![1..]` or `s![.., ..2]`.
    ///
    /// # Errors
    /// If the result is dense, for which there is [`get`](Self::get). As in TensorFlow, a position on a ragged axis
    /// needs positions on all the axes before it.
    #[track_caller]
    pub fn slice(&self, index: impl IntoIndex) -> Result<Self> {
        let parts = select(&self.0, &index.into_index()?)?;
        let is_like_self = self.ragged_rank() == 0 && parts.values.rank() != Some(0);
        ensure!(!parts.splits.is_empty() || is_like_self, "RaggedTensor::slice: the result is not ragged; use get");
        Ok(Self(parts))
    }

    /// Python's `self[index]`, where the result is dense, as in `s![0]` or `s![0, 1..]`.
    ///
    /// # Errors
    /// If a position is out of range, or the result is ragged, for which there is [`slice`](Self::slice).
    #[track_caller]
    pub fn get(&self, index: impl IntoIndex) -> Result<Tensor> {
        let parts = select(&self.0, &index.into_index()?)?;
        ensure!(parts.splits.is_empty(), "RaggedTensor::get: the result is ragged; use slice");
        Ok(parts.values)
    }

    /// The outermost rows at a vector of `indices`.
    #[track_caller]
    pub fn gather(&self, indices: impl IntoTensor) -> Result<Self> {
        gather(&self.0, &indices.into_tensor()?).map(Self)
    }
}

#[track_caller]
fn gather(parts: &Parts, indices: &Tensor) -> Result<Parts> {
    if parts.splits.is_empty() {
        return Ok(Parts { values: tf::gather(&parts.values, indices, 0)?, splits: Vec::new() });
    }
    let call = op("RaggedGather").inputs(&parts.splits).inputs([&parts.values, indices]);
    let mut splits = call.attr("OUTPUT_RAGGED_RANK", parts.splits.len()).run()?.into_vec();
    Ok(Parts { values: splits.remove(parts.splits.len()), splits })
}

#[track_caller]
fn select(parts: &Parts, index: &[Index]) -> Result<Parts> {
    let Some((first, rest)) = index.split_first() else { return Ok(parts.clone()) };
    if parts.splits.is_empty() {
        return Ok(Parts { values: parts.values.slice(index)?, splits: Vec::new() });
    }
    ensure!(!matches!(first.0, Ok(Item::NewAxis | Item::Ellipsis)), "a ragged tensor's index has positions and ranges");
    let rows = tf::range(parts.nrows())?.slice(&index[..1])?;
    if rows.rank() == Some(0) {
        return select(&gather(parts, &tf::reshape(rows, [1])?)?.inner(), rest);
    }
    select_in_rows(&gather(parts, &rows)?, rest)
}

/// Applies an index to each row.
#[track_caller]
fn select_in_rows(parts: &Parts, index: &[Index]) -> Result<Parts> {
    let Some((first, rest)) = index.split_first() else { return Ok(parts.clone()) };
    let Some(splits) = parts.splits.first() else { return select(parts, &[&s![..], index].concat()) };
    let Item::Range { start, end, step } = first.0.clone()? else {
        bail!("only a range can index a ragged axis across rows, since some may be too short for a position");
    };
    let lengths = super::lengths(splits)?;
    // As in Python, a backward range may end before the first item.
    let before = if step < 0 { -1 } else { 0 };
    let least = tf::zeros_like(&lengths)? + before;
    let greatest = &lengths + before;
    let least = least.eval()?;
    let greatest = greatest.eval()?;
    let offsets = splits.slice(s![..-1])?;
    let bound = |given: Option<Operand>, is_least: bool| {
        let Some(given) = given else { return (&offsets + if is_least { &least } else { &greatest }).eval() };
        let given = as_indices("a bound", given.into_tensor_like(DType::Int64))?;
        let from_front = tf::where_(given.less(0), &given + &lengths, &given);
        (&offsets + tf::clip_by_value(from_front, &least, &greatest)).eval()
    };
    let picks = super::range(bound(start, step > 0), bound(end, step < 0), step)?;
    Ok(select_in_rows(&gather(&parts.inner(), picks.flat_values())?, rest)?.under(picks.row_splits().clone()))
}
