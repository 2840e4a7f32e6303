//! The logarithm of the gamma function, and its derivatives.

use std::f64::consts::PI;

use super::transcendental::via_f64;
use super::{call2, each, elementwise, unary};
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        unary("Lgamma", each!(floats => |x| via_f64(x, libm::lgamma))).derivative(|x, _, grad| grad * math::digamma(x)),
        unary("Digamma", each!(floats => |x| via_f64(x, |x| polygamma(0.0, x))))
            .derivative(|x, _, grad| grad * call2("Polygamma", 1, x)),
        elementwise("Polygamma", "(a: T, x: T) -> (z: T)", each!(floats => |a, x| polygamma(wide(a), wide(x)) as T))
            .partial(1, |a, x, grad| grad * call2("Polygamma", a + 1, x)),
    ]
}

fn wide(x: impl Into<f64>) -> f64 {
    x.into()
}

/// The Bernoulli numbers B₂ to B₁₄.
const BERNOULLI: [f64; 7] = [1. / 6., -1. / 30., 1. / 42., -1. / 30., 5. / 66., -691. / 2730., 7. / 6.];
/// Beyond this the factorial of the order is not finite.
const HIGHEST_ORDER: f64 = 170.0;
/// The recurrence takes a step for each unit of distance.
const LEAST_ARGUMENT: f64 = -1e6;

/// Climbs by the recurrence to where the asymptotic series is exact to rounding.
fn polygamma(order: f64, mut x: f64) -> f64 {
    if order.fract() != 0.0 || !(0.0..=HIGHEST_ORDER).contains(&order) || (x <= 0.0 && x == x.floor()) {
        return f64::NAN;
    }
    if order == 0.0 && x < 0.0 {
        return polygamma(0.0, 1.0 - x) - PI / (PI * (x - x.round())).tan();
    }
    if x < LEAST_ARGUMENT {
        return f64::NAN;
    }
    let (n, mut sum) = (order as i32, 0.0);
    while x < 15.0 + order {
        sum += x.powi(-n - 1);
        x += 1.0;
    }
    sum += if n == 0 { -x.ln() } else { x.powi(-n) / order } + 0.5 * x.powi(-n - 1);
    let mut factor = (order + 1.0) / 2.0 * x.powi(-n - 2);
    for (k, bernoulli) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        sum += bernoulli * factor;
        factor *= (order + k) * (order + k + 1.0) / ((k + 1.0) * (k + 2.0) * x * x);
    }
    sum * libm::tgamma(order + 1.0) * if n % 2 == 0 { -1.0 } else { 1.0 }
}
