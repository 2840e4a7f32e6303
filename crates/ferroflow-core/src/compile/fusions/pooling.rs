//! Only maxima get a gradient, so those of a ReLU and a bias before a max pooling can be taken on the smaller, pooled tensor.

use super::Fusion;
use crate::compile::pattern::{Match, any, call};
use crate::compile::report::{Attempt, require};
use crate::compile::rewriter::Rewriter;
use crate::{Tensor, op};

pub(super) fn fusions() -> Vec<Fusion> {
    let activated = &any("activated");
    let pooled = call("MaxPool", [activated]).named("pooled");
    let unpooled = call("MaxPoolGrad", [activated, &pooled, &any("gradient")]).named("unpooled");
    let through_relu = call("ReluGrad", [&unpooled, activated]);
    vec![
        Fusion { pattern: call("BiasAddGrad", [&through_relu]), rewrite: bias_gradient },
        Fusion { pattern: through_relu, rewrite: relu_gradient },
    ]
}

fn pooled_gradient(rewriter: &Rewriter, found: &Match) -> Attempt<Tensor> {
    let [forward, backward] = ["pooled", "unpooled"].map(|name| &rewriter.old.node(found[name].node).op);
    let has_same_list = |name: &&str| forward.int_list(name) == backward.int_list(name);
    let has_same_text = |name: &&str| forward.text(name) == backward.text(name);
    let has_same_windows = ["ksize", "strides", "explicit_paddings"].iter().all(has_same_list)
        && ["padding", "data_format"].iter().all(has_same_text);
    require(has_same_windows, "the pooling and its gradient have different windows")?;
    Ok(op("ReluGrad").inputs(rewriter.values(&[found["gradient"], found["pooled"]])).output()?)
}

fn relu_gradient(rewriter: &mut Rewriter, found: &Match) -> Attempt<Tensor> {
    let call = op("MaxPoolGrad").inputs(rewriter.values(&[found["activated"], found["pooled"]]));
    Ok(call
        .input(pooled_gradient(rewriter, found)?)
        .attrs_of(&rewriter.old.node(found["unpooled"].node).op)
        .output()?)
}

fn bias_gradient(rewriter: &mut Rewriter, found: &Match) -> Attempt<Tensor> {
    let [bias, pool] = [found.root, found["unpooled"]].map(|edge| &rewriter.old.node(edge.node).op);
    require(bias.text("data_format") == pool.text("data_format"), "the channels are not on one axis")?;
    Ok(op("BiasAddGrad").input(pooled_gradient(rewriter, found)?).attrs_of(bias).output()?)
}
