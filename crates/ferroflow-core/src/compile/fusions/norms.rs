//! Layer norms and RMS norms over the last axis.

use ferroflow_ir::Size;

use super::{Fusion, require_private};
use crate::compile::analysis::Analysis;
use crate::compile::pattern::{Match, Pattern, any, call, reshaped, scalar};
use crate::compile::report::{Attempt, require};
use crate::compile::rewriter::Rewriter;
use crate::graph::Edge;
use crate::{IntoTensor, Tensor, op};

pub(super) fn fusions() -> Vec<Fusion> {
    vec![
        Fusion { pattern: layer_norm(), rewrite: |rewriter, found| norm(rewriter, found, "FusedLayerNorm") },
        Fusion { pattern: rms_norm(), rewrite: |rewriter, found| norm(rewriter, found, "FusedRMSNorm") },
    ]
}

fn layer_norm() -> Pattern {
    let (x, gamma, beta) = (&any("x"), &row("gamma"), &row("beta"));
    let mean = &row_mean(x).named("mean");
    let centered = &(x - mean);
    let variance = row_mean(&(call("SquaredDifference", [x, mean]) | call("Square", [centered])));
    let (deviation, inverse) = &deviation_and_inverse(variance | variance_from_squares(x, mean));
    let gain = &((inverse * gamma) | inverse).named("gain");

    let standardized = (centered * inverse) | (centered / deviation) | reshaped(batch_norm_of_rows(x));
    let scaled = (&standardized * gamma) | (centered * gain) | standardized;
    // As `tf.nn.batch_normalization` writes it.
    let shift = (beta - mean * gain) | (-mean * gain + beta) | (-mean * gain);
    (&scaled + beta) | (x * gain + shift) | scaled
}

fn rms_norm() -> Pattern {
    let (x, gamma) = (&any("x"), &row("gamma"));
    let (root, inverse) = &deviation_and_inverse(row_mean(&call("Square", [x])));
    let normalized = (x * inverse) | (x / root);
    (&normalized * gamma) | (x * (inverse * gamma)) | normalized
}

/// As JAX's libraries write it: the mean of the squares less the square of the mean, perhaps kept from going below zero.
fn variance_from_squares(x: &Pattern, mean: &Pattern) -> Pattern {
    let squares = reshaped(row_mean(&call("Square", [x])));
    let difference = &(squares - call("Square", [&reshaped(mean.clone())]));
    let zero = &Pattern::from(0.);
    let variance = reshaped(call("Maximum", [zero, difference]) | call("Maximum", [difference, zero]) | difference);
    variance.when(|old, variance| old.sizes(variance).last() == Some(&Size::ONE))
}

/// `sqrt(variance + epsilon)`, and one over that.
fn deviation_and_inverse(variance: Pattern) -> (Pattern, Pattern) {
    let padded = variance + scalar("epsilon");
    let deviation = call("Sqrt", [&padded]);
    let inverse = call("Rsqrt", [&padded]) | (Pattern::from(1.) / &deviation) | call("Reciprocal", [&deviation]);
    (deviation, inverse)
}

/// One value, or one for each place along a last axis.
fn row(name: &'static str) -> Pattern {
    any(name).when(|old, edge| old.sizes(edge).iter().rev().skip(1).all(|&size| size == Size::ONE))
}

fn row_mean(x: &Pattern) -> Pattern {
    call("Mean", [x]).when(|old, mean| {
        let (node, rank) = (old.node(mean.node), old.sizes(mean).len() as i64);
        let is_last_axis =
            old.ints(node.inputs[1]).is_some_and(|axes| matches!(axes[..], [axis] if axis == -1 || axis == rank - 1));
        node.op.flag("keep_dims") && is_last_axis
    })
}

/// Keras 2's way: a batch norm in training, of one image whose channels are the rows.
fn batch_norm_of_rows(x: &Pattern) -> Pattern {
    fn standardizes_rows(old: &Analysis, y: Edge) -> bool {
        let node = old.node(y.node);
        let is_plain = old.fill_value(node.inputs[1]) == Some(1.) && old.fill_value(node.inputs[2]) == Some(0.);
        let is_by_row = node.op.text("data_format") == "NCHW" && matches!(old.sizes(y), [Size::ONE, _, _, Size::ONE]);
        y.output == 0 && node.op.flag("is_training") && is_by_row && is_plain
    }
    call("FusedBatchNormV3", [x]).when(standardizes_rows).named("batch_norm")
}

fn norm(rewriter: &mut Rewriter, found: &Match, name: &str) -> Attempt<Tensor> {
    let (old, x) = (rewriter.old, found["x"]);
    require_private(old, found, None)?;
    let (width, epsilon) = match found.get("batch_norm") {
        Some(y) => (old.sizes(x)[2], old.node(y.node).op.float("epsilon")),
        None => (old.sizes(x).last().copied().unwrap_or(Size::ONE), old.scalar(found["epsilon"]).unwrap_or_default()),
    };
    let is_whole = old.count(x) == old.count(found.root) && old.sizes(found.root).last() == Some(&width);
    require(is_whole, "it is not over the last axis alone")?;
    let width = width.fixed().ok_or("the length of its rows changes between calls")?;

    let weights = |name: &str, default: f32| {
        let values = found.get(name).map_or_else(|| default.into_tensor(), |edge| Ok(rewriter.value(edge)));
        crate::broadcast_to(crate::reshape(values, [-1]), [width])
    };
    let beta = (name == "FusedLayerNorm").then(|| weights("beta", 0.));
    let rows = rewriter.reshape(rewriter.value(x), old.sizes(found.root));
    Ok(op(name).input(rows).input(weights("gamma", 1.)).inputs(beta).attr("epsilon", epsilon).run()?.remove(0))
}
