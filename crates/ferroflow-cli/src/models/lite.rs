//! `.tflite` models.

use std::cell::RefCell;

use anyhow::Result;
use ferroflow::lite::{Interpreter, TensorDetails};
use ferroflow::{Tensor, TensorSpec};

use super::{Description, Entry, Model, Port, Selection, Signature};

pub struct Lite(pub RefCell<Interpreter>);

fn ports(stem: &str, tensors: &[TensorDetails]) -> Vec<Port> {
    let port = |(index, tensor): (usize, &TensorDetails)| Port {
        name: format!("{stem}_{index}"),
        spec: TensorSpec::new(tensor.shape_signature(), tensor.dtype()),
    };
    tensors.iter().enumerate().map(port).collect()
}

impl Model for Lite {
    fn entry(&self, selection: &Selection, _: &[&str]) -> Result<Entry<'_>> {
        selection.refuse_signature().and(selection.refuse_fetch())?;
        let call = |arguments: &[Tensor]| {
            let mut interpreter = self.0.borrow_mut();
            for (position, argument) in arguments.iter().enumerate() {
                let index = interpreter.get_input_details()[position].index();
                interpreter.resize_tensor_input(index, argument.shape())?;
            }
            interpreter.function()?.call(arguments)
        };
        let interpreter = self.0.borrow();
        let (inputs, outputs) =
            (ports("input", interpreter.get_input_details()), ports("output", interpreter.get_output_details()));
        Ok(Entry { inputs, outputs, call: Box::new(call) })
    }

    fn describe(&self) -> Result<Description> {
        let Entry { inputs, outputs, .. } = self.entry(&Selection::default(), &[])?;
        let signature = Signature {
            key: None,
            inputs,
            outputs,
            unsupported: self.0.borrow().unsupported_ops()?.into_iter().collect(),
        };
        Ok(Description {
            format: "TensorFlow Lite",
            parameters: self.0.borrow().count_params()?,
            signatures: vec![signature],
            ..Description::default()
        })
    }
}
