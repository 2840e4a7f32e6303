//! The GPUs that a machine has, and what each can do.

use wgpu::{Backends, CooperativeScalarType, DeviceType, Features};

/// A GPU that has not been opened.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub(crate) handle: wgpu::Adapter,
    pub(crate) info: wgpu::AdapterInfo,
}

/// The adapters that can run the kernels, with discrete GPUs first and those that are only software last.
pub fn adapters() -> Vec<Adapter> {
    // A card has an adapter for each API that reaches it, so only one API's are listed.
    let by_api = [Backends::VULKAN, Backends::METAL, Backends::DX12].into_iter().map(adapters_of);
    let mut software = Vec::new();
    for found in by_api {
        if found.iter().any(|adapter| !adapter.is_software()) {
            return found;
        }
        software.extend(found);
    }
    software
}

fn adapters_of(backends: Backends) -> Vec<Adapter> {
    let settings = wgpu::InstanceDescriptor {
        backends,
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let handles = pollster::block_on(wgpu::Instance::new(settings).enumerate_adapters(backends));
    let usable = handles.into_iter().filter(|handle| handle.features().contains(Features::IMMEDIATES));
    let mut found = Vec::from_iter(usable.map(|handle| Adapter { info: handle.get_info(), handle }));
    found.sort_by_key(|adapter| (adapter.is_software(), adapter.info.device_type != DeviceType::DiscreteGpu));
    found
}

impl Adapter {
    /// What its driver calls it, such as `NVIDIA H100 80GB HBM3`.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// Whether it is a program on the CPU that acts as a GPU.
    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    pub(crate) fn abilities(&self) -> Abilities {
        let (features, limits) = (self.handle.features(), self.handle.limits());
        let multiplies_halves = |matrices: &wgpu::CooperativeMatrixProperties| {
            [matrices.m_size, matrices.n_size, matrices.k_size] == [16; 3]
                && (matrices.ab_type, matrices.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
        };
        let subgroups = [self.info.subgroup_min_size, self.info.subgroup_max_size];
        Abilities {
            subgroup: if features.contains(Features::SUBGROUP) { subgroups[0] as usize } else { 1 },
            has_matrix_units: features.contains(MATRIX_FEATURES)
                && subgroups == [32, 32]
                && self.handle.cooperative_matrix_properties().iter().any(multiplies_halves),
            has_timestamps: features.contains(Features::TIMESTAMP_QUERY),
            most_threads: limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x)
                as usize,
            most_shared_bytes: limits.max_compute_workgroup_storage_size as usize,
            most_bindings: limits.max_storage_buffers_per_shader_stage.min(64) as usize,
            most_parameters: limits.max_immediate_size as usize / 4,
            // Shaders count words in 32 bits, with room to spare.
            most_array_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(0xffff_ff00)
                as usize
                & !255,
        }
    }
}

const MATRIX_FEATURES: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16).union(Features::SUBGROUP);

/// What shaders may count on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Abilities {
    /// How many neighbouring threads can pass values to each other without shared memory.
    pub subgroup: usize,
    /// Whether subgroups of 32 threads multiply 16 by 16 matrices of float16 into float32.
    pub has_matrix_units: bool,
    pub has_timestamps: bool,
    pub most_threads: usize,
    pub most_shared_bytes: usize,
    pub most_bindings: usize,
    pub most_parameters: usize,
    pub most_array_bytes: usize,
}

impl Abilities {
    pub(crate) fn features(&self) -> Features {
        let mut features = Features::IMMEDIATES;
        features.set(Features::SUBGROUP, self.subgroup > 1);
        features.set(Features::TIMESTAMP_QUERY, self.has_timestamps);
        if self.has_matrix_units { features | MATRIX_FEATURES } else { features }
    }
}
