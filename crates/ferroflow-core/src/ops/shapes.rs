//! Reading shapes, computing with them, and giving the same elements another one.

use super::prelude::*;
use crate::dispatch::View;
use crate::value::shape::broadcast;
use crate::value::tensor::Ints;
use crate::value::tensor::symbol::UNKNOWN_INT;

pub(super) fn ops() -> Vec<OpDef> {
    let readers = [
        shape_reader("Shape", "(input: T) -> (output: out_type)"),
        shape_reader("ShapeN", "(input: N * T) -> (output: N * out_type)"),
        OpDef::new("Size", "(input: T) -> (output: out_type)").attrs(OUT_TYPE).shape(|_| Ok(())).kernel(|call| {
            let count = call.input(0).shape().num_elements().unwrap_or(dim::UNKNOWN);
            Tensor::from_indices([as_int(count)], call.specs[0].dtype, &[])
        }),
        OpDef::new("Rank", "(input: T) -> (output: int32)").shape(|_| Ok(())).kernel(|call| {
            Tensor::from_indices([as_int(call.input(0).rank().unwrap_or(dim::UNKNOWN))], DType::Int32, &[])
        }),
    ];
    let mut ops = vec![
        reshaper("Reshape", "(tensor: T, shape: Tshape) -> (output: T)")
            .attrs("Tshape in index = int32")
            .shape(reshaped_dims),
        reshaper("ExpandDims", "(input: T, dim: Tdim) -> (output: T)").attrs("Tdim in index = int32").shape(|args| {
            let axis = args.lone_int(1)?;
            let mut dims = Dims::from_slice(args.dims(0)?);
            let rank = dims.len() + 1;
            dims.insert(resolve_axis(axis.ok_or_else(|| Stop::of_rank(rank))?, rank)?, 1);
            Ok(dims)
        }),
        reshaper("Squeeze", "(input: T) -> (output: T)").attrs("squeeze_dims: ints = []").shape(squeezed_dims),
        broadcast_args(),
        broadcast_gradient_args(),
    ];
    ops.extend(readers.map(|reader| reader.reads_only_shapes().not_differentiable()));
    ops
}

pub(super) const OUT_TYPE: &str = "out_type in index = int32";

fn as_int(size: usize) -> i64 {
    dim::known(size).map_or(UNKNOWN_INT, |size| i64::try_from(size).unwrap_or(i64::MAX))
}

/// Sizes as a vector of `dtype`.
pub fn shape_vector(dims: &[usize], dtype: DType) -> Result<Tensor> {
    Tensor::from_indices(dims.iter().copied().map(as_int).collect::<Ints>(), dtype, &[dims.len()])
}

/// The shape as an int64 vector, for gradient rules. A shape that is known costs no op.
pub fn sizes_of(x: &Tensor) -> Result<Tensor> {
    if x.shape().is_fully_defined() { shape_vector(x.dims(), DType::Int64) } else { tf::shape(x, DType::Int64) }
}

/// `x` in the shape of `model`.
pub fn reshape_like(x: impl IntoTensor, model: &Tensor) -> Result<Tensor> {
    let x = x.into_tensor()?;
    if x.shape().is_fully_defined() && x.shape() == model.shape() { Ok(x) } else { tf::reshape(x, sizes_of(model)) }
}

fn shape_reader(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs(OUT_TYPE)
        .shape(|args| Ok(args.inputs.iter().map(|input| TensorShape::from([input.rank()])).collect::<Shapes>()))
        .kernel(|call| {
            call.inputs.iter().map(|input| shape_vector(input.dims(), call.specs[0].dtype)).collect::<Result<Outputs>>()
        })
}

fn reshaper(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in data | variant")
        .kernel(|call| Ok(call.input(0).reshaped(call.output_dims(0))))
        .views(View::Whole)
        .forwards_hints()
        .gradient(0, |forward, grad| reshape_like(grad, forward.input(0)))
}

