//! Running one checked call on the CPU.

use super::{Call, Op, Outputs, Specs, context, op, placer};
use crate::{DType, Result, Tensor, TensorSpec, error};

/// Runs `op` on eager inputs for which its shape rule gave `specs`. An unshared input may be overwritten.
pub(crate) fn execute(op: &Op, inputs: &mut [Tensor], specs: &[TensorSpec]) -> Result<Outputs> {
    if let Some(placer) = placer::installed()
        && !inputs.iter().any(Tensor::is_symbolic)
        && let Some(outputs) = placer.before_native_kernel(op, inputs)?
    {
        return Ok(outputs);
    }
    run_kernel(op, inputs, specs)
}

/// [`execute`] with the inputs where they are.
#[inline]
pub(crate) fn run_kernel(op: &Op, inputs: &mut [Tensor], specs: &[TensorSpec]) -> Result<Outputs> {
    let kernel = op.def.kernel.as_ref().ok_or_else(|| error!(FailedPrecondition, "it only exists in graphs"))?;
    if op.def.is_pure() && specs.iter().all(|spec| spec.shape.num_elements() == Some(0)) {
        return specs.iter().map(|spec| Tensor::allocate(spec.dtype, spec.shape.raw())).collect();
    }
    let mut dtypes = inputs.iter().map(Tensor::dtype).chain(specs.iter().map(TensorSpec::dtype));
    if !(op.schema().widens_halves && dtypes.any(DType::is_half)) {
        return kernel(&mut Call { op, inputs, specs });
    }

    // Computing in float32 and rounding once is both faster and more exact than half-precision arithmetic.
    let widen = |dtype: DType| if dtype.is_half() { DType::Float32 } else { dtype };
    let mut wide: Vec<_> = inputs.iter().map(|input| cast(input, widen(input.dtype()))).collect::<Result<_>>()?;
    let wide_specs: Specs = specs.iter().map(|spec| TensorSpec::new(&spec.shape, widen(spec.dtype))).collect();
    let outputs = kernel(&mut Call { op, inputs: &mut wide, specs: &wide_specs })?;
    outputs.iter().zip(specs).map(|(output, spec)| cast(output, spec.dtype)).collect()
}

fn cast(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() == dtype {
        return Ok(tensor.clone());
    }
    if tensor.is_only_on_device() {
        return context::init_scope(|| op("Cast").input(tensor).attr("DstT", dtype).output());
    }
    let spec = TensorSpec::new(tensor.shape(), dtype);
    Ok(execute(&Op::new("Cast")?, &mut [tensor.clone()], &[spec])?.remove(0))
}
