//! Each kind of product as batches of matrices whose elements have addresses.
//!
//! A geometry's WGSL defines `a_address(batch, row, term)`, `b_address(batch, column, term)`, `row_start(batch, row)` and
//! `first_column(batch)`. An address may be `NOWHERE`.

use ferroflow_kernels::conv::Conv;
use ferroflow_kernels::matmul::Product;
use ferroflow_kernels::window::Window;

use crate::layout::Axes;
use crate::shader::{Shader, lanes_for};
use crate::{Layout, Result};

/// Which elements are multiplied and summed.
#[derive(Clone, Debug)]
pub enum Geometry {
    /// Matrix products.
    Matrices(Product, Batches),
    /// A convolution of NHWC images.
    Convolution(Conv),
    /// The gradient of a convolution's input, which is its transpose.
    InputGradient(Conv),
    /// The gradient of a convolution's filter. It takes no epilogue.
    FilterGradient(Conv),
}

/// Which matrices of the two factors each product takes.
#[derive(Clone, Debug)]
pub struct Batches {
    /// How many products there are.
    pub count: usize,
    /// The number of each one's matrix, in each factor.
    pub matrices: [Layout; 2],
}

impl Batches {
    /// A single product.
    pub fn one() -> Self {
        Self { count: 1, matrices: [Layout::whole(), Layout::whole()] }
    }
}

/// The sizes of the matrices that the shader sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Extents {
    pub batches: usize,
    pub rows: usize,
    pub columns: usize,
    pub terms: usize,
}

impl Extents {
    pub(super) fn multiply_adds(&self) -> usize {
        (self.batches * self.rows * self.columns).saturating_mul(self.terms)
    }

    /// To four sizes for each doubling, so that sizes which keep changing are not all timed.
    pub(super) fn rounded(&self) -> Self {
        let round = |size: usize| size.next_multiple_of((size.next_power_of_two() / 8).max(1));
        Self {
            batches: round(self.batches),
            rows: round(self.rows),
            columns: round(self.columns),
            terms: round(self.terms),
        }
    }
}

/// How a factor lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Side {
    /// Whether neighbours in memory are neighbouring terms, rather than neighbouring rows or columns.
    pub runs_along_terms: bool,
    pub lanes: usize,
}

fn side(runs_along_terms: bool, run: usize) -> Side {
    Side { runs_along_terms, lanes: lanes_for(run) }
}

/// As `window.wgsl` counts them.
fn phases(window: &Window) -> usize {
    if window.dilation == 1 { window.stride } else { 1 }
}

impl Geometry {
    /// A convolution that keeps each pixel to itself is a product of matrices, whose shaders serve all sizes.
    pub(super) fn simplified(&self) -> Self {
        let (Self::Convolution(conv) | Self::InputGradient(conv) | Self::FilterGradient(conv)) = self else {
            return self.clone();
        };
        let keeps_pixels =
            |window: Window| (window.size, window.stride, window.pad_before, window.output) == (1, 1, 0, window.input);
        if conv.groups > 1 || !keeps_pixels(conv.rows) || !keeps_pixels(conv.cols) {
            return self.clone();
        }
        let (pixels, ins, outs) = (conv.batch * conv.rows.input * conv.cols.input, conv.in_channels, conv.out_channels);
        let product = match self {
            Self::InputGradient(_) => Product { m: pixels, n: ins, k: outs, transpose_a: false, transpose_b: true },
            Self::FilterGradient(_) => Product { m: ins, n: outs, k: pixels, transpose_a: true, transpose_b: false },
            _ => Product { m: pixels, n: outs, k: ins, transpose_a: false, transpose_b: false },
        };
        Self::Matrices(product, Batches::one())
    }

