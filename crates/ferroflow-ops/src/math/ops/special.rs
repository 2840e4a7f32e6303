//! The special functions that probability distributions and window functions call.

use ferroflow_core::internal::ops::{cast, region};

use super::series;
use crate::prelude::*;

const UNARY: &str = "(x: T) -> (y: T)";

pub(super) fn ops() -> Vec<OpDef> {
    use std::f64::consts::{PI, SQRT_2};
    const OF_A_AND_X: &str = "(a: T, x: T) -> (z: T)";
    vec![
        pointwise("Erfinv", UNARY, |[x]| series::erfinv(x))
            .gradient(0, |forward, grad| (grad * (PI.sqrt() / 2.0) * tf::exp(tf::square(forward.output(0)))).eval()),
        pointwise("Ndtri", UNARY, |[p]| series::ndtri(p)).gradient(0, |forward, grad| {
            (grad * (SQRT_2 * PI.sqrt()) * tf::exp(tf::square(forward.output(0))? / 2)).eval()
        }),
        pointwise("Igamma", OF_A_AND_X, |[a, x]| series::incomplete_gammas(a, x)[0])
            .gradients(|forward, grads| gamma_gradients(forward, grads[0].to_tensor()?)),
        pointwise("Igammac", OF_A_AND_X, |[a, x]| series::incomplete_gammas(a, x)[1])
            .gradients(|forward, grads| gamma_gradients(forward, math::negative(&grads[0])?)),
        pointwise("IgammaGradA", OF_A_AND_X, |[a, x]| series::igamma_slope(a, x)),
        pointwise("Betainc", "(a: T, b: T, x: T) -> (z: T)", |[a, b, x]| series::betainc(a, b, x)).gradient(
            2,
            |forward, grad| {
                let [a, b, x] = [0, 1, 2].map(|index| forward.input(index));
                let log_beta = math::lgamma(a)? + math::lgamma(b) - math::lgamma(a + b);
                let logs = op("Xlogy").input(a - 1).input(x).output()? + op("Xlog1py").input(b - 1).input(-x).output();
                summed_like(grad * tf::exp(logs - log_beta), x)
            },
        ),
        pointwise("BesselI0e", UNARY, |[x]| series::scaled_bessel(0, x)).gradient(0, |forward, grad| {
            let x = forward.input(0);
            (grad * (op("BesselI1e").input(x).output()? - math::sign(x)? * forward.output(0))).eval()
        }),
        pointwise("BesselI1e", UNARY, |[x]| series::scaled_bessel(1, x)).gradient(0, |forward, grad| {
            let rest =
                op("BesselI0e").input(forward.input(0)).output()? - math::sign(forward.input(0))? * forward.output(0);
            (grad * (rest - over_x(forward))).eval()
        }),
        pointwise("BesselI0", UNARY, |[x]| series::scaled_bessel(0, x) * x.abs().exp())
            .gradient(0, |forward, grad| (grad * op("BesselI1").input(forward.input(0)).output()).eval()),
        pointwise("BesselI1", UNARY, |[x]| series::scaled_bessel(1, x) * x.abs().exp()).gradient(0, |forward, grad| {
            (grad * (op("BesselI0").input(forward.input(0)).output()? - over_x(forward))).eval()
        }),
        OpDef::new("NextAfter", "(x1: T, x2: T) -> (output: T)")
            .attrs("T in float32 | float64 = float32")
            .shape(|args| args.broadcast_shape())
            .kernel(|call| {
                let [from, to] = [0, 1].map(|index| region::broadcast(call.input(index), call.output_dims(0)));
                let (from, to) = (from?, to?);
                if from.dtype() == DType::Float32 {
                    let next = from.data().iter().zip(to.data()).map(|(&from, &to)| libm::nextafterf(from, to));
                    return Tensor::from_vec(next.collect(), from.dims());
                }
                let next = from.data().iter().zip(to.data()).map(|(&from, &to)| libm::nextafter(from, to));
                Tensor::from_vec(next.collect(), from.dims())
            })
            .gradient(0, |forward, grad| summed_like(grad, forward.input(0))),
    ]
}

/// An op that broadcasts its inputs, and computes each element in double precision.
fn pointwise<const N: usize>(name: &'static str, signature: &'static str, function: fn([f64; N]) -> f64) -> OpDef {
    OpDef::new(name, signature).attrs("T in floats").shape(|args| args.broadcast_shape()).kernel(move |call| {
        let dims = call.output_dims(0);
        let widen = |input: &Tensor| region::broadcast(&cast(input, DType::Float64)?, dims);
        let inputs = call.inputs.iter().map(widen).collect::<Result<Vec<_>>>()?;
        let values = (0..dim::product(dims)).map(|at| function(std::array::from_fn(|index| inputs[index].data()[at])));
        cast(&Tensor::from_vec(values.collect(), dims)?, call.specs[0].dtype)
    })
}

/// The gradient of an input that was broadcast.
fn summed_like(grad: impl IntoTensor, input: &Tensor) -> Result<Tensor> {
    let grad = grad.into_tensor()?;
    let [axes, _] = op("BroadcastGradientArgs").inputs([sizes_of(input), sizes_of(&grad)]).unpack()?;
    reshape_like(op("Sum").input(grad).input(axes).output(), input)
}

fn gamma_gradients(forward: &Operation, grad: Tensor) -> Result<Vec<Gradient>> {
    let [a, x] = [forward.input(0), forward.input(1)];
    let density = tf::exp((a - 1) * math::log(x) - x - math::lgamma(a))?;
    let slope = op("IgammaGradA").inputs([a, x]).output()?;
    Ok(vec![summed_like(&grad * slope, a)?.into(), summed_like(grad * density, x)?.into()])
}

/// A Bessel function of order one over its argument, which tends to a half at zero.
fn over_x(forward: &Operation) -> Result<Tensor> {
    tf::where_(forward.input(0).equal(0), 0.5, math::divide_no_nan(forward.output(0), forward.input(0)))
}
