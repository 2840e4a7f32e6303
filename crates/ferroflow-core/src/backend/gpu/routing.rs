//! Where each call runs while a GPU is the current device.
//!
//! The host keeps what it is better at, as long as that needs nothing from the GPU: shapes, indices and other integers, and
//! inside a function the arithmetic on single numbers, such as a learning rate. So it can check every index before a shader
//! uses it. Any other call that has no shader is a trip to the CPU, and the profile lists it.

use std::borrow::Cow;

use ferroflow_ir::Step;

use super::call::{GpuCall, Lowered, Refusal};
use super::device::{GpuDevice, State};
use super::shaders::{self, Way};
use super::tensors::{OnGpu, element_of};
use super::{deferred, steps};
use crate::backend::{Device, bring_home, on_host, placement};
use crate::compile::expansion;
use crate::dispatch::{Hints, Op, Outputs, Specs, View, context, execute, infer, run_kernel};
use crate::{DType, Result, Tensor, TensorSpec, Variable, init_scope, profiler};

/// An input, or the value of the variable that it is the handle of.
fn value_of(input: &Tensor) -> Cow<'_, Tensor> {
    match input.dtype() {
        DType::Resource => {
            Variable::from_handle(input).map_or(Cow::Borrowed(input), |variable| Cow::Owned(variable.current()))
        }
        _ => Cow::Borrowed(input),
    }
}

fn is_on_host(input: &Tensor) -> bool {
    value_of(input).host_copy().is_some()
}

/// Whether a call only passes tensors on, or looks only at their shapes.
fn leaves_values_unread(op: &Op) -> bool {
    const PASS_ON: [&str; 13] = [
        "Const",
        "Identity",
        "IdentityN",
        "Snapshot",
        "StopGradient",
        "PreventGradient",
        "EnsureShape",
        "PlaceholderWithDefault",
        "NoOp",
        "ReadVariableOp",
        "AssignVariableOp",
        "VariableShape",
        "VarIsInitializedOp",
    ];
    PASS_ON.contains(&op.name()) || op.def.hints == Hints::FromShapes || op.functions().next().is_some()
}

fn is_for_host(state: &State, op: &Op, inputs: &[Tensor], specs: &[TensorSpec]) -> bool {
    let is_light = |spec: &TensorSpec| {
        let most = usize::from(state.is_in_function() || spec.dtype == DType::Float64);
        !(spec.dtype.is_floating() || spec.dtype.is_complex()) || spec.shape.num_elements() <= Some(most)
    };
    // Labels are often made floats, and then indices again. Either way they travel as words.
    let widens_integers = state.is_in_function() && op.name() == "Cast" && inputs[0].dtype().is_integer();
    let makes_integers = !specs.is_empty() && specs.iter().all(|spec| spec.dtype.is_integer());
    let has_few_floats = || specs.iter().all(is_light) && inputs.iter().all(|input| is_light(value_of(input).spec()));
    (makes_integers || widens_integers || has_few_floats()) && inputs.iter().all(is_on_host)
}

fn checked_specs(op: &Op, inputs: &[Tensor], known: Option<&[TensorSpec]>) -> Result<Specs> {
    known.map_or_else(|| Ok(infer(op, inputs)?.specs), |specs| Ok(specs.into()))
}

impl GpuDevice {
    /// `known` are the specs of the outputs, if the call has been checked.
    pub(super) fn route(
        &'static self,
        state: &State,
        op: &Op,
        inputs: &mut [Tensor],
        known: Option<&[TensorSpec]>,
    ) -> Result<Outputs> {
        if inputs.iter().any(|input| input.foreign_handle().is_some()) {
            return self.on_cpu(state, op, inputs, known, "it uses a value of TensorFlow's runtime".into());
        }
        if leaves_values_unread(op) {
            return self.pass_on(state, op, inputs, known);
        }
        if state.is_in_function()
            && deferred::suits(op, inputs)
            && !inputs.iter().all(is_on_host)
            && let Some(outputs) = self.defer(state, op, inputs, &checked_specs(op, inputs, known)?)?
        {
            return Ok(outputs);
        }
        let way = if let Some(View::Whole) = op.def.view { Some(Way::View) } else { shaders::way_of(op) };
        let Some(way) = way else { return self.without_shader(state, op, inputs, known, "it has no shader".into()) };
        self.fetch_integers(state, op.name(), inputs.get_mut(way.first_index_input()..).unwrap_or_default())?;

        let specs = checked_specs(op, inputs, known)?;
        let is_empty = op.def.is_pure() && specs.iter().all(|spec| spec.shape.num_elements() == Some(0));
        if is_empty {
            return specs.iter().map(|spec| Tensor::allocate(spec.dtype, spec.shape.raw())).collect();
        }
        if !matches!(way, Way::View) && is_for_host(state, op, inputs, &specs) {
            return self.on_host(state, op, inputs, Some(&specs));
        }
        match self.by_way(way, op, inputs, &specs) {
            Ok(outputs) => Ok(outputs),
            Err(Refusal::Failed(error)) => Err(error),
            Err(Refusal::NoShader(reason)) => self.without_shader(state, op, inputs, Some(&specs), reason),
        }
    }

