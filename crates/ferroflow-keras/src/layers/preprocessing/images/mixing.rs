//! Layers that cover parts of images, with noise or with other images of the batch.

use super::boxes::Boxes;
use super::prelude::*;
use crate::engine::dtypes::as_float;

augmentations! {
    /// Blends each image with another of the batch, and their labels and masks likewise.
    MixUp: Recoloured {
        new()
        options {
            /// The shares follow the distribution Beta(α, α); 0.2 by default.
            alpha: f64 = 0.2,
        }
    }

    /// Covers a rectangle of each image with that of another of the batch, and blends their labels by area.
    CutMix: Pixels {
        new()
        options {
            /// The areas follow Beta(α, α), for an α between a pair, or up to a number, which is 1 by default.
            factor: Numbers as into = 1.0.into(),
        }
    }

    /// Joins each image with three others of the batch around one point, and blends their labels by area.
    Mosaic: Pixels {
        new()
        options {
            /// Where the point lies, as a share of each side; between 0.25 and 0.75 by default.
            offset: Numbers as into = [0.25, 0.75].into(),
        }
    }

    /// Covers a rectangle of some images.
    RandomErasing: Pixels {
        new()
        options {
            /// The chance for each image: between a pair, or up to a number, which is 1 by default.
            factor: Numbers as into = 1.0.into(),
            /// The share of the area; between 0.02 and 0.33 by default.
            scale: Numbers as into = [0.02, 0.33].into(),
            /// The cover's value, or one for each channel; by default noise.
            fill_value: Numbers as some_into = None,
            /// The range of the pixels; 0 to 255 by default.
            value_range: ValueRange as into = ValueRange::bytes(),
        }
    }
}

/// The weighted sum, for each item of a batch, of the items that its row of `sources` names.
fn blend(batch: &Tensor, sources: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let items = tf::gather(as_float(batch), sources, 0)?;
    tf::reduce_sum(tf::multiply(tf::cast(aligned_mask(weights, &items), items.dtype()), &items), 1)
}

fn blend_labels(labels: Option<&Tensor>, sources: &Tensor, weights: &Tensor) -> Result<Option<Tensor>> {
    let Some(labels) = labels else { return Ok(None) };
    ensure!(labels.rank() >= Some(2), "labels must be one-hot to be blended, not of shape {}", labels.shape());
    blend(labels, sources, weights).map(Some)
}

/// For each image its own position and that of a partner, and the weights that give it `own_share`.
fn partners(images: &Tensor, own_share: &Tensor, draws: &Draws) -> Result<[Tensor; 2]> {
    let sources = tf::stack([tf::range(size_of(images, 0)?), draws.order(images)], 1)?;
    Ok([sources, tf::stack([own_share, &(1 - own_share).eval()?], 1)?])
}

impl Augmentation for MixUp {
    fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
        ensure!(self.alpha > 0.0, "alpha must be positive, not {}", self.alpha);
        let [sources, weights] = partners(&sample.images, &draws.beta(&sample.images, self.alpha)?, draws)?;
        Ok(Sample {
            images: blend(&sample.images, &sources, &weights)?,
            labels: blend_labels(sample.labels.as_ref(), &sources, &weights)?,
            masks: sample.masks.map(|masks| blend(&masks, &sources, &weights)).transpose()?,
            boxes: sample.boxes.map(|boxes| boxes.gathered(&sources)).transpose()?,
        })
    }
}

/// Marks a rectangle at a random place in each image, whose sides are these shares of the height and the width.
fn rectangles(images: &Tensor, [height, width]: [&Tensor; 2], draws: &Draws) -> Result<Tensor> {
    let span = |axis: i64, share: &Tensor, shape: [i32; 3]| {
        let places = tf::cast(tf::reshape(tf::range(size_of(images, axis)?), shape), DType::Float32)?;
        let length = tf::cast(size_of(images, axis), DType::Float32)?;
        let start = tf::reshape(draws.each(images, [0.0, 1.0])? * (1 - share) * &length, [-1, 1, 1, 1])?;
        let end = tf::add(&start, tf::reshape(share * length, [-1, 1, 1, 1]))?;
        tf::logical_and(places.greater_equal(start), places.less(end))
    };
    tf::logical_and(span(1, height, [-1, 1, 1]), span(2, width, [1, -1, 1]))
}

