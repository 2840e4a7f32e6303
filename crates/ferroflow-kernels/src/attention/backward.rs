//! The gradients of the queries, keys and values.

use std::ops::Range;

use fearless_simd::prelude::*;
use ferroflow_ir::attention::dropout;

use super::tile::{KEYS, Scores, blocks, fill_hidden, weight};
use super::{Attending, COLUMNS, Head, Sizes, Tile};
use crate::parallel::{self, part};
use crate::reduce::{Reduction, reduce};
use crate::scratch::{LINE, Scratch, carve};
use crate::shared::Shared;
use crate::simd::dispatch;
use crate::simd::vector::{lanes, lanes_of, load, map, store};
use crate::small_product::{Left, Right, SmallProduct};

/// With fewer heads of keys than this, each one's tiles are cut into parts, whose shares of its gradient are summed last.
/// It is fixed, so that the order of that sum is.
const ENOUGH_TASKS: usize = 8;

/// Where the gradients go. Each is shaped like its operand.
pub struct Gradients<'a> {
    /// The queries'.
    pub query: &'a mut [f32],
    /// The keys'.
    pub key: &'a mut [f32],
    /// The values'.
    pub value: &'a mut [f32],
}

/// What the forward pass wrote, and the gradient of its output.
#[derive(Clone, Copy)]
struct Upstream<'a> {
    output: &'a [f32],
    statistics: &'a [f32],
    doutput: &'a [f32],
}

/// What each column's weights and their gradients are made from.
struct Softmaxes {
    greatest: [f32; COLUMNS],
    inverse_sums: [f32; COLUMNS],
    /// The weighted mean of the weights' gradients, which is the output's dot product with its own gradient.
    mean_slopes: [f32; COLUMNS],
}

/// One head's gradients of the keys and values so far, in rows of whole cache lines.
struct KeySums<'a> {
    dkeys: &'a mut [f32],
    dvalues: &'a mut [f32],
}

