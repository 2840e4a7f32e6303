//! Convolution of NHWC images with HWIO filters, and its gradients.

mod depthwise;
mod geometry;
mod naive;
pub mod pipeline;
#[cfg(test)]
mod tests;
mod tuned;
mod winograd;

pub use winograd::{Patch, Winograd};

use bytemuck::{cast_slice, cast_slice_mut};

use crate::number::is;
use crate::window::Window;
use crate::{Epilogue, Number, Packed, Weights};

/// The geometry of a convolution, whose filter has shape `[rows.size, cols.size, in_channels / groups, out_channels]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    /// The number of images.
    pub batch: usize,
    /// The window down an image.
    pub rows: Window,
    /// The window across an image.
    pub cols: Window,
    /// The input's channels.
    pub in_channels: usize,
    /// The output's channels.
    pub out_channels: usize,
    /// Into how many independent parts the channels fall. A depthwise convolution has one for each input channel.
    pub groups: usize,
}

impl Conv {
    /// Convolves `x` with `filter`.
    pub fn forward<T: Number>(&self, x: &[T], filter: &[T], out: &mut [T]) {
        self.check([x.len(), filter.len(), out.len()]);
        if is::<T, f32>() {
            self.forward_fused(
                cast_slice(x),
                Weights::Plain(cast_slice(filter)),
                &Epilogue::default(),
                cast_slice_mut(out),
            );
        } else {
            naive::forward(self, x, filter, out);
        }
    }

    /// Convolves `x` with `filter`, finished by `epilogue`.
    pub fn forward_fused(&self, x: &[f32], filter: Weights, epilogue: &Epilogue, out: &mut [f32]) {
        let filter_len = if let Weights::Plain(filter) = filter { filter.len() } else { self.lens()[1] };
        self.check([x.len(), filter_len, out.len()]);
        tuned::forward(self, x, filter, epilogue, out);
    }

    /// Packs `filter` for [`forward_fused`](Self::forward_fused) with any batch and size of image, or gives `None` if
    /// there is no memory for it.
    pub fn pack(&self, filter: &[f32]) -> Option<Packed> {
        self.check([self.lens()[0], filter.len(), self.lens()[2]]);
        tuned::pack(self, filter)
    }

    /// The gradient with respect to the input.
    pub fn backward_input<T: Number>(&self, dy: &[T], filter: &[T], dx: &mut [T]) {
        self.check([dx.len(), filter.len(), dy.len()]);
        if is::<T, f32>() {
            tuned::backward_input(self, cast_slice(dy), cast_slice(filter), cast_slice_mut(dx));
        } else {
            naive::backward_input(self, dy, filter, dx);
        }
    }

    /// The transposed convolution of `dy`, which is the input's gradient, finished by `epilogue`. There must be one group.
    pub fn transposed_fused(&self, dy: &[f32], filter: Weights, epilogue: &Epilogue, dx: &mut [f32]) {
        let filter_len = if let Weights::Plain(filter) = filter { filter.len() } else { self.lens()[1] };
        self.check([dx.len(), filter_len, dy.len()]);
        assert_eq!(self.groups, 1, "a fused transposed convolution has one group");
        tuned::transposed(self, dy, filter, epilogue, dx);
    }

    /// Packs `filter` for [`transposed_fused`](Self::transposed_fused), or gives `None` if there is no memory for it.
    pub fn pack_transposed(&self, filter: &[f32]) -> Option<Packed> {
        self.check([self.lens()[0], filter.len(), self.lens()[2]]);
        tuned::pack_transposed(self, filter)
    }

    /// The gradient with respect to the filter.
    pub fn backward_filter<T: Number>(&self, x: &[T], dy: &[T], dfilter: &mut [T]) {
        self.check([x.len(), dfilter.len(), dy.len()]);
        if is::<T, f32>() {
            tuned::backward_filter(self, cast_slice(x), cast_slice(dy), cast_slice_mut(dfilter));
        } else {
            naive::backward_filter(self, x, dy, dfilter);
        }
    }

    /// Without a stride, the input's gradient is a convolution of the output's with the filter turned round: this one.
    pub fn turned_round(&self) -> Option<Self> {
        let turn = |window: Window| {
            let pad_before = (window.size.checked_sub(1)? * window.dilation).checked_sub(window.pad_before)?;
            (window.stride == 1).then_some(Window { input: window.output, output: window.input, pad_before, ..window })
        };
        let (in_channels, out_channels) = (self.out_channels, self.in_channels);
        Some(Self { rows: turn(self.rows)?, cols: turn(self.cols)?, in_channels, out_channels, ..*self })
    }

    /// The input and output channels of one group.
    fn group_channels(&self) -> (usize, usize) {
        (self.in_channels / self.groups.max(1), self.out_channels / self.groups.max(1))
    }

    /// The lengths of the input, the filter and the output.
    pub(crate) fn lens(&self) -> [usize; 3] {
        let Self { batch, rows, cols, in_channels, out_channels, .. } = *self;
        [
            [batch, rows.input, cols.input, in_channels],
            [rows.size, cols.size, self.group_channels().0, out_channels],
            [batch, rows.output, cols.output, out_channels],
        ]
        .map(|dims| dims.into_iter().fold(1, usize::saturating_mul))
    }

    pub(crate) fn check(&self, lens: [usize; 3]) {
        let divides = self.in_channels.is_multiple_of(self.groups) && self.out_channels.is_multiple_of(self.groups);
        assert!(divides && lens == self.lens(), "slices of lengths {lens:?} do not match {self:?}");
    }
}
