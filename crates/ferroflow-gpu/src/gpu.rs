//! An open GPU, with what all its streams share.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::adapter::Abilities;
use crate::pipelines::Pipelines;
use crate::pool::Pool;
use crate::tuning::Tuning;
use crate::{Adapter, Array, Error, Result};

/// How far the host may run ahead. One submission runs while the next waits, and more would only hold memory.
const MOST_IN_FLIGHT: usize = 3;

/// How a GPU is used.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The most bytes that may be taken of its memory.
    pub memory_limit: Option<usize>,
    /// Where the tiles that timing chose are kept for later processes.
    pub cache_folder: Option<PathBuf>,
}

/// An open GPU.
pub struct Gpu {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    pub(crate) abilities: Abilities,
    pub(crate) pool: Arc<Pool>,
    pub(crate) pipelines: Pipelines,
    pub(crate) tuning: Tuning,
    pub(crate) are_matrix_units_sound: OnceLock<bool>,
    /// Set for good once the device cannot be trusted.
    loss: Arc<OnceLock<Error>>,
    in_flight: Arc<AtomicUsize>,
}

impl Gpu {
    /// Opens an adapter.
    pub fn open(adapter: &Adapter, settings: Settings) -> Result<Arc<Self>> {
        let abilities = adapter.abilities();
        let wanted = wgpu::DeviceDescriptor {
            required_features: abilities.features(),
            required_limits: adapter.handle.limits(),
            experimental_features: experimental_features(&abilities),
            ..Default::default()
        };
        let opened = pollster::block_on(adapter.handle.request_device(&wanted));
        let (device, queue) = opened.map_err(|cause| Error::Driver(cause.to_string()))?;

        let loss = Arc::new(OnceLock::new());
        let (on_loss, on_error) = (loss.clone(), loss.clone());
        device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| Error::Lost(if message.is_empty() { format!("{reason:?}") } else { message }));
        });
        // Errors that can be recovered from are caught where they arise. After any other, some work may not have run.
        device.on_uncaptured_error(Arc::new(move |cause| _ = on_error.get_or_init(|| Error::Lost(cause.to_string()))));
        Ok(Arc::new(Self {
            pool: Arc::new(Pool::new(device.clone(), abilities.most_array_bytes, settings.memory_limit)),
            pipelines: Pipelines::default(),
            tuning: Tuning::new(adapter, settings.cache_folder),
            are_matrix_units_sound: OnceLock::new(),
            in_flight: Arc::default(),
            device,
            queue,
            abilities,
            loss,
        }))
    }

    /// Copies words to the GPU. They travel while earlier submissions run.
    pub fn upload(&self, words: &[u32]) -> Result<Array> {
        self.check()?;
        self.check_len(words.len())?;
        let memory = self.pool.take(4 * words.len())?;
        self.with_scope(4 * words.len(), || self.queue.write_buffer(memory.buffer(), 0, bytemuck::cast_slice(words)))?;
        Ok(Array::over(memory, words.len()))
    }

    /// Gives back the memory that no array uses now.
    pub fn free_idle_memory(&self) {
        self.pool.free_idle();
    }

    /// Gives the device up, as a driver does after a fault.
    pub fn lose(&self) {
        self.loss.get_or_init(|| Error::Lost("it was given up on request".to_owned()));
        self.device.destroy();
    }

    /// Fails if the device has been lost.
    pub fn check(&self) -> Result<()> {
        self.loss.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn check_len(&self, words: usize) -> Result<()> {
        let (bytes, limit) = (words.saturating_mul(4), self.abilities.most_array_bytes);
        match words {
            0 => Err(Error::Unsupported("a tensor is empty")),
            _ if bytes > limit => Err(Error::TooLarge { bytes, limit }),
            _ => Ok(()),
        }
    }

    /// Runs `work`, which may run out of memory for `bytes`.
    pub(crate) fn with_scope<R>(&self, bytes: usize, work: impl FnOnce() -> R) -> Result<R> {
        let result = self.pool.catching_exhaustion(bytes, work);
        self.check().and(result)
    }

    pub(crate) fn submit(&self, commands: wgpu::CommandEncoder) -> Result<()> {
        let commands = commands.finish();
        self.wait_until(|| self.in_flight.load(Ordering::Acquire) < MOST_IN_FLIGHT)?;
        self.queue.submit([commands]);
        let in_flight = self.in_flight.clone();
        in_flight.fetch_add(1, Ordering::AcqRel);
        self.queue.on_submitted_work_done(move || _ = in_flight.fetch_sub(1, Ordering::AcqRel));
        self.check()
    }

    /// Waits until all that was submitted has run.
    pub fn wait(&self) -> Result<()> {
        self.wait_until(|| self.in_flight.load(Ordering::Acquire) == 0)
    }

    /// Waits for a callback of wgpu's to have run.
    pub(crate) fn wait_until(&self, is_done: impl Fn() -> bool) -> Result<()> {
        /// Most waits are shorter than the time that a sleeping thread takes to wake.
        const SPIN: Duration = Duration::from_micros(500);
        let began = Instant::now();
        while self.check().map(|()| !is_done())? {
            if began.elapsed() > SPIN {
                std::thread::sleep((began.elapsed() / 32).min(Duration::from_millis(1)));
            }
            // `wgpu::Device::poll` panics on a lost device, where the layer below it returns an error.
            let core = self.device.as_core().expect("only native back ends are compiled");
            if let Err(cause) = core.poll(wgpu::wgt::PollType::Poll) {
                self.loss.get_or_init(|| Error::Lost(cause.to_string()));
            }
        }
        Ok(())
    }
}

#[expect(unsafe_code)]
fn experimental_features(abilities: &Abilities) -> wgpu::ExperimentalFeatures {
    if !abilities.has_matrix_units {
        return wgpu::ExperimentalFeatures::disabled();
    }
    // SAFETY: the only such feature that is asked for is cooperative matrices. The one shader that uses them has a shape
    // that the adapter lists, and loads and stores them within its own shared memory, from all threads alike.
    unsafe { wgpu::ExperimentalFeatures::enabled() }
}
