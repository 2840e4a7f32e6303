//! Matching the arrays of a file to a model's weights. Each layout of the arrays is a [`Store`].

pub(super) mod by_class;
pub(super) mod by_layer;
mod saved;
pub(super) mod shards;
mod summaries;
pub(super) mod tracked;
mod unrecorded;

use ferroflow_formats::RawArray;
pub(super) use saved::{Assignments, Saved, assign, matched_state};
pub(super) use summaries::Boundaries;
use summaries::{Summaries, summarizing};

use super::{LoadWeights, legacy};
use crate::prelude::*;
use crate::{AnyLayer, Model};

/// The weights of one layer, and what a file has for them.
pub(super) struct Match {
    layer: String,
    weights: Vec<Variable>,
    values: Vec<Saved>,
}

pub(super) trait Store {
    fn matches(&self, model: &AnyLayer, options: &LoadWeights) -> Result<Vec<Match>>;

    /// The optimizer's variables in the order of the file; none if it has none. Those of a `LossScaleOptimizer` around it
    /// come first if they are asked for.
    fn optimizer_state(&self, model: &AnyLayer, with_scaling: bool) -> Result<Vec<Saved>>;

    /// The summaries of Keras 2's `Discretization` layers, which are not among the matches.
    fn summaries(&self, _: &AnyLayer) -> Result<Summaries> {
        Ok(Vec::new())
    }

    /// Quantises the layers of a blank model that the file has codes for, though its config does not say so.
    fn quantize_as_stored(&self, _: &AnyLayer) -> Result<()> {
        Ok(())
    }

    /// Whether the state is that of a `LossScaleOptimizer`, in a format whose compile settings may not say so.
    fn has_loss_scaling(&self) -> bool {
        false
    }

    /// The name of the optimizer that the state belongs to, if the file says.
    fn optimizer_name(&self) -> Result<Option<String>> {
        Ok(None)
    }
}

impl Match {
    fn of(layer: &AnyLayer, weights: Vec<Variable>, values: Vec<Saved>) -> Self {
        Self { layer: layer.name().to_owned(), weights, values }
    }

    fn pairs(self) -> Result<Assignments> {
        let Self { layer, weights, mut values } = self;
        let (needed, given) = (weights.len(), values.len());
        ensure!(needed == given, "layer {layer:?} has {needed} weights, but the file has {given} for it");
        legacy::convert_cudnn(&weights, &mut values)?;
        let pair = |(weight, value): (Variable, Saved)| {
            let (name, needed, given) = (weight.name(), weight.shape(), value.shape());
            ensure!(
                needed == given,
                "weight {name:?} of layer {layer:?} has shape {needed}, but the file's has {given}"
            );
            let (has_codes, needs_codes) = (value.dtype() == DType::Int8, weight.dtype() == DType::Int8);
            ensure!(has_codes == needs_codes, "weight {name:?} is quantised in only one of the model and the file");
            value.check_cast(weight.dtype())?;
            crate::quantizers::check_groups(&weight, || value.read())?;
            Ok((weight, value))
        };
        weights.into_iter().zip(values).map(pair).collect()
    }
}

/// Each weight with its value in the file.
pub(super) fn matched(model: &AnyLayer, store: &dyn Store, options: &LoadWeights) -> Result<Assignments> {
    let layers = store.matches(model, options)?.into_iter().map(Match::pairs);
    Ok(layers.filter(|pairs| pairs.is_ok() || !options.skip_mismatch).collect::<Result<Vec<_>>>()?.concat())
}

fn stored(weight: &Variable) -> Result<RawArray> {
    tf::internal::to_raw(&weight.read_value()?)
}

/// What to save of a model's optimizer.
fn optimizer_variables(model: &Model) -> Result<Vec<Variable>> {
    let compiled = model.trainer.compiled.as_ref();
    compiled.map_or(Ok(Vec::new()), |compiled| compiled.optimizer.saved_variables(&model.trainable_weights()))
}

/// The order of Keras 2, and of `.h5` files.
fn trainable_first(layer: &AnyLayer) -> Vec<Variable> {
    [layer.trainable_weights(), layer.non_trainable_weights()].concat()
}

/// The weights of a layer that belong to none of its sublayers.
fn own_weights(layer: &AnyLayer) -> Vec<Variable> {
    layer.parts().variables.into_iter().map(|(_, weight)| weight).collect()
}

fn layers_with_weights(model: &AnyLayer) -> Vec<AnyLayer> {
    model.layers().into_iter().filter(|layer| !layer.weights().is_empty()).collect()
}
