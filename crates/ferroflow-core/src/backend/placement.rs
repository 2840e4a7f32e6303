//! Which device a call goes to.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::native::bring_home;
use super::{Cpu, Device, Target};
use crate::dispatch::placer::Placer;
use crate::dispatch::route::Inputs;
use crate::dispatch::{Op, Outputs, context, output_dtypes};
use crate::{ConcreteFunction, ErrorKind, Result, Tensor, Variable, error, init_scope};

thread_local! {
    /// `None` outside of any call of [`device`].
    static CHOSEN: Cell<Option<&'static dyn Device>> = const { Cell::new(None) };
}

pub(super) fn default_name() -> Option<String> {
    std::env::var("FERROFLOW_DEVICE").ok().filter(|name| !name.is_empty())
}

fn current() -> Result<&'static dyn Device> {
    static DEFAULT: LazyLock<Result<&'static dyn Device>> = LazyLock::new(|| {
        default_name().map_or(Ok(&Cpu), |name| find(&name).map_err(|error| error.context("FERROFLOW_DEVICE")))
    });
    CHOSEN.get().map_or_else(|| DEFAULT.clone(), Ok)
}

pub(crate) fn current_target() -> Result<Target> {
    if super::is_in_use() { Ok(current()?.as_target()) } else { Ok(None) }
}

pub(crate) static GROWS_MEMORY: AtomicBool = AtomicBool::new(true);
pub(crate) static IS_LOGGED: AtomicBool = AtomicBool::new(false);
pub(crate) static IS_DETERMINISTIC: AtomicBool = AtomicBool::new(false);
/// The names of the devices that can be chosen besides the native CPU, if not all.
pub(crate) static VISIBLE: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// Runs `work` with this thread's ops on the device `name`, such as `"CPU:0"`, `"/gpu:0"` or `"TF_CPU:0"`.
///
/// Elsewhere ops run on the device that the environment variable `FERROFLOW_DEVICE` names, and without it on the CPU.
///
/// Results stay on the device until something on the host reads them. A traced function runs as a whole on the device
/// where it is called; a `device` inside its body does not split it.
///
/// ```
/// # use ferroflow_core as tf;
/// let sum = tf::device("CPU:0", || tf::add(1, 2))?;
/// assert_eq!((sum.item::<i32>()?, sum.device()), (3, "/device:CPU:0"));
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If there is no such device among [the visible ones](crate::config::get_visible_devices), and what `work` returns.
pub fn device<R>(name: &str, work: impl FnOnce() -> Result<R>) -> Result<R> {
    let device = find(name)?;
    if device.name() != Cpu.name() {
        super::begin_use();
    }
    place(device, work)
}

/// Runs `work` on the native CPU, whatever the device around it.
pub fn on_host<R>(work: impl FnOnce() -> R) -> R {
    place(&Cpu, work)
}

fn place<R>(device: &'static dyn Device, work: impl FnOnce() -> R) -> R {
    let outer = CHOSEN.replace(Some(device));
    context::restoring(|_| CHOSEN.set(outer), work)
}

fn find(name: &str) -> Result<&'static dyn Device> {
    let short = name.rsplit('/').next().unwrap_or(name).to_uppercase();
    let short = short.trim_start_matches("DEVICE:").trim_start_matches("PHYSICAL_DEVICE:");
    let full = format!("/device:{short}{}", if short.contains(':') { "" } else { ":0" });
    if full == Cpu.name() {
        return Ok(&Cpu);
    }
    let mut devices = super::all()?;
    devices.retain(|device| is_visible(device.name()));
    // The runtime's GPUs answer to `TF_GPU` also where no native one has taken their plain name.
    let is_meant = |device: &&&'static dyn Device| {
        device.name() == full || (device.as_target().is_none() && device.name() == full.replace("TF_GPU", "GPU"))
    };
    let Some(&found) = devices.iter().find(is_meant) else {
        let names = Vec::from_iter(devices.iter().map(|device| device.name())).join(", ");
        let advice = match (short.starts_with("GPU"), cfg!(feature = "gpu")) {
            (true, true) => {
                "a GPU needs a Vulkan, Metal or Direct3D 12 driver, and a software one counts only with FERROFLOW_GPU=software"
            }
            (true, false) => "a GPU needs Ferroflow's `gpu` feature, or TensorFlow's C runtime",
            (false, _) => "TensorFlow's C runtime adds its own",
        };
        return Err(error!(NotFound, "there is no device {name:?}, only {names}; {advice}"));
    };
    let is_repeatable =
        found.as_target().is_some() || std::env::var_os("TF_DETERMINISTIC_OPS").is_some_and(|value| value == "1");
    if IS_DETERMINISTIC.load(Relaxed) && !is_repeatable {
        return Err(error!(FailedPrecondition, "determinism is enabled, which on {full} needs TF_DETERMINISTIC_OPS=1"));
    }
    Ok(found)
}

