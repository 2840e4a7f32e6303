//! The attributes that convolutions and poolings share: where the channels are, and how a window slides.

use ferroflow_kernels::window::Window;
use smallvec::SmallVec;

use crate::dispatch::Op;
use crate::ops::prelude::*;
use crate::ops::region::transpose;

pub(super) const FORMAT_2D: &str = "data_format: one of NHWC NCHW = 'NHWC'";
pub(super) const FORMAT_3D: &str = "data_format: one of NDHWC NCDHW = 'NDHWC'";
pub(super) const PADDING: &str = "padding: one of SAME VALID";
pub(super) const EXPLICIT_PADDING: &str = "padding: one of SAME VALID EXPLICIT; explicit_paddings: ints = []";

/// An op's `data_format`. Kernels have their channels last, so the other layout goes through transposes.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub channels_first: bool,
}

impl Layout {
    pub(crate) fn of(op: &Op) -> Self {
        Self { channels_first: op.attr("data_format").map_or("NHWC", |_| op.text("data_format")).starts_with("NC") }
    }

    pub(crate) fn channel_axis(self, rank: usize) -> usize {
        if self.channels_first { 1 } else { rank - 1 }
    }

    /// One item for each axis, reordered so that the channels' is last.
    pub(crate) fn to_last<T: Copy>(self, items: &[T]) -> SmallVec<[T; 5]> {
        let mut items = SmallVec::from_slice(items);
        items[1..].rotate_left(self.channels_first.into());
        items
    }

    /// The inverse of [`to_last`](Self::to_last).
    pub(crate) fn restore(self, dims: &[usize]) -> Dims {
        let mut dims = Dims::from_slice(dims);
        dims[1..].rotate_right(self.channels_first.into());
        dims
    }

    /// An eager input with its channels last.
    pub(crate) fn read(self, input: &Tensor) -> Result<Tensor> {
        self.permuted(input.clone(), |axes| self.to_last(axes))
    }

    /// A result whose channels are last, in the op's layout.
    pub(crate) fn write(self, result: Tensor) -> Result<Tensor> {
        self.permuted(result, |axes| self.restore(axes))
    }

    fn permuted(self, tensor: Tensor, order: impl Fn(&[usize]) -> Dims) -> Result<Tensor> {
        if !self.channels_first {
            return Ok(tensor);
        }
        transpose(&tensor, &order(&(0..tensor.dims().len()).collect::<Dims>()))
    }
}

/// The sizes of an input that must have `rank` axes.
pub(super) fn sizes(args: &Args, index: usize, rank: usize) -> Result<Dims> {
    Ok(if rank == 4 { args.ranked::<4>(index)?[..].into() } else { args.ranked::<5>(index)?[..].into() })
}

/// The sizes that a vector input holds, of which there must be `rank`.
pub(super) fn listed_sizes(args: &Args, index: usize, rank: usize) -> Result<Dims> {
    let dims = match args.shape_input(index) {
        Err(Stop::Unknown(_)) => Dims::from_elem(dim::UNKNOWN, rank),
        listed => listed?,
    };
    ensure!(dims.len() == rank, "{} must hold {rank} sizes, not {}", args.input_name(index), Show(&dims));
    Ok(dims)
}

/// Checks that an input has the sizes that the forward op gives its result.
pub(super) fn check_sizes(args: &Args, index: usize, expected: &[usize]) -> Result<()> {
    let shape = args.input(index).shape();
    let fits = shape.is_compatible_with(&expected.into());
    ensure!(fits, "{} must have shape {}, not {shape}", args.input_name(index), Show(expected));
    Ok(())
}

/// The most for a stride, a dilation, a pooling window or a padding, so that no product of two overflows.
const LIMIT: i64 = i32::MAX as i64;

