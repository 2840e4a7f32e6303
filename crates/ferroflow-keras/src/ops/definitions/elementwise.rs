//! Operations that work element by element.

use std::f64::consts::{LN_2, LN_10, PI};

use tf::bitwise;

use super::prelude::*;
use crate::dialect::Quirk;
use crate::engine::dtypes::as_float;

definitions! { |a|
    in Some("numpy") => {
        Absolute | Abs "x" absolute(a.x()?);
        Fabs "x" tf::abs(a.float());
        Arccos "x" tf::acos(a.float());
        Arccosh "x" tf::acosh(a.float());
        Arcsin "x" tf::asin(a.float());
        Arcsinh "x" tf::asinh(a.float());
        Arctan "x" tf::atan(a.float());
        Arctanh "x" tf::atanh(a.float());
        Cbrt "x" tf::multiply(tf::sign(a.float()), tf::pow(tf::abs(a.float()), 1. / 3.));
        Ceil "x" math::ceil(a.float());
        Copy "x" tf::identity(a.x());
        Cos "x" tf::cos(a.float());
        Cosh "x" tf::cosh(a.float());
        Deg2rad "x" tf::multiply(a.float(), PI / 180.);
        Rad2deg "x" tf::multiply(a.float(), 180. / PI);
        Exp "x" tf::exp(a.float());
        Exp2 "x" tf::pow(2, a.float());
        Expm1 "x" math::expm1(a.float());
        Floor "x" tf::floor(a.float());
        I0 "x" op("BesselI0").input(a.float()).output();
        Log "x" math::log(a.float());
        Log10 "x" tf::divide(math::log(a.float()), LN_10);
        Log1p "x" math::log1p(a.float());
        Log2 "x" tf::divide(math::log(a.float()), LN_2);
        Negative "x" tf::negative(a.x());
        Reciprocal "x" math::reciprocal(a.float());
        Sign "x" tf::sign(a.x());
        Sin "x" tf::sin(a.float());
        Sinc "x" sinc(&a.float()?);
        Sinh "x" tf::sinh(a.float());
        Sqrt "x" tf::sqrt(a.float());
        Square "x" square(a.x()?);
        Tan "x" tf::tan(a.float());
        Tanh "x" tf::tanh(a.float());
        Trunc "x" truncated(a.x()?);
        Round "x | decimals" round(a.x()?, a.or("decimals", 0)?);
        Clip "x | x_min x_max" clip(a);
        NanToNum "x | nan posinf neginf" nan_to_num(a);

        Angle "x" math::angle(a.float());
        Conjugate | Conj "x" math::conj(a.x());
        Real "x" math::real(a.x());
        Imag "x" math::imag(a.x());

        Isfinite "x" math::is_finite(a.float());
        Isinf "x" math::is_inf(a.float());
        Isnan "x" math::is_nan(a.float());
        Isneginf "x" tf::equal(a.float(), f64::NEG_INFINITY);
        Isposinf "x" tf::equal(a.float(), f64::INFINITY);
        Isreal "x" tf::equal(math::imag(a.float()), 0);
        Signbit "x" sign_bit(&a.float()?);
        LogicalNot "x" tf::logical_not(truth(a.x()));

        Add "x1 x2" a.pair(|x, y| tf::add(x, y));
        Subtract "x1 x2" a.pair(|x, y| tf::subtract(x, y));
        Multiply "x1 x2" a.pair(|x, y| tf::multiply(x, y));
        Divide | TrueDivide "x1 x2" a.pair(|x, y| divide(a, x, y));
        DivideNoNan "x1 x2" a.pair(|x, y| math::divide_no_nan(as_float(x), as_float(y)));
        FloorDivide "x1 x2" a.pair(|x, y| floor_divide(a, x, y));
        Mod "x1 x2" a.pair(|x, y| math::floormod(x, y));
        Fmod "x1 x2" a.pair(|x, y| tf::truncatemod(x, y));
        Power "x1 x2" a.pair(|x, y| tf::pow(x, y));
        FloatPower "x1 x2" a.float_pair(|x, y| tf::pow(x, y));
        Maximum "x1 x2" a.pair(|x, y| tf::maximum(x, y));
        Minimum "x1 x2" a.pair(|x, y| tf::minimum(x, y));
        Fmax "x1 x2" a.pair(|x, y| tf::maximum(or_else(x, y), or_else(y, x)));
        Fmin "x1 x2" a.pair(|x, y| tf::minimum(or_else(x, y), or_else(y, x)));
        Arctan2 "x1 x2" a.float_pair(|x, y| tf::atan2(x, y));
        Copysign "x1 x2" a.float_pair(|x, y| tf::where_(sign_bit(y), tf::negative(tf::abs(x)), tf::abs(x)));
        Heaviside "x1 x2" a.float_pair(|x, y| tf::where_(x.equal(0), y, tf::maximum(tf::sign(x), 0)));
        Hypot "x1 x2" a.float_pair(hypotenuse);
        Ldexp "x1 x2" scale_by_power_of_two(&a.float()?, a.tensor("x2")?);
        Logaddexp "x1 x2" a.float_pair(|x, y| log_of_sum(x, y, 1.));
        Logaddexp2 "x1 x2" a.float_pair(|x, y| log_of_sum(x, y, LN_2));
        Nextafter "x1 x2" a.float_pair(|x, y| op("NextAfter").inputs([x, y]).output());
        Gcd "x1 x2" a.pair(greatest_common_divisor);
        Lcm "x1 x2" a.pair(least_common_multiple);

        Equal "x1 x2" a.pair(|x, y| x.equal(y));
        NotEqual "x1 x2" a.pair(|x, y| x.not_equal(y));
        Greater "x1 x2" a.pair(|x, y| x.greater(y));
        GreaterEqual "x1 x2" a.pair(|x, y| x.greater_equal(y));
        Less "x1 x2" a.pair(|x, y| x.less(y));
        LessEqual "x1 x2" a.pair(|x, y| x.less_equal(y));
        Isclose "x1 x2 rtol atol | equal_nan" a.pair(|x, y| is_close(a, x, y));
        AllClose "x1 x2 | rtol atol equal_nan" tf::reduce_all(a.pair(|x, y| is_close(a, x, y)), ());
        LogicalAnd "x1 x2" a.pair(|x, y| tf::logical_and(truth(x), truth(y)));
        LogicalOr "x1 x2" a.pair(|x, y| tf::logical_or(truth(x), truth(y)));
        LogicalXor "x1 x2" a.pair(|x, y| math::logical_xor(truth(x), truth(y)));

        BitwiseInvert | BitwiseNot "x" bitwise::invert(a.x());
        BitwiseAnd "x y" a.pair(|x, y| bitwise::bitwise_and(x, y));
        BitwiseOr "x y" a.pair(|x, y| bitwise::bitwise_or(x, y));
        BitwiseXor "x y" a.pair(|x, y| bitwise::bitwise_xor(x, y));
        BitwiseLeftShift | LeftShift "x y" a.pair(|x, y| bitwise::left_shift(x, y));
        BitwiseRightShift | RightShift "x y" a.pair(|x, y| bitwise::right_shift(x, y));
    }
    in Some("math") => {
        Erf "x" math::erf(a.float());
        Erfc "x" math::erfc(a.float());
        Erfinv "x" op("Erfinv").input(a.float()).output();
        Gammainc "x1 x2" a.float_pair(|x, y| op("Igamma").inputs([x, y]).output());
        Lgamma "x" math::lgamma(a.float());
        Rsqrt "x" math::rsqrt(a.float());
        ViewAsComplex "x" as_complex(&tf::cast(a.x(), DType::Float32)?);
        ViewAsReal "x" tf::stack([math::real(a.x()), math::imag(a.x())], -1);
    }
    in Some("nn") => {
        Polar "abs_ angle" a.pair(|length, angle| tf::complex(length * tf::cos(angle), length * tf::sin(angle)));
    }
    in Some("core") => {
        Cast "x | dtype" a.typed("dtype", a.x());
        SaturateCast "x | dtype" tf::saturate_cast(a.x(), a.get("dtype")?);
        ConvertToTensor "x | dtype" a.typed("dtype", a.x());
        StopGradient "x" tf::stop_gradient(a.x());
    }
}

