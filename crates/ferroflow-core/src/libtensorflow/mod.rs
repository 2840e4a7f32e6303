//! TensorFlow's own C runtime as a second engine: loading it, and finding its devices and ops.

mod device;
mod foreign;
mod function;
mod mirror;

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use device::RuntimeDevice;
use ferroflow_libtensorflow::Runtime;
use parking_lot::Mutex;

use crate::backend::{Device, DeviceSource};
use crate::dispatch::OpDef;
use crate::dispatch::registry::ForeignOps;
use crate::{Error, ErrorKind, Result, error};

struct Engine {
    path: PathBuf,
    /// The CPU comes first.
    devices: &'static [RuntimeDevice],
    ops: foreign::Ops,
}

static ENGINE: OnceLock<Engine> = OnceLock::new();

pub(crate) fn load(path: &Path) -> Result<()> {
    static LOADING: Mutex<()> = Mutex::new(());
    let _alone = LOADING.lock();
    match ENGINE.get() {
        Some(engine) if engine.path == path => Ok(()),
        Some(engine) => {
            Err(error!(AlreadyExists, "TensorFlow's runtime is already loaded from {}", engine.path.display()))
        }
        None => {
            let engine = Engine::new(path).map_err(|cause| {
                let message =
                    format!("TensorFlow's runtime cannot be loaded from {}: {}", path.display(), cause.message());
                Error::new(cause.kind(), message)
            })?;
            crate::backend::begin_use();
            ENGINE.get_or_init(|| engine);
            Ok(())
        }
    }
}

impl Engine {
    fn new(path: &Path) -> Result<Self> {
        // The runtime is asked for growth, but heeds this variable first.
        let takes_all = std::env::var_os("TF_FORCE_GPU_ALLOW_GROWTH").is_some_and(|value| value == "false");
        crate::backend::GROWS_MEMORY.store(!takes_all, std::sync::atomic::Ordering::Relaxed);
        let runtime = Runtime::load(path, ferroflow_kernels::parallel::configured_threads())?;
        let mut devices = Vec::from_iter(runtime.devices()?.into_iter().map(|name| RuntimeDevice::new(runtime, name)));
        devices.sort_by_key(|device| !device.is_cpu());
        let devices: &[_] = devices.leak();
        let cpu = devices.first().ok_or_else(|| error!(NotFound, "it has no device"))?;
        Ok(Self { path: path.to_owned(), devices, ops: foreign::Ops::new(cpu)? })
    }

    /// The environment's library is loaded when it is first needed, since that takes long.
    fn get() -> Result<Option<&'static Self>> {
        static FROM_ENVIRONMENT: LazyLock<Result<()>> = LazyLock::new(|| {
            let path = std::env::var_os("FERROFLOW_LIBTENSORFLOW").filter(|path| !path.is_empty());
            path.map_or(Ok(()), |path| load(path.as_ref()))
        });
        if ENGINE.get().is_none() {
            FROM_ENVIRONMENT.clone()?;
        }
        Ok(ENGINE.get())
    }
}

inventory::submit!(DeviceSource(devices));
inventory::submit!(ForeignOps { find: find_op, is_loaded });

fn is_loaded() -> Result<bool> {
    Ok(Engine::get()?.is_some())
}

fn devices() -> Result<Vec<&'static dyn Device>> {
    Ok(Engine::get()?.iter().flat_map(|engine| engine.devices).map(|device| device as &dyn Device).collect())
}

fn find_op(name: &str) -> Option<&'static OpDef> {
    Engine::get().ok()??.ops.find(name)
}

#[doc(hidden)]
impl From<ferroflow_libtensorflow::Error> for Error {
    fn from(status: ferroflow_libtensorflow::Error) -> Self {
        let kind = match status.code {
            1 => ErrorKind::Cancelled,
            3 => ErrorKind::InvalidArgument,
            5 => ErrorKind::NotFound,
            6 => ErrorKind::AlreadyExists,
            7 => ErrorKind::PermissionDenied,
            8 => ErrorKind::ResourceExhausted,
            9 => ErrorKind::FailedPrecondition,
            11 => ErrorKind::OutOfRange,
            12 => ErrorKind::Unimplemented,
            13 => ErrorKind::Internal,
            15 => ErrorKind::DataLoss,
            _ => ErrorKind::Unknown,
        };
        Self::new(kind, status.message)
    }
}
