//! Pooling of `f32`, vectorised over the channels.

use std::ops::Range;

use fearless_simd::prelude::*;
use smallvec::SmallVec;

use super::Pool;
use crate::parallel;
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::simd::vector::{Vector, lanes, load, maximum, splat, store};

/// A vector's worth of one output pixel's channels.
#[derive(Clone, Copy)]
struct Spot<'a> {
    /// Its position in the output, and the position of its first tap in the input.
    output: usize,
    input: usize,
    len: usize,
    /// The distance from the first tap to each that is not padding.
    taps: &'a [usize],
}

impl Spot<'_> {
    #[inline(always)]
    fn output(self) -> Range<usize> {
        self.output..self.output + self.len
    }

    #[inline(always)]
    fn input(self, tap: usize) -> Range<usize> {
        self.input + tap..self.input + tap + self.len
    }

    #[inline(always)]
    fn max<S: Simd>(self, simd: S, x: &[f32]) -> Vector<S> {
        let mut best = splat(simd, f32::NEG_INFINITY);
        for &tap in self.taps {
            best = maximum::<S>(load(simd, &x[self.input(tap)]), best);
        }
        best
    }
}

/// Visits the spots of some output lines, which count through the batch. Positions count from the first line in the
/// output, and from its image in the input.
#[inline(always)]
fn for_each_spot<S: Simd>(_: S, pool: &Pool, lines: Range<usize>, mut visit: impl FnMut(Spot)) {
    let Pool { rows, cols, channels, .. } = *pool;
    let (mut taps, mut shape, mut output) = (SmallVec::<[usize; 64]>::new(), (0, 0), 0);
    let mut columns = Scratch::<[usize; 2]>::new(cols.output);
    for (col, column) in columns.iter_mut().enumerate() {
        let across = cols.taps(col);
        *column = [cols.source(col, across.start).unwrap_or(0), across.len()];
    }
    for line in lines.clone() {
        let (image, row) = (line / rows.output - lines.start / rows.output, line % rows.output);
        let down = rows.taps(row);
        let y = image * rows.input + rows.source(row, down.start).unwrap_or(0);
        for &[x, width] in columns.iter() {
            if shape != (down.len(), width) {
                shape = (down.len(), width);
                taps.clear();
                for i in 0..shape.0 {
                    taps.extend((0..shape.1).map(|j| (i * rows.dilation * cols.input + j * cols.dilation) * channels));
                }
            }
            let (mut input, end) = ((y * cols.input + x) * channels, output + channels);
            while output + lanes::<S>() <= end {
                visit(Spot { output, input, len: lanes::<S>(), taps: &taps });
                (output, input) = (output + lanes::<S>(), input + lanes::<S>());
            }
            if output < end {
                visit(Spot { output, input, len: end - output, taps: &taps });
                output = end;
            }
        }
    }
}

fn image_len(pool: &Pool) -> usize {
    pool.rows.input * pool.cols.input * pool.channels
}

fn cycles(pool: &Pool) -> usize {
    let Pool { batch, rows, cols, channels } = *pool;
    batch
        * rows.output
        * cols.output
        * channels.div_ceil(16)
        * (rows.size.min(rows.input) * cols.size.min(cols.input) + 1)
        * 4
}

/// Shares out the output by lines. `task` gets its lines, where their first image starts, and their output.
fn by_lines(pool: &Pool, out: &mut [f32], task: impl Fn(Range<usize>, usize, &mut [f32]) + Sync) {
    let line_len = pool.cols.output * pool.channels;
    parallel::for_each_rows(out, line_len, cycles(pool), |first, out| {
        task(first..first + out.len() / line_len, first / pool.rows.output * image_len(pool), out);
    });
}

