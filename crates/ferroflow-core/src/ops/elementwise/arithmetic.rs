//! Sums, products, quotients, powers and rounding.

use ferroflow_kernels::Number;
use ferroflow_kernels::math::{Binary, Unary};
use num_traits::{Float, Zero};

use super::{Loops, binary, call2, each, expr, unary, zip_strings};
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let mut ops = vec![addition("Add"), addition("AddV2"), add_n(), clip_by_value()];
    ops.extend(products().into_iter().chain(quotients()).chain(extremes()).chain(signs_and_rounding()));
    ops
}

pub(in crate::ops) fn add_loops() -> Loops {
    each!(numbers => |x, y| x.plus(y)).simd2(Binary::Add)
}

pub(in crate::ops) fn subtract_loops() -> Loops {
    each!(numbers => |x, y| x.minus(y)).simd2(Binary::Sub)
}

fn addition(name: &'static str) -> OpDef {
    let loops = Loops { dtypes: "numbers | string", ..add_loops() };
    let join = |x: &tf::ByteString, y: &tf::ByteString| tf::ByteString::from([&x[..], y].concat());
    binary(name, loops)
        .kernel(
            move |call| {
                if call.input(0).dtype() == DType::String { zip_strings(call, join) } else { loops.kernel(call) }
            },
        )
        .gradient(0, |forward, grad| unbroadcast(grad, forward.input(0)))
        .gradient(1, |forward, grad| unbroadcast(grad, forward.input(1)))
}

fn add_n() -> OpDef {
    OpDef::new("AddN", "(inputs: N * T) -> (sum: T)")
        .attrs("T in numbers")
        .shape(|args| Ok(args.same_shape(0..args.inputs.len())?))
        .kernel(|call| {
            let (dtype, dims) = (call.specs[0].dtype, call.output_dims(0));
            let first = call.inputs[0].take();
            call.inputs[1..]
                .iter_mut()
                .try_fold(first, |sum, term| add_loops().apply(&mut [sum, term.take()], dtype, dims))
        })
        .gradients(|forward, grads| Ok(vec![grads[0].clone(); forward.inputs().len()]))
}

fn products() -> Vec<OpDef> {
    let power = each!(
        floats => |x, y| x.powf(y),
        ints => |x, y| integer_power(x, y as u64),
        complex => |x, y| if y.is_zero() { x.powu(0) } else { x.powc(y) },
    );
    vec![
        binary("Sub", subtract_loops())
            .gradient(0, |forward, grad| unbroadcast(grad, forward.input(0)))
            .gradient(1, |forward, grad| math::negative(unbroadcast(grad, forward.input(1)))),
        binary("Mul", each!(numbers => |x, y| x.times(y)).simd2(Binary::Mul))
            .partial(0, |_, y, grad| grad * y)
            .partial(1, |x, _, grad| grad * x),
        binary("MulNoNan", each!(floats | complex => |x, y| if y.is_zero() { y } else { x * y }))
            .partial(0, |_, y, grad| call2("MulNoNan", grad, y))
            .partial(1, |x, _, grad| call2("MulNoNan", x, grad)),
        unary("Square", each!(numbers => |x| x.times(x)).simd(Unary::Square)).derivative(|x, _, grad| grad * (x * 2)),
        binary(
            "SquaredDifference",
            each!(real => |x, y| x.minus(y).times(x.minus(y)), complex => |x, y| (x - y).conj() * (x - y))
                .simd2(Binary::SquaredDifference),
        )
        .gradient(0, |forward, grad| unbroadcast(grad * 2 * (forward.input(0) - forward.input(1)), forward.input(0)))
        .gradient(1, |forward, grad| unbroadcast(grad * 2 * (forward.input(1) - forward.input(0)), forward.input(1))),
        binary("Pow", power)
            .kernel(move |call| {
                let is_negative = call.input(1).dtype().is_integer() && call.input(1).ints().iter().any(|&y| y < 0);
                ensure!(!is_negative, "integers cannot be raised to negative powers");
                power.kernel(call)
            })
            .partial(0, |x, y, grad| grad * y * x.pow(y - 1))
            .partial(1, |x, y, grad| {
                // Where the logarithm is not real the derivative is taken as zero, as TensorFlow does.
                let has_log = if x.dtype().is_complex() { x.not_equal(0) } else { x.greater(0) };
                grad * x.pow(y) * math::log(tf::where_(has_log, x, 1))
            }),
    ]
}

fn integer_power<T: Number>(mut base: T, mut exponent: u64) -> T {
    let mut power = T::ONE;
    while exponent > 0 {
        if exponent & 1 == 1 {
            power = power.times(base);
        }
        (base, exponent) = (base.times(base), exponent >> 1);
    }
    power
}

/// An op whose loops may assume that no integer divisor is zero.
fn division(name: &'static str, loops: Loops) -> OpDef {
    binary(name, loops).kernel(move |call| {
        let divisor = call.input(1);
        ensure!(
            !with_type!(divisor.dtype(), ints, T => divisor.data::<T>().contains(&0), else false),
            "integer division by zero"
        );
        loops.kernel(call)
    })
}