pub(crate) fn is_visible(name: &str) -> bool {
    name == Cpu.name() || VISIBLE.lock().as_ref().is_none_or(|names| names.iter().any(|known| known == name))
}

pub(super) fn log(what: std::fmt::Arguments, device: &str) {
    use std::io::Write;
    if IS_LOGGED.load(Relaxed) {
        writeln!(std::io::stderr(), "Executing {what} in device {device}").ok();
    }
}

/// The device of an input that only its own engine can use, such as a list that TensorFlow's runtime made.
fn pinned_device(inputs: &[Tensor]) -> Result<Option<&'static dyn Device>> {
    let Some(handle) = inputs.iter().find_map(Tensor::foreign_handle) else { return Ok(None) };
    Ok(super::all()?.into_iter().find(|device| device.name() == handle.device_name()))
}

/// Runs each eager call on the thread's current device, if it can go there.
pub(super) struct OnCurrentDevice;

impl Placer for OnCurrentDevice {
    fn run(&self, op: &Op, inputs: &mut [Tensor]) -> Result<Outputs> {
        let current = current()?;
        let is_other_engine = current.as_target().is_none() && current.name() != Cpu.name();
        if let Some(expansion) = op.def.expansion.as_ref().filter(|_| is_other_engine) {
            return init_scope(|| expansion(op, inputs)).map(Outputs::from);
        }
        let device = match pinned_device(inputs)? {
            Some(pinned) => pinned,
            None if is_other_engine && !op.def.is_foreign && is_bound_to_host(op, inputs)? => &Cpu,
            None => current,
        };
        if !op.def.is_foreign || device.name() != Cpu.name() {
            log(format_args!("op {}", op.name()), device.name());
        }
        device.execute(op, inputs)
    }

    fn on_host(&self, work: &mut dyn FnMut()) {
        on_host(work);
    }

    fn before_native_kernel(&self, op: &Op, inputs: &mut [Tensor]) -> Result<Option<Outputs>> {
        match pinned_device(inputs)? {
            Some(pinned) => pinned.execute(op, inputs).map(Some),
            None => bring_home(op, inputs).map(|()| None),
        }
    }
}

/// Lists, tables and the streams behind `set_seed` live on the host, and reading or assigning a variable moves no data.
fn is_bound_to_host(op: &Op, inputs: &[Tensor]) -> Result<bool> {
    const BOOKKEEPING: [&str; 5] =
        ["Const", "ReadVariableOp", "AssignVariableOp", "VariableShape", "VarIsInitializedOp"];
    let is_host_object = |input: &Tensor| input.dtype().is_handle() && Variable::from_handle(input).is_none();
    Ok(op.def.is_internal
        || BOOKKEEPING.contains(&op.name())
        || op.attr("seed2").is_some()
        || op.functions().next().is_some()
        || inputs.iter().any(is_host_object)
        || output_dtypes(op, inputs)?.iter().any(|dtype| dtype.is_handle()))
}

/// Runs a function on the current device: as a whole if that can, and otherwise op by op.
pub(crate) fn call(function: &ConcreteFunction, arguments: Inputs) -> Result<Outputs> {
    let device = current()?;
    match function.compiled_for(device) {
        Ok(executable) => {
            log(format_args!("function {function}"), device.name());
            executable.call(function, arguments)
        }
        Err(cause) if cause.kind() == ErrorKind::Unimplemented => {
            log(format_args!("function {function} op by op ({})", cause.message()), device.name());
            function.replay(&arguments).map(Outputs::from)
        }
        Err(cause) => Err(cause),
    }
}
