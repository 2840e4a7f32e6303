//! `softmax(scale · Q Kᵀ) V` for each head, on arrays of `[batch, steps, heads, width]`.
//!
//! A task takes some queries through every head, so its scores stay in the cache and nothing is transposed in memory.

use crate::matmul::{Product, Windows};
use crate::parallel;
use crate::scratch::Scratch;
use crate::simd::dispatch;
use crate::softmax::softmax;

/// Enough queries to be worth packing a head's keys and values for.
const QUERIES_AT_ONCE: usize = 128;

/// The sizes, none of which is zero.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    /// The queries of a sample.
    pub queries: usize,
    /// The keys of a sample, and its values.
    pub keys: usize,
    /// The heads.
    pub heads: usize,
    /// The width of a query and of a key.
    pub key_width: usize,
    /// The width of a value and of a result.
    pub value_width: usize,
    /// What the scores are multiplied by.
    pub scale: f32,
}

impl Attention {
    /// Writes `[batch, queries, heads, value_width]`.
    pub fn forward(&self, [q, k, v]: [&[f32]; 3], out: &mut [f32]) {
        let Self { queries, keys, heads, key_width, value_width, scale } = *self;
        let rows = out.len() / (heads * value_width);
        let lens = [rows * key_width, rows / queries * keys * key_width, rows / queries * keys * value_width];
        assert_eq!([q.len(), k.len(), v.len()], lens.map(|len| len * heads), "the slices do not match {self:?}");
        let tasks = parallel::tasks_for(rows * heads * keys * (key_width + value_width) / 8)
            .min(parallel::threads().max(rows / QUERIES_AT_ONCE));
        parallel::for_each_chunk(out, rows.div_ceil(tasks) * heads * value_width, |start, mut out| {
            let mut row = start / (heads * value_width);
            while !out.is_empty() {
                let count = (out.len() / (heads * value_width)).min(queries - row % queries).min(QUERIES_AT_ONCE);
                let (own, first_key) = (
                    out.split_off_mut(..count * heads * value_width).expect("the rows are the task's"),
                    row / queries * keys,
                );
                let lens = [count * heads * key_width, count * keys, count * keys, count * value_width];
                let mut scratch = Scratch::<f32>::new(lens.iter().map(|len| len.next_multiple_of(16)).sum());
                let mut rest = &mut scratch[..];
                let [query, scores, weights, result] = lens.map(|len| {
                    &mut rest.split_off_mut(..len.next_multiple_of(16)).expect("there is room for each")[..len]
                });
                let given = &q[row * heads * key_width..];
                dispatch!(_ => query.iter_mut().zip(given).for_each(|(scaled, value)| *scaled = value * scale));
                let scoring = Product { m: count, n: keys, k: key_width, transpose_a: false, transpose_b: true };
                let weighing = Product { n: value_width, k: keys, transpose_b: false, ..scoring };
                for head in 0..heads {
                    let first = first_key * heads + head;
                    let (key, value) = (&k[first * key_width..], &v[first * value_width..]);
                    let of_keys = Windows { a_stride: heads * key_width, b_stride: heads * key_width };
                    of_keys.matmul(scoring, &query[head * key_width..], key, scores);
                    softmax(scores, keys, weights);
                    Windows { a_stride: keys, b_stride: heads * value_width }.matmul(weighing, weights, value, result);
                    for (row, result) in own.chunks_exact_mut(heads * value_width).zip(result.chunks_exact(value_width))
                    {
                        row[head * value_width..][..value_width].copy_from_slice(result);
                    }
                }
                row += count;
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, check, integers, output, pick};

    fn naive(shape: Attention, [q, k, v]: [&[f32]; 3], at: usize) -> f32 {
        let Attention { queries, keys, heads, key_width, value_width, scale } = shape;
        let (query, column) = (at / value_width, at % value_width);
        let key = |key: usize| (query / heads / queries * keys + key) * heads + query % heads;
        let score = |j| {
            (0..key_width).map(|i| f64::from(scale * q[query * key_width + i] * k[key(j) * key_width + i])).sum::<f64>()
        };
        let weighted = (0..keys).map(|j| score(j).exp() * f64::from(v[key(j) * value_width + column]));
        (weighted.sum::<f64>() / (0..keys).map(|j| score(j).exp()).sum::<f64>()) as f32
    }

    #[test]
    fn matches_the_naive_twin() {
        check(20, |rng| {
            let [batch, heads, queries, keys] =
                [rng.usize(1..3), rng.usize(1..4), pick(rng, &[1, 7, 140]), pick(rng, &[1, 5, 20])];
            let shape = Attention {
                queries,
                keys,
                heads,
                key_width: pick(rng, &[1, 9]),
                value_width: pick(rng, &[3, 18]),
                scale: 0.125,
            };
            let lens = [
                queries * shape.key_width,
                keys * shape.key_width,
                keys * shape.value_width,
                queries * shape.value_width,
            ];
            let [q, k, v, room] = lens.map(|len| integers(rng, batch * heads * len));
            let want: Vec<_> = (0..room.len()).map(|at| naive(shape, [&q, &k, &v], at)).collect();
            assert_close(&output(room.len(), |out| shape.forward([&q, &k, &v], out)), &want, 1e-5);
        });
    }
}
