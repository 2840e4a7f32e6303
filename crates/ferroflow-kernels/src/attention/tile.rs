//! What both passes do with a tile of queries: find their keys, and score them.

use std::f32::consts::{LN_2, LOG2_E};
use std::ops::Range;

use fearless_simd::prelude::*;
use ferroflow_ir::attention::dropout;

use super::{Attending, Head, Sizes};
use crate::math::functions::exp2;
use crate::shared::Shared;
use crate::simd::transpose::{columns_to_rows, rows_to_columns};
use crate::simd::vector::{Vector, lanes, load, map, splat, store};
use crate::small_product::{Left, Right, SmallProduct};

/// The most queries in a tile.
pub const COLUMNS: usize = 64;
/// The most keys in a block. Its scores then stay in the first-level cache, beside the queries and outputs.
pub const KEYS: usize = 64;
/// A weight below two to this power counts as zero, which keeps slow denormal numbers out of the products.
const LEAST_EXPONENT: f32 = -100.;

/// `exp(x)`, for `x` that is not positive.
#[inline(always)]
pub fn weight<S: Simd>(x: Vector<S>) -> Vector<S> {
    let exponent = x * LOG2_E;
    exponent.simd_lt(LEAST_EXPONENT).select(splat(x.token(), 0.), exp2::<S>(exponent))
}

/// Cuts ranges of keys into blocks.
pub fn blocks(keys: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    keys.clone().step_by(KEYS).map(move |start| start..keys.end.min(start + KEYS))
}

/// Some queries that read the same head of keys. The heads of a group lie side by side, so that even one query fills
/// several columns.
pub struct Tile<'a> {
    pub head: &'a Head<'a>,
    pub sample: usize,
    /// How many columns hold a query.
    pub columns: usize,
    /// The columns in whole vectors, which is the length of a block's rows.
    pub width: usize,
    /// Each column's position in the sequence, in rising order.
    pub queries: [usize; COLUMNS],
    /// Each column's head.
    pub heads: [usize; COLUMNS],
    /// Each column's seed for the dropout.
    seeds: [u32; COLUMNS],
}

impl<'h> Tile<'h> {
    /// The `index`th tile of a head of keys. `key_head` counts samples and groups.
    pub fn new(call: &Attending, head: &'h Head<'h>, key_head: usize, index: usize, lanes: usize) -> Self {
        let Sizes { queries, heads, groups, .. } = call.sizes;
        let (in_group, first) = (call.sizes.heads_in_group(), index * COLUMNS);
        let columns = COLUMNS.min(queries * in_group - first);
        let mut tile = Self {
            head,
            sample: key_head / groups,
            columns,
            width: columns.next_multiple_of(lanes),
            queries: [0; COLUMNS],
            heads: [0; COLUMNS],
            seeds: [0; COLUMNS],
        };
        let (mut query, mut member) = (first / in_group, first % in_group);
        for column in 0..columns {
            let head = key_head % groups * in_group + member;
            tile.queries[column] = query;
            tile.heads[column] = head;
            tile.seeds[column] = call.seeds.map_or(0, |seeds| seeds[(tile.sample * heads + head) * queries + query]);
            (query, member) = if member + 1 == in_group { (query + 1, 0) } else { (query, member + 1) };
        }
        tile
    }

    /// Where each column's row starts in an array of `[batch, queries, heads, len]`.
    #[inline(always)]
    pub fn starts(&self, sizes: &Sizes, len: usize) -> [usize; COLUMNS] {
        let first = self.sample * sizes.queries;
        std::array::from_fn(|column| ((first + self.queries[column]) * sizes.heads + self.heads[column]) * len)
    }

    /// Where a column's greatest score and its sum lie in the statistics.
    #[inline(always)]
    pub fn statistics_places(&self, sizes: &Sizes, column: usize) -> [usize; 2] {
        let greatest = (self.sample * sizes.heads + self.heads[column]) * 2 * sizes.queries + self.queries[column];
        [greatest, greatest + sizes.queries]
    }

    /// Reads `factor` times the tile's rows of `[batch, queries, heads, len]` into the columns of `block`.
    #[inline(always)]
    pub fn read<S: Simd>(&self, simd: S, sizes: &Sizes, array: &[f32], factor: f32, block: &mut [f32]) {
        let len = block.len() / self.width;
        rows_to_columns(simd, array, &self.starts(sizes, len)[..self.columns], len, factor, block, self.width);
    }

    /// The inverse of [`read`](Self::read).
    ///
    /// # Safety
    /// Nothing else may use the tile's rows of `array` meanwhile.
    #[inline(always)]
    pub unsafe fn write<S: Simd>(&self, simd: S, sizes: &Sizes, block: &[f32], array: &Shared) {
        let len = block.len() / self.width;
        let mut rows: [&mut [f32]; COLUMNS] = std::array::from_fn(|_| Default::default());
        for (row, &start) in rows.iter_mut().zip(&self.starts(sizes, len)[..self.columns]) {
            // SAFETY: the columns differ in query or head, and the caller vouches for other tasks.
            *row = unsafe { array.piece_mut(start, len) };
        }
        columns_to_rows(simd, block, self.width, &mut rows[..self.columns]);
    }

