//! Activations that TensorFlow spells in several ops.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use ferroflow_ir::Unary;

use super::{Fusion, require_private};
use crate::compile::elementwise::emit_unary;
use crate::compile::pattern::{Match, Pattern, any, call, scaled};
use crate::compile::report::{Attempt, require};
use crate::compile::rewriter::Rewriter;
use crate::{Tensor, op};

pub(super) fn fusions() -> Vec<Fusion> {
    let x = &any("x");
    let times = |factor: f32, inner: &Pattern| scaled("argument", inner).with_factor("argument", factor);
    // `x * gate * factor`, wherever the constants stand.
    let gated =
        |gate: Pattern, factor: f32| scaled("all", scaled("all", x) * scaled("all", gate)).with_factor("all", factor);

    let doubled_normal = call("Erfc", [&times(-FRAC_1_SQRT_2, x)]) | (call("Erf", [&times(FRAC_1_SQRT_2, x)]) + 1.);
    let gelu = gated(doubled_normal, 0.5);

    let square = call("Square", [x]);
    let small = |power: Pattern| scaled("cubic", power).with_factor("cubic", 0.044715);
    let cubic = (x + small(&square * x)) | ((small(square) + 1.) * scaled("argument", x));
    let gelu_tanh = gated(call("Tanh", [&times(FRAC_2_SQRT_PI * FRAC_1_SQRT_2, &cubic)]) + 1., 0.5);

    vec![
        Fusion { pattern: gelu, rewrite: |rewriter, found| activation(rewriter, found, Unary::Gelu) },
        Fusion { pattern: gelu_tanh, rewrite: |rewriter, found| activation(rewriter, found, Unary::GeluTanh) },
        Fusion {
            pattern: x * call("Sigmoid", [x]),
            rewrite: |rewriter, found| activation(rewriter, found, Unary::Swish),
        },
        Fusion {
            pattern: gated(call("Relu6", [&(x + 3.)]), 1. / 6.),
            rewrite: |rewriter, found| activation(rewriter, found, Unary::HardSwish),
        },
    ]
}

fn activation(rewriter: &mut Rewriter, found: &Match, function: Unary) -> Attempt<Tensor> {
    let (old, x) = (rewriter.old, found["x"]);
    require_private(old, found, None)?;
    require(old.count(x) == old.count(found.root), "its input is broadcast")?;
    Ok(match function {
        Unary::Gelu => op("FusedGelu").input(rewriter.value(x)).output()?,
        _ => emit_unary(rewriter, found.root.node, function, x)?,
    })
}
