//! A model as a SavedModel, for inference.

use std::path::Path;

use super::functional::in_order_of;
use crate::engine::{ragged, symbolic};
use crate::prelude::*;
use crate::{Call, Model};

impl Model {
    /// Writes a SavedModel for TensorFlow and its Serving. The signature `serving_default` takes the inputs by their
    /// layers' names, and returns `output_0`, `output_1` and so on, or named outputs by their names.
    ///
    /// A ragged input `ids` is its flat values `ids_0`, and its row splits `ids_1`. A ragged output is two outputs in
    /// the same way.
    ///
    /// It replaces an earlier SavedModel in the folder, and leaves every other file there as it is.
    ///
    /// # Errors
    /// If the model has not been built or adapted, or the folder cannot be written.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        let mut inputs = self.ports()?;
        let names: Vec<_> = inputs.iter().map(|(name, _)| name.clone()).collect();
        let serve = |named: Tensors| {
            let mut ordered = in_order_of(&names, &ragged::pack(named)?, "inputs")?;
            let ordered: Tensors = if ordered.len() == 1 { ordered.remove(0).into() } else { ordered.into() };
            self.apply_with(ordered, Call::new().training(false))
        };
        inputs.sort_by(|a, b| a.0.cmp(&b.0));
        let blank = tf::constant(0)?;
        let blanks = |parts: &[TensorSpec]| ragged::of_parts(vec![blank.clone(); parts.len()]);
        let structure = Tensors::named(inputs.iter().map(|(name, parts)| (name, blanks(parts))))?;
        let specs: Vec<_> = inputs.into_iter().flat_map(|(_, parts)| parts).collect();
        let signature = tf::init_scope(|| tf::ConcreteFunction::trace_for("serve", &structure, &specs, &serve))?;
        let metadata = self.metadata.lock().to_json();
        let metadata = metadata.as_object().is_some_and(|entries| !entries.is_empty()).then(|| metadata.to_string());
        let signatures = [("serving_default".to_owned(), signature)].into();
        tf::saved_model::save_with_metadata(self, folder.as_ref(), &signatures, metadata.as_deref())
    }

    /// Each input's name, and the specs of the tensors that make it up.
    fn ports(&self) -> Result<Vec<(String, Vec<TensorSpec>)>> {
        let declared = self.with_graph(|graph| {
            let parts = |input: &Tensor| ragged::part_specs(input.spec(), symbolic::ragged_rank(input));
            graph.input_names().into_iter().zip(&graph.inputs).map(|(name, input)| Ok((name, parts(input)?))).collect()
        });
        if let Some(declared) = declared {
            return declared;
        }
        let state = self.state();
        let Some(seen) = &state.built_for else {
            return Err(error!(FailedPrecondition, "model {:?} is not built; call it first", self.name()));
        };
        let for_any_batch = |(index, spec): (usize, &TensorSpec)| {
            let sample = spec.shape().as_list().unwrap_or_default().into_iter().skip(1);
            let spec = TensorSpec::new([None].into_iter().chain(sample).collect::<TensorShape>(), spec.dtype());
            let ragged_rank = state.ragged_ranks.get(index).copied().unwrap_or(0);
            Ok((format!("input_{index}"), ragged::part_specs(&spec, ragged_rank)?))
        };
        seen.iter().enumerate().map(for_any_batch).collect()
    }
}
