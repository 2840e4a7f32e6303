//! Transcendental functions of `f32` vectors.
//!
//! The fitted polynomials are weighted least-squares fits at Chebyshev nodes, whose coefficients were rounded to `f32`
//! from the lowest up, with the rest fitted again each time. Nothing here relies on a fused multiply-add.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use fearless_simd::prelude::*;

use crate::simd::vector::{Vector, at_least, at_most, lanes, splat};

/// `(exp(r) - 1 - r) / r²` for `|r| <= 0.35`.
const EXP: [f32; 5] = [0.5, 0.16666538, 0.04166647, 0.00836729, 0.001393457];
/// `erf(x) / x - 1` in `x²`, for `|x| <= 1`.
const ERF: [f32; 7] = [0.12837917, -0.3761263, 0.11283618, -0.026855124, 0.005190726, -0.0008030654, 7.919902e-05];
/// `ln(erfc(x))` in `x - 1`, for `x` from 1 to 4, weighted by `erfc(x)`.
const ERF_TAIL: [f32; 7] = [-1.8496056, -2.6389627, -0.8431688, -0.041297305, 0.009556759, -0.001596802, 0.00013204545];
/// `erfc(x) exp(x²) (1 + 2x)` in `(x - 2) / (x + 2)`, for `x` from 0 to 10.2.
const ERFC: [f32; 10] = [
    1.2769784,
    -0.092764,
    -0.16603076,
    0.16405573,
    -0.054209545,
    -0.008063009,
    0.008646431,
    0.0013236594,
    -0.0012435454,
    -0.00041144097,
];
/// `log2(Φ(-x))` for `x` from 0 to 6, weighted by a power of `Φ(-x)`. `Φ` is the standard normal distribution function.
const NORMAL_TAIL: [f32; 10] = [
    -1.0,
    -1.1511118,
    -0.4591488,
    -0.052669697,
    0.0072932024,
    -0.00028971257,
    -0.00013662099,
    3.38374e-05,
    -3.455204e-06,
    1.3913261e-07,
];
/// `2^r` for `|r| <= 0.5`.
const EXP2: [f32; 6] = [1.0, 0.6931469, 0.24022238, 0.05550857, 0.0096717, 0.0013228907];
/// `(sin(r) - r) / r³` in `r²`, for `|r| <= π/2`.
const SIN: [f32; 5] = [-0.16666667, 0.008333349, -0.00019842772, 2.760958e-06, -2.5199713e-08];
/// The series of `2 (atanh(s) - s) / s³` in `s²`.
const ATANH: [f32; 4] = [2. / 3., 2. / 5., 2. / 7., 2. / 9.];

/// `ln 2` as a short part, whose product with any exponent is exact, and the rest.
const LN_2: (f32, f32) = (355. / 512., (std::f64::consts::LN_2 - 355. / 512.) as f32);
/// Adding this rounds to an integer, which then lies in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Vector<S>, coefficients: [f32; N]) -> Vector<S> {
    let mut sum = splat(x.token(), coefficients[N - 1]);
    for &coefficient in coefficients[..N - 1].iter().rev() {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// `2^n`, for `n` from -126 to 127.
#[inline(always)]
fn power_of_two<S: Simd>(n: S::i32s) -> Vector<S> {
    ((n + 127) << 23).bitcast()
}

/// The `n` and `p` for which `exp(x + small) = 2^n (1 + p)`.
#[inline(always)]
fn exp_parts<S: Simd>(x: Vector<S>, small: Option<Vector<S>>) -> (S::i32s, Vector<S>) {
    let shifted = if let Some(small) = small { x + small } else { x }.mul_add(LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = n.mul_add(-LN_2.0, x);
    let r = n.mul_add(-LN_2.1, if let Some(small) = small { r + small } else { r });
    (shifted.bitcast::<S::i32s>() - ROUNDER.to_bits() as i32, (r * r).mul_add(polynomial::<S, _>(r, EXP), r))
}

/// `x 2^n`, in two steps so that it overflows and turns denormal as it should.
#[inline(always)]
fn scale<S: Simd>(x: Vector<S>, n: S::i32s) -> Vector<S> {
    x * power_of_two::<S>(n >> 1) * power_of_two::<S>(n - (n >> 1))
}

#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (n, p) = exp_parts::<S>(at_most::<S>(at_least::<S>(x, -105.), 89.), None);
    scale::<S>(p + 1., n)
}

#[inline(always)]
pub fn expm1<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (n, p) = exp_parts::<S>(at_most::<S>(at_least::<S>(x, -20.), 89.), None);
    let half = power_of_two::<S>(n - 1);
    x.abs().simd_lt(1e-8).select(x, half.mul_add(p, half - 0.5) * 2.)
}

