//! How dispatch hands a call to a device, without knowing the back ends.

use std::sync::{LazyLock, OnceLock};

use super::{Op, Outputs};
use crate::{Result, Tensor};

/// Decides where eager calls run.
pub(crate) trait Placer: Sync {
    /// Checks and runs a call on the device that it belongs on.
    fn run(&self, op: &Op, inputs: &mut [Tensor]) -> Result<Outputs>;

    /// Runs `work` with the CPU as the current device.
    fn on_host(&self, work: &mut dyn FnMut());

    /// Copies the inputs of a native kernel to the host. If one cannot leave its device, this runs the call there and
    /// returns its outputs.
    fn before_native_kernel(&self, op: &Op, inputs: &mut [Tensor]) -> Result<Option<Outputs>>;
}

/// Until this is set, which few programs do, every op takes the direct way to its native kernel.
static PLACER: OnceLock<&'static dyn Placer> = OnceLock::new();

/// Gives the placer that a program needs from its first op on, if the environment chooses a device.
pub(crate) struct FromEnvironment(pub fn() -> Option<&'static dyn Placer>);

inventory::collect!(FromEnvironment);

#[inline]
pub(crate) fn installed() -> Option<&'static dyn Placer> {
    static AT_START: LazyLock<Option<&'static dyn Placer>> =
        LazyLock::new(|| inventory::iter::<FromEnvironment>().find_map(|source| source.0()));
    PLACER.get().copied().or_else(|| *AT_START)
}

/// Runs `work` with the CPU as the current device.
pub(crate) fn on_host<R>(work: impl FnOnce() -> R) -> R {
    let Some(placer) = installed() else { return work() };
    let (mut work, mut result) = (Some(work), None);
    placer.on_host(&mut || result = work.take().map(|work| work()));
    result.expect("a placer runs the work once")
}

pub(crate) fn install(placer: &'static dyn Placer) {
    PLACER.get_or_init(|| placer);
}
