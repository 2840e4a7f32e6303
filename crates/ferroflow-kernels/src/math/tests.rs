//! The maps against scalar twins, the transcendental ones in double precision.

use fastrand::Rng;

use super::{Binary, BinaryKernel, Unary, UnaryKernel};
use crate::testing::{assert_close, check, output};

fn arguments(rng: &mut Rng) -> Vec<f32> {
    let edges = [0., 0.5, 1., 2.5, 6., 88.72, 88.73, 103.9, 1e-45, 1e-40, 1e6, f32::MAX, f32::INFINITY, f32::NAN];
    let mut x: Vec<_> = edges.into_iter().flat_map(|x| [x, -x]).collect();
    x.extend((1..500).map(|turns| turns as f32 * std::f32::consts::FRAC_PI_2));
    x.extend((0..20_000).map(|_| f32::from_bits(rng.u32(..))));
    for range in [2., 8., 24., 220.] {
        x.extend((0..10_000).map(|_| ((rng.f64() - 0.5) * range) as f32));
    }
    x
}

/// The distance in units in the last place. A wrong sign, even of zero, or a wrong NaN is as far as can be.
fn ulps(got: f32, want: f32) -> u32 {
    if got.is_nan() || want.is_nan() {
        return if got.is_nan() == want.is_nan() { 0 } else { u32::MAX };
    }
    got.to_bits().abs_diff(want.to_bits())
}

#[test]
fn unary_maps_are_accurate_everywhere() {
    type Twin = fn(f64) -> f64;
    let twins: [(Unary, u32, Twin); _] = [
        (Unary::Abs, 0, f64::abs),
        (Unary::Neg, 0, |x| -x),
        (Unary::Square, 0, |x| x * x),
        (Unary::Sqrt, 0, f64::sqrt),
        (Unary::Rsqrt, 1, |x| 1. / x.sqrt()),
        (Unary::Reciprocal, 0, f64::recip),
        (Unary::Exp, 1, f64::exp),
        (Unary::Expm1, 2, f64::exp_m1),
        (Unary::Log, 1, f64::ln),
        (Unary::Log1p, 2, f64::ln_1p),
        (Unary::Tanh, 3, f64::tanh),
        (Unary::Sigmoid, 2, |x| 1. / (1. + (-x).exp())),
        (Unary::Erf, 2, libm::erf),
        (Unary::Erfc, 4, libm::erfc),
        (Unary::Softplus, 3, |x| x.max(0.) + (-x.abs()).exp().ln_1p()),
        (Unary::Relu, 0, |x| x.clamp(0., f64::INFINITY)),
        (Unary::Relu6, 0, |x| x.clamp(0., 6.)),
        (Unary::Elu, 2, |x| if x < 0. { x.exp_m1() } else { x }),
        (Unary::Selu, 3, |x| 1.050_700_987_355_480_5 * if x < 0. { 1.673_263_242_354_377_2 * x.exp_m1() } else { x }),
        (Unary::Softsign, 1, |x| x / (1. + x.abs())),
        (Unary::Floor, 0, f64::floor),
        (Unary::Ceil, 0, f64::ceil),
        (Unary::Round, 0, f64::round_ties_even),
        (Unary::Sin, 3, f64::sin),
        (Unary::Cos, 3, f64::cos),
    ];
    check(1, |rng| {
        let x = arguments(rng);
        for (op, limit, twin) in twins {
            let got = output(x.len(), |out| op.apply(&x, out));
            for (&x, &got) in x.iter().zip(&got) {
                let want = twin(x.into()) as f32;
                assert!(ulps(got, want) <= limit, "{op:?}({x:e}) = {got:e}, want {want:e}");
            }
            for (x, in_bulk) in x.chunks(19).zip(got.chunks(19)).step_by(50) {
                let alone = output(x.len(), |out| op.apply(x, out));
                assert!(alone.iter().zip(in_bulk).all(|(&a, &b)| ulps(a, b) == 0), "{op:?} depends on position");
            }
        }
    });
}

