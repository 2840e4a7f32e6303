//! Convolutions and poolings.

use super::prelude::*;
use crate::layers::adaptive_pooling;
use crate::layers::convolution::{Window, pointwise};
use crate::layers::{DataFormat, Padding};

definitions! { |a|
    in Some("nn") => {
        Conv "inputs kernel | strides padding data_format dilation_rate"
            convolve(a, "kernel", |window, x, kernel| window.convolve(x, kernel));
        DepthwiseConv "inputs kernel | strides padding data_format dilation_rate"
            convolve(a, "kernel", |window, x, kernel| window.depthwise(x, kernel));
        SeparableConv "inputs depthwise_kernel pointwise_kernel | strides padding data_format dilation_rate"
            convolve(a, "depthwise_kernel", |window, x, kernel| {
                pointwise(window.sizes.len()).convolve(window.depthwise(x, kernel)?, a.like("pointwise_kernel", kernel))
            });
        ConvTranspose "inputs kernel | strides padding output_padding data_format dilation_rate"
            convolve(a, "kernel", |window, x, kernel| {
                window.transposed(x, kernel, a.get::<Option<Vec<usize>>>("output_padding")?.as_deref())
            });

        MaxPool "inputs | pool_size strides padding data_format"
            pool(a, |x, sizes, strides, padding| nn::max_pool(x, sizes, strides, padding, ()));
        AveragePool "inputs | pool_size strides padding data_format"
            pool(a, |x, sizes, strides, padding| nn::avg_pool(x, sizes, strides, padding, ()));
        AdaptiveMaxPool "inputs | output_size data_format" pool_to_size(a, adaptive_pooling::greatest);
        AdaptiveAveragePool "inputs | output_size data_format" pool_to_size(a, adaptive_pooling::mean);
    }
}

/// Runs `work` on the first argument, which has a batch axis, with its channels last.
pub(super) fn with_channels_last(a: &Arguments, work: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let axis = a.or("data_format", DataFormat::ChannelsLast)?.channel_axis();
    move_axis(&work(move_axis(&a.x()?, axis, -1)?)?, -1, axis)
}

fn spatial_count(a: &Arguments) -> Result<usize> {
    let x = a.x()?;
    ensure!(matches!(x.rank(), Some(3..=5)), "the input must have rank 3, 4 or 5, not shape {}", x.shape());
    Ok(rank_of(x.shape())? - 2)
}

fn convolve(
    a: &Arguments,
    kernel_name: &str,
    work: impl FnOnce(&Window, Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let (count, kernel) = (spatial_count(a)?, a.like(kernel_name, &a.x()?)?);
    let sizes = (0..count as i64).map(|axis| kernel.shape().dim(axis)).collect::<Result<Vec<_>>>()?;
    ensure!(!sizes.contains(&0), "the kernel is empty");
    let (strides, dilations) = (a.per_axis("strides", count, 1)?, a.per_axis("dilation_rate", count, 1)?);
    let window =
        Window { sizes: &sizes, strides: &strides, dilations: &dilations, padding: &a.or("padding", Padding::Valid)? };
    with_channels_last(a, |x| work(&window, x, &kernel))
}

fn pool(a: &Arguments, work: fn(Tensor, &[usize], &[usize], &str) -> Result<Tensor>) -> Result<Tensor> {
    let count = spatial_count(a)?;
    let sizes = a.per_axis("pool_size", count, 1)?;
    let strides = if a.has("strides") { a.per_axis("strides", count, 1)? } else { sizes.clone() };
    with_channels_last(a, |x| work(x, &sizes, &strides, &a.text("padding", "valid")?))
}

fn pool_to_size(a: &Arguments, reduce: fn(Tensor, Tensor, i64) -> Result<Tensor>) -> Result<Tensor> {
    let sizes = a.per_axis("output_size", spatial_count(a)?, 1)?;
    with_channels_last(a, |x| adaptive_pooling::pool(x, &sizes, reduce))
}
