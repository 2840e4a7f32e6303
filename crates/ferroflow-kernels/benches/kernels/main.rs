//! The kernels' speed, as ratios to a peer or to the FMA peak in the same run.
//!
//! `cargo bench -p ferroflow-kernels -- [WORD...]` runs the sections whose names hold a word. Each time is the least of
//! many calls. `FERROFLOW_SIMD` and `FERROFLOW_THREADS` apply, though `gemm` always takes the best instruction set.

mod narrow;

use std::collections::HashMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use ferroflow_ir::attention::Attention;
use ferroflow_ir::recurrence::{Cell, Recurrence};
use ferroflow_kernels::attention::{self, Attending, Sizes};
use ferroflow_kernels::conv::{Conv, Patch};
use ferroflow_kernels::elementwise::{self, Operand};
use ferroflow_kernels::math::{Binary, BinaryKernel, Unary, UnaryKernel};
use ferroflow_kernels::matmul::{self, Product};
use ferroflow_kernels::pool::Pool;
use ferroflow_kernels::random::Philox;
use ferroflow_kernels::recurrence::{Sequence, States};
use ferroflow_kernels::reduce::{Reduction, reduce};
use ferroflow_kernels::strided::{self, Layout};
use ferroflow_kernels::window::Window;
use ferroflow_kernels::{Activation, Buffer, Epilogue, Weights, parallel, simd, softmax};
use rayon::prelude::*;

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("{}, {} threads, FMA peak {:.0} GFLOP/s", simd::level().name(), parallel::threads(), peak());
    let sections: [(&str, fn()); _] = [
        ("threads", threads),
        ("matmul", products),
        ("training", training),
        ("inference", inference),
        ("integer", narrow::integer),
        ("quantized", narrow::quantized),
        ("attention", attention),
        ("recurrence", recurrence),
        ("winograd", winograd),
        ("memory", memory),
        ("math", math),
    ];
    for (name, section) in sections {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            println!("\n{name}");
            section();
        }
    }
}

/// The least time of one call, in seconds.
fn time(mut call: impl FnMut()) -> f64 {
    let mut mean_of = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| call());
        start.elapsed().as_secs_f64() / f64::from(calls)
    };
    let (calls, start) = ((5e-5 / mean_of(1).min(mean_of(1)).max(1e-7)).ceil() as u32, Instant::now());
    let rounds = (0..).take_while(|&round| round < 12 || start.elapsed() < Duration::from_millis(150));
    rounds.map(|_| mean_of(calls)).fold(f64::INFINITY, f64::min)
}

/// Random values, aligned as a tensor's are.
struct Data(Buffer);

impl Data {
    fn new(len: usize) -> Self {
        let mut data = Self(Buffer::zeroed(4 * len).unwrap());
        Philox { key: 1, counter: 0 }.fill_uniform(&mut data);
        data
    }
}

impl std::ops::Deref for Data {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        cast_slice(self.0.bytes())
    }
}

impl std::ops::DerefMut for Data {
    fn deref_mut(&mut self) -> &mut [f32] {
        cast_slice_mut(self.0.bytes_mut())
    }
}

/// Does `12 * rounds` independent vector FMAs, and gives the operations done.
fn fmas(rounds: usize) -> usize {
    #[inline(always)]
    fn chains<S: Simd>(simd: S, rounds: usize) -> usize {
        let (mut sums, x) = black_box(([S::f32s::splat(simd, 1.); 12], S::f32s::splat(simd, 0.5)));
        for _ in 0..rounds {
            for sum in &mut sums {
                *sum = sum.mul_add(x, x);
            }
        }
        black_box(sums);
        2 * 12 * rounds * S::f32s::LEN
    }
    fearless_simd::dispatch!(fearless_simd::Level::new(), simd => chains(simd, rounds))
}

/// The GFLOP/s of all threads at the CPU's best instruction set.
fn peak() -> f64 {
    static PEAK: std::sync::OnceLock<f64> = std::sync::OnceLock::new();
    *PEAK.get_or_init(|| (parallel::threads() * fmas(10_000)) as f64 / time(|| _ = fmas(10_000)) / 1e9)
}

fn rate(multiply_adds: usize, seconds: f64) -> String {
    let gflops = 2e-9 * multiply_adds as f64 / seconds;
    format!("{:9.1} µs {gflops:4.0} GFLOP/s {:3.0}%", seconds * 1e6, 100. * gflops / peak())
}

