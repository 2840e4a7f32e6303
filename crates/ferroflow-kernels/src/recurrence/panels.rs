//! The recurrent kernel, packed once for all steps.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Sequence;
use crate::parallel;
use crate::scratch::{LINE, Scratch};
use crate::simd::transpose::rows_to_columns;
use crate::simd::vector::{lanes, load, store};
use crate::simd::{Level, dispatch};
use crate::small_product::{Right, panel_width};

/// The vectors across the widest panel.
const MOST_VECTORS: usize = 4;

/// A right operand whose panels are each read in order.
pub struct Panels {
    values: Scratch<f32>,
    width: usize,
    pub terms: usize,
    /// In whole vectors.
    pub columns: usize,
}

impl Panels {
    /// Calls `fill` with each panel's first column and its rows.
    fn new(level: Level, terms: usize, columns: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        let width = panel_width(level.lanes());
        let mut values = Scratch::new(terms * columns.next_multiple_of(width));
        let cycles = values.len() / 8;
        parallel::for_each_rows(&mut values, terms * width, cycles, |first, panels| {
            for (index, panel) in (first..).zip(panels.chunks_exact_mut(terms * width)) {
                fill(index * width, panel);
            }
        });
        Self { values, width, terms, columns }
    }

    /// The columns of some gates. Each gate's are padded to whole vectors.
    pub fn of_gates(level: Level, sequence: &Sequence, gates: Range<usize>, units: Range<usize>) -> Self {
        let padded = units.len().next_multiple_of(level.lanes());
        Self::new(level, sequence.units, gates.len() * padded, |first, panel| {
            let source = |vector: usize| {
                let column = first + vector * level.lanes();
                let gate = (gates.start + column / padded) * sequence.units;
                gate + units.start + column % padded..gate + units.end
            };
            let sources: [_; MOST_VECTORS] = std::array::from_fn(source);
            let vectors = (gates.len() * padded - first).min(panel_width(level.lanes())) / level.lanes();
            dispatch!(level, simd => copy_vectors(simd, sequence, &sources[..vectors], panel));
        })
    }

    /// The transpose of some gates' columns.
    pub fn transposed(level: Level, sequence: &Sequence, gates: Range<usize>) -> Self {
        let (units, width) = (sequence.units, panel_width(level.lanes()));
        let terms = gates.len() * units;
        Self::new(level, terms, units.next_multiple_of(level.lanes()), |first, panel| {
            let starts: [usize; MOST_VECTORS * LINE] =
                std::array::from_fn(|column| (first + column) * sequence.width() + gates.start * units);
            let starts = &starts[..width.min(units - first)];
            dispatch!(level, simd => rows_to_columns(simd, sequence.recurrent, starts, terms, 1., panel, width));
        })
    }

    #[inline(always)]
    pub fn right(&self) -> Right<'_> {
        Right::panels(&self.values, self.terms, self.width)
    }
}

/// Fills each vector of a panel's rows from the start of one of the `sources`, which are columns of the kernel.
#[inline(always)]
fn copy_vectors<S: Simd>(simd: S, sequence: &Sequence, sources: &[Range<usize>], panel: &mut [f32]) {
    let rows = panel.chunks_exact_mut(panel_width(lanes::<S>()));
    for (row, weights) in rows.zip(sequence.recurrent.chunks_exact(sequence.width())) {
        for (vector, source) in row.chunks_exact_mut(lanes::<S>()).zip(sources) {
            store::<S>(load(simd, &weights[source.clone()]), vector);
        }
    }
}
