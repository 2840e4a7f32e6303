//! Launches that are noted one by one, and submitted together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::memory_plan::{Lifetime, MemoryPlan};
use crate::pipelines::{Pipeline, compile_all};
use crate::pool::Memory;
use crate::shader::Shader;
use crate::stopwatch::Stopwatch;
use crate::{Array, Error, Gpu, Reading, Result};

/// The workgroups along a launch's first axis. `entry.wgsl` has the same number.
const GRID_WIDTH: u32 = 1 << 15;

/// Launches that wait to be submitted.
pub struct Stream {
    gpu: Arc<Gpu>,
    pending: Pending,
    /// What a shader binds in place of an absent array: one to read, and one to write.
    stand_ins: [Array; 2],
}

#[derive(Default)]
struct Pending {
    launches: Vec<Launch>,
    /// In the order of their first launches.
    arrays: Vec<(Array, Lifetime)>,
    /// Where each array is among those, by its id.
    places: FxHashMap<usize, usize>,
    /// The size of the arrays that came with memory of their own, since those were last looked through.
    unchecked_bytes: usize,
}

struct Launch {
    pipeline: Arc<Pipeline>,
    arrays: SmallVec<[usize; 8]>,
    parameters: SmallVec<[u32; 12]>,
}

/// Where a pending array will be.
enum Home {
    /// Where it is already.
    Settled,
    /// In a new buffer, since it outlives the submission.
    Own(Memory),
    /// In a buffer of the plan.
    Shared(usize),
}

impl Stream {
    /// A stream with nothing pending.
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self { gpu: gpu.clone(), pending: Pending::default(), stand_ins: [gpu.upload(&[0])?, gpu.upload(&[0])?] })
    }

    /// The GPU that it feeds.
    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    /// How many launches wait.
    pub fn pending_launches(&self) -> usize {
        self.pending.launches.len()
    }

    /// Whether much memory would be freed by submitting now. An upload has its memory at once, and a loop may make many.
    pub fn pins_uploads(&mut self) -> bool {
        let much = (self.gpu.pool.limit / 8).min(256 << 20);
        if self.pending.unchecked_bytes < much {
            return false;
        }
        self.pending.unchecked_bytes = 0;
        let is_pinned = |array: &Array| array.holders() == 1 && array.is_submitted() == Ok(true);
        let pinned = self.pending.arrays.iter().filter(|(array, _)| is_pinned(array));
        pinned.map(|(_, lifetime)| lifetime.bytes).sum::<usize>() >= 2 * much
    }

    /// Whether nothing but this handle can see an array, so that a later launch may overwrite it.
    pub fn is_unshared(&self, array: &Array) -> bool {
        array.holders() == 1 + usize::from(self.pending.places.contains_key(&array.id()))
    }

    /// An array for a launch to fill.
    pub fn allocate(&self, len: usize) -> Result<Array> {
        self.gpu.check_len(len).map(|()| Array::unwritten(len))
    }

    pub(crate) fn launch(&mut self, mut shader: Shader, workgroups: usize) -> Result<()> {
        let abilities = &self.gpu.abilities;
        if shader.arrays.len() > abilities.most_bindings || shader.parameters.len() > abilities.most_parameters {
            return Err(Error::Unsupported("it has more operands than a shader can take"));
        }
        if workgroups > 1 << 30 {
            return Err(Error::Unsupported("it needs more workgroups than a launch can have"));
        }
        shader.arrays.iter().flatten().try_for_each(|array| array.memory().map(drop))?;
        shader.parameters[0] = workgroups as u32;
        let place = |(index, array): (usize, &Option<&Array>)| {
            self.pending.place_of(array.unwrap_or(&self.stand_ins[(shader.writes >> index & 1) as usize]))
        };
        let arrays = shader.arrays.iter().enumerate().map(place).collect();
        let pipeline = self.gpu.pipelines.of(&self.gpu, &shader);
        self.pending.launches.push(Launch { pipeline, arrays, parameters: shader.parameters });
        Ok(())
    }

    /// Sends what is pending to the GPU, and then has it copy `wanted` to the host. It waits for neither.
    ///
    /// If this fails, nothing has run: arrays that were to be overwritten are as they were, and using one that was to be
    /// made gives the same error.
    pub fn submit(&mut self, wanted: &[&Array]) -> Result<Vec<Reading>> {
        if self.pending.launches.is_empty() && wanted.is_empty() {
            return self.gpu.check().map(|()| Vec::new());
        }
        self.consume(|pending, gpu| pending.submit(gpu, wanted, None))
    }

    /// Submits what is pending, waits for it, and says how long the GPU took.
    pub fn submit_timed(&mut self) -> Result<Duration> {
        self.consume(|pending, gpu| {
            if gpu.abilities.has_timestamps {
                let stopwatch = Stopwatch::new(gpu)?;
                pending.submit(gpu, &[], Some(&stopwatch))?;
                return stopwatch.elapsed(gpu);
            }
            pending.compile(gpu);
            gpu.wait()?;
            let began = Instant::now();
            pending.submit(gpu, &[], None)?;
            gpu.wait().map(|()| began.elapsed())
        })
    }

    /// Forgets what is pending, so that its arrays fail as after a failed submission.
    pub fn abandon(&mut self, cause: &Error) {
        std::mem::take(&mut self.pending).fail(cause);
    }

    fn consume<R>(&mut self, submit: impl FnOnce(&Pending, &Arc<Gpu>) -> Result<R>) -> Result<R> {
        let pending = std::mem::take(&mut self.pending);
        submit(&pending, &self.gpu).inspect_err(|cause| pending.fail(cause))
    }

    /// Compiles the pending shaders without running them.
    pub(crate) fn compile_and_forget(&mut self) {
        std::mem::take(&mut self.pending).compile(&self.gpu);
    }
}

