//! Roots, exponentials, logarithms and trigonometry.

use std::f64::consts::FRAC_2_SQRT_PI;

use ferroflow_kernels::math::{Binary, Unary};
use num_traits::{Inv, NumCast, ToPrimitive, Zero};

use super::arithmetic::is_nonzero;
use super::{Loops, binary, call2, each, elementwise, unary};
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    roots().into_iter().chain(exponentials()).chain(trigonometry()).collect()
}

/// Applies a function of `f64` to either float type.
pub(super) fn via_f64<T: NumCast + ToPrimitive + Default>(x: T, function: fn(f64) -> f64) -> T {
    x.to_f64().map(function).and_then(T::from).unwrap_or_default()
}

/// The op that computes a gradient from an op's result `y` and that result's gradient. It is linear in the latter.
fn from_result(name: &'static str, loops: Loops) -> OpDef {
    elementwise(name, "(y: T, dy: T) -> (z: T)", loops)
        .shape(|args| Ok(args.same_shape(0..2)?))
        .gradient(1, move |forward, grad| call2(name, math::conj(forward.input(0)), grad).eval())
}

/// The gradient of an op that has such a companion.
fn by_companion(def: OpDef, name: &'static str) -> OpDef {
    def.gradient(0, move |forward, grad| call2(name, forward.output(0), grad).eval())
}

fn roots() -> Vec<OpDef> {
    let reciprocal = each!(floats | complex => |x| x.inv()).simd(Unary::Reciprocal);
    vec![
        by_companion(unary("Reciprocal", reciprocal), "ReciprocalGrad"),
        by_companion(unary("Inv", reciprocal), "ReciprocalGrad"),
        from_result("ReciprocalGrad", each!(floats => |y, dy| -dy * y * y, complex => |y, dy| -dy * (y * y).conj()))
            .partial(0, |y, dy, grad| grad * -2 * dy * y),
        by_companion(unary("Sqrt", each!(floats | complex => |x| x.sqrt()).simd(Unary::Sqrt)), "SqrtGrad"),
        from_result("SqrtGrad", each!(floats => |y, dy| 0.5 * dy / y, complex => |y, dy| dy * 0.5 / y.conj()))
            .partial(0, |y, dy, grad| grad * -0.5 * dy / (y * y)),
        by_companion(unary("Rsqrt", each!(floats | complex => |x| x.sqrt().inv()).simd(Unary::Rsqrt)), "RsqrtGrad"),
        from_result(
            "RsqrtGrad",
            each!(floats => |y, dy| -0.5 * (dy * y) * (y * y), complex => |y, dy| dy * -0.5 * (y * y * y).conj()),
        )
        .partial(0, |y, dy, grad| grad * -1.5 * dy * (y * y)),
    ]
}

fn exponentials() -> Vec<OpDef> {
    let sigmoid = each!(
        floats => |x| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) },
        complex => |x| ((-x).exp() + 1.0).inv(),
    );
    let sigmoid_grad = each!(floats => |y, dy| dy * y * (1.0 - y), complex => |y, dy| dy * (y - y * y).conj());
    let tanh_grad = each!(floats => |y, dy| dy * (1.0 - y * y), complex => |y, dy| dy - dy * (y * y).conj());
    vec![
        unary("Exp", each!(floats | complex => |x| x.exp()).simd(Unary::Exp)).derivative(|_, y, grad| grad * y),
        unary("Expm1", each!(floats => |x| x.exp_m1(), complex => |x| x.exp() - 1.0).simd(Unary::Expm1))
            .derivative(|x, _, grad| grad * math::exp(x)),
        unary("Log", each!(floats | complex => |x| x.ln()).simd(Unary::Log)).derivative(|x, _, grad| grad / x),
        unary("Log1p", each!(floats => |x| x.ln_1p(), complex => |x| (x + 1.0).ln()).simd(Unary::Log1p))
            .derivative(|x, _, grad| grad / (x + 1)),
        binary("Xlogy", each!(floats | complex => |x, y| if x.is_zero() { x } else { x * y.ln() }))
            .partial(0, |x, y, grad| grad * math::xlogy(is_nonzero(x), y))
            .partial(1, |x, y, grad| grad * math::xdivy(x, y)),
        binary("Xlog1py", each!(floats => |x, y| if x.is_zero() { x } else { x * y.ln_1p() }))
            .partial(0, |x, y, grad| grad * math::xlog1py(is_nonzero(x), y))
            .partial(1, |x, y, grad| grad * math::xdivy(x, y + 1)),
        by_companion(unary("Sigmoid", sigmoid.simd(Unary::Sigmoid)), "SigmoidGrad"),
        from_result("SigmoidGrad", sigmoid_grad.simd2(Binary::SigmoidGrad))
            .partial(0, |y, dy, grad| grad * dy * (1.0 - y * 2)),
        by_companion(unary("Tanh", each!(floats | complex => |x| x.tanh()).simd(Unary::Tanh)), "TanhGrad"),
        from_result("TanhGrad", tanh_grad.simd2(Binary::TanhGrad)).partial(0, |y, dy, grad| grad * -2 * dy * y),
        unary("Erf", each!(floats => |x| via_f64(x, libm::erf)).simd(Unary::Erf))
            .derivative(|x, _, grad| grad * FRAC_2_SQRT_PI * math::exp(-(x * x))),
        unary("Erfc", each!(floats => |x| via_f64(x, libm::erfc)).simd(Unary::Erfc))
            .derivative(|x, _, grad| grad * -FRAC_2_SQRT_PI * math::exp(-(x * x))),
    ]
}

fn trigonometry() -> Vec<OpDef> {
    vec![
        unary("Sin", each!(floats | complex => |x| x.sin()).simd(Unary::Sin))
            .derivative(|x, _, grad| grad * math::cos(x)),
        unary("Cos", each!(floats | complex => |x| x.cos()).simd(Unary::Cos))
            .derivative(|x, _, grad| -grad * math::sin(x)),
        unary("Tan", each!(floats | complex => |x| x.tan())).derivative(|_, y, grad| grad * (y * y + 1)),
        unary("Asin", each!(floats | complex => |x| x.asin())).derivative(|x, _, grad| grad * math::rsqrt(1.0 - x * x)),
        unary("Acos", each!(floats | complex => |x| x.acos()))
            .derivative(|x, _, grad| -grad * math::rsqrt(1.0 - x * x)),
        unary("Atan", each!(floats | complex => |x| x.atan())).derivative(|x, _, grad| grad / (x * x + 1)),
        elementwise("Atan2", "(y: T, x: T) -> (z: T)", each!(floats => |y, x| y.atan2(x)))
            .partial(0, |y, x, grad| grad * x / (x * x + y * y))
            .partial(1, |y, x, grad| -grad * y / (x * x + y * y)),
        unary("Sinh", each!(floats | complex => |x| x.sinh())).derivative(|x, _, grad| grad * math::cosh(x)),
        unary("Cosh", each!(floats | complex => |x| x.cosh())).derivative(|x, _, grad| grad * math::sinh(x)),
        unary("Asinh", each!(floats => |x| via_f64(x, libm::asinh), complex => |x| x.asinh()))
            .derivative(|_, y, grad| grad / math::cosh(y)),
        unary("Acosh", each!(floats => |x| via_f64(x, libm::acosh), complex => |x| x.acosh()))
            .derivative(|_, y, grad| grad / math::sinh(y)),
        unary("Atanh", each!(floats => |x| via_f64(x, libm::atanh), complex => |x| x.atanh()))
            .derivative(|x, _, grad| grad / (1.0 - x * x)),
    ]
}
