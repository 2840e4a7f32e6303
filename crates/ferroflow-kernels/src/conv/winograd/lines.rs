//! The transforms along one axis. Each is applied to the lines of a square, and then to its columns.
//!
//! A patch of 4 evaluates polynomials at 0, ±1 and infinity, and one of 6 also at ±2. Arrays are as long as the larger
//! patch, and the smaller ignores their ends.

use fearless_simd::prelude::*;

use crate::simd::vector::Vector;

pub type Line<S> = [Vector<S>; 6];

/// From inputs to points.
#[inline(always)]
pub fn input<S: Simd, const PATCH: usize>(d: Line<S>) -> Line<S> {
    if PATCH == 4 {
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3], d[0], d[0]];
    }
    let even = d[2].mul_add(-4., d[4]);
    let odd = d[1].mul_add(-4., d[3]);
    let wide_even = d[4] - d[2];
    let half_wide_odd = d[3] - d[1];
    let first = d[0].mul_add(4., d[2].mul_add(-5., d[4]));
    let last = d[1].mul_add(4., d[3].mul_add(-5., d[5]));
    [first, even + odd, even - odd, half_wide_odd.mul_add(2., wide_even), half_wide_odd.mul_add(-2., wide_even), last]
}

/// From three taps to points, scaled for the way back.
#[inline(always)]
pub fn filter<S: Simd, const PATCH: usize>(g: Line<S>) -> Line<S> {
    let ends = g[0] + g[2];
    if PATCH == 4 {
        return [g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2], g[2], g[2]];
    }
    let wide_even = g[2].mul_add(4., g[0]);
    let wide = [g[1].mul_add(2., wide_even), g[1].mul_add(-2., wide_even)];
    [
        g[0] * 0.25,
        (ends + g[1]) * (-1. / 6.),
        (ends - g[1]) * (-1. / 6.),
        wide[0] * (1. / 24.),
        wide[1] * (1. / 24.),
        g[2],
    ]
}

/// From points to outputs.
#[inline(always)]
pub fn output<S: Simd, const PATCH: usize>(m: Line<S>) -> Line<S> {
    let (sum, difference) = (m[1] + m[2], m[1] - m[2]);
    if PATCH == 4 {
        return [m[0] + sum, difference - m[3], sum, sum, sum, sum];
    }
    let (wide_sum, wide_difference) = (m[3] + m[4], m[3] - m[4]);
    let last = wide_difference.mul_add(8., difference) + m[5];
    [m[0] + sum + wide_sum, wide_difference.mul_add(2., difference), wide_sum.mul_add(4., sum), last, sum, sum]
}

/// The transpose of [`output`] for a patch of 6: from the outputs' gradients to the points'.
#[inline(always)]
pub fn output_gradient<S: Simd>(y: Line<S>) -> Line<S> {
    let (even, odd) = (y[0] + y[2], y[1] + y[3]);
    let (wide_even, half_wide_odd) = (y[2].mul_add(4., y[0]), y[3].mul_add(4., y[1]));
    [y[0], even + odd, even - odd, half_wide_odd.mul_add(2., wide_even), half_wide_odd.mul_add(-2., wide_even), y[3]]
}

/// The transpose of [`filter`] for a patch of 6: from the points' gradients to the taps'.
#[inline(always)]
pub fn filter_gradient<S: Simd>(u: Line<S>) -> Line<S> {
    let (sum, difference) = ((u[1] + u[2]) * (-1. / 6.), (u[1] - u[2]) * (-1. / 6.));
    let (wide_sum, wide_difference) = (u[3] + u[4], u[3] - u[4]);
    let first = u[0].mul_add(0.25, wide_sum.mul_add(1. / 24., sum));
    let last = wide_sum.mul_add(1. / 6., sum) + u[5];
    [first, wide_difference.mul_add(1. / 12., difference), last, last, last, last]
}

/// Transforms `$from` vectors to `$to` along each axis of a square, or along one line. It reads and writes by row and column.
///
/// The loops have constant counts, so they are unrolled, which keeps the square in registers as far as it fits.
macro_rules! transform {
    ($zero:expr, $along:expr, $is_line:expr, $from:expr => $to:expr, |$i:ident, $j:ident| $read:expr, |$value:ident| $write:expr) => {{
        let mut halfway = [[$zero; 6]; 6];
        for $i in 0..if $is_line { 1 } else { $from } {
            let mut line = [$zero; 6];
            for $j in 0..$from {
                line[$j] = $read;
            }
            halfway[$i] = $along(line);
        }
        for $j in 0..$to {
            let [a, b, c, d, e, f] = &halfway;
            let column = [a[$j], b[$j], c[$j], d[$j], e[$j], f[$j]];
            let column = if $is_line { column } else { $along(column) };
            for $i in 0..if $is_line { 1 } else { $to } {
                let $value = column[$i];
                $write;
            }
        }
    }};
}
pub(super) use transform;