fn quotients() -> Vec<OpDef> {
    let divide = each!(floats | complex => |x, y| x / y, ints => |x, y| x.wrapping_div(y)).simd2(Binary::Div);
    let exact =
        |name| division(name, divide).partial(0, |_, y, grad| grad / y).partial(1, |x, y, grad| grad * (-x / y / y));
    let floor_div = each!(
        floats => |x, y| (x / y).floor(),
        unsigned => |x, y| x / y,
        signed => |x, y| x.wrapping_div(y) - if x.wrapping_rem(y) != 0 && (x < 0) != (y < 0) { 1 } else { 0 },
    );
    let floor_mod = each!(
        floats => |x, y| towards_divisor(x % y, y),
        unsigned => |x, y| x % y,
        signed => |x, y| towards_divisor(x.wrapping_rem(y), y),
    );
    let truncate_mod = each!(floats => |x, y| x % y, ints => |x, y| x.wrapping_rem(y));
    vec![
        exact("RealDiv"),
        exact("Div"),
        binary("DivNoNan", each!(floats | complex => |x, y| if y.is_zero() { y } else { x / y }))
            .partial(0, |_, y, grad| call2("DivNoNan", grad, y))
            .partial(1, |x, y, grad| grad * call2("DivNoNan", call2("DivNoNan", -x, y), y)),
        binary("Xdivy", each!(floats | complex => |x, y| if x.is_zero() { x } else { x / y }))
            .partial(0, |x, y, grad| grad * call2("Xdivy", is_nonzero(x), y))
            .partial(1, |x, y, grad| grad * call2("Xdivy", -x, y * y)),
        division("FloorDiv", floor_div).not_differentiable(),
        division("TruncateDiv", each!(floats => |x, y| (x / y).trunc(), ints => |x, y| x.wrapping_div(y)))
            .not_differentiable(),
        division("FloorMod", floor_mod)
            .partial(0, |_, _, grad| expr(grad))
            .partial(1, |x, y, grad| -grad * x.floordiv(y)),
        division("TruncateMod", truncate_mod)
            .partial(0, |_, _, grad| expr(grad))
            .partial(1, |x, y, grad| -grad * math::truncatediv(x, y)),
        division("Mod", truncate_mod)
            .partial(0, |_, _, grad| expr(grad))
            .partial(1, |x, y, grad| -grad * math::truncatediv(x, y)),
    ]
}

/// One where `x` is not zero, in `x`'s dtype.
pub(super) fn is_nonzero(x: &Tensor) -> Result<Tensor> {
    tf::cast(x.not_equal(0), x.dtype())
}

/// Gives a remainder the sign of its divisor.
fn towards_divisor<T: Number + PartialOrd>(remainder: T, divisor: T) -> T {
    if remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO) {
        remainder.plus(divisor)
    } else {
        remainder
    }
}

fn extremes() -> Vec<OpDef> {
    let maximum = each!(floats => |x, y| if x > y || x.is_nan() { x } else { y }, ints => |x, y| x.max(y));
    let minimum = each!(floats => |x, y| if x < y || x.is_nan() { x } else { y }, ints => |x, y| x.min(y));
    vec![
        binary("Maximum", maximum.simd2(Binary::Maximum))
            .partial(0, |x, y, grad| expr(tf::where_(x.greater_equal(y), grad, 0)))
            .partial(1, |x, y, grad| expr(tf::where_(x.greater_equal(y), 0, grad))),
        binary("Minimum", minimum.simd2(Binary::Minimum))
            .partial(0, |x, y, grad| expr(tf::where_(x.less_equal(y), grad, 0)))
            .partial(1, |x, y, grad| expr(tf::where_(x.less_equal(y), 0, grad))),
    ]
}

fn clip_by_value() -> OpDef {
    let is_below = |forward: &Operation| forward.input(0).less(forward.input(1));
    let is_above = |forward: &Operation| forward.input(0).greater(forward.input(2));
    OpDef::new("ClipByValue", "(t: T, clip_value_min: T, clip_value_max: T) -> (output: T)")
        .attrs("T in real")
        .shape(|args| Ok(args.same_shape((0..3).filter(|&input| input == 0 || !args.input(input).dims().is_empty()))?))
        .composed(|call| tf::clip_by_value(call.input(0), call.input(1), call.input(2)))
        .gradient(0, move |forward, grad| tf::where_(is_below(forward)? | is_above(forward), 0, grad))
        .gradient(1, move |forward, grad| unbroadcast(tf::where_(is_below(forward), grad, 0), forward.input(1)))
        .gradient(2, move |forward, grad| unbroadcast(tf::where_(is_above(forward), grad, 0), forward.input(2)))
}

fn float_sign<T: Float>(x: T) -> T {
    if x.is_zero() { T::zero() } else { x.signum() }
}

fn signs_and_rounding() -> Vec<OpDef> {
    let sign = each!(floats => |x| float_sign(x), signed => |x| x.signum(), complex => |x| if x.is_zero() { x } else { x.unscale(x.norm()) });
    vec![
        unary("Neg", each!(floats | complex => |x| -x, signed => |x| x.wrapping_neg()).simd(Unary::Neg))
            .derivative(|_, _, grad| -grad),
        unary("Abs", each!(floats => |x| x.abs(), signed => |x| x.wrapping_abs(), unsigned => |x| x).simd(Unary::Abs))
            .derivative(|x, _, grad| grad * math::sign(x)),
        unary("Sign", sign).derivative(|x, _, _| expr(tf::zeros_like(x))),
        unary("Floor", each!(floats => |x| x.floor()).simd(Unary::Floor)).not_differentiable(),
        unary("Ceil", each!(floats => |x| x.ceil()).simd(Unary::Ceil)).not_differentiable(),
        unary("Rint", each!(floats => |x| x.round_ties_even()).simd(Unary::Round)).not_differentiable(),
        unary("Round", each!(floats => |x| x.round_ties_even(), ints => |x| x).simd(Unary::Round)).not_differentiable(),
    ]
}
