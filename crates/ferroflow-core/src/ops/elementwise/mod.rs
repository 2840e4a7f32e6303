//! Ops that compute each element from the elements at the same place, with broadcasting.
//!
//! An op gives only a loop over equally long blocks for each dtype. Broadcasting, threads and the reuse of a donated
//! operand's memory are written once, in [`run`].

mod activation;
mod arithmetic;
mod bitwise;
mod comparison;
mod complex;
mod gamma;
mod transcendental;

use bytemuck::Pod;
use ferroflow_kernels::elementwise::{self, Body, Operand};
use ferroflow_kernels::math::{Binary, BinaryKernel, Unary, UnaryKernel};
use smallvec::SmallVec;

use super::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let families = [
        activation::ops,
        arithmetic::ops,
        bitwise::ops,
        comparison::ops,
        gamma::ops,
        complex::ops,
        transcendental::ops,
    ];
    families.into_iter().flat_map(|family| family()).collect()
}

/// Cycles for 16 elements, which is all that the driver needs to decide on threads.
const VECTOR_COST: usize = 4;
pub(super) const SCALAR_COST: usize = 32;

/// Applies `body` to `inputs`, broadcast to `dims`. The result takes the memory of an input that nothing else holds.
pub(super) fn run(inputs: &mut [Tensor], dtype: DType, dims: &[usize], cost: usize, body: &Body) -> Result<Tensor> {
    let donor = inputs.iter().position(|input| input.dtype() == dtype && input.dims() == dims && input.is_unshared());
    let mut output = match donor {
        Some(donor) => inputs[donor].take(),
        None => Tensor::allocate(dtype, dims)?,
    };
    let mut operands = SmallVec::<[Operand; 4]>::new();
    for (index, input) in inputs.iter().enumerate() {
        let data = || Operand::Data { bytes: input.bytes(), width: input.dtype().size(), dims: input.dims() };
        operands.push(if donor == Some(index) { Operand::Output } else { data() });
    }
    elementwise::apply(dims, &operands, output.bytes_mut(), dtype.size(), cost, body);
    Ok(output)
}

/// [`run`] for a call's only output.
pub(super) fn run_call(call: &mut Call, cost: usize, body: &Body) -> Result<Tensor> {
    let spec = &call.specs[0];
    run(call.inputs, spec.dtype, spec.shape.raw(), cost, body)
}

#[inline]
pub(super) fn map<T: Pod, U: Pod>(blocks: &[&[u8]], out: &mut [u8], function: impl Fn(T) -> U) {
    let xs = bytemuck::cast_slice::<_, T>(blocks[0]);
    bytemuck::cast_slice_mut(out).iter_mut().zip(xs).for_each(|(out, &x)| *out = function(x));
}

#[inline]
pub(super) fn zip<T: Pod, U: Pod>(blocks: &[&[u8]], out: &mut [u8], function: impl Fn(T, T) -> U) {
    let pairs = bytemuck::cast_slice::<_, T>(blocks[0]).iter().zip(bytemuck::cast_slice::<_, T>(blocks[1]));
    bytemuck::cast_slice_mut(out).iter_mut().zip(pairs).for_each(|(out, (&x, &y))| *out = function(x, y));
}

type Loop = fn(&[&[u8]], &mut [u8]);

/// An op's loops. [`each!`] makes them.
#[derive(Clone, Copy)]
pub(super) struct Loops {
    /// The dtypes that there is a loop for, as a schema spells them.
    dtypes: &'static str,
    find: fn(DType) -> Option<Loop>,
    vectorized: Option<Vectorized>,
}

#[derive(Clone, Copy)]
enum Vectorized {
    Unary(Unary),
    Binary(Binary),
}

/// `each!(floats => |x| x.abs(), signed => |x| x.wrapping_abs())` compiles each closure for each dtype of its groups.
macro_rules! each {
    ($($($group:ident)|+ => |$($x:ident),+| $body:expr),+ $(,)?) => {
        $crate::ops::elementwise::Loops::new(concat!($($("|", stringify!($group)),+),+), |dtype| {
            None$(.or($crate::value::dtype::with_type!(dtype, $($group)|+, T => {
                let body: fn(&[&[u8]], &mut [u8]) = |blocks, out| $crate::ops::elementwise::each!(@ blocks, out, T, $($x),+ => $body);
                Some(body)
            }, else None)))+
        })
    };
    (@ $blocks:ident, $out:ident, $T:ident, $x:ident => $body:expr) => {
        $crate::ops::elementwise::map($blocks, $out, |$x: $T| $body)
    };
    (@ $blocks:ident, $out:ident, $T:ident, $x:ident, $y:ident => $body:expr) => {
        $crate::ops::elementwise::zip($blocks, $out, |$x: $T, $y: $T| $body)
    };
}

pub(super) use arithmetic::{add_loops, subtract_loops};
pub(super) use each;

impl Loops {
    pub(super) fn new(dtypes: &'static str, find: fn(DType) -> Option<Loop>) -> Self {
        Self { dtypes: dtypes.trim_start_matches('|'), find, vectorized: None }
    }

