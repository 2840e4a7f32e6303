//! Tensors on a GPU, where each element is one word.
//!
//! Flags and half-precision floats are held as float32, and integers as int32 if they fit. Other tensors stay on the host.

use std::any::Any;
use std::sync::OnceLock;

use ferroflow_gpu::{Array, Element, Layout, Operand, Reading};

use super::call::{Lowered, Refusal};
use super::device::GpuDevice;
use crate::backend::Device;
use crate::ops::cast::cast;
use crate::ops::variables::variable;
use crate::value::tensor::remote::Resident;
use crate::{DType, Result, Tensor, TensorSpec, Variable, profiler};

pub(super) struct OnGpu {
    device: &'static GpuDevice,
    array: Array,
    spec: TensorSpec,
    /// A copy that is on its way to the host already.
    reading: OnceLock<Reading>,
}

/// A host tensor's copy on a GPU.
struct Mirror(&'static GpuDevice, Array);

/// Likewise, with several of its elements in a word.
struct PackedMirror(&'static GpuDevice, Array);

/// How the words of a tensor are read, if it can be on a GPU.
pub(super) fn element_of(dtype: DType) -> Lowered<Element> {
    match dtype {
        DType::Float32 | DType::Float16 | DType::BFloat16 | DType::Bool => Ok(Element::Float),
        _ if dtype.is_integer() => Ok(Element::Int),
        _ => Err(Refusal::NoShader(format!("no shader takes {dtype}").into())),
    }
}

fn word_dtype(dtype: DType) -> DType {
    if dtype.is_integer() { DType::Int32 } else { DType::Float32 }
}

/// A host tensor with one word for each element.
fn as_words(tensor: &Tensor) -> Lowered<Tensor> {
    let dtype = tensor.dtype();
    let may_overflow = element_of(dtype)? == Element::Int && dtype != DType::Int32 && dtype.size() >= 4;
    if may_overflow && tensor.ints().iter().any(|&value| i32::try_from(value).is_err()) {
        return Err(Refusal::NoShader("an integer does not fit in 32 bits".into()));
    }
    Ok(cast(tensor, word_dtype(dtype))?)
}

impl OnGpu {
    pub(super) fn of<'a>(tensor: &'a Tensor, device: &GpuDevice) -> Option<&'a Self> {
        (tensor.resident()? as &dyn Any).downcast_ref::<Self>().filter(|held| std::ptr::eq(held.device, device))
    }

    pub(super) fn array(&self) -> &Array {
        &self.array
    }

    /// Fails if the submission that was to compute it did.
    pub(super) fn check(&self) -> Result<()> {
        self.array.is_submitted().map(drop).map_err(|cause| self.device.error(&cause))
    }

    pub(super) fn expect(&self, reading: Reading) {
        self.reading.get_or_init(|| reading);
    }

    fn begin_reading(&self) -> Result<Reading> {
        let state = self.device.lock()?;
        self.check()?;
        if state.is_in_function() && !state.is_on_trip.get() {
            profiler::record_trip("a branch, loop or op", "the host needs a value that was computed on the GPU".into());
        }
        Ok(self.device.submit(&[&self.array])?.remove(0))
    }
}

impl Resident for OnGpu {
    fn device_name(&self) -> &str {
        self.device.name()
    }

    fn download(&self) -> Result<Tensor> {
        let mut words = Tensor::allocate(word_dtype(self.spec.dtype), self.spec.shape.raw())?;
        let read = |source: &[u32]| words.data_mut().copy_from_slice(source);
        let copied = match self.reading.get() {
            Some(reading) => reading.wait(read),
            None => self.begin_reading()?.wait(read),
        };
        copied.map_err(|cause| self.device.fail(&cause))?;
        cast(&words, self.spec.dtype)
    }

    fn is_at_risk(&self) -> bool {
        true
    }

    fn reshaped(&self, dims: &[usize]) -> Option<Tensor> {
        Some(self.device.tensor(self.array.clone(), self.spec.dtype, dims))
    }

    fn read_strided(&self, offset: usize, axes: &[(usize, isize)], dims: &[usize]) -> Option<Result<Tensor>> {
        let (layout, len) = (Layout::new(offset, axes.iter().copied()), dims.iter().product());
        if len == self.array.len() && (len == 1 || layout == Layout::whole()) {
            return self.reshaped(dims).map(Ok);
        }
        match self.device.record(|stream| stream.copy(Operand::Array(self.array.clone(), layout), len)) {
            Ok(array) => Some(Ok(self.device.tensor(array, self.spec.dtype, dims))),
            Err(Refusal::Failed(error)) => Some(Err(error)),
            Err(Refusal::NoShader(_)) => None,
        }
    }
}

