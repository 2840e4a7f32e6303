//! Operations that make tensors, or only rearrange their elements.

use ferroflow_core::{self as tf, DType, Result, Tensor, ensure};

use super::scope::Call;
use super::sizes::{self, axis_vector, other_axes, permuted, sorting_order};
use super::value::{Value, rank};

/// The result's sizes, which the op's dynamic form takes as this operand.
fn result_sizes(call: &Call, operand: usize) -> Result<Tensor> {
    let shape = call.result()?.shape();
    if shape.is_fully_defined() { sizes::vector_of(shape) } else { tf::cast(call.tensor(operand)?, DType::Int32) }
}

pub(super) fn constant(call: &Call) -> Result<Vec<Value>> {
    let constant = call.constant("value")?;
    Ok(vec![Value::spread(constant.values.clone(), sizes::vector_of(&constant.shape)?, &constant.shape)])
}

pub(super) fn iota(call: &Call) -> Result<Vec<Value>> {
    let (spec, sizes) = (call.result()?, result_sizes(call, 0)?);
    let rank = rank(spec.shape())?;
    let axis = call.axis("iota_dimension", rank)?;
    let positions = sizes::positions(&sizes::element(&sizes, axis)?, rank - axis - 1)?;
    Ok(vec![Value::spread(tf::cast(positions, spec.dtype())?, sizes, spec.shape())])
}

pub(super) fn broadcast_in_dim(call: &Call) -> Result<Vec<Value>> {
    let shape = call.result()?.shape();
    let targets = call.axes("broadcast_dimensions", rank(shape)?)?;
    let compact = placed(call.value(0)?, &targets, rank(shape)?)?;
    Ok(vec![Value::spread(compact, result_sizes(call, 1)?, shape)])
}

/// A value's elements with each of its axes at its target among `rank`, in a shape that broadcasts to the rest.
fn placed(value: &Value, targets: &[usize], rank: usize) -> Result<Tensor> {
    let compact_rank = super::value::rank(value.compact.shape())?;
    let fits = value.rank()? == targets.len() && compact_rank <= targets.len();
    ensure!(fits, "{targets:?} does not place each axis of {}", value.shape());
    let targets = &targets[targets.len() - compact_rank..];
    let ordered = permuted(&value.compact, &sorting_order(targets))?;

    let first = targets.iter().copied().min().unwrap_or(rank);
    let new_axes = other_axes(targets, rank).into_iter().filter(|&axis| axis > first);
    new_axes.into_iter().try_fold(ordered, |x, axis| tf::expand_dims(x, sizes::fixed(axis - first)))
}

pub(super) fn transpose(call: &Call) -> Result<Vec<Value>> {
    let value = call.value(0)?;
    let order = call.axes("permutation", value.rank()?)?;
    let Some(broadcast) = &value.broadcast else { return Ok(vec![permuted(&value.compact, &order)?.into()]) };
    let compact = placed(value, &sorting_order(&order), order.len())?;
    Ok(vec![Value::spread(compact, tf::gather(&broadcast.sizes, axis_vector(&order), ())?, call.result()?.shape())])
}

pub(super) fn reshape(call: &Call) -> Result<Tensor> {
    tf::reshape(call.tensor(0)?, result_sizes(call, 1)?)
}

pub(super) fn reverse(call: &Call) -> Result<Tensor> {
    tf::reverse(call.tensor(0)?, axis_vector(&call.axes("dimensions", call.value(0)?.rank()?)?))
}

pub(super) fn concatenate(call: &Call) -> Result<Tensor> {
    tf::concat(call.tensors()?, sizes::fixed(call.axis("dimension", call.value(0)?.rank()?)?))
}

pub(super) fn dimension_size(call: &Call) -> Result<Tensor> {
    let value = call.value(0)?;
    value.size(call.axis("dimension", value.rank()?)?)
}

pub(super) fn bitcast(call: &Call) -> Result<Tensor> {
    tf::bitcast(call.tensor(0)?, call.result()?.dtype())
}