#[inline(always)]
pub fn tanh<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (n, p) = exp_parts::<S>(at_most::<S>(x.abs() * 2., 20.), None);
    let power = power_of_two::<S>(n);
    let grown = power.mul_add(p, power - 1.);
    (grown / (grown + 2.)).copysign(x)
}

/// `exp(-|x|)`.
#[inline(always)]
fn decay<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (n, p) = exp_parts::<S>(at_least::<S>(-x.abs(), -105.), None);
    scale::<S>(p + 1., n)
}

#[inline(always)]
pub fn sigmoid<S: Simd>(x: Vector<S>) -> Vector<S> {
    let decay = decay::<S>(x);
    x.simd_ge(0.).select(splat(x.token(), 1.), decay) / (decay + 1.)
}

#[inline(always)]
pub fn softplus<S: Simd>(x: Vector<S>) -> Vector<S> {
    at_least::<S>(x, 0.) + log1p::<S>(decay::<S>(x))
}

#[inline(always)]
pub fn log<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (simd, denormal) = (x.token(), x.simd_lt(f32::MIN_POSITIVE));
    // x = 2^e (1 + f), with 1 + f between √½ and √2.
    let bits = denormal.select(x * (1 << 23) as f32, x).bitcast::<S::i32s>();
    let e = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let f = (bits - (e << 23)).bitcast::<Vector<S>>() - 1.;
    let e = e.to_float::<Vector<S>>() - denormal.select(splat(simd, 23.), splat(simd, 0.));
    // ln(1 + f) = 2 atanh(s), and 2s = f - sf keeps the leading term exact.
    let s = f / (f + 2.);
    let rest = (s * s).mul_sub(polynomial::<S, _>(s * s, ATANH), f);
    let finite = e.mul_add(LN_2.0, s.mul_add(rest, e * LN_2.1) + f);
    let not_positive = x.simd_eq(0.).select(splat(simd, f32::NEG_INFINITY), splat(simd, f32::NAN));
    x.simd_gt(0.).select(x.simd_lt(f32::INFINITY).select(finite, x), not_positive)
}

#[inline(always)]
pub fn log1p<S: Simd>(x: Vector<S>) -> Vector<S> {
    let sum = x + 1.;
    // What rounding the sum lost, times the logarithm's slope.
    let correction = (x - (sum - 1.)) / sum;
    sum.simd_eq(1.).select(x, log::<S>(sum) + correction.is_nan().select(splat(x.token(), 0.), correction))
}

#[inline(always)]
pub fn erf<S: Simd>(x: Vector<S>) -> Vector<S> {
    let near = x.mul_add(polynomial::<S, _>(x * x, ERF), x);
    let (n, p) = exp_parts::<S>(polynomial::<S, _>(at_most::<S>(x.abs(), 4.) - 1., ERF_TAIL), None);
    let far = (p + 1.).mul_add(-power_of_two::<S>(n), 1.).copysign(x);
    x.abs().simd_ge(1.).select(far, near)
}

#[inline(always)]
pub fn erfc<S: Simd>(x: Vector<S>) -> Vector<S> {
    let a = at_most::<S>(x.abs(), 10.2);
    // The exponential would magnify the rounding of a², so it is split into an exact square and a small rest.
    let short = Vector::<S>::from_bits(a.to_bits() & 0xffff_f000);
    let (n, p) = exp_parts::<S>(-(short * short), Some((short - a) * (short + a)));
    let scaled = polynomial::<S, _>((a - 2.) / (a + 2.), ERFC) / a.mul_add(2., 1.);
    let positive = scale::<S>(scaled.mul_add(p, scaled), n);
    x.simd_lt(0.).select(-positive + 2., positive)
}

/// `2^x`, for `x` from -126 to 128, where it is infinite.
#[inline(always)]
pub fn exp2<S: Simd>(x: Vector<S>) -> Vector<S> {
    let shifted = x + ROUNDER;
    let fraction = polynomial::<S, _>(x - (shifted - ROUNDER), EXP2);
    (fraction.bitcast::<S::i32s>() + (shifted.bitcast::<S::i32s>() << 23)).bitcast()
}

