//! Attention and its gradient, in memory that is linear in the length.
//!
//! The scores are never stored whole. A tile of queries meets the keys one block at a time, and keeps a running
//! maximum and sum for each softmax, as in FlashAttention (Dao et al., 2022). The gradient computes the scores again.
//!
//! A block of scores has a row for each key and a column for each query. Each softmax then runs down one lane of the
//! vectors, and the products read the keys and values where they lie.

mod backward;
mod few_queries;
mod forward;
mod head;
mod masks;
#[cfg(test)]
mod tests;
mod tile;

use ferroflow_ir::attention::Attention;

pub use self::backward::Gradients;
use self::head::Head;
pub use self::masks::Broadcast;
use self::tile::{COLUMNS, Tile};

/// The sizes of the operands.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The count of samples.
    pub batch: usize,
    /// The queries of a sample.
    pub queries: usize,
    /// The keys of a sample, and its values.
    pub keys: usize,
    /// The heads of the queries.
    pub heads: usize,
    /// The heads of the keys and values, each of which serves as many of the queries'.
    pub groups: usize,
    /// The width of a query and of a key.
    pub key_width: usize,
    /// The width of a value and of an output.
    pub value_width: usize,
}

/// One call of an [`Attention`]. No size is zero.
#[derive(Clone, Copy)]
pub struct Attending<'a> {
    /// What is computed.
    pub settings: Attention,
    /// The sizes.
    pub sizes: Sizes,
    /// `[batch, queries, heads, key_width]`.
    pub query: &'a [f32],
    /// `[batch, keys, groups, key_width]`.
    pub key: &'a [f32],
    /// `[batch, keys, groups, value_width]`.
    pub value: &'a [f32],
    /// Zero where a key is hidden from a query.
    pub mask: Option<Broadcast<'a, u8>>,
    /// What is added to the scores.
    pub bias: Option<Broadcast<'a, f32>>,
    /// `[batch, heads, queries]` random words, if there is dropout.
    pub seeds: Option<&'a [u32]>,
}

impl Sizes {
    fn heads_in_group(&self) -> usize {
        self.heads / self.groups
    }

    /// How many tiles share one head of keys.
    fn tiles_in_group(&self) -> usize {
        (self.queries * self.heads_in_group()).div_ceil(COLUMNS)
    }

    /// About how long the forward pass takes.
    fn cycles(&self) -> usize {
        let scores = (self.batch * self.heads * self.queries.max(8)).saturating_mul(self.keys);
        scores.saturating_mul(self.key_width + self.value_width + 16) / 32
    }
}
