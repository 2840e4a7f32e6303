//! SavedModels, called through their signatures.

use anyhow::Result;
use ferroflow::saved_model::SavedModel;
use ferroflow::{Module, Tensors};

use super::{Description, Entry, Model, Port, Selection, Signature};

fn ports(model: &SavedModel, key: &str) -> Result<[Vec<Port>; 2]> {
    Ok(model.signature_specs(key)?.map(|side| side.into_iter().map(|(name, spec)| Port { name, spec }).collect()))
}

impl Model for SavedModel {
    fn entry(&self, selection: &Selection, _: &[&str]) -> Result<Entry<'_>> {
        selection.refuse_fetch()?;
        let default = if let [only] = self.signature_keys()[..] { only } else { "serving_default" };
        let key = selection.signature.as_deref().unwrap_or(default);
        let ([inputs, outputs], function) = (ports(self, key)?, self.signature(key)?);
        // A signature's inputs and outputs are in the order of their names, as the ports are.
        Ok(Entry { inputs, outputs, call: Box::new(move |arguments| function.call(Tensors::from_iter(arguments))) })
    }

    fn describe(&self) -> Result<Description> {
        let signature = |key: &str| {
            let ([inputs, outputs], unsupported) = (ports(self, key)?, Vec::from_iter(self.unsupported_ops(key)?));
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
