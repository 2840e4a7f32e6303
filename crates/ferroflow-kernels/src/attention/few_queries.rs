//! The forward pass for so few queries that they would leave a tile's vectors almost empty, as when a text is generated.
//!
//! Here a vector runs along a head's width, and a softmax along its keys. The time goes on reading the keys and values.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::tile::weight;
use super::{Attending, Head, Sizes, Tile};
use crate::reduce::Reduction;
use crate::scratch::Scratch;
use crate::shared::Shared;
use crate::simd::prefetch_all;
use crate::simd::vector::{lanes, load, map, splat};
use crate::small_product::{Left, SmallProduct};

/// How many keys ahead their rows are fetched. A head's rows lie too far apart for the processor to foresee them.
const AHEAD: usize = 8;

impl Attending<'_> {
    /// Whether [`forward_by_rows`](Self::forward_by_rows) takes the call, and is the faster way.
    #[inline(always)]
    pub(super) fn has_few_queries<S: Simd>(&self, _: S) -> bool {
        let is_few = self.sizes.queries * self.sizes.heads_in_group() <= lanes::<S>() / 4;
        is_few && self.seeds.is_none() && self.sizes.value_width.is_multiple_of(lanes::<S>())
    }

    /// # Safety
    /// Nothing else may use the tile's part of `output` and `statistics` meanwhile.
    #[inline(always)]
    pub(super) unsafe fn forward_by_rows<S: Simd>(&self, simd: S, tile: &Tile, output: &Shared, statistics: &Shared) {
        let Sizes { keys, value_width, .. } = self.sizes;
        let mut scratch = Scratch::new(tile.columns * (keys + value_width));
        let (outputs, scores) = scratch.split_at_mut(tile.columns * value_width);
        let mut weighed = self.shown_keys(tile);
        self.score_rows(simd, tile, weighed.clone(), scores);

        for (column, weights) in scores.chunks_exact_mut(keys).enumerate() {
            let greatest = Reduction::Max.run(simd, weights).max(f32::MIN);
            map!(simd, score in &mut *weights, weight::<S>(score - greatest));
            let sum = Reduction::Sum.run(simd, weights);
            let share = sum.recip();
            map!(simd, term in &mut *weights, term * share);
            if self.settings.zeroes_masked {
                self.fill_hidden_keys(tile, column, weights, 0.);
            } else if self.weighs_hidden_keys(&[greatest]) {
                weighed = 0..keys;
            }
            for (place, value) in tile.statistics_places(&self.sizes, column).into_iter().zip([greatest, sum]) {
                // SAFETY: the caller vouches for the tile's statistics.
                let statistic = unsafe { statistics.piece_mut(place, 1) };
                statistic[0] = value;
            }
        }

        let (left, right) = (Left::rows(&scores[weighed.start..], keys), tile.head.values.right(weighed.start));
        let weighted = SmallProduct { left, right, rows: tile.columns, columns: value_width, terms: weighed.len() };
        weighted.write(simd, outputs, value_width);
        for (row, start) in outputs.chunks_exact(value_width).zip(tile.starts(&self.sizes, value_width)) {
            // SAFETY: the caller vouches for the tile's outputs.
            unsafe { output.piece_mut(start, value_width) }.copy_from_slice(row);
        }
    }

    /// Writes a row of scores for each of the tile's queries.
    #[inline(always)]
    fn score_rows<S: Simd>(&self, simd: S, tile: &Tile, shown: Range<usize>, scores: &mut [f32]) {
        let Sizes { keys, key_width, value_width, .. } = self.sizes;
        let Head { keys: key_rows, values: value_rows } = tile.head;
        let starts = tile.starts(&self.sizes, key_width);
        for key in shown.clone() {
            prefetch_all(&key_rows.starting_at((key + AHEAD).min(keys - 1))[..key_width]);
            prefetch_all(&value_rows.starting_at(key)[..value_width]);
            let row = &key_rows.starting_at(key)[..key_width];
            for (column, &start) in starts[..tile.columns].iter().enumerate() {
                scores[column * keys + key] = dot(simd, &self.query[start..][..key_width], row) * self.settings.scale;
            }
        }
        for (column, scores) in scores.chunks_exact_mut(keys).enumerate() {
            if let Some(bias) = &self.bias {
                let terms = bias.of_column(tile, column, shown.clone()).iter().cycle();
                scores[shown.clone()].iter_mut().zip(terms).for_each(|(score, term)| *score += term);
            }
            self.fill_hidden_keys(tile, column, scores, self.settings.masked_score);
        }
    }

    /// Sets a query's entries for the keys that are hidden from it.
    #[inline(always)]
    fn fill_hidden_keys(&self, tile: &Tile, column: usize, row: &mut [f32], value: f32) {
        match self.mask.map(|mask| mask.of_column(tile, column, 0..row.len())) {
            None => {}
            Some([0]) => row.fill(value),
            Some(flags) => {
                row.iter_mut().zip(flags).for_each(|(entry, &flag)| *entry = if flag == 0 { value } else { *entry });
            }
        }
        if self.settings.causal {
            row.get_mut(tile.queries[column] + 1..).unwrap_or_default().fill(value);
        }
    }
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sum = splat(simd, 0.);
    for (a, b) in a.chunks(lanes::<S>()).zip(b.chunks(lanes::<S>())) {
        sum = load(simd, a).mul_add(load(simd, b), sum);
    }
    sum.reduce_sum()
}
