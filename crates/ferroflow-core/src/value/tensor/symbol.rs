//! Symbolic tensors: where they come from, and what is known of their values before anything runs.

use std::any::Any;
use std::sync::Arc;

use super::{Inner, Ints, Tensor, Value};
use crate::graph::Edge;
use crate::{DType, Graph, TensorSpec};

/// Marks the elements of a hint that are not known. It survives casts between int32 and int64.
pub(crate) const UNKNOWN_INT: i64 = i32::MIN as i64;

pub(crate) struct Symbol {
    pub origin: Origin,
    /// For a handle, the resource that it will be. For a few integers, such as a shape with an unknown batch size,
    /// those that are known already, with [`UNKNOWN_INT`] for the rest.
    pub hint: Option<Tensor>,
}

pub(crate) enum Origin {
    /// An output of a node of a graph.
    Node(Graph, Edge),
    /// An output of a step of a functional model.
    Step(Arc<Step>, usize),
}

impl Origin {
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Node(graph, edge) => format!("{}:{}", graph.node(edge.node).name, edge.output),
            Self::Step(step, 0) => step.name.clone(),
            Self::Step(step, output) => format!("{}:{output}", step.name),
        }
    }
}

/// One input, op or layer call of a functional model under construction. It belongs to no graph: a model is found by
/// walking back from its outputs.
pub struct Step {
    name: String,
    inputs: Vec<Tensor>,
    outputs: Vec<TensorSpec>,
    action: Box<dyn Any + Send + Sync>,
}

impl Step {
    /// Records `action`, which only its maker understands, and returns its symbolic outputs.
    pub fn record(
        name: String,
        action: impl Any + Send + Sync,
        inputs: Vec<Tensor>,
        outputs: Vec<TensorSpec>,
    ) -> Vec<Tensor> {
        Arc::new(Self { name, inputs, outputs, action: Box::new(action) }).tensors()
    }

    /// The symbolic outputs.
    pub fn tensors(self: &Arc<Self>) -> Vec<Tensor> {
        let step = self;
        let output = |(index, spec): (usize, &TensorSpec)| {
            Tensor::symbolic(spec.clone(), Origin::Step(step.clone(), index), None)
        };
        step.outputs.iter().enumerate().map(output).collect()
    }

    /// One symbolic output, which carries `note`.
    pub fn noted_tensor(self: &Arc<Self>, index: usize, note: impl Any + Send + Sync) -> Tensor {
        let tensor = Tensor::symbolic(self.outputs[index].clone(), Origin::Step(self.clone(), index), None);
        tensor.0.note.get_or_init(|| Box::new(note));
        tensor
    }

    /// The step that produces `tensor`, and which of its outputs that is.
    pub fn of(tensor: &Tensor) -> Option<(&Arc<Self>, usize)> {
        match &tensor.symbol()?.origin {
            Origin::Step(step, output) => Some((step, *output)),
            Origin::Node(..) => None,
        }
    }

    /// What the step does, if that is a `T`.
    pub fn action<T: Any>(&self) -> Option<&T> {
        self.action.downcast_ref()
    }

    /// The name of the input, layer or op.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it reads: outputs of other steps, and constants.
    pub fn inputs(&self) -> &[Tensor] {
        &self.inputs
    }

    /// What it produces.
    pub fn outputs(&self) -> &[TensorSpec] {
        &self.outputs
    }
}

/// Unlinks the chain behind a step one link at a time, since a deep model would overflow the stack.
impl Drop for Step {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.inputs);
        while let Some(mut tensor) = pending.pop() {
            if let Some(Inner { value: Value::Symbol(symbol), .. }) = Arc::get_mut(&mut tensor.0)
                && let Origin::Step(step, _) = &mut symbol.origin
                && let Some(step) = Arc::get_mut(step)
            {
                pending.append(&mut step.inputs);
            }
        }
    }
}

impl Tensor {
    pub(crate) fn symbolic(spec: TensorSpec, origin: Origin, hint: Option<Tensor>) -> Self {
        Self::new(spec, Value::Symbol(Symbol { origin, hint }))
    }

    #[inline]
    pub(crate) fn symbol(&self) -> Option<&Symbol> {
        match &self.0.value {
            Value::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    pub(crate) fn edge(&self) -> Option<(&Graph, Edge)> {
        match &self.symbol()?.origin {
            Origin::Node(graph, edge) => Some((graph, *edge)),
            Origin::Step(..) => None,
        }
    }

    /// A symbolic tensor's hint, or an eager tensor itself.
    #[doc(hidden)]
    pub fn hint(&self) -> Option<&Tensor> {
        self.symbol().map_or(Some(self), |symbol| symbol.hint.as_ref())
    }

    /// The same symbol with a hint.
    pub(crate) fn with_hint(mut self, hint: Option<Tensor>) -> Self {
        if let Some(Inner { value: Value::Symbol(symbol), .. }) = Arc::get_mut(&mut self.0) {
            symbol.hint = hint;
        }
        self
    }

    /// Like [`with_hint`](Self::with_hint), for a tensor that may have clones or be eager.
    pub(crate) fn hinted(self, hint: Option<Tensor>) -> Self {
        match self.edge().filter(|_| hint.is_some()) {
            Some((graph, edge)) => graph.tensor(edge).with_hint(hint),
            None => self,
        }
    }

    /// The elements of a short integer tensor whose length is known, with [`UNKNOWN_INT`] where they are not.
    #[doc(hidden)]
    pub fn hinted_ints(&self) -> Option<Ints> {
        const LONGEST: usize = 128;
        let count = self.shape().num_elements().filter(|&count| count <= LONGEST)?;
        let unknown = || Ints::from_elem(UNKNOWN_INT, count);
        matches!(self.dtype(), DType::Int32 | DType::Int64).then(|| self.hint().map_or_else(unknown, Tensor::ints))
    }
}