fn threads() {
    let tasks = parallel::threads();
    for rounds in [250, 1000, 4000] {
        // Regions alternate with serial work, as in a training step. Only the regions are counted.
        let region = |region: &dyn Fn()| {
            let once = |_| {
                fmas(2000);
                let start = Instant::now();
                region();
                start.elapsed().as_secs_f64() * 1e6
            };
            let mut times: Vec<_> = (0..5000).map(once).collect();
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        };
        let work = |_| _ = fmas(rounds);
        let serial = region(&|| (0..tasks).for_each(work));
        let ours = region(&|| parallel::for_each(tasks, &work));
        let rayon = || region(&|| (0..tasks).into_par_iter().for_each(work));
        let (outside, inside) = (rayon(), rayon::scope(|_| rayon()));
        println!("median of {serial:5.1} µs of work: ours {ours:5.1}, rayon {outside:5.1}, within rayon {inside:5.1}");
    }
}

/// The `gemm` crate on our threads, each with a part of the result's longer side.
fn peer_product(
    Product { m, n, k, transpose_a, transpose_b }: Product,
    a: &[f32],
    b: &[f32],
    out: &mut [f32],
    parts: usize,
) {
    let (a_row, a_term) = if transpose_a { (1, m) } else { (k, 1) };
    let (b_term, b_column) = if transpose_b { (1, k) } else { (n, 1) };
    let address = out.as_mut_ptr().expose_provenance();
    parallel::for_each(parts, &|part| {
        let cut = |len: usize| len * part / parts..len * (part + 1) / parts;
        let (rows, columns) = if m >= n { (cut(m), 0..n) } else { (0..m, cut(n)) };
        let out = std::ptr::with_exposed_provenance_mut::<f32>(address).wrapping_add(rows.start * n + columns.start);
        let (a, b) = (a[rows.start * a_row..].as_ptr(), b[columns.start * b_column..].as_ptr());
        let [n, a_row, a_term, b_term, b_column] = [n, a_row, a_term, b_term, b_column].map(|stride| stride as isize);
        #[rustfmt::skip]
        #[allow(unsafe_code)]
        // SAFETY: the slices hold whole matrices, and each part writes its own rows or columns.
        unsafe {
            gemm::gemm(rows.len(), columns.len(), k, out, 1, n, false, a, a_term, a_row, b, b_column, b_term,
                0., 1., false, false, false, gemm::Parallelism::None);
        };
    });
}

fn products() {
    #[rustfmt::skip]
    let shapes = [
        (1, 256, 784, "nn"), (1, 512, 128, "nn"), (1, 256, 784, "nt"), (1, 10, 128, "nn"), (32, 256, 784, "nn"),
        (784, 256, 32, "tn"), (32, 256, 128, "nt"), (32, 10, 128, "nn"), (32, 512, 128, "nn"), (32, 128, 512, "nt"),
        (128, 10, 1600, "nn"), (1600, 10, 128, "tn"), (128, 1600, 10, "nt"), (64, 64, 32, "nt"), (64, 512, 128, "nn"),
        (2048, 512, 128, "nn"), (2048, 128, 512, "nt"), (128, 512, 2048, "tn"), (512, 128, 2048, "tn"),
        (1024, 1024, 1024, "nn"),
    ];
    for (m, n, k, flags) in shapes {
        let p = Product { m, n, k, transpose_a: flags.starts_with('t'), transpose_b: flags.ends_with('t') };
        let [a, b, mut out] = [m * k, k * n, m * n].map(Data::new);
        let ours = time(|| matmul::matmul(p, &a, &b, &mut out));
        let packed = matmul::pack(p, &b).unwrap();
        let packed = time(|| matmul::matmul_fused(p, &a, Weights::Packed(&packed), &Epilogue::default(), &mut out));
        let [alone, shared] = [1, parallel::threads()].map(|parts| time(|| peer_product(p, &a, &b, &mut out, parts)));
        let (rate, peer) = (rate(m * n * k, ours), alone.min(shared));
        println!("{m:4} x {n:4} x {k:4} {flags} {rate}  {:.2}x gemm, packed {:.2}x", peer / ours, peer / packed);
    }
}

fn window(input: usize, size: usize, stride: usize, same: bool) -> Window {
    let output = if same { input.div_ceil(stride) } else { (input - size) / stride + 1 };
    let pad_before = ((output - 1) * stride + size).saturating_sub(input) / 2;
    Window { input, output, size, stride, dilation: 1, pad_before }
}

