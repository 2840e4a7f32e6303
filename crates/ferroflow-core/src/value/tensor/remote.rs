//! Tensors whose memory is on a GPU, or on a device of another engine.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::{Tensor, Value};
use crate::{Result, TensorSpec};

/// The name of the device that the native kernels run on.
pub(crate) const HOST_DEVICE: &str = "/device:CPU:0";

/// The place for what a device keeps of a host tensor that it has been sent. Aliases share it.
pub(super) type Mirror = Arc<OnceLock<Box<dyn Any + Send + Sync>>>;

/// A tensor's memory on a device.
pub(crate) trait Resident: Any + Send + Sync {
    fn device_name(&self) -> &str;

    fn download(&self) -> Result<Tensor>;

    /// Whether the values are still to be computed or may be lost, so that a variable needs more than this of them.
    fn is_at_risk(&self) -> bool {
        false
    }

    /// The same memory under other sizes, if the device can do that.
    fn reshaped(&self, _dims: &[usize]) -> Option<Tensor> {
        None
    }

    /// The elements from an offset on, by a size and a stride for each axis, if the device can read those.
    fn read_strided(&self, _offset: usize, _axes: &[(usize, isize)], _dims: &[usize]) -> Option<Result<Tensor>> {
        None
    }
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
    #[cfg_attr(not(any(feature = "gpu", feature = "libtensorflow")), expect(dead_code))]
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

    /// The values in the host's memory, if they are there already.
    #[inline]
    pub(crate) fn host_copy(&self) -> Option<&Self> {
        if let Value::Remote(remote) = &self.0.value { remote.copy.get() } else { Some(self) }
    }

    /// Whether reading the values would have to wait for a device.
    #[doc(hidden)]
    pub fn is_only_on_device(&self) -> bool {
        self.host_copy().is_none()
    }

    /// The memory of a tensor whose values the host does not have.
    #[inline]
    pub(crate) fn only_resident(&self) -> Option<&dyn Resident> {
        self.resident().filter(|_| self.is_only_on_device())
    }

    #[inline]
    pub(super) fn with_mirror_of(self, same_values: &Self) -> Self {
        if let Some(mirror) = same_values.0.mirror.get() {
            self.0.mirror.get_or_init(|| mirror.clone());
        }
        self
    }
}

#[cfg(feature = "gpu")]
impl Tensor {
    /// Aliases that are made from now on share it.
    pub(crate) fn mirror(&self) -> &OnceLock<Box<dyn Any + Send + Sync>> {
        self.0.mirror.get_or_init(Mirror::default)
    }

    /// The same values as a tensor that neither has nor gives this one a copy on a device.
    pub(crate) fn without_mirror(self) -> Self {
        if self.resident().is_some() || self.dtype().size() == 0 { self } else { self.view(0, self.dims()) }
    }

    /// A copy of a host tensor, which keeps no mirror alive.
    pub(crate) fn detached(&self) -> Result<Self> {
        let mut detached = self.clone();
        detached.unshare().map(|()| detached)
    }

    /// [`reshaped`](Self::reshaped), on the device even if the host has a copy.
    pub(crate) fn reshaped_in_place(&self, dims: &[usize]) -> Result<Self> {
        let in_place = self.resident().and_then(|resident| resident.reshaped(dims));
        in_place.map_or_else(|| Ok(self.at_home()?.reshaped(dims)), Ok)
    }

    /// Whether no other tensor holds this one's place on its device.
    pub(crate) fn is_sole_remote(&self) -> bool {
        !self.is_cloned() && matches!(&self.0.value, Value::Remote(remote) if Arc::strong_count(remote) == 1)
    }
}
