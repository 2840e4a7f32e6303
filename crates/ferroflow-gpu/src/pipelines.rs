//! Compiled shaders, which are kept for later launches.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::shader::Shader;
use crate::{Error, Gpu, Result};

/// Several times what a large model needs. Images whose sizes keep changing would otherwise add shaders without end.
const MOST_PIPELINES: usize = 1 << 13;

#[derive(Default)]
pub(crate) struct Pipelines {
    by_key: Mutex<FxHashMap<Vec<u8>, Arc<Pipeline>>>,
    /// By the count of bindings and the mask of those that are written.
    layouts: Mutex<FxHashMap<(usize, u64), wgpu::BindGroupLayout>>,
}

/// A shader, which is compiled when it is first submitted.
pub(crate) struct Pipeline {
    name: &'static str,
    /// Taken when it is compiled.
    source: Mutex<String>,
    parameters: usize,
    pub writes: u64,
    pub layout: wgpu::BindGroupLayout,
    compiled: OnceLock<Result<wgpu::ComputePipeline>>,
}

impl Pipelines {
    pub(crate) fn of(&self, gpu: &Gpu, shader: &Shader) -> Arc<Pipeline> {
        let mut by_key = self.by_key.lock();
        if let Some(known) = by_key.get(&shader.key.0) {
            return known.clone();
        }
        if by_key.len() == MOST_PIPELINES {
            by_key.clear();
        }
        let pipeline = Arc::new(Pipeline {
            name: shader.name,
            source: shader.source(&gpu.abilities).into(),
            parameters: shader.parameters.len(),
            writes: shader.writes,
            layout: self.layout(&gpu.device, shader.arrays.len(), shader.writes),
            compiled: OnceLock::new(),
        });
        by_key.insert(shader.key.0.clone(), pipeline.clone());
        pipeline
    }

    fn layout(&self, device: &wgpu::Device, bindings: usize, writes: u64) -> wgpu::BindGroupLayout {
        let entry = |binding: u32| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: writes >> binding & 1 == 0 },
                has_dynamic_offset: false,
                min_binding_size: wgpu::BufferSize::new(16),
            },
            count: None,
        };
        let create = || {
            let entries = Vec::from_iter((0..bindings as u32).map(entry));
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
        };
        self.layouts.lock().entry((bindings, writes)).or_insert_with(create).clone()
    }
}

/// Compiles those that are new, on all cores. A first training step has hundreds.
pub(crate) fn compile_all<'a>(device: &wgpu::Device, pipelines: impl Iterator<Item = &'a Arc<Pipeline>>) {
    let mut seen = FxHashSet::default();
    let is_new = |pipeline: &&Arc<Pipeline>| pipeline.compiled.get().is_none() && seen.insert(Arc::as_ptr(pipeline));
    let new = Vec::from_iter(pipelines.filter(is_new));
    if new.is_empty() {
        return;
    }
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(pipeline) = new.get(next.fetch_add(1, Ordering::Relaxed)) {
            // A failure is kept, and reported by whoever needs the pipeline.
            pipeline.compiled(device).ok();
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..ferroflow_kernels::parallel::configured_threads().min(new.len()) {
            std::thread::Builder::new().spawn_scoped(scope, work).ok();
        }
        work();
    });
}

impl Pipeline {
    pub(crate) fn compiled(&self, device: &wgpu::Device) -> Result<&wgpu::ComputePipeline> {
        let compile = || {
            let filters = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal, wgpu::ErrorFilter::OutOfMemory];
            let scopes = filters.map(|filter| device.push_error_scope(filter));
            let pipeline = self.compile(device);
            let errors = Vec::from_iter(scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())));
            let refusal = |cause| Error::Driver(format!("the shader {:?} does not compile: {cause}", self.name));
            errors.first().map_or(Ok(pipeline), |cause| Err(refusal(cause)))
        };
        self.compiled.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    #[expect(unsafe_code)]
    fn compile(&self, device: &wgpu::Device) -> wgpu::ComputePipeline {
        let label = Some(self.name);
        let source = wgpu::ShaderSource::Wgsl(std::mem::take(&mut *self.source.lock()).into());
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: the check that is left out guards against loops that never end, and keeps drivers from unrolling any.
        // Each loop of these shaders counts up to a size below 2³¹ by a positive step.
        let module =
            unsafe { device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks) };
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&self.layout)],
            immediate_size: 4 * self.parameters as u32,
        });
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&layout),
            module: &module,
            entry_point: Some("entry"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        })
    }
}
