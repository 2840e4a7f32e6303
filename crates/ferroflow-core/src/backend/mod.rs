//! Where ops run: on the native kernels, or on a device of another engine.

mod native;
mod placement;

use std::any::Any;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use native::{Cpu, bring_home};
pub(crate) use placement::{GROWS_MEMORY, IS_DETERMINISTIC, IS_LOGGED, VISIBLE, call, run};
pub use placement::{device, on_host};

use crate::dispatch::route::Inputs;
use crate::dispatch::{Op, OpDef, Outputs};
#[cfg(feature = "libtensorflow")]
use crate::graph_def::runtime as second_engine;
use crate::{ConcreteFunction, Error, Result, Tensor, error};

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

/// A tensor's memory on a device of another engine.
pub(crate) trait Resident: Any + Send + Sync {
    fn device(&self) -> &'static dyn Device;

    fn download(&self) -> Result<Tensor>;
}

/// Until this is set, which few programs do, every op takes the direct way to its native kernel.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

pub(crate) fn begin_use() {
    IS_IN_USE.store(true, Relaxed);
}

/// Stands in where the second engine is not compiled.
#[cfg(not(feature = "libtensorflow"))]
mod second_engine {
    pub(super) fn devices() -> crate::Result<Vec<&'static dyn super::Device>> {
        Ok(Vec::new())
    }

    pub(super) fn find_op(_: &str) -> Option<&'static super::OpDef> {
        None
    }
}

/// The native CPU, and then the second engine's devices if that is loaded.
pub(crate) fn all() -> Result<Vec<&'static dyn Device>> {
    Ok([&Cpu as &dyn Device].into_iter().chain(second_engine::devices()?).collect())
}

/// An op that only the second engine has.
#[cold]
pub(crate) fn foreign_op(name: &str) -> Option<&'static OpDef> {
    second_engine::find_op(name)
}

/// The error for ops that no engine has, with what can be done about it.
#[cold]
pub(crate) fn unsupported(complaint: std::fmt::Arguments) -> Error {
    const REMEDY: &str = if cfg!(feature = "libtensorflow") {
        "TensorFlow's own ops can run on its C runtime: name that library with FERROFLOW_LIBTENSORFLOW, --libtensorflow or config::load_libtensorflow"
    } else {
        "TensorFlow's own ops can run on its C runtime: build with the libtensorflow feature, and name that library with FERROFLOW_LIBTENSORFLOW"
    };
    match second_engine::devices() {
        Ok(devices) if devices.is_empty() => error!(Unimplemented, "{complaint}. {REMEDY}"),
        Ok(_) => error!(Unimplemented, "{complaint}, not even on TensorFlow's runtime"),
        Err(cause) => error!(Unimplemented, "{complaint}, and {}", cause.message()),
    }
}