/// A convolution with its input, filter and output.
fn layer(batch: usize, axis: Window, in_channels: usize, out_channels: usize, groups: usize) -> (Conv, [Data; 3]) {
    let (image, filter) = (|side: usize| batch * side * side, axis.size * axis.size * in_channels / groups);
    let lens = [image(axis.input) * in_channels, filter * out_channels, image(axis.output) * out_channels];
    (Conv { batch, rows: axis, cols: axis, in_channels, out_channels, groups }, lens.map(Data::new))
}

/// Padding is counted, as is usual, so a kernel that skips it can pass 100%.
fn multiply_adds(conv: &Conv, filter: &[f32]) -> usize {
    conv.batch * conv.rows.output * conv.cols.output * filter.len()
}

fn training() {
    println!("{:27}{:32}{:32}backward filter", "", "forward", "backward input");
    #[rustfmt::skip]
    let layers = [
        (128, 28, false, 1, 32, 1), (128, 13, false, 32, 64, 1), (64, 32, false, 3, 32, 1), (64, 30, false, 32, 64, 1),
        (64, 9, true, 64, 64, 1), (64, 9, false, 64, 64, 1), (16, 14, true, 256, 256, 1), (16, 28, true, 192, 192, 192),
    ];
    for (batch, side, same, in_channels, out_channels, groups) in layers {
        let (conv, [mut x, mut filter, mut y]) =
            layer(batch, window(side, 3, 1, same), in_channels, out_channels, groups);
        let forward = time(|| conv.forward(&x, &filter, &mut y));
        let input = time(|| conv.backward_input(&y, &filter, &mut x));
        let weights = time(|| conv.backward_filter(&x, &y, &mut filter));
        let rates = [forward, input, weights].map(|seconds| rate(multiply_adds(&conv, &filter), seconds));
        println!("{batch:3} x {side:2}² {in_channels:3} to {out_channels:3} /{groups:<3} {}", rates.join("  "));
    }
}

/// `[side, window, stride, input channels, output channels, groups]`.
type Shape = [usize; 6];

fn mobilenet_v2() -> Vec<Shape> {
    let (mut layers, mut side, mut channels) = (vec![[224, 3, 2, 3, 32, 1]], 112, 32);
    for (out, blocks, stride) in [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    {
        for stride in (0..blocks).map(|block| if block == 0 { stride } else { 1 }) {
            let wide = if out == 16 { channels } else { 6 * channels };
            layers.extend((wide > channels).then_some([side, 1, 1, channels, wide, 1]));
            layers.extend([[side, 3, stride, wide, wide, wide], [side / stride, 1, 1, wide, out, 1]]);
            (side, channels) = (side / stride, out);
        }
    }
    layers.extend([[7, 1, 1, 320, 1280, 1], [1, 1, 1, 1280, 1000, 1]]);
    layers
}

fn resnet50() -> Vec<Shape> {
    let (mut layers, mut side, mut channels) = (vec![[224, 7, 2, 3, 64, 1]], 56, 64);
    for (narrow, blocks, stride) in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)] {
        layers.push([side, 1, stride, channels, 4 * narrow, 1]);
        for stride in (0..blocks).map(|block| if block == 0 { stride } else { 1 }) {
            layers.push([side, 1, stride, channels, narrow, 1]);
            (side, channels) = (side / stride, 4 * narrow);
            layers.extend([[side, 3, 1, narrow, narrow, 1], [side, 1, 1, narrow, channels, 1]]);
        }
    }
    layers.push([1, 1, 1, 2048, 1000, 1]);
    layers
}

/// All of a network's convolutions in turn at batch one, so that the weights are as cold as they would be.
fn inference() {
    for (name, shapes) in [("MobileNetV2", mobilenet_v2()), ("ResNet50", resnet50())] {
        let prepare = |&[side, size, stride, from, to, groups]: &Shape| {
            let (conv, [x, filter, y]) = layer(1, window(side, size, stride, true), from, to, groups);
            (conv, conv.pack(&filter).unwrap(), x.len(), y.len(), multiply_adds(&conv, &filter), f64::INFINITY)
        };
        let mut layers: Vec<_> = shapes.iter().map(prepare).collect();
        // Buffers are reused at one size, which keeps each thread's part of them in its own cache.
        let (bias, mut spare) = (Data::new(2048), HashMap::<usize, Vec<Data>>::new());
        let whole = time(|| {
            for (conv, packed, x_len, y_len, _, least) in &mut layers {
                let mut take = |len| spare.entry(len).or_default().pop().unwrap_or_else(|| Data::new(len));
                let (x, mut y) = (take(*x_len), take(*y_len));
                let (bias, start) = (Some(&bias[..conv.out_channels]), Instant::now());
                let epilogue = Epilogue { bias, activation: Activation::Relu6, ..Epilogue::default() };
                conv.forward_fused(&x, Weights::Packed(packed), &epilogue, &mut y);
                *least = least.min(start.elapsed().as_secs_f64());
                for data in [x, y] {
                    spare.entry(data.len()).or_default().push(data);
                }
            }
        });
        for (index, (shape, (.., work, least))) in shapes.iter().zip(&layers).enumerate() {
            if !shapes[..index].contains(shape) {
                let ([side, size, stride, from, to, groups], rate) = (shape, rate(*work, *least));
                println!("  {side:3}² {size}x{size}/{stride} {from:4} to {to:4} /{groups:<3} {rate}");
            }
        }
        let (work, least) = layers.iter().fold((0, 0.), |sum, layer| (sum.0 + layer.4, sum.1 + layer.5));
        println!("{name:29} {}, or {:.0} µs from each layer's best", rate(work, whole), least * 1e6);
    }
}

