//! Convolution of `f32`, as tiled products.

use super::geometry::{Geometry, Pass};
use super::{Conv, depthwise};
use crate::matmul::{Product, matmul, matmul_fused};
use crate::reduce::{Reduction, reduce};
use crate::scratch::Scratch;
use crate::strided::{self, Layout};
use crate::tile::{Matrix, Origin, Right, Tiled};
use crate::window::Window;
use crate::{Epilogue, Packed, Weights, parallel};

impl Conv {
    /// Whether each output channel reads one input channel of many, so that vectors run across the groups.
    pub(super) fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.in_channels
    }

    /// Whether each pixel is multiplied by one matrix.
    fn is_pointwise(&self) -> bool {
        let keeps_pixels =
            |window: Window| (window.size, window.stride, window.pad_before, window.output) == (1, 1, 0, window.input);
        self.groups == 1 && keeps_pixels(self.rows) && keeps_pixels(self.cols)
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
    if conv.is_pointwise() && !x.is_empty() {
        let (k, n) = (conv.in_channels, conv.out_channels);
        return matmul_fused(
            Product { m: x.len() / k, n, k, transpose_a: false, transpose_b: false },
            x,
            filter,
            epilogue,
            out,
        );
    }
    let filter = match filter {
        Weights::Plain(filter) if conv.suits_depthwise_kernel() => {
            return depthwise::forward(conv, x, filter, epilogue, out);
        }
        Weights::Plain(filter) => Right::Strided(Matrix::row_major(filter, conv.out_channels)),
        Weights::Packed(filter) => Right::Packed(filter.view()),
    };
    run(conv, Pass::Forward, x, filter, epilogue, out);
}

/// Each tap's matrix transposed.
fn transposed_taps<'a>(conv: &Conv, filter: &'a [f32]) -> Matrix<'a> {
    let (group_in, group_out) = conv.group_channels();
    Matrix::transposed(filter, conv.out_channels, group_out, group_in * conv.out_channels)
}

pub fn pack_transposed(conv: &Conv, filter: &[f32]) -> Option<Packed> {
    let depth = conv.rows.size * conv.cols.size * conv.out_channels;
    Packed::new(transposed_taps(conv, filter), [1, depth, conv.in_channels])
}

pub fn transposed(conv: &Conv, dy: &[f32], filter: Weights, epilogue: &Epilogue, dx: &mut [f32]) {
    let filter = match filter {
        Weights::Plain(filter) => Right::Strided(transposed_taps(conv, filter)),
        Weights::Packed(filter) => Right::Packed(filter.view()),
    };
    run(conv, Pass::BackwardInput, dy, filter, epilogue, dx);
}

pub fn backward_input(conv: &Conv, dy: &[f32], filter: &[f32], dx: &mut [f32]) {
    let group_out = conv.group_channels().1;
    if let Some(turned) =
        conv.turned_round().filter(|_| conv.in_channels == conv.out_channels).filter(Conv::suits_depthwise_kernel)
    {
        let mut reversed = Scratch::new(filter.len());
        let taps = filter.chunks(conv.out_channels).rev();
        reversed.chunks_mut(conv.out_channels).zip(taps).for_each(|(to, tap)| to.copy_from_slice(tap));
        return depthwise::forward(&turned, dy, &reversed, &Epilogue::default(), dx);
    }
    if let Some(simple) = conv.without_multiplier() {
        let mut repeated = Scratch::new(dx.len() * group_out);
        backward_input(&simple, dy, filter, &mut repeated);
        return reduce(Reduction::Sum, &repeated, [dx.len(), group_out, 1], dx);
    }
    if conv.groups == 1 && conv.in_channels <= 4 && !conv.lens().contains(&0) {
        return scatter_to_few_channels(conv, dy, filter, dx);
    }
    let filter =
        if conv.is_depthwise() { Matrix::row_major(filter, conv.out_channels) } else { transposed_taps(conv, filter) };
    run(conv, Pass::BackwardInput, dy, Right::Strided(filter), &Epilogue::default(), dx);
}

/// The input's gradient where its channels would leave a vector nearly empty. Vectors run along the pixels instead:
/// one product gives each tap's and channel's share of some lines, which is then added where it belongs.
fn scatter_to_few_channels(conv: &Conv, dy: &[f32], filter: &[f32], dx: &mut [f32]) {
    let Conv { rows, cols, in_channels, out_channels, .. } = *conv;
    let (line_len, shares_len) = (cols.input * in_channels, rows.size * cols.size * in_channels);
    let lines = (256 / cols.output).clamp(1, rows.output);
    parallel::for_each_rows(dx, rows.input * line_len, dy.len().saturating_mul(shares_len) / 8, |first, dx| {
        let mut shares = Scratch::new(shares_len * lines * cols.output);
        let dy = dy.chunks(rows.output * cols.output * out_channels).skip(first);
        for (dy, dx) in dy.zip(dx.chunks_mut(rows.input * line_len)) {
            dx.fill(0.);
            for (top, dy) in (0..).step_by(lines).zip(dy.chunks(lines * cols.output * out_channels)) {
                let pixels = dy.len() / out_channels;
                let product =
                    Product { m: shares_len, n: pixels, k: out_channels, transpose_a: false, transpose_b: true };
                matmul(product, filter, dy, &mut shares[..shares_len * pixels]);
                for (index, shares) in shares.chunks(pixels).take(shares_len).enumerate() {
                    let (tap, channel) = (index / in_channels, index % in_channels);
                    let (down, across) = (tap / cols.size, cols.outputs(tap % cols.size));
                    let Some(x) = cols.source(across.start, tap % cols.size) else { continue };
                    for (row, shares) in (top..).zip(shares.chunks(cols.output)) {
                        let Some(y) = rows.source(row, down) else { continue };
                        let targets =
                            dx[y * line_len + x * in_channels + channel..].chunks_mut(cols.stride * in_channels);
                        targets.zip(&shares[across.clone()]).for_each(|(target, share)| target[0] += share);
                    }
                }
            }
        }
    });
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
        later: &[],
    };
    // SAFETY: the geometry lists each row once, with only the terms whose source is inside the image, and each group
    // has its own channels of the slices, whose lengths match `conv`.
    unsafe { product.run(out, geometry.result_channels) }
}
