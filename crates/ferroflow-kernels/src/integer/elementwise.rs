//! Moving between grids and real numbers, arithmetic on two tensors, and functions that are tables.

use fearless_simd::prelude::*;

use super::{Grid, Saturation};
use crate::parallel;
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::simd::narrow::{MOST_BYTES, padded, read_i8};
use crate::simd::vector::{Vector, lanes, load, splat};

/// Shares out work of about a cycle for every `per_cycle` elements, calling `work` with a first index and the elements.
fn in_parts<T: Send>(out: &mut [T], per_cycle: usize, work: impl Fn(usize, &mut [T]) + Sync) {
    let len = out.len().div_ceil(parallel::tasks_for(out.len() / per_cycle));
    parallel::for_each_chunk(out, len.next_multiple_of(MOST_BYTES), work);
}

/// Stores the first bytes of a vector.
#[inline(always)]
fn store_tail<S: Simd>(bytes: S::i8s, out: &mut [i8]) {
    if !out.is_empty() {
        out.copy_from_slice(&bytes.as_slice()[..out.len()]);
    }
}

/// `saturation(x * factor)`.
pub fn quantize(x: &[f32], factor: f32, saturation: Saturation, out: &mut [i8]) {
    assert_eq!(x.len(), out.len());
    in_parts(out, 4, |start, out| dispatch!(simd => quantize_with(simd, &x[start..], factor, saturation, out)));
}

#[inline(always)]
pub(super) fn quantize_with<S: Simd>(simd: S, x: &[f32], factor: f32, saturation: Saturation, out: &mut [i8]) {
    let saturator = saturation.on(simd);
    let (mut whole, len) = (out.chunks_exact_mut(4 * lanes::<S>()), 4 * lanes::<S>());
    let mut x = x.chunks(len);
    for (out, x) in whole.by_ref().zip(x.by_ref()) {
        saturator.bytes(scaled(simd, &x[..len], factor)).store_slice(out);
    }
    store_tail::<S>(saturator.bytes(scaled(simd, x.next().unwrap_or_default(), factor)), whole.into_remainder());
}

/// The first four vectors of `x`, times a factor.
#[inline(always)]
fn scaled<S: Simd>(simd: S, x: &[f32], factor: f32) -> [Vector<S>; 4] {
    let mut vectors = [splat(simd, 0.); 4];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = load(simd, x.get(index * lanes::<S>()..).unwrap_or_default()) * factor;
    }
    vectors
}

/// The real numbers that bytes stand for.
pub fn dequantize(x: &[i8], grid: Grid, out: &mut [f32]) {
    assert_eq!(x.len(), out.len());
    in_parts(out, 4, |start, out| {
        dispatch!(_ => for (out, &x) in out.iter_mut().zip(&x[start..]) {
            *out = (i32::from(x) - i32::from(grid.zero_point)) as f32 * grid.scale;
        });
    });
}

/// What [`combine`] computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    /// The sum. With a negative scale it is a difference.
    Add,
    /// The product.
    Multiply,
}

/// An input of [`combine`], as rows of some length. Row `r` of the result reads its row `r / repeat % rows`.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    /// The rows.
    pub values: &'a [i8],
    /// What they stand for.
    pub grid: Grid,
    /// How many neighbouring rows of the result read the same row.
    pub repeat: usize,
}

impl<'a> Operand<'a> {
    /// The rest of the row that an element of the result reads.
    fn from(&self, index: usize, row_len: usize) -> &'a [i8] {
        let row = index / row_len / self.repeat % (self.values.len() / row_len);
        &self.values[row * row_len..][index % row_len..row_len]
    }
}

/// `saturation(a + b)` or `saturation(a * b)` of real numbers, so the result's scale must be part of the operands'.
pub fn combine(arithmetic: Arithmetic, [a, b]: [Operand; 2], row_len: usize, saturation: Saturation, out: &mut [i8]) {
    in_parts(out, 2, |mut index, mut out| {
        while !out.is_empty() {
            let rows = [a.from(index, row_len), b.from(index, row_len)];
            let run = out.split_off_mut(..out.len().min(rows[0].len())).expect("it is no longer than the rest");
            dispatch!(simd => combine_rows(simd, arithmetic, rows, [a.grid, b.grid], saturation, run));
            index += run.len();
        }
    });
}

/// The other operand of a sum that follows a convolution, as for [`combine`].
#[derive(Clone, Copy)]
pub struct Residual<'a> {
    /// One for each element of the result.
    pub values: &'a [i8],
    /// Those of the convolution's result and of these values.
    pub grids: [Grid; 2],
    /// That of the sum.
    pub saturation: Saturation,
}

