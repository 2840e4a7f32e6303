//! Turning Python's arguments for a sliding window into an op's attributes.

use crate::api::constant_ints;
use crate::{DType, IntoTensor, OpBuilder, Result, Tensor, bail, ensure, expand_dims, options, squeeze};

options! {
    /// Python's lone `data_format` keyword: a name, or `()` for channels last.
    WithDataFormat {
        /// Where the channels are: `NWC`, `NHWC` or `NDHWC` for last, and `NCW`, `NCHW` or `NCDHW` for after the batch.
        data_format: String as some_into = None,
    }
    from &str => data_format
}

pub(super) fn is_channels_first(data_format: Option<&str>) -> Result<bool> {
    match data_format {
        None | Some("NWC" | "NHWC" | "NDHWC" | "N...C") => Ok(false),
        Some("NCW" | "NCHW" | "NCDHW" | "NC...") => Ok(true),
        Some(other) => bail!("data_format must be NWC, NHWC, NDHWC, NCW, NCHW or NCDHW, not {other:?}"),
    }
}

/// The axes of a call. There are no ops for one spatial axis, so that is the width of images with one row.
#[derive(Clone, Copy)]
pub(super) struct Axes {
    pub spatial: usize,
    channels_first: bool,
}

impl Axes {
    pub(super) fn new(spatial: usize, data_format: Option<&str>) -> Result<Self> {
        Ok(Self { spatial, channels_first: is_channels_first(data_format)? })
    }

    fn first_spatial(self) -> usize {
        1 + usize::from(self.channels_first)
    }

    /// Items for each of the caller's axes as items for each of the op's.
    fn widened<T>(self, mut items: Vec<T>, for_the_row: T) -> Vec<T> {
        if self.spatial == 1 {
            items.insert(self.first_spatial(), for_the_row);
        }
        items
    }

    /// An attribute with a number for each of the op's axes.
    pub(super) fn steps(self, name: &str, value: impl IntoTensor) -> Result<Vec<i64>> {
        let (given, mut steps) = (constant_ints(name, value)?, vec![1; self.spatial + 2]);
        let spatial = &mut steps[self.first_spatial()..][..self.spatial];
        match given.len() {
            1 => spatial.fill(given[0]),
            len if len == self.spatial => spatial.copy_from_slice(&given),
            len if len == self.spatial + 2 => steps = given,
            _ => bail!("{name} must hold 1, {} or {} numbers, not {given:?}", self.spatial, self.spatial + 2),
        }
        Ok(self.widened(steps, 1))
    }

    #[track_caller]
    pub(super) fn input(self, input: impl IntoTensor) -> Result<Tensor> {
        let (input, rank) = (input.into_tensor()?, self.spatial + 2);
        ensure!(
            input.rank().is_none_or(|given| given == rank),
            "the input must have rank {rank}, not shape {}",
            input.shape()
        );
        if self.spatial == 1 { expand_dims(input, self.first_spatial()) } else { Ok(input) }
    }

    #[track_caller]
    pub(super) fn filters(self, filters: impl IntoTensor) -> Result<Tensor> {
        if self.spatial == 1 { expand_dims(filters, 0) } else { filters.into_tensor() }
    }

    /// A vector that holds the shape of an input.
    #[track_caller]
    pub(super) fn shape(self, shape: impl IntoTensor) -> Result<Tensor> {
        let (shape, split) = (crate::cast(shape, DType::Int32)?, self.first_spatial());
        if self.spatial > 1 {
            return Ok(shape);
        }
        crate::concat([shape.slice(crate::s![..split]), [1].into_tensor(), shape.slice(crate::s![split..])], 0)
    }

    /// Gives a call the attributes that all windows have, and runs it.
    #[track_caller]
    pub(super) fn run(self, call: OpBuilder, strides: Result<Tensor>, padding: Result<Tensor>) -> Result<Tensor> {
        let formats = if self.spatial == 3 { ["NDHWC", "NCDHW"] } else { ["NHWC", "NCHW"] };
        let call = call.attr("data_format", formats[usize::from(self.channels_first)]);
        let (call, padding) = (call.attr("strides", self.steps("strides", strides)?), padding?);
        let call = if padding.dtype() == DType::String {
            call.attr("padding", padding.item::<crate::ByteString>()?.to_str()?.to_uppercase())
        } else {
            let rank = self.spatial + 2;
            ensure!(
                padding.shape() == [rank, 2],
                "padding must be a name or {rank} pairs, not of shape {}",
                padding.shape()
            );
            let pairs = self.widened(constant_ints("padding", padding)?.as_chunks::<2>().0.to_vec(), [0, 0]);
            call.attr("padding", "EXPLICIT").attr("explicit_paddings", pairs.concat())
        };
        if self.spatial == 1 { squeeze(call.output(), self.first_spatial()) } else { call.output() }
    }
}
