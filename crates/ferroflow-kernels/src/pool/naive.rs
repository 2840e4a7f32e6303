//! Pooling by its definition: the kernels for `f64`, and the tests' oracle.

use super::Pool;
use crate::Float;
use crate::window::pixel_taps;

/// The input positions in the window of output position `i`.
fn window(pool: &Pool, i: usize) -> impl Iterator<Item = usize> + Clone {
    let channels = pool.channels;
    pixel_taps(pool.rows, pool.cols, i / channels).map(move |(_, pixel)| pixel * channels + i % channels)
}

fn first_maximum<T: Float>(pool: &Pool, x: &[T], i: usize) -> Option<usize> {
    window(pool, i).reduce(|best, next| if x[best] >= x[next] || x[best].is_nan() { best } else { next })
}

fn count<T: Float>(pool: &Pool, i: usize) -> T {
    window(pool, i).fold(T::ZERO, |count, _| count + T::ONE)
}

pub fn max<T: Float>(pool: &Pool, x: &[T], out: &mut [T]) {
    for (i, out) in out.iter_mut().enumerate() {
        *out = first_maximum(pool, x, i).map_or(T::neg_infinity(), |at| x[at]);
    }
}

pub fn max_backward<T: Float>(pool: &Pool, x: &[T], dy: &[T], dx: &mut [T]) {
    dx.fill(T::ZERO);
    for (i, &dy) in dy.iter().enumerate() {
        if let Some(at) = first_maximum(pool, x, i) {
            dx[at] = dx[at] + dy;
        }
    }
}

pub fn max_select<T: Float>(pool: &Pool, x: &[T], values: &[T], out: &mut [T]) {
    for (i, out) in out.iter_mut().enumerate() {
        *out = first_maximum(pool, x, i).map_or(T::ZERO, |at| values[at]);
    }
}

pub fn average<T: Float>(pool: &Pool, x: &[T], out: &mut [T]) {
    for (i, out) in out.iter_mut().enumerate() {
        *out = window(pool, i).fold(T::ZERO, |sum, at| sum + x[at]) / count(pool, i);
    }
}

pub fn average_backward<T: Float>(pool: &Pool, dy: &[T], dx: &mut [T]) {
    dx.fill(T::ZERO);
    for (i, &dy) in dy.iter().enumerate() {
        let share = dy / count(pool, i);
        window(pool, i).for_each(|at| dx[at] = dx[at] + share);
    }
}
