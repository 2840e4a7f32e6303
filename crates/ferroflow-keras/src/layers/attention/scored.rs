//! Attention with one head and no projections.

use super::{causal_mask, intersection, query_value_key, with_scores};
use crate::layers::activation::{MaskRule, masked_softmax};
use crate::layers::noise::{check_rate, dropout};
use crate::layers::prelude::*;

named_enum! {
    /// How [`Attention`] scores a query against a key.
    ScoreMode "score_mode" {
        /// By their dot product.
        Dot = "dot",
        /// By the summed hyperbolic tangent of their sum.
        Concat = "concat",
    }
}

configurable! {
    /// Luong's attention over `[query, value]` or `[query, value, key]`. A [`Call`](crate::Call) can give `use_causal_mask` and
    /// `return_attention_scores`.
    Attention {
        new()
        options {
            /// Whether the scores have a learned scale.
            use_scale: bool = false,
            /// By default the dot product.
            score_mode: ScoreMode as into = ScoreMode::Dot,
            /// The dropout rate of the attention weights.
            dropout: f64 = 0.0,
            /// A seed for the dropout.
            seed: u64 as some = None,
        }
        state { scale: Option<Variable>, concat_score_weight: Option<Variable>, }
    }

    /// Bahdanau's attention, which is called as [`Attention`] is.
    AdditiveAttention {
        new()
        options {
            /// Whether each feature has a learned scale, as it does by default.
            use_scale: bool = true,
            /// The dropout rate of the attention weights.
            dropout: f64 = 0.0,
            /// A seed for the dropout.
            seed: u64 as some = None,
        }
        state { scale: Option<Variable>, }
    }
}

/// The values weighted by the softmax of `scores`.
fn attend(inputs: &Tensors, scores: Tensor, rate: f64, seed: Option<u64>, context: &CallContext) -> Result<Tensors> {
    let [query, value, _] = query_value_key(inputs)?;
    let visible =
        [mask_of(value).map(|mask| tf::expand_dims(mask, -2)), causal_mask(query, value, context).transpose()];
    // Under the query's own mask, a step with nothing to attend to gives zeros anyway.
    let is_hidden = query.id() == value.id() && context.value("return_attention_scores")? != Some(true);
    let rule = MaskRule {
        lowers_scores: context.training() && context.has(Quirk::AttentionLowersMaskedScores),
        zeroes_weights: mask_of(value).is_some() && !is_hidden && context.has(Quirk::AttentionZeroesMaskedWeights),
    };
    let weights = masked_softmax(&scores, &(-1).into(), intersection(visible)?.as_ref(), rule)?;
    let weights = dropout(&weights, if context.training() { rate } else { 0.0 }, None, seed)?;
    let keep = |output, mask| tf::where_(tf::expand_dims(mask, -1), output, 0);
    let output = mask_of(query).into_iter().try_fold(weights.matmul(value)?, keep)?;
    with_scores(with_mask(&output, mask_of(query))?, weights, context)
}

/// The sum of every query with every key.
fn pair_sums(inputs: &Tensors) -> Result<Tensor> {
    let [query, _, key] = query_value_key(inputs)?;
    tf::add(tf::expand_dims(query, -2), tf::expand_dims(key, -3))
}

impl Layer for Attention {
    configured!();
    ragged_rule!(Attending);
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let scalar = |name, is_used: bool| is_used.then(|| context.add_weight(name, (), "ones")).transpose();
        self.scale = scalar("scale", self.use_scale)?;
        self.concat_score_weight = scalar("concat_score_weight", self.score_mode == ScoreMode::Concat)?;
        check_rate(self.dropout)
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let [query, _, key] = query_value_key(inputs)?;
        let scaled = |x| self.scale.iter().fold(x, tf::multiply);
        let scores = match &self.concat_score_weight {
            Some(weight) => tf::multiply(weight, tf::reduce_sum(tf::tanh(scaled(pair_sums(inputs))), -1)),
            None => scaled(tf::matmul(query, key, tf::linalg::MatMul::new().transpose_b(true))),
        };
        attend(inputs, scores?, self.dropout, self.seed, context)
    }
}

impl Layer for AdditiveAttention {
    configured!();
    ragged_rule!(Attending);
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let features = query_value_key(context.inputs())?[0].shape().dim(-1)?;
        self.scale = self.use_scale.then(|| context.add_weight("scale", [features], ())).transpose()?;
        check_rate(self.dropout)
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let scores = tf::reduce_sum(self.scale.iter().fold(tf::tanh(pair_sums(inputs)), tf::multiply), -1)?;
        attend(inputs, scores, self.dropout, self.seed, context)
    }
}
