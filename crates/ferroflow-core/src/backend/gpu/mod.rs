//! The machine's GPUs as devices. Their kernels are in `ferroflow-gpu`.

mod call;
mod deferred;
mod device;
mod journal;
mod routing;
mod shaders;
mod steps;
mod tensors;

use std::sync::LazyLock;

use device::GpuDevice;

use super::{Device, DeviceSource};
use crate::{Result, bail};

inventory::submit!(DeviceSource(|| Ok(devices()?.iter().map(|device| device as &dyn Device).collect())));

/// The adapters are listed once, and each is opened when it is first used.
fn devices() -> Result<&'static [GpuDevice]> {
    static DEVICES: LazyLock<Result<Vec<GpuDevice>>> = LazyLock::new(|| {
        let wants_software = match std::env::var("FERROFLOW_GPU").unwrap_or_default().to_lowercase().as_str() {
            "" => false,
            "software" => true,
            other => bail!("FERROFLOW_GPU must be \"software\" or empty, not {other:?}"),
        };
        let adapters = ferroflow_gpu::adapters().into_iter().filter(|adapter| wants_software || !adapter.is_software());
        Ok(adapters.enumerate().map(|(number, adapter)| GpuDevice::new(number, adapter)).collect())
    });
    DEVICES.as_deref().map_err(Clone::clone)
}

#[cfg(feature = "libtensorflow")]
pub(crate) fn has_any() -> bool {
    devices().is_ok_and(|devices| !devices.is_empty())
}

/// Gives a GPU up as its driver would after a fault, so that what follows can be tested.
pub fn lose_gpu(number: usize) -> Result<()> {
    devices()?.get(number).map_or(Ok(()), GpuDevice::lose)
}

/// Takes the backup of a GPU's variables now, rather than when it is due.
pub fn back_up_gpu(number: usize) -> Result<()> {
    devices()?.get(number).map_or(Ok(()), GpuDevice::back_up)
}
