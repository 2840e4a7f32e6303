//! Between `f32` vectors and numbers of 8 or 16 bits.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy};

use fearless_simd::prelude::*;

use super::vector::{Vector, lanes, splat};

/// The native `i32` vector of a level, which has as many lanes as a [`Vector`].
pub type Words<S> = <S as Simd>::i32s;

/// The bytes of the widest vector.
pub const MOST_BYTES: usize = 64;

/// Reads a whole vector of any bytes.
///
/// # Safety
/// Four bytes for each lane must be readable.
#[inline(always)]
pub unsafe fn read_words<S: Simd>(simd: S, from: *const u8) -> Words<S> {
    // SAFETY: the caller vouches for the bytes, and any bits are an `i32`.
    Words::<S>::load_array(simd, unsafe { from.cast::<<Words<S> as SimdBase<S>>::Array>().read_unaligned() })
}

/// Reads a signed byte into each lane.
///
/// # Safety
/// One byte for each lane must be readable.
#[inline(always)]
pub unsafe fn read_i8<S: Simd>(simd: S, from: *const u8) -> Words<S> {
    // SAFETY: the token proves the instruction set, whose register is the vector's whole content.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        match simd.level() {
            fearless_simd::Level::Avx512(_) => {
                return transmute_copy(&_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())));
            }
            fearless_simd::Level::Avx2(_) => {
                return transmute_copy(&_mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast())));
            }
            _ => {}
        }
    }
    // SAFETY: the other levels have four lanes.
    let bytes = Words::<S>::splat(simd, unsafe { from.cast::<i32>().read_unaligned() }).bitcast::<S::i8s>();
    bytes.widen().0.widen().0
}

/// Reads a float16 into each lane.
///
/// # Safety
/// Two bytes for each lane must be readable.
#[inline(always)]
pub unsafe fn read_f16<S: Simd>(simd: S, from: *const u8) -> Vector<S> {
    // SAFETY: as in `read_i8`. Both levels include F16C.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        match simd.level() {
            fearless_simd::Level::Avx512(_) => {
                return transmute_copy(&_mm512_cvtph_ps(_mm256_loadu_si256(from.cast())));
            }
            fearless_simd::Level::Avx2(_) => return transmute_copy(&_mm256_cvtph_ps(_mm_loadu_si128(from.cast()))),
            _ => {}
        }
    }
    // SAFETY: each lane reads its own two bytes.
    let bits = |lane: usize| unsafe { from.cast::<u16>().add(lane).read_unaligned() };
    Vector::<S>::from_fn(simd, |lane| half::f16::from_bits(bits(lane)).to_f32_const())
}

/// Where `len` bytes can be read: `bytes`, or if they are too few, a copy in `spare` that ends in zeros.
#[inline(always)]
pub fn padded(bytes: &[u8], len: usize, spare: &mut [u8; MOST_BYTES]) -> *const u8 {
    if bytes.len() >= len {
        return bytes.as_ptr();
    }
    spare.fill(0);
    spare[..bytes.len()].copy_from_slice(bytes);
    spare.as_ptr()
}

/// How real numbers, in steps of a grid, become bytes: to the nearest with ties to even, plus a zero point, and clamped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Saturation {
    /// The byte that stands for zero.
    pub zero_point: i8,
    /// The least byte.
    pub low: i8,
    /// The greatest byte, which is not below `low`.
    pub high: i8,
}

impl Saturation {
    /// Onto all bytes.
    pub fn new(zero_point: i8) -> Self {
        Self { zero_point, low: i8::MIN, high: i8::MAX }
    }

    /// One byte. What NaN becomes is not defined.
    pub fn byte(self, steps: f32) -> i8 {
        (steps.round_ties_even() + f32::from(self.zero_point)).clamp(self.low.into(), self.high.into()) as i8
    }

    /// The same in vectors.
    #[inline(always)]
    pub(crate) fn on<S: Simd>(self, simd: S) -> Saturator<S> {
        Saturator {
            most: splat(simd, f32::from(self.high) - f32::from(self.zero_point)),
            zero_point: S::i16s::splat(simd, self.zero_point.into()),
            low: S::i8s::splat(simd, self.low),
        }
    }
}

/// A [`Saturation`] in vectors.
#[derive(Clone, Copy)]
pub struct Saturator<S: Simd> {
    most: Vector<S>,
    zero_point: S::i16s,
    low: S::i8s,
}