fn reshaped_dims(args: &Args) -> Inferred<Dims> {
    let (input, shape) = (args.input(0).shape(), args.input(1).shape());
    ensure!(shape.raw().len() <= 1, "shape must be a vector, not of shape {shape}");
    let sizes = args.partial_ints(1)?;
    let (mut dims, mut open) = (Dims::new(), None);
    for (axis, &size) in sizes.iter().enumerate() {
        ensure!(size != Some(-1) || open.replace(axis).is_none(), "only one size may be -1");
        dims.push(size.filter(|&size| size != -1).map_or(Ok(dim::UNKNOWN), |size| args.non_negative(1, size))?);
    }
    if input.rank().is_none() {
        return Ok(dims);
    }
    let misfit = || {
        let sizes: Vec<_> = sizes.iter().map(|size| size.map_or("None".into(), |size| size.to_string())).collect();
        error!(InvalidArgument, "shape {input} cannot be reshaped to [{}]", sizes.join(", "))
    };
    if let Some(open) = open {
        // Zeros on both sides cancel, so that an empty batch keeps the size of its rows.
        let has_zero = dims.contains(&0);
        let product = |dims: &[usize]| dims.iter().copied().filter(|&size| size != 0 || !has_zero).fold(1, dim::mul);
        dims[open] = 1;
        dims[open] = dim::exact_div(product(input.raw()), product(&dims)).ok_or_else(misfit)?;
    }
    dim::merge(dim::product(input.raw()), dim::product(&dims)).ok_or_else(misfit)?;
    Ok(dims)
}

fn squeezed_dims(args: &Args) -> Inferred<Dims> {
    let (dims, axes) = (args.dims(0)?, args.int_list("squeeze_dims"));
    if axes.is_empty() {
        let kept = dims.iter().copied().filter(|&size| size != 1);
        return if dims.contains(&dim::UNKNOWN) { Err(Stop::unknown()) } else { Ok(kept.collect()) };
    }
    let axes = axes.iter().map(|&axis| resolve_axis(axis, dims.len())).collect::<Result<Dims>>()?;
    for &axis in &axes {
        ensure!(dim::agree(dims[axis], 1), "axis {axis} has size {}, so it cannot be squeezed", dims[axis]);
    }
    Ok((0..dims.len()).filter(|axis| !axes.contains(axis)).map(|axis| dims[axis]).collect())
}

fn broadcast_args() -> OpDef {
    let result = |args: &Args| Inferred::Ok(broadcast(&args.shape_input(0)?, &args.shape_input(1)?)?);
    OpDef::new("BroadcastArgs", "(s0: T, s1: T) -> (r0: T)")
        .attrs("T in index = int32")
        .shape(|args| Ok([args.ranked::<1>(0)?[0].max(args.ranked::<1>(1)?[0])]))
        .kernel(move |call| shape_vector(&result(&call.args())?, call.specs[0].dtype))
        .not_differentiable()
}

fn broadcast_gradient_args() -> OpDef {
    OpDef::new("BroadcastGradientArgs", "(s0: T, s1: T) -> (r0: T, r1: T)")
        .attrs("T in index = int32")
        .shape(|args| Ok(args.ranked::<1>(0).and(args.ranked::<1>(1)).map(|_| [dim::UNKNOWN])?))
        .kernel(|call| {
            let (x, y) = (call.args().shape_input(0)?, call.args().shape_input(1)?);
            let rank = broadcast(&x, &y)?.len();
            let axes = |dims: &[usize]| {
                let axes = if x == y { Dims::new() } else { repeated_axes(dims, rank) };
                shape_vector(&axes, call.specs[0].dtype)
            };
            Ok([axes(&x)?, axes(&y)?])
        })
        .not_differentiable()
}

/// The axes along which broadcasting to `rank` axes may repeat a tensor of shape `dims`.
pub(super) fn repeated_axes(dims: &[usize], rank: usize) -> Dims {
    let added = rank.saturating_sub(dims.len());
    (0..rank).filter(|&axis| axis < added || dims[axis - added] == 1).collect()
}
