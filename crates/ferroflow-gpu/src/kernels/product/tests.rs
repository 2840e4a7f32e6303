//! Every tile against the CPU's kernels. The other shaders have one variant each, and are tested through their ops.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use ferroflow_kernels::conv::Conv;
use ferroflow_kernels::matmul::{Product, batch_matmul};
use ferroflow_kernels::window::Window;

use super::*;
use crate::{Gpu, Settings, adapters};

static GPU: LazyLock<Option<Arc<Gpu>>> =
    LazyLock::new(|| adapters().first().map(|adapter| Gpu::open(adapter, Settings::default()).unwrap()));

/// Small whole numbers, whose products and sums are exact in any order, and in float16.
fn values(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| f32::from(rng.i8(-3..=3))).collect()
}

fn size(rng: &mut Rng, most: usize) -> usize {
    if rng.bool() { rng.usize(1..=most) } else { 4 * rng.usize(1..=most.div_ceil(4)) }
}

/// Runs a random case of `make`, which gives a geometry, its factors and the CPU's result, on each tile.
fn check_each_tile(seed: u64, make: impl Fn(&mut Rng) -> (Geometry, [Vec<f32>; 2], Vec<f32>)) {
    let Some(gpu) = &*GPU else {
        use std::io::Write;
        return writeln!(std::io::stderr(), "skipped, since there is no GPU adapter").unwrap();
    };
    let (mut rng, mut stream) = (Rng::with_seed(seed), Stream::new(gpu).unwrap());
    let kinds = [false].into_iter().chain(gpu.abilities.has_matrix_units.then_some(true));
    for (tile, _) in kinds.flat_map(|uses_matrix_units| variants::tiles(uses_matrix_units, &gpu.abilities)) {
        let (geometry, factors, want) = make(&mut rng);
        let arrays = factors.map(|factor| gpu.upload(bytemuck::cast_slice(&factor)).unwrap());
        let factors = Factors { arrays, are_halves: true };
        for splits in [1, rng.usize(2..9)] {
            let got =
                stream.tiled_product(&geometry, &factors, &Epilogue::default(), Variant { tile, splits }).unwrap();
            let got = stream.submit(&[&got]).unwrap()[0].wait(|words| bytemuck::cast_slice::<_, f32>(words).to_vec());
            assert!(got.unwrap() == want, "{tile:?} in {splits} splits is wrong on {geometry:?}");
        }
    }
}

fn convolution(rng: &mut Rng) -> (Conv, [Vec<f32>; 3]) {
    let mut window = || {
        let (size, stride, dilation) = (rng.usize(1..=4), rng.usize(1..=3), rng.usize(1..=2));
        let span = (size - 1) * dilation + 1;
        let (input, pad_before, pad_after) = (span + rng.usize(..12), rng.usize(..span), rng.usize(..span));
        Window {
            input,
            output: (input + pad_before + pad_after - span) / stride + 1,
            size,
            stride,
            dilation,
            pad_before,
        }
    };
    let (rows, cols, groups) = (window(), window(), rng.usize(1..=2));
    let (ins, outs) = (size(rng, 20), size(rng, 40));
    let conv =
        Conv { batch: rng.usize(1..=3), rows, cols, in_channels: groups * ins, out_channels: groups * outs, groups };
    let x = values(rng, conv.batch * rows.input * cols.input * conv.in_channels);
    let filter = values(rng, rows.size * cols.size * ins * conv.out_channels);
    (conv, [x, filter, values(rng, conv.batch * rows.output * cols.output * conv.out_channels)])
}

#[test]
fn matrices() {
    for seed in 0..2 {
        check_each_tile(seed, |rng| {
            let product = Product {
                m: size(rng, 300),
                n: size(rng, 150),
                k: size(rng, 90),
                transpose_a: rng.bool(),
                transpose_b: rng.bool(),
            };
            let count = rng.usize(1..=2);
            let (a, b) = (values(rng, count * product.m * product.k), values(rng, count * product.k * product.n));
            let mut want = vec![0.0; count * product.m * product.n];
            batch_matmul(product, count, &|index| (index, index), &a, &b, &mut want);
            (Geometry::Matrices(product, Batches { count, ..Batches::one() }), [a, b], want)
        });
    }
}

#[test]
fn convolutions() {
    check_each_tile(2, |rng| {
        let (conv, [x, filter, mut y]) = convolution(rng);
        conv.forward(&x, &filter, &mut y);
        (Geometry::Convolution(conv), [x, filter], y)
    });
}

#[test]
fn input_gradients() {
    check_each_tile(3, |rng| {
        let (conv, [mut dx, filter, dy]) = convolution(rng);
        conv.backward_input(&dy, &filter, &mut dx);
        (Geometry::InputGradient(conv), [dy, filter], dx)
    });
}

#[test]
fn filter_gradients() {
    check_each_tile(4, |rng| {
        let (conv, [x, mut dfilter, dy]) = convolution(rng);
        conv.backward_filter(&x, &dy, &mut dfilter);
        (Geometry::FilterGradient(conv), [x, dy], dfilter)
    });
}
