//! Cutting images into patches, and putting patches together again.

use super::images::on_batch;
use super::prelude::*;
use crate::layers::Padding;
use crate::layers::convolution::Window;

definitions! { |a|
    in Some("image") => {
        ExtractPatches "images | size strides dilation_rate padding data_format" extract(a);
        ReconstructPatches "patches | size output_size strides padding data_format reduction" reconstruct(a);
    }
    in Some("nn") => {
        Unfold "x | kernel_size dilation padding stride" unfold(a);
        Fold "x | output_size kernel_size dilation padding stride" fold(a);
    }
}

/// Where the patches lie in an image or a volume whose channels are last.
struct Patches {
    sizes: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    padding: Padding,
}

impl Patches {
    fn of_image_operation(a: &Arguments) -> Result<Self> {
        let count = if a.get::<Vec<usize>>("size")?.len() == 3 { 3 } else { 2 };
        let sizes = a.per_axis("size", count, 1)?;
        let strides = if a.has("strides") { a.per_axis("strides", count, 1)? } else { sizes.clone() };
        let dilations = a.per_axis("dilation_rate", count, 1)?;
        Ok(Self { sizes, strides, dilations, padding: a.or("padding", Padding::Valid)? })
    }

    fn of_folding(a: &Arguments) -> Result<Self> {
        let (sizes, strides) = (a.per_axis("kernel_size", 2, 1)?, a.per_axis("stride", 2, 1)?);
        Ok(Self { sizes, strides, dilations: a.per_axis("dilation", 2, 1)?, padding: Padding::Valid })
    }

