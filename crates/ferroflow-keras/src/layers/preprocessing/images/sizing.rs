//! Layers that crop and resize images.

use tf::image::Resize;

use super::prelude::*;
use crate::engine::dtypes::as_float;

/// The height and the width, as int64. They may be known only when the model runs.
fn sides(images: &Tensor) -> Result<Tensor> {
    tf::cast(tf::shape(images, ())?.slice(s![-3..-1]), DType::Int64)
}

fn pair(size: [usize; 2]) -> Result<Tensor> {
    Sizes(size).check()?;
    tf::constant(size.map(|side| side as i64))
}

/// The sides that images would have in the proportions of `size`, if the other side stayed.
fn proportional(images: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    let wanted = pair(size)?;
    math::floordiv(tf::reverse(sides(images), [0])? * &wanted, tf::reverse(wanted, [0]))
}

/// The sides of the largest window of the images that has the proportions of `size`.
fn largest_window(images: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    tf::minimum(tf::maximum(proportional(images, size), 1), sides(images))
}

fn centred_corner(images: &Tensor, window: &Tensor) -> Result<Tensor> {
    math::floordiv(sides(images)? - window, 2)
}

fn cut(images: &Tensor, corner: &Tensor, window: &Tensor) -> Result<Tensor> {
    let margins = [[rank_of(images.shape())? as i32 - 3, 1]];
    let sizes = tf::pad(window, margins, tf::Pad::new().constant_values(-1));
    let mut shape = images.shape().as_list()?;
    shape.iter_mut().rev().skip(1).take(2).for_each(|side| *side = None);
    tf::ensure_shape(tf::slice(images, tf::pad(corner, margins, ()), sizes), shape)
}

/// The largest centre of the images that has the proportions of `size`.
pub(crate) fn cropped_to_aspect(images: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    let window = largest_window(images, size)?;
    cut(images, &centred_corner(images, &window)?, &window)
}

impl Sample {
    fn cut(self, corner: &Tensor, window: &Tensor) -> Result<Self> {
        let cut = self.move_pixels(|pixels, _| cut(pixels, corner, window))?;
        cut.move_points(|points| tf::subtract(points, as_point(corner)))
    }

    fn resize(self, size: &Tensor, options: &Resize) -> Result<Self> {
        let before = self.extent()?;
        let options = |is_mask| if is_mask { Resize::from("nearest") } else { options.clone() };
        let resized = self.move_pixels(|pixels, is_mask| tf::image::resize(pixels, size, options(is_mask)))?;
        resized.move_points(|points| (points * as_point(size) / before).eval())
    }

    fn resize_to(self, size: [usize; 2], options: &Resize) -> Result<Self> {
        self.resize(&tf::cast(pair(size), DType::Int32)?, options)?.with_sides(size)
    }

    /// Tells a trace the sides that it cannot work out.
    fn with_sides(self, [height, width]: [usize; 2]) -> Result<Self> {
        self.move_pixels(|pixels, _| tf::ensure_shape(pixels, [None, Some(height), Some(width), None]))
    }

    fn crop_to_aspect(self, size: [usize; 2]) -> Result<Self> {
        let window = largest_window(&self.images, size)?;
        let corner = centred_corner(&self.images, &window)?;
        self.cut(&corner, &window)
    }

    fn pad_to_aspect(self, size: [usize; 2], fill_value: f64) -> Result<Self> {
        let margin = math::floordiv(tf::maximum(proportional(&self.images, size)? - sides(&self.images), 0), 2)?;
        let margins = tf::pad(tf::stack([&margin, &margin], 1), [[1, 1], [0, 0]], ())?;
        let pad = |pixels: &Tensor, _| {
            let options = tf::Pad::new().constant_values(tf::cast(fill_value, pixels.dtype()));
            tf::ensure_shape(tf::pad(pixels, &margins, options), [None, None, None, pixels.shape().get(3)])
        };
        self.move_pixels(pad)?.move_points(|points| tf::add(points, as_point(&margin)))
    }

