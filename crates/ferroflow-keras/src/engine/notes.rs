//! What Keras hangs on a tensor: which steps of a sequence are real, the logits behind probabilities, what a
//! sequence was reversed from, and the rows of ragged values.

use std::sync::Arc;

use tf::internal::Step;

use super::ragged::Rows;
use crate::prelude::*;
use crate::{Call, Layer};

#[derive(Clone, Default)]
struct Notes {
    mask: Option<Tensor>,
    logits: Option<Tensor>,
    /// The sequence of which this is the reverse in time.
    unreversed: Option<Tensor>,
    /// With these the tensor is the flat values of a ragged one, and so is its mask.
    rows: Option<Rows>,
}

fn amended(tensor: &Tensor, amend: impl FnOnce(&mut Notes)) -> Result<Tensor> {
    let mut notes = tensor.note::<Notes>().cloned().unwrap_or_default();
    amend(&mut notes);
    tensor.with_note(notes)
}

/// The mask that a layer gave a tensor: true at the steps that are real, and false at padding.
pub fn mask_of(tensor: &Tensor) -> Option<&Tensor> {
    tensor.note::<Notes>()?.mask.as_ref()
}

/// The same values with another mask, or none. Layers and losses that are given the result see the mask; ops drop it.
///
/// # Errors
/// If the tensor is symbolic and its function is no longer being traced.
pub fn with_mask(tensor: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    if mask_of(tensor).map(Tensor::id) == mask.map(Tensor::id) {
        return Ok(tensor.clone());
    }
    // Between the layers of a functional model it takes a step, which changes the mask when the model runs.
    match (Step::of(tensor), mask) {
        (None, _) => amended(tensor, |notes| notes.mask = mask.cloned()),
        (Some(_), None) => tf::identity(tensor),
        (Some(_), Some(mask)) => {
            crate::layers::Identity::new().apply_with(tensor, Call::new().mask(mask)).into_tensor()
        }
    }
}

pub(super) fn masked_output(step: &Arc<Step>, index: usize, mask: Tensor) -> Tensor {
    step.noted_tensor(index, Notes { mask: Some(mask), ..Notes::default() })
}

/// Lets a cross-entropy work from the logits, which is exact where the probabilities have rounded to 0 or 1.
pub(crate) fn with_logits(probabilities: &Tensor, logits: Tensor) -> Result<Tensor> {
    if Step::of(probabilities).is_some() {
        return Ok(probabilities.clone());
    }
    amended(probabilities, |notes| notes.logits = Some(logits))
}

/// As in Keras, nothing tells whether a sigmoid or a softmax was applied to them.
pub(crate) fn logits_of(probabilities: &Tensor) -> Option<&Tensor> {
    probabilities.note::<Notes>()?.logits.as_ref()
}

/// A sequence from its last step to its first. Reversing the result again costs nothing.
pub(crate) fn reversed_in_time(sequence: &Tensor, time_axis: i64) -> Result<Tensor> {
    match sequence.note::<Notes>().and_then(|notes| notes.unreversed.as_ref()) {
        Some(unreversed) => Ok(unreversed.clone()),
        None => amended(&tf::reverse(sequence, [time_axis])?, |notes| notes.unreversed = Some(sequence.clone())),
    }
}

/// The rows of a [packed](super::ragged) tensor.
pub(crate) fn rows_of(tensor: &Tensor) -> Option<&Rows> {
    tensor.note::<Notes>()?.rows.as_ref()
}

/// The same flat values in other rows, or as a dense tensor.
pub(crate) fn with_rows(tensor: &Tensor, rows: Option<Rows>) -> Result<Tensor> {
    if rows.is_none() && rows_of(tensor).is_none() {
        return Ok(tensor.clone());
    }
    amended(tensor, |notes| notes.rows = rows)
}

/// Values that were computed one by one from `source`, with its mask and rows.
pub(super) fn noted_like(source: &Tensor, values: &Tensor) -> Result<Tensor> {
    with_rows(&with_mask(values, mask_of(source))?, rows_of(source).cloned())
}

/// A cast that keeps the mask and the rows.
pub(crate) fn cast(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() == dtype { Ok(tensor.clone()) } else { noted_like(tensor, &tf::cast(tensor, dtype)?) }
}
