//! Changing the dtype.

use bytemuck::{cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use num_traits::{AsPrimitive, Zero};

use super::elementwise::{SCALAR_COST, map, run};
use super::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("Cast", "(x: SrcT) -> (y: DstT)")
            .attrs("Truncate: bool = false")
            .shape(|args| {
                let (from, to) = (args.input(0).dtype(), args.dtype("DstT"));
                ensure!(from == to || from.size() * to.size() > 0, "{from} cannot be cast to {to}");
                if args.flag("Truncate") && to.is_floating() && to.size() < from.size() {
                    return Err(error!(Unimplemented, "Truncate is not supported for {from} to {to}").into());
                }
                Ok(args.input(0).shape().clone())
            })
            .kernel(|call| cast(call.input(0), call.specs[0].dtype))
            .forwards_hints()
            .gradient(0, |forward, grad| tf::cast(grad, forward.input(0).dtype())),
        OpDef::new("Bitcast", "(input: T) -> (output: type)")
            .attrs("T in numbers | bool; type in numbers")
            .shape(bitcast_dims)
            .kernel(|call| {
                let mut output = call.allocate(0)?;
                output.bytes_mut().copy_from_slice(call.input(0).bytes());
                Ok(output)
            }),
    ]
}

/// A wider element is made of a last axis of narrower ones.
fn bitcast_dims(args: &Args) -> Inferred<Dims> {
    let (from, to, mut dims) = (args.input(0).dtype(), args.dtype("type"), Dims::from_slice(args.dims(0)?));
    if from.size() > to.size() {
        dims.push(from.size() / to.size());
    } else if from.size() < to.size() {
        let parts = to.size() / from.size();
        ensure!(
            dims.pop().is_some_and(|last| dim::agree(last, parts)),
            "{from} needs a last axis of {parts} to become {to}"
        );
    }
    Ok(dims)
}

/// An eager tensor as another dtype, both of a fixed size. Rare pairs go by way of a third type that loses nothing.
pub fn cast(x: &Tensor, to: DType) -> Result<Tensor> {
    let from = x.dtype();
    let via = |middle| cast(&cast(x, middle)?, to);
    let body: fn(&[&[u8]], &mut [u8]) = match (from, to) {
        _ if from == to => return Ok(x.clone()),
        (_, DType::Float32) if from.is_half() => {
            with_type!(from, halves, T => |x, out| cast_slice::<_, T>(x[0]).convert_to_f32_slice(cast_slice_mut(out)))
        }
        (DType::Float32, _) if to.is_half() => {
            with_type!(to, halves, T => |x, out| cast_slice_mut::<_, T>(out).convert_from_f32_slice(cast_slice(x[0])))
        }
        (DType::Float64, _) if to.is_half() => with_type!(to, halves, T => |x, out| map(x, out, T::from_f64)),
        _ if from.is_half() || to.is_half() => return via(DType::Float32),
        (_, DType::Bool) => with_type!(from, numbers, T => |x, out| map(x, out, |x: T| u8::from(!x.is_zero()))),
        _ if from.is_complex() && to.is_complex() => with_type!(from, complex, T => {
            with_type!(to, complex, U => |x, out| map(x, out, |z: T| U::new(z.re.as_(), z.im.as_())))
        }),
        _ if from.is_complex() && to == from.real_dtype() => {
            with_type!(from, complex, T => |x, out| map(x, out, |z: T| z.re))
        }
        _ if from.is_complex() => return via(from.real_dtype()),
        _ if to.is_complex() && from == to.real_dtype() => {
            with_type!(to, complex, U => |x, out| map(x, out, |re| U::new(re, 0.0)))
        }
        _ if to.is_complex() => return via(to.real_dtype()),
        // Out of range, C wraps a float around a narrow integer where Rust would saturate, and images rely on that.
        _ if from.is_floating() && to.is_integer() && to.size() < 4 => return via(DType::Int32),
        _ => with_type!(from, real | bool, T => with_type!(to, real, U => |x, out| map::<T, U>(x, out, T::as_))),
    };
    run(&mut [x.clone()], to, x.dims(), SCALAR_COST, &body)
}
