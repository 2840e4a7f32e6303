//! The register tile of an integer product, and what becomes of its sums.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::band::Staging;
use super::dot::{Dot, Job};
use super::pack::Runs;
use super::{Input, Requantization};
use crate::parallel::Disjoint;
use crate::simd::narrow::{ByteRows, MOST_BYTES, Saturator, Words, read_words};
use crate::simd::vector::{Vector, lanes, load, splat, write, write_first};

/// The most vectors across a tile. With 32 registers, a tile is wider.
pub(super) const fn tile_vectors(lanes: usize) -> usize {
    if has_32_registers(lanes) { 4 } else { 2 }
}

const fn has_32_registers(lanes: usize) -> bool {
    lanes == 16 || cfg!(target_arch = "aarch64")
}

/// An [`Output`](super::Output) of which each task writes a part.
pub(super) enum Destination<'a> {
    Int32(Disjoint<i32>),
    Float32(Disjoint<f32>, &'a [f32]),
    Int8(Disjoint<i8>, Requantization<'a>),
}

/// Some rows of the input times one panel.
pub(super) struct Block<'a> {
    band: &'a [u8],
    starts: &'a [usize],
    run_offsets: &'a [usize],
    runs: Runs,
    panel: &'a [i32],
    place: Place<'a>,
}

/// Where a block's results go.
pub(super) struct Place<'a> {
    pub input: Input<'a>,
    pub pixels_per_image: usize,
    pub first_row: usize,
    pub columns: Range<usize>,
    pub all_columns: usize,
    pub destination: &'a Destination<'a>,
}

impl<'a> Block<'a> {
    /// Each of `starts`, which ascend, is where a row begins in `band`. Its runs begin at `run_offsets` from there.
    ///
    /// # Safety
    /// The destination must hold the place's rows and columns, and nobody else may use those until this has run.
    pub unsafe fn new(
        band: &'a [u8],
        [starts, run_offsets]: [&'a [usize]; 2],
        runs: Runs,
        panel: &'a [i32],
        place: Place<'a>,
    ) -> Self {
        let last_run = starts[starts.len() - 1] + run_offsets[runs.count - 1];
        assert!(last_run + 4 * runs.words <= band.len(), "the band is too short");
        Self { band, starts, run_offsets, runs, panel, place }
    }
}

impl Job for Block<'_> {
    #[inline(always)]
    fn run<D: Dot>(self, dot: D) {
        let lanes = lanes::<D::Simd>();
        // The second number is the height of the tiles that take the last rows. Each tile has whole fours of vectors.
        match (self.place.columns.len().div_ceil(lanes), has_32_registers(lanes)) {
            (1, _) => self.tiles::<D, 8, 4, 1>(dot),
            (2, false) => self.tiles::<D, 6, 2, 2>(dot),
            (2, true) => self.tiles::<D, 8, 2, 2>(dot),
            (3, true) => self.tiles::<D, 8, 4, 3>(dot),
            (4, true) => self.tiles::<D, 6, 2, 4>(dot),
            _ => unreachable!("a panel is no wider than a tile"),
        }
    }
}

/// What all the tiles of a block share.
struct Columns<S: Simd, const VECTORS: usize> {
    /// What the sums start from.
    initial: [Words<S>; VECTORS],
    weight_sums: [Words<S>; VECTORS],
    scales: [Vector<S>; VECTORS],
}

/// How a block's sums become bytes, and where those go.
struct Requantizer<S: Simd> {
    rows: ByteRows,
    saturator: Saturator<S>,
    /// Room for the largest tile.
    tile: [i8; 6 * MOST_BYTES],
}

