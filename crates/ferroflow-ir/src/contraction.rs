//! Matrix products and convolutions, with the elementwise work before and after them.

use crate::{Formula, Size};

/// `epilogue(prologue(input) · weights + bias + residual)`, all in float32.
///
/// Its operands are, in order: the input or its [parts](Prologue::parts), those of the prologue, the weights, any bias,
/// any residual, and those of the epilogue. An operand may have any shape that holds its elements in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Contraction {
    /// Which elements are multiplied and summed.
    pub geometry: Geometry,
    /// What is done to the input first. Only a geometry that [is pointwise](Geometry::is_pointwise) has one.
    pub prologue: Option<Prologue>,
    /// Whether a value for each column is added.
    pub has_bias: bool,
    /// Whether a value for each element is added.
    pub has_residual: bool,
    /// What is done to the sum.
    pub epilogue: Option<RowMap>,
    /// Whether a convolution has a second output: the mean of each image's pixels, for each channel.
    pub has_means: bool,
}

/// The shape of a [`Contraction`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Geometry {
    /// A matrix product.
    Matrices(Matrices),
    /// A convolution.
    Convolution(Convolution),
    /// The transpose of a convolution, which goes from that one's output to its input.
    Transposed(Convolution),
}

/// An `[m, k]` matrix times a `[k, n]` one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrices {
    /// The result's rows.
    pub m: Size,
    /// The result's columns.
    pub n: Size,
    /// The terms of each sum.
    pub k: Size,
    /// Whether the input is stored as `[k, m]`.
    pub transpose_a: bool,
    /// Whether the weights are stored as `[n, k]`.
    pub transpose_b: bool,
}

/// A convolution of NHWC images with a filter of shape `[rows.size, cols.size, in_channels / groups, out_channels]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convolution {
    /// The count of images.
    pub batch: Size,
    /// The window down an image.
    pub rows: Window,
    /// The window across an image.
    pub cols: Window,
    /// The input's channels.
    pub in_channels: usize,
    /// The output's channels.
    pub out_channels: usize,
    /// Into how many independent parts the channels fall.
    pub groups: usize,
}

/// How a filter slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// The input's length.
    pub input: Size,
    /// The output's length.
    pub output: Size,
    /// The count of taps.
    pub size: usize,
    /// The step between outputs.
    pub stride: usize,
    /// The step between taps.
    pub dilation: usize,
    /// The zeros before the input. With `None` they are half of all that the output needs, rounded down.
    pub pad_before: Option<usize>,
}

/// Elementwise work on the input of a [`Contraction`].
#[derive(Clone, Debug, PartialEq)]
pub struct Prologue {
    /// The width of each operand that the input's rows are joined from.
    pub parts: Vec<usize>,
    /// What is done to the joined rows.
    pub map: RowMap,
}

/// A formula on a matrix. Its first input is the matrix's element, and its one result replaces that.
#[derive(Clone, Debug, PartialEq)]
pub struct RowMap {
    /// What is computed for each element.
    pub formula: Formula,
    /// How each further input is spread over the matrix.
    pub operands: Vec<Broadcast>,
}

/// How an operand is spread over a matrix: the matrix's row `r` reads the operand's row `r / repeat % rows`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Broadcast {
    /// How many neighbouring rows of the matrix read the same row.
    pub repeat: Size,
    /// The operand's rows.
    pub rows: Size,
    /// Whether a row has a value for each column, rather than one for all.
    pub is_wide: bool,
}

impl Geometry {
    /// The length of the result's rows.
    pub fn columns(&self) -> Size {
        match self {
            Self::Matrices(matrices) => matrices.n,
            Self::Convolution(conv) => Size::Fixed(conv.out_channels),
            Self::Transposed(conv) => Size::Fixed(conv.in_channels),
        }
    }

    /// Whether each row of the result is the same row of the input times a matrix.
    pub fn is_pointwise(&self) -> bool {
        let keeps_pixels = |window: Window| {
            (window.size, window.stride, window.pad_before) == (1, 1, Some(0)) && window.input == window.output
        };
        match self {
            Self::Matrices(matrices) => !matrices.transpose_a,
            Self::Convolution(conv) => conv.groups == 1 && keeps_pixels(conv.rows) && keeps_pixels(conv.cols),
            Self::Transposed(_) => false,
        }
    }
}

impl Convolution {
    /// Whether each output channel reads one input channel of many.
    pub fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.in_channels
    }
}

impl Window {
    /// The zeros before the input, in a call that gives the symbols these values.
    pub fn padding(&self, symbols: &[usize]) -> usize {
        let centered = || {
            let reach = (self.output.given(symbols) - 1) * self.stride + (self.size - 1) * self.dilation + 1;
            reach.saturating_sub(self.input.given(symbols)) / 2
        };
        self.pad_before.unwrap_or_else(centered)
    }
}

impl Contraction {
    /// Where the weights are among the operands.
    pub fn weights_position(&self) -> usize {
        self.prologue.as_ref().map_or(1, |prologue| prologue.parts.len() + prologue.map.operands.len())
    }

    /// How many operands it has.
    pub fn operand_count(&self) -> usize {
        let of_epilogue = self.epilogue.as_ref().map_or(0, |map| map.operands.len());
        self.weights_position() + 1 + usize::from(self.has_bias) + usize::from(self.has_residual) + of_epilogue
    }
}
