//! Vectorised `f32` maps, named by values so that chains of them can be interpreted over blocks.
//!
//! They run on the calling thread. Results are within four units in the last place over the whole range, and do not
//! depend on an element's position.

pub(crate) mod functions;
#[cfg(test)]
mod tests;

use fearless_simd::prelude::*;

use self::functions as f;
use crate::simd::dispatch;
use crate::simd::vector::{Vector, at_least, at_most, map, maximum, minimum, splat};
pub use ferroflow_ir::{Binary, Unary};

/// The kernel of a [`Unary`] function.
pub trait UnaryKernel: Copy {
    /// Maps `x` to `out`, which must be as long.
    fn apply(self, x: &[f32], out: &mut [f32]);

    /// Roughly the cycles for 16 elements, as [`elementwise::apply`](crate::elementwise::apply) asks.
    fn cost(self) -> usize;
}

/// The kernel of a [`Binary`] function.
pub trait BinaryKernel: Copy {
    /// Writes the function of each pair to `out`. All three are as long.
    fn apply(self, a: &[f32], b: &[f32], out: &mut [f32]);

    /// Roughly the cycles for 16 elements.
    fn cost(self) -> usize;
}

impl UnaryKernel for Unary {
    fn apply(self, x: &[f32], out: &mut [f32]) {
        dispatch!(simd => unary_with(simd, self, x, out));
    }

    fn cost(self) -> usize {
        match self {
            Self::Abs | Self::Neg | Self::Square | Self::Relu | Self::Relu6 => 2,
            Self::Floor | Self::Ceil | Self::Round => 2,
            Self::HardSwish => 4,
            Self::Sqrt | Self::Rsqrt | Self::Reciprocal | Self::Softsign => 10,
            Self::Swish | Self::GeluTanh | Self::Selu => 14,
            Self::Exp | Self::Expm1 | Self::Log | Self::Tanh | Self::Sigmoid | Self::Elu | Self::Gelu => 18,
            Self::Log1p | Self::Erf | Self::Erfc | Self::Softplus | Self::Sin | Self::Cos => 30,
        }
    }
}

#[inline(always)]
fn unary_with<S: Simd>(simd: S, function: Unary, x: &[f32], out: &mut [f32]) {
    match function {
        Unary::Abs => map!(simd, out, |x| x.abs()),
        Unary::Neg => map!(simd, out, |x| -x),
        Unary::Square => map!(simd, out, |x| x * x),
        Unary::Sqrt => map!(simd, out, |x| x.sqrt()),
        Unary::Rsqrt => map!(simd, out, |x| splat(simd, 1.) / x.sqrt()),
        Unary::Reciprocal => map!(simd, out, |x| splat(simd, 1.) / x),
        Unary::Exp => map!(simd, out, |x| f::exp::<S>(x)),
        Unary::Expm1 => map!(simd, out, |x| f::expm1::<S>(x)),
        Unary::Log => map!(simd, out, |x| f::log::<S>(x)),
        Unary::Log1p => map!(simd, out, |x| f::log1p::<S>(x)),
        Unary::Tanh => map!(simd, out, |x| f::tanh::<S>(x)),
        Unary::Sigmoid => map!(simd, out, |x| f::sigmoid::<S>(x)),
        Unary::Erf => map!(simd, out, |x| f::erf::<S>(x)),
        Unary::Erfc => map!(simd, out, |x| f::erfc::<S>(x)),
        Unary::Softplus => map!(simd, out, |x| f::softplus::<S>(x)),
        Unary::Relu => map!(simd, out, |x| at_least::<S>(x, 0.)),
        Unary::Relu6 => map!(simd, out, |x| at_most::<S>(at_least::<S>(x, 0.), 6.)),
        Unary::Elu => map!(simd, out, |x| x.simd_lt(0.).select(f::expm1::<S>(x), x)),
        Unary::Gelu => map!(simd, out, |x| f::gelu::<S>(x)),
        Unary::GeluTanh => map!(simd, out, |x| f::gelu_tanh::<S>(x)),
        Unary::Swish => map!(simd, out, |x| f::swish::<S>(x)),
        Unary::HardSwish => map!(simd, out, |x| f::hard_swish::<S>(x)),
        Unary::Selu => map!(simd, out, |x| f::selu::<S>(x)),
        Unary::Softsign => map!(simd, out, |x| x / (x.abs() + 1.)),
        Unary::Floor => map!(simd, out, |x| x.floor()),
        Unary::Ceil => map!(simd, out, |x| x.ceil()),
        Unary::Round => map!(simd, out, |x| x.round_ties_even()),
        Unary::Sin => map!(simd, out, |x| f::sine::<S, false>(x)),
        Unary::Cos => map!(simd, out, |x| f::sine::<S, true>(x)),
    }
}

