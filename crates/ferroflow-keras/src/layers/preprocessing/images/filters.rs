//! Layers that blur and sharpen images at random.

use super::colours::recolourings;
use super::prelude::*;

recolourings! {
    /// Blurs or sharpens by a factor between a pair, or up to a number: 0 blurs, 0.5 changes nothing and 1 sharpens.
    RandomSharpness: Pixels { new(factor: Numbers as into) options {} }

    /// Blurs some images, with one Gaussian for the batch.
    RandomGaussianBlur: Pixels {
        new()
        options {
            /// The chance for each image: between a pair, or up to a number, which is 1 by default.
            factor: Numbers as into = 1.0.into(),
            /// The odd height and width of the window; 3 by default.
            kernel_size: Sizes<2> as into = 3.into(),
            /// The standard deviation: between a pair, or up to a number, which is 1 by default.
            sigma: Numbers as into = 1.0.into(),
        }
    }
}

/// Convolves each channel with one matrix. Zeros lie beyond the edges.
fn filtered(images: &Tensor, window: &Tensor) -> Result<Tensor> {
    let for_one = tf::expand_dims(tf::expand_dims(tf::cast(window, images.dtype()), -1), -1)?;
    let kernel = tf::tile(for_one, [1, 1, images.shape().dim(3)?, 1])?;
    nn::depthwise_conv2d(images, kernel, 1, "same", ())
}

impl RandomSharpness {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let sharpness = per_image(draws.each(&images, shares(&self.factor)?)? * 2, &images)?;
        let smoothing = (tf::constant([[1f32, 1., 1.], [1., 5., 1.], [1., 1., 1.]])? / 13).eval()?;
        self.value_range.clip((filtered(&images, &smoothing)? - &images) * (1 - sharpness) + images)
    }
}

/// The height of a Gaussian bell whose top is 1.
pub(super) fn bell(distances: impl IntoTensor, sigma: &Tensor) -> Result<Tensor> {
    math::exp(tf::square(tf::divide(tf::cast(distances, DType::Float32), sigma))? * -0.5)
}

impl RandomGaussianBlur {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let taps = |count: usize| {
            ensure!(count % 2 == 1, "kernel_size must be odd, not {count}");
            let sigma = tf::add(draws.scalar(shares(&self.sigma)?), 1e-6)?;
            let heights = bell(tf::range(size(count)?)? - size(count / 2), &sigma)?;
            tf::divide(&heights, tf::reduce_sum(&heights, ()))
        };
        let [rows, columns] = self.kernel_size.0;
        let window = tf::multiply(tf::expand_dims(taps(rows), 1), taps(columns))?;
        let is_chosen = draws.chosen(&images, shares(&self.factor)?)?;
        self.value_range.clip(tf::where_(is_chosen, filtered(&images, &window), &images))
    }
}