/// Shares out a gradient by images, since windows may overlap. `task` gets one image's position in the input, its `dy`
/// and its zeroed `dx`.
fn by_images(pool: &Pool, dy: &[f32], dx: &mut [f32], task: impl Fn(usize, &[f32], &mut [f32]) + Sync) {
    let (dx_len, dy_len) = (image_len(pool), pool.rows.output * pool.cols.output * pool.channels);
    parallel::for_each_rows(dx, dx_len, 2 * cycles(pool), |first, dx| {
        for (image, dx) in (first..).zip(dx.chunks_mut(dx_len)) {
            dx.fill(0.);
            task(image * dx_len, &dy[image * dy_len..][..dy_len], dx);
        }
    });
}

/// Runs `$body` for each spot, with the level's type in scope as `S`.
macro_rules! spots {
    ($pool:expr, $lines:expr, [$($from:ident),+] => $to:ident, |$simd:ident, $spot:ident| $body:expr) => {{
        #[inline(always)]
        fn run<S: Simd>($simd: S, pool: &Pool, lines: Range<usize>, $($from: &[f32],)+ $to: &mut [f32]) {
            for_each_spot($simd, pool, lines, #[inline(always)] |$spot| $body);
        }
        dispatch!(simd => run(simd, $pool, $lines, $($from,)+ $to))
    }};
}

pub fn max(pool: &Pool, x: &[f32], out: &mut [f32]) {
    by_lines(pool, out, |lines, start, out| {
        let x = &x[start..];
        spots!(pool, lines, [x] => out, |simd, spot| store::<S>(spot.max(simd, x), &mut out[spot.output()]));
    });
}

pub fn max_select(pool: &Pool, x: &[f32], values: &[f32], out: &mut [f32]) {
    by_lines(pool, out, |lines, start, out| {
        let (x, values) = (&x[start..], &values[start..]);
        spots!(pool, lines, [x, values] => out, |simd, spot| {
            let (best, mut chosen) = (spot.max(simd, x), splat(simd, 0.));
            for &tap in spot.taps.iter().rev() {
                let x = load(simd, &x[spot.input(tap)]);
                chosen = (x.simd_eq(best) | x.is_nan()).select(load(simd, &values[spot.input(tap)]), chosen);
            }
            store::<S>(chosen, &mut out[spot.output()]);
        });
    });
}

pub fn max_backward(pool: &Pool, x: &[f32], dy: &[f32], dx: &mut [f32]) {
    by_images(pool, dy, dx, |start, dy, dx| {
        let x = &x[start..];
        spots!(pool, 0..pool.rows.output, [x, dy] => dx, |simd, spot| {
            let (best, zero, mut unsent) = (spot.max(simd, x), splat(simd, 0.), load(simd, &dy[spot.output()]));
            for &tap in spot.taps {
                let (x, dx) = (load(simd, &x[spot.input(tap)]), &mut dx[spot.input(tap)]);
                let hit = x.simd_eq(best) | x.is_nan();
                store::<S>(load(simd, dx) + hit.select(unsent, zero), dx);
                unsent = hit.select(zero, unsent);
            }
        });
    });
}

pub fn average(pool: &Pool, x: &[f32], out: &mut [f32]) {
    by_lines(pool, out, |lines, start, out| {
        let x = &x[start..];
        spots!(pool, lines, [x] => out, |simd, spot| {
            let mut sum = splat(simd, 0.);
            for &tap in spot.taps {
                sum += load(simd, &x[spot.input(tap)]);
            }
            store::<S>(sum / spot.taps.len() as f32, &mut out[spot.output()]);
        });
    });
}

pub fn average_backward(pool: &Pool, dy: &[f32], dx: &mut [f32]) {
    by_images(pool, dy, dx, |_, dy, dx| {
        spots!(pool, 0..pool.rows.output, [dy] => dx, |simd, spot| {
            let share = load(simd, &dy[spot.output()]) / spot.taps.len() as f32;
            for &tap in spot.taps {
                let dx = &mut dx[spot.input(tap)];
                store::<S>(load(simd, dx) + share, dx);
            }
        });
    });
}
