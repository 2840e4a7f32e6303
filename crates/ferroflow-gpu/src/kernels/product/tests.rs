//! Every tile against the CPU's kernels. The other shaders have one variant each, and are tested through their ops.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use ferroflow_kernels::conv::Conv;
use ferroflow_kernels::matmul::{Product, batch_matmul};
use ferroflow_kernels::window::Window;

use super::*;
use crate::{Gpu, Settings, adapters};

static GPU: LazyLock<Option<Arc<Gpu>>> =
    LazyLock::new(|| adapters().first().map(|adapter| Gpu::open(adapter, Settings::default()).unwrap()));

/// Writes past the harness's capture.
fn skip() {
    writeln!(std::io::stderr(), "a test is skipped, since there is no GPU adapter").ok();
}

fn read(stream: &mut Stream, array: &Array) -> Vec<f32> {
    stream.submit(&[array]).unwrap()[0].wait(|words| bytemuck::cast_slice(words).to_vec()).unwrap()
}

/// Small whole numbers, whose products and sums are exact in any order, and in float16.
fn values(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| f32::from(rng.i8(-3..=3))).collect()
}

fn size(rng: &mut Rng, most: usize) -> usize {
    if rng.bool() { rng.usize(1..=most) } else { 4 * rng.usize(1..=most.div_ceil(4)) }
}

/// Runs a random case of `make`, which gives a geometry, its factors and the CPU's result, on each tile.
fn check_each_tile(seed: u64, make: impl Fn(&mut Rng) -> (Geometry, [Vec<f32>; 2], Vec<f32>)) {
    let Some(gpu) = &*GPU else { return skip() };
    let (mut rng, mut stream) = (Rng::with_seed(seed), Stream::new(gpu).unwrap());
    let kinds = [false].into_iter().chain(gpu.abilities.has_matrix_units.then_some(true));
    for (tile, _) in kinds.flat_map(|uses_matrix_units| variants::tiles(uses_matrix_units, &gpu.abilities)) {
        let (geometry, factors, want) = make(&mut rng);
        let arrays = factors.map(|factor| gpu.upload(bytemuck::cast_slice(&factor)).unwrap());
        let factors = Factors { arrays, are_halves: true };
        for splits in [1, rng.usize(2..9)] {
            let got =
                stream.tiled_product(&geometry, &factors, &Epilogue::default(), Variant { tile, splits }).unwrap();
            assert!(read(&mut stream, &got) == want, "{tile:?} in {splits} splits is wrong on {geometry:?}");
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

#[test]
fn the_matrix_units_shader_is_valid_on_any_machine() {
    use wgpu::naga::{front::wgsl, valid};
    let abilities = crate::adapter::Abilities {
        subgroup: 32,
        has_matrix_units: true,
        has_timestamps: true,
        most_threads: 1024,
        most_shared_bytes: 48 << 10,
        most_bindings: 64,
        most_parameters: 32,
        most_array_bytes: 1 << 30,
    };
    let (arrays, epilogue) = ([Array::unwritten(1), Array::unwritten(1)], Epilogue::default());
    let geometry =
        Geometry::Matrices(Product { m: 8, n: 8, k: 8, transpose_a: false, transpose_b: false }, Batches::one());
    for (tile, _) in variants::tiles(true, &abilities) {
        let source =
            product_shader(tile, &geometry, &arrays, 1).unwrap().epilogue(&epilogue, &arrays[0]).source(&abilities);
        let module = wgsl::parse_str(&source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
        let checked =
            valid::Validator::new(valid::ValidationFlags::all(), valid::Capabilities::all()).validate(&module);
        checked.unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
    }
}

#[test]
fn a_timed_choice_is_kept_for_later_processes() {
    let Some(adapter) = adapters().into_iter().next() else { return skip() };
    let folder = tempfile::tempdir().unwrap();
    let choose = |has_to_time: bool| {
        let gpu =
            Gpu::open(&adapter, Settings { cache_folder: Some(folder.path().join("new")), ..Settings::default() });
        let copy = |trials: &mut Stream, len: usize| {
            assert!(has_to_time, "it was timed again");
            trials.copy((&Array::unwritten(len)).into(), len).map(drop)
        };
        Stream::new(&gpu.unwrap()).unwrap().fastest("a copy", || vec![4, 1 << 12], copy).unwrap()
    };
    assert_eq!(choose(true), choose(false));
}

#[test]
fn each_candidate_gives_the_same_product() {
    let Some(gpu) = &*GPU else { return skip() };
    let (mut rng, mut stream) = (Rng::with_seed(5), Stream::new(gpu).unwrap());
    let product = Product { m: 36, n: 20, k: 3000, transpose_a: true, transpose_b: false };
    let (geometry, [a, b]) =
        (Geometry::Matrices(product, Batches::one()), [36, 20].map(|len| values(&mut rng, len * 3000)));
    let mut want = vec![0.0; 36 * 20];
    batch_matmul(product, 1, &|_| (0, 0), &a, &b, &mut want);
    let factors =
        Factors { arrays: [a, b].map(|factor| gpu.upload(bytemuck::cast_slice(&factor)).unwrap()), are_halves: false };
    let timed = stream.timed_variant(&geometry, &factors, false).unwrap();
    let candidates = variants::candidates(&geometry.extents().rounded(), false, &gpu.abilities);
    assert!(candidates.contains(&timed));
    for variant in candidates {
        let got = stream.tiled_product(&geometry, &factors, &Epilogue::default(), variant).unwrap();
        assert!(read(&mut stream, &got) == want, "{variant:?} is wrong");
    }
}

#[test]
fn the_proof_for_matrix_units_passes_on_sound_tiles() {
    let Some(gpu) = &*GPU else { return skip() };
    assert_eq!(matrix_units::multiplies_rightly(gpu, gpu.abilities.has_matrix_units), Ok(true));
}
