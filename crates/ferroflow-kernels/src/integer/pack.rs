//! A few columns of a filter, rearranged so that each word holds neighbouring terms of one column.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Filter;
use super::dot::{Dot, Job};
use crate::simd::narrow::{MOST_BYTES, Words, padded, read_i8, read_words};
use crate::simd::prefetch;
use crate::simd::transpose::transposed;
use crate::simd::vector::{lanes, splat};

/// How a filter's terms fall into runs that lie together in the input. Each run takes whole words.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub count: usize,
    pub terms: usize,
    pub words: usize,
}

impl Runs {
    /// The vectors of a panel for each vector of its columns: the words, and then the sum of the column's weights.
    pub fn panel_len(self) -> usize {
        self.count * self.words + 1
    }
}

/// Packs `columns` of a filter that has `all_columns`. Lanes beyond those hold anything.
pub(super) struct Pack<'a> {
    pub filter: Filter<'a>,
    pub runs: Runs,
    pub columns: Range<usize>,
    pub all_columns: usize,
    pub panel: &'a mut [i32],
}

impl Job for Pack<'_> {
    #[inline(always)]
    fn run<D: Dot>(mut self, dot: D) {
        let lanes = lanes::<D::Simd>();
        let vectors = self.columns.len().div_ceil(lanes);
        for vector in 0..vectors {
            self.pack_vector(dot, vector, vectors * lanes);
        }
    }
}

impl Pack<'_> {
    #[inline(always)]
    fn pack_vector<S: Simd, D: Dot<Simd = S>>(&mut self, dot: D, vector: usize, width: usize) {
        let (simd, filter, runs) = (dot.simd(), self.filter, self.runs);
        let first_column = self.columns.start + vector * lanes::<S>();
        let mut writer = Writer::new(dot, filter, runs, &mut self.panel[vector * lanes::<S>()..], width);
        for run in 0..runs.count {
            writer.words_left = runs.words;
            let terms = run * runs.terms..(run + 1) * runs.terms;
            if !filter.is_transposed {
                for term in terms.step_by(4) {
                    writer.push(gathered(
                        simd,
                        filter.values,
                        term * self.all_columns + first_column,
                        self.all_columns,
                    ));
                }
                continue;
            }
            let depth = runs.count * runs.terms;
            for term in terms.step_by(4 * lanes::<S>()) {
                let mut square = [splat(simd, 0.); 16];
                for (lane, row) in square[..lanes::<S>()].iter_mut().enumerate() {
                    let start = (first_column + lane).min(self.all_columns - 1) * depth + term;
                    let mut spare = [0; MOST_BYTES];
                    let bytes = padded(&filter.values[start..], 4 * lanes::<S>(), &mut spare);
                    prefetch::<false>(bytes.wrapping_add(width * depth));
                    // SAFETY: `padded` gives that many bytes.
                    *row = unsafe { read_words(simd, bytes) }.bitcast();
                }
                for quads in &transposed::<S>(square)[..lanes::<S>()] {
                    writer.push(quads.bitcast());
                }
            }
        }
        writer.store(writer.sums);
    }
}

/// A byte for each lane from four rows that are `stride` apart, with zeros beyond the end.
#[inline(always)]
fn gathered<S: Simd>(simd: S, values: &[u8], start: usize, stride: usize) -> Words<S> {
    let mut quads = Words::<S>::splat(simd, 0);
    for row in 0..4 {
        let mut spare = [0; MOST_BYTES];
        let bytes = padded(values.get(start + row * stride..).unwrap_or_default(), lanes::<S>(), &mut spare);
        prefetch::<false>(bytes.wrapping_add(MOST_BYTES));
        // SAFETY: `padded` gives that many bytes.
        quads |= (unsafe { read_i8(simd, bytes) } & 0xFF) << (8 * row as u32);
    }
    quads
}

/// Turns words of four weights into those that a [`Dot`] multiplies, and stores them one below the other.
struct Writer<'a, D: Dot> {
    dot: D,
    panel: &'a mut [i32],
    width: usize,
    position: usize,
    /// Of the run in hand.
    words_left: usize,
    /// The bits of a run's last word that are its own terms.
    last_mask: i32,
    flip: i32,
    zero_point: i16,
    sums: Words<D::Simd>,
}

impl<'a, S: Simd, D: Dot<Simd = S>> Writer<'a, D> {
    #[inline(always)]
    fn new(dot: D, filter: Filter, runs: Runs, panel: &'a mut [i32], width: usize) -> Self {
        let (flip, zero_point) = filter.as_signed();
        let spare_bits = (runs.words * D::TERMS - runs.terms) * 32 / D::TERMS;
        let (last_mask, sums) = ((u32::MAX >> spare_bits).cast_signed(), Words::<S>::splat(dot.simd(), 0));
        Self { dot, panel, width, position: 0, words_left: 0, last_mask, flip, zero_point: zero_point as i16, sums }
    }

    #[inline(always)]
    fn push(&mut self, quads: Words<S>) {
        let quads = quads ^ self.flip;
        if D::TERMS == 4 {
            return self.push_word(quads);
        }
        // With the middle bytes swapped, the first two terms are the low halves of two `i16`, and the others the high.
        let order = S::u8s::from_fn(self.dot.simd(), |byte| (byte & 12 | [0, 2, 1, 3][byte % 4]) as u8);
        let halves = quads.to_bytes().swizzle_dyn_within_blocks(order).bitcast::<S::i16s>();
        self.push_word(((halves << 8 >> 8) - self.zero_point).bitcast());
        self.push_word(((halves >> 8) - self.zero_point).bitcast());
    }

    #[inline(always)]
    fn push_word(&mut self, word: Words<S>) {
        let word = match self.words_left {
            0 => return,
            1 => word & self.last_mask,
            _ => word,
        };
        self.words_left -= 1;
        if D::TERMS == 4 {
            self.sums = self.dot.add(self.sums, Words::<S>::splat(self.dot.simd(), 0x0101_0101), word);
        }
        self.store(word);
    }

    #[inline(always)]
    fn store(&mut self, word: Words<S>) {
        word.store_slice(&mut self.panel[self.position..][..lanes::<S>()]);
        self.position += self.width;
    }
}
