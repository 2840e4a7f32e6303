//! Where ops run: on the native kernels, or on a device of another engine.

pub(crate) mod cpu;
mod native;
mod placement;

pub(crate) use native::{Cpu, bring_home};
pub(crate) use placement::{GROWS_MEMORY, IS_DETERMINISTIC, IS_LOGGED, VISIBLE, call, is_visible};
pub use placement::{device, on_host};

use crate::dispatch::route::Inputs;
use crate::dispatch::{Op, Outputs, placer};
use crate::{ConcreteFunction, Result, Tensor};

/// Something that runs ops and functions.
pub(crate) trait Device: Sync {
    /// Such as `/device:CPU:0`.
    fn name(&self) -> &str;

    /// Checks and runs one call on eager inputs, wherever those are.
    fn execute(&'static self, op: &Op, inputs: &mut [Tensor]) -> Result<Outputs>;

    /// Makes a function ready to run here as a whole. It fails with `Unimplemented` if the function cannot.
    fn compile(&'static self, function: &ConcreteFunction) -> Result<Box<dyn Executable>>;
}

/// What a device has made of a function.
pub(crate) trait Executable: Send + Sync {
    fn call(&self, function: &ConcreteFunction, arguments: Inputs) -> Result<Outputs>;
}

/// Lists the devices of an engine other than the native one. An engine submits one of these to `inventory`.
pub(crate) struct DeviceSource(pub fn() -> Result<Vec<&'static dyn Device>>);

inventory::collect!(DeviceSource);

/// Whether calls may have to go anywhere but straight to a native kernel.
#[inline]
pub(crate) fn is_in_use() -> bool {
    placer::installed().is_some()
}

pub(crate) fn begin_use() {
    placer::install(&placement::OnCurrentDevice);
}

/// The native CPU, and then the devices of the other engines that are loaded.
pub(crate) fn all() -> Result<Vec<&'static dyn Device>> {
    let mut devices: Vec<&'static dyn Device> = vec![&Cpu];
    for DeviceSource(list) in inventory::iter::<DeviceSource> {
        devices.extend(list()?);
    }
    Ok(devices)
}