impl GpuDevice {
    pub(super) fn tensor(&'static self, array: Array, dtype: DType, dims: &[usize]) -> Tensor {
        let spec = TensorSpec::new(dims, dtype);
        Tensor::remote(spec.clone(), OnGpu { device: self, array, spec, reading: OnceLock::new() })
    }

    /// A tensor's words here. A host tensor keeps its copy, so that weights and constants travel once.
    pub(super) fn array_of(&'static self, tensor: &Tensor) -> Lowered<Array> {
        if let Some(held) = OnGpu::of(tensor, self) {
            return Ok(held.array.clone());
        }
        let mirror = tensor.mirror().get().and_then(|mirror| mirror.downcast_ref::<Mirror>());
        if let Some(Mirror(_, array)) = mirror.filter(|mirror| std::ptr::eq(mirror.0, self)) {
            return Ok(array.clone());
        }
        let words = as_words(tensor.at_home()?)?;
        let array = self.record(|stream| stream.gpu().upload(words.data()))?;
        tensor.mirror().get_or_init(|| Box::new(Mirror(self, array.clone())));
        Ok(array)
    }

    /// The bytes of a host tensor as they are, for weights that are to stay small. They too travel once.
    pub(super) fn bytes_of(&'static self, tensor: &Tensor) -> Lowered<Array> {
        let mirror = tensor.mirror().get().and_then(|mirror| mirror.downcast_ref::<PackedMirror>());
        if let Some(PackedMirror(_, array)) = mirror.filter(|mirror| std::ptr::eq(mirror.0, self)) {
            return Ok(array.clone());
        }
        let on_host = tensor.host_copy().ok_or(Refusal::NoShader("its weights have been widened already".into()))?;
        let bytes = on_host.as_bytes()?;
        let array = self.record(|stream| stream.gpu().upload_bytes(bytes))?;
        tensor.mirror().get_or_init(|| Box::new(PackedMirror(self, array.clone())));
        Ok(array)
    }

    /// A tensor that is broadcast to `full`. One number that the host has needs no array.
    pub(super) fn operand(&'static self, tensor: &Tensor, full: &[usize]) -> Lowered<Operand> {
        self.laid_out(tensor, Layout::broadcast(tensor.dims(), full))
    }

    pub(super) fn laid_out(&'static self, tensor: &Tensor, layout: Layout) -> Lowered<Operand> {
        match tensor.host_copy().filter(|known| known.count() == 1) {
            Some(scalar) => Ok(Operand::Scalar(as_words(scalar)?.data()[0])),
            None => Ok(Operand::Array(self.array_of(tensor)?, layout)),
        }
    }

    /// The same values as a tensor that has them only here, so that reshaping or slicing it happens here too.
    pub(super) fn only_here(&'static self, tensor: &Tensor) -> Lowered<Tensor> {
        Ok(self.tensor(self.array_of(tensor)?, tensor.dtype(), tensor.dims()))
    }

    /// The words of a float32 variable, which a launch may now overwrite.
    pub(super) fn array_to_update(&'static self, handle: &Tensor) -> Lowered<Array> {
        let (cell, state) = (variable(handle)?, self.lock()?);
        let variable = Variable::from_handle(handle).expect("it has a variable's cell");
        if variable.dtype() != DType::Float32 {
            return Err(Refusal::NoShader("only float32 variables are updated on the GPU".into()));
        }
        state.journal.borrow_mut().will_leave_host(&variable)?;
        {
            let mut value = cell.write_anywhere();
            let held = OnGpu::of(&value, self).filter(|_| value.is_sole_remote());
            if let Some(array) = held.filter(|held| state.is_unshared(&held.array)).map(|held| held.array.clone()) {
                // The new tensor has no copy on the host, which is about to be out of date.
                *value = self.tensor(array.clone(), DType::Float32, value.dims());
                return Ok(array);
            }
        }
        let value = variable.current();
        let shared = self.array_of(&value)?;
        let array = self.record(|stream| stream.copy((&shared).into(), shared.len()))?;
        state.will_replace(&variable);
        cell.replace(self.tensor(array.clone(), DType::Float32, value.dims()));
        Ok(array)
    }
}
