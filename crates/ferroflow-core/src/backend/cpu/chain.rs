//! A chain of elementwise ops, which may update variables in place.

use ferroflow_ir::ChainInput;
use ferroflow_kernels::chain::{Chain, Input, Output};
use parking_lot::RwLockWriteGuard;
use smallvec::SmallVec;

use super::{Kernel, allocate};
use crate::dispatch::Outputs;
use crate::ops::rows::{self, NOWHERE, Skip};
use crate::ops::variables::variable;
use crate::value::shape::Dims;
use crate::{DType, Result, Tensor, TensorSpec};

pub(super) struct ChainKernel {
    step: ferroflow_ir::Chain,
    chain: Chain,
}

/// For an input of rows: each row's place and index, sorted.
type Places = Vec<(usize, usize)>;

impl ChainKernel {
    pub(super) fn new(step: &ferroflow_ir::Chain) -> Self {
        Self { step: step.clone(), chain: Chain::new(step.formula.clone()) }
    }

    /// An input whose buffer an output can take, where the chain is too large to stay in the cache.
    fn donor(&self, output: &TensorSpec, inputs: &[Tensor], len: usize) -> Option<usize> {
        const LARGE: usize = 1 << 15;
        let is_free = |(input, reading): (&Tensor, &ChainInput)| {
            *reading == ChainInput::Whole && input.dtype() == DType::Float32 && input.is_unshared()
        };
        (len >= LARGE && output.dtype == DType::Float32)
            .then(|| inputs.iter().zip(&self.step.inputs).position(is_free))?
    }

    fn places(&self, ids: &[Tensor], sizes: &[usize]) -> Result<Vec<Places>> {
        let row_count =
            |reading: &ChainInput| if let ChainInput::Rows(count) = reading { Some(count.given(sizes)) } else { None };
        let sorted = |(count, ids)| {
            let positions = rows::positions(ids, &[count], Skip::Negative)?;
            let mut places = Vec::from_iter(positions.into_iter().zip(0..).filter(|&(place, _)| place != NOWHERE));
            places.sort_unstable();
            Ok(places)
        };
        self.step.inputs.iter().filter_map(row_count).zip(ids).map(sorted).collect()
    }

    /// The values of the variables that are updated, in order and ready to be overwritten.
    fn lock_updated<'a>(&self, inputs: &'a [Tensor]) -> Result<SmallVec<[RwLockWriteGuard<'a, Tensor>; 4]>> {
        let handles = inputs.iter().zip(&self.step.inputs).filter(|(_, reading)| **reading == ChainInput::Updated);
        let cells = handles.enumerate().map(|(order, (handle, _))| Ok((order, variable(handle)?)));
        let mut cells = cells.collect::<Result<SmallVec<[_; 4]>>>()?;
        // Locks are taken in the order of their addresses, so that two threads cannot wait for each other.
        cells.sort_unstable_by_key(|&(_, cell)| std::ptr::from_ref(cell));
        let mut values: SmallVec<[_; 4]> = cells.into_iter().map(|(order, cell)| (order, cell.write())).collect();
        values.sort_unstable_by_key(|&(order, _)| order);
        values.into_iter().map(|(_, mut value)| value.unshare().map(|()| value)).collect()
    }
}

impl Kernel for ChainKernel {
    fn name(&self) -> &'static str {
        if self.step.inputs.contains(&ChainInput::Updated) { "FusedUpdate" } else { "FusedElementwise" }
    }

    fn run(&self, inputs: &mut [Tensor], sizes: &[usize], specs: &[TensorSpec]) -> Result<Outputs> {
        let (readings, len) = (&self.step.inputs, self.step.len.given(sizes));
        let (inputs, ids) = inputs.split_at_mut(readings.len());
        let places = self.places(ids, sizes)?;
        for (input, _) in inputs.iter_mut().zip(readings).filter(|(_, reading)| **reading == ChainInput::Variable) {
            let value = variable(input)?.value.read().clone();
            *input = value;
        }
        let (mut outputs, mut donors) = (Outputs::new(), SmallVec::<[_; 4]>::new());
        for spec in specs {
            let donor = self.donor(spec, inputs, len);
            outputs.push(
                donor.map_or_else(|| allocate(spec), |donor| Ok(inputs[donor].take().reshaped(spec.shape.raw())))?,
            );
            donors.push(donor);
        }
        let mut updated = self.lock_updated(inputs)?;

        let full_shape = |reading: &ChainInput| match reading {
            ChainInput::Broadcast(full) => full.iter().map(|size| size.given(sizes)).collect(),
            _ => Dims::new(),
        };
        let full_shapes: SmallVec<[Dims; 8]> = readings.iter().map(full_shape).collect();
        let (mut next_updated, mut places) = (0.., places.iter());
        let mut sources = SmallVec::<[Input; 8]>::new();
        for (index, (input, reading)) in inputs.iter().zip(readings).enumerate() {
            let donated = donors.iter().position(|&donor| donor == Some(index)).map(|output| updated.len() + output);
            let in_place = if *reading == ChainInput::Updated { next_updated.next() } else { donated };
            sources.push(match (in_place, reading) {
                (Some(output), _) => Input::Output(output),
                (_, ChainInput::Rows(count)) => {
                    Input::Rows(input.data(), len / count.given(sizes), places.next().expect("rows have ids"))
                }
                _ if input.dtype() == DType::Bool => Input::Flags(input.bytes(), input.dims(), &full_shapes[index]),
                _ => Input::Floats(input.data(), input.dims(), &full_shapes[index]),
            });
        }
        let mut targets: SmallVec<[Output; 4]> =
            updated.iter_mut().map(|value| &mut **value).chain(&mut outputs).map(as_output).collect();
        self.chain.run(len, &sources, &mut targets);
        drop(targets);
        Ok(outputs)
    }
}

fn as_output(tensor: &mut Tensor) -> Output<'_> {
    if tensor.dtype() == DType::Bool { Output::Flags(tensor.bytes_mut()) } else { Output::Floats(tensor.data_mut()) }
}
