//! Keeping Keras 3 from loading a model that it would compute otherwise.
//!
//! Keras knows nothing of the [dialects](crate::dialect) that a file notes. Where they change a prediction, the model's
//! class gets a name that Keras cannot find, and that says why.

use serde_json::Value;
use tf::ConcreteFunction;

use crate::dialect::{Dialect, Effect};
use crate::engine::Scope;
use crate::layers::{BatchNormalization, TimeDistributed};
use crate::prelude::*;
use crate::{AnyLayer, Call, Model};

const REFUSAL: &str = " (Keras 3 would compute this model otherwise; open its export instead)";
/// The built-in layers that Keras 3 dropped.
const KERAS_2_ONLY: [&str; 3] = ["LocallyConnected1D", "LocallyConnected2D", "RandomFourierFeatures"];

fn needs_keras_2(layer: &AnyLayer) -> bool {
    let norm = layer.get::<BatchNormalization>();
    let has_dropped_options = norm.is_some_and(|norm| norm.axis.0.len() > 1 || norm.virtual_batch_size.is_some());
    has_dropped_options || KERAS_2_ONLY.contains(&layer.class_name().as_str())
}

/// Keras gives the projections of an attention their policies, but not what else a quantisation may say. And its
/// `TimeDistributed` calls a quantised layer as a float one.
fn hides_quantizers(layer: &AnyLayer) -> bool {
    let is_untold = |part: &AnyLayer| part.quantization_config().is_some_and(|config| !config.is_told_by_policy());
    let is_quantized = |part: &AnyLayer| part.quantization_config().is_some();
    (layer.is_attention() && layer.layers().iter().any(is_untold))
        || (layer.get::<TimeDistributed>().is_some() && layer.layers().iter().any(is_quantized))
}

impl Model {
    /// Whether the model traces to the same graph under the rules of the current Keras as under its own.
    fn agrees_with_keras(&self) -> bool {
        if self.flattened().iter().any(|layer| needs_keras_2(layer) || hides_quantizers(layer)) {
            return false;
        }
        if self.flattened().iter().all(|layer| layer.dialect() == Dialect::CURRENT) {
            return true;
        }
        let declared = self.with_graph(|graph| graph.inputs.iter().map(|input| input.spec().clone()).collect());
        let Some(specs): Option<Vec<_>> = declared.or_else(|| self.state().built_for.clone()) else { return true };
        let fingerprint = |overruled: Option<Effect>| {
            let predict = |mut inputs: Tensors| {
                inputs.set_is_list(inputs.len() > 1)?;
                Ok(self.call_outermost(inputs, Scope::overruled(overruled), Call::new().training(false))?.0)
            };
            let structure = Tensors::from(vec![tf::constant(false)?; specs.len()]);
            tf::init_scope(|| ConcreteFunction::trace_for("predict", &structure, &specs, &predict))
                .map(|function| function.fingerprint())
        };
        // Other dtypes alone are no disagreement, unless the model cannot take them.
        let own = fingerprint(Some(Effect::Dtypes)).or_else(|_| fingerprint(None));
        // A model that cannot be traced has a layer of the user's own, which Keras lacks anyway.
        own.ok().is_none_or(|own| fingerprint(Some(Effect::Predictions)).ok() == Some(own))
    }

    pub(super) fn refuse_unless_keras_agrees(&self, architecture: &mut Value) {
        if !self.agrees_with_keras() {
            log::warn!("Keras 3 would compute model {:?} otherwise, so it will refuse this file", self.name());
            let refused = format!("{}{REFUSAL}", self.class_name());
            architecture["class_name"] = refused.as_str().into();
            architecture["registered_name"] = refused.into();
        }
    }
}

pub(super) fn lift_refusal(architecture: &mut Value) {
    if let Some(class) = architecture["class_name"].as_str().and_then(|class| class.strip_suffix(REFUSAL)) {
        architecture["class_name"] = class.to_owned().into();
    }
}
