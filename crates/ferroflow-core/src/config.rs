//! `tf.config`: settings of the whole process.

use std::sync::atomic::Ordering::Relaxed;

use crate::backend::{self, is_visible};
use crate::{Result, ensure, error};

/// A device that [`device`](crate::device()) can name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PhysicalDevice(&'static str, Option<&'static str>);

impl PhysicalDevice {
    /// Such as `/device:GPU:0`.
    pub fn name(&self) -> &str {
        self.0
    }

    /// What a GPU's driver calls it, such as `NVIDIA H100 80GB HBM3`.
    pub fn model(&self) -> Option<&str> {
        self.1
    }

    /// `CPU` or `GPU`. TensorFlow's runtime has a `TF_CPU`, and its GPUs are `TF_GPU` if there are native ones too.
    pub fn device_type(&self) -> &str {
        self.0.split(':').nth(1).unwrap_or_default()
    }
}

/// The devices of one type, such as `"GPU"`, or with `None` all of them.
///
/// ```
/// # use ferroflow_core as tf;
/// assert_eq!(tf::config::list_physical_devices("CPU")?[0].name(), "/device:CPU:0");
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If `FERROFLOW_LIBTENSORFLOW` names a library that cannot be loaded.
pub fn list_physical_devices<'a>(device_type: impl Into<Option<&'a str>>) -> Result<Vec<PhysicalDevice>> {
    let wanted = device_type.into();
    let all = backend::all()?.into_iter().map(|device| PhysicalDevice(device.name(), device.model()));
    Ok(all.filter(|device| wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(device.device_type()))).collect())
}

/// Those of [`list_physical_devices`] that [`set_visible_devices`] has not hidden.
///
/// # Errors
/// As `list_physical_devices`.
pub fn get_visible_devices<'a>(device_type: impl Into<Option<&'a str>>) -> Result<Vec<PhysicalDevice>> {
    Ok(list_physical_devices(device_type)?.into_iter().filter(|device| is_visible(device.name())).collect())
}

/// Hides all devices of a type, or with `None` of any type, but `devices`. The native CPU is never hidden.
///
/// # Errors
/// As [`list_physical_devices`].
pub fn set_visible_devices<'a>(devices: &[PhysicalDevice], device_type: impl Into<Option<&'a str>>) -> Result<()> {
    let affected = list_physical_devices(device_type)?;
    let others = get_visible_devices(None)?.into_iter().filter(|device| !affected.contains(device));
    *backend::VISIBLE.lock() = Some(others.chain(devices.iter().cloned()).map(|device| device.0.to_owned()).collect());
    Ok(())
}

/// Whether a GPU's memory is taken as it is needed, rather than all at once. It is, unless the GPU is one of TensorFlow's
/// runtime and the environment variable `TF_FORCE_GPU_ALLOW_GROWTH` was `false` when that was loaded.
///
/// # Errors
/// If the device is not a GPU.
pub fn get_memory_growth(device: &PhysicalDevice) -> Result<bool> {
    ensure!(device.device_type().ends_with("GPU"), "memory growth is a setting of GPUs, not of {}", device.name());
    Ok(device.model().is_some() || backend::GROWS_MEMORY.load(Relaxed))
}

/// Requires that a GPU's memory is taken as it is needed, or all at once.
///
/// The runtime sets its GPUs up as it is loaded, before they can be listed, and cannot change them afterwards. So this
/// succeeds exactly if [`get_memory_growth`] is then `enable`.
///
/// # Errors
/// If the device is not a GPU, or was set up the other way.
pub fn set_memory_growth(device: &PhysicalDevice, enable: bool) -> Result<()> {
    if get_memory_growth(device)? == enable {
        return Ok(());
    }
    if device.model().is_some() {
        return Err(error!(Unimplemented, "{} always takes its memory as it is needed", device.name()));
    }
    Err(error!(
        FailedPrecondition,
        "{} was set up when the runtime was loaded; run the program with TF_FORCE_GPU_ALLOW_GROWTH={enable}",
        device.name()
    ))
}

/// Whether to print on standard error where each eager op and each function runs.
pub fn set_log_device_placement(enabled: bool) {
    backend::begin_use();
    backend::IS_LOGGED.store(enabled, Relaxed);
}

/// Requires equal results from equal inputs and seeds. The CPU always gives them, on any number of threads. From now on
/// a GPU chooses its kernels by sizes alone and not by timing, and a device of TensorFlow's runtime is refused unless `TF_DETERMINISTIC_OPS` is 1.
pub fn enable_op_determinism() {
    backend::IS_DETERMINISTIC.store(true, Relaxed);
}

/// Whether later loads, on any thread, map big weights from their files rather than read them. By default they do not.
///
/// Mapped weights take memory only while they are used, and processes that load the same file share it. This covers
/// Keras's files, SavedModels, checkpoints and `.tflite` models, wherever an array is uncompressed and aligned.
/// Checksums are still verified. Assigning or training a weight copies it first, and never writes to the file.
///
/// **By turning this on you promise that nothing writes to or truncates such a file while its weights are in use.**
/// Otherwise they change under you, or the process dies of `SIGBUS`. `cp` onto the file and Python's `model.save` both
/// write in place. Deleting the file or renaming another over it is safe on a local disk, and Ferroflow saves that way.
///
/// ```
/// use ferroflow::{self as tf, keras, keras::layers::Dense};
///
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("sum.keras");
/// keras::sequential![keras::Input::new([2048]), Dense::new(1).kernel_initializer("ones")]?.save(&path)?;
///
/// tf::config::set_map_weights(true);
/// let model = keras::models::load_model(&path, ())?;
/// tf::config::set_map_weights(false);
/// assert_eq!(model.predict(tf::ones([1, 2048], ()), ())?[0].item::<f32>()?, 2048.0);
/// # tf::Result::<()>::Ok(())
/// ```
pub fn set_map_weights(enabled: bool) {
    crate::value::mapping::MAPS_WEIGHTS.store(enabled, Relaxed);
}

/// Loads TensorFlow's C runtime for the rest of the process, as `FERROFLOW_LIBTENSORFLOW` does when it is first needed.
///
/// `path` is a `libtensorflow.so`, or the `libtensorflow_cc.so.2` of the `tensorflow` wheel. Ops that have no native
/// kernel then run there, and its devices can be [chosen](crate::device()).
///
/// # Errors
/// If the library is missing, too old or not TensorFlow, or another has been loaded.
#[cfg(feature = "libtensorflow")]
pub fn load_libtensorflow(path: impl AsRef<std::path::Path>) -> Result<()> {
    crate::libtensorflow::load(path.as_ref())
}

/// How many threads compute.
pub mod threading {
    use ferroflow_kernels::parallel;

    /// How many threads share one op: `FERROFLOW_THREADS` or one for each core, until it is set.
    pub fn get_intra_op_parallelism_threads() -> usize {
        parallel::configured_threads()
    }

    /// Sets how many threads share each later op. Zero means one for each core.
    pub fn set_intra_op_parallelism_threads(num_threads: usize) {
        parallel::set_threads(num_threads);
    }
}
