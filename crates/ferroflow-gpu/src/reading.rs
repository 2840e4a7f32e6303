//! Words on their way back to the host.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::{Error, Gpu, Result};

/// A copy of an array that has been submitted. Waiting for it does not wait for later submissions.
pub struct Reading {
    gpu: Arc<Gpu>,
    staging: wgpu::Buffer,
    bytes: u64,
    /// Held while the buffer is mapped.
    turn: Mutex<()>,
}

impl Reading {
    pub(crate) fn new(gpu: &Arc<Gpu>, bytes: usize) -> Result<Self> {
        Ok(Self {
            staging: gpu.pool.take_staging(bytes)?,
            gpu: gpu.clone(),
            bytes: bytes as u64,
            turn: Mutex::default(),
        })
    }

    pub(crate) fn copy_from(&self, buffer: &wgpu::Buffer, commands: &mut wgpu::CommandEncoder) {
        commands.copy_buffer_to_buffer(buffer, 0, &self.staging, 0, self.bytes);
    }

    /// Waits for the words, and lends them to `read`.
    pub fn wait<R>(&self, read: impl FnOnce(&[u32]) -> R) -> Result<R> {
        let _turn = self.turn.lock();
        self.gpu.check()?;
        let outcome = Arc::new(OnceLock::new());
        let report = outcome.clone();
        self.staging.map_async(wgpu::MapMode::Read, ..self.bytes, move |mapped| _ = report.set(mapped));
        self.gpu.wait_until(|| outcome.get().is_some())?;
        let view = self.staging.get_mapped_range(..self.bytes).map_err(|cause| Error::Driver(cause.to_string()))?;
        let result = read(bytemuck::cast_slice(&view));
        drop(view);
        self.staging.unmap();
        Ok(result)
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.gpu.pool.return_staging(self.staging.clone());
    }
}
