//! A finished recording of one call, which an op can hand to another.

use crate::autodiff::{backprop, value_of};
use crate::{DType, GradientTape, Operation, Result, Tensor, error, ops::lists, zeros_like};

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
        // One value may arrive as two inputs, each of which must get only its own gradient.
        let is_repeated = |index: usize| inputs[..index].iter().any(|earlier| earlier.id() == inputs[index].id());
        let own = |(index, input): (usize, &Tensor)| if is_repeated(index) { input.alias() } else { input.clone() };
        let inputs: Vec<_> = inputs.iter().enumerate().map(own).collect();
        let tape = GradientTape::new();
        inputs
            .iter()
            .filter(|input| input.dtype().carries_gradients())
            .for_each(|input| tape.recording.borrow_mut().watch(input));
        let outputs = body(&inputs)?;
        Ok((outputs.clone(), Self { operations: tape.spend()?, inputs, outputs }))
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
