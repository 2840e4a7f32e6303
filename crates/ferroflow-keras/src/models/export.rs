//! A model as a SavedModel, for inference.

use std::path::Path;

use crate::prelude::*;
use crate::{Call, Model};

impl Model {
    /// Writes a SavedModel for TensorFlow and its Serving. The signature `serving_default` takes the inputs by their
    /// layers' names, and returns `output_0`, `output_1` and so on, or named outputs by their names.
    ///
    /// It replaces an earlier SavedModel in the folder, and leaves every other file there as it is.
    ///
    /// # Errors
    /// If the model has not been built, or the folder cannot be written.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        let any_batch = |spec: &TensorSpec| {
            let sample = spec.shape().as_list().unwrap_or_default().into_iter().skip(1);
            TensorSpec::new([None].into_iter().chain(sample).collect::<TensorShape>(), spec.dtype())
        };
        let declared = self.with_graph(|graph| {
            graph.input_names().into_iter().zip(graph.inputs.iter().map(|input| input.spec().clone())).collect()
        });
        let seen = || {
            Some(
                self.state()
                    .built_for
                    .as_ref()?
                    .iter()
                    .enumerate()
                    .map(|(index, spec)| (format!("input_{index}"), any_batch(spec)))
                    .collect(),
            )
        };
        let mut inputs: Vec<(String, TensorSpec)> = declared
            .or_else(seen)
            .ok_or_else(|| error!(FailedPrecondition, "model {:?} is not built; call it first", self.name()))?;

        let names: Vec<_> = inputs.iter().map(|(name, _)| name.clone()).collect();
        let serve = |named: Tensors| {
            let mut ordered = crate::models::functional::in_order_of(&names, &named, "inputs")?;
            let ordered: Tensors = if ordered.len() == 1 { ordered.remove(0).into() } else { ordered.into() };
            self.apply_with(ordered, Call::new().training(false))
        };
        inputs.sort_by(|a, b| a.0.cmp(&b.0));
        let structure = Tensors::named(names.iter().map(|name| (name, tf::constant(0))))?;
        let specs: Vec<_> = inputs.into_iter().map(|(_, spec)| spec).collect();
        let signature = tf::init_scope(|| tf::ConcreteFunction::trace_for("serve", &structure, &specs, &serve))?;
        let metadata = self.metadata.lock().to_json();
        let metadata = metadata.as_object().is_some_and(|entries| !entries.is_empty()).then(|| metadata.to_string());
        let signatures = [("serving_default".to_owned(), signature)].into();
        tf::saved_model::save_with_metadata(self, folder.as_ref(), &signatures, metadata.as_deref())
    }
}
