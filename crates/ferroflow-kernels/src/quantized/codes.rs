//! Reading a *block* of codes, as many as fill two `f32` vectors, in each format.

use fearless_simd::prelude::*;

use crate::simd::narrow::{MOST_BYTES, padded, read_f16, read_i8, read_words};
use crate::simd::vector::{Vector, lanes};

pub(super) trait Codes {
    const BITS: usize;
    /// Whether one vector gets the even codes and the other the odd ones, which saves shuffling them.
    const SPLITS_PAIRS: bool;
    /// What each of the two vectors must be multiplied by. That is left until they have been summed.
    const UNITS: [f32; 2] = [1.; 2];

    /// # Safety
    /// The block's bytes must be readable.
    unsafe fn read<S: Simd>(simd: S, from: *const u8) -> [Vector<S>; 2];

    #[inline(always)]
    fn block_bytes<S: Simd>() -> usize {
        2 * lanes::<S>() * Self::BITS / 8
    }

    /// The first block of `bytes`, with zeros beyond their end.
    #[inline(always)]
    fn load<S: Simd>(simd: S, bytes: &[u8]) -> [Vector<S>; 2] {
        let mut spare = [0; MOST_BYTES];
        // SAFETY: `padded` gives that many bytes.
        unsafe { Self::read(simd, padded(bytes, Self::block_bytes::<S>(), &mut spare)) }
    }

    /// From the order and the units of [`read`](Self::read) to those of the codes.
    #[inline(always)]
    fn in_order<S: Simd>([first, second]: [Vector<S>; 2]) -> [Vector<S>; 2] {
        let (first, second) = (first * Self::UNITS[0], second * Self::UNITS[1]);
        if Self::SPLITS_PAIRS { first.interleave(second).into() } else { [first, second] }
    }

    /// From the order of the codes to that of [`read`](Self::read).
    #[inline(always)]
    fn as_read<S: Simd>([first, second]: [Vector<S>; 2]) -> [Vector<S>; 2] {
        if Self::SPLITS_PAIRS { first.deinterleave(second).into() } else { [first, second] }
    }
}

pub(super) struct BFloat16;

impl Codes for BFloat16 {
    const BITS: usize = 16;
    const SPLITS_PAIRS: bool = true;

    #[inline(always)]
    unsafe fn read<S: Simd>(simd: S, from: *const u8) -> [Vector<S>; 2] {
        // SAFETY: a block is four bytes for each lane.
        let pairs = unsafe { read_words(simd, from) };
        [(pairs << 16).bitcast(), (pairs & !0xFFFF).bitcast()]
    }
}

pub(super) struct Float16;

impl Codes for Float16 {
    const BITS: usize = 16;
    const SPLITS_PAIRS: bool = false;

    #[inline(always)]
    unsafe fn read<S: Simd>(simd: S, from: *const u8) -> [Vector<S>; 2] {
        // SAFETY: a block is twice two bytes for each lane.
        unsafe { [read_f16(simd, from), read_f16(simd, from.add(2 * lanes::<S>()))] }
    }
}

pub(super) struct Int8;

impl Codes for Int8 {
    const BITS: usize = 8;
    const SPLITS_PAIRS: bool = false;

    #[inline(always)]
    unsafe fn read<S: Simd>(simd: S, from: *const u8) -> [Vector<S>; 2] {
        // SAFETY: a block is twice one byte for each lane.
        unsafe { [read_i8(simd, from).to_float(), read_i8(simd, from.add(lanes::<S>())).to_float()] }
    }
}

pub(super) struct Int4;

impl Codes for Int4 {
    const BITS: usize = 4;
    const SPLITS_PAIRS: bool = true;
    const UNITS: [f32; 2] = [1. / (1 << 28) as f32, 1. / 16.];

    #[inline(always)]
    unsafe fn read<S: Simd>(simd: S, from: *const u8) -> [Vector<S>; 2] {
        // SAFETY: a block is one byte for each lane.
        let pairs = unsafe { read_i8(simd, from) };
        [(pairs << 28).to_float(), (pairs & !0xF).to_float()]
    }
}

/// Compiles `$body` for each format and level, with the format's [`Codes`] as `$codes`, and runs it at the given ones.
macro_rules! with_codes {
    ($format:expr, $level:expr, $codes:ident, $simd:ident => $body:expr) => {
        $crate::quantized::codes::with_codes!(@among [BFloat16, Float16, Int8, Int4] $format, $level, $codes, $simd => $body)
    };
    (@among [$($name:ident),+] $format:expr, $level:expr, $codes:ident, $simd:ident => $body:expr) => {
        match $format {
            $(ferroflow_ir::quantized::Format::$name => {
                type $codes = $crate::quantized::codes::$name;
                $crate::simd::dispatch!($level, $simd => $body)
            })+
        }
    };
}
pub(super) use with_codes;
