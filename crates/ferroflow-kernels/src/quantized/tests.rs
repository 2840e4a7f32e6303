use fastrand::Rng;
use ferroflow_ir::quantized::{Format, Layout, Rounding};
use half::{bf16, f16};

use super::QuantizedMatrix;
use crate::parallel::with_threads;
use crate::testing::{assert_close, check, integers, output, pick};

struct AnyWeights {
    layout: Layout,
    codes: Vec<u8>,
    scales: Vec<f32>,
    zero_points: Vec<i8>,
}

impl AnyWeights {
    fn new(rng: &mut Rng, k: usize, n: usize) -> Self {
        let format = pick(rng, &[Format::BFloat16, Format::Float16, Format::Int8, Format::Int8, Format::Int4]);
        let group_len = pick(rng, &[k.max(1), k.max(1), 2, 6, 32, 128]);
        let layout = Layout { format, k, n, is_transposed: rng.bool(), group_len };
        let codes = match format {
            Format::BFloat16 => {
                integers(rng, k * n).into_iter().flat_map(|x| bf16::from_f32(x).to_ne_bytes()).collect()
            }
            Format::Float16 => integers(rng, k * n).into_iter().flat_map(|x| f16::from_f32(x).to_ne_bytes()).collect(),
            _ => (0..layout.lines()[0] * layout.line_bytes()).map(|_| rng.u8(..)).collect(),
        };
        let grids = layout.groups() * n;
        let scales = (0..pick(rng, &[0, grids, grids])).map(|_| pick(rng, &[0.5, 1., -2.])).collect();
        let zero_points = (0..pick(rng, &[0, grids])).map(|_| rng.i8(-8..8)).collect();
        Self { layout, codes, scales, zero_points }
    }

    fn get(&self) -> QuantizedMatrix<'_> {
        QuantizedMatrix {
            layout: self.layout,
            codes: &self.codes,
            scales: &self.scales,
            zero_points: &self.zero_points,
        }
    }

    fn weight(&self, term: usize, column: usize) -> f64 {
        let (layout, group) = (self.layout, term / self.layout.group_len);
        let (line, at, grid) = match layout.is_transposed {
            true => (column, term, column * layout.groups() + group),
            false => (term, column, group * layout.n + column),
        };
        let line = &self.codes[line * layout.line_bytes()..];
        let code = match layout.format {
            Format::BFloat16 => bf16::from_ne_bytes([line[2 * at], line[2 * at + 1]]).to_f64(),
            Format::Float16 => f16::from_ne_bytes([line[2 * at], line[2 * at + 1]]).to_f64(),
            Format::Int8 => line[at].cast_signed().into(),
            Format::Int4 => ((line[at / 2] >> (at % 2 * 4) << 4).cast_signed() >> 4).into(),
        };
        (code - f64::from(*self.zero_points.get(grid).unwrap_or(&0))) * f64::from(*self.scales.get(grid).unwrap_or(&1.))
    }

    fn naive(&self, x: &[f32], rows: usize) -> Vec<f32> {
        let Layout { k, n, .. } = self.layout;
        let sum = |i: usize| (0..k).map(|term| f64::from(x[i / n * k + term]) * self.weight(term, i % n)).sum::<f64>();
        (0..rows * n).map(|i| sum(i) as f32).collect()
    }
}

#[test]
fn products_equal_their_naive_twin() {
    check(400, |rng| {
        let (rows, k, n) = match rng.usize(..20) {
            0 => (pick(rng, &[1, 3, 9]), rng.usize(700..1700), rng.usize(60..200)),
            _ => (pick(rng, &[0, 1, 1, 2, 4, 5, 23]), rng.usize(..150), rng.usize(..90)),
        };
        let (weights, x) = (AnyWeights::new(rng, k, n), integers(rng, rows * k));
        let got = with_threads(rng.usize(1..4), || output(rows * n, |out| weights.get().multiply(&x, None, out)));
        assert_eq!(got, weights.naive(&x, rows), "{:?}", weights.layout);
    });
}

#[test]
fn rounded_rows_equal_their_naive_twin() {
    check(150, |rng| {
        let (rows, k, n) = (pick(rng, &[1, 3, 5, 23]), rng.usize(1..100), rng.usize(1..70));
        let (weights, rounding) = (AnyWeights::new(rng, k, n), pick(rng, &[Rounding::Symmetric, Rounding::Asymmetric]));
        let x: Vec<_> = (0..rows * k).map(|i| (rng.f32() - 0.3) * (i / k % 4) as f32 / 16.).collect();
        let round_row = |row: &[f32]| {
            let (factor, zero) =
                rounding.fit(row.iter().fold(0., |a, &b| b.min(a)), row.iter().fold(0., |a, &b| b.max(a)));
            let steps = |x: f32| (x * factor).round_ties_even().clamp(-128. - f32::from(zero), 127. - f32::from(zero));
            row.iter().map(|&x| steps(x) / factor).collect::<Vec<_>>()
        };
        let rounded: Vec<_> = x.chunks(k).flat_map(round_row).collect();
        let got = output(rows * n, |out| weights.get().multiply(&x, Some(rounding), out));
        assert_close(&got, &weights.naive(&rounded, rows), 1e-4);
    });
}

#[test]
fn a_row_that_is_not_finite_gives_nan_and_spares_the_others() {
    check(8, |rng| {
        let (rows, rounding) = (pick(rng, &[2, 9]), pick(rng, &[Rounding::Symmetric, Rounding::Asymmetric]));
        let layout = Layout { format: Format::Int8, k: 3, n: 1, is_transposed: rng.bool(), group_len: 3 };
        let weights = QuantizedMatrix { layout, codes: &[1, 2, 3], scales: &[1.], zero_points: &[] };
        let mut x = vec![1.; rows * 3];
        x[1] = pick(rng, &[f32::NAN, f32::INFINITY]);
        let want: Vec<_> = (0..rows).map(|row| if row == 0 { f32::NAN } else { 6. }).collect();
        assert_close(&output(rows, |out| weights.multiply(&x, Some(rounding), out)), &want, 1e-5);
    });
}
