//! Loads, stores and comparisons on native `f32` vectors, beyond those of `fearless_simd`.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy};

use fearless_simd::prelude::*;

/// The native `f32` vector of a level.
pub type Vector<S> = <S as Simd>::f32s;

#[inline(always)]
pub const fn lanes<S: Simd>() -> usize {
    Vector::<S>::LEN
}

#[inline(always)]
pub fn lanes_of<S: Simd>(_: S) -> usize {
    lanes::<S>()
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Vector<S> {
    Vector::<S>::splat(simd, value)
}

/// The first elements of `values`, as many as fit, and then zeros.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32]) -> Vector<S> {
    if let Some(values) = values.get(..lanes::<S>()) {
        return Vector::<S>::from_slice(simd, values);
    }
    // An empty slice may point at no page, and a masked load from there takes hundreds of cycles.
    if values.is_empty() {
        return Vector::<S>::splat(simd, 0.);
    }
    // SAFETY: the slice is shorter than a vector, and readable.
    unsafe { read_first(simd, values.as_ptr(), values.len()) }
}

/// Stores as many lanes as `out` has room for.
#[inline(always)]
pub fn store<S: Simd>(vector: Vector<S>, out: &mut [f32]) {
    if let Some(out) = out.get_mut(..lanes::<S>()) {
        return vector.store_slice(out);
    }
    // SAFETY: the slice is shorter than a vector, and writable.
    unsafe { write_first::<S>(vector, out.as_mut_ptr(), out.len()) }
}

/// # Safety
/// A whole vector must be readable.
#[inline(always)]
pub unsafe fn read<S: Simd>(simd: S, from: *const f32) -> Vector<S> {
    // SAFETY: the caller vouches for the elements, and their array needs no more alignment than they do.
    Vector::<S>::load_array(simd, unsafe { *from.cast() })
}

/// # Safety
/// A whole vector must be writable.
#[inline(always)]
pub unsafe fn write<S: Simd>(vector: Vector<S>, to: *mut f32) {
    // SAFETY: as in `read`.
    unsafe { *to.cast() = vector.to_array() };
}

/// Reads `count` elements, and zeroes the other lanes.
///
/// # Safety
/// `count` must be at most the number of lanes, and that many elements readable.
#[inline(always)]
pub unsafe fn read_first<S: Simd>(simd: S, from: *const f32, count: usize) -> Vector<S> {
    // SAFETY: the token proves the instruction set, whose register is the vector's whole content. Lanes that are masked
    // off touch no memory.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        match simd.level() {
            fearless_simd::Level::Avx512(_) => return transmute_copy(&_mm512_maskz_loadu_ps(bit_mask(count), from)),
            fearless_simd::Level::Avx2(_) => return transmute_copy(&_mm256_maskload_ps(from, lane_mask(count))),
            _ => {}
        }
    }
    // SAFETY: only the first `count` elements are read.
    Vector::<S>::from_fn(simd, |lane| if lane < count { unsafe { *from.add(lane) } } else { 0. })
}

/// Writes the first `count` lanes.
///
/// # Safety
/// `count` must be at most the number of lanes, and that many elements writable.
#[inline(always)]
pub unsafe fn write_first<S: Simd>(vector: Vector<S>, to: *mut f32, count: usize) {
    // SAFETY: as in `read_first`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        match vector.token().level() {
            fearless_simd::Level::Avx512(_) => {
                return _mm512_mask_storeu_ps(to, bit_mask(count), transmute_copy(&vector));
            }
            fearless_simd::Level::Avx2(_) => return _mm256_maskstore_ps(to, lane_mask(count), transmute_copy(&vector)),
            _ => {}
        }
    }
    for lane in (0..lanes::<S>()).filter(|&lane| lane < count) {
        // SAFETY: the lane is one of the first `count`.
        unsafe { *to.add(lane) = vector[lane] };
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn bit_mask(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

/// # Safety
/// The CPU must have AVX2.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn lane_mask(count: usize) -> __m256i {
    // SAFETY: the caller vouches for the instruction set.
    unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
}

/// `a` where it is greater, and else `b`, even if either is NaN. That is exactly what x86's `maxps` does.
#[inline(always)]
fn greater_or_second<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
    if cfg!(target_arch = "x86_64") { a.max(b) } else { a.simd_gt(b).select(a, b) }
}

#[inline(always)]
fn less_or_second<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
    if cfg!(target_arch = "x86_64") { a.min(b) } else { a.simd_lt(b).select(a, b) }
}

/// The larger of each pair, or NaN if either is.
#[inline(always)]
pub fn maximum<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
    a.is_nan().select(a, greater_or_second::<S>(a, b))
}

/// The smaller of each pair, or NaN if either is.
#[inline(always)]
pub fn minimum<S: Simd>(a: Vector<S>, b: Vector<S>) -> Vector<S> {
    a.is_nan().select(a, less_or_second::<S>(a, b))
}

/// `x` raised to `low`. NaN stays.
#[inline(always)]
pub fn at_least<S: Simd>(x: Vector<S>, low: f32) -> Vector<S> {
    greater_or_second::<S>(splat(x.token(), low), x)
}

/// `x` lowered to `high`. NaN stays.
#[inline(always)]
pub fn at_most<S: Simd>(x: Vector<S>, high: f32) -> Vector<S> {
    less_or_second::<S>(splat(x.token(), high), x)
}

/// Sets each vector of `$out` to `$body` of the vectors at the same place in the named slices, which are as long.
/// `old in $out` names the vector that is replaced. The tail goes through the same arithmetic, so an element's result
/// does not depend on its position. The level's type must be in scope as `S`.
macro_rules! map {
    ($simd:expr, $old:ident in $out:expr, |$($input:ident),* $(,)?| $body:expr) => {{
        use $crate::simd::vector::{lanes, load, store};
        let out: &mut [f32] = $out;
        $(assert!($input.len() == out.len(), "operands differ in length");)*
        let mut whole = out.chunks_exact_mut(lanes::<S>());
        $(let mut $input = $input.chunks_exact(lanes::<S>());)*
        while let (Some(out), $(Some($input),)*) = (whole.next(), $($input.next(),)*) {
            let ($old, $($input,)*) = (load($simd, out), $(load($simd, $input),)*);
            store::<S>($body, out);
        }
        let tail = whole.into_remainder();
        if !tail.is_empty() {
            let ($old, $($input,)*) = (load($simd, tail), $(load($simd, $input.remainder()),)*);
            store::<S>($body, tail);
        }
    }};
    ($simd:expr, $old:ident in $out:expr, $body:expr) => {
        $crate::simd::vector::map!($simd, $old in $out, |,| $body)
    };
    ($simd:expr, $out:expr, |$($input:ident),+| $body:expr) => {
        $crate::simd::vector::map!($simd, _stale in $out, |$($input),+| $body)
    };
}
pub(crate) use map;
