//! How dispatch hands a call to a device, without knowing the back ends.

use std::sync::OnceLock;

use super::{Op, Outputs};
use crate::{Result, Tensor};

/// Decides where eager calls run.
pub(crate) trait Placer: Sync {
    /// Checks and runs a call on the device that it belongs on.
    fn run(&self, op: &Op, inputs: &mut [Tensor]) -> Result<Outputs>;

    /// Copies the inputs of a native kernel to the host. If one cannot leave its device, this runs the call there and
    /// returns its outputs.
    fn before_native_kernel(&self, op: &Op, inputs: &mut [Tensor]) -> Result<Option<Outputs>>;
}

/// Until this is set, which few programs do, every op takes the direct way to its native kernel.
static PLACER: OnceLock<&'static dyn Placer> = OnceLock::new();

#[inline]
pub(crate) fn installed() -> Option<&'static dyn Placer> {
    PLACER.get().copied()
}

pub(crate) fn install(placer: &'static dyn Placer) {
    PLACER.get_or_init(|| placer);
}
