//! A chain of elementwise ops, which may update variables in place.

use ferroflow_kernels::chain::{Chain, Input, Output};
use smallvec::SmallVec;

use super::Kernel;
use crate::TensorSpec;
use crate::ops::prelude::*;
use crate::ops::rows::{self, NOWHERE, Skip};
use crate::ops::variables::variable;

#[derive(Clone, PartialEq)]
pub(crate) enum ChainInput {
    /// A tensor, with the shape that it is broadcast to unless it has all the elements.
    Broadcast(Dims),
    /// The data of an `UnsortedSegmentSum` with this many segments. The ids of all such come after the chain's inputs.
    Rows(usize),
    /// The handle of a variable that is only read.
    Variable,
    /// The handle of a variable that is the chain's next output.
    Updated,
}

pub(crate) struct FusedChain {
    pub chain: Chain,
    pub len: usize,
    pub inputs: Vec<ChainInput>,
    /// The chain's outputs after the variables.
    pub outputs: Vec<TensorSpec>,
}

impl FusedChain {
    /// Takes the buffer of an input that nothing else needs, where the chain is too large to stay in the cache.
    fn donor(&self, spec: &TensorSpec, inputs: &[Tensor], taken: &[Option<usize>]) -> Option<usize> {
        const LARGE: usize = 1 << 15;
        let is_free = |input: &usize| {
            let given = &inputs[*input];
            given.dtype() == DType::Float32
                && !matches!(self.inputs[*input], ChainInput::Rows(_))
                && given.count() == self.len
                && given.is_unshared()
                && !taken.contains(&Some(*input))
        };
        (0..inputs.len()).filter(|_| self.len >= LARGE && spec.dtype == DType::Float32).find(is_free)
    }

    /// For each input of rows, each row's segment and index, sorted.
    fn places(&self, ids: &[Tensor]) -> Result<Vec<Vec<(usize, usize)>>> {
        let counts =
            self.inputs.iter().filter_map(|how| if let ChainInput::Rows(count) = how { Some(*count) } else { None });
        let sorted = |(count, ids)| {
            let positions = rows::positions(ids, &[count], Skip::Negative)?;
            let mut places = Vec::from_iter(positions.into_iter().zip(0..).filter(|&(place, _)| place != NOWHERE));
            places.sort_unstable();
            Ok(places)
        };
        counts.zip(ids).map(sorted).collect()
    }
}

impl Kernel for FusedChain {
    fn name(&self) -> &'static str {
        if self.inputs.contains(&ChainInput::Updated) { "FusedUpdate" } else { "FusedElementwise" }
    }

    fn outputs(&self) -> Vec<TensorSpec> {
        self.outputs.clone()
    }

    fn has_effect(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input, ChainInput::Variable | ChainInput::Updated))
    }

    fn run(&self, inputs: &mut [Tensor]) -> Result<Outputs> {
        let (inputs, ids) = inputs.split_at_mut(self.inputs.len());
        let places = self.places(ids)?;
        for (input, _) in inputs.iter_mut().zip(&self.inputs).filter(|(_, how)| **how == ChainInput::Variable) {
            let value = variable(input)?.value.read().clone();
            *input = value;
        }
        let (mut outputs, mut donors) = (Outputs::new(), SmallVec::<[_; 4]>::new());
        for spec in &self.outputs {
            let donor = self.donor(spec, inputs, &donors);
            outputs.push(donor.map_or_else(
                || Tensor::allocate(spec.dtype, spec.shape.raw()),
                |donor| Ok(inputs[donor].take().reshaped(spec.shape.raw())),
            )?);
            donors.push(donor);
        }

        // Locks are taken in the order of their addresses, so that two threads cannot wait for each other.
        let updated = (0..inputs.len()).filter(|&input| self.inputs[input] == ChainInput::Updated);
        let mut cells = updated
            .enumerate()
            .map(|(output, input)| Ok((output, variable(&inputs[input])?)))
            .collect::<Result<SmallVec<[_; 4]>>>()?;
        cells.sort_unstable_by_key(|&(_, cell)| std::ptr::from_ref(cell));
        let mut values: SmallVec<[_; 4]> = cells.into_iter().map(|(output, cell)| (output, cell.write())).collect();
        values.sort_unstable_by_key(|&(output, _)| output);
        values.iter_mut().try_for_each(|(_, value)| value.unshare())?;

        let (mut next_updated, first_output) = (0.., values.len());

        let (mut sources, mut places) = (SmallVec::<[Input; 8]>::new(), places.iter());
        for (index, (input, how)) in inputs.iter().zip(&self.inputs).enumerate() {
            let donated = donors.iter().position(|&donor| donor == Some(index)).map(|output| first_output + output);
            let in_place = if *how == ChainInput::Updated { next_updated.next() } else { donated };
            let full = if let ChainInput::Broadcast(full) = how { &full[..] } else { &[] };
            sources.push(match (in_place, how) {
                (Some(output), _) => Input::Output(output),
                (_, ChainInput::Rows(count)) => {
                    Input::Rows(input.data(), self.len / count, places.next().expect("rows have ids"))
                }
                _ if input.dtype() == DType::Bool => Input::Flags(input.bytes(), input.dims(), full),
                _ => Input::Floats(input.data(), input.dims(), full),
            });
        }
        let mut targets = SmallVec::<[Output; 4]>::new();
        for target in values.iter_mut().map(|(_, value)| &mut **value).chain(&mut outputs) {
            targets.push(if target.dtype() == DType::Bool {
                Output::Flags(target.bytes_mut())
            } else {
                Output::Floats(target.data_mut())
            });
        }
        self.chain.run(self.len, &sources, &mut targets);
        drop(targets);
        Ok(outputs)
    }
}
