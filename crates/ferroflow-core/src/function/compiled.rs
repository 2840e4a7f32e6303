//! What each device has made of a function.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::ConcreteFunction;
use crate::backend::{Device, Executable};
use crate::dispatch::Outputs;
use crate::{Result, Tensor};

/// By the device's name. A refusal is kept too, so that it is worked out once.
pub(super) type Compiled = Mutex<FxHashMap<&'static str, Result<Arc<dyn Executable>>>>;

impl ConcreteFunction {
    /// Runs the function on the native kernels.
    pub(crate) fn run_plan(&self, arguments: impl ExactSizeIterator<Item = Tensor>) -> Result<Outputs> {
        self.traced.plans.run(&self.traced.program, arguments)
    }

    pub(crate) fn compiled_for(&self, device: &'static dyn Device) -> Result<Arc<dyn Executable>> {
        let mut compiled = self.traced.compiled.lock();
        compiled.entry(device.name()).or_insert_with(|| device.compile(self).map(Arc::from)).clone()
    }
}
