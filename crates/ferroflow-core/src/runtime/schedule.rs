//! A flat list of kernel calls over numbered slots.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::action::Action;
use super::cost;
use crate::backend::Target;
use crate::compile::{Analysis, Binding, varying_value, work_of};
use crate::dispatch::Outputs;
use crate::dispatch::route::{Inputs, describe};
use crate::graph::{Edge, Node, Program};
use crate::{Result, Tensor, profiler};

/// The arguments start in the first slots.
pub(super) struct Schedule {
    slot_count: usize,
    calls: Vec<Call>,
    results: Vec<Source>,
    target: Target,
}

/// What a schedule's nodes read besides each other, and what is wanted of them.
pub(super) struct Ports<'a> {
    pub arguments: &'a [Edge],
    pub weights: &'a [Edge],
    pub results: &'a [Edge],
}

struct Call {
    node: Arc<Node>,
    action: Action,
    inputs: SmallVec<[Source; 3]>,
    /// `None` for an output that nothing reads.
    outputs: SmallVec<[Option<usize>; 2]>,
}

enum Source {
    Constant(Tensor),
    /// One of the plan's derived weights.
    Weight(usize),
    /// A value of the call's binding.
    Varying(usize),
    /// A slot that a later call reads too.
    Shared(usize),
    /// A slot's last use. The value moves into the kernel, which may overwrite it, and is dropped right after.
    Last(usize),
}

impl Source {
    #[inline]
    fn fetch(&self, slots: &mut [Option<Tensor>], weights: &[Tensor], binding: &Binding) -> Tensor {
        const FILLED: &str = "a slot is filled before it is read";
        match self {
            Self::Constant(tensor) => tensor.clone(),
            Self::Weight(index) => weights[*index].clone(),
            Self::Varying(index) => binding.value(*index).clone(),
            Self::Shared(slot) => slots[*slot].clone().expect(FILLED),
            Self::Last(slot) => slots[*slot].take().expect(FILLED),
        }
    }
}

impl Schedule {
    pub(super) fn new(
        program: &Program,
        analysis: Option<&Analysis>,
        nodes: &[usize],
        ports: Ports,
        target: Target,
    ) -> Self {
        let numbered = |edges: &[Edge]| edges.iter().copied().zip(0..).collect();
        let mut slots = Slots {
            program,
            arguments: numbered(ports.arguments),
            weights: numbered(ports.weights),
            held: FxHashMap::default(),
            free: Vec::new(),
            count: ports.arguments.len(),
        };
        // Going backwards, the first read that is met of a value is its last use, and its slot is free above its maker.
        let results = slots.read_all(ports.results).into_vec();
        let mut calls = Vec::new();
        for &index in nodes.iter().rev() {
            let node = &program.nodes[index];
            if node.constant().is_none() && varying_value(node).is_none() {
                let outputs = (0..node.outputs.len()).map(|output| slots.write(Edge { node: index, output })).collect();
                let (action, inputs) = (Action::of(program, analysis, index, target), slots.read_all(&node.inputs));
                calls.push(Call { node: node.clone(), action, inputs, outputs });
            }
        }
        calls.reverse();
        Self { slot_count: slots.count, calls, results, target }
    }

    pub(super) fn run(&self, arguments: Inputs, weights: &[Tensor], binding: &Binding) -> Result<Outputs> {
        let mut slots: SmallVec<[_; 32]> = arguments.into_iter().map(Some).collect();
        slots.resize(self.slot_count, None);
        let (mut inputs, is_profiled) = (Inputs::new(), profiler::is_on());
        for call in &self.calls {
            let node = &call.node;
            call.inputs.iter().for_each(|source| inputs.push(source.fetch(&mut slots, weights, binding)));
            let span = is_profiled.then(|| call.begin_span(&inputs, binding));
            let outputs = call.action.run(&node.op, &mut inputs, binding);
            let outputs = outputs.map_err(|error| describe(error, &node.op, &inputs, node.site()))?;
            span.into_iter().try_for_each(|span| self.end_span(span))?;
            inputs.clear();
            for (output, target) in outputs.into_iter().zip(&call.outputs) {
                if let Some(slot) = target {
                    slots[*slot] = Some(output);
                }
            }
        }
        Ok(self.results.iter().map(|source| source.fetch(&mut slots, weights, binding)).collect())
    }

    /// An accelerator runs each kernel by itself while it is profiled, and times it by its own clock.
    #[cold]
    fn end_span(&self, span: profiler::Span) -> Result<()> {
        let on_device = self.target.map(|device| device.time_pending()).transpose()?;
        span.end(on_device.flatten());
        Ok(())
    }
}

impl Call {
    #[cold]
    fn begin_span(&self, inputs: &[Tensor], binding: &Binding) -> profiler::Span {
        let (op, multiply_adds) = match (self.action.kernel(), work_of(&self.node)) {
            (Some(kernel), _) => (kernel.name(), kernel.multiply_adds(inputs, &binding.sizes)),
            (None, Some(step)) => cost::of_step(step, &binding.sizes),
            (None, None) => (self.node.op.name(), cost::multiply_adds(&self.node.op, inputs).unwrap_or(0)),
        };
        profiler::Span::begin(op, &self.node.name, inputs, multiply_adds)
    }
}

struct Slots<'a> {
    program: &'a Program,
    arguments: FxHashMap<Edge, usize>,
    weights: FxHashMap<Edge, usize>,
    held: FxHashMap<Edge, usize>,
    free: Vec<usize>,
    count: usize,
}

impl Slots<'_> {
    fn read_all(&mut self, edges: &[Edge]) -> SmallVec<[Source; 3]> {
        let mut sources: SmallVec<_> = edges.iter().rev().map(|&edge| self.read(edge)).collect();
        sources.reverse();
        sources
    }

    fn read(&mut self, edge: Edge) -> Source {
        let node = &self.program.nodes[edge.node];
        let at_hand = (node.constant().cloned().map(Source::Constant))
            .or_else(|| varying_value(node).map(Source::Varying))
            .or_else(|| self.weights.get(&edge).copied().map(Source::Weight))
            .or_else(|| self.held.get(&edge).copied().map(Source::Shared));
        at_hand.unwrap_or_else(|| {
            let slot = self.arguments.get(&edge).copied().or_else(|| self.free.pop()).unwrap_or(self.count);
            self.count = self.count.max(slot + 1);
            self.held.insert(edge, slot);
            Source::Last(slot)
        })
    }

    fn write(&mut self, edge: Edge) -> Option<usize> {
        self.held.remove(&edge).inspect(|&slot| self.free.push(slot))
    }
}
