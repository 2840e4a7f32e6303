//! A variable of the runtime that stands for one of Ferroflow's.
//!
//! The two share the buffer of their value, which stays on the device, so keeping them in step copies nothing.

use std::sync::Arc;

use ferroflow_libtensorflow::Handle;

use super::device::RuntimeDevice;
use crate::{Result, Variable};

/// The `shared_name` of a resource that has no name, and is freed with its last handle.
const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

pub(super) struct Mirror {
    device: &'static RuntimeDevice,
    pub variable: Variable,
    pub handle: Arc<Handle>,
    /// The variable's version that the mirror is known to equal.
    version: Option<u64>,
}

impl Mirror {
    pub(super) fn new(device: &'static RuntimeDevice, variable: Variable) -> Result<Self> {
        let attrs = [
            ("dtype", variable.dtype().into()),
            ("shape", variable.shape().clone().into()),
            ("shared_name", ANONYMOUS.into()),
        ];
        let handle = Arc::new(device.run("VarHandleOp", &attrs, &[], 1)?.remove(0));
        Ok(Self { device, variable, handle, version: None })
    }

    /// Brings the mirror up to date for a call. If that writes and then fails, the variable keeps its value.
    pub(super) fn lend(&mut self, may_write: bool) -> Result<Arc<Handle>> {
        let version = self.variable.version();
        if self.version != Some(version) && crate::ops::variables::variable(self.variable.handle()).is_ok() {
            let inputs = [self.handle.clone(), self.device.handle_of(&self.variable.current())?];
            self.device.run("AssignVariableOp", &[("dtype", self.variable.dtype().into())], &inputs, 0)?;
        }
        self.version = (!may_write).then_some(version);
        Ok(self.handle.clone())
    }

    /// Gives the variable what a call may have written.
    pub(super) fn take_back(&mut self) -> Result<()> {
        if self.version.is_none() {
            let attrs = [("dtype", self.variable.dtype().into())];
            let value = self.device.run("ReadVariableOp", &attrs, std::slice::from_ref(&self.handle), 1)?.remove(0);
            self.variable.initialize(self.device.tensor_of(value)?);
            self.version = Some(self.variable.version());
        }
        Ok(())
    }
}
