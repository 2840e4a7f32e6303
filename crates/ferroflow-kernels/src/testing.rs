//! Seeded data and a harness for the property tests.

use fastrand::Rng;

use crate::window::Window;
use crate::{Activation, Epilogue, simd};

/// Runs `case` on the same `cases` seeds at every SIMD level.
pub fn check(cases: u64, mut case: impl FnMut(&mut Rng)) {
    simd::at_each_level(|level| {
        for seed in 0..cases {
            println!("{} seed {seed}", level.name());
            case(&mut Rng::with_seed(seed));
        }
    });
}

/// Small integers, whose sums of products are exact in any order, so that twins must agree to the bit.
pub fn integers(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.i8(-4..=4).into()).collect()
}

/// What `kernel` writes over `len` stale elements.
pub fn output(len: usize, kernel: impl FnOnce(&mut [f32])) -> Vec<f32> {
    let mut out = vec![f32::NAN; len];
    kernel(&mut out);
    out
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A window with any stride, dilation and padding, over at most `longest` positions.
pub fn window(rng: &mut Rng, longest: usize) -> Window {
    let (input, size) = (rng.usize(..=longest), rng.usize(1..=4));
    let (stride, dilation) = (pick(rng, &[1, 1, 2, 3]), pick(rng, &[1, 1, 1, 2, 3]));
    let (pad_before, pad_after) = (rng.usize(..=size), rng.usize(..=size));
    let room = (input + pad_before + pad_after).checked_sub((size - 1) * dilation + 1);
    Window { input, output: room.map_or(0, |room| room / stride + 1), size, stride, dilation, pad_before }
}

/// Asserts that each element is within `tolerance` of its twin, relative to one or more, or that both are NaN.
#[track_caller]
pub fn assert_close(got: &[f32], want: &[f32], tolerance: f32) {
    assert_eq!(got.len(), want.len());
    for (i, (&got, &want)) in got.iter().zip(want).enumerate() {
        let close = want.is_finite() && (got - want).abs() <= tolerance * want.abs().max(1.);
        assert!(close || got == want || (got.is_nan() && want.is_nan()), "element {i}: got {got}, want {want}");
    }
}

/// An epilogue with any of its parts.
pub fn epilogue<'a>(rng: &mut Rng, bias: &'a [f32], residual: &'a [f32]) -> Epilogue<'a> {
    let activation = pick(rng, &[Activation::None, Activation::Relu, Activation::Relu6]);
    Epilogue { bias: rng.bool().then_some(bias), residual: rng.bool().then_some(residual), activation }
}
