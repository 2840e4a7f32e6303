//! Finding the plan for a call.
//!
//! The first call gets a plan for its exact shapes. When other shapes come, the sizes that have differed become symbols in
//! a general plan, which then serves every call that passes its guards, with no further compilation.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ferroflow_kernels::parallel;
use parking_lot::Mutex;

use super::DEFAULT;
use super::plan::Plan;
use super::thread_choice::ThreadChoice;
use crate::backend::{Target, current_target};
use crate::compile::Binding;
use crate::dispatch::Outputs;
use crate::dispatch::route::Inputs;
use crate::graph::Program;
use crate::ops::lists::List;
use crate::{DType, Result, Tensor, TensorShape, TensorSpec};

/// How many shapes are remembered with their plans and bindings.
const RECENT_SHAPES: usize = 32;
const GENERAL_PLANS: usize = 4;
/// How many earlier calls a general plan is made for.
const EXAMPLES: usize = 4;
/// Where a general plan could not follow some sizes, a shape that comes this often gets its own plan.
const CALLS_FOR_OWN_PLAN: usize = 8;

/// What a plan assumes of a call's arguments. For a list that is the shape of its items.
type Signature = Vec<TensorSpec>;

fn planned_for(argument: &Tensor) -> (DType, &TensorShape) {
    (argument.dtype(), argument.object::<List>().map_or(argument.shape(), |list| &list.shape))
}

/// Whether calls differ only in sizes that could be symbols.
fn could_share_a_plan(earlier: &Signature, arguments: &[Tensor]) -> bool {
    let is_alike = |(spec, argument): (&TensorSpec, &Tensor)| {
        let (dtype, shape) = planned_for(argument);
        let could_vary = !dtype.is_handle() && !shape.raw().contains(&0) && !spec.shape.raw().contains(&0);
        spec.dtype == dtype && (spec.shape == *shape || (could_vary && spec.shape.rank() == shape.rank()))
    };
    earlier.iter().zip(arguments).all(is_alike)
}

/// A plan with the values of its symbols for one shape.
struct BoundPlan {
    signature: Signature,
    plan: Arc<Plan>,
    binding: Binding,
    calls: AtomicUsize,
    threads: ThreadChoice,
}

impl BoundPlan {
    fn new(plan: Arc<Plan>, arguments: &[Tensor]) -> Option<Self> {
        let binding = plan.bind(arguments)?;
        let signature = arguments.iter().map(planned_for).map(|(dtype, shape)| TensorSpec::new(shape, dtype)).collect();
        Some(Self { signature, plan, binding, calls: AtomicUsize::new(0), threads: ThreadChoice::default() })
    }

    fn suits(&self, arguments: &[Tensor]) -> bool {
        self.signature.iter().map(|spec| (spec.dtype, &spec.shape)).eq(arguments.iter().map(planned_for))
    }

    /// Counts a call, and says whether it is the one that earns the shape its own plan.
    fn is_outgrown(&self) -> bool {
        self.plan.has_lost_sizes() && self.calls.fetch_add(1, Relaxed) == CALLS_FOR_OWN_PLAN
    }
}

#[derive(Clone)]
struct GeneralPlan {
    plan: Arc<Plan>,
    /// The calls that it was made for.
    examples: Arc<[Signature]>,
}

/// The plans of one program, each list with the latest first. Calls from several threads run concurrently.
#[derive(Default)]
pub(crate) struct Plans {
    recent: Mutex<VecDeque<Arc<BoundPlan>>>,
    general: Mutex<VecDeque<GeneralPlan>>,
    /// Held while compiling, so that callers who miss together wait for one compilation.
    compiling: Mutex<()>,
}

impl Plans {
    pub(crate) fn run(&self, program: &Program, arguments: impl ExactSizeIterator<Item = Tensor>) -> Result<Outputs> {
        let arguments: Inputs = arguments.collect();
        let bound = self.plan_for(program, &arguments)?;
        if let Some(device) = bound.plan.target {
            let mut arguments = arguments;
            let mut run = || bound.plan.run(std::mem::take(&mut arguments), &bound.plan.weights()?, &bound.binding);
            return device.as_one_submission(&mut run);
        }
        let weights = bound.plan.weights()?;
        let run = || bound.plan.run(arguments, &weights, &bound.binding);
        parallel::as_caller(|| DEFAULT.in_workspace(|| bound.threads.run(run)))
    }

