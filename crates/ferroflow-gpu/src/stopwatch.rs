//! Timing a submission by the GPU's own clock.

use std::sync::Arc;
use std::time::Duration;

use crate::{Gpu, Reading, Result};

const BYTES: usize = 2 * size_of::<u64>();

pub(crate) struct Stopwatch {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    reading: Reading,
}

impl Stopwatch {
    pub(crate) fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let two_times = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let buffer = wgpu::BufferDescriptor { label: None, size: BYTES as u64, usage, mapped_at_creation: false };
        let (queries, resolved) =
            gpu.with_scope(BYTES, || (gpu.device.create_query_set(&two_times), gpu.device.create_buffer(&buffer)))?;
        Ok(Self { queries, resolved, reading: Reading::new(gpu, BYTES)? })
    }

    pub(crate) fn writes(&self) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        }
    }

    /// Sends the two times to the host.
    pub(crate) fn read(&self, commands: &mut wgpu::CommandEncoder) {
        commands.resolve_query_set(&self.queries, 0..2, &self.resolved, 0);
        self.reading.copy_from(&self.resolved, commands);
    }

    pub(crate) fn elapsed(&self, gpu: &Gpu) -> Result<Duration> {
        let [start, end]: [u64; 2] =
            self.reading.wait(|words| bytemuck::pod_read_unaligned(bytemuck::cast_slice(words)))?;
        let nanoseconds = end.saturating_sub(start) as f64 * f64::from(gpu.queue.get_timestamp_period());
        Ok(Duration::from_nanos(nanoseconds as u64))
    }
}
