//! Convolution by its definition: the kernels for every type but `f32`, and the tests' oracle.

use std::ops::Range;

use super::Conv;
use crate::Number;
use crate::window::pixel_taps;

/// Visits each input element with every run of the filter that it multiplies, and the run of the output that this adds to.
fn for_each_term(conv: &Conv, mut visit: impl FnMut(usize, Range<usize>, Range<usize>)) {
    if conv.lens().contains(&0) {
        return;
    }
    let (group_in, group_out) = conv.group_channels();
    for pixel in 0..conv.batch * conv.rows.output * conv.cols.output {
        for (tap, source) in pixel_taps(conv.rows, conv.cols, pixel) {
            for channel in 0..conv.in_channels {
                let first = channel / group_in * group_out;
                let run = |row: usize| row * conv.out_channels + first..row * conv.out_channels + first + group_out;
                visit(source * conv.in_channels + channel, run(tap * group_in + channel % group_in), run(pixel));
            }
        }
    }
}

fn add_scaled<T: Number>(sums: &mut [T], scale: T, terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(scale.times(term)));
}

pub fn forward<T: Number>(conv: &Conv, x: &[T], filter: &[T], out: &mut [T]) {
    out.fill(T::ZERO);
    for_each_term(conv, |input, weights, outputs| add_scaled(&mut out[outputs], x[input], &filter[weights]));
}

pub fn backward_input<T: Number>(conv: &Conv, dy: &[T], filter: &[T], dx: &mut [T]) {
    dx.fill(T::ZERO);
    for_each_term(conv, |input, weights, outputs| {
        dx[input] = dy[outputs].iter().zip(&filter[weights]).fold(dx[input], |sum, (&dy, &w)| sum.plus(dy.times(w)));
    });
}

pub fn backward_filter<T: Number>(conv: &Conv, x: &[T], dy: &[T], dfilter: &mut [T]) {
    dfilter.fill(T::ZERO);
    for_each_term(conv, |input, weights, outputs| add_scaled(&mut dfilter[weights], x[input], &dy[outputs]));
}
