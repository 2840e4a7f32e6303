//! Layers that prepare raw data, and learn what they need from `adapt` rather than from gradients.

pub(super) mod audio;
pub(super) mod encoding;
pub(crate) mod images;
pub(crate) mod lookup;
pub(super) mod pipeline;
pub(crate) mod vocabulary;

use super::prelude::*;
use crate::BatchSource;
use crate::engine::ragged::pack;

/// Gives `visit` the inputs of each batch, without any targets. Ragged ones are packed.
pub(super) fn each_input(source: &dyn BatchSource, visit: &mut dyn FnMut(&Tensor) -> Result<()>) -> Result<()> {
    ensure!(!source.is_endless(), "a layer cannot adapt to a dataset that never ends");
    let mut is_empty = true;
    for batch in source.batches()? {
        is_empty = false;
        let batch = crate::Batch::from_element(batch?)?;
        visit(pack(batch.x().clone())?.single()?)?;
    }
    ensure!(!is_empty, "the dataset is empty");
    Ok(())
}

/// A vector as a column, in which each item is a sample.
fn as_column(data: Tensor) -> Result<Tensor> {
    if data.rank() == Some(1) { tf::expand_dims(data, -1) } else { Ok(data) }
}

/// Gives layers that have an `adapt_to` their public methods. After `via` comes what makes a batch of an array.
macro_rules! adapts {
    ($($layer:ident $what:literal $(via $as_batch:path)?;)*) => {$(
        impl $crate::Shared<$layer> {
            #[doc = concat!("Learns ", $what, " from data.\n\n# Errors\nIf the data or the options do not allow it.")]
            pub fn adapt(&self, data: impl IntoTensor) -> Result<()> {
                self.adapt_dataset(vec![Tensors::from(data.into_tensor()$(.and_then($as_batch))??)])
            }

            #[doc = concat!("Learns ", $what, " in one pass over batches.\n\n# Errors\nAs for `adapt`, or what the batches give.")]
            pub fn adapt_dataset(&self, batches: impl $crate::BatchSource) -> Result<()> {
                // The layer must be unlocked again before it adapts.
                let checked = self.layer().check_options();
                let adapted = checked.and_then(|()| self.adapt_to(&batches));
                adapted.map_err(|error| error.context(format_args!("layer {:?}", self.name())))
            }
        }
    )*};
}

pub(super) use adapts;
