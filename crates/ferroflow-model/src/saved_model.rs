//! SavedModels, called through their signatures.

use ferroflow_core::{ErrorKind, Module, Result, Tensor, Tensors, error};
use ferroflow_saved::saved_model::SavedModel;

use crate::entry::DEFAULT_SIGNATURE;
use crate::{Description, Entry, Model, Port, Selection, Signature};

fn ports(model: &SavedModel, key: &str) -> Result<[Vec<Port>; 2]> {
    Ok(model.signature_specs(key)?.map(|side| side.into_iter().map(|(name, spec)| Port::new(name, spec)).collect()))
}

impl Model for SavedModel {
    fn entry(&self, selection: &Selection, _: &[&str]) -> Result<Entry<'_>> {
        selection.refuse_fetch()?;
        let default = if let [only] = self.signature_keys()[..] { only } else { DEFAULT_SIGNATURE };
        let key = selection.signature.as_deref().unwrap_or(default);
        let [inputs, outputs] = ports(self, key)?;
        let function = self.signature(key)?;
        // A signature's inputs and outputs are in the order of their names, as the ports are.
        let call = Box::new(move |arguments: &[Tensor]| function.call(Tensors::from_iter(arguments)));
        Ok(Entry { inputs, outputs, call, is_per_sample: false })
    }

    fn metadata(&self, key: &str) -> Result<Option<String>> {
        let Some(text) = SavedModel::metadata(self)? else { return Ok(None) };
        let entries: serde_json::Value = serde_json::from_str(&text)
            .map_err(|cause| error!(DataLoss, "the model's metadata is damaged: {cause}"))?;
        Ok(entries[key].as_str().map(str::to_owned))
    }

    fn describe(&self) -> Result<Description> {
        let signature = |key: &str| {
            let [inputs, outputs] = ports(self, key)?;
            let unsupported = Vec::from_iter(self.unsupported_ops(key)?);
            match self.signature(key) {
                Err(error) if error.kind() == ErrorKind::ResourceExhausted => return Err(error),
                Err(error) if unsupported.is_empty() => {
                    log::warn!("the signature {key} cannot run: {}", error.message())
                }
                _ => {}
            }
            Ok(Signature { key: Some(key.to_owned()), inputs, outputs, unsupported })
        };
        Ok(Description {
            format: "SavedModel",
            parameters: self.variables().iter().filter_map(|variable| variable.shape().num_elements()).sum(),
            signatures: self.signature_keys().into_iter().map(signature).collect::<Result<_>>()?,
            ..Description::default()
        })
    }
}
