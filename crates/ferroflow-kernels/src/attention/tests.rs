//! Both passes against a scalar twin that stores all scores.

use fastrand::Rng;
use ferroflow_ir::attention::dropout;

use super::*;
use crate::parallel::with_threads;
use crate::testing::{assert_close, check, integers, pick};

/// An array that broadcasts to the scores, with its sizes.
type Spread<T> = Option<(Vec<T>, [usize; 4])>;

struct Case {
    settings: Attention,
    sizes: Sizes,
    /// The query, key and value.
    operands: [Vec<f32>; 3],
    doutput: Vec<f32>,
    mask: Spread<u8>,
    bias: Spread<f32>,
    seeds: Option<Vec<u32>>,
}

fn element<T: Copy>(array: &Spread<T>, index: [usize; 4]) -> Option<T> {
    let (values, sizes) = array.as_ref()?;
    Some(values[(0..4).fold(0, |at, axis| at * sizes[axis] + index[axis] % sizes[axis])])
}

impl Case {
    fn draw(rng: &mut Rng) -> Self {
        let groups = rng.usize(1..3);
        let sizes = Sizes {
            batch: rng.usize(1..3),
            queries: pick(rng, &[1, 1, 2, 7, 70, 70]),
            keys: pick(rng, &[1, 20, 70, 135]),
            heads: groups * pick(rng, &[1, 1, 3]),
            groups,
            key_width: pick(rng, &[1, 9, 16]),
            value_width: pick(rng, &[3, 16, 16, 18, 130]),
        };
        let Sizes { batch, queries, keys, heads, key_width, value_width, .. } = sizes;
        let zeroes_masked = rng.bool();
        let settings = Attention {
            scale: 0.125,
            causal: rng.bool(),
            masked_score: pick(rng, &[-1e9, -1e9, -2., f32::MIN, if zeroes_masked { f32::NEG_INFINITY } else { -1e4 }]),
            zeroes_masked,
            dropout: pick(rng, &[0., 0., 0.3]),
        };
        let spread = |rng: &mut Rng| [batch, heads, queries, keys].map(|size| pick(rng, &[1, size, size]));
        let mask = rng.bool().then(|| {
            let (sizes, start) = (spread(rng), pick(rng, &[0, 0, 17]));
            let (band, holes) = (start..start + rng.usize(..=keys), pick(rng, &[0, 3]));
            let flag = |at| u8::from(band.contains(&(at % sizes[3])) && rng.u8(..8) >= holes);
            ((0..sizes.iter().product()).map(flag).collect(), sizes)
        });
        let bias = (rng.u8(..3) == 0).then(|| spread(rng)).map(|sizes| (integers(rng, sizes.iter().product()), sizes));
        let seeds = (settings.dropout > 0.).then(|| (0..batch * heads * queries).map(|_| rng.u32(..)).collect());
        let lens = [queries * heads * key_width, keys * groups * key_width, keys * groups * value_width];
        let operands = lens.map(|len| integers(rng, batch * len));
        Self {
            settings,
            sizes,
            operands,
            doutput: integers(rng, batch * queries * heads * value_width),
            mask,
            bias,
            seeds,
        }
    }

    /// The output, and the gradients of the operands.
    fn tuned(&self) -> [Vec<f32>; 4] {
        let [query, key, value] = &self.operands;
        let call = Attending {
            settings: self.settings,
            sizes: self.sizes,
            query,
            key,
            value,
            mask: self.mask.as_ref().map(|(values, sizes)| Broadcast::new(values, *sizes)),
            bias: self.bias.as_ref().map(|(values, sizes)| Broadcast::new(values, *sizes)),
            seeds: self.seeds.as_deref(),
        };
        let mut results = [&self.doutput, query, key, value].map(|like| vec![f32::NAN; like.len()]);
        let [output, query, key, value] = &mut results;
        let mut statistics = vec![f32::NAN; 2 * output.len() / self.sizes.value_width];
        call.forward(output, &mut statistics);
        call.backward(output, &statistics, &self.doutput, Gradients { query, key, value });
        results
    }

