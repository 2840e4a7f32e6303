//! Plans: programs made ready to run on arguments of particular shapes.

mod action;
mod schedule;
mod teamwork;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use schedule::Schedule;

use super::analysis::Analysis;
use super::{Edge, Program, passes};
use crate::dispatch::Outputs;
use crate::dispatch::route::Inputs;
use crate::ops::lists::List;
use crate::value::tensor::workspace::Workspace;
use crate::{DType, Result, Tensor, TensorShape, TensorSpec, Variable};

/// Enough for the batch and sequence sizes of a typical model, and a bound on memory for all others.
const CACHED_PLANS: usize = 32;
/// How many of those keep their packed weights, which are as large as the model.
const PREPARED_PLANS: usize = 3;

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
        let prepared = plan.prepared()?;
        let mut workspace = self.idle.lock().pop().unwrap_or_default();
        let outputs = workspace.serve(|| plan.teamwork.run(|| plan.main.run(arguments, &prepared.values)));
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
        cached.get(PREPARED_PLANS).iter().for_each(|older| *older.prepared.lock() = None);
        Ok(plan)
    }
}

/// What depends only on constants and on variables that the program does not write, such as packed weights and folded
/// batch norms, is worked out by a prologue. Its results are kept until one of those variables is assigned.
struct Plan {
    arguments: Vec<TensorSpec>,
    prologue: Schedule,
    variables: Vec<Variable>,
    prepared: Mutex<Option<Arc<Prepared>>>,
    main: Schedule,
    teamwork: teamwork::Teamwork,
}

struct Prepared {
    versions: Vec<u64>,
    values: Outputs,
}

/// What a plan assumes of an argument. For a list that includes the shape of its items.
fn planned_for(argument: &Tensor) -> (DType, &TensorShape) {
    (argument.dtype(), argument.object::<List>().map_or(argument.shape(), |list| &list.shape))
}

impl Plan {
    fn new(program: &Program, arguments: &[Tensor]) -> Result<Self> {
        let program = passes::optimize(program.specialized(arguments)?)?;
        let Analysis { live, steady, .. } = Analysis::of(&program);
        let in_part = |is_steady: bool| {
            (0..live.len()).filter(|&node| live[node] && steady[node] == is_steady).collect::<Vec<_>>()
        };
        let (early, late) = (in_part(true), in_part(false));

        let read = late.iter().flat_map(|&node| &program.nodes[node].inputs).chain(&program.outputs).copied();
        let mut seen = rustc_hash::FxHashSet::default();
        let is_prepared =
            |edge: &Edge| steady[edge.node] && program.nodes[edge.node].constant().is_none() && seen.insert(*edge);
        let prepared: Vec<Edge> = read.filter(is_prepared).collect();
        let handles = early
            .iter()
            .flat_map(|&node| &program.nodes[node].inputs)
            .filter_map(|edge| program.nodes[edge.node].constant());
        Ok(Self {
            arguments: arguments.iter().map(planned_for).map(|(dtype, shape)| TensorSpec::new(shape, dtype)).collect(),
            prologue: Schedule::new(&program, &early, [&[], &[], &prepared]),
            variables: handles.filter_map(Variable::from_handle).collect(),
            prepared: Mutex::default(),
            teamwork: Default::default(),
            main: Schedule::new(&program, &late, [&program.inputs, &prepared, &program.outputs]),
        })
    }

    fn suits(&self, arguments: &[Tensor]) -> bool {
        self.arguments.iter().map(|spec| (spec.dtype, &spec.shape)).eq(arguments.iter().map(planned_for))
    }

    fn prepared(&self) -> Result<Arc<Prepared>> {
        let (versions, mut kept) = (|| self.variables.iter().map(Variable::version), self.prepared.lock());
        if let Some(prepared) = kept.take().filter(|prepared| prepared.versions.iter().copied().eq(versions())) {
            return Ok(kept.insert(prepared).clone());
        }
        // The versions are read first, so that an assignment meanwhile makes the result stale rather than wrong.
        let prepared = Prepared { versions: versions().collect(), values: self.prologue.run(Inputs::new(), &[])? };
        Ok(kept.insert(Arc::new(prepared)).clone())
    }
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
        let plan = self.last.insert(plan);
        plan.main.run(arguments, &plan.prepared()?.values)
    }
}
