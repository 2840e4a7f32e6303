//! One GPU: its stream, when that is submitted, and what happens when it fails.

use std::cell::{Cell, RefCell};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ferroflow_gpu::{Adapter, Array, Gpu, Reading, Settings, Stream};
use ferroflow_ir::Step;
use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use super::call::{Lowered, Refusal};
use super::journal::Journal;
use super::tensors::OnGpu;
use crate::backend::{Accelerator, Device, Executable, IS_DETERMINISTIC, Target};
use crate::dispatch::route::Inputs;
use crate::dispatch::{Op, Outputs, context};
use crate::{ConcreteFunction, Error, ErrorKind, Result, Tensor, TensorSpec, Variable, error};

/// Eager ops are submitted after so many launches, so that the GPU works while the host goes on.
const MOST_EAGER_LAUNCHES: usize = 32;
/// Only a very long loop gets here, and would otherwise be noted whole before any of it ran.
const MOST_LAUNCHES: usize = 1 << 14;

pub(super) struct GpuDevice {
    name: String,
    adapter: Adapter,
    /// One thread notes a call at a time. The GPU runs them one after another anyway.
    state: OnceLock<Result<ReentrantMutex<State>>>,
}

pub(super) struct State {
    stream: RefCell<Stream>,
    pub journal: RefCell<Journal>,

    is_in_function: Cell<bool>,
    /// Small tensors that set off for the host when the function ends.
    to_read: RefCell<Vec<Tensor>>,
    /// Whether the profile has been told why values are coming to the host.
    pub is_on_trip: Cell<bool>,
}

impl State {
    pub(super) fn is_unshared(&self, array: &Array) -> bool {
        self.stream.borrow().is_unshared(array)
    }

    pub(super) fn will_replace(&self, variable: &Variable) {
        self.journal.borrow_mut().will_replace(variable, self.is_in_function());
    }

    pub(super) fn will_read(&self, tensor: &Tensor) {
        self.to_read.borrow_mut().push(tensor.clone());
    }

    pub(super) fn is_in_function(&self) -> bool {
        self.is_in_function.get()
    }
}

fn settings() -> Result<Settings> {
    let parse = |text: String| match text.trim().parse::<usize>() {
        Ok(mebibytes) => Ok(mebibytes.saturating_mul(1 << 20)),
        Err(_) => Err(error!(InvalidArgument, "FERROFLOW_GPU_MEMORY must be a whole number of MiB, not {text:?}")),
    };
    let memory_limit =
        std::env::var("FERROFLOW_GPU_MEMORY").ok().filter(|text| !text.is_empty()).map(parse).transpose()?;
    Ok(Settings { memory_limit, cache_folder: std::env::home_dir().map(|home| home.join(".cache/ferroflow/gpu")) })
}

impl GpuDevice {
    pub(super) fn new(number: usize, adapter: Adapter) -> Self {
        Self { name: format!("/device:GPU:{number}"), adapter, state: OnceLock::new() }
    }

    /// Opens the device if need be, and keeps other threads off it.
    pub(super) fn lock(&self) -> Result<ReentrantMutexGuard<'_, State>> {
        let open = || {
            let stream = Gpu::open(&self.adapter, settings()?).and_then(|gpu| Stream::new(&gpu));
            let stream = stream.map_err(|cause| self.error(&cause))?.into();
            Ok(ReentrantMutex::new(State {
                stream,
                journal: RefCell::default(),
                to_read: RefCell::default(),
                is_in_function: false.into(),
                is_on_trip: false.into(),
            }))
        };
        Ok(self.state.get_or_init(open).as_ref().map_err(Clone::clone)?.lock())
    }

    pub(super) fn lose(&self) -> Result<()> {
        self.lock().map(|state| state.stream.borrow().gpu().lose())
    }

    pub(super) fn error(&self, cause: &ferroflow_gpu::Error) -> Error {
        use ferroflow_gpu::Error::{Driver, Lost, OutOfMemory, TooLarge, Unsupported};
        let (kind, advice) = match cause {
            Lost(_) => (ErrorKind::DataLoss, "; its variables have gone back to their last backup"),
            OutOfMemory { .. } | TooLarge { .. } => (ErrorKind::ResourceExhausted, "; try a smaller batch, or the CPU"),
            Unsupported(_) => (ErrorKind::Unimplemented, ""),
            Driver(_) => (ErrorKind::Internal, ""),
        };
        Error::new(kind, format!("on {} ({}), {cause}{advice}", self.name, self.adapter.name()))
    }

    /// Drops the work that is pending, and undoes what it was to do to variables.
    pub(super) fn fail(&self, cause: &ferroflow_gpu::Error) -> Error {
        if let Ok(state) = self.lock() {
            state.stream.borrow_mut().abandon(cause);
            let is_spoiled = |value: &Tensor| OnGpu::of(value, self).is_some_and(|held| held.check().is_err());
            state.journal.borrow_mut().undo(is_spoiled);
            if matches!(cause, ferroflow_gpu::Error::Lost(_)) {
                state.journal.borrow_mut().restore_from_host(&self.name);
            }
        }
        self.error(cause)
    }

    /// Notes launches. `work` must not dispatch an op or read a tensor.
    pub(super) fn record<R>(&self, work: impl FnOnce(&mut Stream) -> ferroflow_gpu::Result<R>) -> Lowered<R> {
        let state = self.lock()?;
        let recorded = {
            let stream = &mut *state.stream.borrow_mut();
            stream.gpu().check().and_then(|()| work(stream))
        };
        recorded.map_err(|cause| match cause {
            ferroflow_gpu::Error::Unsupported(reason) => Refusal::NoShader(reason.into()),
            // A function happens whole or not at all, but earlier eager ops have nothing to do with this one.
            _ if state.is_in_function() || matches!(cause, ferroflow_gpu::Error::Lost(_)) => self.fail(&cause).into(),
            _ => self.error(&cause).into(),
        })
    }

    fn submit_with<R>(&self, submit: impl FnOnce(&mut Stream) -> ferroflow_gpu::Result<R>) -> Result<R> {
        let state = self.lock()?;
        let submitted = submit(&mut state.stream.borrow_mut());
        let submitted = submitted.map_err(|cause| self.fail(&cause))?;
        state.journal.borrow_mut().commit();
        Ok(submitted)
    }

    /// Submits what is pending, with copies of `wanted` for the host.
    pub(super) fn submit(&self, wanted: &[&Array]) -> Result<Vec<Reading>> {
        self.submit_with(|stream| stream.submit(wanted))
    }

    /// Runs one op or step.
    fn run(&self, work: impl FnOnce(&State) -> Result<Outputs>) -> Result<Outputs> {
        let state = self.lock()?;
        state.stream.borrow().gpu().set_repeatable(IS_DETERMINISTIC.load(Relaxed));
        let outputs = work(&state)?;
        let most = if state.is_in_function() { MOST_LAUNCHES } else { MOST_EAGER_LAUNCHES };
        let is_due = state.stream.borrow().pending_launches() >= most || state.stream.borrow_mut().pins_uploads();
        if is_due {
            self.submit(&[])?;
        }
        if !state.is_in_function() {
            self.keep_backup(&state)?;
        }
        Ok(outputs)
    }

    fn keep_backup(&self, state: &State) -> Result<()> {
        let is_due = state.journal.borrow().is_backup_due();
        if is_due { self.back_up() } else { Ok(()) }
    }

    /// Copies the variables that have been written here to the host. It comes between calls, so they are all of one step.
    pub(super) fn back_up(&self) -> Result<()> {
        let (state, began) = (self.lock()?, Instant::now());
        let variables = state.journal.borrow_mut().written_variables();
        let values = variables.iter().map(|variable| variable.current().at_home().cloned()).collect::<Result<Vec<_>>>();
        state.journal.borrow_mut().note_backup(began.elapsed());
        variables.iter().zip(values?).for_each(|(variable, value)| _ = variable.set_backup(Some(value)));
        Ok(())
    }
}

