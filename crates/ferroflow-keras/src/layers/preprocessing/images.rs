//! Layers that bring images to one size.

use crate::layers::prelude::*;

/// Runs `work` on a batch of float images with their channels last, whatever the input's form is.
pub(super) fn on_images(
    format: &DataFormat,
    inputs: &Tensors,
    work: impl FnOnce(Tensor) -> Result<Tensor>,
) -> Result<Tensors> {
    let x = inputs.single()?;
    let is_lone = x.rank() == Some(3);
    let batch = if is_lone { tf::expand_dims(x, 0)? } else { x.clone() };
    let done = tf::cast(format.around(&batch.into(), 2, work), x.dtype())?;
    if is_lone { tf::squeeze(done, 0) } else { Ok(done) }.into_tensors()
}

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

/// The largest centre that has the proportions of `size`, in that size.
pub(super) fn resized_centre(images: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    tf::image::resize(cropped_to_aspect(images, size), size, ())
}

/// A window of `size`, whose corner `place` finds from the room that is left. Images that are too small give their
/// [`resized_centre`].
pub(super) fn crop(images: &Tensor, size: [usize; 2], place: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let (shape, wanted) = (images.shape(), pair(size)?);
    let room = tf::subtract(sides(images), &wanted)?;
    if shape.get(1) >= Some(size[0]) && shape.get(2) >= Some(size[1]) {
        return tf::ensure_shape(cut(images, &place(room)?, &wanted), [None, Some(size[0]), Some(size[1]), None]);
    }
    let fits = tf::reduce_all(room.greater_equal(0), ())?;
    let window = tf::where_(&fits, wanted, largest_window(images, size))?;
    let corner = tf::where_(fits, place(room), centred_corner(images, &window))?;
    tf::image::resize(cut(images, &corner, &window), size, ())
}

configurable! {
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
            /// Where the channels are; last by default.
            data_format: DataFormat as into = DataFormat::ChannelsLast,
        }
        harmless ["fill_mode=\"constant\""]
    }

    /// Cuts out the centre of images. Those that are too small are enlarged.
    CenterCrop {
        new(height: usize, width: usize)
        options {
            /// Where the channels are; last by default.
            data_format: DataFormat as into = DataFormat::ChannelsLast,
        }
    }
}

impl Layer for Resizing {
    configured!();
    dtype_rule!(Resized);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        ensure!(!(self.crop_to_aspect_ratio && self.pad_to_aspect_ratio), "images are cropped or padded, not both");
        let size = [self.height, self.width];
        on_images(&self.data_format, inputs, |mut images| {
            if self.crop_to_aspect_ratio {
                images = cropped_to_aspect(&images, size)?;
            } else if self.pad_to_aspect_ratio {
                let margins = math::floordiv(tf::maximum(proportional(&images, size)? - sides(&images), 0), 2)?;
                let margins = tf::pad(tf::stack([&margins, &margins], 1), [[1, 1], [0, 0]], ());
                let channels = images.shape().get(3);
                let padded = tf::pad(images, margins, tf::Pad::new().constant_values(self.fill_value));
                images = tf::ensure_shape(padded, [None, None, None, channels])?;
            }
            tf::image::resize(images, size, tf::image::Resize::from(&*self.interpolation).antialias(self.antialias))
        })
    }
}

impl Layer for CenterCrop {
    configured!();
    dtype_rule!(Float);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        on_images(&self.data_format, inputs, |images| {
            crop(&images, [self.height, self.width], |room| math::floordiv(room, 2))
        })
    }
}
