//! Reading and updating variables.
//!
//! A variable's shape may be partial, and while tracing even the variable may be unknown. So shape rules say what they
//! can, and kernels check again against the value that they find. An update writes in place if nothing else holds that
//! value, and changes nothing if it fails.

use super::cast::cast;
use super::combine::Combine;
use super::elementwise::{Loops, add_loops, subtract_loops};
use super::gather::{Gather, addressed_dims, batch_axes, gather_nd, gather_nd_gradient, sparse_rows, ungather};
use super::identity::pass_through;
use super::prelude::*;
use super::rows::{self, Skip, Update};
use super::{region, shapes, slicing};
use crate::value::variable::VariableCell;

pub(super) fn ops() -> Vec<OpDef> {
    let readers = [
        OpDef::new("ReadVariableOp", "(resource: resource) -> (value: dtype)")
            .shape(|args| declared_shape(args, args.dtype("dtype")))
            .kernel(|call| Ok(variable(call.input(0))?.value.read().clone()))
            .gradients(pass_through),
        OpDef::new("VariableShape", "(input: resource) -> (output: out_type)")
            .attrs(shapes::OUT_TYPE)
            .shape(|args| Ok(TensorShape::from([hinted(args.input(0)).and_then(|cell| cell.spec.shape.rank())])))
            .kernel(|call| shape_vector(variable(call.input(0))?.value.read().dims(), call.specs[0].dtype))
            .not_differentiable(),
        OpDef::new("VarIsInitializedOp", "(resource: resource) -> (is_initialized: bool)")
            .shape(|_| Ok(()))
            .kernel(|call| variable(call.input(0)).is_ok().into_tensor())
            .not_differentiable(),
        gather(),
        OpDef::new("ResourceGatherNd", "(resource: resource, indices: Tindices) -> (output: dtype)")
            .attrs("Tindices in index")
            .shape(|args| addressed_dims(&declared_dims(args)?, args.dims(1)?))
            .kernel(|call| gather_nd(&value_of(call.input(0))?, call.input(1), Skip::Nothing))
            .gradients(|forward, grads| Ok(vec![gather_nd_gradient(forward, &grads[0], variable_sizes(forward)?)?])),
    ];
    let writers = [
        assignment("AssignVariableOp").attrs("validate_shape: bool = false").kernel(|call| {
            if let (true, Ok(cell)) = (call.flag("validate_shape"), variable(call.input(0))) {
                check_fit(cell.value.read().shape(), call.input(1))?;
            }
            cell(call.input(0))?.replace(call.input(1).clone());
            Ok(())
        }),
        accumulation("AssignAddVariableOp", add_loops()),
        accumulation("AssignSubVariableOp", subtract_loops()),
        scatter("ResourceScatterUpdate", "dtype in data", Update::Replace),
        scatter("ResourceScatterAdd", "dtype in numbers", Update::ADD),
        scatter("ResourceScatterSub", "dtype in numbers", Update::Subtract),
        scatter("ResourceScatterMul", "dtype in numbers", Update::Combine(Combine::Multiply)),
        scatter("ResourceScatterMin", "dtype in real", Update::Combine(Combine::Min)),
        scatter("ResourceScatterMax", "dtype in real", Update::Combine(Combine::Max)),
        slicing::strided(
            "ResourceStridedSliceAssign",
            "(ref: resource, begin: Index, end: Index, strides: Index, value: T)",
        )
        .shape(|args| Ok(slicing::check_assignment(args, &declared_shape(args, args.input(4).dtype())?)?))
        .kernel(|call| slicing::assign(&call.args(), &mut variable(call.input(0))?.write())),
    ];
    readers
        .map(OpDef::reads_state)
        .into_iter()
        .chain(writers.map(|def| def.writes_state().not_differentiable()))
        .collect()
}

pub(crate) fn variable(handle: &Tensor) -> Result<&VariableCell> {
    let cell = cell(handle)?;
    let has_value = cell.is_initialized.load(std::sync::atomic::Ordering::Acquire);
    has_value
        .then_some(cell)
        .ok_or_else(|| error!(FailedPrecondition, "variable {:?} has not been initialised", cell.name))
}

/// A variable's value in the host's memory.
fn value_of(handle: &Tensor) -> Result<Tensor> {
    let value = variable(handle)?.value.read().clone();
    value.at_home().cloned()
}

fn cell(handle: &Tensor) -> Result<&VariableCell> {
    handle.object().ok_or_else(|| error!(InvalidArgument, "the resource is not a variable"))
}

/// The variable that a handle is, or will be.
fn hinted(handle: &Tensor) -> Option<&VariableCell> {
    handle.hint()?.object()
}

