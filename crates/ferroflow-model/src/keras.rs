//! Keras models, whose inputs and outputs go by position.

use std::path::Path;

use ferroflow_core::{self as tf, Result, Tensor, TensorSpec, Tensors};
use ferroflow_formats::{FileKind, sniff};
use ferroflow_keras as keras;

use crate::{Description, Entry, Layer, Model, Port, Selection, Signature};

/// Loads a model for its outputs alone, without its optimizer.
pub(crate) fn open(path: &Path) -> Result<keras::Model> {
    let model = keras::models::load_model(path, keras::saving::LoadModel::new().compile(false))?;
    model.inputs().map_err(|error| error.of(&path.display().to_string()))?;
    Ok(model)
}

/// What the compile settings in the file of a model that opens need of Python, each with its kind and name.
///
/// # Errors
/// If the file is a damaged one of Keras.
pub fn missing_for_training(path: &Path) -> Result<Vec<(&'static str, String)>> {
    if !matches!(sniff(path)?, FileKind::Keras | FileKind::Hdf5 | FileKind::Folder) {
        return Ok(Vec::new());
    }
    Ok(keras::saving::missing_objects(path)?.into_iter().map(|object| (object.kind, object.name)).collect())
}

fn by_position(prefix: &str, tensors: &Tensors) -> Vec<Port> {
    let port = |(position, tensor): (usize, &Tensor)| {
        // Keras takes batches of any size, whatever its input says.
        let mut sizes = tensor.shape().as_list().unwrap_or_default();
        sizes.iter_mut().take(1).for_each(|batch| *batch = None);
        Port::new(format!("{prefix}_{position}"), TensorSpec::new(sizes, tensor.dtype()))
    };
    tensors.iter().enumerate().map(port).collect()
}

/// A Keras model's inputs, under the names that it gives them.
///
/// # Errors
/// If the model is not built.
pub fn named_inputs(model: &keras::Model) -> Result<Vec<Port>> {
    let inputs = model.inputs()?;
    let mut ports = by_position("input", &inputs);
    let keys = inputs.names();
    for (position, (port, input)) in ports.iter_mut().zip(&inputs).enumerate() {
        let key = keys.get(position).filter(|_| keys.len() == inputs.len()).map(|&key| key.to_owned());
        port.alias = Some(std::mem::replace(&mut port.name, key.or(input.name()).unwrap_or_default()));
    }
    Ok(ports)
}

impl Model for keras::Model {
    fn entry(&self, selection: &Selection, _: &[&str]) -> Result<Entry<'_>> {
        selection.refuse_signature().and(selection.refuse_fetch())?;
        let inputs = named_inputs(self)?;
        let function = tf::function(|inputs: Tensors| {
            let outputs = self.apply_with(inputs, keras::Call::new().training(false))?;
            tf::ensure!(
                !outputs.has_composite(),
                "an output is ragged, which no array holds; export the model and run that"
            );
            Ok(outputs)
        });
        let call = Box::new(move |arguments: &[Tensor]| function.call(Tensors::from_iter(arguments)));
        // A stateful model declares its batch size, and an output whose rows vary in shape may depend on the batch.
        let takes_any_batch = self.inputs()?.iter().all(|input| input.shape().get(0).is_none());
        let outputs = by_position("output", &self.outputs()?);
        let has_fixed_rows = |port: &Port| {
            (1..port.spec.shape().rank().unwrap_or(0)).all(|axis| port.spec.shape().get(axis as _).is_some())
        };
        let is_per_sample =
            takes_any_batch && (outputs.iter().all(has_fixed_rows) || !inputs.iter().all(has_fixed_rows));
        Ok(Entry { inputs, outputs, call, is_per_sample })
    }

    fn metadata(&self, key: &str) -> Result<Option<String>> {
        Ok(keras::Model::metadata(self, key))
    }

    fn describe(&self) -> Result<Description> {
        let layer = |layer: keras::AnyLayer| {
            let output_shapes = self.layer_output(layer.name())?.iter().map(|output| output.shape().clone()).collect();
            let name = layer.name().to_owned();
            let class = layer.class_name();
            Ok(Layer { name, class, output_shapes, parameters: layer.count_params() })
        };
        let inputs = named_inputs(self)?;
        let outputs = by_position("output", &self.outputs()?);
        Ok(Description {
            format: "Keras model",
            parameters: self.count_params(),
            signatures: vec![Signature { key: None, inputs, outputs, unsupported: Vec::new() }],
            layers: self.layers().into_iter().map(layer).collect::<Result<_>>()?,
            summary: Some(self.to_string()),
        })
    }
}
