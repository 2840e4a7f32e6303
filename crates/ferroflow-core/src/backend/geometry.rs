//! A contraction's geometry as every back end's kernels take it.

use ferroflow_ir::{self as ir, Geometry};
use ferroflow_kernels::conv::Conv;
use ferroflow_kernels::matmul::Product;
use ferroflow_kernels::window::Window;

/// A geometry with the sizes of one call, as the kernels take it.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Matrices(Product),
    Convolution(Conv),
    Transposed(Conv),
}

impl Shape {
    pub(crate) fn of(geometry: &Geometry, sizes: &[usize]) -> Self {
        match geometry {
            &Geometry::Matrices(ir::Matrices { m, n, k, transpose_a, transpose_b }) => Self::Matrices(Product {
                m: m.given(sizes),
                n: n.given(sizes),
                k: k.given(sizes),
                transpose_a,
                transpose_b,
            }),
            Geometry::Convolution(conv) if geometry.is_pointwise() => {
                let m = conv.batch.given(sizes) * conv.rows.output.given(sizes) * conv.cols.output.given(sizes);
                Self::Matrices(Product {
                    m,
                    n: conv.out_channels,
                    k: conv.in_channels,
                    transpose_a: false,
                    transpose_b: false,
                })
            }
            Geometry::Convolution(conv) => Self::Convolution(bound(conv, sizes)),
            Geometry::Transposed(conv) => Self::Transposed(bound(conv, sizes)),
        }
    }

    pub(crate) fn multiply_adds(self) -> usize {
        match self {
            Self::Matrices(Product { m, n, k, .. }) => m * n * k,
            Self::Convolution(conv) | Self::Transposed(conv) => {
                let Conv { batch, rows, cols, in_channels, out_channels, groups } = conv;
                batch * rows.output * cols.output * out_channels * rows.size * cols.size * in_channels / groups
            }
        }
    }
}

pub(crate) fn bound(conv: &ir::Convolution, sizes: &[usize]) -> Conv {
    let window = |window: ir::Window| Window {
        input: window.input.given(sizes),
        output: window.output.given(sizes),
        size: window.size,
        stride: window.stride,
        dilation: window.dilation,
        pad_before: window.padding(sizes),
    };
    let &ir::Convolution { batch, rows, cols, in_channels, out_channels, groups } = conv;
    Conv { batch: batch.given(sizes), rows: window(rows), cols: window(cols), in_channels, out_channels, groups }
}

/// What a profile calls a contraction.
pub(crate) fn name_of(geometry: &Geometry) -> &'static str {
    match geometry {
        Geometry::Matrices(_) => "FusedMatMul",
        Geometry::Convolution(conv) if conv.is_depthwise() => "FusedDepthwiseConv2D",
        Geometry::Convolution(_) => "FusedConv2D",
        Geometry::Transposed(_) => "FusedConv2DTranspose",
    }
}
