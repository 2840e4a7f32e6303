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

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "most are named as TensorFlow's ops are")]
pub enum Unary {
    Abs,
    Neg,
    Square,
    Sqrt,
    Rsqrt,
    Reciprocal,
    Exp,
    Expm1,
    Log,
    Log1p,
    Tanh,
    Sigmoid,
    Erf,
    Erfc,
    Softplus,
    /// Propagates NaN.
    Relu,
    /// Propagates NaN.
    Relu6,
    Elu,
    /// Within `2e-7 |x|`, rather than a few units in the last place.
    Gelu,
    Floor,
    Ceil,
    /// Ties go to the even neighbour.
    Round,
    Sin,
    Cos,
}

impl Unary {
    /// Maps `x` to `out`, which must be as long.
    pub fn apply(self, x: &[f32], out: &mut [f32]) {
        dispatch!(simd => self.apply_with(simd, x, out));
    }

    /// Roughly the cycles for 16 elements, as [`elementwise::apply`](crate::elementwise::apply) asks.
    pub fn cost(self) -> usize {
        match self {
            Self::Abs | Self::Neg | Self::Square | Self::Relu | Self::Relu6 => 2,
            Self::Floor | Self::Ceil | Self::Round => 2,
            Self::Sqrt | Self::Rsqrt | Self::Reciprocal => 10,
            Self::Exp | Self::Expm1 | Self::Log | Self::Tanh | Self::Sigmoid | Self::Elu | Self::Gelu => 18,
            Self::Log1p | Self::Erf | Self::Erfc | Self::Softplus | Self::Sin | Self::Cos => 30,
        }
    }

    #[inline(always)]
    fn apply_with<S: Simd>(self, simd: S, x: &[f32], out: &mut [f32]) {
        match self {
            Self::Abs => map!(simd, out, |x| x.abs()),
            Self::Neg => map!(simd, out, |x| -x),
            Self::Square => map!(simd, out, |x| x * x),
            Self::Sqrt => map!(simd, out, |x| x.sqrt()),
            Self::Rsqrt => map!(simd, out, |x| splat(simd, 1.) / x.sqrt()),
            Self::Reciprocal => map!(simd, out, |x| splat(simd, 1.) / x),
            Self::Exp => map!(simd, out, |x| f::exp::<S>(x)),
            Self::Expm1 => map!(simd, out, |x| f::expm1::<S>(x)),
            Self::Log => map!(simd, out, |x| f::log::<S>(x)),
            Self::Log1p => map!(simd, out, |x| f::log1p::<S>(x)),
            Self::Tanh => map!(simd, out, |x| f::tanh::<S>(x)),
            Self::Sigmoid => map!(simd, out, |x| f::sigmoid::<S>(x)),
            Self::Erf => map!(simd, out, |x| f::erf::<S>(x)),
            Self::Erfc => map!(simd, out, |x| f::erfc::<S>(x)),
            Self::Softplus => map!(simd, out, |x| f::softplus::<S>(x)),
            Self::Relu => map!(simd, out, |x| at_least::<S>(x, 0.)),
            Self::Relu6 => map!(simd, out, |x| at_most::<S>(at_least::<S>(x, 0.), 6.)),
            Self::Elu => map!(simd, out, |x| x.simd_lt(0.).select(f::expm1::<S>(x), x)),
            Self::Gelu => map!(simd, out, |x| f::gelu::<S>(x)),
            Self::Floor => map!(simd, out, |x| x.floor()),
            Self::Ceil => map!(simd, out, |x| x.ceil()),
            Self::Round => map!(simd, out, |x| x.round_ties_even()),
            Self::Sin => map!(simd, out, |x| f::sine::<S, false>(x)),
            Self::Cos => map!(simd, out, |x| f::sine::<S, true>(x)),
        }
    }
}

/// A function of two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Binary {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`.
    Div,
    /// The larger, or NaN if either is.
    Maximum,
    /// The smaller, or NaN if either is.
    Minimum,
    /// `(a - b)²`.
    SquaredDifference,
    /// Of `(g, x)`: `g` where `x > 0`, else zero.
    ReluGrad,
    /// Of `(g, x)`: `g` where `0 < x < 6`, else zero.
    Relu6Grad,
    /// Of `(g, x)`: `g` times the slope of GELU at `x`, which is within `3e-7`.
    GeluGrad,
    /// Of `(y, g)`: `g (1 - y²)`.
    TanhGrad,
    /// Of `(y, g)`: `g y (1 - y)`.
    SigmoidGrad,
    /// 1 where `a > b`, and else 0, as for the other comparisons.
    Greater,
    /// `a >= b`.
    GreaterEqual,
    /// `a == b`.
    Equal,
    /// `a != b`.
    NotEqual,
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

impl Binary {
    /// Writes the function of each pair to `out`. All three are as long.
    pub fn apply(self, a: &[f32], b: &[f32], out: &mut [f32]) {
        self.apply_to(Side::Each(a), Side::Each(b), out);
    }

    pub(crate) fn apply_to(self, a: Side, b: Side, out: &mut [f32]) {
        dispatch!(simd => self.apply_with(simd, a, b, out));
    }

    /// About the cycles that 16 elements take.
    pub fn cost(self) -> usize {
        match self {
            Self::GeluGrad => 30,
            Self::Div => 6,
            _ => 3,
        }
    }

    #[inline(always)]
    fn apply_with<S: Simd>(self, simd: S, a: Side, b: Side, out: &mut [f32]) {
        let (zero, one) = (splat(simd, 0.), splat(simd, 1.));
        match self {
            Self::Add => map_sides!(simd, out, |a, b| a + b),
            Self::Sub => map_sides!(simd, out, |a, b| a - b),
            Self::Mul => map_sides!(simd, out, |a, b| a * b),
            Self::Div => map_sides!(simd, out, |a, b| a / b),
            Self::Maximum => map_sides!(simd, out, |a, b| maximum::<S>(a, b)),
            Self::Minimum => map_sides!(simd, out, |a, b| minimum::<S>(a, b)),
            Self::SquaredDifference => map_sides!(simd, out, |a, b| (a - b) * (a - b)),
            Self::ReluGrad => map_sides!(simd, out, |a, b| b.simd_gt(0.).select(a, zero)),
            Self::Relu6Grad => map_sides!(simd, out, |a, b| (b.simd_gt(0.) & b.simd_lt(6.)).select(a, zero)),
            Self::GeluGrad => map_sides!(simd, out, |a, b| a * f::gelu_slope::<S>(b)),
            Self::TanhGrad => map_sides!(simd, out, |a, b| b * (one - a * a)),
            Self::SigmoidGrad => map_sides!(simd, out, |a, b| b * a * (one - a)),
            Self::Greater => map_sides!(simd, out, |a, b| a.simd_gt(b).select(one, zero)),
            Self::GreaterEqual => map_sides!(simd, out, |a, b| a.simd_ge(b).select(one, zero)),
            Self::Equal => map_sides!(simd, out, |a, b| a.simd_eq(b).select(one, zero)),
            Self::NotEqual => map_sides!(simd, out, |a, b| a.simd_eq(b).select(zero, one)),
        }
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
