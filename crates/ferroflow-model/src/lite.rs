//! `.tflite` models.

use std::cell::RefCell;

use ferroflow_core::{IntoTensor, Result, Tensor, TensorSpec, Tensors, error};
use ferroflow_lite::{Interpreter, TensorDetails};

use crate::{Description, Entry, Model, Port, Selection, Signature};

pub(crate) struct Lite(pub RefCell<Interpreter>);

fn port(name: &str, tensor: &TensorDetails) -> Port {
    Port::new(name, TensorSpec::new(tensor.shape_signature(), tensor.dtype()))
}

fn by_position(stem: &str, tensors: &[TensorDetails]) -> Vec<Port> {
    tensors.iter().enumerate().map(|(position, tensor)| port(&format!("{stem}_{position}"), tensor)).collect()
}

fn by_name(tensors: &[(String, TensorDetails)]) -> Vec<Port> {
    tensors.iter().map(|(name, tensor)| port(name, tensor)).collect()
}

impl Lite {
    /// The main graph's inputs as its signature names and orders them, if it has one. The converter shuffles the graph's own.
    fn signature_inputs(&self) -> Result<Option<Vec<(String, TensorDetails)>>> {
        let interpreter = self.0.borrow();
        let own = interpreter.get_input_details();
        let is_own =
            |tensor: &TensorDetails| own.iter().any(|own| own.index() == tensor.index() && own.name() == tensor.name());
        for key in interpreter.get_signature_list()? {
            let inputs = interpreter.get_signature_runner(&key)?.get_input_details().to_vec();
            if inputs.len() == own.len() && inputs.iter().all(|(_, tensor)| is_own(tensor)) {
                return Ok(Some(inputs));
            }
        }
        Ok(None)
    }

    fn main_graph(&self) -> Result<Entry<'_>> {
        let own = self.0.borrow().get_input_details().to_vec();
        let (mut inputs, fed) = match self.signature_inputs()? {
            Some(named) => (by_name(&named), named.into_iter().map(|(_, tensor)| tensor).collect()),
            None => (by_position("input", &own), own.clone()),
        };
        let source = |input: &TensorDetails| fed.iter().position(|tensor| tensor.index() == input.index());
        let sources: Option<Vec<_>> = own.iter().map(source).collect();
        let sources = sources.ok_or_else(|| error!(DataLoss, "the signature lacks an input"))?;
        for (position, &source) in sources.iter().enumerate() {
            inputs[source].alias = Some(format!("input_{position}"));
        }
        let call = move |arguments: &[Tensor]| {
            let ordered = Tensors::from_iter(sources.iter().map(|&source| &arguments[source]));
            let mut interpreter = self.0.borrow_mut();
            for (input, argument) in own.iter().zip(&ordered) {
                interpreter.resize_tensor_input(input.index(), argument.shape())?;
            }
            interpreter.function()?.call(ordered)
        };
        let outputs = by_position("output", self.0.borrow().get_output_details());
        Ok(Entry { inputs, outputs, call: Box::new(call), is_per_sample: false })
    }

    fn signature(&self, key: &str) -> Result<Entry<'_>> {
        let runner = self.0.borrow().get_signature_runner(key)?;
        let (inputs, outputs) = (by_name(runner.get_input_details()), by_name(runner.get_output_details()));
        let call = move |arguments: &[Tensor]| {
            let names = runner.get_input_details().iter().map(|(name, _)| name);
            let results = runner.call(Tensors::named(names.zip(arguments))?)?;
            runner.get_output_details().iter().map(|(name, _)| results.field(name).into_tensor()).collect()
        };
        Ok(Entry { inputs, outputs, call: Box::new(call), is_per_sample: false })
    }
}

impl Model for Lite {
    fn entry(&self, selection: &Selection, _: &[&str]) -> Result<Entry<'_>> {
        selection.refuse_fetch()?;
        match &selection.signature {
            Some(key) => self.signature(key),
            None => self.main_graph(),
        }
    }

    fn describe(&self) -> Result<Description> {
        let Entry { inputs, outputs, .. } = self.main_graph()?;
        let unsupported = Vec::from_iter(self.0.borrow().unsupported_ops()?);
        let mut signatures = vec![Signature { key: None, inputs, outputs, unsupported }];
        for key in self.0.borrow().get_signature_list()? {
            let Entry { inputs, outputs, .. } = self.signature(&key)?;
            let unsupported = Vec::from_iter(self.0.borrow().get_signature_runner(&key)?.unsupported_ops()?);
            signatures.push(Signature { key: Some(key), inputs, outputs, unsupported });
        }
        let parameters = self.0.borrow().count_params()?;
        Ok(Description { format: "TensorFlow Lite", parameters, signatures, ..Description::default() })
    }
}
