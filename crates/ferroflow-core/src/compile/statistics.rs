//! Means and softmaxes that are spelled as sums and quotients, as JAX writes them.

use std::sync::LazyLock;

use ferroflow_ir::Size;

use super::analysis::Analysis;
use super::pattern::{Pattern, any, call, reshaped, scalar};
use super::rewriter::Rewriter;
use crate::graph::{Edge, Node};
use crate::{Result, Tensor, op};

/// A reduction of `x` over its last axis alone.
fn over_rows(name: &'static str, x: &Pattern) -> Pattern {
    call(name, [x]).when(|old, reduced| {
        let node = old.node(reduced.node);
        let rank = old.sizes(node.inputs[0]).len() as i64;
        old.ints(node.inputs[1]).is_some_and(|axes| matches!(axes[..], [axis] if axis == -1 || axis == rank - 1))
    })
}

/// A statistic that may have been given its axis back.
fn realigned(statistic: Pattern) -> Pattern {
    call("ExpandDims", [&statistic]) | reshaped(statistic)
}

static MEAN: LazyLock<Pattern> = LazyLock::new(|| realigned(over_rows("Sum", &any("x"))) / scalar("count"));

static SOFTMAX: LazyLock<Pattern> = LazyLock::new(|| {
    let x = &any("x");
    let greatest = &realigned(over_rows("Max", x));
    let lowest = scalar("lowest").when(|old, lowest| old.scalar(lowest) == Some(f32::NEG_INFINITY));
    let peak = realigned(call("Maximum", [&lowest, greatest])) | greatest;
    let exponentials = &call("Exp", [&(x - peak.named("peak"))]).named("exponentials");
    exponentials / realigned(over_rows("Sum", exponentials)).named("total")
});

/// Whether `statistic` has one value for each row of `x`, in a shape that broadcasts along the rows.
fn is_column(old: &Analysis, statistic: Edge, x: Edge) -> bool {
    old.sizes(x).split_last().is_some_and(|(_, rows)| old.sizes(statistic) == [rows, &[Size::ONE]].concat())
}

/// What stands for a division, if it ends a mean or a softmax.
pub(super) fn quotient(rewriter: &Rewriter, index: usize, _: &Node) -> Option<Result<Tensor>> {
    let (old, root) = (rewriter.old, Edge::first(index));
    if let Some(found) = SOFTMAX.find(old, root) {
        let x = found["x"];
        let is_by_row = is_column(old, found["peak"], x) && is_column(old, found["total"], x);
        return is_by_row.then(|| op("Softmax").input(rewriter.value(x)).output());
    }
    let found = MEAN.find(old, root)?;
    let width = old.sizes(found["x"]).last()?.fixed()?;
    let mean = || op("Mean").input(rewriter.value(found["x"])).input(-1).attr("keep_dims", true).output();
    (old.scalar(found["count"]) == Some(width as f32)).then(mean)
}
