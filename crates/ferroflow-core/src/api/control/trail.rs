//! A finished recording of one call, which an op can hand to another.

use crate::autodiff::{backprop, value_of};
use crate::{DType, GradientTape, Operation, Result, Tensor, error, ops::lists, zeros_like};

#[derive(Default)]
pub(crate) struct Trail {
    operations: Vec<Operation>,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

impl Trail {
    /// Runs `body` eagerly under a tape that watches its inputs.
    pub(crate) fn of(
        inputs: &[Tensor],
        body: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<(Vec<Tensor>, Self)> {
        Self::default().extended(inputs, body)
    }

    /// Goes on recording through `body`, which takes further inputs and may use anything that is recorded already. The
    /// longer trail has these inputs after the old ones, and the outputs of `body` alone.
    pub(crate) fn extended(
        &self,
        inputs: &[Tensor],
        body: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<(Vec<Tensor>, Self)> {
        let tape = GradientTape::new();
        let earlier = self.operations.iter().flat_map(Operation::outputs).chain(&self.inputs);
        let watch = |tensor: &Tensor| {
            if tensor.dtype().carries_gradients() {
                tape.recording.borrow_mut().watch(tensor);
            }
        };
        earlier.for_each(watch);
        let mut all_inputs = self.inputs.clone();
        for input in inputs {
            // One value may arrive twice, and each time it must get only its own gradient.
            let is_repeated = tape.recording.borrow().tracked.contains(&input.id());
            let own = if is_repeated { input.alias() } else { input.clone() };
            watch(&own);
            all_inputs.push(own);
        }
        let outputs = body(&all_inputs[self.inputs.len()..])?;
        let operations = self.operations.iter().cloned().chain(tape.spend()?).collect();
        Ok((outputs.clone(), Self { operations, inputs: all_inputs, outputs }))
    }

    /// The dense gradients of the numbered inputs, from those of the numbered outputs.
    pub(crate) fn gradients<'a>(
        &self,
        upstream: impl Iterator<Item = (i64, &'a Tensor)>,
        inputs: &[i64],
    ) -> Result<Vec<Tensor>> {
        let pick = |tensors: &[Tensor], index: i64| {
            tensors
                .get(index as usize)
                .cloned()
                .ok_or_else(|| error!(InvalidArgument, "the recording has no tensor {index}"))
        };
        let seeds = upstream.map(|(output, gradient)| Ok((pick(&self.outputs, output)?, gradient.into())));
        let sources = inputs.iter().map(|&input| pick(&self.inputs, input)).collect::<Result<Vec<_>>>()?;
        let gradients = backprop(self.operations.clone(), seeds.collect::<Result<_>>()?, &sources)?;
        let dense = |(gradient, source): (&crate::Gradient, &Tensor)| match source.dtype() {
            _ if !gradient.is_none() => gradient.to_tensor(),
            DType::Variant => lists::emptied(source),
            _ => zeros_like(value_of(source)),
        };
        gradients.iter().zip(&sources).map(dense).collect()
    }
}