impl Residual<'_> {
    /// Adds to the elements of the result from `start` on.
    pub(super) fn add_to(&self, start: usize, out: &mut [i8]) {
        let mut before = Scratch::new(out.len());
        before.copy_from_slice(out);
        dispatch!(simd => combine_rows(simd, Arithmetic::Add, [&before, &self.values[start..]], self.grids, self.saturation, out));
    }
}

#[inline(always)]
fn combine_rows<S: Simd>(
    simd: S,
    arithmetic: Arithmetic,
    [a, b]: [&[i8]; 2],
    grids: [Grid; 2],
    saturation: Saturation,
    out: &mut [i8],
) {
    let saturator = saturation.on(simd);
    let (len, tail_start) = (4 * lanes::<S>(), out.len() - out.len() % (4 * lanes::<S>()));
    for ((a, b), out) in a.chunks_exact(len).zip(b.chunks_exact(len)).zip(out.chunks_exact_mut(len)) {
        saturator.bytes(combined(simd, arithmetic, [a, b], grids)).store_slice(out);
    }
    if tail_start < out.len() {
        let steps = combined(simd, arithmetic, [&a[tail_start..], &b[tail_start..]], grids);
        store_tail::<S>(saturator.bytes(steps), &mut out[tail_start..]);
    }
}

/// The results for the first bytes of both operands.
#[inline(always)]
fn combined<S: Simd>(simd: S, arithmetic: Arithmetic, [a, b]: [&[i8]; 2], grids: [Grid; 2]) -> [Vector<S>; 4] {
    let (mut results, others) = (reals(simd, a, grids[0]), reals(simd, b, grids[1]));
    for (result, other) in results.iter_mut().zip(others) {
        *result = if arithmetic == Arithmetic::Add { *result + other } else { *result * other };
    }
    results
}

/// What the first bytes stand for.
#[inline(always)]
fn reals<S: Simd>(simd: S, bytes: &[i8], grid: Grid) -> [Vector<S>; 4] {
    let (mut reals, mut spare) = ([splat(simd, 0.); 4], [0; MOST_BYTES]);
    let bytes = padded(bytemuck::cast_slice(bytes), 4 * lanes::<S>(), &mut spare);
    for (index, real) in reals.iter_mut().enumerate() {
        // SAFETY: `padded` gives four vectors' bytes.
        let steps = unsafe { read_i8(simd, bytes.add(index * lanes::<S>())) } - i32::from(grid.zero_point);
        *real = steps.to_float::<Vector<S>>() * grid.scale;
    }
    reals
}

/// Replaces each byte by its entry in a table.
pub fn look_up(table: &[u8; 256], x: &[u8], out: &mut [u8]) {
    assert_eq!(x.len(), out.len());
    in_parts(out, 2, |start, out| dispatch!(simd => look_up_with(simd, table, &x[start..][..out.len()], out)));
}

#[inline(always)]
fn look_up_with<S: Simd>(simd: S, table: &[u8; 256], x: &[u8], out: &mut [u8]) {
    let len = 4 * lanes::<S>();
    // Shuffles of 16 bytes at a time are no faster than loads.
    let shuffled = if len > 16 { x.len() / len * len } else { 0 };
    for (x, out) in x[..shuffled].chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        shuffle(simd, table, S::u8s::from_slice(simd, x)).store_slice(out);
    }
    for (out, &x) in out[shuffled..].iter_mut().zip(&x[shuffled..]) {
        *out = table[usize::from(x)];
    }
}

/// Looks each byte up in every part of the table that one shuffle can reach, and chooses among those by its upper bits.
#[inline(always)]
fn shuffle<S: Simd>(simd: S, table: &[u8; 256], x: S::u8s) -> S::u8s {
    // AVX-512 shuffles across a whole vector.
    let part_len = if lanes::<S>() == 16 { 64 } else { 16 };
    let (within, mut found) = (x & (part_len - 1) as u8, [x; 16]);
    for (found, part) in found.iter_mut().zip(table.chunks_exact(part_len)) {
        *found = match part_len {
            16 => S::u8s::block_splat(fearless_simd::u8x16::from_slice(simd, part)).swizzle_dyn_within_blocks(within),
            _ => S::u8s::from_slice(simd, part).swizzle_dyn(within),
        };
    }
    for bit in part_len.ilog2()..8 {
        let is_upper = (x.bitcast::<S::u16s>() << (7 - bit)).bitcast::<S::i8s>().simd_lt(0);
        for pair in 0..128 >> bit {
            found[pair] = is_upper.select(found[2 * pair + 1], found[2 * pair]);
        }
    }
    found[0]
}
