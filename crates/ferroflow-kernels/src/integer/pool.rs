//! Max and average pooling. Each line of the output first reduces its rows of the input, and then windows along that.

use fearless_simd::prelude::*;

use super::elementwise::quantize_with;
use super::{Grid, Saturation};
use crate::parallel;
use crate::pool::Pool;
use crate::scratch::Scratch;
use crate::simd::dispatch;

/// The greatest byte of each window, clamped to `bounds`.
pub fn max_pool(pool: &Pool, x: &[i8], [low, high]: [i8; 2], out: &mut [i8]) {
    for_lines(pool, x, out, |first_line, out| {
        let mut columns = Scratch::new(pool.cols.input * pool.channels);
        dispatch!(_ => for (line, out) in (first_line..).zip(out.chunks_mut(pool.cols.output * pool.channels)) {
            columns.fill(low);
            for row in input_lines(pool, x, line) {
                columns.iter_mut().zip(row).for_each(|(most, &x): (&mut i8, _)| *most = x.max(*most));
            }
            out.fill(low);
            for (col, out) in out.chunks_exact_mut(pool.channels).enumerate() {
                for pixel in window_pixels(pool, &columns, col) {
                    out.iter_mut().zip(pixel).for_each(|(most, &x)| *most = x.max(*most).min(high));
                }
            }
        });
    });
}

/// `saturation` of the mean of the real numbers in each window, without its padding. The result's scale must be part of
/// the input's.
pub fn average_pool(pool: &Pool, x: &[i8], grid: Grid, saturation: Saturation, out: &mut [i8]) {
    for_lines(
        pool,
        x,
        out,
        |first_line, out| dispatch!(simd => average_lines(simd, pool, x, grid, saturation, first_line, out)),
    );
}

#[inline(always)]
fn average_lines<S: Simd>(
    simd: S,
    pool: &Pool,
    x: &[i8],
    grid: Grid,
    saturation: Saturation,
    first_line: usize,
    out: &mut [i8],
) {
    let line_len = pool.cols.output * pool.channels;
    let mut columns = Scratch::<i32>::new(pool.cols.input * pool.channels);
    let mut means = Scratch::<f32>::new(line_len);
    for (line, out) in (first_line..).zip(out.chunks_mut(line_len)) {
        columns.fill(0);
        for row in input_lines(pool, x, line) {
            for (sum, &x) in columns.iter_mut().zip(row) {
                *sum = sum.wrapping_add(i32::from(x) - i32::from(grid.zero_point));
            }
        }
        means.fill(0.);
        for (col, means) in means.chunks_exact_mut(pool.channels).enumerate() {
            for pixel in window_pixels(pool, &columns, col) {
                means.iter_mut().zip(pixel).for_each(|(mean, &sum)| *mean += sum as f32);
            }
            let count = pool.rows.taps(line % pool.rows.output).len() * pool.cols.taps(col).len();
            means.iter_mut().for_each(|mean| *mean /= count.max(1) as f32);
        }
        quantize_with(simd, &means, grid.scale, saturation, out);
    }
}

fn for_lines(pool: &Pool, x: &[i8], out: &mut [i8], work: impl Fn(usize, &mut [i8]) + Sync) {
    let len = |rows, cols| pool.batch * rows * cols * pool.channels;
    let lens = [len(pool.rows.input, pool.cols.input), len(pool.rows.output, pool.cols.output)];
    assert_eq!([x.len(), out.len()], lens, "a slice does not match {pool:?}");
    parallel::for_each_rows(out, pool.cols.output * pool.channels, (lens[0] + 4 * lens[1]) / 8, work);
}

/// The lines of the input that a line of the output reads.
#[inline(always)]
fn input_lines<'a>(pool: &'a Pool, x: &'a [i8], line: usize) -> impl Iterator<Item = &'a [i8]> {
    let (image, row, len) = (line / pool.rows.output, line % pool.rows.output, pool.cols.input * pool.channels);
    let sources = pool.rows.taps(row).filter_map(move |tap| pool.rows.source(row, tap));
    sources.map(move |source| &x[(image * pool.rows.input + source) * len..][..len])
}

/// The pixels of a line that the window at `col` reads.
#[inline(always)]
fn window_pixels<'a, T>(pool: &'a Pool, line: &'a [T], col: usize) -> impl Iterator<Item = &'a [T]> {
    let sources = pool.cols.taps(col).filter_map(move |tap| pool.cols.source(col, tap));
    sources.map(move |source| &line[source * pool.channels..][..pool.channels])
}