impl Augmentation for CutMix {
    fn augment(&self, mut sample: Sample, draws: &Draws) -> Result<Sample> {
        sample.refuse_boxes()?;
        let own_share = draws.beta(&sample.images, draws.scalar(shares(&self.factor)?)? + 1e-6)?;
        let side = tf::sqrt(1 - &own_share)?;
        let is_covered = rectangles(&sample.images, [&side, &side], draws)?;
        let [sources, weights] = partners(&sample.images, &own_share, draws)?;
        sample.labels = blend_labels(sample.labels.as_ref(), &sources, &weights)?;
        sample.move_pixels(|pixels, _| tf::where_(&is_covered, tf::gather(pixels, sources.slice(s![.., 1]), 0), pixels))
    }
}

impl Augmentation for RandomErasing {
    fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
        sample.recolour(|images| {
            let side = || tf::sqrt(draws.each(&images, shares(&self.scale)?));
            let is_inside = rectangles(&images, [&side()?, &side()?], draws)?;
            let is_covered = tf::logical_and(is_inside, draws.chosen(&images, shares(&self.factor)?))?;
            let cover = match &self.fill_value {
                Some(value) => value.tensor(images.dtype()),
                None => tf::cast(draws.normal(tf::shape(&images, ()))? * self.value_range.ends()?[1], images.dtype()),
            };
            tf::where_(is_covered, self.value_range.clip(cover), images)
        })
    }
}

/// The four images of each mosaic in reading order, and the point at which they meet.
struct Quarters {
    sources: Tensor,
    /// `[batch, 2]`: x and y, in whole pixels.
    joint: Tensor,
    extent: Tensor,
}

impl Quarters {
    /// Cuts each mosaic out of its four images laid side by side.
    fn pixels(&self, pixels: &Tensor) -> Result<Tensor> {
        let four = tf::unstack(tf::gather(pixels, &self.sources, 0), 1)?;
        let mut grid = tf::concat([tf::concat(&four[..2], 2), tf::concat(&four[2..], 2)], 1)?;
        let starts = tf::cast(&self.extent - &self.joint, DType::Int32)?;
        for (axis, coordinate) in [(1, 1), (2, 0)] {
            let places =
                tf::add(tf::expand_dims(starts.slice(s![.., coordinate]), 1), tf::range(size_of(pixels, axis)?));
            grid = tf::gather(grid, places, tf::Gather::new().axis(axis).batch_dims(1))?;
        }
        tf::ensure_shape(grid, pixels.shape())
    }

    /// `[batch, 4, 2]`: for each quarter, `before` along an axis where it lies before the joint, and `after` otherwise.
    fn by_side(before: impl IntoTensor, after: impl IntoTensor) -> Result<Tensor> {
        let is_before = [[true, true], [false, true], [true, false], [false, false]];
        tf::where_(is_before, tf::expand_dims(before, 1), tf::expand_dims(after, 1))
    }

    fn areas(&self) -> Result<Tensor> {
        let share = tf::divide(&self.joint, &self.extent)?;
        tf::reduce_prod(Self::by_side(&share, 1 - &share), -1)
    }

    fn boxes(&self, boxes: &Boxes) -> Result<Boxes> {
        let shifts = Self::by_side(&self.joint - &self.extent, &self.joint)?;
        let of_boxes = tf::repeat(shifts, size_of(&boxes.corners, 1), 1)?;
        boxes
            .gathered(&self.sources)?
            .moved(|points| tf::add(points, tf::expand_dims(of_boxes, 2)))?
            .clipped(&self.extent)
    }
}

impl Augmentation for Mosaic {
    fn augment(&self, mut sample: Sample, draws: &Draws) -> Result<Sample> {
        let (batch, extent) = (size_of(&sample.images, 0)?, sample.extent()?);
        let columns = |count| tf::stack([batch.clone(), size(count)?], 0);
        let others = draws.indices(columns(3), tf::maximum(&batch, 1))?;
        let sources = tf::concat([tf::expand_dims(tf::range(&batch), 1)?, others], 1)?;
        let joint = tf::round(draws.uniform(columns(2), shares(&self.offset)?)? * &extent)?;
        let quarters = Quarters { sources: tf::ensure_shape(sources, [-1, 4])?, joint, extent };
        sample.labels = blend_labels(sample.labels.as_ref(), &quarters.sources, &quarters.areas()?)?;
        sample.boxes = sample.boxes.map(|boxes| quarters.boxes(&boxes)).transpose()?;
        sample.move_pixels(|pixels, _| quarters.pixels(pixels))
    }
}
