//! What a shader's rule sees of a call.

use std::borrow::Cow;
use std::ops::Deref;

use ferroflow_gpu::{Array, Element, Function, Operand, Stream};

use super::device::GpuDevice;
use crate::dispatch::{Args, Op, Outputs, Stop};
use crate::{DType, Error, Tensor, TensorSpec};

/// Why a call did not run on the GPU.
pub(super) enum Refusal {
    /// It has to run some other way, for this reason.
    NoShader(Cow<'static, str>),
    Failed(Error),
}

pub(super) type Lowered<T = Outputs> = Result<T, Refusal>;

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Stop> for Refusal {
    fn from(stop: Stop) -> Self {
        Self::Failed(stop.into())
    }
}

/// Refuses a call unless `suits` holds.
pub(super) fn require(suits: bool, otherwise: &'static str) -> Lowered<()> {
    if suits { Ok(()) } else { Err(Refusal::NoShader(otherwise.into())) }
}

/// A checked call whose first output, if any, has elements. Unless its op is elementwise, its integers are on the host.
pub(super) struct GpuCall<'a> {
    pub device: &'static GpuDevice,
    pub op: &'a Op,
    pub inputs: &'a [Tensor],
    pub specs: &'a [TensorSpec],
}

impl Deref for GpuCall<'_> {
    type Target = Op;

    fn deref(&self) -> &Op {
        self.op
    }
}

impl GpuCall<'_> {
    pub(super) fn args(&self) -> Args<'_> {
        Args::new(self.op, self.inputs)
    }

    pub(super) fn record<R>(&self, work: impl FnOnce(&mut Stream) -> ferroflow_gpu::Result<R>) -> Lowered<R> {
        self.device.record(work)
    }

    pub(super) fn dims(&self, input: usize) -> &[usize] {
        self.inputs[input].dims()
    }

    pub(super) fn output_dims(&self) -> &[usize] {
        self.specs[0].shape.raw()
    }

    pub(super) fn output_len(&self) -> usize {
        self.output_dims().iter().product()
    }

    /// An input whose words are only moved.
    pub(super) fn words(&self, input: usize) -> Lowered<Array> {
        self.device.array_of(&self.inputs[input])
    }

    /// An input that is computed with.
    pub(super) fn floats(&self, input: usize) -> Lowered<Array> {
        require(!self.inputs[input].dtype().is_integer(), "its shader takes no integers")?;
        self.words(input)
    }

    /// An input of a fused op, unless it has the shape `[0]`, which stands for none.
    pub(super) fn optional(&self, input: usize) -> Lowered<Option<Array>> {
        (self.dims(input) != [0]).then(|| self.floats(input)).transpose()
    }

    /// An input that is broadcast to the first output's shape.
    pub(super) fn operand(&self, input: usize) -> Lowered<Operand> {
        self.device.operand(&self.inputs[input], self.output_dims())
    }

    /// An output whose words were only moved.
    pub(super) fn moved(&self, output: usize, array: Array) -> Tensor {
        self.device.tensor(array, self.specs[output].dtype, self.specs[output].shape.raw())
    }

    /// The first outputs, from words that were computed. As on the CPU, half precision is rounded to once, at the end.
    pub(super) fn computed(&self, arrays: impl IntoIterator<Item = Array>) -> Lowered {
        let output =
            |(index, array): (usize, Array)| Ok(self.moved(index, self.rounded(array, self.specs[index].dtype)?));
        arrays.into_iter().enumerate().map(output).collect()
    }

    pub(super) fn rounded(&self, array: Array, dtype: DType) -> Lowered<Array> {
        let name = match dtype {
            DType::Float16 => "ToFloat16",
            DType::BFloat16 => "ToBFloat16",
            _ => return Ok(array),
        };
        let round = function(name, Element::Float)?;
        self.record(|stream| stream.apply(round, &[(&array).into()], array.len()))
    }
}

pub(super) fn function(name: &str, takes: Element) -> Lowered<Function> {
    Function::named(name, takes).ok_or(Refusal::NoShader("its shader takes no integers".into()))
}
