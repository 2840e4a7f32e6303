use fastrand::Rng;

use super::dot::Method;
use super::product::convolve_by;
use super::*;
use crate::conv::Conv;
use crate::parallel::with_threads;
use crate::pool::Pool;
use crate::simd;
use crate::testing::{check, pick, window};
use crate::window::{Window, pixel_taps};

/// Bytes that are often the extremes, where an instruction that saturates would go wrong.
fn bytes(rng: &mut Rng, len: usize) -> Vec<i8> {
    let extremes = rng.bool();
    (0..len).map(|_| if extremes { pick(rng, &[-128, 127, 127]) } else { rng.i8(..) }).collect()
}

fn grid(rng: &mut Rng) -> Grid {
    Grid { scale: 0.01 + rng.f32(), zero_point: rng.i8(..) }
}

fn saturation(rng: &mut Rng) -> Saturation {
    let (low, high) = if rng.bool() { (-128, 127) } else { (rng.i8(..0), rng.i8(0..)) };
    Saturation { zero_point: rng.i8(..), low, high }
}

fn real(grid: Grid, byte: i8) -> f32 {
    (i32::from(byte) - i32::from(grid.zero_point)) as f32 * grid.scale
}

/// What `kernel` writes over stale bytes, on some threads.
fn written<T: Clone + From<i8>>(rng: &mut Rng, len: usize, kernel: impl FnOnce(&mut [T])) -> Vec<T> {
    let mut out = vec![T::from(77); len];
    with_threads(rng.usize(1..4), || kernel(&mut out));
    out
}

struct AnyConv {
    conv: Conv,
    x: Vec<i8>,
    weights: Vec<u8>,
    filter: Filter<'static>,
    bias: Vec<i32>,
    multipliers: Vec<f32>,
    saturation: Saturation,
}

impl AnyConv {
    fn new(rng: &mut Rng, conv: Conv, is_transposed: bool) -> Self {
        let [x_len, filter_len, _] = conv.lens();
        let is_unsigned = rng.usize(..4) == 0;
        let zero_point = i32::from(if rng.usize(..3) == 0 { rng.i8(..) } else { 0 }) + 128 * i32::from(is_unsigned);
        let typical = 0.01 / ((filter_len / conv.out_channels) as f32).sqrt();
        Self {
            conv,
            x: bytes(rng, x_len),
            weights: bytemuck::cast_slice(&bytes(rng, filter_len)).to_vec(),
            filter: Filter { values: &[], is_transposed, is_unsigned, zero_point },
            bias: (0..conv.out_channels).map(|_| rng.i32(-9999..9999)).collect(),
            multipliers: (0..conv.out_channels).map(|_| pick(rng, &[typical, typical, 0.25, 1e9])).collect(),
            saturation: saturation(rng),
        }
    }

    fn filter(&self) -> Filter<'_> {
        Filter { values: &self.weights, ..self.filter }
    }

    fn requantization(&self) -> Requantization<'_> {
        Requantization { bias: &self.bias, multipliers: &self.multipliers, saturation: self.saturation }
    }

    fn image(&self, index: usize) -> usize {
        index / (self.conv.lens()[2] / self.conv.batch)
    }

    fn naive_sums(&self, grids: &[Grid]) -> Vec<i32> {
        let Conv { rows, cols, in_channels, out_channels, groups, .. } = self.conv;
        let (channels, depth) = (in_channels / groups, self.weights.len() / out_channels);
        let weight = |term: usize, column: usize| {
            let byte = self.weights
                [if self.filter.is_transposed { column * depth + term } else { term * out_channels + column }];
            (if self.filter.is_unsigned { byte.into() } else { i32::from(byte.cast_signed()) }) - self.filter.zero_point
        };
        let sum = |index: usize| {
            let (column, zero_point) = (index % out_channels, grids[self.image(index) % grids.len()].zero_point);
            let mut sum = 0;
            for (tap, pixel) in pixel_taps(rows, cols, index / out_channels) {
                let x = &self.x[pixel * in_channels + if groups > 1 { column } else { 0 }..][..channels];
                for (channel, &x) in x.iter().enumerate() {
                    sum += (i32::from(x) - i32::from(zero_point)) * weight(tap * channels + channel, column);
                }
            }
            sum
        };
        (0..self.conv.lens()[2]).map(sum).collect()
    }

    fn naive_bytes(&self, grid: Grid) -> Vec<i8> {
        let columns = self.bias.iter().zip(&self.multipliers).cycle();
        let byte =
            |(sum, (bias, multiplier)): (i32, (&i32, &f32))| self.saturation.byte((sum + bias) as f32 * multiplier);
        self.naive_sums(&[grid]).into_iter().zip(columns).map(byte).collect()
    }
}

