//! Convolution of `f32`, as tiled products.

use super::Conv;
use super::geometry::{Geometry, Pass};
use crate::reduce::{Reduction, reduce};
use crate::scratch::Scratch;
use crate::strided::{self, Layout};
use crate::tile::{Matrix, Origin, Right, Tiled};
use crate::{Epilogue, Packed, Weights};

impl Conv {
    /// Whether each output channel reads one input channel of many, so that vectors run across the groups.
    fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.in_channels
    }

    /// For a depthwise convolution with a multiplier: the one without, on an input whose channels are repeated.
    fn without_multiplier(&self) -> Option<Self> {
        let (in_channels, groups) = (self.out_channels, self.out_channels);
        (self.is_depthwise() && self.out_channels > self.in_channels).then_some(Self { in_channels, groups, ..*self })
    }

    fn repeat_channels(&self, x: &[f32]) -> Scratch<f32> {
        let times = self.group_channels().1;
        let mut repeated = Scratch::new(x.len() * times);
        let (from, to) = (Layout { offset: 0, strides: &[1, 0] }, Layout { offset: 0, strides: &[times as isize, 1] });
        strided::copy(&[x.len(), times], x, from, &mut repeated, to);
        repeated
    }
}

pub fn pack(conv: &Conv, filter: &[f32]) -> Option<Packed> {
    let (groups, (group_in, group_out)) = (conv.groups, conv.group_channels());
    let depth = conv.rows.size * conv.cols.size * group_in;
    let shape = if conv.is_depthwise() { [1, depth, conv.out_channels] } else { [groups, depth, group_out] };
    Packed::new(Matrix::row_major(filter, conv.out_channels), shape)
}

pub fn forward(conv: &Conv, x: &[f32], filter: Weights, epilogue: &Epilogue, out: &mut [f32]) {
    if let Some(simple) = conv.without_multiplier() {
        return forward(&simple, &conv.repeat_channels(x), filter, epilogue, out);
    }
    let filter = match filter {
        Weights::Plain(filter) => Right::Strided(Matrix::row_major(filter, conv.out_channels)),
        Weights::Packed(filter) => Right::Packed(filter),
    };
    run(conv, Pass::Forward, x, filter, epilogue, out);
}

pub fn backward_input(conv: &Conv, dy: &[f32], filter: &[f32], dx: &mut [f32]) {
    let (group_in, group_out) = conv.group_channels();
    if let Some(simple) = conv.without_multiplier() {
        let mut repeated = Scratch::new(dx.len() * group_out);
        backward_input(&simple, dy, filter, &mut repeated);
        return reduce(Reduction::Sum, &repeated, [dx.len(), group_out, 1], dx);
    }
    let filter = if conv.is_depthwise() {
        Matrix::row_major(filter, conv.out_channels)
    } else {
        Matrix::transposed(filter, conv.out_channels, group_out, group_in * conv.out_channels)
    };
    run(conv, Pass::BackwardInput, dy, Right::Strided(filter), &Epilogue::default(), dx);
}

pub fn backward_filter(conv: &Conv, x: &[f32], dy: &[f32], dfilter: &mut [f32]) {
    if let Some(simple) = conv.without_multiplier() {
        return backward_filter(&simple, &conv.repeat_channels(x), dy, dfilter);
    }
    let dy = Right::Strided(Matrix::row_major(dy, conv.out_channels));
    run(conv, Pass::BackwardFilter, x, dy, &Epilogue::default(), dfilter);
}

/// Runs a pass on slices that have been checked against `conv`. Its groups are the products of a batch.
fn run(conv: &Conv, pass: Pass, a: &[f32], b: Right, epilogue: &Epilogue, out: &mut [f32]) {
    let (geometry, depthwise) = (Geometry::new(conv, pass), conv.is_depthwise());
    let ((m, k), (group_in, group_out)) = (geometry.m_and_k(), conv.group_channels());
    let (group_a, group_c) = if pass == Pass::BackwardInput { (group_out, group_in) } else { (group_in, group_out) };
    let product = Tiled {
        batches: if depthwise { 1 } else { conv.groups },
        m,
        n: if depthwise { geometry.result_channels } else { group_c },
        k,
        origin: &|group| Origin { a: group * group_a, b: group * group_out, c: group * group_c, bias: group * group_c },
        a,
        gather: &geometry,
        a_step: geometry.a_step(),
        row_footprint: geometry.row_footprint(),
        depthwise,
        b,
        epilogue,
    };
    // SAFETY: the geometry lists each row once, with only the terms whose source is inside the image, and each group
    // has its own channels of the slices, whose lengths match `conv`.
    unsafe { product.run(out, geometry.result_channels) }
}
