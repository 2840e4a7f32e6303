//! The three passes against their naive twins.

use fastrand::Rng;

use super::{Patch, Winograd};
use crate::Epilogue;
use crate::conv::{Conv, naive};
use crate::parallel::with_threads;
use crate::testing::{AnyEpilogue, assert_close, check, integers, output, pick};
use crate::window::Window;

fn any_conv(rng: &mut Rng, rows: Window, cols: Window) -> (Conv, [Vec<f32>; 3]) {
    let (in_channels, out_channels) = pick(rng, &[(16, 16), (21, 32), (16, 19), (70, 67)]);
    let batch = if in_channels == 16 { rng.usize(1..12) } else { 1 };
    let conv = Conv { batch, rows, cols, in_channels, out_channels, groups: 1 };
    (conv, conv.lens().map(|len| integers(rng, len)))
}

fn compare_passes(rng: &mut Rng, conv: Conv, patch: Patch, [x, filter, dy]: [Vec<f32>; 3]) {
    let epilogue = AnyEpilogue::new(rng, conv.out_channels, dy.len());
    let mut want = output(dy.len(), |out| naive::forward(&conv, &x, &filter, out));
    epilogue.get().naive(conv.out_channels, &mut want);
    let winograd = Winograd::new(&conv, patch, &filter).unwrap();
    assert_close(&output(dy.len(), |out| winograd.forward(&conv, &x, &epilogue.get(), out)), &want, 2e-3);

    let by_input = |dx: &mut [f32]| {
        conv.as_plain(&filter, |plain, turned| plain.forward_by_winograd(patch, &dy, turned, &Epilogue::default(), dx))
            .unwrap();
    };
    assert_close(
        &output(x.len(), by_input),
        &output(x.len(), |dx| naive::backward_input(&conv, &dy, &filter, dx)),
        2e-3,
    );

    let by_filter =
        |threads| with_threads(threads, || output(filter.len(), |to| conv.backward_filter_by_winograd(&x, &dy, to)));
    assert_close(&by_filter(1), &output(filter.len(), |dfilter| naive::backward_filter(&conv, &x, &dy, dfilter)), 1e-2);
    assert_eq!(by_filter(1), by_filter(3));
}

#[test]
fn square_patches_match_the_naive_twins() {
    check(24, |rng| {
        let mut window = || {
            let (input, pad_before) = (rng.usize(3..20), rng.usize(..3));
            Window {
                input,
                output: input + pad_before + rng.usize(..3) - 2,
                size: 3,
                stride: 1,
                dilation: 1,
                pad_before,
            }
        };
        let (rows, cols) = (window(), window());
        let (conv, tensors) = any_conv(rng, rows, cols);
        let patch = pick(rng, &[Patch::Small, Patch::Large]);
        compare_passes(rng, conv, patch, tensors);
    });
}

#[test]
fn lines_match_the_naive_twins() {
    check(16, |rng| {
        let height = rng.usize(1..8);
        let rows = Window { input: height, output: height, size: 1, stride: 1, dilation: 1, pad_before: 0 };
        let (dilation, output) = (pick(rng, &[1, 2, 5]), rng.usize(11..60));
        let pad_before = rng.usize(..=2 * dilation);
        let input = output + pick(rng, &[0, 2 * dilation - pad_before]);
        let cols = Window { input, output, size: 3, stride: 1, dilation, pad_before };
        let (conv, tensors) = any_conv(rng, rows, cols);
        compare_passes(rng, conv, Patch::Line, tensors);
    });
}
