//! One head's keys and values.

use super::{Attending, Sizes};
use crate::scratch::Scratch;
use crate::small_product::{Left, Right};

/// Rows that lie this many elements apart share few sets of the cache, and each take a page or much of one.
const FAR_APART: usize = 256;

/// The rows of one head of `[batch, keys, groups, len]`.
pub struct Rows<'a> {
    values: &'a [f32],
    stride: usize,
    /// The rows side by side, where that repays the copy.
    dense: Option<Scratch<f32>>,
}

impl<'a> Rows<'a> {
    fn new(sizes: &Sizes, array: &'a [f32], len: usize, key_head: usize) -> Self {
        let Sizes { keys, groups, .. } = *sizes;
        let (values, stride) = (&array[(key_head / groups * keys * groups + key_head % groups) * len..], groups * len);
        if groups == 1 || stride < FAR_APART || sizes.tiles_in_group() == 1 {
            return Self { values, stride, dense: None };
        }
        let mut dense = Scratch::new(keys * len);
        dense.chunks_exact_mut(len).zip(values.chunks(stride)).for_each(|(to, from)| to.copy_from_slice(&from[..len]));
        Self { values, stride: len, dense: Some(dense) }
    }

    /// The array from the start of a key's row on.
    #[inline(always)]
    pub fn starting_at(&self, key: usize) -> &[f32] {
        &self.dense.as_deref().unwrap_or(self.values)[key * self.stride..]
    }

    /// The matrix with a row for each key from `first` on.
    #[inline(always)]
    pub fn matrix(&self, first: usize) -> Left<'_> {
        Left::rows(self.starting_at(first), self.stride)
    }

    /// [`matrix`](Self::matrix), as a right operand.
    #[inline(always)]
    pub fn right(&self, first: usize) -> Right<'_> {
        Right::rows(self.starting_at(first), self.stride)
    }

    /// The matrix with a column for each key from `first` on.
    #[inline(always)]
    pub fn transposed(&self, first: usize) -> Left<'_> {
        Left::transposed(self.starting_at(first), self.stride)
    }
}

/// One head's keys and values.
pub struct Head<'a> {
    // Scratch goes back in the opposite order to that in which it was taken.
    pub values: Rows<'a>,
    pub keys: Rows<'a>,
}

impl<'a> Head<'a> {
    /// `key_head` counts samples and groups.
    pub fn new(call: &Attending<'a>, key_head: usize) -> Self {
        let keys = Rows::new(&call.sizes, call.key, call.sizes.key_width, key_head);
        Self { values: Rows::new(&call.sizes, call.value, call.sizes.value_width, key_head), keys }
    }
}