fn any_plain_conv(rng: &mut Rng) -> Conv {
    match rng.usize(..30) {
        0 => pointwise(rng.usize(100..400), rng.usize(1500..2500), rng.usize(60..100)),
        1 | 2 => pointwise(rng.usize(1000..3000), rng.usize(1..20), rng.usize(1..40)),
        3..6 => pointwise(rng.usize(1..3), rng.usize(1..900), rng.usize(1..150)),
        6..12 => pointwise(rng.usize(..40), rng.usize(1..200), rng.usize(1..150)),
        _ => {
            let longest = pick(rng, &[6, 6, 30]);
            let (rows, cols) = (window(rng, longest), window(rng, longest));
            let (in_channels, out_channels) = (pick(rng, &[1, 2, 3, 8, 21]), rng.usize(1..70));
            Conv { batch: rng.usize(1..3), rows, cols, in_channels, out_channels, groups: 1 }
        }
    }
}

#[test]
fn convolutions_equal_their_naive_twin_by_each_method() {
    check(150, |rng| {
        let (conv, is_transposed) = (any_plain_conv(rng), rng.bool());
        let (case, len, grid) = (AnyConv::new(rng, conv, is_transposed), conv.lens()[2], grid(rng));
        let are_bytes = case.filter.as_signed().1 == 0;
        let mut methods = vec![None, Some(Method::Pairs(simd::level()))];
        methods.extend((are_bytes && len < 5000).then(|| Some(Method::SlowQuads(simd::level()))));

        let kind = rng.usize(..5);
        let grids = if kind == 1 { (0..conv.batch).map(|_| self::grid(rng)).collect() } else { vec![grid] };
        let input = Input { values: &case.x, grids: &grids };
        let (sums, bytes) = if kind < 2 { (case.naive_sums(&grids), vec![]) } else { (vec![], case.naive_bytes(grid)) };
        for method in methods {
            let run = |output: Output| match method {
                Some(method) => convolve_by(method, &conv, input, case.filter(), output),
                None => convolve(&conv, input, case.filter(), output),
            };
            match kind {
                0 => assert_eq!(written(rng, len, |out| run(Output::Int32(out))), sums, "{conv:?}"),
                1 => {
                    let scale =
                        |index: usize| (grids[case.image(index)].scale, case.multipliers[index % conv.out_channels]);
                    let want: Vec<_> =
                        (0..len).map(|index| sums[index] as f32 * scale(index).0 * scale(index).1).collect();
                    assert_eq!(written(rng, len, |out| run(Output::Float32(out, &case.multipliers))), want, "{conv:?}");
                }
                2 => {
                    let (values, grids) = (self::bytes(rng, len), [self::grid(rng), self::grid(rng)]);
                    let residual = Residual { values: &values, grids, saturation: saturation(rng) };
                    let sum = |(&a, &b)| residual.saturation.byte(real(grids[0], a) + real(grids[1], b));
                    let got = written(rng, len, |out| run(Output::Summed(out, case.requantization(), residual)));
                    assert_eq!(got, Vec::from_iter(bytes.iter().zip(&values).map(sum)), "{conv:?}");
                }
                _ => assert_eq!(
                    written(rng, len, |out| run(Output::Int8(out, case.requantization()))),
                    bytes,
                    "{conv:?}"
                ),
            }
        }
    });
}

#[test]
fn depthwise_convolutions_equal_their_naive_twin() {
    check(200, |rng| {
        let (rows, mut cols, channels) = (window(rng, 30), window(rng, 30), pick(rng, &[1, 3, 8, 16, 37, 130]));
        if rng.bool() {
            let (size, stride, input) = (pick(rng, &[3, 5]), pick(rng, &[1, 2]), cols.input);
            cols = Window { input, output: input.div_ceil(stride), size, stride, dilation: 1, pad_before: size / 2 };
        }
        let conv = Conv {
            batch: rng.usize(1..3),
            rows,
            cols,
            in_channels: channels,
            out_channels: channels,
            groups: channels,
        };
        let (case, grid) = (AnyConv::new(rng, conv, false), grid(rng));
        let input = Input { values: &case.x, grids: &[grid] };
        let got =
            written(rng, conv.lens()[2], |out| depthwise(&conv, input, case.filter(), case.requantization(), out));
        assert_eq!(got, case.naive_bytes(grid), "{conv:?}");
    });
}

