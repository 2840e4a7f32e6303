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

fn sides(images: &Tensor) -> Result<[usize; 2]> {
    Ok([images.shape().dim(-3)?, images.shape().dim(-2)?])
}

fn centre(images: &Tensor, [height, width]: [usize; 2]) -> Result<Tensor> {
    let [all_rows, all_columns] = sides(images)?;
    let (top, left) = ((all_rows - height) / 2, (all_columns - width) / 2);
    images.slice(s![..., top..top + height, left..left + width, ..])
}

/// The sides that images would have in the proportions of `size`, if the other side stayed.
fn proportional(images: &Tensor, size: [usize; 2]) -> Result<[usize; 2]> {
    Sizes(size).check()?;
    let [height, width] = sides(images)?;
    Ok([width.saturating_mul(size[0]) / size[1], height.saturating_mul(size[1]) / size[0]])
}

/// The largest centre of the images that has the proportions of `size`.
pub(crate) fn cropped_to_aspect(images: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    let (wanted, given) = (proportional(images, size)?, sides(images)?);
    centre(images, [0, 1].map(|axis| wanted[axis].max(1).min(given[axis])))
}

/// The centre of images that are large enough, and else as much as has the right proportions, enlarged.
fn center_crop(images: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    let [height, width] = sides(images)?;
    if height >= size[0] && width >= size[1] {
        return centre(images, size);
    }
    resized_centre(images, size)
}

/// The largest centre that has the proportions of `size`, in that size.
pub(super) fn resized_centre(images: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    tf::image::resize(cropped_to_aspect(images, size), size, ())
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
                let (wanted, given) = (proportional(&images, size)?, sides(&images)?);
                let [rows, columns] = [0, 1].map(|axis| [wanted[axis].saturating_sub(given[axis]) / 2; 2]);
                images =
                    tf::pad(images, [[0, 0], rows, columns, [0, 0]], tf::Pad::new().constant_values(self.fill_value))?;
            }
            tf::image::resize(images, size, tf::image::Resize::from(&*self.interpolation).antialias(self.antialias))
        })
    }
}

impl Layer for CenterCrop {
    configured!();
    dtype_rule!(Float);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        on_images(&self.data_format, inputs, |images| center_crop(&images, [self.height, self.width]))
    }
}