impl Pending {
    /// Notes that the next launch uses an array.
    fn place_of(&mut self, array: &Array) -> usize {
        let launch = self.launches.len();
        let place = *self.places.entry(array.id()).or_insert(self.arrays.len());
        match self.arrays.get_mut(place) {
            Some((_, lifetime)) => lifetime.last = launch,
            None => {
                let bytes = 4 * array.len();
                self.unchecked_bytes += if array.is_submitted() == Ok(true) { bytes } else { 0 };
                self.arrays.push((array.clone(), Lifetime { bytes, first: launch, last: launch }));
            }
        }
        place
    }

    fn fail(&self, cause: &Error) {
        self.arrays.iter().for_each(|(array, _)| array.settle(Err(cause.clone())));
    }

    fn compile(&self, gpu: &Gpu) {
        compile_all(&gpu.device, self.launches.iter().map(|launch| &launch.pipeline));
    }

    /// Where each array will be, and the buffers that the temporary ones share.
    fn plan_memory(&self, gpu: &Gpu) -> Result<(Vec<Home>, Vec<Memory>)> {
        let is_temporary = |array: &Array| array.holders() == 1 && matches!(array.memory(), Ok(None));
        let are_temporary = Vec::from_iter(self.arrays.iter().map(|(array, _)| is_temporary(array)));
        let temporaries = self.arrays.iter().zip(&are_temporary).filter(|(_, is_temporary)| **is_temporary);
        let plan = MemoryPlan::of(&Vec::from_iter(temporaries.map(|((_, lifetime), _)| *lifetime)));
        let shared = plan.buffers.iter().map(|&bytes| gpu.pool.take(bytes)).collect::<Result<_>>()?;

        let mut places = plan.places.into_iter();
        let home = |((array, lifetime), is_temporary): (&(Array, Lifetime), bool)| {
            Ok(match is_temporary.then(|| places.next()).flatten() {
                Some(buffer) => Home::Shared(buffer),
                None if array.memory()?.is_some() => Home::Settled,
                None => Home::Own(gpu.pool.take(lifetime.bytes)?),
            })
        };
        Ok((self.arrays.iter().zip(are_temporary).map(home).collect::<Result<_>>()?, shared))
    }

    fn submit(&self, gpu: &Arc<Gpu>, wanted: &[&Array], stopwatch: Option<&Stopwatch>) -> Result<Vec<Reading>> {
        gpu.check()?;
        self.compile(gpu);
        let (homes, shared) = self.plan_memory(gpu)?;
        let memories = self.arrays.iter().zip(&homes).map(|((array, _), home)| match home {
            Home::Settled => settled_memory(array),
            Home::Own(memory) => Ok(memory),
            Home::Shared(buffer) => Ok(&shared[*buffer]),
        });
        let memories = memories.collect::<Result<Vec<_>>>()?;

        let mut commands = gpu.device.create_command_encoder(&Default::default());
        self.encode(gpu, &memories, &mut commands, stopwatch)?;
        let mut readings = Vec::new();
        for array in wanted {
            let memory =
                self.places.get(&array.id()).map_or_else(|| settled_memory(array), |&place| Ok(memories[place]))?;
            let reading = Reading::new(gpu, 4 * array.len())?;
            reading.copy_from(memory.buffer(), &mut commands);
            readings.push(reading);
        }
        stopwatch.into_iter().for_each(|stopwatch| stopwatch.read(&mut commands));
        gpu.submit(commands)?;

        for ((array, _), home) in self.arrays.iter().zip(homes) {
            if let Home::Own(memory) = home {
                array.settle(Ok(memory));
            }
        }
        Ok(readings)
    }

    fn encode(
        &self,
        gpu: &Gpu,
        memories: &[&Memory],
        commands: &mut wgpu::CommandEncoder,
        stopwatch: Option<&Stopwatch>,
    ) -> Result<()> {
        let timestamp_writes = stopwatch.map(Stopwatch::writes);
        let mut pass = commands.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        for Launch { pipeline, arrays, parameters } in &self.launches {
            let buffers: SmallVec<[_; 8]> = arrays.iter().map(|&place| memories[place]).collect();
            pass.set_pipeline(pipeline.compiled(&gpu.device)?);
            pass.set_bind_group(0, &gpu.pool.bind_group(&pipeline.layout, pipeline.writes, &buffers), &[]);
            pass.set_immediates(0, bytemuck::cast_slice(parameters));
            pass.dispatch_workgroups(parameters[0].min(GRID_WIDTH), parameters[0].div_ceil(GRID_WIDTH), 1);
        }
        Ok(())
    }
}

fn settled_memory(array: &Array) -> Result<&Memory> {
    array.memory()?.ok_or_else(|| Error::Driver("an array was read before it was written".to_owned()))
}
