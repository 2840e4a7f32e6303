//! Masks and biases, which broadcast to the scores.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::tile::{COLUMNS, KEYS, Tile};
use crate::simd::transpose::rows_to_columns;

/// An array that broadcasts to `[batch, heads, queries, keys]`.
#[derive(Clone, Copy)]
pub struct Broadcast<'a, T> {
    values: &'a [T],
    /// Zero along the axes that are repeated.
    strides: [usize; 4],
}

impl<'a, T: Copy + Into<f32>> Broadcast<'a, T> {
    /// A row-major array whose sizes are each 1 or that of the scores.
    pub fn new(values: &'a [T], sizes: [usize; 4]) -> Self {
        assert_eq!(values.len(), sizes.iter().product(), "the slice does not match {sizes:?}");
        let stride = |axis: usize| if sizes[axis] == 1 { 0 } else { sizes[axis + 1..].iter().product() };
        Self { values, strides: std::array::from_fn(stride) }
    }

    fn is_same_for_all_columns(&self) -> bool {
        self.strides[1] == 0 && self.strides[2] == 0
    }

    /// How many of a tile's first columns tell all that there is to know.
    fn distinct_columns(&self, tile: &Tile) -> usize {
        if self.is_same_for_all_columns() { 1 } else { tile.columns }
    }

    /// A column's values for some keys, or the one value that serves them all.
    #[inline(always)]
    pub(super) fn of_column(&self, tile: &Tile, column: usize, keys: Range<usize>) -> &'a [T] {
        let [by_sample, by_head, by_query, by_key] = self.strides;
        let start = tile.sample * by_sample + tile.heads[column] * by_head + tile.queries[column] * by_query;
        if by_key == 0 { &self.values[start..=start] } else { &self.values[start..][keys] }
    }

    /// Writes the values for a block of scores.
    #[inline(always)]
    pub(super) fn write_block<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        keys: Range<usize>,
        staging: &mut [f32],
        block: &mut [f32],
    ) {
        if self.is_same_for_all_columns() {
            let values = self.of_column(tile, 0, keys).iter().cycle();
            return block.chunks_exact_mut(tile.width).zip(values).for_each(|(row, &value)| row.fill(value.into()));
        }
        for (column, row) in staging.chunks_exact_mut(KEYS).take(tile.columns).enumerate() {
            match self.of_column(tile, column, keys.clone()) {
                &[value] => row.fill(value.into()),
                values => row.iter_mut().zip(values).for_each(|(wide, &value)| *wide = value.into()),
            }
        }
        let starts: [usize; COLUMNS] = std::array::from_fn(|column| column * KEYS);
        rows_to_columns(simd, staging, &starts[..tile.columns], keys.len(), 1., block, tile.width);
    }
}

impl Broadcast<'_, u8> {
    /// Whether every query of a tile sees all of `keys`.
    #[inline(always)]
    pub(super) fn shows_all(&self, tile: &Tile, keys: Range<usize>) -> bool {
        let least = |column| self.of_column(tile, column, keys.clone()).iter().fold(1, |least, &flag| flag.min(least));
        (0..self.distinct_columns(tile)).all(|column| least(column) != 0)
    }

    /// A range of the first `count` keys, outside which no query of a tile sees any.
    pub(super) fn shown_range(&self, tile: &Tile, count: usize) -> Range<usize> {
        /// The flags that are tested at once.
        const WORD: usize = 8;
        if self.strides[3] == 0 {
            return 0..count;
        }
        let shows_any = |flags: &[u8]| <[u8; WORD]>::try_from(flags).map_or(true, |word| word != [0; WORD]);
        let (mut start, mut end) = (count, 0);
        for column in 0..self.distinct_columns(tile) {
            let flags = self.of_column(tile, column, 0..count);
            if let Some(word) = flags[..start].chunks(WORD).position(shows_any) {
                start = word * WORD;
            }
            if let Some(word) = flags[end..].rchunks(WORD).position(shows_any) {
                end = count - word * WORD;
            }
        }
        start.min(end)..end
    }
}