/// The shape that the variable's values fit, after checking that they are of `dtype`.
fn declared_shape(args: &Args, dtype: DType) -> Inferred<TensorShape> {
    let cell = match args.value(0) {
        Some(handle) => cell(handle)?,
        None => hinted(args.input(0)).ok_or_else(Stop::unknown)?,
    };
    ensure!(cell.spec.dtype == dtype, "variable {:?} is {}, not {dtype}", cell.name, cell.spec.dtype);
    Ok(cell.spec.shape.clone())
}

/// The sizes of the variable that a gather reads.
fn declared_dims(args: &Args) -> Inferred<Dims> {
    let shape = declared_shape(args, args.dtype("dtype"))?;
    shape.rank().map(|_| Dims::from_slice(shape.raw())).ok_or_else(Stop::unknown)
}

/// The shape of the variable that an op read, as an int64 vector.
fn variable_sizes(forward: &Operation) -> Result<Tensor> {
    match hinted(forward.input(0)).and_then(|cell| cell.spec.shape.dims().ok()) {
        Some(dims) => shape_vector(dims, DType::Int64),
        None => op("VariableShape").input(forward.input(0)).attr("out_type", DType::Int64).output(),
    }
}

fn gather() -> OpDef {
    let resolve = |args: &Args| {
        let batch_dims = batch_axes(args.int("batch_dims"), args.dims(1)?.len())?;
        Inferred::Ok(Gather { axis: batch_dims, batch_dims })
    };
    OpDef::new("ResourceGather", "(resource: resource, indices: Tindices) -> (output: dtype)")
        .attrs("Tindices in index; batch_dims: int = 0; validate_indices: bool = true")
        .shape(move |args| Ok(resolve(args)?.dims(&declared_dims(args)?, args.dims(1)?)?))
        .kernel(move |call| resolve(&call.args())?.run(&value_of(call.input(0))?, call.input(1)))
        .gradients(|forward, grads| {
            let (indices, sizes) = (forward.input(1), variable_sizes(forward)?);
            Ok(vec![match forward.op().int("batch_dims") {
                0 => sparse_rows(&grads[0], indices, sizes)?,
                batch_dims => ungather(&grads[0], indices, &sizes, &0.into_tensor()?, batch_dims)?.into(),
            }])
        })
}

fn check_fit(shape: &TensorShape, value: &Tensor) -> Result<()> {
    ensure!(
        shape.is_compatible_with(value.shape()),
        "a value of shape {} does not fit a variable of shape {shape}",
        value.shape()
    );
    Ok(())
}

fn assignment(name: &'static str) -> OpDef {
    OpDef::new(name, "(resource: resource, value: dtype)")
        .shape(|args| Ok(check_fit(&declared_shape(args, args.input(1).dtype())?, args.input(1))?))
}

fn accumulation(name: &'static str, loops: Loops) -> OpDef {
    assignment(name).attrs("dtype in numbers").kernel(move |call| {
        let (mut value, delta) = (variable(call.input(0))?.write(), call.input(1));
        check_fit(value.shape(), delta)?;
        let (dtype, dims) = (delta.dtype(), delta.dims());
        if dtype.is_half() {
            let mut wide = [cast(&value, DType::Float32)?, cast(delta, DType::Float32)?];
            *value = cast(&loops.apply(&mut wide, DType::Float32, dims)?, dtype)?;
            return Ok(());
        }
        let mut operands = [value.take(), delta.clone()];
        match loops.apply(&mut operands, dtype, dims) {
            Ok(result) => *value = result,
            Err(error) => {
                *value = operands[0].take();
                return Err(error);
            }
        }
        Ok(())
    })
}

/// The shape of the rows that a scatter updates in a variable of `shape`. The updates have it too, or are a scalar.
pub(crate) fn updated_dims(args: &Args, shape: &TensorShape) -> Inferred<Dims> {
    shape.rank().ok_or_else(Stop::unknown)?;
    let dims = Gather { axis: 0, batch_dims: 0 }.dims(shape.raw(), args.dims(1)?)?;
    let given = args.dims(2)?;
    ensure!(
        given.is_empty() || dim::merge_all(&dims, given).is_some(),
        "updates must have shape {}, not {}",
        Show(&dims),
        Show(given)
    );
    Ok(dims)
}

fn scatter(name: &'static str, dtypes: &'static str, how: Update) -> OpDef {
    OpDef::new(name, "(resource: resource, indices: Tindices, updates: dtype)")
        .attrs(dtypes)
        .attrs("Tindices in index")
        .shape(|args| updated_dims(args, &declared_shape(args, args.input(2).dtype())?).map(drop))
        .kernel(move |call| {
            let mut value = variable(call.input(0))?.write();
            let updates = region::broadcast(call.input(2), &updated_dims(&call.args(), value.shape())?)?;
            let positions = rows::positions(call.input(1), &value.dims()[..1], Skip::Nothing)?;
            rows::scatter(how, &mut value, &positions, &updates)
        })
}
