//! Sums, products, maxima and minima along one run of axes.

use fearless_simd::prelude::*;

use crate::parallel;
use crate::scratch::Scratch;
use crate::simd::vector::{Vector, lanes, load, map, maximum, minimum, splat};
use crate::simd::{self, dispatch};

/// The most terms that one accumulator takes in a row. Longer reductions go in rounds, so their error grows with the
/// logarithm of their length.
const TERMS: usize = 128;
/// Narrower rows are laid side by side, to fill the vectors and hide the latency.
const WIDE: usize = 64;
/// The columns whose running results stay in the first-level cache.
const COLUMNS: usize = 2048;

/// How elements are combined. `Max` and `Min` propagate NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Reduction {
    Sum,
    Prod,
    Max,
    Min,
}

impl Reduction {
    #[inline(always)]
    fn identity(self) -> f32 {
        match self {
            Self::Sum => 0.,
            Self::Prod => 1.,
            Self::Max => f32::NEG_INFINITY,
            Self::Min => f32::INFINITY,
        }
    }

    #[inline(always)]
    fn combine<S: Simd>(self, a: Vector<S>, b: Vector<S>) -> Vector<S> {
        match self {
            Self::Sum => a + b,
            Self::Prod => a * b,
            Self::Max => maximum::<S>(a, b),
            Self::Min => minimum::<S>(a, b),
        }
    }

    /// Reduces a contiguous run to one value.
    #[inline(always)]
    pub(crate) fn run<S: Simd>(self, simd: S, x: &[f32]) -> f32 {
        let identity = splat(simd, self.identity());
        let (mut total, fours) = (identity, x.chunks_exact(4 * lanes::<S>()));
        let ones = fours.remainder().chunks_exact(lanes::<S>());
        if fours.len() > 0 {
            let mut totals = [identity; 4];
            for four in fours {
                for (i, total) in totals.iter_mut().enumerate() {
                    *total = self.combine::<S>(*total, load(simd, &four[i * lanes::<S>()..]));
                }
            }
            let [a, b, c, d] = totals;
            total = self.combine::<S>(self.combine::<S>(a, b), self.combine::<S>(c, d));
        }
        let tail = ones.remainder();
        for one in ones {
            total = self.combine::<S>(total, load(simd, one));
        }
        if !tail.is_empty() {
            let present = Vector::<S>::from_fn(simd, |lane| lane as f32).simd_lt(tail.len() as i32 as f32);
            total = self.combine::<S>(total, present.select(load(simd, tail), identity));
        }
        match self {
            Self::Sum => total.reduce_sum(),
            Self::Prod => total.reduce_product(),
            _ if total.is_nan().any_true() => f32::NAN,
            Self::Max => total.reduce_max(),
            Self::Min => total.reduce_min(),
        }
    }

    /// Combines into `out` the start of each of the rows of `x`, which are `stride` long.
    #[inline(always)]
    fn fold_rows<S: Simd>(self, simd: S, x: &[f32], stride: usize, out: &mut [f32]) {
        let (width, mut at) = (out.len(), 0);
        while at + 3 * stride < x.len() {
            let row = |index: usize| &x[at + index * stride..][..width];
            let (a, b, c, d) = (row(0), row(1), row(2), row(3));
            map!(simd, total in &mut *out, |a, b, c, d| {
                self.combine::<S>(total, self.combine::<S>(self.combine::<S>(a, b), self.combine::<S>(c, d)))
            });
            at += 4 * stride;
        }
        while at < x.len() {
            let row = &x[at..][..width];
            map!(simd, total in &mut *out, |row| self.combine::<S>(total, row));
            at += stride;
        }
    }

    /// Reduces the rows of `x`, which are `inner` long, to as many of their first columns as `out` has.
    #[inline(always)]
    fn columns<S: Simd>(self, simd: S, mut x: &[f32], inner: usize, out: &mut [f32]) {
        out.fill(self.identity());
        if inner < WIDE && out.len() == inner && x.len() >= 64 * inner {
            let (mut wide, whole) = ([self.identity(); 16 * WIDE], x.len() / (16 * inner) * (16 * inner));
            self.fold_rows(simd, &x[..whole], 16 * inner, &mut wide[..16 * inner]);
            self.fold_rows(simd, &wide[..16 * inner], inner, out);
            x = &x[whole..];
        }
        self.fold_rows(simd, x, inner, out);
    }

