//! Recognising GELU, which TensorFlow has written with `erf` and with `erfc`.

use std::f32::consts::FRAC_1_SQRT_2;

use super::lower::either;
use super::rewriter::Rewriter;
use crate::graph::analysis::Analysis;
use crate::graph::{Edge, Node};
use crate::{DType, Result, Tensor, op};

/// What an edge is a constant multiple of, and by how much.
fn multiple(old: &Analysis, edge: Edge) -> (Edge, f32) {
    let once = |&(edge, scale): &(Edge, f32)| {
        let node = old.private(edge, &["Mul", "RealDiv", "Neg"])?;
        match node.op.name() {
            "Mul" => either(node, |x, factor| Some((x, scale * old.scalar(factor)?))),
            "RealDiv" => Some((node.inputs[0], scale / old.scalar(node.inputs[1])?)),
            _ => Some((node.inputs[0], -scale)),
        }
    };
    std::iter::successors(Some((edge, 1.)), once).take(3).last().unwrap_or((edge, 1.))
}

/// The `x` of an edge that is `erfc(-x / √2)` or `1 + erf(x / √2)`.
fn doubled_distribution(old: &Analysis, edge: Edge) -> Option<Edge> {
    let argument = |edge, function, wanted: f32| {
        let (x, scale) = multiple(old, old.private(edge, &[function])?.inputs[0]);
        ((scale - wanted).abs() < 2e-7).then_some(x)
    };
    argument(edge, "Erfc", -FRAC_1_SQRT_2).or_else(|| {
        either(old.private(edge, &["AddV2", "Add"])?, |erf, one| {
            argument(erf, "Erf", FRAC_1_SQRT_2).filter(|_| old.scalar(one) == Some(1.))
        })
    })
}

pub(super) fn fuse(rewriter: &Rewriter, _: usize, node: &Node) -> Option<Result<Tensor>> {
    let (old, result) = (rewriter.old, &node.outputs[0]);
    let x = either(node, |left, right| {
        let ((x, first), (distribution, second)) = (multiple(old, left), multiple(old, right));
        (doubled_distribution(old, distribution)? == x && first * second == 0.5).then_some(x)
    })?;
    (result.dtype == DType::Float32 && old.dims(x) == result.shape.raw())
        .then(|| op("FusedGelu").input(rewriter.value(x)).output())
}
