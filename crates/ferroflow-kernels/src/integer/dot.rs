//! The instructions that add a few products to each 32-bit lane.
//!
//! AVX2's own byte product, `vpmaddubsw`, saturates at 16 bits. So without VNNI or NEON's `sdot`, both factors are widened to
//! 16 bits, which is exact and on AMD's cores as fast.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy};

use fearless_simd::prelude::*;

use super::band::Staging;
use crate::simd::Level;
use crate::simd::narrow::Words;

/// One way to multiply. A value of it proves that the CPU has the instructions.
pub(super) trait Dot: Copy {
    type Simd: Simd;
    /// How the input is held. A word has as many terms as fit.
    const STAGING: Staging;
    /// The terms in a word.
    const TERMS: usize = if matches!(Self::STAGING, Staging::Centered) { 2 } else { 4 };

    fn simd(self) -> Self::Simd;

    /// `sums` plus the products of the terms in each lane.
    fn add(self, sums: Words<Self::Simd>, input: Words<Self::Simd>, weights: Words<Self::Simd>) -> Words<Self::Simd>;
}

/// Two `i16` by two `i16`.
#[derive(Clone, Copy)]
pub(super) struct Pairs<S>(pub S);

impl<S: Simd> Dot for Pairs<S> {
    type Simd = S;
    const STAGING: Staging = Staging::Centered;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: Words<S>, input: Words<S>, weights: Words<S>) -> Words<S> {
        sums + input.bitcast::<S::i16s>().pairwise_dot_product(weights.bitcast::<S::i16s>())
    }
}

/// Four bytes by four bytes: VNNI takes the input as unsigned, and NEON as signed.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[derive(Clone, Copy)]
pub(super) struct Quads<S>(S);

#[cfg(target_arch = "x86_64")]
impl<S: Simd> Dot for Quads<S> {
    type Simd = S;
    const STAGING: Staging = Staging::Lifted(128);

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: Words<S>, input: Words<S>, weights: Words<S>) -> Words<S> {
        use transmute_copy as raw;
        // SAFETY: `Method::of` makes this only at these two levels, and at AVX2 only if the CPU has AVX-VNNI. The level of
        // AVX-512 includes its VNNI. The register is the vector's whole content.
        unsafe {
            match self.0.level() {
                fearless_simd::Level::Avx512(_) => raw(&_mm512_dpbusd_epi32(raw(&sums), raw(&input), raw(&weights))),
                _ => raw(&_mm256_dpbusd_avx_epi32(raw(&sums), raw(&input), raw(&weights))),
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl Dot for Quads<fearless_simd::Neon> {
    type Simd = fearless_simd::Neon;
    const STAGING: Staging = Staging::Lifted(0);

    #[inline(always)]
    fn simd(self) -> Self::Simd {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: Words<Self::Simd>, input: Words<Self::Simd>, weights: Words<Self::Simd>) -> Words<Self::Simd> {
        use std::arch::aarch64::int32x4_t;

        // The intrinsic is not stable.
        #[inline]
        #[target_feature(enable = "dotprod")]
        fn sdot(mut sums: int32x4_t, input: int32x4_t, weights: int32x4_t) -> int32x4_t {
            // SAFETY: the instruction touches only these registers.
            unsafe {
                std::arch::asm!(
                    "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                    inout(vreg) sums, in(vreg) input, in(vreg) weights,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
        // SAFETY: `Method::of` makes this only if the CPU has the dot products.
        unsafe { sdot(sums.into(), input.into(), weights.into()) }.simd_into(self.0)
    }
}

/// What VNNI does, in plain instructions, so that every CPU tests all that surrounds it.
#[cfg(test)]
#[derive(Clone, Copy)]
pub(super) struct SlowQuads<S>(pub S);

#[cfg(test)]
impl<S: Simd> Dot for SlowQuads<S> {
    type Simd = S;
    const STAGING: Staging = Staging::Lifted(128);

    fn simd(self) -> S {
        self.0
    }

    fn add(self, sums: Words<S>, input: Words<S>, weights: Words<S>) -> Words<S> {
        (0..4).fold(sums, |sums, byte| sums + ((input >> (8 * byte)) & 255) * (weights << (24 - 8 * byte) >> 24))
    }
}

/// Work that is compiled for each [`Dot`].
pub(super) trait Job {
    /// Implementations must be `#[inline(always)]`.
    fn run<D: Dot>(self, dot: D);
}

/// The [`Dot`] that a call uses.
#[derive(Clone, Copy)]
pub(super) enum Method {
    Pairs(Level),
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(Quads<fearless_simd::Avx512>),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(Quads<fearless_simd::Avx2>),
    #[cfg(target_arch = "aarch64")]
    NeonDot(Quads<fearless_simd::Neon>),
    #[cfg(test)]
    SlowQuads(Level),
}

impl Method {
    /// The fastest at a level. Weights that have a zero point do not fit a byte without it, so they take pairs.
    pub fn of(level: Level, are_weights_bytes: bool) -> Self {
        match level.0 {
            _ if !are_weights_bytes => Self::Pairs(level),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512(token) => Self::Avx512Vnni(Quads(token)),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(token) if is_x86_feature_detected!("avxvnni") => Self::AvxVnni(Quads(token)),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::Neon(token) if std::arch::is_aarch64_feature_detected!("dotprod") => {
                Self::NeonDot(Quads(token))
            }
            _ => Self::Pairs(level),
        }
    }

    pub fn run(self, job: impl Job) {
        match self {
            Self::Pairs(level) => crate::simd::dispatch!(level, simd => job.run(Pairs(simd))),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni(dot) => crate::simd::dispatch!(@with dot.0, _ => job.run(dot)),
            // SAFETY: the token proves AVX2's level, and `of` has found the extension.
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni(dot) => unsafe { with_extension(dot, job) },
            // SAFETY: `of` has found the extension.
            #[cfg(target_arch = "aarch64")]
            Self::NeonDot(dot) => unsafe { with_extension(dot, job) },
            #[cfg(test)]
            Self::SlowQuads(level) => crate::simd::dispatch!(level, simd => job.run(SlowQuads(simd))),
        }
    }

    /// The lanes of a vector, and how the input is held.
    pub fn layout(self) -> (usize, Staging) {
        struct Ask<'a>(&'a mut (usize, Staging));
        impl Job for Ask<'_> {
            #[inline(always)]
            fn run<D: Dot>(self, _: D) {
                *self.0 = (Words::<D::Simd>::LEN, D::STAGING);
            }
        }
        let mut layout = (0, Staging::Centered);
        self.run(Ask(&mut layout));
        layout
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(
    target_arch = "x86_64",
    target_feature(enable = "avxvnni,avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave")
)]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "dotprod"))]
fn with_extension(dot: impl Dot, job: impl Job) {
    job.run(dot);
}