#[test]
fn poolings_equal_their_naive_twins() {
    check(150, |rng| {
        let pool =
            Pool { batch: rng.usize(1..3), rows: window(rng, 20), cols: window(rng, 20), channels: rng.usize(1..70) };
        let x = bytes(rng, pool.batch * pool.rows.input * pool.cols.input * pool.channels);
        let (len, grid, saturation) =
            (pool.batch * pool.rows.output * pool.cols.output * pool.channels, grid(rng), saturation(rng));
        let window = |index: usize| {
            let taps = pixel_taps(pool.rows, pool.cols, index / pool.channels);
            taps.map(|(_, pixel)| x[pixel * pool.channels + index % pool.channels]).collect::<Vec<_>>()
        };
        let greatest = |index| window(index).into_iter().max().unwrap_or(-128).clamp(saturation.low, saturation.high);
        let got = written(rng, len, |out| max_pool(&pool, &x, [saturation.low, saturation.high], out));
        assert_eq!(got, Vec::from_iter((0..len).map(greatest)), "{pool:?}");

        let mean = |index| {
            let steps = window(index).into_iter().map(|x| real(Grid { scale: 1., ..grid }, x));
            saturation.byte(steps.sum::<f32>() / window(index).len().max(1) as f32 * grid.scale)
        };
        let got = written(rng, len, |out| average_pool(&pool, &x, grid, saturation, out));
        assert_eq!(got, Vec::from_iter((0..len).map(mean)), "{pool:?}");
    });
}

#[test]
fn arithmetic_equals_its_naive_twin() {
    check(100, |rng| {
        let (row_len, repeat, rows) = (pick(rng, &[1, 7, 64, 100, 9000]), rng.usize(1..4), rng.usize(1..4));
        let (len, saturation) = (2 * rows * repeat * row_len, saturation(rng));
        let (whole, spread) = (bytes(rng, len), bytes(rng, rows * row_len));
        let a = Operand { values: &whole, grid: grid(rng), repeat: 1 };
        let b = Operand { values: &spread, grid: Grid { scale: -0.02, ..grid(rng) }, repeat };
        let arithmetic = pick(rng, &[Arithmetic::Add, Arithmetic::Multiply]);
        let naive = |index: usize| {
            let x = real(a.grid, whole[index]);
            let y = real(b.grid, spread[index / row_len / repeat % rows * row_len + index % row_len]);
            saturation.byte(if arithmetic == Arithmetic::Add { x + y } else { x * y })
        };
        let got = written(rng, len, |out| combine(arithmetic, [a, b], row_len, saturation, out));
        assert_eq!(got, Vec::from_iter((0..len).map(naive)));
    });
}

#[test]
fn conversions_and_tables_equal_their_naive_twins() {
    check(60, |rng| {
        let (len, grid, saturation) = (pick(rng, &[0, 5, 64, 333, 50_000]), grid(rng), saturation(rng));
        let value = |rng: &mut Rng| {
            [rng.i32(-600..600) as f32 / 4., 1e20, f32::NEG_INFINITY][rng.usize(..20).saturating_sub(17)]
        };
        let reals: Vec<_> = (0..len).map(|_| value(rng)).collect();
        let want = Vec::from_iter(reals.iter().map(|x| saturation.byte(x * 2.)));
        assert_eq!(written(rng, len, |out| quantize(&reals, 2., saturation, out)), want);

        let x = Vec::from_iter((0..len).map(|_| rng.i8(..)));
        assert_eq!(
            written(rng, len, |out| dequantize(&x, grid, out)),
            Vec::from_iter(x.iter().map(|&x| real(grid, x)))
        );

        let table: [u8; 256] = std::array::from_fn(|_| rng.u8(..));
        let got =
            written::<i8>(rng, len, |out| look_up(&table, bytemuck::cast_slice(&x), bytemuck::cast_slice_mut(out)));
        assert_eq!(got, Vec::from_iter(x.iter().map(|x| table[usize::from(x.cast_unsigned())].cast_signed())));
    });
}
