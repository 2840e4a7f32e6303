//! The activations that are ops of their own, and the ops that compute their gradients.

use ferroflow_kernels::math::{Binary, Unary};

use super::{Loops, SCALAR_COST, call2, each, elementwise, map, run_call, zip};
use crate::ops::prelude::*;

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_SCALED_ALPHA: f64 = 1.758_099_340_847_376_8;

/// An activation, and the op that passes a gradient back through it given input `0` or output `0` of the former.
fn pair(names: [&'static str; 2], loops: [Loops; 2], saved: fn(&Operation, usize) -> &Tensor) -> [OpDef; 2] {
    let [name, backward] = names;
    let through = move |forward: &Operation, grad: &Tensor, saved: &Tensor| {
        op(backward).input(grad).input(saved).attrs_of(forward.op()).output()
    };
    [
        elementwise(name, "(features: T) -> (activations: T)", loops[0])
            .gradient(0, move |forward, grad| through(forward, grad, saved(forward, 0))),
        elementwise(backward, "(gradients: T, features: T) -> (backprops: T)", loops[1])
            .shape(|args| Ok(args.same_shape(0..2)?))
            .gradient(0, move |forward, grad| through(forward, grad, forward.input(1))),
    ]
}

/// Adds the gradient of a pair's second op with respect to the saved value, from that value and the product of both
/// incoming gradients. Without one the activation is linear piece by piece.
fn curved([forward, backward]: [OpDef; 2], rule: fn(&Tensor, Tensor) -> tf::Expr) -> [OpDef; 2] {
    [
        forward,
        backward.gradient(1, move |forward, grad| rule(forward.input(1), (grad * forward.input(0)).eval()?).eval()),
    ]
}

pub(super) fn ops() -> Vec<OpDef> {
    let relu = [
        each!(floats => |x| if x < 0.0 { 0.0 } else { x }, signed => |x| x.max(0), unsigned => |x| x).simd(Unary::Relu),
        each!(floats => |grad, x| if x > 0.0 { grad } else { 0.0 }).simd2(Binary::ReluGrad),
    ];
    let relu6 = [
        each!(floats => |x| x.clamp(0.0, 6.0), ints => |x| x.clamp(0, 6)).simd(Unary::Relu6),
        each!(floats => |grad, x| if x > 0.0 && x < 6.0 { grad } else { 0.0 }).simd2(Binary::Relu6Grad),
    ];
    let elu = [
        each!(floats => |x| if x < 0.0 { x.exp_m1() } else { x }).simd(Unary::Elu),
        each!(floats => |grad, y| if y < 0.0 { grad * (y + 1.0) } else { grad }),
    ];
    let selu = [
        each!(floats => |x| if x < 0.0 { x.exp_m1() * constant(x, SELU_SCALED_ALPHA) } else { x * constant(x, SELU_SCALE) }),
        each!(floats => |grad, y| grad * if y < 0.0 { y + constant(y, SELU_SCALED_ALPHA) } else { constant(y, SELU_SCALE) }),
    ];
    let softplus = [
        each!(floats => |x| if x > 0.0 { x + (-x).exp().ln_1p() } else { x.exp().ln_1p() }).simd(Unary::Softplus),
        each!(floats => |grad, x| grad / (1.0 + (-x).exp())),
    ];
    let softsign =
        [each!(floats => |x| x / (1.0 + x.abs())), each!(floats => |grad, x| grad / (1.0 + x.abs()).powi(2))];
    let where_negative = |y: &Tensor, product| super::expr(tf::where_(y.less(0), product, 0));

    let pairs = [
        pair(["Relu", "ReluGrad"], relu, Operation::output),
        pair(["Relu6", "Relu6Grad"], relu6, Operation::output),
        leaky_relu(),
        curved(pair(["Elu", "EluGrad"], elu, Operation::output), where_negative),
        curved(pair(["Selu", "SeluGrad"], selu, Operation::output), where_negative),
        curved(pair(["Softplus", "SoftplusGrad"], softplus, Operation::input), |x, product| {
            call2("SigmoidGrad", math::sigmoid(x), product)
        }),
        curved(pair(["Softsign", "SoftsignGrad"], softsign, Operation::input), |x, product| {
            product * -2 * math::sign(x) / math::pow(super::expr(math::abs(x)) + 1, 3)
        }),
    ];
    pairs.into_iter().flatten().collect()
}

/// `value` in the type of `_like`.
fn constant<T: num_traits::Float>(_like: T, value: f64) -> T {
    T::from(value).unwrap_or_else(T::nan)
}

fn leaky_relu() -> [OpDef; 2] {
    let by_kernel = Loops::new("floats", |_| None);
    let [forward, backward] = pair(["LeakyRelu", "LeakyReluGrad"], [by_kernel; 2], Operation::input);
    [
        forward.attrs("alpha: float = 0.2").kernel(|call| {
            with_type!(call.input(0).dtype(), floats, T => {
                let alpha = T::from(call.float("alpha"));
                run_call(call, SCALAR_COST, &|blocks, out| map(blocks, out, |x: T| if x > 0.0 { x } else { x * alpha }))
            })
        }),
        backward.attrs("alpha: float = 0.2").kernel(|call| {
            with_type!(call.input(0).dtype(), floats, T => {
                let alpha = T::from(call.float("alpha"));
                run_call(call, SCALAR_COST, &|blocks, out| zip(blocks, out, |grad: T, x| if x > 0.0 { grad } else { grad * alpha }))
            })
        }),
    ]
}
