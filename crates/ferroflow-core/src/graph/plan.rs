//! Plans: programs made ready to run on arguments of particular shapes.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Edge, Node, Program, passes};
use crate::op::dispatch::{Inputs, describe};
use crate::op::{Outputs, execute, infer};
use crate::tensor::workspace::Workspace;
use crate::{Result, Tensor, TensorSpec};

/// Enough for the batch and sequence sizes of a typical model, and a bound on memory for all others.
const CACHED_PLANS: usize = 32;

/// The plans of one program, and the memory that they run in. Calls from several threads run concurrently.
#[derive(Default)]
pub(crate) struct Plans {
    /// Most recently used first.
    cached: Mutex<VecDeque<Arc<Plan>>>,
    /// One for each call that has ever run at the same time.
    idle: Mutex<Vec<Workspace>>,
}

impl Plans {
    pub(crate) fn run(&self, program: &Program, arguments: impl ExactSizeIterator<Item = Tensor>) -> Result<Outputs> {
        let arguments: Inputs = arguments.collect();
        let plan = self.plan_for(program, &arguments)?;
        let mut workspace = self.idle.lock().pop().unwrap_or_default();
        let outputs = workspace.serve(|| plan.run(arguments));
        self.idle.lock().push(workspace);
        outputs
    }

    fn plan_for(&self, program: &Program, arguments: &[Tensor]) -> Result<Arc<Plan>> {
        let mut cached = self.cached.lock();
        let position = cached.iter().position(|plan| plan.suits(arguments));
        let plan = match position.and_then(|position| cached.remove(position)) {
            Some(plan) => plan,
            None => parking_lot::MutexGuard::unlocked(&mut cached, || Plan::new(program, arguments).map(Arc::new))?,
        };
        cached.push_front(plan.clone());
        cached.truncate(CACHED_PLANS);
        Ok(plan)
    }
}

/// A flat list of kernel calls over numbered slots. The arguments start in the first slots.
struct Plan {
    arguments: Vec<TensorSpec>,
    slot_count: usize,
    steps: Vec<Step>,
    results: Vec<Source>,
}

struct Step {
    node: Arc<Node>,
    inputs: SmallVec<[Source; 3]>,
    /// `None` for an output that nothing reads.
    outputs: SmallVec<[Option<usize>; 2]>,
}

enum Source {
    Constant(Tensor),
    /// A slot that a later step reads too.
    Shared(usize),
    /// A slot's last use. The value moves into the kernel, which may overwrite it, and is dropped right after.
    Last(usize),
}

impl Source {
    #[inline]
    fn fetch(&self, slots: &mut [Option<Tensor>]) -> Tensor {
        match self {
            Self::Constant(tensor) => Some(tensor.clone()),
            Self::Shared(slot) => slots[*slot].clone(),
            Self::Last(slot) => slots[*slot].take(),
        }
        .expect("a slot is filled before it is read")
    }
}

impl Plan {
    fn suits(&self, arguments: &[Tensor]) -> bool {
        self.arguments.iter().map(|spec| (spec.dtype, &spec.shape)).eq(arguments.iter().map(planned_for))
    }

    fn new(program: &Program, arguments: &[Tensor]) -> Result<Self> {
        let mut program = program.specialized(arguments)?;
        let arguments: Vec<_> =
            arguments.iter().map(planned_for).map(|(dtype, shape)| TensorSpec::new(shape, dtype)).collect();
        passes::optimize(&mut program);
        let live = program.live_nodes();

        // Going backwards, the first read that is met of a value is its last use, and its slot is free above its maker.
        let mut slots = Slots { arguments: &program.inputs, count: arguments.len(), ..Slots::default() };
        let mut results: Vec<_> = program.outputs.iter().rev().map(|&edge| slots.read(&program, edge)).collect();
        results.reverse();
        let mut steps = Vec::new();
        for (index, node) in program.nodes.iter().enumerate().rev() {
            if live[index] && node.constant().is_none() {
                let outputs = (0..node.outputs.len()).map(|output| slots.write(Edge { node: index, output })).collect();
                let mut inputs: SmallVec<_> =
                    node.inputs.iter().rev().map(|&edge| slots.read(&program, edge)).collect();
                inputs.reverse();
                steps.push(Step { node: node.clone(), inputs, outputs });
            }
        }
        steps.reverse();
        Ok(Self { slot_count: slots.count, arguments, steps, results })
    }

    fn run(&self, arguments: Inputs) -> Result<Outputs> {
        let mut slots: SmallVec<[_; 32]> = arguments.into_iter().map(Some).collect();
        slots.resize(self.slot_count, None);
        let mut inputs = Inputs::new();
        for Step { node, inputs: sources, outputs: targets } in &self.steps {
            inputs.extend(sources.iter().map(|source| source.fetch(&mut slots)));
            let outputs = if node.is_checked {
                execute(&node.op, &mut inputs, &node.outputs)
            } else {
                infer(&node.op, &inputs).and_then(|checked| execute(&node.op, &mut inputs, &checked.specs))
            };
            let outputs = outputs.map_err(|error| describe(error, &node.op, &inputs, node.site()))?;
            inputs.clear();
            for (output, target) in outputs.into_iter().zip(targets) {
                if let Some(slot) = target {
                    slots[*slot] = Some(output);
                }
            }
        }
        Ok(self.results.iter().map(|source| source.fetch(&mut slots)).collect())
    }
}

/// Assigns slots while a program is walked backwards.
#[derive(Default)]
struct Slots<'a> {
    arguments: &'a [Edge],
    held: FxHashMap<Edge, usize>,
    free: Vec<usize>,
    count: usize,
}

impl Slots<'_> {
    fn read(&mut self, program: &Program, edge: Edge) -> Source {
        if let Some(constant) = program.nodes[edge.node].constant() {
            return Source::Constant(constant.clone());
        }
        if let Some(&slot) = self.held.get(&edge) {
            return Source::Shared(slot);
        }
        // A specialised program's placeholders are its first nodes, in the order of the arguments.
        let argument = (edge.node < self.arguments.len()).then_some(edge.node);
        let slot = argument.or_else(|| self.free.pop()).unwrap_or_else(|| {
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

/// What a plan assumes of an argument. For a list that includes the shape of its items.
fn planned_for(argument: &Tensor) -> (crate::DType, &crate::TensorShape) {
    (argument.dtype(), argument.object::<crate::ops::lists::List>().map_or(argument.shape(), |list| &list.shape))
}

/// Runs a program again and again from inside a kernel, and looks for another plan only when the shapes change.
pub(crate) struct Runner<'a> {
    plans: &'a Plans,
    program: &'a Program,
    last: Option<Arc<Plan>>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(plans: &'a Plans, program: &'a Program) -> Self {
        Self { plans, program, last: None }
    }

    pub(crate) fn run(&mut self, arguments: Inputs) -> Result<Outputs> {
        let plan = match self.last.take().filter(|plan| plan.suits(&arguments)) {
            Some(plan) => plan,
            None => self.plans.plan_for(self.program, &arguments)?,
        };
        self.last.insert(plan).run(arguments)
    }
}
