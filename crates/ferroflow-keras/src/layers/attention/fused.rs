//! Attention as one op, for calls that do not ask for its weights.

use ferroflow_core::random;

use super::{causal_mask, intersection};
use crate::layers::activation::{MaskRule, very_negative};
use crate::layers::prelude::*;

/// How a layer with heads weighs its values.
pub(super) struct Weighing<'a> {
    /// Which queries may see which keys, apart from causality.
    pub mask: Option<&'a Tensor>,
    pub rule: MaskRule,
    /// The width of a head's queries and keys.
    pub key_width: usize,
    pub dropout: f64,
    pub seed: Option<u64>,
}

impl Weighing<'_> {
    /// Whether the op can stand for the layer's call on this query.
    pub(super) fn can_fuse(&self, query: &Tensor, context: &CallContext) -> Result<bool> {
        // The op's scale has single precision.
        let suits_dtype = query.dtype().is_floating() && query.dtype() != DType::Float64;
        let suits_mask = self.mask.is_none_or(|mask| mask.rank().is_some_and(|rank| rank <= 4));
        let wants_weights = context.value("return_attention_scores")? == Some(true);
        Ok(suits_dtype && suits_mask && query.rank() == Some(3) && !wants_weights)
    }

    /// Each head's weighted values, from the projected `[batch, steps, heads, width]` query, key and value.
    pub(super) fn fused(&self, [query, key, value]: [Tensor; 3], context: &CallContext) -> Result<Tensor> {
        let (dtype, lowest) = (query.dtype(), very_negative(query.dtype()));
        let mut mask = self.mask.map(with_four_axes).transpose()?;
        let mut is_causal = context.value("use_causal_mask")?.unwrap_or(false);
        let mut bias = None;
        if self.rule.lowers_scores
            && !self.rule.zeroes_weights
            && let Some(pairs) = mask.take()
        {
            let hiding = intersection([Some(Ok(pairs)), causal_mask(&query, &key, context).transpose()])?;
            bias = hiding.map(|mask| tf::where_(mask, tf::zeros((), dtype), lowest)).transpose()?;
            is_causal = false;
        }
        let rate = if context.training() { self.dropout as f32 } else { 0.0 };
        let seeds = (rate > 0.0).then(|| self.draw_seeds(&query));

        let call = op("FusedAttention")
            .inputs([query, key, value])
            .input(or_empty(mask.as_ref(), DType::Bool))
            .input(or_empty(bias.as_ref(), dtype))
            .inputs(seeds)
            .attr("scale", (self.key_width as f64).powf(-0.5))
            .attr("causal", is_causal)
            .attr("masked_score", lowest)
            .attr("zeroes_masked", self.rule.zeroes_weights)
            .attr("dropout", rate);
        Ok(call.outputs()?[0].clone())
    }

    /// A random word for each query of each head.
    fn draw_seeds(&self, query: &Tensor) -> Result<Tensor> {
        let shape = tf::stack([0, 2, 1].map(|axis| size_of(query, axis)), 0)?;
        let words = random::Uniform::new().dtype(DType::Int32).maxval(i32::MAX);
        random::uniform(shape, self.seed.into_iter().fold(words, random::Uniform::seed))
    }
}

/// A mask that lines up with `[batch, heads, queries, keys]`. One of three axes lacks the heads.
fn with_four_axes(mask: &Tensor) -> Result<Tensor> {
    match rank_of(mask.shape())? {
        3 => tf::expand_dims(mask, 1),
        rank => (rank..4).try_fold(mask.clone(), |mask, _| tf::expand_dims(mask, 0)),
    }
}
