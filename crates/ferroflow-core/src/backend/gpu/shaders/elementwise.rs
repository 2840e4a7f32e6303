//! Ops that compute each element from the elements at the same place.

use ferroflow_gpu::{Array, Element, Function, Input, Layout, Operand};
use ferroflow_ir::{Binary, Formula, Instruction};
use smallvec::{SmallVec, smallvec};

use super::Way;
use crate::backend::gpu::call::{GpuCall, Lowered, function, require};
use crate::backend::gpu::tensors::element_of;
use crate::ops::nn::sliding;
use crate::ops::variables::variable;
use crate::value::shape::Dims;
use crate::{DType, Tensor};

pub(super) fn way_of(name: &str) -> Option<Way> {
    Some(match name {
        "Cast" => Way::Elementwise(cast),
        "Select" | "SelectV2" => Way::Elementwise(select),
        "ZerosLike" => Way::Elementwise(|call| fill(call, &Tensor::zeros(call.specs[0].dtype, &[])?)),
        "OnesLike" => Way::Elementwise(|call| fill(call, &crate::one(call.specs[0].dtype)?)),
        "Fill" => Way::Shader(|call| fill(call, &call.inputs[1].reshaped(&[]))),
        "AddN" => Way::Shader(add_n),
        "BiasAdd" => Way::Shader(bias_add),
        "OneHot" => Way::Shader(one_hot),
        "AssignAddVariableOp" => Way::Shader(|call| accumulate(call, Binary::Add)),
        "AssignSubVariableOp" => Way::Shader(|call| accumulate(call, Binary::Sub)),
        "ClipByValue" | "L2Loss" => Way::Composed { inputs: 1 },
        _ => Function::named(name, Element::Float).map(|_| Way::Elementwise(by_name))?,
    })
}

fn apply(call: &GpuCall, function: Function, operands: &[Operand]) -> Lowered<Array> {
    call.record(|stream| stream.apply(function, operands, call.output_len()))
}

fn by_name(call: &GpuCall) -> Lowered {
    // Shapes that do not broadcast may be allowed to be unequal.
    require(
        call.attr("incompatible_shape_error").is_none() || call.args().broadcast_shape().is_ok(),
        "its shapes do not broadcast",
    )?;
    let function = function(call.name(), element_of(call.inputs[0].dtype())?)?;
    let mut operands =
        (0..call.inputs.len()).map(|input| call.operand(input)).collect::<Lowered<SmallVec<[_; 3]>>>()?;
    operands.extend(call.attr("alpha").map(|_| Operand::Scalar(call.float("alpha").to_bits())));
    call.computed([apply(call, function, &operands)?])
}

fn cast(call: &GpuCall) -> Lowered {
    let (from, to) = (call.inputs[0].dtype(), call.specs[0].dtype);
    let keeps_values = |(low, high), (least, most)| least <= low && high <= most;
    let name = match (element_of(from)?, from.integer_range().zip(to.integer_range())) {
        _ if from == to => return Ok(smallvec![call.inputs[0].clone()]),
        _ if to == DType::Bool => Some("ToFlag"),
        // An integer on the GPU fits in a word, whatever its dtype.
        (_, Some((own, wanted))) if keeps_values(own, wanted) || matches!(to, DType::Int32 | DType::Int64) => None,
        (Element::Int, None) => Some("ToFloat"),
        (Element::Float, _) if to == DType::Int32 => Some("ToInt"),
        (Element::Float, _) if from == DType::Bool && to.is_integer() => Some("ToInt"),
        _ => require(to.is_floating(), "the result may not fit in a word, or may wrap around").map(|()| None)?,
    };
    call.computed([match name {
        Some(name) => apply(call, function(name, element_of(from)?)?, &[call.operand(0)?])?,
        None => call.words(0)?,
    }])
}

fn select(call: &GpuCall) -> Lowered {
    // The older op's condition may choose whole rows.
    let mut by_rows = Dims::from_slice(call.dims(0));
    if call.name() == "Select" {
        by_rows.resize(call.output_dims().len(), 1);
    }
    let condition = call.device.laid_out(&call.inputs[0], Layout::broadcast(&by_rows, call.output_dims()))?;
    Ok(smallvec![call.moved(0, apply(call, Function::SELECT, &[condition, call.operand(1)?, call.operand(2)?])?)])
}

fn fill(call: &GpuCall, scalar: &Tensor) -> Lowered {
    let value = call.device.operand(scalar, call.output_dims())?;
    Ok(smallvec![call.moved(0, apply(call, Function::IDENTITY, &[value])?)])
}

fn add_n(call: &GpuCall) -> Lowered {
    let add = function("Add", Element::Float)?;
    let add_term = |sum: Array, term| apply(call, add, &[(&sum).into(), (&call.floats(term)?).into()]);
    call.computed([(1..call.inputs.len()).try_fold(call.floats(0)?, add_term)?])
}

fn bias_add(call: &GpuCall) -> Lowered {
    let dims = call.output_dims();
    let mut bias_dims = Dims::from_elem(1, dims.len() - sliding::Layout::of(call).channel_axis(dims.len()));
    bias_dims[0] = call.inputs[1].count();
    let bias = Operand::Array(call.floats(1)?, Layout::broadcast(&bias_dims, dims));
    call.computed([apply(call, function("Add", Element::Float)?, &[call.operand(0)?, bias])?])
}

fn one_hot(call: &GpuCall) -> Lowered {
    let dims = call.output_dims();
    let axis = usize::try_from(call.int("axis")).unwrap_or(dims.len() - 1);
    let [outer, depth, inner] = crate::ops::region::around(dims, axis);
    let classes = call.record(|stream| stream.gpu().upload(&Vec::from_iter(0..depth as u32)))?;
    let classes = Operand::Array(classes, Layout::broadcast(&[depth, 1], &[outer, depth, inner]));
    let indices =
        call.device.laid_out(&call.inputs[0], Layout::broadcast(&[outer, 1, inner], &[outer, depth, inner]))?;
    let is_hot = apply(call, function("Equal", Element::Int)?, &[indices, classes])?;
    Ok(smallvec![
        call.moved(0, apply(call, Function::SELECT, &[(&is_hot).into(), call.operand(2)?, call.operand(3)?])?)
    ])
}

fn accumulate(call: &GpuCall, how: Binary) -> Lowered {
    let delta = &call.inputs[1];
    // The CPU's kernel has the words for what is wrong.
    require(variable(&call.inputs[0])?.value.read().shape() == delta.shape(), "the shapes differ")?;
    require(delta.dtype() == DType::Float32, "only float32 variables are updated on the GPU")?;
    let read = Input::Read(call.device.laid_out(delta, Layout::whole())?);
    let inputs = [Input::Updated(call.device.array_to_update(&call.inputs[0])?), read];
    let formula = Formula { inputs: 2, instructions: vec![Instruction::Binary(how, 0, 1)], results: vec![2] };
    call.record(|stream| stream.evaluate(&formula, &inputs, delta.count()))?;
    Ok(smallvec![])
}
