//! The GPU's buffers, which are kept for reuse.
//!
//! The queue runs submissions in order, so a buffer can be handed out again as soon as its last use has been submitted.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wgpu::BufferUsages;

use crate::{Error, Result};

const MOST_BIND_GROUPS: usize = 1 << 14;
const MOST_STAGING_BUFFERS: usize = 32;
const LARGEST_KEPT_STAGING: u64 = 16 << 20;

pub(crate) struct Pool {
    device: wgpu::Device,
    largest: usize,
    pub limit: usize,
    state: Mutex<State>,
}

/// A bind group's layout, as the mask of its writable bindings, and the ids of its buffers.
type Bound = (u64, SmallVec<[u64; 8]>);

#[derive(Default)]
struct State {
    /// By size and id. The lowest id goes first, so that a step finds the buffers and bind groups of the one before.
    idle: BTreeMap<(usize, u64), wgpu::Buffer>,
    idle_bytes: usize,
    used_bytes: usize,
    most_used_bytes: usize,
    next_id: u64,
    /// These keep their buffers alive, so they go whenever a buffer does.
    bind_groups: FxHashMap<Bound, wgpu::BindGroup>,
    /// Buffers that the host can read.
    staging: Vec<wgpu::Buffer>,
}

/// A buffer on loan from the pool.
pub(crate) struct Memory {
    buffer: wgpu::Buffer,
    bytes: usize,
    id: u64,
    pool: Arc<Pool>,
}

impl Memory {
    pub(crate) fn buffer(&self) -> &wgpu::Buffer {
        &self.buffer
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.idle.insert((self.bytes, self.id), self.buffer.clone());
        state.idle_bytes += self.bytes;
        state.used_bytes -= self.bytes;
    }
}

/// There are eight sizes to each doubling, so a buffer wastes an eighth at most.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(256))
}

impl State {
    fn free_idle(&mut self) {
        self.bind_groups.clear();
        self.idle.clear();
        self.staging.clear();
        self.idle_bytes = 0;
    }
}

impl Pool {
    pub(crate) fn new(device: wgpu::Device, largest: usize, limit: Option<usize>) -> Self {
        Self { device, largest, limit: limit.unwrap_or(usize::MAX), state: Mutex::default() }
    }

    /// A buffer of at least this size, which may hold anything.
    pub(crate) fn take(self: &Arc<Self>, bytes: usize) -> Result<Memory> {
        let bytes = size_class(bytes).min(self.largest);
        let mut state = self.state.lock();
        let known = state.idle.range((bytes, 0)..(bytes, u64::MAX)).next().map(|(&key, _)| key);
        let (id, buffer) = match known.and_then(|key| state.idle.remove_entry(&key)) {
            Some(((_, id), buffer)) => {
                state.idle_bytes -= bytes;
                (id, buffer)
            }
            None => {
                state.next_id += 1;
                (state.next_id, self.grow(&mut state, bytes)?)
            }
        };
        state.used_bytes += bytes;
        state.most_used_bytes = state.most_used_bytes.max(state.used_bytes);
        Ok(Memory { buffer, bytes, id, pool: self.clone() })
    }

    fn grow(&self, state: &mut State, bytes: usize) -> Result<wgpu::Buffer> {
        const HARMLESS: usize = 64 << 20;
        let exhausted = Error::OutOfMemory { wanted: bytes, held: state.used_bytes };
        if state.used_bytes + bytes > self.limit {
            return Err(exhausted);
        }
        // Sizes that keep changing would otherwise leave a trail of buffers that nothing fits.
        let is_hoarding = state.idle_bytes > state.most_used_bytes.max(HARMLESS);
        if is_hoarding || state.used_bytes + state.idle_bytes + bytes > self.limit {
            state.free_idle();
        }
        let create = || self.create(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
        create()
            .or_else(|| {
                state.free_idle();
                // A buffer is freed only when the submissions that use it have run.
                self.device.as_core()?.poll(wgpu::wgt::PollType::wait_indefinitely()).ok()?;
                create()
            })
            .ok_or(exhausted)
    }

    fn create(&self, bytes: usize, usage: BufferUsages) -> Option<wgpu::Buffer> {
        let wanted = wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false };
        self.unless_exhausted(|| self.device.create_buffer(&wanted))
    }

    fn unless_exhausted<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let result = work();
        pollster::block_on(scope.pop()).is_none().then_some(result)
    }

    pub(crate) fn catching_exhaustion<R>(&self, bytes: usize, work: impl FnOnce() -> R) -> Result<R> {
        self.unless_exhausted(work).ok_or_else(|| self.exhausted(bytes))
    }

    fn exhausted(&self, wanted: usize) -> Error {
        Error::OutOfMemory { wanted, held: self.state.lock().used_bytes }
    }

    pub(crate) fn free_idle(&self) {
        let mut state = self.state.lock();
        state.free_idle();
        state.most_used_bytes = state.used_bytes;
    }

    /// A buffer that the host can read.
    pub(crate) fn take_staging(&self, bytes: usize) -> Result<wgpu::Buffer> {
        let bytes = size_class(bytes).min(self.largest);
        let known = {
            let staging = &mut self.state.lock().staging;
            staging.iter().position(|buffer| buffer.size() == bytes as u64).map(|index| staging.remove(index))
        };
        let create = || self.create(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        known.or_else(create).ok_or_else(|| self.exhausted(bytes))
    }

    pub(crate) fn return_staging(&self, buffer: wgpu::Buffer) {
        let staging = &mut self.state.lock().staging;
        if staging.len() == MOST_STAGING_BUFFERS {
            staging.remove(0);
        }
        staging.extend(Some(buffer).filter(|buffer| buffer.size() <= LARGEST_KEPT_STAGING));
    }

    /// Binds buffers in order. `layout` makes those writable whose bits are set in `writes`.
    pub(crate) fn bind_group(
        &self,
        layout: &wgpu::BindGroupLayout,
        writes: u64,
        buffers: &[&Memory],
    ) -> wgpu::BindGroup {
        let bind_groups = &mut self.state.lock().bind_groups;
        if bind_groups.len() == MOST_BIND_GROUPS {
            bind_groups.clear();
        }
        let create = || {
            let numbered = (0..).zip(buffers);
            let entries = Vec::from_iter(numbered.map(|(binding, memory)| wgpu::BindGroupEntry {
                binding,
                resource: memory.buffer.as_entire_binding(),
            }));
            self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
        };
        bind_groups.entry((writes, buffers.iter().map(|memory| memory.id).collect())).or_insert_with(create).clone()
    }
}