    fn by_way(&'static self, way: Way, op: &Op, inputs: &mut [Tensor], specs: &[TensorSpec]) -> Lowered {
        if !matches!(way, Way::View) {
            specs.iter().try_for_each(|spec| element_of(spec.dtype).map(drop))?;
        }
        let count = inputs.len();
        let mut by_own_kernel = |data: std::ops::Range<usize>| {
            for input in &mut inputs[data] {
                *input = self.only_here(input)?;
            }
            Ok(run_kernel(op, inputs, specs)?)
        };
        match way {
            Way::Region { input } => by_own_kernel(input..input + 1),
            Way::Composed { inputs } => by_own_kernel(0..inputs.min(count)),
            Way::View => Ok([inputs[0].reshaped_in_place(specs[0].shape.raw())?].into_iter().collect()),
            Way::Shader(rule) | Way::Elementwise(rule) => rule(&GpuCall { device: self, op, inputs, specs }),
        }
    }

    pub(super) fn route_step(
        &'static self,
        state: &State,
        step: &Step,
        inputs: &mut [Tensor],
        sizes: &[usize],
        specs: &[TensorSpec],
    ) -> Result<Outputs> {
        self.fetch_integers(state, "a fused step", inputs)?;
        let is_one_number = matches!(step, Step::Chain(chain) if chain.len.given(sizes) == 1);
        if is_one_number && inputs.iter().all(is_on_host) {
            self.note_host_writes(state, inputs);
            return on_host(|| expansion::run(step, inputs, sizes, specs));
        }
        match steps::run(self, step, inputs, sizes, specs) {
            Ok(outputs) => Ok(outputs),
            Err(Refusal::Failed(error)) => Err(error),
            Err(Refusal::NoShader(_)) => expansion::run(step, inputs, sizes, specs),
        }
    }

    fn pass_on(
        &'static self,
        state: &State,
        op: &Op,
        inputs: &mut [Tensor],
        known: Option<&[TensorSpec]>,
    ) -> Result<Outputs> {
        let specs = checked_specs(op, inputs, known)?;
        match (op.name(), inputs.first().and_then(Variable::from_handle)) {
            ("AssignVariableOp", Some(variable)) => self.will_assign(state, &variable, &inputs[1])?,
            // Each eager read is a tensor of its own, and they should all share one copy on the GPU.
            ("ReadVariableOp", Some(variable)) => _ = variable.current().mirror(),
            _ => {}
        }
        run_kernel(op, inputs, &specs)
    }

    fn will_assign(&self, state: &State, variable: &Variable, value: &Tensor) -> Result<()> {
        let here = OnGpu::of(value, self).filter(|_| value.is_only_on_device());
        here.map_or(Ok(()), OnGpu::check)?;
        if value.is_only_on_device() {
            state.journal.borrow_mut().will_leave_host(variable)?;
        }
        if state.is_in_function() || here.is_some_and(|held| held.array().is_submitted() == Ok(false)) {
            state.will_replace(variable);
        }
        Ok(())
    }

    /// Brings indices and sizes to the host.
    fn fetch_integers(&self, state: &State, op: &'static str, inputs: &mut [Tensor]) -> Result<()> {
        for input in inputs.iter_mut().filter(|input| input.dtype().is_integer() && input.resident().is_some()) {
            let fetch = || input.at_home().cloned();
            *input = match input.host_copy() {
                Some(copy) => copy.clone(),
                None => self.trip(state, op, "the host checks integers that were computed on the GPU".into(), fetch)?,
            };
        }
        Ok(())
    }

    fn without_shader(
        &'static self,
        state: &State,
        op: &Op,
        inputs: &mut [Tensor],
        known: Option<&[TensorSpec]>,
        reason: Cow<'static, str>,
    ) -> Result<Outputs> {
        let could_be_here = inputs.iter().all(|input| element_of(value_of(input).dtype()).is_ok());
        match &op.def.expansion {
            Some(expansion) if could_be_here => {
                checked_specs(op, inputs, known)?;
                init_scope(|| expansion(op, inputs)).map(Outputs::from)
            }
            _ => self.on_cpu(state, op, inputs, known, reason),
        }
    }

    fn on_cpu(
        &'static self,
        state: &State,
        op: &Op,
        inputs: &mut [Tensor],
        known: Option<&[TensorSpec]>,
        reason: Cow<'static, str>,
    ) -> Result<Outputs> {
        // A shape rule may read values, so only a call that is on the host already is checked before its trip.
        if inputs.iter().all(is_on_host) {
            let specs = checked_specs(op, inputs, known)?;
            if is_for_host(state, op, inputs, &specs) {
                return self.on_host(state, op, inputs, Some(&specs));
            }
        }
        self.trip(state, op.name(), reason, || self.on_host(state, op, inputs, known))
    }

    fn trip<R>(&self, state: &State, op: &'static str, reason: Cow<'static, str>, work: impl FnOnce() -> R) -> R {
        placement::log(format_args!("op {op}, because on {} {reason},", self.name()), crate::backend::Cpu.name());
        profiler::record_trip(op, reason);
        let outer = state.is_on_trip.replace(true);
        context::restoring(|_| state.is_on_trip.set(outer), work)
    }

    fn on_host(&self, state: &State, op: &Op, inputs: &mut [Tensor], known: Option<&[TensorSpec]>) -> Result<Outputs> {
        bring_home(op, inputs)?;
        if op.def.has_effect() {
            self.note_host_writes(state, inputs);
        }
        on_host(|| checked_specs(op, inputs, known).and_then(|specs| execute(op, inputs, &specs)))
    }

    /// A step that the GPU refuses must not count, so the host's counters are put back with the rest. To hold on to a large
    /// value would cost a copy of it.
    fn note_host_writes(&self, state: &State, inputs: &[Tensor]) {
        const SMALL: usize = 1 << 10;
        let variables = inputs.iter().filter_map(Variable::from_handle).filter(|_| state.is_in_function());
        variables
            .filter(|variable| variable.current().count() <= SMALL)
            .for_each(|variable| state.will_replace(&variable));
    }
}
