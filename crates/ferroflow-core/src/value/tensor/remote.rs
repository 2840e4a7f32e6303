//! Tensors whose memory is on a device of another engine.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::{Tensor, Value};
use crate::{Result, TensorSpec};

/// The name of the device that the native kernels run on.
pub(crate) const HOST_DEVICE: &str = "/device:CPU:0";

/// A tensor's memory on a device of another engine.
pub(crate) trait Resident: Any + Send + Sync {
    fn device_name(&self) -> &str;

    fn download(&self) -> Result<Tensor>;
}

pub(super) struct Remote {
    resident: Box<dyn Resident>,
    /// Made when the host first reads the values.
    copy: OnceLock<Tensor>,
}

impl Remote {
    fn copy(&self) -> Result<&Tensor> {
        match self.copy.get() {
            Some(copy) => Ok(copy),
            None => self.resident.download().map(|copy| self.copy.get_or_init(|| copy)),
        }
    }

    #[cold]
    pub(super) fn owner(&self) -> (&Tensor, usize) {
        self.copy().expect("users and kernels read only what has been copied to the host").owner()
    }
}

impl Tensor {
    #[cfg_attr(not(feature = "libtensorflow"), expect(dead_code))]
    pub(crate) fn remote(spec: TensorSpec, resident: impl Resident) -> Self {
        Self::new(spec, Value::Remote(Arc::new(Remote { resident: Box::new(resident), copy: OnceLock::new() })))
    }

    /// The device that holds the values, such as `/device:CPU:0`. A symbolic tensor is on none, and gives `""`.
    pub fn device(&self) -> &str {
        if self.is_symbolic() { "" } else { self.resident().map_or(HOST_DEVICE, Resident::device_name) }
    }

    #[inline]
    pub(crate) fn resident(&self) -> Option<&dyn Resident> {
        if let Value::Remote(remote) = &self.0.value { Some(&*remote.resident) } else { None }
    }

    /// A resource or variant that another engine made, and that only it can use.
    pub(crate) fn foreign_handle(&self) -> Option<&dyn Resident> {
        self.resident().filter(|_| self.dtype().is_handle())
    }

    /// The same values in the host's memory.
    #[inline]
    pub(crate) fn at_home(&self) -> Result<&Self> {
        if let Value::Remote(remote) = &self.0.value { remote.copy() } else { Ok(self) }
    }
}