    fn pixel_count(&self) -> usize {
        self.sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    fn span(&self, axis: usize) -> usize {
        (self.sizes[axis] - 1) * self.dilations[axis] + 1
    }

    /// The kernel of the convolution that copies each pixel of a patch to channels of its own.
    fn kernel(&self, channels: usize, dtype: DType) -> Result<Tensor> {
        let depth = self.pixel_count().saturating_mul(channels);
        tf::reshape(tf::eye(depth, tf::Eye::new().dtype(dtype)), [&self.sizes[..], &[channels, depth]].concat())
    }

    fn cut(&self, images: Tensor) -> Result<Tensor> {
        let framed = |spatial: &[usize]| [&[1], spatial, &[1]].concat();
        if self.sizes.len() == 2 {
            let call = op("ExtractImagePatches").input(images).attr("padding", &*self.padding.text()?.to_uppercase());
            let call = call.attr("ksizes", framed(&self.sizes)).attr("strides", framed(&self.strides));
            return call.attr("rates", framed(&self.dilations)).output();
        }
        let Self { sizes, strides, dilations, padding } = self;
        let kernel = self.kernel(images.shape().dim(-1)?, images.dtype())?;
        Window { sizes, strides, dilations, padding }.convolve(images, kernel)
    }

    /// Adds the patches up, each in its place in images of the spatial sizes `extent`.
    fn add_up(&self, patches: &Tensor, extent: &[Tensor]) -> Result<Tensor> {
        let (depth, pixels) = (patches.shape().dim(-1)?, self.pixel_count());
        ensure!(depth.is_multiple_of(pixels), "{depth} values are no patch of {pixels} pixels");
        let shape = tf::stack([&[size_of(patches, 0)?], extent, &[size(depth / pixels)?]].concat(), 0)?;
        let (kernel, padding) = (self.kernel(depth / pixels, patches.dtype())?, self.padding.text()?);
        let options = nn::Conv::new().dilations(&*self.dilations);
        match self.sizes.len() {
            2 => nn::conv2d_transpose(patches, kernel, shape, &*self.strides, padding, options),
            _ => nn::conv3d_transpose(patches, kernel, shape, &*self.strides, padding, options),
        }
    }
}

fn extract(a: &Arguments) -> Result<Tensor> {
    let patches = Patches::of_image_operation(a)?;
    on_batch(a, patches.sizes.len(), |images| patches.cut(images))
}

fn reconstruct(a: &Arguments) -> Result<Tensor> {
    let layout = Patches::of_image_operation(a)?;
    let count = layout.sizes.len();
    ensure!(a.has("output_size") || layout.padding == Padding::Valid, "with this padding it needs output_size");
    on_batch(a, count, |patches| {
        let covered = |axis: usize| {
            ((size_of(&patches, axis as i64 + 1)? - 1) * size(layout.strides[axis]) + size(layout.span(axis))).eval()
        };
        let extent = match a.has("output_size") {
            true => a.per_axis("output_size", count, 1)?.into_iter().map(size).collect::<Result<Vec<_>>>()?,
            false => (0..count).map(covered).collect::<Result<Vec<_>>>()?,
        };
        let floats = crate::engine::dtypes::as_float(&patches)?;
        let sums = layout.add_up(&floats, &extent)?;
        let images = match a.text("reduction", "mean")?.as_str() {
            _ if layout.strides == layout.sizes => sums,
            "sum" => sums,
            "mean" => math::divide_no_nan(sums, layout.add_up(&tf::ones_like(floats)?, &extent))?,
            other => bail!("reduction must be mean or sum, not {other:?}"),
        };
        tf::cast(images, patches.dtype())
    })
}

fn margins(a: &Arguments) -> Result<[usize; 2]> {
    match a.or("padding", vec![0])?[..] {
        [both] => Ok([both; 2]),
        [rows, columns] => Ok([rows, columns]),
        _ => bail!("padding must be one number or two"),
    }
}

/// From `[batch, channels, rows, columns]` to `[batch, channels × pixels, patches]`.
fn unfold(a: &Arguments) -> Result<Tensor> {
    let (x, layout, [rows, columns]) = (a.x()?, Patches::of_folding(a)?, margins(a)?);
    let padded = tf::pad(tf::transpose(&x, [0, 2, 3, 1]), [[0, 0], [rows; 2], [columns; 2], [0, 0]], ())?;
    let patches = layout.cut(padded)?;
    let (batch, channels, pixels) = (size_of(&x, 0)?, size_of(&x, 1)?, size(layout.pixel_count())?);
    let count = tf::multiply(size_of(&patches, 1), size_of(&patches, 2))?;
    let by_pixel = reshaped(patches, &[batch.clone(), count.clone(), pixels.clone(), channels.clone()])?;
    reshaped(tf::transpose(by_pixel, [0, 3, 2, 1]), &[batch, tf::multiply(channels, pixels)?, count])
}

/// The reverse of [`unfold`], in which patches that overlap are added.
fn fold(a: &Arguments) -> Result<Tensor> {
    let (x, layout, margins) = (a.x()?, Patches::of_folding(a)?, margins(a)?);
    let output = a.per_axis("output_size", 2, 1)?;
    let padded = [0, 1].map(|axis| output[axis].saturating_add(margins[axis].saturating_mul(2)));
    let [down, across] = [0, 1].map(|axis| padded[axis].saturating_sub(layout.span(axis)) / layout.strides[axis] + 1);
    let (batch, depth) = (size_of(&x, 0)?, x.shape().dim(1)?);
    let by_pixel = [batch.clone(), size(depth / layout.pixel_count())?, size(layout.pixel_count())?, size_of(&x, 2)?];
    let patches = tf::transpose(reshaped(&x, &by_pixel), [0, 3, 2, 1])?;
    let patches = reshaped(patches, &[batch, size(down)?, size(across)?, size(depth)?])?;
    let images = tf::transpose(layout.add_up(&patches, &[size(padded[0])?, size(padded[1])?]), [0, 3, 1, 2])?;
    let inside = |axis: usize| margins[axis] as i64..(margins[axis] + output[axis]) as i64;
    part(&part(&images, 2, inside(0))?, 3, inside(1))
}
