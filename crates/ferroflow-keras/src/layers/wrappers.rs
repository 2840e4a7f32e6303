//! Layers made from a closure or from another layer.

use std::fmt;
use std::sync::Arc;

use super::BatchNormalization;
use super::prelude::*;
use crate::config::registry::look_up;
use crate::engine::notes::with_rows;
use crate::engine::ragged::{Rows, pack, whole_spec};

type Body = dyn Fn(&Tensors) -> Result<Tensors> + Send + Sync;

/// A closure as a layer without weights. A model that holds one cannot be saved as a Keras file, unless the closure
/// [stands in](crate::saving::CustomObjects::lambda) for a file's Python code.
#[derive(Clone, Module)]
pub struct Lambda {
    #[module(skip)]
    body: Arc<Body>,
    /// The config of the layer that it stands in for.
    saved: Option<Config>,
}

impl Lambda {
    /// Makes a layer of `body`.
    pub fn new<R: IntoTensors>(body: impl Fn(&Tensors) -> R + Send + Sync + 'static) -> Self {
        Self { body: Arc::new(move |inputs| body(inputs).into_tensors()), saved: None }
    }

    /// What the user gave for a file's layer of this class and name, if that is a `Lambda`.
    pub(crate) fn stand_in(class: &str, name: Option<&str>, saved: &Config) -> Option<Self> {
        let given: Self = look_up(name.filter(|_| class == "Lambda")?)?;
        Some(Self { saved: Some(saved.clone()), ..given })
    }
}

impl Layer for Lambda {
    ragged_rule!(Parts);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        (self.body)(inputs)
    }

    fn config(&self) -> Result<Config> {
        let unsaved =
            || error!(Unimplemented, "a Lambda's closure cannot be saved; write it as a Layer and register that");
        self.saved.clone().ok_or_else(unsaved)
    }
}

impl FromConfig for Lambda {
    fn from_config(_: &Config) -> Result<Self> {
        Err(error!(
            Unimplemented,
            "a Lambda layer holds Python code, which is never run; CustomObjects takes a stand-in"
        ))
    }
}

impl fmt::Debug for Lambda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lambda")
    }
}

configurable! {
    /// Applies one layer to every step along the second axis.
    TimeDistributed { new(layer: AnyLayer as into) }
}

/// Reshapes `x` so that `leading` stands in place of its first `replaced` axes.
fn with_leading(x: &Tensor, leading: impl IntoTensor, replaced: i64) -> Result<Tensor> {
    tf::reshape(x, tf::concat([leading.into_tensor(), tf::shape(x, ())?.slice(s![replaced..])], 0))
}

impl TimeDistributed {
    /// Takes the steps of all samples as one batch. The outputs have the masks that the layer gave them.
    fn at_once(&self, x: &Tensor, mask: Option<&Tensor>, context: &CallContext) -> Result<Tensors> {
        let (batch, steps) = (size_of(x, 0)?, size_of(x, 1)?);
        let folded = |x: &Tensor| with_leading(x, tf::stack([&batch * &steps], 0), 2);
        let unfolded = |x: &Tensor| with_leading(x, tf::stack([&batch, &steps], 0), 1);
        let outputs = self.layer.call(with_mask(&folded(x)?, mask.map(folded).transpose()?.as_ref()), context)?;
        outputs.map(|output| with_mask(&unfolded(output)?, mask_of(output).map(unfolded).transpose()?.as_ref()))
    }

    /// The steps of a ragged tensor are one batch already.
    fn over_ragged(&self, x: &Tensor, rows: &Rows, context: &CallContext) -> Result<Tensors> {
        let of_steps = mask_of(x).filter(|mask| rows.rank() == 1 && mask.rank() == Some(1));
        let steps = with_mask(&with_rows(x, rows.inside_steps())?, mask_of(x).filter(|_| of_steps.is_none()))?;
        let outputs = pack(self.layer.call(steps, context)?)?;
        outputs.map(|output| rows.around_steps(&with_mask(output, of_steps.or(mask_of(output)))?))
    }

    fn step_by_step(&self, x: &Tensor, mask: Option<&Tensor>, context: &CallContext) -> Result<Tensors> {
        let step_count = x.shape().dim(1).map_err(|error| error.context("a batch norm over steps"))?;
        let step = |index: usize| {
            let mask = mask.map(|mask| mask.slice(s![.., index])).transpose()?;
            self.layer.call(with_mask(&x.slice(s![.., index])?, mask.as_ref()), context).into_tensor()
        };
        tf::stack((0..step_count).map(step), 1).into_tensors()
    }

    /// Whether the steps would affect each other in one batch.
    fn has_batch_statistics(&self, context: &CallContext) -> bool {
        let adapts = |layer: &AnyLayer| layer.get::<BatchNormalization>().is_some() && layer.trainable();
        context.training() && self.layer.flattened().iter().any(adapts)
    }
}

impl Layer for TimeDistributed {
    configured!();
    ragged_rule!(Packed);
    loses_masks_with!(RecurrenceLosesMasks);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let shape = whole_spec(x).shape().clone();
        ensure!(shape.rank() >= Some(3), "the input must have a batch, steps and features, not shape {shape}");
        if let Some(rows) = rows_of(x) {
            return self.over_ragged(x, rows, context);
        }
        // A mask of whole steps says nothing about the axes inside a step.
        let inner_mask = mask_of(x).filter(|mask| mask.rank() > Some(2) || x.rank() == Some(3));
        let outputs = if self.has_batch_statistics(context) && !context.has(Quirk::TimeDistributedFoldsSteps) {
            self.step_by_step(x, inner_mask, context)?
        } else {
            self.at_once(x, inner_mask, context)?
        };
        outputs.map(|output| {
            let made = mask_of(output)
                .filter(|mask| mask.rank() > Some(2) && context.has(Quirk::TimeDistributedPassesInnerMasks));
            let mask = match (made, mask_of(x)) {
                (None, Some(given)) if given.rank() > Some(2) && mask_of(output).is_none() => {
                    Some(tf::reduce_any(given, Vec::from_iter(2..rank_of(given.shape())? as i64))?)
                }
                (made, given) => made.or(given).cloned(),
            };
            with_mask(output, mask.as_ref())
        })
    }
}