    /// Computes the part from `start` of a round's output, which has shape `[outer, parts, inner]`.
    #[inline(always)]
    fn round<S: Simd>(self, simd: S, x: &[f32], round: &Round, start: usize, mut out: &mut [f32]) {
        let Round { reduced, inner, part_len, parts } = *round;
        let (mut outer, mut part, mut column) = (start / inner / parts, start / inner % parts, start % inner);
        while !out.is_empty() {
            let rows = part_len.min(reduced - part * part_len);
            let x = &x[(outer * reduced + part * part_len) * inner..][column..rows * inner];
            let block;
            (block, out) = out.split_at_mut(out.len().min(inner - column).min(COLUMNS));
            if inner == 1 {
                block[0] = self.run(simd, x);
            } else {
                self.columns(simd, x, inner, block);
            }
            column += block.len();
            if column == inner {
                (outer, part, column) = if part + 1 == parts { (outer + 1, 0, 0) } else { (outer, part + 1, 0) };
            }
        }
    }
}

/// One pass, which reduces each `part_len` rows to one.
struct Round {
    reduced: usize,
    inner: usize,
    part_len: usize,
    parts: usize,
}

/// Reduces `x`, of shape `[outer, reduced, inner]`, along its middle axis. An empty axis gives the identity.
pub fn reduce(how: Reduction, x: &[f32], [outer, reduced, inner]: [usize; 3], out: &mut [f32]) {
    assert!(x.len() == outer * reduced * inner && out.len() == outer * inner, "the slices do not match their shape");
    if x.is_empty() {
        return out.fill(how.identity());
    }
    let part_len = match inner {
        // A contiguous run has four vectors of accumulators.
        1 => TERMS * 4 * simd::level().lanes(),
        ..WIDE => TERMS * 16,
        _ => TERMS * 2,
    };
    let round = Round { reduced, inner, part_len, parts: reduced.div_ceil(part_len) };
    let run = |out: &mut [f32]| {
        // Tasks take whole narrow rows, since the order of the terms would otherwise depend on where they are cut.
        let unit = if inner < WIDE { inner } else { WIDE };
        let tasks = parallel::tasks_for(x.len() / 6 + outer * 8);
        parallel::for_each_chunk(out, out.len().div_ceil(tasks).next_multiple_of(unit), |start, out| {
            dispatch!(simd => match how {
                Reduction::Sum => Reduction::Sum.round(simd, x, &round, start, out),
                Reduction::Prod => Reduction::Prod.round(simd, x, &round, start, out),
                Reduction::Max => Reduction::Max.round(simd, x, &round, start, out),
                Reduction::Min => Reduction::Min.round(simd, x, &round, start, out),
            });
        });
    };
    if round.parts == 1 {
        return run(out);
    }
    let mut partial = Scratch::new(out.len() * round.parts);
    run(&mut partial);
    reduce(how, &partial, [outer, round.parts, inner], out);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, check, integers, output, pick};

    #[test]
    fn matches_the_naive_twin() {
        type Twin = fn(f32, f32) -> f32;
        let twins: [(Reduction, Twin); 4] = [
            (Reduction::Sum, |a, b| a + b),
            (Reduction::Prod, |a, b| a * b),
            (Reduction::Max, |a, b| if a > b || a.is_nan() { a } else { b }),
            (Reduction::Min, |a, b| if a < b || a.is_nan() { a } else { b }),
        ];
        check(400, |rng| {
            let (how, combine) = pick(rng, &twins);
            let inner = pick(rng, &[0, 1, 1, 1, 3, 16, 63, 70, 2100]);
            let longest = pick(rng, &[3, 70, 60_000 / inner.max(2)]);
            let (outer, reduced) = (rng.usize(..4), rng.usize(..longest));
            let mut x = integers(rng, outer * reduced * inner);
            match how {
                Reduction::Sum => {}
                Reduction::Prod => x.iter_mut().for_each(|x| *x = 1f32.copysign(*x)),
                _ => x.iter_mut().for_each(|x| *x += rng.f32() - 5.),
            }
            if let Some(i) = rng.choice(0..x.len()) {
                x[i] = pick(rng, &[2., f32::NAN, f32::INFINITY]);
            }
            let terms = |i| (0..reduced).map(move |r| (i / inner * reduced + r) * inner + i % inner);
            let want: Vec<_> =
                (0..outer * inner).map(|i| terms(i).map(|i| x[i]).fold(how.identity(), combine)).collect();
            assert_close(&output(want.len(), |out| reduce(how, &x, [outer, reduced, inner], out)), &want, 0.);
        });
    }

    #[test]
    fn long_sums_stay_accurate() {
        let x = vec![0.1; 24_000_000];
        simd::at_each_level(|_| {
            for inner in [1, 3, 64] {
                let sums = output(inner, |out| reduce(Reduction::Sum, &x, [1, x.len() / inner, inner], out));
                assert_close(&sums, &vec![2.4e6 / inner as f32; inner], 3e-6);
            }
        });
    }
}
