//! Arithmetic on int8 tensors, each of which stands for real numbers on a [`Grid`].
//!
//! Sums of products are exact in 32 bits, and are rounded once, so every CPU gives the same bytes. Weights are read where
//! they lie: a task rearranges the few columns that it is about to use, and no second copy of a model is kept.

mod band;
mod depthwise;
mod dot;
mod dynamic;
mod elementwise;
mod few_rows;
mod pack;
mod pool;
mod product;
#[cfg(test)]
mod tests;
mod tile;

pub use ferroflow_ir::quantized::Rounding;

pub use self::band::suits;
pub use self::depthwise::depthwise;
pub use self::dynamic::{convolve_dynamic, round_rows};
pub use self::elementwise::{Arithmetic, Operand, Residual, combine, dequantize, look_up, quantize};
pub use self::pool::{average_pool, max_pool};
pub use self::product::{convolve, pointwise};
pub use crate::simd::narrow::Saturation;

/// The byte `q` stands for `scale * (q - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    /// The distance between neighbours.
    pub scale: f32,
    /// The byte that stands for zero.
    pub zero_point: i8,
}

impl Grid {
    /// Each byte stands for itself.
    pub const INTEGERS: Self = Self { scale: 1., zero_point: 0 };
}

/// NHWC images, or the rows of a matrix.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The bytes.
    pub values: &'a [i8],
    /// One for all, or for a result in [`Output::Float32`], one for each image.
    pub grids: &'a [Grid],
}

/// The weights of a product or a convolution.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    /// The bytes, with a convolution's terms in the order of its rows, columns and input channels.
    pub values: &'a [u8],
    /// Whether the terms of each output channel lie together, rather than the channels of each term.
    pub is_transposed: bool,
    /// Whether the bytes are uint8.
    pub is_unsigned: bool,
    /// What is subtracted from each. It is a value of their type.
    pub zero_point: i32,
}

impl<'a> Filter<'a> {
    /// int8 weights that stand for themselves.
    pub fn signed(values: &'a [u8], is_transposed: bool) -> Self {
        Self { values, is_transposed, is_unsigned: false, zero_point: 0 }
    }

    /// The bits to flip in a word so that its bytes are int8, and the zero point after that.
    fn as_signed(&self) -> (i32, i32) {
        if self.is_unsigned { (i32::from_ne_bytes([0x80; 4]), self.zero_point - 128) } else { (0, self.zero_point) }
    }
}

/// How sums become bytes again: `saturation((sum + bias) * multiplier)`.
#[derive(Clone, Copy)]
pub struct Requantization<'a> {
    /// One for each output channel.
    pub bias: &'a [i32],
    /// One for each output channel.
    pub multipliers: &'a [f32],
    /// The output's zero point, and its activation as bounds.
    pub saturation: Saturation,
}

/// Where the sums of products go. The zero points have been taken from both factors.
pub enum Output<'a> {
    /// As they are.
    Int32(&'a mut [i32]),
    /// Times the input's scale, and a scale for each output channel.
    Float32(&'a mut [f32], &'a [f32]),
    /// Onto the next grid.
    Int8(&'a mut [i8], Requantization<'a>),
    /// Likewise, and then added to a residual while they are in the cache.
    Summed(&'a mut [i8], Requantization<'a>, Residual<'a>),
}
