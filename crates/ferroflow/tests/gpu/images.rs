//! Convolutions and poolings.

use ferroflow::raw_ops::OpBuilder;

use crate::support::*;

/// Images in a random layout, and the attributes of a window that slides over them.
struct Sliding {
    images: Tensor,
    window: [usize; 2],
    strides: [usize; 2],
    padding: &'static str,
    channels_first: bool,
}

impl Sliding {
    fn new(rng: &mut Rng, channels: usize) -> Self {
        let (window, channels_first) = ([rng.usize(1..=4), rng.usize(1..=3)], rng.f32() < 0.25);
        let [batch, rows, cols] = [rng.usize(1..=3), window[0] + rng.usize(..25), window[1] + rng.usize(..25)];
        let dims = if channels_first { [batch, channels, rows, cols] } else { [batch, rows, cols, channels] };
        let (strides, padding) = ([rng.usize(1..=3), rng.usize(1..=2)], pick(rng, &["SAME", "VALID"]));
        Self { images: floats(rng, &dims), window, strides, padding, channels_first }
    }

    fn per_axis(&self, [rows, cols]: [usize; 2]) -> [usize; 4] {
        if self.channels_first { [1, 1, rows, cols] } else { [1, rows, cols, 1] }
    }

    fn op(&self, name: &str) -> OpBuilder {
        let call = op(name).attr("strides", self.per_axis(self.strides)).attr("padding", self.padding);
        call.attr("data_format", if self.channels_first { "NCHW" } else { "NHWC" })
    }
}

#[test]
fn convolutions_and_both_gradients() -> Result<()> {
    check(4, |rng| {
        let (groups, ins, outs) = (pick(rng, &[1, 1, 2]), 1 + size(rng, 8), size(rng, 12));
        let sliding = Sliding::new(rng, groups * ins);
        let inputs = [sliding.images.clone(), floats(rng, &[sliding.window[0], sliding.window[1], ins, groups * outs])];
        compare_with_gradients("Conv2D", &inputs, |x| sliding.op("Conv2D").inputs(x).output())
    })
}

#[test]
fn depthwise_convolutions_and_both_gradients() -> Result<()> {
    check(8, |rng| {
        let channels = 2 * size(rng, 9);
        let (mut sliding, dilation, multiplier) =
            (Sliding::new(rng, channels), rng.usize(1..=2), pick(rng, &[1, 1, 3]));
        sliding.padding = if dilation > 1 { "SAME" } else { sliding.padding };
        let inputs =
            [sliding.images.clone(), floats(rng, &[sliding.window[0], sliding.window[1], channels, multiplier])];
        let convolve = |x: &[Tensor]| {
            sliding.op("DepthwiseConv2dNative").inputs(x).attr("dilations", sliding.per_axis([dilation, 1])).output()
        };
        compare_with_gradients("DepthwiseConv2dNative", &inputs, convolve)
    })
}

#[test]
fn poolings_and_their_gradients() -> Result<()> {
    check(8, |rng| {
        let channels = size(rng, 9);
        let sliding = Sliding::new(rng, channels);
        // Ties show which maximum takes the gradient.
        let with_ties = tf::round(&sliding.images * 3)?;
        let with_nan = tf::where_(tf::greater(&sliding.images, 0.99), f32::NAN, with_ties)?;
        [("MaxPool", with_nan), ("AvgPool", sliding.images.clone())].into_iter().try_for_each(|(name, images)| {
            compare_with_gradients(name, &[images], |x| {
                sliding.op(name).inputs(x).attr("ksize", sliding.per_axis(sliding.window)).output()
            })
        })
    })
}

#[test]
fn a_stride_may_be_far_longer_than_the_image() -> Result<()> {
    check(1, |rng| {
        let inputs = [floats(rng, &[1, 2, 2, 4]), floats(rng, &[1, 1, 4, 4])];
        compare_with_gradients("Conv2D", &inputs, |x| tf::nn::conv2d(&x[0], &x[1], 30_000, "VALID", ()))
    })
}