fn absolute(x: Tensor) -> Result<Tensor> {
    if x.dtype() == DType::Bool { Ok(x) } else { tf::abs(x) }
}

fn square(x: Tensor) -> Result<Tensor> {
    if x.dtype() == DType::Bool { tf::cast(x, DType::Int32) } else { tf::square(x) }
}

fn sinc(x: &Tensor) -> Result<Tensor> {
    let is_zero = x.equal(0)?;
    let angle = tf::where_(&is_zero, 1, x * PI)?;
    tf::where_(is_zero, 1, tf::sin(&angle)? / angle)
}

fn truncated(x: Tensor) -> Result<Tensor> {
    if x.dtype().is_floating() { tf::where_(x.less(0), math::ceil(&x), tf::floor(&x)) } else { Ok(x) }
}

fn round(x: Tensor, decimals: i32) -> Result<Tensor> {
    let scale = 10f64.powi(decimals);
    match decimals {
        0.. if x.dtype().is_integer() => Ok(x),
        0 => tf::round(x),
        _ => tf::cast(tf::divide(tf::round(as_float(&x)? * scale), scale), x.dtype()),
    }
}

fn clip(a: &Arguments) -> Result<Tensor> {
    let x = a.x()?;
    tf::clip_by_value(&x, a.like("x_min", &x), a.like("x_max", &x))
}