/// An operand that may be one value for all elements.
#[derive(Clone, Copy)]
pub(crate) enum Side<'a> {
    Each(&'a [f32]),
    All(f32),
}

/// `map!` over two [`Side`]s, with a loop of its own for each that is one value.
macro_rules! map_sides {
    ($simd:ident, $out:ident, |$a:ident, $b:ident| $body:expr) => {
        match ($a, $b) {
            (Side::Each($a), Side::Each($b)) => map!($simd, $out, |$a, $b| $body),
            (Side::Each($a), Side::All($b)) => {
                let $b = splat($simd, $b);
                map!($simd, $out, |$a| $body)
            }
            (Side::All($a), Side::Each($b)) => {
                let $a = splat($simd, $a);
                map!($simd, $out, |$b| $body)
            }
            (Side::All($a), Side::All($b)) => {
                let ($a, $b) = (splat($simd, $a), splat($simd, $b));
                let value: Vector<S> = $body;
                $out.fill(value[0]);
            }
        }
    };
}

impl BinaryKernel for Binary {
    fn apply(self, a: &[f32], b: &[f32], out: &mut [f32]) {
        binary(self, Side::Each(a), Side::Each(b), out);
    }

    fn cost(self) -> usize {
        match self {
            Self::GeluGrad => 30,
            Self::Div => 6,
            _ => 3,
        }
    }
}

pub(crate) fn binary(function: Binary, a: Side, b: Side, out: &mut [f32]) {
    dispatch!(simd => binary_with(simd, function, a, b, out));
}

#[inline(always)]
fn binary_with<S: Simd>(simd: S, function: Binary, a: Side, b: Side, out: &mut [f32]) {
    let (zero, one) = (splat(simd, 0.), splat(simd, 1.));
    match function {
        Binary::Add => map_sides!(simd, out, |a, b| a + b),
        Binary::Sub => map_sides!(simd, out, |a, b| a - b),
        Binary::Mul => map_sides!(simd, out, |a, b| a * b),
        Binary::Div => map_sides!(simd, out, |a, b| a / b),
        Binary::Maximum => map_sides!(simd, out, |a, b| maximum::<S>(a, b)),
        Binary::Minimum => map_sides!(simd, out, |a, b| minimum::<S>(a, b)),
        Binary::SquaredDifference => map_sides!(simd, out, |a, b| (a - b) * (a - b)),
        Binary::LeakyRelu => map_sides!(simd, out, |a, b| a.simd_gt(0.).select(a, a * b)),
        Binary::ReluGrad => map_sides!(simd, out, |a, b| b.simd_gt(0.).select(a, zero)),
        Binary::Relu6Grad => map_sides!(simd, out, |a, b| (b.simd_gt(0.) & b.simd_lt(6.)).select(a, zero)),
        Binary::GeluGrad => map_sides!(simd, out, |a, b| a * f::gelu_slope::<S>(b)),
        Binary::TanhGrad => map_sides!(simd, out, |a, b| b * (one - a * a)),
        Binary::SigmoidGrad => map_sides!(simd, out, |a, b| b * a * (one - a)),
        Binary::Greater => map_sides!(simd, out, |a, b| a.simd_gt(b).select(one, zero)),
        Binary::GreaterEqual => map_sides!(simd, out, |a, b| a.simd_ge(b).select(one, zero)),
        Binary::Equal => map_sides!(simd, out, |a, b| a.simd_eq(b).select(one, zero)),
        Binary::NotEqual => map_sides!(simd, out, |a, b| a.simd_eq(b).select(zero, one)),
    }
}

/// `a` where `flag` is not zero, and else `b`.
pub(crate) fn select(flag: Side, a: Side, b: Side, out: &mut [f32]) {
    #[inline(always)]
    fn with<S: Simd>(simd: S, flag: Side, a: Side, b: Side, out: &mut [f32]) {
        match (flag, a, b) {
            (Side::All(flag), a, b) => match if flag == 0. { b } else { a } {
                Side::Each(values) => out.copy_from_slice(values),
                Side::All(value) => out.fill(value),
            },
            (Side::Each(flag), Side::Each(a), Side::Each(b)) => {
                map!(simd, out, |flag, a, b| flag.simd_eq(0.).select(b, a))
            }
            (flag, Side::All(a), b) => map_sides!(simd, out, |flag, b| flag.simd_eq(0.).select(b, splat(simd, a))),
            (flag, a, Side::All(b)) => map_sides!(simd, out, |flag, a| flag.simd_eq(0.).select(splat(simd, b), a)),
        }
    }
    dispatch!(simd => with(simd, flag, a, b, out));
}
