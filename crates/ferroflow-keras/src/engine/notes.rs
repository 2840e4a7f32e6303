//! What Keras hangs on a tensor: which steps of a sequence are real, and the logits behind probabilities.

use tf::internal::Step;

use crate::activations::Activation;
use crate::prelude::*;

#[derive(Clone, Default)]
struct Notes {
    mask: Option<Tensor>,
    logits: Option<(Activation, Tensor)>,
}

fn amended(tensor: &Tensor, amend: impl FnOnce(&mut Notes)) -> Result<Tensor> {
    // Between the layers of a functional model a note would become a step. It is made when the model runs instead.
    if Step::of(tensor).is_some() {
        return Ok(tensor.clone());
    }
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
    amended(tensor, |notes| notes.mask = mask.cloned())
}

/// Lets a cross-entropy work from the logits, which is exact where the probabilities have rounded to 0 or 1.
pub(crate) fn with_logits(probabilities: &Tensor, activation: Activation, logits: Tensor) -> Result<Tensor> {
    amended(probabilities, |notes| notes.logits = Some((activation, logits)))
}

pub(crate) fn logits_of<'a>(probabilities: &'a Tensor, activation: &Activation) -> Option<&'a Tensor> {
    let (applied, logits) = probabilities.note::<Notes>()?.logits.as_ref()?;
    (applied == activation).then_some(logits)
}

/// A cast that keeps the mask.
pub(crate) fn cast(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    with_mask(&tf::cast(tensor, dtype)?, mask_of(tensor))
}