impl Attending<'_> {
    /// Writes the gradients, from what [`forward`](Self::forward) wrote and the gradient of its output.
    pub fn backward(&self, output: &[f32], statistics: &[f32], doutput: &[f32], gradients: Gradients) {
        let upstream = Upstream { output, statistics, doutput };
        let parts = (ENOUGH_TASKS / (self.sizes.batch * self.sizes.groups)).clamp(1, self.sizes.tiles_in_group());
        if parts == 1 {
            return self.backward_in_parts(upstream, 1, gradients);
        }
        let Gradients { query, key, value } = gradients;
        let (mut key_shares, mut value_shares) = (Scratch::new(parts * key.len()), Scratch::new(parts * value.len()));
        self.backward_in_parts(upstream, parts, Gradients { query, key: &mut key_shares, value: &mut value_shares });
        reduce(Reduction::Sum, &key_shares, [1, parts, key.len()], key);
        reduce(Reduction::Sum, &value_shares, [1, parts, value.len()], value);
    }

    /// Writes each part's share of the keys' and values' gradients, one after another.
    fn backward_in_parts(&self, upstream: Upstream, parts: usize, gradients: Gradients) {
        let Sizes { batch, keys, groups, key_width, value_width, .. } = self.sizes;
        let [dquery, dkey, dvalue] = [gradients.query, gradients.key, gradients.value].map(Shared::new);
        let [key_stride, value_stride] = [key_width, value_width].map(|width| width.next_multiple_of(LINE));
        let items = batch * groups * parts;
        let tasks = items.min(parallel::tasks_for(self.sizes.cycles().saturating_mul(3)));
        parallel::for_each(tasks, &|task| {
            let mut scratch = Scratch::new((3 * key_stride + 3 * value_stride + 4 * KEYS) * COLUMNS);
            let mut sums = Scratch::new(keys * (key_stride + value_stride));
            for item in part(items, tasks, task) {
                let (key_head, share) = (item / parts, item % parts);
                let head = Head::new(self, key_head);
                sums.fill(0.);
                let (dkeys, dvalues) = sums.split_at_mut(keys * key_stride);
                let mut sums = KeySums { dkeys, dvalues };
                // Taking turns gives the parts of a causal head about the same work.
                for index in (share..self.sizes.tiles_in_group()).step_by(parts) {
                    dispatch!(simd => {
                        let tile = Tile::new(self, &head, key_head, index, lanes_of(simd));
                        // SAFETY: each tile is in one item, and has its own queries and heads.
                        unsafe { self.backward_tile(simd, &tile, upstream, &mut scratch, &mut sums, &dquery) }
                    });
                }
                let first_row = (share * batch + key_head / groups) * keys * groups + key_head % groups;
                for (sums, array, width) in [(sums.dkeys, &dkey, key_width), (sums.dvalues, &dvalue, value_width)] {
                    for (key, row) in sums.chunks_exact(width.next_multiple_of(LINE)).enumerate() {
                        // SAFETY: no other item has this head of this share.
                        unsafe { array.piece_mut((first_row + key * groups) * width, width) }
                            .copy_from_slice(&row[..width]);
                    }
                }
            }
        });
    }

    /// # Safety
    /// Nothing else may use the tile's rows of `dquery` meanwhile.
    #[inline(always)]
    unsafe fn backward_tile<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        upstream: Upstream,
        scratch: &mut [f32],
        sums: &mut KeySums,
        dquery: &Shared,
    ) {
        let (sizes, scale) = (&self.sizes, self.settings.scale);
        let Sizes { key_width, value_width, .. } = self.sizes;
        let [key_stride, value_stride] = [key_width, value_width].map(|width| width.next_multiple_of(LINE));
        let (by_keys, by_values) = scratch.split_at_mut(3 * key_stride * COLUMNS);
        let (by_values, blocks_room) = by_values.split_at_mut(3 * value_stride * COLUMNS);
        let [queries, dqueries, query_rows] =
            carve(by_keys, [key_width * tile.width, key_width * tile.width, tile.columns * key_stride]);
        let [outputs, doutputs, doutput_rows] =
            carve(by_values, [value_width * tile.width, value_width * tile.width, tile.columns * value_stride]);
        let [values, visible, staging, slopes] = carve(blocks_room, [KEYS * COLUMNS; 4]);
        let mut scores = Scores { values, visible, masked: 0..0, staging };

        tile.read(simd, sizes, self.query, scale, queries);
        tile.read(simd, sizes, upstream.output, 1., outputs);
        tile.read(simd, sizes, upstream.doutput, 1., doutputs);
        copy_rows(simd, self.query, &tile.starts(sizes, key_width), key_width, scale, query_rows);
        copy_rows(simd, upstream.doutput, &tile.starts(sizes, value_width), value_width, 1., doutput_rows);
        let softmaxes = self.softmaxes(simd, tile, upstream.statistics, outputs, doutputs);

        let skips_hidden = self.settings.zeroes_masked || !self.weighs_hidden_keys(&softmaxes.greatest[..tile.columns]);
        dqueries.fill(0.);
        for keys in blocks(if skips_hidden { self.shown_keys(tile) } else { 0..sizes.keys }) {
            self.score(simd, tile, queries, keys.clone(), &mut scores);
            let slopes = &mut slopes[..keys.len() * tile.width];
            tile.product(tile.head.values.matrix(keys.start), keys.len(), doutputs).write(simd, slopes, tile.width);
            self.differentiate(simd, tile, keys.clone(), &softmaxes, &mut scores, slopes);

            let over_queries = |block, rows, stride| SmallProduct {
                left: Left::rows(block, tile.width),
                right: Right::rows(rows, stride),
                rows: keys.len(),
                columns: stride,
                terms: tile.columns,
            };
            let (dkeys, dvalues) =
                (&mut sums.dkeys[keys.start * key_stride..], &mut sums.dvalues[keys.start * value_stride..]);
            over_queries(scores.values, doutput_rows, value_stride).add(simd, dvalues, value_stride);
            over_queries(slopes, query_rows, key_stride).add(simd, dkeys, key_stride);
            tile.product(tile.head.keys.transposed(keys.start), key_width, slopes).add(simd, dqueries, tile.width);
        }
        map!(simd, sum in &mut *dqueries, sum * scale);
        // SAFETY: the caller's promise is passed on.
        unsafe { tile.write(simd, sizes, dqueries, dquery) };
    }

    #[inline(always)]
    fn softmaxes<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        statistics: &[f32],
        outputs: &[f32],
        doutputs: &[f32],
    ) -> Softmaxes {
        let mut all = Softmaxes { greatest: [0.; COLUMNS], inverse_sums: [0.; COLUMNS], mean_slopes: [0.; COLUMNS] };
        for column in 0..tile.columns {
            let [greatest, sum] = tile.statistics_places(&self.sizes, column);
            all.greatest[column] = statistics[greatest];
            all.inverse_sums[column] = statistics[sum].recip();
        }
        for (output, doutput) in outputs.chunks_exact(tile.width).zip(doutputs.chunks_exact(tile.width)) {
            map!(simd, sum in &mut all.mean_slopes[..tile.width], |output, doutput| output.mul_add(doutput, sum));
        }
        all
    }

    /// Turns a block's scores into the weights that the values got, and `slopes` from the gradient of those weights into
    /// that of the scores.
    #[inline(always)]
    fn differentiate<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        keys: Range<usize>,
        softmaxes: &Softmaxes,
        scores: &mut Scores,
        slopes: &mut [f32],
    ) {
        let weights = &mut scores.values[..slopes.len()];
        let (threshold, gain) = (dropout::threshold(self.settings.dropout), self.dropout_gain());
        for column in (0..tile.width).step_by(lanes::<S>()) {
            let lanes = column..column + lanes::<S>();
            let greatest = load(simd, &softmaxes.greatest[lanes.clone()]);
            let inverse_sum = load(simd, &softmaxes.inverse_sums[lanes.clone()]);
            let mean_slope = load(simd, &softmaxes.mean_slopes[lanes.clone()]);
            let rows = weights.chunks_exact_mut(tile.width).zip(slopes.chunks_exact_mut(tile.width));
            for (key, (weights, slopes)) in keys.clone().zip(rows) {
                let (weights, slopes) = (&mut weights[lanes.clone()], &mut slopes[lanes.clone()]);
                let probability = weight::<S>(load(simd, weights) - greatest) * inverse_sum;
                let kept = match self.seeds {
                    Some(_) => tile.drop_out::<S>(probability * gain, key, column, threshold),
                    None => probability,
                };
                store::<S>(kept, weights);
                store::<S>(kept.mul_sub(load(simd, slopes), probability * mean_slope), slopes);
            }
        }
        if self.settings.zeroes_masked {
            fill_hidden(simd, scores.visible, scores.masked.clone(), weights, 0.);
        }
        fill_hidden(simd, scores.visible, scores.masked.clone(), slopes, 0.);
    }
}

/// Copies `factor` times the `len` elements from each of `starts` to rows that are padded with zeros to whole cache lines.
#[inline(always)]
fn copy_rows<S: Simd>(simd: S, array: &[f32], starts: &[usize], len: usize, factor: f32, rows: &mut [f32]) {
    for (row, &start) in rows.chunks_exact_mut(len.next_multiple_of(LINE)).zip(starts) {
        let given = &array[start..][..len];
        for (index, vector) in row.chunks_exact_mut(lanes::<S>()).enumerate() {
            store::<S>(load(simd, &given[len.min(index * lanes::<S>())..]) * factor, vector);
        }
    }
}
