//! Scaled dot-product attention.

/// Weighs values by the softmax of their keys' scores against each query.
///
/// The operands are a query `[batch, queries, heads, key_width]`, a key `[batch, keys, groups, key_width]` and a value
/// `[batch, keys, groups, value_width]`. Query head `h` reads key head `h / (heads / groups)`. A score is
/// `scale * query · key + bias`, and a mask may hide it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// What the dot products are multiplied by.
    pub scale: f32,
    /// Whether a query's later keys are hidden from it.
    pub causal: bool,
    /// What replaces a hidden score. A query from which all is hidden therefore weighs all keys alike.
    pub masked_score: f32,
    /// Whether the weights of hidden keys are set to zero after the softmax.
    pub zeroes_masked: bool,
    /// The share of the weights that are dropped. The rest are scaled up to keep the mean.
    pub dropout: f32,
}

/// Which weights dropout keeps. It is a hash of a query's random seed and the key's position, so the gradient can draw the
/// same choices again, and nothing as large as the weights is stored.
pub mod dropout {
    /// What a key's position is multiplied by, before it is added to the seed.
    pub const KEY_STEP: u32 = 0x9E37_79B9;

    /// The shift and the factor of each round of `word = (word ^ word >> shift) * factor`.
    pub const ROUNDS: [(u32, u32); 2] = [(16, 0x21F0_AAAD), (15, 0x735A_2D97)];

    /// The least hash with which a weight is kept.
    pub fn threshold(rate: f32) -> u32 {
        (f64::from(rate) * 2f64.powi(32)) as u32
    }
}