    /// A window of `size`, whose corner `place` finds from the room that is left. Images that are too small give their
    /// largest centre of those proportions, enlarged.
    fn crop(self, size: [usize; 2], place: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Self> {
        let (images, wanted) = (self.images.clone(), pair(size)?);
        let room = tf::subtract(sides(&images), &wanted)?;
        if images.shape().get(1) >= Some(size[0]) && images.shape().get(2) >= Some(size[1]) {
            return self.cut(&place(room)?, &wanted)?.with_sides(size);
        }
        let fits = tf::reduce_all(room.greater_equal(0), ())?;
        let window = tf::where_(&fits, wanted, largest_window(&images, size))?;
        let corner = tf::where_(fits, place(room), centred_corner(&images, &window))?;
        self.cut(&corner, &window)?.resize_to(size, &Resize::new())
    }
}

/// A height and a width as the x and y of a box's corner.
fn as_point(sides: &Tensor) -> Result<Tensor> {
    tf::cast(tf::reverse(sides, [0]), DType::Float32)
}

image_layers! {
    /// Resizes images.
    Resizing {
        new(height: usize, width: usize)
        options {
            /// `"bilinear"`, the default, `"nearest"`, `"bicubic"`, `"lanczos3"` or `"lanczos5"`.
            interpolation: String as into = "bilinear".into(),
            /// Whether to cut off the edges, rather than distort.
            crop_to_aspect_ratio: bool = false,
            /// Whether to add margins, rather than distort.
            pad_to_aspect_ratio: bool = false,
            /// The value of the margins.
            fill_value: f64 = 0.0,
            /// Whether to filter when shrinking.
            antialias: bool = false,
        }
        harmless ["fill_mode=\"constant\""]
    }

    /// Cuts out the centre of images. Those that are too small are enlarged.
    CenterCrop { new(height: usize, width: usize) options {} }
}

impl Layer for Resizing {
    configured!();
    dtype_rule!(Resized);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        ensure!(!(self.crop_to_aspect_ratio && self.pad_to_aspect_ratio), "images are cropped or padded, not both");
        let size = [self.height, self.width];
        self.on_sample(inputs, |mut sample| {
            if self.crop_to_aspect_ratio {
                sample = sample.crop_to_aspect(size)?;
            } else if self.pad_to_aspect_ratio {
                sample = sample.pad_to_aspect(size, self.fill_value)?;
            }
            sample.resize_to(size, &Resize::from(&*self.interpolation).antialias(self.antialias))
        })
    }
}

impl Layer for CenterCrop {
    configured!();
    dtype_rule!(Pixels);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        self.on_sample(inputs, |sample| sample.crop([self.height, self.width], |room| math::floordiv(room, 2)))
    }
}

augmentations! {
    /// Cuts a batch's images at one random place. Outside of training it resizes their largest centre of that shape.
    RandomCrop: Pixels { new(height: usize, width: usize) options {} }
}

impl Augmentation for RandomCrop {
    fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
        sample.crop([self.height, self.width], |room| {
            tf::cast(draws.uniform([2], [0.0, 1.0])? * tf::cast(room + 1, DType::Float32), DType::Int64)
        })
    }

    fn idle(&self, sample: Sample, context: &CallContext) -> Result<Sample> {
        if context.scope.overruled.is_some() && context.has(Quirk::RandomCropIdles) {
            return Ok(sample);
        }
        let size = [self.height, self.width];
        sample.crop_to_aspect(size)?.resize_to(size, &Resize::new())
    }
}

/// Declares the layers of Keras 2 that stretch images along one axis, which is 0 for the height.
macro_rules! stretching {
    ($($name:ident $side:literal $axis:literal;)*) => {$(
        configurable! {
            #[doc = concat!("Changes the ", $side, " of a batch's images by a share: up to `factor` either way, or between a pair.")]
            $name {
                new(factor: Numbers as into)
                options {
                    /// `"bilinear"`, the default, or another method of [`Resizing`].
                    interpolation: String as into = "bilinear".into(),
                    /// Seeds the randomness, together with the global seed.
                    seed: u64 as some = None,
                }
            }
        }

        impl Layer for $name {
            configured!();

            fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
                let is_idle = context.scope.training == Some(false);
                let images = if is_idle { inputs.single()?.clone() } else { as_float(inputs.single()?)? };
                let run = |sample| self.run(sample, self.seed, context);
                Sample::around(&images.into(), &DataFormat::ChannelsLast, None, run)
            }
        }

        impl Augmentation for $name {
            fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
                stretch(sample, $axis, &draws.scalar(bounds(&self.factor)?)?, &self.interpolation)
            }
        }
    )*};
}

stretching! {
    RandomHeight "height" 0;
    RandomWidth "width" 1;
}

fn stretch(sample: Sample, axis: usize, share: &Tensor, interpolation: &str) -> Result<Sample> {
    let mut sides = [size_of(&sample.images, 1)?, size_of(&sample.images, 2)?];
    sides[axis] = tf::cast((share + 1) * tf::cast(&sides[axis], DType::Float32), DType::Int32)?;
    let mut known = [None, sample.images.shape().get(1), sample.images.shape().get(2), None];
    known[axis + 1] = None;
    let stretched = sample.resize(&tf::stack(sides, 0)?, &interpolation.into())?;
    stretched.move_pixels(|pixels, _| tf::ensure_shape(pixels, known))
}
