//! Dynamic-range quantisation: floats are rounded to bytes in each call, on a grid that fits their row or image.

use fearless_simd::prelude::*;
use ferroflow_ir::quantized::Rounding;

use super::elementwise::quantize_with;
use super::{Filter, Grid, Input, Output, Saturation, convolve};
use crate::conv::Conv;
use crate::parallel::{self, Disjoint};
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::simd::vector::{lanes, load, splat};

/// Convolves floats with int8 weights that have a scale for each output channel. Each image gets its own grid.
pub fn convolve_dynamic(conv: &Conv, x: &[f32], rounding: Rounding, filter: Filter, scales: &[f32], out: &mut [f32]) {
    let mut bytes = Scratch::new(x.len());
    let grids = quantize_rows(x, conv.batch, rounding, &mut bytes);
    convolve(conv, Input { values: &bytes, grids: &grids }, filter, Output::Float32(out, scales));
}

/// The nearest real numbers on the grid of each of `rows` rows.
pub fn round_rows(x: &[f32], rows: usize, rounding: Rounding, out: &mut [f32]) {
    let (mut bytes, row_len) = (Scratch::new(x.len()), (x.len() / rows.max(1)).max(1));
    let grids = quantize_rows(x, rows, rounding, &mut bytes);
    for ((bytes, out), grid) in bytes.chunks(row_len).zip(out.chunks_mut(row_len)).zip(grids) {
        super::dequantize(bytes, grid, out);
    }
}

fn quantize_rows(x: &[f32], rows: usize, rounding: Rounding, bytes: &mut [i8]) -> Vec<Grid> {
    let (mut grids, row_len) = (vec![Grid::INTEGERS; rows], x.len() / rows.max(1));
    let bytes = Disjoint(bytes[..x.len()].as_mut_ptr());
    parallel::for_each_rows(&mut grids, 1, x.len() / 2, |first_row, grids| {
        dispatch!(simd => for (row, grid) in (first_row..).zip(grids) {
            // SAFETY: the rows lie apart within the bytes, and each belongs to one task.
            let out = unsafe { std::slice::from_raw_parts_mut(bytes.get().add(row * row_len), row_len) };
            *grid = quantize_row(simd, &x[row * row_len..][..row_len], rounding, out);
        });
    });
    grids
}

#[inline(always)]
fn quantize_row<S: Simd>(simd: S, x: &[f32], rounding: Rounding, out: &mut [i8]) -> Grid {
    // `poison` turns NaN if any element is not finite, and then so do the scale and all the row's results.
    let [mut least, mut most, mut poison] = [splat(simd, 0.); 3];
    for x in x.chunks(lanes::<S>()) {
        let x = load(simd, x);
        least = least.min(x);
        most = most.max(x);
        poison = x.mul_add(0., poison);
    }
    let (factor, zero_point) = rounding.fit(least.reduce_min(), most.reduce_max());
    quantize_with(simd, x, factor, Saturation::new(zero_point), out);
    Grid { scale: 1. / factor + poison.reduce_sum(), zero_point }
}