fn nan_to_num(a: &Arguments) -> Result<Tensor> {
    let x = without_nans(a.x()?, a.or("nan", 0.)?)?;
    let largest = match x.dtype() {
        DType::Float16 => 65504.,
        DType::BFloat16 => 3.389_531_389_251_535_5e38,
        DType::Float32 => f32::MAX.into(),
        DType::Float64 => f64::MAX,
        _ => return Ok(x),
    };
    let below_infinity = tf::where_(x.equal(f64::INFINITY), a.or("posinf", largest)?, &x)?;
    tf::where_(x.equal(f64::NEG_INFINITY), a.or("neginf", -largest)?, below_infinity)
}

fn sign_bit(x: &Tensor) -> Result<Tensor> {
    tf::bitcast(tf::cast(tf::stop_gradient(x), DType::Float32), DType::Int32)?.less(0)
}

fn divide(a: &Arguments, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if a.keeps_dtypes() { tf::divide(x, y) } else { tf::divide(a.as_float(x), a.as_float(y)) }
}

fn floor_divide(a: &Arguments, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let plain = math::floordiv(x, y)?;
    if !(x.dtype().is_floating() && a.dialect.has(Quirk::ExactFloorDivision)) {
        return Ok(plain);
    }
    let exact = tf::round((x - math::floormod(x, y)?) / y)?;
    tf::where_(math::is_finite(&exact), exact, plain)
}

/// `x`, or `other` where `x` is a NaN.
fn or_else(x: &Tensor, other: &Tensor) -> Result<Tensor> {
    tf::where_(is_nan(x), other, x)
}

/// The sides are scaled by the longer one, so that their squares neither overflow nor vanish.
fn hypotenuse(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let longer = tf::stop_gradient(tf::maximum(tf::abs(x), tf::abs(y)))?;
    let is_point = longer.equal(0)?;
    let scale = tf::where_(&is_point, 1, longer)?;
    let squares = tf::where_(&is_point, 1, tf::square(x / &scale)? + tf::square(y / &scale))?;
    let length = tf::where_(is_point, 0, scale * tf::sqrt(squares))?;
    tf::where_(tf::logical_or(math::is_inf(x), math::is_inf(y)), f64::INFINITY, length)
}

fn scale_by_power_of_two(x: &Tensor, exponent: Tensor) -> Result<Tensor> {
    ensure!(exponent.dtype().is_integer(), "the exponents must be integers, not {}", exponent.dtype());
    let factor = tf::pow(2, tf::cast(exponent, x.dtype()))?;
    let is_zero_times_infinity = tf::logical_and(x.equal(0), math::is_inf(&factor))?;
    tf::where_(tf::logical_or(is_zero_times_infinity, math::is_inf(x)), x, x * factor)
}

/// `log(exp(x) + exp(y))` in the base whose natural logarithm is `unit`.
fn log_of_sum(x: &Tensor, y: &Tensor, unit: f64) -> Result<Tensor> {
    let larger = tf::maximum(x, y)?;
    let are_finite = tf::logical_and(math::is_finite(x), math::is_finite(y))?;
    let peak = tf::stop_gradient(tf::where_(&are_finite, &larger, 0))?;
    let power = |x: &Tensor| tf::exp((tf::where_(&are_finite, x, 0)? - &peak) * unit);
    tf::where_(&are_finite, math::log(power(x)? + power(y))? / unit + &peak, larger)
}

/// Euclid's algorithm, on all pairs at once.
fn greatest_common_divisor(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    ensure!(x.dtype().is_integer(), "the numbers must be integers, not {}", x.dtype());
    let step = |(x, y): (Tensor, Tensor)| {
        let is_done = y.equal(0)?;
        Ok((tf::where_(&is_done, &x, &y)?, math::floormod(&x, tf::where_(is_done, 1, y))?))
    };
    let first = (tf::abs(x + tf::zeros_like(y)), tf::abs(y + tf::zeros_like(x)));
    Ok(tf::while_loop(|(_, y): &(Tensor, Tensor)| tf::reduce_any(y.not_equal(0), ()), step, first)?.0)
}

fn least_common_multiple(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    tf::multiply(tf::abs(x), math::floordiv(tf::abs(y), tf::maximum(greatest_common_divisor(x, y), 1)))
}

fn is_close(a: &Arguments, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    if !x.dtype().is_floating() {
        return x.equal(y);
    }
    let is_near = tf::abs(x - y)?.less_equal(tf::abs(y)? * a.or("rtol", 1e-5)? + a.or("atol", 1e-8)?)?;
    let are_finite = tf::logical_and(math::is_finite(x), math::is_finite(y))?;
    let are_equal_nans = tf::logical_and(tf::logical_and(is_nan(x), is_nan(y)), a.or("equal_nan", false)?)?;
    tf::logical_or(tf::logical_or(tf::logical_and(is_near, are_finite), x.equal(y)), are_equal_nans)
}

fn as_complex(pairs: &Tensor) -> Result<Tensor> {
    ensure!(pairs.shape().get(-1) == Some(2), "the last axis must have size 2, not shape {}", pairs.shape());
    tf::complex(part(pairs, -1, 0), part(pairs, -1, 1))
}
