//! The forward pass.

use std::ops::Range;

use fearless_simd::prelude::*;
use ferroflow_ir::attention::dropout;

use super::tile::{KEYS, Scores, blocks, fill_hidden, weight};
use super::{Attending, COLUMNS, Head, Sizes, Tile};
use crate::parallel::{self, part};
use crate::scratch::{Scratch, carve};
use crate::shared::Shared;
use crate::simd::dispatch;
use crate::simd::vector::{Vector, lanes, lanes_of, load, map, splat, store};

/// A tile's softmaxes over the keys so far.
struct Running<'a> {
    /// The greatest score. It is never minus infinity, so that it can be subtracted from any score.
    greatest: [f32; COLUMNS],
    /// The sum of `exp(score - greatest)`.
    sums: [f32; COLUMNS],
    /// The values, weighted by the terms of that sum.
    outputs: &'a mut [f32],
    is_empty: bool,
}

impl Attending<'_> {
    /// Writes the `[batch, queries, heads, value_width]` output, and the `[batch, heads, 2, queries]` statistics: each
    /// softmax's greatest score, and its sum of `exp(score - greatest)`.
    pub fn forward(&self, output: &mut [f32], statistics: &mut [f32]) {
        let Sizes { batch, groups, key_width, value_width, .. } = self.sizes;
        let (output, statistics) = (Shared::new(output), Shared::new(statistics));
        let in_group = self.sizes.tiles_in_group();
        let tiles = batch * groups * in_group;
        let tasks = tiles.min(parallel::tasks_for(self.sizes.cycles()));
        parallel::for_each(tasks, &|task| {
            let mut scratch = Scratch::new((key_width + value_width + 3 * KEYS) * COLUMNS);
            let own = part(tiles, tasks, task);
            for key_head in own.start / in_group..own.end.div_ceil(in_group) {
                let (head, first) = (Head::new(self, key_head), key_head * in_group);
                for turn in own.start.max(first) - first..in_group.min(own.end - first) {
                    // Under causality later tiles cost more, so cheap and dear ones take turns.
                    let index = if turn % 2 == 0 { turn / 2 } else { in_group - 1 - turn / 2 };
                    dispatch!(simd => {
                        let tile = Tile::new(self, &head, key_head, index, lanes_of(simd));
                        // SAFETY: each tile is in one task, and has its own queries and heads.
                        unsafe {
                            if self.has_few_queries(simd) {
                                self.forward_by_rows(simd, &tile, &output, &statistics);
                            } else {
                                self.forward_tile(simd, &tile, &mut scratch, &output, &statistics);
                            }
                        }
                    });
                }
            }
        });
    }

    /// # Safety
    /// Nothing else may use the tile's part of `output` and `statistics` meanwhile.
    #[inline(always)]
    unsafe fn forward_tile<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        scratch: &mut [f32],
        output: &Shared,
        statistics: &Shared,
    ) {
        let Sizes { keys, key_width, value_width, .. } = self.sizes;
        let block = KEYS * COLUMNS;
        let [queries, outputs, values, visible, staging] =
            carve(scratch, [key_width * tile.width, value_width * tile.width, block, block, block]);
        let mut scores = Scores { values, visible, masked: 0..0, staging };
        tile.read(simd, &self.sizes, self.query, self.settings.scale, queries);

        let mut running = Running { greatest: [f32::MIN; COLUMNS], sums: [0.; COLUMNS], outputs, is_empty: true };
        let shown = self.shown_keys(tile);
        for (is_hidden, range) in [(false, shown.clone()), (true, 0..shown.start), (true, shown.end..keys)] {
            if !is_hidden || running.is_empty || self.weighs_hidden_keys(&running.greatest[..tile.columns]) {
                for keys in blocks(range) {
                    self.score(simd, tile, queries, keys.clone(), &mut scores);
                    self.take_in(simd, tile, keys, &mut scores, &mut running);
                }
            }
        }

        // Where all scores are minus infinity the weights are not numbers, unless the mask has made them zeros.
        let is_zeroed = |sum: f32| sum == 0. && self.settings.zeroes_masked;
        let factors = running.sums.map(|sum| if is_zeroed(sum) { 0. } else { self.dropout_gain() / sum });
        for row in running.outputs.chunks_exact_mut(tile.width) {
            let factors = &factors[..tile.width];
            map!(simd, sum in row, |factors| sum * factors);
        }
        // SAFETY: the caller vouches for the tile's part of both arrays.
        unsafe {
            tile.write(simd, &self.sizes, running.outputs, output);
            for column in 0..tile.columns {
                let [greatest, sum] = tile.statistics_places(&self.sizes, column);
                statistics.piece_mut(greatest, 1)[0] = running.greatest[column];
                statistics.piece_mut(sum, 1)[0] = running.sums[column];
            }
        }
    }

    /// Adds a block of scores to the running softmaxes.
    #[inline(always)]
    fn take_in<S: Simd>(&self, simd: S, tile: &Tile, keys: Range<usize>, scores: &mut Scores, running: &mut Running) {
        let weights = &mut scores.values[..keys.len() * tile.width];
        for column in (0..tile.width).step_by(lanes::<S>()) {
            let lanes = column..column + lanes::<S>();
            let old_greatest = load(simd, &running.greatest[lanes.clone()]);
            let greatest = column_maxima(simd, weights, tile.width, column, old_greatest);
            let mut sum = splat(simd, 0.);
            for row in weights.chunks_exact_mut(tile.width) {
                let term = weight::<S>(load(simd, &row[lanes.clone()]) - greatest);
                store::<S>(term, &mut row[lanes.clone()]);
                sum += term;
            }
            if !running.is_empty {
                let decay = weight::<S>(old_greatest - greatest);
                sum = decay.mul_add(load(simd, &running.sums[lanes.clone()]), sum);
                for row in running.outputs.chunks_exact_mut(tile.width) {
                    store::<S>(load(simd, &row[lanes.clone()]) * decay, &mut row[lanes.clone()]);
                }
            }
            store::<S>(greatest, &mut running.greatest[lanes.clone()]);
            store::<S>(sum, &mut running.sums[lanes.clone()]);
            if self.seeds.is_some() {
                let threshold = dropout::threshold(self.settings.dropout);
                for (key, row) in keys.clone().zip(weights.chunks_exact_mut(tile.width)) {
                    let kept = tile.drop_out::<S>(load(simd, &row[lanes.clone()]), key, column, threshold);
                    store::<S>(kept, &mut row[lanes.clone()]);
                }
            }
        }
        if self.settings.zeroes_masked {
            fill_hidden(simd, scores.visible, scores.masked.clone(), weights, 0.);
        }

        let weighted = tile.product(tile.head.values.transposed(keys.start), self.sizes.value_width, weights);
        if std::mem::take(&mut running.is_empty) {
            weighted.write(simd, running.outputs, tile.width);
        } else {
            weighted.add(simd, running.outputs, tile.width);
        }
    }
}

/// The greatest of `least` and a vector's columns of a block. A NaN may be lost here, since its own weight is one too.
#[inline(always)]
fn column_maxima<S: Simd>(simd: S, block: &[f32], width: usize, column: usize, least: Vector<S>) -> Vector<S> {
    let lanes = column..column + lanes::<S>();
    // Two chains of comparisons overlap.
    let (mut even, mut odd) = (least, least);
    let pairs = block.chunks_exact(2 * width);
    if !pairs.remainder().is_empty() {
        even = even.max(load(simd, &pairs.remainder()[lanes.clone()]));
    }
    for pair in pairs {
        let (first, second) = pair.split_at(width);
        even = even.max(load(simd, &first[lanes.clone()]));
        odd = odd.max(load(simd, &second[lanes.clone()]));
    }
    even.max(odd)
}
