//! Lining up targets, predictions, sample weights and masks, for losses and metrics alike.

use crate::layers::geometry::aligned_mask;
use crate::prelude::*;

/// Where one tensor has a last axis of size 1 that the other lacks, gives both the same rank.
pub(crate) fn same_rank(a: &Tensor, b: &Tensor) -> Result<(Tensor, Tensor)> {
    let adjust = |longer: &Tensor, shorter: &Tensor| match shorter.rank() {
        Some(1) => Ok((longer.clone(), tf::expand_dims(shorter, -1)?)),
        _ => Ok((tf::squeeze(longer, -1)?, shorter.clone())),
    };
    let is_longer = |a: &Tensor, b: &Tensor| a.shape().get(-1) == Some(1) && a.rank() == b.rank().map(|rank| rank + 1);
    if is_longer(a, b) {
        adjust(a, b)
    } else if is_longer(b, a) {
        adjust(b, a).map(|(b, a)| (a, b))
    } else {
        Ok((a.clone(), b.clone()))
    }
}

/// Multiplies by weights whose axes are the first of the values', so that a sample's weight holds for all its steps.
pub(super) fn weighted(values: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let (values, weights) = same_rank(values, weights)?;
    tf::multiply(aligned_mask(&weights, &values), values)
}

/// The mean over the last axis of `function` of targets and predictions, once they are of one rank.
pub(crate) fn mean_of<T: IntoTensor>(
    y_true: &Tensor,
    y_pred: &Tensor,
    function: impl FnOnce(Tensor, Tensor) -> T,
) -> Result<Tensor> {
    let (y_true, y_pred) = same_rank(y_true, y_pred)?;
    let values = function(y_true, y_pred).into_tensor()?;
    if values.rank() == Some(0) { Ok(values) } else { tf::reduce_mean(values, -1) }
}

/// The weights in `dtype`, with zeros where the mask is false.
pub(crate) fn masked(weights: Option<&Tensor>, mask: Option<&Tensor>, dtype: DType) -> Result<Option<Tensor>> {
    let cast = |tensor: Option<&Tensor>| tensor.map(|tensor| tf::cast(tensor, dtype)).transpose();
    match (cast(weights)?, cast(mask)?) {
        (Some(weights), Some(mask)) => {
            let (mut weights, mask) = same_rank(&weights, &mask)?;
            while weights.rank() > Some(0) && weights.rank() < mask.rank() {
                weights = tf::expand_dims(weights, -1)?;
            }
            tf::multiply(weights, mask).map(Some)
        }
        (weights, mask) => Ok(weights.or(mask)),
    }
}

/// Class numbers without the last axis of size 1 that they may come with.
pub(crate) fn sparse_labels(y_true: &Tensor, y_pred: &Tensor) -> Result<Tensor> {
    let has_class_axis = y_true.rank() == y_pred.rank() && y_true.shape().get(-1) == Some(1);
    if has_class_axis { tf::squeeze(y_true, -1) } else { Ok(y_true.clone()) }
}
