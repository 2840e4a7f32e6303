//! One of the runtime's devices, and the tensors on it.

use std::any::Any;
use std::sync::Arc;

use ferroflow_formats::proto;
use ferroflow_libtensorflow::{Handle, Runtime};

use super::function::RuntimeFunction;
use super::mirror::Mirror;
use crate::backend::{Device, Executable};
use crate::dispatch::{Op, Outputs, output_dtypes};
use crate::graph_def::export::nodes::all_attrs;
use crate::graph_def::values::write_attr;
use crate::value::raw::{from_data_type, from_raw, to_data_type, to_raw};
use crate::value::tensor::remote::Resident;
use crate::{ConcreteFunction, DType, Result, Tensor, TensorSpec, Variable, error};

/// Integer tensors up to this size are shapes, axes and counts, which the host is about to read.
pub(super) const LONGEST_SHAPE: usize = 128;

pub(super) struct RuntimeDevice {
    pub runtime: &'static Runtime,
    /// What the runtime calls it.
    full_name: String,
    name: String,
}

struct Held {
    device: &'static RuntimeDevice,
    handle: Arc<Handle>,
}

impl Resident for Held {
    fn device_name(&self) -> &str {
        self.device.name()
    }

    fn download(&self) -> Result<Tensor> {
        from_raw(self.handle.download()?)
    }
}

impl RuntimeDevice {
    pub(super) fn new(runtime: &'static Runtime, full_name: String) -> Self {
        let short = full_name.rsplit("device:").next().unwrap_or_default();
        let is_native_name =
            short.starts_with("CPU:") || (short.starts_with("GPU:") && crate::backend::has_native_gpu());
        let name = format!("/device:{}{short}", if is_native_name { "TF_" } else { "" });
        Self { runtime, full_name, name }
    }

    pub(super) fn is_cpu(&self) -> bool {
        self.name.contains("TF_CPU")
    }

    /// The runtime's handle of a tensor: the one that it has, or that of a copy.
    pub(super) fn handle_of(&self, tensor: &Tensor) -> Result<Arc<Handle>> {
        if let Some(held) = tensor.resident().and_then(|resident| (resident as &dyn Any).downcast_ref::<Held>()) {
            return Ok(held.handle.clone());
        }
        Ok(Arc::new(match tensor.dtype() {
            dtype if dtype.is_handle() => {
                return Err(error!(Unimplemented, "a list or table of the native engine cannot go to {}", self.name));
            }
            DType::String => self.runtime.upload_array(to_raw(tensor)?)?,
            dtype => self.runtime.upload(to_data_type(dtype), tensor.dims(), tensor.bytes())?,
        }))
    }

    pub(super) fn tensor_of(&'static self, handle: Handle) -> Result<Tensor> {
        let spec = TensorSpec::new(handle.shape()?, from_data_type(handle.dtype()?)?);
        let is_index = matches!(spec.dtype, DType::Int32 | DType::Int64);
        if is_index && spec.shape.rank() <= Some(1) && spec.shape.num_elements() <= Some(LONGEST_SHAPE) {
            return from_raw(handle.download()?);
        }
        Ok(Tensor::remote(spec, Held { device: self, handle: Arc::new(handle) }))
    }

    pub(super) fn run(
        &self,
        name: &str,
        attrs: &[(&str, crate::AttrValue)],
        inputs: &[Arc<Handle>],
        output_count: usize,
    ) -> Result<Vec<Handle>> {
        let attrs: Vec<(_, proto::AttrValue)> =
            attrs.iter().map(|(name, value)| Ok((*name, write_attr(value)?))).collect::<Result<_>>()?;
        let inputs = Vec::from_iter(inputs.iter().map(|input| &**input));
        Ok(self.runtime.execute(&self.full_name, name, &attrs, &inputs, output_count)?)
    }

    /// Runs `work` on the handles of `inputs`. A variable among them is mirrored, and read back if `may_write`.
    pub(super) fn with_handles(
        &'static self,
        inputs: &[Tensor],
        may_write: bool,
        work: impl FnOnce(Vec<Arc<Handle>>) -> Result<Vec<Handle>>,
    ) -> Result<Outputs> {
        let mut mirrors = Vec::<Mirror>::new();
        let handle = |input: &Tensor| {
            let Some(variable) = Variable::from_handle(input) else { return self.handle_of(input) };
            if let Some(known) = mirrors.iter().find(|mirror| mirror.variable == variable) {
                return Ok(known.handle.clone());
            }
            let mut mirror = Mirror::new(self, variable)?;
            let handle = mirror.lend(may_write);
            mirrors.push(mirror);
            handle
        };
        let outputs = work(inputs.iter().map(handle).collect::<Result<_>>()?)?;
        mirrors.iter_mut().try_for_each(Mirror::take_back)?;
        outputs.into_iter().map(|output| self.tensor_of(output)).collect()
    }
}

impl Device for RuntimeDevice {
    fn name(&self) -> &str {
        &self.name
    }

    fn execute(&'static self, op: &Op, inputs: &mut [Tensor]) -> Result<Outputs> {
        let output_count = output_dtypes(op, inputs)?.len();
        let attrs = all_attrs(op, &Vec::from_iter(inputs.iter().map(Tensor::dtype)))?;
        self.with_handles(inputs, op.def.has_effect(), |handles| self.run(op.name(), &attrs, &handles, output_count))
    }

    fn compile(&'static self, function: &ConcreteFunction) -> Result<Box<dyn Executable>> {
        Ok(Box::new(RuntimeFunction::new(self, function)?))
    }
}