/// `Φ(x)` to within 2e-7, in a third of the time that `erfc` takes to be exact in the far tail too.
#[inline(always)]
fn normal_distribution<S: Simd>(x: Vector<S>) -> Vector<S> {
    let tail = exp2::<S>(polynomial::<S, _>(x.abs(), NORMAL_TAIL));
    let tail = x.abs().simd_lt(6.).select(tail, splat(x.token(), 0.));
    x.simd_lt(0.).select(tail, -tail + 1.)
}

#[inline(always)]
pub fn gelu<S: Simd>(x: Vector<S>) -> Vector<S> {
    x * normal_distribution::<S>(x)
}

/// `x / (1 + 2^exponent)`.
#[inline(always)]
fn gated<S: Simd>(x: Vector<S>, exponent: Vector<S>) -> Vector<S> {
    x / (exp2::<S>(at_most::<S>(at_least::<S>(exponent, -126.), 128.)) + 1.)
}

#[inline(always)]
pub fn swish<S: Simd>(x: Vector<S>) -> Vector<S> {
    gated::<S>(x, x * -LOG2_E)
}

/// `x (1 + tanh(u)) / 2`, which is `x sigmoid(2u)`, with `u = √(2/π) (x + 0.044715 x³)`.
#[inline(always)]
pub fn gelu_tanh<S: Simd>(x: Vector<S>) -> Vector<S> {
    const LINEAR: f32 = -2. * std::f32::consts::FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * LOG2_E;
    gated::<S>(x, x * (x * x).mul_add(LINEAR * 0.044715, LINEAR))
}

#[inline(always)]
pub fn hard_swish<S: Simd>(x: Vector<S>) -> Vector<S> {
    x * (at_most::<S>(at_least::<S>(x + 3., 0.), 6.) * (1. / 6.))
}

#[inline(always)]
pub fn selu<S: Simd>(x: Vector<S>) -> Vector<S> {
    const SCALE: f32 = 1.050_701;
    const SCALED_ALPHA: f32 = 1.758_099_3;
    x.simd_lt(0.).select(expm1::<S>(x) * SCALED_ALPHA, x * SCALE)
}

/// `Φ(x) + x φ(x)`.
#[inline(always)]
pub fn gelu_slope<S: Simd>(x: Vector<S>) -> Vector<S> {
    const PEAK: f32 = std::f32::consts::FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.;
    let bell = exp2::<S>(at_least::<S>(x * x * (-0.5 * LOG2_E), -60.));
    let bell = x.abs().simd_lt(9.).select(bell, splat(x.token(), 0.));
    (x * PEAK).mul_add(bell, normal_distribution::<S>(x))
}

/// The sine, or with `COSINE` the cosine.
#[inline(always)]
pub fn sine<S: Simd, const COSINE: bool>(x: Vector<S>) -> Vector<S> {
    /// Beyond this the reduction is not exact, and the standard library takes over.
    const LIMIT: f32 = 1e6;
    let (low, high) = x.widen();
    let r: Vector<S> = half_turns_off::<S, COSINE>(low).narrow(half_turns_off::<S, COSINE>(high));
    let mut y = r * (r * r).mul_add(polynomial::<S, _>(r * r, SIN), 1.);
    if x.abs().simd_gt(LIMIT).any_true() {
        for lane in (0..lanes::<S>()).filter(|&lane| x[lane].abs() > LIMIT) {
            y[lane] = if COSINE { x[lane].cos() } else { x[lane].sin() };
        }
    }
    y
}

/// The angle within `±π/2` whose sine is that of `x`, or with `COSINE` its cosine.
#[inline(always)]
fn half_turns_off<S: Simd, const COSINE: bool>(x: S::f64s) -> S::f64s {
    use std::f64::consts::{FRAC_1_PI, PI};
    const ROUNDER: f64 = (3u64 << 51) as f64;
    const PI_HIGH: f64 = f64::from_bits(PI.to_bits() >> 21 << 21);
    const PI_LOW: f64 = PI - PI_HIGH + 1.224_646_799_147_353_2e-16;
    let phase = if COSINE { 0.5 } else { 0. };
    let shifted = x.mul_add(FRAC_1_PI, phase) + ROUNDER;
    let turns = shifted - ROUNDER - phase;
    let r = turns.mul_add(-PI_LOW, turns.mul_add(-PI_HIGH, x));
    S::f64s::from_bits(r.to_bits() ^ (shifted.to_bits() << 63))
}
