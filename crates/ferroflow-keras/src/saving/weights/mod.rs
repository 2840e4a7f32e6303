//! Matching the arrays of a file to a model's weights. Each layout of the arrays is a [`Store`].

pub(super) mod by_class;
pub(super) mod by_layer;
pub(super) mod tracked;

use std::io::Write;

use ferroflow_formats::RawArray;

use super::{LoadWeights, legacy};
use crate::optimizers::StateLayout;
use crate::prelude::*;
use crate::{AnyLayer, Model};

/// The weights of one layer, and what a file has for them.
pub(super) struct Match {
    layer: String,
    weights: Vec<Variable>,
    values: Vec<Tensor>,
}

pub(super) trait Store {
    fn matches(&self, model: &AnyLayer, options: &LoadWeights) -> Result<Vec<Match>>;

    /// The optimizer's variables in the order of the file; none if it has none.
    fn optimizer_state(&self, model: &AnyLayer) -> Result<Vec<Tensor>>;
}

impl Match {
    fn of(layer: &AnyLayer, weights: Vec<Variable>, values: Vec<Tensor>) -> Self {
        Self { layer: layer.name().to_owned(), weights, values }
    }

    fn pairs(self) -> Result<Vec<(Variable, Tensor)>> {
        let Self { layer, weights, mut values } = self;
        let (needed, given) = (weights.len(), values.len());
        ensure!(needed == given, "layer {layer:?} has {needed} weights, but the file has {given} for it");
        legacy::convert_cudnn(&weights, &mut values)?;
        let pair = |(weight, value): (Variable, Tensor)| {
            let (name, needed, given) = (weight.name(), weight.shape(), value.shape());
            ensure!(
                needed == given,
                "weight {name:?} of layer {layer:?} has shape {needed}, but the file's has {given}"
            );
            let value = tf::cast(value, weight.dtype())?;
            Ok((weight, value))
        };
        weights.into_iter().zip(values).map(pair).collect()
    }
}

/// Sets all weights, or none.
pub(super) fn load(model: &AnyLayer, store: &dyn Store, options: &LoadWeights) -> Result<()> {
    let layers = store.matches(model, options)?.into_iter().map(Match::pairs);
    let layers = layers.filter(|pairs| pairs.is_ok() || !options.skip_mismatch).collect::<Result<Vec<_>>>()?;
    AnyLayer::assign_all(layers.concat())
}

/// Restores the optimizer of a compiled model. As in Keras, a state that does not fit is left out with a warning,
/// for that is what a file holds if layers were frozen between training and saving.
pub(super) fn resume(model: &Model, store: &dyn Store, layout: StateLayout) -> Result<()> {
    let values = store.optimizer_state(model)?;
    if !values.is_empty() && !model.optimizer()?.restore(&model.trainable_weights(), &values, layout)? {
        let warning = "warning: the saved optimizer's state does not fit the trainable weights, so it is not restored";
        writeln!(std::io::stderr(), "{warning}").ok();
    }
    Ok(())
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
