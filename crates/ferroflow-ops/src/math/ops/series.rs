//! Special functions of scalars, by their series, continued fractions and Newton's method.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2, TAU};

use libm::{erf, erfc, lgamma};

/// Enough for parameters up to about a billion, since the terms that are needed grow as their root.
const MOST_TERMS: u32 = 300_000;

/// The sum of a series that starts at one, and in which each later term is `ratio` times the one before.
fn sum_of(ratio: impl Fn(f64) -> f64) -> f64 {
    let mut term = 1.0;
    let mut sum = 1.0;
    for index in 1..MOST_TERMS {
        term *= ratio(index.into());
        sum += term;
        if term.abs() <= f64::EPSILON * sum.abs() || sum.is_nan() {
            break;
        }
    }
    sum
}

/// `first + a1 / (b1 + a2 / (b2 + ...))` by Lentz's method, where `level` gives each `[a, b]`.
fn continued_fraction(first: f64, level: impl Fn(u32) -> [f64; 2]) -> f64 {
    let nonzero = |value: f64| if value == 0.0 { 1e-300 } else { value };
    let mut value = nonzero(first);
    let mut numerators = value;
    let mut denominators = 0.0;
    for [a, b] in (1..MOST_TERMS).map(level) {
        numerators = nonzero(b + a / numerators);
        denominators = 1.0 / nonzero(b + a * denominators);
        value *= numerators * denominators;
        if (numerators * denominators - 1.0).abs() <= 2.0 * f64::EPSILON || value.is_nan() {
            break;
        }
    }
    value
}

/// The inverse of `erfc` on `[0, 1]`, by Newton's method on its logarithm, which is concave.
fn erfcinv(tail: f64) -> f64 {
    if tail == 0.0 {
        return f64::INFINITY;
    }
    let improve = |x: f64, _| x + (erfc(x) / tail).ln() * erfc(x) / (FRAC_2_SQRT_PI * (-x * x).exp());
    (0..8).fold((-tail.ln()).sqrt().min(27.0), improve)
}

pub(super) fn erfinv(y: f64) -> f64 {
    if y.abs() < 0.5 {
        return (0..6).fold(0.0, |x: f64, _| x + (y - erf(x)) * (x * x).exp() / FRAC_2_SQRT_PI);
    }
    erfcinv(1.0 - y.abs()).copysign(y)
}

/// The quantile of the standard normal distribution.
pub(super) fn ndtri(p: f64) -> f64 {
    SQRT_2 * if p < 0.25 { -erfcinv(2.0 * p) } else { erfinv(2.0 * p - 1.0) }
}

/// The lower and the upper regularised incomplete gamma function.
pub(super) fn incomplete_gammas(a: f64, x: f64) -> [f64; 2] {
    if !(a > 0.0 && x >= 0.0) {
        return [f64::NAN; 2];
    }
    if x == f64::INFINITY {
        return [1.0, 0.0];
    }
    let scale = (a * x.ln() - x - lgamma(a)).exp();
    if x < a + 1.0 {
        let lower = scale / a * sum_of(|n| x / (a + n));
        return [lower, 1.0 - lower];
    }
    let level = |n: u32| [f64::from(n) * (a - f64::from(n)), x + 1.0 - a + 2.0 * f64::from(n)];
    let upper = scale / continued_fraction(x + 1.0 - a, level);
    [1.0 - upper, upper]
}

/// The derivative of the lower function for `a`, by a five-point difference of whichever function is the smaller.
pub(super) fn igamma_slope(a: f64, x: f64) -> f64 {
    let is_upper = x > a;
    let step = 1e-3 * a.min(a.sqrt());
    let at = |steps: f64| incomplete_gammas(a + steps * step, x)[usize::from(is_upper)];
    let slope = (8.0 * (at(1.0) - at(-1.0)) - (at(2.0) - at(-2.0))) / (12.0 * step);
    if is_upper { -slope } else { slope }
}

/// The regularised incomplete beta function.
pub(super) fn betainc(a: f64, b: f64, x: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && (0.0..=1.0).contains(&x)) {
        return f64::NAN;
    }
    let scale = (lgamma(a + b) - lgamma(a) - lgamma(b) + a * x.ln() + b * (-x).ln_1p()).exp();
    let tail = |a: f64, b: f64, x: f64| {
        let level = |n: u32| {
            let m = f64::from(n / 2);
            let numerator = if n.is_multiple_of(2) { m * (b - m) } else { -(a + m) * (a + b + m) };
            [numerator * x / ((a + f64::from(n) - 1.0) * (a + f64::from(n))), 1.0]
        };
        scale / a / continued_fraction(1.0, level)
    };
    // The fraction converges quickly only below the mean.
    if x < (a + 1.0) / (a + b + 2.0) { tail(a, b, x) } else { 1.0 - tail(b, a, 1.0 - x) }
}

/// The modified Bessel function of the first kind, of order 0 or 1, times `exp(-|x|)`.
pub(super) fn scaled_bessel(order: i32, x: f64) -> f64 {
    let size = x.abs();
    let nu = f64::from(order);
    let value = if size < 25.0 {
        (size / 2.0).powi(order) * (-size).exp() * sum_of(|n| size * size / (4.0 * n * (n + nu)))
    } else {
        sum_of(|n| ((2.0 * n - 1.0).powi(2) - 4.0 * nu) / (8.0 * n * size)) / (TAU * size).sqrt()
    };
    value * x.signum().powi(order)
}
