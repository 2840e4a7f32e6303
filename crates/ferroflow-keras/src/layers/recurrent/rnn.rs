//! The recurrent layer for any cell, and a cell made of others.

use super::declare::sweeping;
use super::sweep::{KeptStates, Sweep, build_cell, state_sizes, step_inputs};
use crate::layers::prelude::*;

sweeping! {
    /// Runs a cell over a sequence. A cell is a layer with a [`state_size`](Layer::state_size), which takes one step's
    /// input followed by the states and returns its output followed by the new states.
    ///
    /// As with every recurrent layer, the first states are zeros unless [`Call::initial_state`](crate::Call::initial_state) gives them.
    RNN { new(cell: AnyLayer as into) options {} state {} }
}

impl Layer for RNN {
    configured!();
    ragged_rule!(|layer, _| layer.sweep().ragged_rule());
    dtype_rule!(Float);
    precision!(Wrapper);
    loses_masks_with!(RecurrenceLosesMasks);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        self.kept = build_cell(&self.cell, context, self.stateful)?;
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        self.sweep().run(&self.cell, inputs, context)
    }
}

configurable! {
    /// Several cells as one, each fed by the one before. Its states are theirs, in order.
    StackedRNNCells { new(cells: Vec<AnyLayer> as into) }
}

impl Layer for StackedRNNCells {
    configured!();

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let counts = self.cells.iter().map(|cell| Ok(state_sizes(cell)?.len())).collect::<Result<Vec<_>>>()?;
        let (x, mut states) = step_inputs(inputs, counts.iter().sum(), context)?;
        let mut outputs = vec![x.clone()];
        for (cell, count) in self.cells.iter().zip(counts) {
            let stepped = cell.call([&outputs[..1], &states[..count]].concat(), context)?;
            ensure!(stepped.len() == count + 1, "{:?} must return its output and {count} states", cell.name());
            (outputs[0], states) = (stepped[0].clone(), &states[count..]);
            outputs.extend_from_slice(&stepped[1..]);
        }
        Ok(outputs.into())
    }

    fn state_size(&self) -> Option<Vec<usize>> {
        self.cells.iter().map(|cell| cell.read().state_size()).collect::<Option<Vec<_>>>().map(|sizes| sizes.concat())
    }
}
