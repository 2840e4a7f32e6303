//! Max and average pooling of NHWC images, with their gradients.

mod naive;
mod tuned;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::Float;
use crate::number::is;
use crate::window::Window;

/// The geometry of a pooling. A window's first maximum is in row-major order, and NaN counts as the largest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// The number of images.
    pub batch: usize,
    /// The window down an image.
    pub rows: Window,
    /// The window across an image.
    pub cols: Window,
    /// The number of channels.
    pub channels: usize,
}

/// Checks the lengths of the slices shaped as the input and as the output, and runs the kernel for `T`.
macro_rules! run {
    ($pool:ident.$kernel:ident($($from:ident),+ => $to:ident), [$($input:ident),+], [$output:ident]) => {{
        let len = |rows, cols| $pool.batch * rows * cols * $pool.channels;
        $(assert_eq!($input.len(), len($pool.rows.input, $pool.cols.input), "a slice does not match {:?}", $pool);)+
        assert_eq!($output.len(), len($pool.rows.output, $pool.cols.output), "a slice does not match {:?}", $pool);
        if is::<T, f32>() {
            tuned::$kernel($pool, $(cast_slice($from),)+ cast_slice_mut($to));
        } else {
            naive::$kernel($pool, $($from,)+ $to);
        }
    }};
}

impl Pool {
    /// The maximum of each window, or minus infinity for one that is all padding.
    pub fn max<T: Float>(&self, x: &[T], out: &mut [T]) {
        run!(self.max(x => out), [x], [out]);
    }

    /// Sends each element of `dy` to the first maximum of its window of `x`.
    pub fn max_backward<T: Float>(&self, x: &[T], dy: &[T], dx: &mut [T]) {
        run!(self.max_backward(x, dy => dx), [x, dx], [dy]);
    }

    /// The element of `values`, which is shaped as `x`, at the first maximum of each window of `x`.
    pub fn max_select<T: Float>(&self, x: &[T], values: &[T], out: &mut [T]) {
        run!(self.max_select(x, values => out), [x, values], [out]);
    }

    /// The mean of each window, padding not counted.
    pub fn average<T: Float>(&self, x: &[T], out: &mut [T]) {
        run!(self.average(x => out), [x], [out]);
    }

    /// Spreads each element of `dy` evenly over its window.
    pub fn average_backward<T: Float>(&self, dy: &[T], dx: &mut [T]) {
        run!(self.average_backward(dy => dx), [dx], [dy]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, check, integers, output, pick, window};

    #[test]
    fn the_gradient_goes_to_the_first_maximum() {
        let axis = Window { input: 2, output: 1, size: 2, stride: 2, dilation: 1, pad_before: 0 };
        let (pool, mut dx) = (Pool { batch: 1, rows: axis, cols: axis, channels: 1 }, [9.; 4]);
        pool.max_backward(&[1., 5., 5., 2.], &[3.], &mut dx);
        assert_eq!(dx, [0., 3., 0., 0.]);
    }

    #[test]
    fn matches_the_naive_twins() {
        check(150, |rng| {
            let (rows, cols, channels) = (window(rng, 14), window(rng, 14), pick(rng, &[0, 1, 3, 16, 37, 64, 90]));
            let pool = &Pool { batch: rng.usize(..4), rows, cols, channels };
            let [ins, outs] = [rows.input * cols.input, rows.output * cols.output].map(|n| pool.batch * n * channels);
            let (mut x, values, dy) = (integers(rng, ins), integers(rng, ins), integers(rng, outs));
            for i in (0..ins).step_by(97) {
                x[i] = pick(rng, &[f32::NAN, f32::NEG_INFINITY]);
            }
            macro_rules! compare {
                ($kernel:ident($($input:ident),+), $len:ident) => {
                    let want = output($len, |out| naive::$kernel(pool, $(&$input,)+ out));
                    assert_close(&output($len, |out| pool.$kernel($(&$input,)+ out)), &want, 1e-6);
                };
            }
            compare!(max(x), outs);
            compare!(max_backward(x, dy), ins);
            compare!(max_select(x, values), outs);
            compare!(average(values), outs);
            compare!(average_backward(dy), ins);
        });
    }
}
