//! Where ops run: on the CPU's kernels, on a GPU's, or on a device of another engine.

pub(crate) mod cpu;
pub(crate) mod geometry;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
mod native;
mod placement;

use std::time::Duration;

use ferroflow_ir::Step;
pub(crate) use native::{Cpu, bring_home};
pub(crate) use placement::{GROWS_MEMORY, IS_DETERMINISTIC, IS_LOGGED, VISIBLE, call, current_target, is_visible};
pub use placement::{device, on_host};

use crate::dispatch::route::Inputs;
use crate::dispatch::{Op, Outputs, placer};
use crate::{ConcreteFunction, Result, Tensor, TensorSpec};

/// Something that runs ops and functions.
pub(crate) trait Device: Sync {
    /// Such as `/device:CPU:0`.
    fn name(&self) -> &str;

    /// What its maker calls it.
    fn model(&self) -> Option<&str> {
        None
    }

    /// Itself, if it runs the compiler's plans.
    fn as_target(&'static self) -> Target {
        None
    }

    /// Checks and runs one call on eager inputs, wherever those are.
    fn execute(&'static self, op: &Op, inputs: &mut [Tensor]) -> Result<Outputs>;

    /// Makes a function ready to run here as a whole. It fails with `Unimplemented` if the function cannot.
    fn compile(&'static self, function: &ConcreteFunction) -> Result<Box<dyn Executable>>;
}

/// A device that runs the compiler's plans in place of the CPU. It takes every call, and sends on those that it cannot run.
pub(crate) trait Accelerator: Device {
    /// `specs` are those of the outputs, if the call has been checked.
    fn run_op(&'static self, op: &Op, inputs: &mut [Tensor], specs: Option<&[TensorSpec]>) -> Result<Outputs>;

    /// `sizes` are the values of the symbols.
    fn run_step(
        &'static self,
        step: &Step,
        inputs: &mut [Tensor],
        sizes: &[usize],
        specs: &[TensorSpec],
    ) -> Result<Outputs>;

    /// Runs a whole function. If the device fails, what it did to variables since the host last read a value is undone.
    fn as_one_submission(&'static self, work: &mut dyn FnMut() -> Result<Outputs>) -> Result<Outputs>;

    fn submit_pending(&'static self) -> Result<()>;

    /// Runs the work that waits, if any does, and says how long the device took.
    fn time_pending(&'static self) -> Result<Option<Duration>>;

    fn free_idle_memory(&'static self);
}

/// What a plan is made for. `None` is the CPU.
pub(crate) type Target = Option<&'static dyn Accelerator>;

/// What a device has made of a function.
pub(crate) trait Executable: Send + Sync {
    fn call(&self, function: &ConcreteFunction, arguments: Inputs) -> Result<Outputs>;
}

/// Lists devices other than the native CPU. Each engine submits one of these to `inventory`.
pub(crate) struct DeviceSource(pub fn() -> Result<Vec<&'static dyn Device>>);

inventory::collect!(DeviceSource);

/// Whether calls may have to go anywhere but straight to a native kernel.
#[inline]
pub(crate) fn is_in_use() -> bool {
    placer::installed().is_some()
}

inventory::submit!(placer::FromEnvironment(|| placement::default_name().map(|_| &placement::OnCurrentDevice as _)));

pub(crate) fn begin_use() {
    placer::install(&placement::OnCurrentDevice);
}

#[cfg(feature = "libtensorflow")]
pub(crate) fn has_native_gpu() -> bool {
    #[cfg(feature = "gpu")]
    return gpu::has_any();
    #[cfg(not(feature = "gpu"))]
    false
}

/// The native CPU and GPUs, and then the devices of the other engines that are loaded.
pub(crate) fn all() -> Result<Vec<&'static dyn Device>> {
    let mut devices: Vec<&'static dyn Device> = vec![&Cpu];
    for DeviceSource(list) in inventory::iter::<DeviceSource> {
        devices.extend(list()?);
    }
    // The linker decides the order of the sources.
    devices[1..].sort_by_key(|device| device.as_target().is_none());
    Ok(devices)
}
