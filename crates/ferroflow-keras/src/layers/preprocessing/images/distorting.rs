//! Layers that distort images in ways that are not affine.

use super::filters::bell;
use super::prelude::*;
use super::warping::{FillMode, Sampling};
use crate::layers::interpolation::sample_pixels;

augmentations! {
    /// Shows some images as if from another angle.
    RandomPerspective: Pixels {
        new()
        options {
            /// The chance for each image: between a pair, or up to a number, which is 1 by default.
            factor: Numbers as into = 1.0.into(),
            /// How far the corners move, from 0 to 1, which is the default.
            scale: f64 = 1.0,
            /// `"bilinear"`, the default, or `"nearest"`.
            interpolation: String as into = "bilinear".into(),
            /// The value beyond the edges.
            fill_value: f64 = 0.0,
        }
    }

    /// Ripples some images, by moving their pixels along a smooth random field.
    RandomElasticTransform: Pixels {
        new()
        options {
            /// The chance for each image: between a pair, or up to a number, which is 1 by default.
            factor: Numbers as into = 1.0.into(),
            /// The strength for the batch, in the same way.
            scale: Numbers as into = 1.0.into(),
            /// `"bilinear"`, the default, or `"nearest"`.
            interpolation: String as into = "bilinear".into(),
            /// What lies beyond the edges; by default the mirror image.
            fill_mode: FillMode as into = FillMode::Reflect,
            /// The value beyond the edges, for `"constant"`.
            fill_value: f64 = 0.0,
            /// The range of the pixels; 0 to 255 by default.
            value_range: ValueRange as into = ValueRange::bytes(),
        }
    }
}

/// The eight numbers of the projective transform that takes each of `[batch, 4, 2]` points to its target.
pub(crate) fn homography(points: &Tensor, targets: &Tensor) -> Result<Tensor> {
    let [x, y]: [Tensor; 2] = tf::unstack(points, 2)?.unpack()?;
    let [u, v]: [Tensor; 2] = tf::unstack(targets, 2)?.unpack()?;
    let (zero, one) = (tf::zeros_like(&x)?, tf::ones_like(&x)?);
    let against = |target: &Tensor, coordinate: &Tensor| tf::negative(target * coordinate);
    let for_u = tf::stack([&x, &y, &one, &zero, &zero, &zero, &against(&u, &x)?, &against(&u, &y)?], 2)?;
    let for_v = tf::stack([&zero, &zero, &zero, &x, &y, &one, &against(&v, &x)?, &against(&v, &y)?], 2)?;
    let wanted = tf::expand_dims(tf::concat([u, v], 1), -1)?;
    tf::squeeze(tf::linalg::solve(tf::concat([for_u, for_v], 1), wanted, ()), -1)
}

impl Augmentation for RandomPerspective {
    fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
        let [_, scale] = shares(&self.scale.into())?;
        let shape = tf::stack([size_of(&sample.images, 0), size(4), size(2)], 0)?;
        // An image of one row or column would have corners that coincide.
        let last_pixel = tf::maximum(sample.extent()? - 1, 1)?;
        let corners = tf::broadcast_to(last_pixel * tf::constant([[0f32, 0.], [1., 0.], [0., 1.], [1., 1.]]), &shape)?;
        let is_chosen = tf::squeeze(draws.chosen(&sample.images, shares(&self.factor)?), -1)?;
        let stretch = tf::where_(is_chosen, draws.uniform(&shape, [-0.5 * scale, 0.5 * scale]), 0)?;
        let moved = (&corners * (stretch + 1)).eval()?;
        let sampling = Sampling {
            interpolation: &self.interpolation,
            fill_mode: &FillMode::Constant,
            fill_value: self.fill_value,
        };
        sampling.project(sample, &homography(&moved, &corners)?)
    }
}

/// The matrix that blurs a line of `length` pixels. Unlike a convolution's window, its size does not depend on `sigma`.
fn blurring(length: Tensor, sigma: &Tensor) -> Result<Tensor> {
    let radius = (tf::cast(sigma, DType::Int32)? * 3).eval()?;
    let total = tf::reduce_sum(bell(tf::range(&(&radius * 2 + 1).eval()?)? - &radius, sigma), ())?;
    let places = tf::range(&length)?;
    let distances = tf::abs(tf::expand_dims(&places, 1)? - &places)?;
    tf::where_(distances.less_equal(radius), bell(&distances, sigma)? / total, 0)
}

impl RandomElasticTransform {
    /// For each pixel, the x and the y at which it is read.
    fn sources(&self, sample: &Sample, draws: &Draws) -> Result<[Tensor; 2]> {
        let (images, extent) = (&sample.images, sample.extent()?);
        let strength = draws.scalar(shares(&self.scale)?)?;
        let reach = (tf::reduce_max(&extent, ())? * 0.1 * &strength).eval()?;
        let sigma = (tf::reduce_min(&extent, ())? * 0.05 * &strength + 1e-12).eval()?;
        let down = blurring(size_of(images, 1)?, &sigma)?;
        let across = blurring(size_of(images, 2)?, &sigma)?;
        let is_chosen = tf::squeeze(draws.chosen(images, shares(&self.factor)?), -1)?;
        let source = |axis: i64, shape: [i32; 2]| {
            let noise = draws.normal(tf::shape(images, ())?.slice(s![..3]))?;
            let smooth = tf::einsum("ih,bhw->biw", [down.clone(), tf::einsum("bhw,wj->bhj", [&noise, &across])?])?;
            let places = tf::reshape(tf::cast(tf::range(size_of(images, axis)?), DType::Float32), shape)?;
            tf::add(places, tf::where_(&is_chosen, smooth * &sigma * &reach, 0))
        };
        Ok([source(2, [1, -1])?, source(1, [-1, 1])?])
    }
}

impl Augmentation for RandomElasticTransform {
    fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
        sample.refuse_boxes()?;
        let is_nearest = self.interpolation == "nearest";
        ensure!(is_nearest || self.interpolation == "bilinear", "interpolation must be bilinear or nearest");
        if shares(&self.scale)?[1] == 0.0 || shares(&self.factor)?[1] == 0.0 {
            return Ok(sample);
        }
        let [columns, rows] = self.sources(&sample, draws)?.map(|places| tf::expand_dims(places, -1));
        let (places, fill_mode) = ([rows?, columns?], self.fill_mode.text()?);
        let ripple = |pixels: &Tensor, is_mask: bool| {
            sample_pixels(pixels, places.clone(), is_mask || is_nearest, fill_mode, self.fill_value)
        };
        sample.move_pixels(ripple)?.recolour(|images| self.value_range.clip(images))
    }
}
