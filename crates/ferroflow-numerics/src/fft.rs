//! Discrete Fourier transforms of rows, in place and without scaling.

use std::cell::RefCell;
use std::sync::Arc;

use num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

/// The lengths that a model uses, and a bound on the memory for all others.
const CACHED_PLANS: usize = 16;

type Plans<T> = RefCell<Vec<Arc<dyn Fft<T>>>>;

thread_local! {
    static SINGLE: Plans<f32> = RefCell::default();
    static DOUBLE: Plans<f64> = RefCell::default();
}

/// Transforms each run of `len` values, which must be positive and divide their number.
pub fn single(rows: &mut [Complex<f32>], len: usize, inverse: bool) {
    SINGLE.with(|plans| transform(plans, rows, len, inverse));
}

/// As [`single`], in double precision.
pub fn double(rows: &mut [Complex<f64>], len: usize, inverse: bool) {
    DOUBLE.with(|plans| transform(plans, rows, len, inverse));
}

fn transform<T: FftNum>(plans: &Plans<T>, rows: &mut [Complex<T>], len: usize, inverse: bool) {
    let (mut plans, direction) =
        (plans.borrow_mut(), if inverse { FftDirection::Inverse } else { FftDirection::Forward });
    let found = plans.iter().position(|plan| plan.len() == len && plan.fft_direction() == direction);
    let plan = found.map_or_else(|| FftPlanner::new().plan_fft(len, direction), |at| plans.remove(at));
    plan.process(rows);
    plans.insert(0, plan);
    plans.truncate(CACHED_PLANS);
}
