//! Between complex numbers and their parts.

use num_complex::Complex;

use super::{Loops, each, elementwise};
use crate::ops::prelude::*;

/// `x + 0i`.
fn lift(x: impl IntoTensor) -> tf::Expr {
    super::expr(math::complex(x, 0))
}

/// An op between real and complex numbers of the same precision.
fn changing_type(def: OpDef) -> OpDef {
    def.shape(|args| {
        let (from, to) = (args.input(0).dtype(), args.dtype("Tout"));
        ensure!(from.real_dtype() == to.real_dtype(), "{from} does not go with Tout {to}");
        args.broadcast_shape()
    })
}

fn part(name: &'static str, loops: Loops) -> OpDef {
    changing_type(elementwise(name, "(input: T) -> (output: Tout)", loops).attrs("Tout in float32 | float64 = float32"))
}

pub(super) fn ops() -> Vec<OpDef> {
    let join = Loops { dtypes: "float32 | float64", ..each!(floats => |re, im| Complex::new(re, im)) };
    let length = elementwise("ComplexAbs", "(x: T) -> (y: Tout)", each!(complex => |z| z.norm()));
    vec![
        changing_type(
            elementwise("Complex", "(real: T, imag: T) -> (out: Tout)", join).attrs("Tout in complex = complex64"),
        )
        .gradient(0, |forward, grad| unbroadcast(math::real(grad), forward.input(0)))
        .gradient(1, |forward, grad| unbroadcast(math::imag(grad), forward.input(1))),
        part("Real", each!(complex => |z| z.re)).gradient(0, |_, grad| lift(grad).eval()),
        part("Imag", each!(complex => |z| z.im)).gradient(0, |_, grad| math::complex(0, grad)),
        part("Angle", each!(complex => |z| z.arg()))
            .gradient(0, |forward, grad| math::divide_no_nan(math::complex(0, grad), math::conj(forward.input(0)))),
        changing_type(length.attrs("Tout in float32 | float64 = float32"))
            .gradient(0, |forward, grad| math::divide_no_nan(lift(grad) * forward.input(0), lift(forward.output(0)))),
        elementwise("Conj", "(input: T) -> (output: T)", each!(complex => |z| z.conj()))
            .gradient(0, |_, grad| math::conj(grad)),
    ]
}