    /// Uses a SIMD kernel for float32.
    fn simd(self, kernel: Unary) -> Self {
        Self { vectorized: Some(Vectorized::Unary(kernel)), ..self }
    }

    /// Uses a SIMD kernel of two operands for float32.
    fn simd2(self, kernel: Binary) -> Self {
        Self { vectorized: Some(Vectorized::Binary(kernel)), ..self }
    }

    /// Applies the loop for the inputs' dtype, which is also the result's unless `dtype` says otherwise.
    pub(super) fn apply(&self, inputs: &mut [Tensor], dtype: DType, dims: &[usize]) -> Result<Tensor> {
        use bytemuck::{cast_slice, cast_slice_mut};
        match (self.vectorized, inputs[0].dtype()) {
            (Some(Vectorized::Unary(kernel)), DType::Float32) => {
                run(inputs, dtype, dims, VECTOR_COST, &|x, out| kernel.apply(cast_slice(x[0]), cast_slice_mut(out)))
            }
            (Some(Vectorized::Binary(kernel)), DType::Float32) => run(inputs, dtype, dims, VECTOR_COST, &|x, out| {
                kernel.apply(cast_slice(x[0]), cast_slice(x[1]), cast_slice_mut(out));
            }),
            (_, given) => {
                let body = (self.find)(given).ok_or_else(|| error!(Unimplemented, "there is no kernel for {given}"))?;
                run(inputs, dtype, dims, SCALAR_COST, &body)
            }
        }
    }

    fn kernel(&self, call: &mut Call) -> Result<Tensor> {
        let spec = &call.specs[0];
        self.apply(call.inputs, spec.dtype, spec.shape.raw())
    }
}

/// An element-by-element op whose inputs are all of the type `T`.
pub(super) fn elementwise(name: &'static str, signature: &'static str, loops: Loops) -> OpDef {
    let def = OpDef::new(name, signature).attrs(format!("T in {}", loops.dtypes));
    def.shape(|args| args.broadcast_shape()).kernel(move |call| loops.kernel(call))
}

fn unary(name: &'static str, loops: Loops) -> OpDef {
    elementwise(name, "(x: T) -> (y: T)", loops).uniform()
}

fn binary(name: &'static str, loops: Loops) -> OpDef {
    elementwise(name, "(x: T, y: T) -> (z: T)", loops).uniform()
}

/// A kernel for an op of two string tensors.
fn zip_strings<U: crate::value::element::Stored>(
    call: &Call,
    function: impl Fn(&tf::ByteString, &tf::ByteString) -> U,
) -> Result<Tensor> {
    let expand = |index| super::region::broadcast(call.input(index), call.output_dims(0));
    let (xs, ys, mut output) = (expand(0)?, expand(1)?, call.allocate(0)?);
    let pairs = xs.strings().iter().zip(ys.strings());
    output.data_mut().iter_mut().zip(pairs).for_each(|(out, (x, y))| *out = function(x, y));
    Ok(output)
}

/// The gradient of an input that was broadcast: `gradient`, summed over the axes along which it was repeated.
pub fn unbroadcast(gradient: impl IntoTensor, input: &Tensor) -> Result<Tensor> {
    let gradient = gradient.into_tensor()?;
    if input.shape().is_fully_defined() && input.shape() == gradient.shape() {
        return Ok(gradient);
    }
    if input.rank() == Some(0) {
        return math::reduce_sum(gradient, ());
    }
    let axes = match gradient.rank().filter(|_| input.shape().is_fully_defined()) {
        Some(rank) => shape_vector(&super::shapes::repeated_axes(input.dims(), rank), DType::Int32)?,
        None => op("BroadcastGradientArgs").input(sizes_of(input)).input(sizes_of(&gradient)).run()?.remove(0),
    };
    reshape_like(math::reduce_sum(gradient, axes), input)
}

type UnaryRule = fn(&Tensor, &Tensor, &Tensor) -> tf::Expr;

impl OpDef {
    /// The gradient of an op of one operand, from `x`, `y` and `y`'s gradient. For complex numbers, `x` and `y` are
    /// conjugated first, so that one formula serves both.
    fn derivative(self, rule: UnaryRule) -> Self {
        self.gradient(0, move |forward, grad| {
            rule(&math::conj(forward.input(0))?, &math::conj(forward.output(0))?, grad).eval()
        })
    }

    /// The gradient for one operand of two, from `x`, `y` and the result's gradient, conjugated likewise.
    fn partial(self, input: usize, rule: UnaryRule) -> Self {
        self.gradient(input, move |forward, grad| {
            let (x, y) = (math::conj(forward.input(0))?, math::conj(forward.input(1))?);
            unbroadcast(rule(&x, &y, grad), forward.input(input))
        })
    }
}

/// Lets a rule that is a plain call be an [`Expr`](tf::Expr) like the others.
fn expr(value: impl IntoTensor) -> tf::Expr {
    tf::Expr(value.into_tensor())
}

/// Calls an op of two inputs by name.
fn call2(name: &str, a: impl IntoTensor, b: impl IntoTensor) -> tf::Expr {
    expr(op(name).input(a).input(b).output())
}
