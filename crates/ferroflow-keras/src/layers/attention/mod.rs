//! Attention layers, and the masks that they share.

mod fused;
mod grouped_query;
mod multi_head;
mod projecting;
mod scored;

pub use grouped_query::{GroupQueryAttention, GroupedQueryAttention};
pub use multi_head::MultiHeadAttention;
pub use scored::{AdditiveAttention, Attention, ScoreMode};

use super::prelude::*;

impl AnyLayer {
    /// Whether it is an attention with projections, of which its config says nothing.
    pub(crate) fn is_attention(&self) -> bool {
        self.get::<MultiHeadAttention>().is_some() || self.get::<GroupQueryAttention>().is_some()
    }
}

fn query_value_key<T>(inputs: &[T]) -> Result<[&T; 3]> {
    match inputs {
        [query, value] => Ok([query, value, value]),
        [query, value, key] => Ok([query, value, key]),
        _ => bail!("expected the inputs [query, value] or [query, value, key], but got {}", inputs.len()),
    }
}

/// A `[1, queries, values]` mask that hides later steps, if the call asks for one.
fn causal_mask(query: &Tensor, value: &Tensor, context: &CallContext) -> Result<Option<Tensor>> {
    let steps = |x| tf::range(size_of(x, 1)?);
    let mask = || tf::greater_equal(tf::reshape(steps(query), [1, -1, 1]), steps(value));
    context.value("use_causal_mask")?.unwrap_or(false).then(mask).transpose()
}

fn intersection(masks: impl IntoIterator<Item = Option<Result<Tensor>>>) -> Result<Option<Tensor>> {
    masks.into_iter().flatten().reduce(tf::logical_and).transpose()
}

fn with_scores(output: Tensor, scores: Tensor, context: &CallContext) -> Result<Tensors> {
    Ok(if context.value("return_attention_scores")?.unwrap_or(false) { [output, scores].into() } else { output.into() })
}
