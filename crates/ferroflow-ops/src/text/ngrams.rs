//! Reducing each window of neighbouring tokens.

use ferroflow_core::{self as tf, DType, Result, cast, ensure, gather, math, s};

use crate::{RaggedTensor, strings};

/// How [`ngrams`] makes one value of a window.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum of numbers.
    Sum,
    /// Their mean.
    Mean,
    /// Strings joined with this separator.
    StringJoin(String),
}

/// One value for each window of `width` neighbours along the last axis.
///
/// # Errors
/// If `width` is zero, or the reduction does not suit the dtype.
pub fn ngrams(data: &RaggedTensor, width: usize, reduction_type: Reduction) -> Result<RaggedTensor> {
    ensure!(width > 0, "ngrams: the width must be positive");
    if data.ragged_rank() == 0 {
        let one_row = RaggedTensor::from_row_lengths(data, (data.nrows(),))?;
        return tf::Tensors::from(ngrams(&one_row, width, reduction_type)?.flat_values()).unpack();
    }
    let (outer, splits) = data.nested_row_splits().split_at(data.ragged_rank() - 1);
    let (row_starts, row_ends) = (splits[0].slice(s![..-1])?, splits[0].slice(s![1..])?);
    let firsts = crate::ragged::range(&row_starts, math::maximum(&row_starts, row_ends - width + 1), 1i64)?;
    let positions = tf::expand_dims(firsts.flat_values(), 1)? + cast(tf::range(width), DType::Int64);
    let windows = gather(data.flat_values(), positions, ());
    let values = match reduction_type {
        Reduction::Sum => math::reduce_sum(windows, 1),
        Reduction::Mean => math::reduce_mean(windows, 1),
        Reduction::StringJoin(separator) => {
            strings::reduce_join(windows, strings::ReduceJoin::new().axis(1).separator(separator))
        }
    };
    outer
        .iter()
        .rev()
        .try_fold(firsts.with_flat_values(values)?, |inner, splits| RaggedTensor::from_row_splits(inner, splits))
}
