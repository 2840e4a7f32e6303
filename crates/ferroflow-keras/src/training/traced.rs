//! A model's steps as graphs, traced once and again when the model changes.

use parking_lot::Mutex;
use tf::ConcreteFunction;

use crate::AnyLayer;
use crate::engine::Revisions;
use crate::prelude::*;

const KEPT_TRACES: usize = 8;

#[derive(Default)]
pub(super) struct Traced(Mutex<Traces>);

#[derive(Default)]
struct Traces {
    /// What the traces are valid for.
    trainable: Vec<Variable>,
    /// Each with the layers that it went through. The latest is last.
    functions: Vec<(ConcreteFunction, Revisions)>,
}

impl Traced {
    pub(super) fn clear(&self) {
        *self.0.lock() = Traces::default();
    }

    /// Forgets the traces if other weights are trainable than when they were made.
    pub(super) fn check_trainable(&self, model: &AnyLayer) {
        let (trainable, mut traces) = (model.trainable_weights(), self.0.lock());
        if traces.trainable != trainable {
            *traces = Traces { trainable, ..Traces::default() };
        }
    }

    pub(super) fn call(
        &self,
        name: &str,
        arguments: Tensors,
        body: &dyn Fn(Tensors) -> Result<Tensors>,
    ) -> Result<Tensors> {
        let mut traces = self.0.lock();
        traces.functions.retain(|(_, layers)| layers.are_current());
        if let Some((function, layers)) = traces.functions.iter().find(|(function, _)| function.fits(&arguments)) {
            layers.note_reads();
            let function = function.clone();
            drop(traces);
            return function.call(arguments);
        }
        // One graph should serve every batch size, and every length once two have been seen. A layer that needs to know
        // them fails on that graph, and then gets one for these sizes.
        let general = general_specs(&arguments, traces.functions.last().map(|(function, _)| function));
        drop(traces);
        let (function, layers) = Revisions::record(|| {
            ConcreteFunction::trace_for(name, &arguments, &general, body)
                .or_else(|_| ConcreteFunction::trace_like(name, &arguments, body))
        });
        let function = function?;
        let mut traces = self.0.lock();
        if traces.functions.len() >= KEPT_TRACES {
            traces.functions.remove(0);
        }
        traces.functions.push((function.clone(), layers));
        drop(traces);
        function.call(arguments)
    }
}

fn general_specs(arguments: &Tensors, earlier: Option<&ConcreteFunction>) -> Vec<TensorSpec> {
    let earlier = earlier.map(ConcreteFunction::inputs).unwrap_or_default();
    let general = |(index, argument): (usize, &Tensor)| {
        let mut sizes = argument.shape().as_list().unwrap_or_default();
        sizes.iter_mut().take(1).for_each(|batch| *batch = None);
        let shape = TensorShape::from(sizes);
        let peer = earlier.get(index).filter(|peer| peer.rank() == argument.rank());
        TensorSpec::new(
            peer.map_or(shape.clone(), |peer| shape.most_specific_compatible_shape(peer.shape())),
            argument.dtype(),
        )
    };
    arguments.iter().enumerate().map(general).collect()
}