impl Device for GpuDevice {
    fn name(&self) -> &str {
        &self.name
    }

    fn model(&self) -> Option<&str> {
        Some(self.adapter.name())
    }

    fn as_target(&'static self) -> Target {
        Some(self)
    }

    fn execute(&'static self, op: &Op, inputs: &mut [Tensor]) -> Result<Outputs> {
        self.run_op(op, inputs, None)
    }

    fn compile(&'static self, _: &ConcreteFunction) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Planned))
    }
}

/// A function runs as the compiler's plan for the current device.
struct Planned;

impl Executable for Planned {
    fn call(&self, function: &ConcreteFunction, arguments: Inputs) -> Result<Outputs> {
        // An argument's copy on the GPU goes when the call ends, rather than when the caller drops the argument.
        function.run_plan(arguments.into_iter().map(Tensor::without_mirror))
    }
}

impl Accelerator for GpuDevice {
    fn run_op(&'static self, op: &Op, inputs: &mut [Tensor], specs: Option<&[TensorSpec]>) -> Result<Outputs> {
        self.run(|state| self.route(state, op, inputs, specs))
    }

    fn run_step(
        &'static self,
        step: &Step,
        inputs: &mut [Tensor],
        sizes: &[usize],
        specs: &[TensorSpec],
    ) -> Result<Outputs> {
        self.run(|state| self.route_step(state, step, inputs, sizes, specs))
    }

    fn as_one_submission(&'static self, work: &mut dyn FnMut() -> Result<Outputs>) -> Result<Outputs> {
        /// Results this small, such as a step's loss, set off for the host at once.
        const FEW_WORDS: usize = 256;
        let state = self.lock()?;
        if state.is_in_function() {
            return work();
        }
        self.submit(&[])?;
        state.is_in_function.set(true);
        let outputs = context::restoring(|_| state.is_in_function.set(false), work);

        let to_read = state.to_read.take();
        let wanted = outputs.iter().flatten().chain(to_read.iter().filter(|_| outputs.is_ok()));
        let small = wanted.filter(|output| output.host_copy().is_none() && output.count() <= FEW_WORDS);
        let small = Vec::from_iter(small.filter_map(|output| OnGpu::of(output, self)));
        // As on the CPU, what came before an op that failed has happened.
        let readings = self.submit(&Vec::from_iter(small.iter().map(|output| output.array())));
        outputs.as_ref().map_err(Clone::clone)?;
        small.into_iter().zip(readings?).for_each(|(output, reading)| output.expect(reading));
        self.keep_backup(&state)?;
        outputs
    }

    fn submit_pending(&'static self) -> Result<()> {
        self.submit(&[]).map(drop)
    }

    fn time_pending(&'static self) -> Result<Option<Duration>> {
        let is_idle = self.lock()?.stream.borrow().pending_launches() == 0;
        if is_idle { Ok(None) } else { self.submit_with(Stream::submit_timed).map(Some) }
    }

    fn free_idle_memory(&'static self) {
        // Whoever holds the device is about to reuse that memory.
        if let Some(state) = self.state.get().and_then(|state| state.as_ref().ok()?.try_lock())
            && let Ok(stream) = state.stream.try_borrow()
        {
            stream.gpu().free_idle_memory();
        }
    }
}