impl Block<'_> {
    #[inline(always)]
    fn tiles<D: Dot, const ROWS: usize, const LAST_ROWS: usize, const VECTORS: usize>(&self, dot: D) {
        let (columns, place) = (self.columns::<D, VECTORS>(dot.simd()), &self.place);
        let (mut row, count) = (0, self.starts.len());
        let mut requantizer = None;
        if let Destination::Int8(out, requantization) = place.destination {
            let first = out.get().wrapping_add(place.at(0));
            let rows = ByteRows { first, stride: place.all_columns, count, len: place.columns.len() };
            requantizer = Some(Requantizer { rows, saturator: requantization.saturation.on(dot.simd()), tile: [0; _] });
        }
        while row + ROWS <= count {
            self.tile::<D, ROWS, VECTORS>(dot, &columns, row..row + ROWS, &mut requantizer);
            row += ROWS;
        }
        for row in (row..count).step_by(LAST_ROWS) {
            self.tile::<D, LAST_ROWS, VECTORS>(dot, &columns, row..count.min(row + LAST_ROWS), &mut requantizer);
        }
    }

    #[inline(always)]
    fn columns<D: Dot, const VECTORS: usize>(&self, simd: D::Simd) -> Columns<D::Simd, VECTORS> {
        let (lanes, place) = (lanes::<D::Simd>(), &self.place);
        let weight_sums = &self.panel[(self.runs.panel_len() - 1) * VECTORS * lanes..][..VECTORS * lanes];
        let zeros = [Words::<D::Simd>::splat(simd, 0); VECTORS];
        let mut columns = Columns { initial: zeros, weight_sums: zeros, scales: [splat(simd, 0.); VECTORS] };
        for vector in 0..VECTORS {
            let own = place.columns.start + vector * lanes..place.columns.end;
            let sums = Words::<D::Simd>::from_slice(simd, &weight_sums[vector * lanes..][..lanes]);
            let correction = sums * -D::STAGING.offset(place.input.grids[0]);
            columns.weight_sums[vector] = sums;
            match place.destination {
                Destination::Int32(_) => columns.initial[vector] = correction,
                Destination::Float32(_, scales) => columns.scales[vector] = load(simd, &scales[own]),
                Destination::Int8(_, Requantization { bias, multipliers, .. }) => {
                    let bias: Words<D::Simd> = load(simd, bytemuck::cast_slice(&bias[own.clone()])).bitcast();
                    columns.initial[vector] = correction + bias;
                    columns.scales[vector] = load(simd, &multipliers[own]);
                }
            }
        }
        columns
    }

    #[inline(always)]
    fn tile<D: Dot, const ROWS: usize, const VECTORS: usize>(
        &self,
        dot: D,
        columns: &Columns<D::Simd, VECTORS>,
        rows: Range<usize>,
        requantizer: &mut Option<Requantizer<D::Simd>>,
    ) {
        let (simd, lanes, starts) = (dot.simd(), lanes::<D::Simd>(), &self.starts[rows.clone()]);
        // With too few rows, the last is computed several times.
        let starts: [_; ROWS] =
            std::array::from_fn(|row| self.band.as_ptr().wrapping_add(starts[row.min(starts.len() - 1)]));
        let (mut sums, mut panel) = ([columns.initial; ROWS], self.panel.as_ptr());
        for &run in self.run_offsets {
            for word in 0..self.runs.words {
                let mut weights = columns.initial;
                for (vector, weights) in weights.iter_mut().enumerate() {
                    // SAFETY: `columns` has found the weights' sums, which come after all these words.
                    *weights = unsafe { read_words(simd, panel.add(vector * lanes).cast()) };
                }
                panel = panel.wrapping_add(VECTORS * lanes);
                for (sums, start) in sums.iter_mut().zip(starts) {
                    // SAFETY: `new` has checked the last word of the last run of the last row.
                    let terms = unsafe { start.add(run + 4 * word).cast::<i32>().read_unaligned() };
                    for (sum, &weights) in sums.iter_mut().zip(&weights) {
                        *sum = dot.add(*sum, Words::<D::Simd>::splat(simd, terms), weights);
                    }
                }
            }
        }
        match requantizer {
            // SAFETY: these are rows of the place, which `new`'s caller has given to this block.
            Some(requantizer) => unsafe { requantizer.store(simd, sums, &columns.scales, rows) },
            None => self.place.store_wide::<_, VECTORS>(simd, D::STAGING, columns, rows, &{ sums }),
        }
    }
}

impl<S: Simd> Requantizer<S> {
    /// # Safety
    /// The rows must be writable, and no longer than the tile's.
    #[inline(always)]
    unsafe fn store<const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        sums: [[Words<S>; VECTORS]; ROWS],
        scales: &[Vector<S>; VECTORS],
        rows: Range<usize>,
    ) {
        for four in 0..ROWS * VECTORS / 4 {
            let mut steps = [scales[0]; 4];
            for (index, steps) in (4 * four..).zip(&mut steps) {
                *steps = sums[index / VECTORS][index % VECTORS].to_float::<Vector<S>>() * scales[index % VECTORS];
            }
            self.saturator.bytes(steps).store_slice(&mut self.tile[4 * four * lanes::<S>()..][..4 * lanes::<S>()]);
        }
        let first = self.rows.first.wrapping_add(rows.start * self.rows.stride);
        // SAFETY: the caller's promise is passed on.
        unsafe { ByteRows { first, count: rows.len(), ..self.rows }.write::<S, ROWS, VECTORS>(simd, &self.tile) };
    }
}

impl Place<'_> {
    /// The position in the output of a row's first column.
    #[inline(always)]
    fn at(&self, row: usize) -> usize {
        (self.first_row + row) * self.all_columns + self.columns.start
    }

    /// Stores results of 32 bits.
    #[inline(always)]
    fn store_wide<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        staging: Staging,
        columns: &Columns<S, VECTORS>,
        rows: Range<usize>,
        sums: &[[Words<S>; VECTORS]],
    ) {
        for (row, sums) in rows.zip(sums) {
            let grid = self.input.grid((self.first_row + row) / self.pixels_per_image);
            for (vector, &sum) in sums.iter().enumerate() {
                let (out, value) = match self.destination {
                    Destination::Float32(out, _) => {
                        let exact = sum - columns.weight_sums[vector] * staging.offset(grid);
                        (out.get(), exact.to_float::<Vector<S>>() * splat(simd, grid.scale) * columns.scales[vector])
                    }
                    Destination::Int32(out) => (out.get().cast(), sum.bitcast()),
                    Destination::Int8(..) => unreachable!("bytes are stored by the tile"),
                };
                let (first, count) = (vector * lanes::<S>(), self.columns.len() - vector * lanes::<S>());
                // SAFETY: these are columns of the place, which `Block::new`'s caller has given to this block.
                unsafe {
                    let out = out.add(self.at(row) + first);
                    if count >= lanes::<S>() {
                        write::<S>(value, out);
                    } else {
                        write_first::<S>(value, out, count);
                    }
                }
            }
        }
    }
}
