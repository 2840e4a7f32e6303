//! Convolutions and their transposes.

use super::window::Axes;
use crate::options::TensorOption;
use crate::{IntoTensor, OpBuilder, Result, Tensor, op, options};

options! {
    /// The keyword arguments of convolutions. A `data_format` converts into it.
    Conv {
        /// Where the channels are; see [`WithDataFormat`](super::WithDataFormat).
        data_format: String as some_into = None,
        /// The distance between the inputs that neighbouring taps of a filter read; 1 by default.
        dilations: TensorOption as tensor = None,
    }
    from &str => data_format
}

impl Conv {
    #[track_caller]
    fn start(self, name: &str, spatial: usize) -> Result<(Axes, OpBuilder)> {
        let axes = Axes::new(spatial, self.data_format.as_deref())?;
        Ok((axes, op(name).attr("dilations", axes.steps("dilations", self.dilations.unwrap_or(1.into_operand()))?)))
    }
}

macro_rules! convolutions {
    ($($(#[$doc:meta])* $name:ident = $op:literal over $spatial:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        /// If a rank is wrong, the channels do not fit the filters, or the filters do not fit the padded input.
        #[track_caller]
        pub fn $name(
            input: impl IntoTensor,
            filters: impl IntoTensor,
            strides: impl IntoTensor,
            padding: impl IntoTensor,
            options: impl Into<Conv>,
        ) -> Result<Tensor> {
            let (axes, call) = options.into().start($op, $spatial)?;
            axes.run(call.input(axes.input(input)).input(axes.filters(filters)), strides.into_tensor(), padding.into_tensor())
        }
    )*};
}

convolutions! {
    /// Convolves `[batch, width, channels]` with filters of shape `[width, in_channels, out_channels]`.
    conv1d = "Conv2D" over 1;
    /// Convolves `[batch, height, width, channels]` with filters of shape `[height, width, in_channels, out_channels]`.
    /// If `channels` is a multiple of `in_channels`, they fall into that many independent groups.
    ///
    /// ```
    /// # use ferroflow_core as tf;
    /// let counts = tf::nn::conv2d(tf::ones([1, 3, 3, 1], ()), tf::ones([2, 2, 1, 1], ()), 2, "SAME", ())?;
    /// assert_eq!(counts.to_vec::<f32>()?, [4., 2., 2., 1.]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    conv2d = "Conv2D" over 2;
    /// As [`conv2d`], with a depth before the height.
    conv3d = "Conv3D" over 3;
    /// Convolves each channel on its own, with filters of shape `[height, width, channels, multiplier]`.
    depthwise_conv2d = "DepthwiseConv2dNative" over 2;
}

macro_rules! transposes {
    ($($name:ident of $forward:ident = $op:literal over $spatial:literal;)*) => {$(
        #[doc = concat!("The transpose of [`", stringify!($forward), "`]: its gradient for an input of `output_shape`.")]
        /// The last two axes of the filters are therefore `[out_channels, in_channels]`.
        ///
        /// # Errors
        /// If convolving a tensor of `output_shape` would not give the shape of `input`.
        #[track_caller]
        pub fn $name(
            input: impl IntoTensor,
            filters: impl IntoTensor,
            output_shape: impl IntoTensor,
            strides: impl IntoTensor,
            padding: impl IntoTensor,
            options: impl Into<Conv>,
        ) -> Result<Tensor> {
            let (axes, call) = options.into().start($op, $spatial)?;
            let call = call.input(axes.shape(output_shape)).input(axes.filters(filters)).input(axes.input(input));
            axes.run(call, strides.into_tensor(), padding.into_tensor())
        }
    )*};
}

transposes! {
    conv1d_transpose of conv1d = "Conv2DBackpropInput" over 1;
    conv2d_transpose of conv2d = "Conv2DBackpropInput" over 2;
    conv3d_transpose of conv3d = "Conv3DBackpropInputV2" over 3;
}

/// A [`depthwise_conv2d`], and then filters of shape `[1, 1, channels * multiplier, out_channels]` that mix the channels.
#[track_caller]
pub fn separable_conv2d(
    input: impl IntoTensor,
    depthwise_filter: impl IntoTensor,
    pointwise_filter: impl IntoTensor,
    strides: impl IntoTensor,
    padding: impl IntoTensor,
    options: impl Into<Conv>,
) -> Result<Tensor> {
    let options = options.into();
    let undilated = Conv { dilations: None, ..options.clone() };
    conv2d(
        depthwise_conv2d(input, depthwise_filter, strides, padding, options),
        pointwise_filter,
        1,
        "VALID",
        undilated,
    )
}
