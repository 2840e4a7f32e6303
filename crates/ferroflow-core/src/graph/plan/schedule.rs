//! A flat list of kernel calls over numbered slots.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::action::Action;
use crate::dispatch::Outputs;
use crate::dispatch::route::{Inputs, describe};
use crate::graph::{Edge, Node, Program};
use crate::{Result, Tensor, profiler};

/// The arguments start in the first slots.
pub(super) struct Schedule {
    slot_count: usize,
    steps: Vec<Step>,
    results: Vec<Source>,
}

struct Step {
    node: Arc<Node>,
    action: Action,
    inputs: SmallVec<[Source; 3]>,
    /// `None` for an output that nothing reads.
    outputs: SmallVec<[Option<usize>; 2]>,
}

enum Source {
    Constant(Tensor),
    /// A result of the plan's prologue.
    Prepared(usize),
    /// A slot that a later step reads too.
    Shared(usize),
    /// A slot's last use. The value moves into the kernel, which may overwrite it, and is dropped right after.
    Last(usize),
}

impl Source {
    #[inline]
    fn fetch(&self, slots: &mut [Option<Tensor>], prepared: &[Tensor]) -> Tensor {
        match self {
            Self::Constant(tensor) => Some(tensor.clone()),
            Self::Prepared(index) => Some(prepared[*index].clone()),
            Self::Shared(slot) => slots[*slot].clone(),
            Self::Last(slot) => slots[*slot].take(),
        }
        .expect("a slot is filled before it is read")
    }
}

impl Schedule {
    /// Schedules `nodes`, which read `arguments` and `prepared` besides each other, for `results`.
    pub(super) fn new(program: &Program, nodes: &[usize], [arguments, prepared, results]: [&[Edge]; 3]) -> Self {
        let numbered = |edges: &[Edge]| edges.iter().copied().zip(0..).collect();
        let (held, free) = Default::default();
        let mut slots = Slots {
            program,
            arguments: numbered(arguments),
            prepared: numbered(prepared),
            held,
            free,
            count: arguments.len(),
        };
        // Going backwards, the first read that is met of a value is its last use, and its slot is free above its maker.
        let results = slots.read_all(results).into_vec();
        let mut steps = Vec::new();
        for (index, node) in nodes
            .iter()
            .rev()
            .map(|&index| (index, &program.nodes[index]))
            .filter(|(_, node)| node.constant().is_none())
        {
            let outputs = (0..node.outputs.len()).map(|output| slots.write(Edge { node: index, output })).collect();
            steps.push(Step {
                node: node.clone(),
                action: Action::of(program, node),
                inputs: slots.read_all(&node.inputs),
                outputs,
            });
        }
        steps.reverse();
        Self { slot_count: slots.count, steps, results }
    }

    pub(super) fn run(&self, arguments: Inputs, prepared: &[Tensor]) -> Result<Outputs> {
        let mut slots: SmallVec<[_; 32]> = arguments.into_iter().map(Some).collect();
        slots.resize(self.slot_count, None);
        let (mut inputs, is_profiled) = (Inputs::new(), profiler::is_on());
        for Step { node, action, inputs: sources, outputs: targets } in &self.steps {
            sources.iter().for_each(|source| inputs.push(source.fetch(&mut slots, prepared)));
            let span = is_profiled.then(|| profiler::Span::begin(node, &inputs));
            let outputs =
                action.run(node, &mut inputs).map_err(|error| describe(error, &node.op, &inputs, node.site()))?;
            span.into_iter().for_each(profiler::Span::end);
            inputs.clear();
            for (output, target) in outputs.into_iter().zip(targets) {
                if let Some(slot) = target {
                    slots[*slot] = Some(output);
                }
            }
        }
        Ok(self.results.iter().map(|source| source.fetch(&mut slots, prepared)).collect())
    }
}

struct Slots<'a> {
    program: &'a Program,
    arguments: FxHashMap<Edge, usize>,
    prepared: FxHashMap<Edge, usize>,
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
        let constant = self.program.nodes[edge.node].constant().cloned().map(Source::Constant);
        let prepared = || self.prepared.get(&edge).copied().map(Source::Prepared);
        if let Some(source) = constant.or_else(prepared).or_else(|| self.held.get(&edge).copied().map(Source::Shared)) {
            return source;
        }
        let slot = self.arguments.get(&edge).copied().or_else(|| self.free.pop()).unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        });
        self.held.insert(edge, slot);
        Source::Last(slot)
    }

    fn write(&mut self, edge: Edge) -> Option<usize> {
        self.held.remove(&edge).inspect(|&slot| self.free.push(slot))
    }
}
