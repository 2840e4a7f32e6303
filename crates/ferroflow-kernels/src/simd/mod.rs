//! The choice of instruction set, made at run time.
//!
//! The best level that the CPU has is used, unless the environment variable `FERROFLOW_SIMD` caps it at `avx2` or
//! `baseline` (SSE2 on x86-64, NEON on AArch64). Any other value caps nothing.

pub(crate) mod narrow;
pub(crate) mod transpose;
pub(crate) mod vector;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Level(pub(crate) fearless_simd::Level);

impl Level {
    /// `"avx512"`, `"avx2"` or `"baseline"`.
    pub fn name(self) -> &'static str {
        match self.lanes() {
            16 => "avx512",
            8 => "avx2",
            _ => "baseline",
        }
    }

    /// How many `f32` a vector holds.
    pub fn lanes(self) -> usize {
        dispatch!(self, simd => vector::lanes_of(simd))
    }
}

/// The levels that the CPU has and the environment allows, best first.
static LEVELS: LazyLock<Vec<Level>> = LazyLock::new(|| {
    let mut levels = vec![Level(fearless_simd::Level::new())];
    #[cfg(target_arch = "x86_64")]
    {
        use fearless_simd::Level::{Avx2, Sse2};
        let best = levels[0].0;
        levels.extend([best.as_avx2().map(Avx2), best.as_sse2().map(Sse2)].into_iter().flatten().map(Level));
    }
    levels.dedup_by_key(|level| level.name());
    let cap = std::env::var("FERROFLOW_SIMD").unwrap_or_default();
    levels.split_off(levels.iter().position(|level| cap.eq_ignore_ascii_case(level.name())).unwrap_or(0))
});

static CURRENT: AtomicUsize = AtomicUsize::new(0);

/// The level in use.
#[inline]
pub fn level() -> Level {
    LEVELS[CURRENT.load(Relaxed)]
}

/// Calls `test` with each available level in use, for tests and benchmarks.
///
/// The level is the whole process's, so calls take turns and must not nest. Kernels that run meanwhile on other threads
/// stay correct, though their last bits may change.
pub fn at_each_level(mut test: impl FnMut(Level)) {
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.store(0, Relaxed);
        }
    }
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let _restore = Restore;
    for (index, &level) in LEVELS.iter().enumerate() {
        CURRENT.store(index, Relaxed);
        test(level);
    }
}

/// Asks for a cache line in the first level if `NEAR`, and else in the second.
#[inline(always)]
pub(crate) fn prefetch<const NEAR: bool>(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, valid for any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if NEAR { _mm_prefetch::<_MM_HINT_T0>(address.cast()) } else { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Asks for all of a slice in the second level of the cache.
#[inline(always)]
pub(crate) fn prefetch_all(values: &[f32]) {
    values.chunks(crate::scratch::LINE).for_each(|line| prefetch::<false>(line.as_ptr().cast()));
}

/// Compiles `$body` once for each level and runs it at the given one, or else the one in use. Whatever it calls must
/// be `#[inline(always)]` to be compiled for that level too.
///
/// Unlike `fearless_simd`'s own macro this leaves out SSE4.2, which saves a quarter of the code.
macro_rules! dispatch {
    ($simd:pat => $body:expr) => {
        $crate::simd::dispatch!($crate::simd::level(), $simd => $body)
    };
    ($level:expr, $simd:pat => $body:expr) => {{
        let level = $level.0;
        #[cfg(target_arch = "x86_64")]
        let result = match level {
            fearless_simd::Level::Avx512(token) => $crate::simd::dispatch!(@with token, $simd => $body),
            fearless_simd::Level::Avx2(token) => $crate::simd::dispatch!(@with token, $simd => $body),
            _ => $crate::simd::dispatch!(@with level.as_sse2().expect("x86-64 has SSE2"), $simd => $body),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(level, $simd => $body);
        result
    }};
    (@with $token:expr, $simd:pat => $body:expr) => {{
        let token = $token;
        fearless_simd::Simd::vectorize(token, #[inline(always)] || {
            let $simd = token;
            $body
        })
    }};
}
pub(crate) use dispatch;