    fn plan_for(&self, program: &Program, arguments: &[Tensor]) -> Result<Arc<BoundPlan>> {
        let target = current_target()?;
        match self.known(arguments, target) {
            Some(bound) if bound.is_outgrown() => self.exact(program, arguments, target),
            Some(bound) => Ok(bound),
            None => {
                let _turn = self.compiling.lock();
                let shared = self.known(arguments, target).or_else(|| self.generalized(program, arguments, target));
                shared.map_or_else(|| self.exact(program, arguments, target), Ok)
            }
        }
    }

    /// A plan that needs no compilation.
    fn known(&self, arguments: &[Tensor], target: Target) -> Option<Arc<BoundPlan>> {
        let mut recent = self.recent.lock();
        if let Some(bound) = recent
            .iter()
            .position(|bound| bound.plan.is_for(target) && bound.suits(arguments))
            .and_then(|at| recent.remove(at))
        {
            recent.push_front(bound.clone());
            return Some(bound);
        }
        drop(recent);
        let general = self.general.lock().clone();
        let alike = general
            .into_iter()
            .filter(|general| general.plan.is_for(target) && could_share_a_plan(&general.examples[0], arguments));
        alike.filter_map(|general| BoundPlan::new(general.plan, arguments)).map(|bound| self.remember(bound)).next()
    }

    fn remember(&self, bound: BoundPlan) -> Arc<BoundPlan> {
        let (bound, mut recent) = (Arc::new(bound), self.recent.lock());
        recent.push_front(bound.clone());
        recent.truncate(RECENT_SHAPES);
        bound
    }

    fn exact(&self, program: &Program, arguments: &[Tensor], target: Target) -> Result<Arc<BoundPlan>> {
        let plan = Arc::new(Plan::new(program, arguments, &[], target)?);
        Ok(self.remember(BoundPlan::new(plan, arguments).expect("a plan suits the call that it was made for")))
    }

    /// A plan for this call and some earlier ones. If there is none, an exact plan reports any error of the call's own.
    fn generalized(&self, program: &Program, arguments: &[Tensor], target: Target) -> Option<Arc<BoundPlan>> {
        let is_alike = |signature: &Signature| could_share_a_plan(signature, arguments);
        let of_general = self
            .general
            .lock()
            .iter()
            .map(|general| &general.examples)
            .find(|examples| is_alike(&examples[0]))
            .cloned();
        let mut examples = match of_general {
            Some(examples) => examples[examples.len().saturating_sub(EXAMPLES)..].to_vec(),
            None => vec![
                self.recent.lock().iter().map(|bound| &bound.signature).find(|signature| is_alike(signature))?.clone(),
            ],
        };
        let plan = Arc::new(Plan::new(program, arguments, &examples, target).ok()?);
        let bound = BoundPlan::new(plan.clone(), arguments)?;
        examples.push(bound.signature.clone());
        let mut general = self.general.lock();
        general.push_front(GeneralPlan { plan, examples: examples.into() });
        general.truncate(GENERAL_PLANS);
        Some(self.remember(bound))
    }
}

/// A model that is dropped gives back the memory that it ran in.
impl Drop for Plans {
    fn drop(&mut self) {
        let recent = std::mem::take(self.recent.get_mut());
        let (had_plans, target) = (!recent.is_empty(), recent.into_iter().find_map(|bound| bound.plan.target));
        if had_plans {
            DEFAULT.free_workspaces();
        }
        target.into_iter().for_each(|device| device.free_idle_memory());
    }
}

/// Runs a program again and again from inside a kernel, and looks for another plan only when the shapes change.
pub(crate) struct Runner<'a> {
    plans: &'a Plans,
    program: &'a Program,
    last: Option<Arc<BoundPlan>>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(plans: &'a Plans, program: &'a Program) -> Self {
        Self { plans, program, last: None }
    }

    pub(crate) fn run(&mut self, arguments: Inputs) -> Result<Outputs> {
        let bound = match self.last.take().filter(|bound| bound.suits(&arguments)) {
            Some(bound) => bound,
            None => self.plans.plan_for(self.program, &arguments)?,
        };
        let bound = self.last.insert(bound);
        bound.plan.run(arguments, &bound.plan.weights()?, &bound.binding)
    }
}