fn attention() {
    for ([length, heads, groups, width], causal) in
        [([128, 12, 12, 32], false), ([512, 8, 2, 32], true), ([1024, 16, 16, 64], false)]
    {
        let [query, doutput, mut output, mut dquery] = [length * heads * width; 4].map(Data::new);
        let [key, value, mut dkey, mut dvalue] = [length * groups * width; 4].map(Data::new);
        let mut statistics = Data::new(2 * heads * length);
        let call = Attending {
            settings: Attention { scale: 0.125, causal, masked_score: -1e9, zeroes_masked: false, dropout: 0. },
            sizes: Sizes {
                batch: 1,
                queries: length,
                keys: length,
                heads,
                groups,
                key_width: width,
                value_width: width,
            },
            query: &query,
            key: &key,
            value: &value,
            mask: None,
            bias: None,
            seeds: None,
        };
        let forward = time(|| call.forward(&mut output, &mut statistics));
        let backward = time(|| {
            let gradients = attention::Gradients { query: &mut dquery, key: &mut dkey, value: &mut dvalue };
            call.backward(&output, &statistics, &doutput, gradients);
        });
        // Only the scores that causality leaves are counted.
        let product = length * length * heads * width / (1 + usize::from(causal));
        let name = format!("{length} by {heads}/{groups} of {width}{}", if causal { ", causal" } else { "" });
        println!("{name:29} {}, backward {}", rate(2 * product, forward), rate(5 * product, backward));
    }
}

fn recurrence() {
    for cell in [Cell::Lstm, Cell::Gru { reset_after: true }] {
        for [batch, units] in [[1, 64], [1, 512], [32, 128]] {
            let recurrent = Vec::from_iter(Data::new(units * cell.gates() * units).iter().map(|x| (x - 0.5) / 8.));
            let [short, long] = [100, 1000].map(|steps| {
                let settings = Recurrence { cell, time_major: false, reverse: false, zeroes_masked: false };
                let sequence = Sequence {
                    settings,
                    steps,
                    batch,
                    units,
                    recurrent: &recurrent,
                    recurrent_bias: None,
                    mask: None,
                    dropout: None,
                };
                let [shares, mut outputs, mut h, mut c] =
                    [steps * cell.gates(), steps, 1, cell.states() - 1].map(|rows| Data::new(rows * batch * units));
                time(|| sequence.forward(&shares, States { h: &mut h, c: &mut c }, &mut outputs, &mut []))
            });
            let name = format!("{} of {units}, batch {batch}", if cell == Cell::Lstm { "LSTM" } else { "GRU" });
            let rate = rate(100 * batch * recurrent.len(), short);
            println!("{name:29} {rate} for 100 steps, and {:.1} times as long for 1000", long / short);
        }
    }
}

/// The three passes by Winograd's transforms, as speed against the direct ones.
fn winograd() {
    for [batch, side, from, to] in [
        [8, 64, 16, 16],
        [1, 256, 32, 16],
        [32, 16, 32, 32],
        [32, 8, 64, 64],
        [1, 56, 128, 32],
        [8, 16, 128, 64],
        [8, 14, 256, 256],
    ] {
        let (conv, [mut x, mut filter, mut y]) = layer(batch, window(side, 3, 1, true), from, to, 1);
        let plain = Epilogue::default();
        let forward = [
            time(|| conv.forward(&x, &filter, &mut y)),
            time(|| conv.forward_by_winograd(Patch::Large, &x, &filter, &plain, &mut y)),
        ];
        let by_filter = [
            time(|| conv.backward_filter(&x, &y, &mut filter)),
            time(|| conv.backward_filter_by_winograd(&x, &y, &mut filter)),
        ];
        Philox { key: 1, counter: 0 }.fill_uniform(&mut filter);
        let by_input = [
            time(|| conv.backward_input(&y, &filter, &mut x)),
            time(|| {
                _ = conv.as_plain(&filter, |turned, filter| {
                    turned.forward_by_winograd(Patch::Large, &y, filter, &plain, &mut x)
                })
            }),
        ];
        let gains =
            [forward, by_input, by_filter].map(|[direct, own]| format!("{:6.0} µs, {:.2}x", own * 1e6, direct / own));
        println!("{batch:2} x {side:3}² {from:3} to {to:3}: {}", gains.join("  "));
    }
}