    /// What a weight is multiplied by after the softmax.
    fn gain(&self, row: usize, key: usize, is_visible: bool) -> f64 {
        let is_dropped = self.seeds.as_ref().is_some_and(|seeds| {
            let start = seeds[row].wrapping_add((key as u32).wrapping_mul(dropout::KEY_STEP));
            let mix = |hash: u32, (shift, factor): (u32, u32)| (hash ^ hash >> shift).wrapping_mul(factor);
            dropout::ROUNDS.into_iter().fold(start, mix) < dropout::threshold(self.settings.dropout)
        });
        let is_zero = is_dropped || (self.settings.zeroes_masked && !is_visible);
        if is_zero { 0. } else { 1. / (1. - f64::from(self.settings.dropout)) }
    }

    fn naive(&self) -> [Vec<f32>; 4] {
        let Sizes { batch, queries, keys, heads, groups, key_width, value_width } = self.sizes;
        let ([query, key, value], scale) = (&self.operands, f64::from(self.settings.scale));
        let mut results = [&self.doutput, query, key, value].map(|like| vec![0f64; like.len()]);
        let [output, dquery, dkey, dvalue] = &mut results;
        let dot = |a: &[f32], b: &[f32], len| (0..len).map(|i| f64::from(a[i] * b[i])).sum::<f64>();
        let add = |sums: &mut [f64], factor: f64, terms: &[f32]| {
            sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += factor * f64::from(term));
        };
        for row in 0..batch * heads * queries {
            let (b, h, q) = (row / queries / heads, row / queries % heads, row % queries);
            let own = (b * queries + q) * heads + h;
            let (query, doutput) =
                (&query[own * key_width..][..key_width], &self.doutput[own * value_width..][..value_width]);
            let of_key = |k: usize| (b * keys + k) * groups + h / (heads / groups);
            let is_visible = |k| element(&self.mask, [b, h, q, k]) != Some(0) && !(self.settings.causal && k > q);
            let score = |k| match is_visible(k) {
                true => {
                    let bias = element(&self.bias, [b, h, q, k]).map_or(0., f64::from);
                    scale * dot(query, &key[of_key(k) * key_width..], key_width) + bias
                }
                false => f64::from(self.settings.masked_score),
            };
            let scores = Vec::from_iter((0..keys).map(score));
            let greatest = scores.iter().copied().fold(f64::MIN, f64::max);
            let sum = scores.iter().map(|score| (score - greatest).exp()).sum::<f64>().max(f64::MIN_POSITIVE);
            let probabilities = Vec::from_iter(scores.iter().map(|score| (score - greatest).exp() / sum));
            let gains = Vec::from_iter((0..keys).map(|k| self.gain(row, k, is_visible(k))));
            let slope = |k: usize| gains[k] * dot(doutput, &value[of_key(k) * value_width..], value_width);
            let mean_slope: f64 = (0..keys).map(|k| probabilities[k] * slope(k)).sum();
            for (k, probability) in probabilities.iter().enumerate() {
                let (key_start, value_start) = (of_key(k) * key_width, of_key(k) * value_width);
                add(&mut output[own * value_width..], probability * gains[k], &value[value_start..][..value_width]);
                add(&mut dvalue[value_start..], probability * gains[k], doutput);
                let dscore = if is_visible(k) { scale * probability * (slope(k) - mean_slope) } else { 0. };
                add(&mut dquery[own * key_width..], dscore, &key[key_start..][..key_width]);
                add(&mut dkey[key_start..], dscore, query);
            }
        }
        results.map(|wide| wide.into_iter().map(|value| value as f32).collect())
    }
}

#[test]
fn matches_the_naive_twin_on_any_number_of_threads() {
    check(200, |rng| {
        let case = Case::draw(rng);
        let results = with_threads(1, || case.tuned());
        for (got, want) in results.iter().zip(case.naive()) {
            assert_close(got, &want, 2e-4);
        }
        assert_eq!(with_threads(3, || case.tuned()), results);
    });
}