    /// The product of `left` and a block of the tile's columns.
    #[inline(always)]
    pub fn product<'a>(&self, left: Left<'a>, rows: usize, block: &'a [f32]) -> SmallProduct<'a> {
        let terms = block.len() / self.width;
        SmallProduct { left, right: Right::rows(block, self.width), rows, columns: self.width, terms }
    }

    /// `weights` of a key for the columns from `column` on, with zeros for those that dropout does not keep.
    #[inline(always)]
    pub fn drop_out<S: Simd>(&self, weights: Vector<S>, key: usize, column: usize, threshold: u32) -> Vector<S> {
        let simd = weights.token();
        let seeds = S::u32s::from_slice(simd, &self.seeds[column..][..lanes::<S>()]);
        let mut hash = seeds + (key as u32).wrapping_mul(dropout::KEY_STEP);
        for (shift, factor) in dropout::ROUNDS {
            hash = (hash ^ (hash >> shift)) * factor;
        }
        hash.simd_ge(threshold).select(weights, splat(simd, 0.))
    }
}

/// A block's scores, and the room to work them out.
pub struct Scores<'a> {
    pub values: &'a mut [f32],
    /// Zero where a key is hidden. It is written only where `masked` says.
    pub visible: &'a mut [f32],
    /// The elements among which are all that are hidden.
    pub masked: Range<usize>,
    /// Where a mask or a bias waits to be transposed.
    pub staging: &'a mut [f32],
}

impl Attending<'_> {
    /// A range of keys outside which all are hidden from all of a tile.
    pub(super) fn shown_keys(&self, tile: &Tile) -> Range<usize> {
        let keys = self.sizes.keys;
        let count = if self.settings.causal { keys.min(tile.queries[tile.columns - 1] + 1) } else { keys };
        self.mask.map_or(0..count, |mask| mask.shown_range(tile, count))
    }

    /// Whether a hidden key has any weight beside these greatest scores, as it has for a query that sees nothing.
    pub(super) fn weighs_hidden_keys(&self, greatest: &[f32]) -> bool {
        !greatest.iter().all(|greatest| self.settings.masked_score - greatest < LEAST_EXPONENT * LN_2)
    }

    /// What the weights that dropout keeps are multiplied by.
    pub(super) fn dropout_gain(&self) -> f32 {
        1. / (1. - self.settings.dropout)
    }

    /// Writes the scores of a block of keys against the scaled `queries`.
    #[inline(always)]
    pub(super) fn score<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        queries: &[f32],
        keys: Range<usize>,
        scores: &mut Scores,
    ) {
        let len = keys.len() * tile.width;
        let (values, visible) = (&mut scores.values[..len], &mut scores.visible[..len]);
        tile.product(tile.head.keys.matrix(keys.start), keys.len(), queries).write(simd, values, tile.width);
        if let Some(bias) = &self.bias {
            bias.write_block(simd, tile, keys.clone(), scores.staging, visible);
            let bias = &*visible;
            map!(simd, score in &mut *values, |bias| score + bias);
        }

        let mask = self.mask.as_ref().filter(|mask| !mask.shows_all(tile, keys.clone()));
        let first_later =
            if self.settings.causal { (tile.queries[0] + 1).clamp(keys.start, keys.end) } else { keys.end };
        let later = (first_later - keys.start) * tile.width..len;
        match mask {
            Some(mask) => mask.write_block(simd, tile, keys, scores.staging, visible),
            None => visible[later.clone()].fill(1.),
        }
        if !later.is_empty() {
            hide_later_keys(simd, tile, first_later, &mut visible[later.clone()]);
        }
        scores.masked = if mask.is_some() { 0..len } else { later };
        fill_hidden(simd, scores.visible, scores.masked.clone(), scores.values, self.settings.masked_score);
    }
}

/// Sets the `masked` elements of a block to `value` where they are not `visible`.
#[inline(always)]
pub fn fill_hidden<S: Simd>(simd: S, visible: &[f32], masked: Range<usize>, block: &mut [f32], value: f32) {
    let (visible, value) = (&visible[masked.clone()], splat(simd, value));
    map!(simd, shown in &mut block[masked], |visible| visible.simd_eq(0.).select(value, shown));
}

#[inline(always)]
fn hide_later_keys<S: Simd>(simd: S, tile: &Tile, first_key: usize, visible: &mut [f32]) {
    for column in (0..tile.width).step_by(lanes::<S>()) {
        // Counted from the first key, the positions that matter are small, and so exact as floats.
        let queries =
            Vector::<S>::from_fn(simd, |lane| (tile.queries[column + lane] as isize - first_key as isize) as f32);
        let mut key = splat(simd, 0.);
        for row in visible.chunks_exact_mut(tile.width) {
            let flags = &mut row[column..][..lanes::<S>()];
            store::<S>(queries.simd_ge(key).select(load(simd, flags), splat(simd, 0.)), flags);
            key += 1.;
        }
    }
}