impl<S: Simd> Saturator<S> {
    /// The bytes of four vectors, in order.
    #[inline(always)]
    pub fn bytes(&self, steps: [Vector<S>; 4]) -> S::i8s {
        let simd = self.most.token();
        let mut words = [Words::<S>::splat(simd, 0); 4];
        for (word, steps) in words.iter_mut().zip(steps) {
            // The upper bound comes first, since x86 turns a float that is too large into the least integer.
            *word = nearest::<S>(simd, self.most.min(steps));
        }
        shifted_bytes(simd, words, self.zero_point).max(self.low)
    }
}

#[inline(always)]
fn nearest<S: Simd>(simd: S, x: Vector<S>) -> Words<S> {
    // SAFETY: as in `read_i8`. Rust keeps the rounding mode at ties to even.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        match simd.level() {
            fearless_simd::Level::Avx512(_) => transmute_copy(&_mm512_cvtps_epi32(transmute_copy(&x))),
            fearless_simd::Level::Avx2(_) => transmute_copy(&_mm256_cvtps_epi32(transmute_copy(&x))),
            _ => transmute_copy(&_mm_cvtps_epi32(transmute_copy(&x))),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = simd;
        x.round_ties_even().to_int()
    }
}

/// Adds `shift` to each word, and narrows it with saturation.
#[inline(always)]
fn shifted_bytes<S: Simd>(simd: S, [a, b, c, d]: [Words<S>; 4], shift: S::i16s) -> S::i8s {
    // x86 narrows within blocks of 128 bits, and one shuffle at the end puts all in order.
    // SAFETY: as in `read_i8`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use transmute_copy as raw;
        match simd.level() {
            fearless_simd::Level::Avx512(_) => {
                let first = _mm512_adds_epi16(_mm512_packs_epi32(raw(&a), raw(&b)), raw(&shift));
                let second = _mm512_adds_epi16(_mm512_packs_epi32(raw(&c), raw(&d)), raw(&shift));
                let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
                return raw(&_mm512_permutexvar_epi32(order, _mm512_packs_epi16(first, second)));
            }
            fearless_simd::Level::Avx2(_) => {
                let first = _mm256_adds_epi16(_mm256_packs_epi32(raw(&a), raw(&b)), raw(&shift));
                let second = _mm256_adds_epi16(_mm256_packs_epi32(raw(&c), raw(&d)), raw(&shift));
                let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
                return raw(&_mm256_permutevar8x32_epi32(_mm256_packs_epi16(first, second), order));
            }
            _ => {}
        }
    }
    let _ = simd;
    a.saturating_narrow(b).saturating_add(shift).saturating_narrow(c.saturating_narrow(d).saturating_add(shift))
}

/// Rows of bytes in an output, which a register tile writes.
#[derive(Clone, Copy)]
pub struct ByteRows {
    pub first: *mut i8,
    pub stride: usize,
    pub count: usize,
    pub len: usize,
}

impl ByteRows {
    /// Copies the starts of the first rows of a tile that has `ROWS`, each of `VECTORS` times the lanes.
    ///
    /// # Safety
    /// These rows must be writable, and no longer than the tile's, which are at most [`MOST_BYTES`].
    #[inline(always)]
    pub unsafe fn write<S: Simd, const ROWS: usize, const VECTORS: usize>(self, simd: S, tile: &[i8]) {
        let whole = VECTORS * lanes::<S>();
        let rows = tile[..ROWS * whole].chunks_exact(whole).zip(0..self.count);
        let rows = rows.map(|(row, index)| (row.as_ptr(), self.first.wrapping_add(index * self.stride)));
        // SAFETY: no more than `len` bytes of a row are touched, by the mask or by the length.
        unsafe {
            match simd.level() {
                _ if self.len == whole => {
                    for (from, to) in rows {
                        to.copy_from_nonoverlapping(from, whole);
                    }
                }
                #[cfg(target_arch = "x86_64")]
                fearless_simd::Level::Avx512(_) => {
                    let mask = (1 << self.len) - 1;
                    for (from, to) in rows {
                        _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
                    }
                }
                _ => rows.for_each(|(from, to)| to.copy_from_nonoverlapping(from, self.len)),
            }
        }
    }
}