    /// What besides the extents decides which tile is fastest.
    pub(super) fn kind(&self) -> (&'static str, [Side; 2]) {
        let name = match self {
            Self::Matrices(..) => "matrices",
            Self::Convolution(_) => "convolution",
            Self::InputGradient(_) => "input gradient",
            Self::FilterGradient(_) => "filter gradient",
        };
        (name, self.sides())
    }

    pub(super) fn extents(&self) -> Extents {
        let conv = match self {
            Self::Matrices(product, batches) => {
                return Extents { batches: batches.count, rows: product.m, columns: product.n, terms: product.k };
            }
            Self::Convolution(conv) | Self::InputGradient(conv) | Self::FilterGradient(conv) => conv,
        };
        let both = |of: fn(&Window) -> usize| of(&conv.rows) * of(&conv.cols);
        let (ins, outs) = (conv.in_channels / conv.groups, conv.out_channels / conv.groups);
        let (pixels, weights) = (conv.batch * both(|window| window.output), both(|window| window.size) * ins);
        match self {
            Self::InputGradient(_) => Extents {
                batches: conv.groups * both(|window| phases(window).min(window.input)),
                rows: conv.batch * both(|window| window.input.div_ceil(phases(window))),
                columns: ins,
                terms: both(|window| window.size.div_ceil(phases(window))) * outs,
            },
            Self::FilterGradient(_) => Extents { batches: conv.groups, rows: weights, columns: outs, terms: pixels },
            _ => Extents { batches: conv.groups, rows: pixels, columns: outs, terms: weights },
        }
    }

    /// The count of the result's elements, and the length of its rows.
    pub fn result_sizes(&self) -> (usize, usize) {
        let Extents { batches, rows, columns, .. } = self.extents();
        match self {
            Self::Matrices(..) => (batches * rows * columns, columns),
            Self::InputGradient(conv) => {
                (conv.batch * conv.rows.input * conv.cols.input * conv.in_channels, conv.in_channels)
            }
            Self::Convolution(conv) | Self::FilterGradient(conv) => (rows * conv.out_channels, conv.out_channels),
        }
    }

    pub(super) fn sides(&self) -> [Side; 2] {
        let channels = |conv: &Conv| (conv.in_channels / conv.groups, conv.out_channels / conv.groups);
        match *self {
            Self::Matrices(Product { m, n, k, transpose_a, transpose_b }, _) => [
                side(!transpose_a, if transpose_a { m } else { k }),
                side(transpose_b, if transpose_b { k } else { n }),
            ],
            Self::Convolution(conv) => [side(true, channels(&conv).0), side(false, channels(&conv).1)],
            Self::InputGradient(conv) => [side(true, channels(&conv).1); 2],
            Self::FilterGradient(conv) => [side(false, channels(&conv).0), side(false, channels(&conv).1)],
        }
    }
}

fn matrix_numbers([a, b]: &[&Axes; 2]) -> String {
    let (a, b) = (a.address(), b.address());
    format!("fn a_matrix(i: u32) -> u32 {{ return {a}; }} fn b_matrix(i: u32) -> u32 {{ return {b}; }}")
}

impl<'a> Shader<'a> {
    pub(super) fn geometry(self, geometry: &'a Geometry) -> Result<Self> {
        let (conv, addresses) = match geometry {
            Geometry::Matrices(_, batches) => {
                let axes = batches.matrices.each_ref().map(|layout| &layout.axes);
                return Ok(self.text(include_str!("matrices.wgsl")).generated(axes, matrix_numbers));
            }
            Geometry::Convolution(conv) => (conv, include_str!("convolution.wgsl")),
            Geometry::InputGradient(conv) => (conv, include_str!("input_gradient.wgsl")),
            Geometry::FilterGradient(conv) => (conv, include_str!("filter_gradient.wgsl")),
        };
        let shader = self.windows([conv.rows, conv.cols])?.text(addresses).size("GROUPS", conv.groups);
        Ok(shader.size("INS", conv.in_channels / conv.groups).size("OUTS", conv.out_channels / conv.groups))
    }
}