/// An attribute with a positive number for each of `rank` axes, in the kernels' order. The batch's must be 1.
pub(super) fn per_axis(name: &str, values: &[i64], rank: usize, layout: Layout) -> Result<Dims> {
    ensure!(values.len() == rank, "{name} must hold {rank} numbers, not {values:?}");
    ensure!(values.iter().all(|value| (1..=LIMIT).contains(value)), "{name} must be from 1 to {LIMIT}, not {values:?}");
    ensure!(values[0] == 1, "{name} must be 1 along the batch axis, not {values:?}");
    Ok(layout.to_last(values).iter().map(|&value| value as usize).collect())
}

/// What is added around one axis.
#[derive(Clone, Copy)]
pub(super) enum Padding {
    /// As much as leaves one output for each stride.
    Same,
    Explicit(usize, usize),
}

impl Padding {
    /// The padding of each of `rank` axes, in the kernels' order.
    pub(super) fn of(op: &Op, rank: usize) -> Result<SmallVec<[Self; 5]>> {
        let amounts = if op.attr("explicit_paddings").is_some() { op.int_list("explicit_paddings") } else { &[] };
        let mode = op.text("padding");
        if mode != "EXPLICIT" {
            ensure!(amounts.is_empty(), "explicit_paddings must be empty with {mode} padding, not {amounts:?}");
            return Ok(SmallVec::from_elem(if mode == "SAME" { Self::Same } else { Self::Explicit(0, 0) }, rank));
        }
        let is_valid = amounts.len() == 2 * rank && amounts.iter().all(|amount| (0..=LIMIT).contains(amount));
        ensure!(is_valid, "explicit_paddings must hold {} numbers from 0 to {LIMIT}, not {amounts:?}", 2 * rank);
        let pairs = Layout::of(op).to_last(amounts.as_chunks::<2>().0);
        let is_spatial = pairs[0] == [0, 0] && pairs[rank - 1] == [0, 0];
        ensure!(is_spatial, "explicit_paddings must be 0 for the batch and the channels, not {amounts:?}");
        Ok(pairs.iter().map(|&[before, after]| Self::Explicit(before as usize, after as usize)).collect())
    }

    /// The window along an axis. Sizes may be unknown, and then only its `output` means anything.
    pub(super) fn window(self, input: usize, size: usize, stride: usize, dilation: usize) -> Result<Window> {
        ensure!(size > 0, "the filter must not have a spatial axis of size 0");
        let span = dim::add(dim::mul(dim::known(size).map_or(size, |size| size - 1), dilation), 1);
        let (output, pad_before) = match self {
            _ if input == dim::UNKNOWN => (dim::UNKNOWN, 0),
            Self::Same => {
                let output = input.div_ceil(stride);
                (output, dim::add(output.saturating_sub(1) * stride, span).saturating_sub(input) / 2)
            }
            Self::Explicit(..) if span == dim::UNKNOWN => (dim::UNKNOWN, 0),
            Self::Explicit(before, after) => {
                let padded = dim::add(input, before + after);
                // As in TensorFlow, a window that is too large by less than two strides gives an empty result.
                ensure!(span < dim::add(padded, 2 * stride), "a window that spans {span} does not fit in {padded}");
                (dim::add(padded, stride).saturating_sub(span) / stride, before)
            }
        };
        Ok(Window { input, output, size, stride, dilation, pad_before })
    }
}

/// An attribute with a number for each of `rank` axes, channels last, as the numbers for the spatial axes.
pub fn spatial_steps(op: &Op, name: &str, rank: usize) -> Result<Dims> {
    let steps = per_axis(name, op.int_list(name), rank, Layout { channels_first: false })?;
    ensure!(steps[rank - 1] == 1, "{name} must be 1 along the channels, not {:?}", op.int_list(name));
    Ok(steps[1..rank - 1].into())
}

/// The window along each spatial axis of an input with channels last, by the op's `strides` and `padding`.
pub fn spatial_windows(op: &Op, input: &[usize], sizes: &[usize], dilations: &[usize]) -> Result<Vec<Window>> {
    let strides = spatial_steps(op, "strides", input.len())?;
    let padding = Padding::of(op, input.len())?;
    let window = |axis: usize| padding[axis + 1].window(input[axis + 1], sizes[axis], strides[axis], dilations[axis]);
    (0..strides.len()).map(window).collect()
}