#[test]
fn gelu_and_its_slope_are_close_everywhere() {
    use std::f64::consts::{SQRT_2, TAU};
    check(1, |rng| {
        let x = arguments(rng);
        let normal = |x: f64| libm::erfc(-x / SQRT_2) / 2.;
        for (&x, got) in x.iter().zip(output(x.len(), |out| Unary::Gelu.apply(&x, out))) {
            let (x, got) = (f64::from(x), f64::from(got));
            let is_close = (got - x * normal(x)).abs() <= 2e-7 * x.abs().max(1e-37);
            assert!(is_close || ulps(got as f32, (x * normal(x)) as f32) == 0, "GELU({x:e}) = {got:e}");
        }
        let slope = |x: f64| (normal(x) + x * (-x * x / 2.).exp() / TAU.sqrt()) as f32;
        let got = output(x.len(), |out| Binary::GeluGrad.apply(&vec![1.; x.len()], &x, out));
        assert_close(&got, &Vec::from_iter(x.iter().map(|&x| slope(x.into()))), 3e-7);
    });
}

#[test]
fn gated_activations_are_close_everywhere() {
    type Gate = fn(f64) -> f64;
    let gates: [(Unary, Gate); _] = [
        (Unary::Swish, |x| 1. / (1. + (-x).exp())),
        (Unary::HardSwish, |x| (x + 3.).clamp(0., 6.) / 6.),
        (Unary::GeluTanh, |x| (1. + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)).tanh()) / 2.),
    ];
    check(1, |rng| {
        let x = arguments(rng);
        for (op, gate) in gates {
            for (&x, got) in x.iter().zip(output(x.len(), |out| op.apply(&x, out))) {
                let want = f64::from(x) * gate(x.into());
                let is_close = (f64::from(got) - want).abs() <= 2e-7 * f64::from(x).abs().max(1e-37);
                assert!(is_close || ulps(got, want as f32) == 0, "{op:?}({x:e}) = {got:e}, want {want:e}");
            }
        }
    });
}

#[test]
fn binary_maps_are_exact() {
    type Twin = fn(f32, f32) -> f32;
    let twins: [(Binary, Twin); _] = [
        (Binary::Add, |a, b| a + b),
        (Binary::Sub, |a, b| a - b),
        (Binary::Mul, |a, b| a * b),
        (Binary::Div, |a, b| a / b),
        (Binary::Maximum, |a, b| if a > b || a.is_nan() { a } else { b }),
        (Binary::Minimum, |a, b| if a < b || a.is_nan() { a } else { b }),
        (Binary::SquaredDifference, |a, b| (a - b) * (a - b)),
        (Binary::LeakyRelu, |a, b| if a > 0. { a } else { a * b }),
        (Binary::ReluGrad, |g, x| if x > 0. { g } else { 0. }),
        (Binary::Relu6Grad, |g, x| if x > 0. && x < 6. { g } else { 0. }),
        (Binary::Greater, |a, b| (a > b).into()),
        (Binary::GreaterEqual, |a, b| (a >= b).into()),
        (Binary::Equal, |a, b| (a == b).into()),
        (Binary::NotEqual, |a, b| (a != b).into()),
        (Binary::TanhGrad, |y, g| g * (1. - y * y)),
        (Binary::SigmoidGrad, |y, g| g * y * (1. - y)),
    ];
    check(1, |rng| {
        let (mut a, b) = (arguments(rng), arguments(rng));
        rng.shuffle(&mut a);
        for (op, twin) in twins {
            let got = output(a.len(), |out| op.apply(&a, &b, out));
            for ((&a, &b), got) in a.iter().zip(&b).zip(got) {
                assert_eq!(ulps(got, twin(a, b)), 0, "{op:?}({a:e}, {b:e}) = {got:e}");
            }
        }
    });
}