fn add(dims: &[usize], a: &[f32], b: &[f32], b_dims: &[usize], out: &mut [f32]) {
    let operands = [(a, dims), (b, b_dims)].map(|(x, dims)| Operand::Data { bytes: cast_slice(x), width: 4, dims });
    elementwise::apply(dims, &operands, cast_slice_mut(out), 4, Binary::Add.cost(), &|blocks, out| {
        Binary::Add.apply(cast_slice(blocks[0]), cast_slice(blocks[1]), cast_slice_mut(out));
    });
}

fn memory() {
    const LEN: usize = 256_000;
    let [x, y, mut out] = [LEN; 3].map(Data::new);
    for b_dims in [&[4][..], &[]] {
        let seconds = time(|| add(black_box(&[4]), &x[..4], &y[..b_dims.iter().product()], b_dims, &mut out[..4]));
        println!("{:32} {:7.1} ns", format!("add [4] + {b_dims:?}"), seconds * 1e9);
    }
    let copy = time(|| parallel::for_each_rows(&mut out, 1, LEN, |at, out| out.copy_from_slice(&x[at..][..out.len()])));
    let report = |name: String, seconds: f64| {
        println!(
            "{name:32} {:7.1} µs {:5.1} GB/s of input, {:.2}x a copy",
            seconds * 1e6,
            4e-9 * LEN as f64 / seconds,
            copy / seconds
        );
    };
    for b_dims in [&[4000, 64][..], &[64], &[], &[4000, 1]] {
        let b = &y[..b_dims.iter().product()];
        report(format!("add [4000, 64] + {b_dims:?}"), time(|| add(&[4000, 64], &x, b, b_dims, &mut out)));
    }
    for shape in
        [[1, LEN, 1], [2000, 128, 1], [25_600, 10, 1], [1, 25_600, 10], [1, 8000, 32], [1, 500, 512], [50, 80, 64]]
    {
        report(format!("sum {shape:?}"), time(|| reduce(Reduction::Sum, &x, shape, &mut out[..shape[0] * shape[2]])));
    }
    for classes in [10, 64, 1000] {
        report(format!("softmax of {classes}"), time(|| softmax::softmax(&x, classes, &mut out)));
    }
    let transpose = |out: &mut [f32]| {
        let (from, to) = (Layout { offset: 0, strides: &[1, 512] }, Layout { offset: 0, strides: &[500, 1] });
        strided::copy(&[512, 500], &x, from, out, to);
    };
    report("transpose".into(), time(|| transpose(&mut out)));
    report("uniform".into(), time(|| Philox { key: 1, counter: 2 }.fill_uniform(&mut out)));
    let pool = Pool { batch: 20, rows: window(20, 2, 2, false), cols: window(20, 2, 2, false), channels: 32 };
    report("max pool".into(), time(|| pool.max(&x, &mut out[..LEN / 4])));
    report("max pool backward".into(), time(|| pool.max_backward(&x, &y[..LEN / 4], &mut out)));
}

fn math() {
    type Scalar = fn(f32) -> f32;
    let [x, mut out] = [2048; 2].map(Data::new);
    #[rustfmt::skip]
    let peers: [(Unary, Scalar); _] = [
        (Unary::Exp, f32::exp), (Unary::Log, f32::ln), (Unary::Tanh, f32::tanh), (Unary::Sin, f32::sin),
        (Unary::Sigmoid, |x| 1. / (1. + (-x).exp())), (Unary::Erf, libm::erff), (Unary::Erfc, libm::erfcf),
    ];
    for (op, peer) in peers {
        let ours = time(|| op.apply(&x, &mut out));
        let scalar = time(|| x.iter().zip(&mut *out).for_each(|(&x, out)| *out = peer(x)));
        println!(
            "{:8} {:5.2} ns an element on one thread, {:4.1}x scalar",
            format!("{op:?}"),
            ours * 1e9 / 2048.,
            scalar / ours
        );
    }
}
