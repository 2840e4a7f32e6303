//! Resizing images bilinearly and to the nearest pixel.
//!
//! Coordinates are worked out in float32, as TensorFlow does: the rounding decides which pixel is nearest.

use ferroflow_kernels::{Number, parallel};

use super::sliding::listed_sizes;
use crate::dispatch::Op;
use crate::ops::cast::cast;
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let define = |name, signature, dtypes| {
        OpDef::new(name, signature).attrs(dtypes).attrs("align_corners: bool = false; half_pixel_centers: bool = false")
    };
    let to_given_size = |args: &Args| Ok(resized_shape(args, &listed_sizes(args, 1, 2)?)?);
    let to_input_size = |name| {
        move |of: &Operation, grad: &Tensor| {
            let size = tf::shape(of.input(0), ())?.slice(s![1..3]);
            op(name).input(grad).input(size).attrs_of(of.op()).output()
        }
    };
    vec![
        define("ResizeBilinear", "(images: T, size: int32) -> (resized_images: float32)", "T in real")
            .shape(to_given_size)
            .kernel(bilinear)
            .gradient(0, |of, grad| op("ResizeBilinearGrad").input(grad).input(of.input(0)).attrs_of(of.op()).output()),
        define("ResizeBilinearGrad", "(grads: float32, original_image: T) -> (output: T)", "T in floats")
            .shape(|args| {
                let original = args.ranked::<4>(1)?;
                Ok(resized_shape(args, &original[1..3])?.into_shape().merge_with(&original.into())?)
            })
            .kernel(bilinear_backward)
            .gradient(0, to_input_size("ResizeBilinear")),
        define("ResizeNearestNeighbor", "(images: T, size: int32) -> (resized_images: T)", "T in real")
            .shape(to_given_size)
            .kernel(nearest)
            .gradient(0, to_input_size("ResizeNearestNeighborGrad")),
        define("ResizeNearestNeighborGrad", "(grads: T, size: int32) -> (output: T)", "T in real")
            .shape(to_given_size)
            .kernel(nearest_backward)
            .gradient(0, to_input_size("ResizeNearestNeighbor")),
    ]
}

fn resized_shape(args: &Args, size: &[usize]) -> Result<Dims> {
    let [batch, height, width, channels] = args.ranked(0)?;
    let is_ambiguous = args.flag("align_corners") && args.flag("half_pixel_centers");
    ensure!(!is_ambiguous, "align_corners and half_pixel_centers cannot both be set");
    let has_pixels = height > 0 && width > 0 && !size.contains(&0);
    ensure!(has_pixels, "an image of size {} cannot be resized to {}", Show(&[height, width]), Show(size));
    Ok(Dims::from_slice(&[batch, size[0], size[1], channels]))
}

/// Where the positions of a resized axis lie on the original one.
#[derive(Clone, Copy)]
struct Axis {
    original: usize,
    resized: usize,
    scale: f32,
    align_corners: bool,
    /// How far a pixel's centre is from its coordinate.
    centre: f32,
}

impl Axis {
    /// The rows and the columns, from the shapes of two batches of images.
    fn both(op: &Op, original: &[usize], resized: &[usize]) -> [Self; 2] {
        [1, 2].map(|axis| {
            let (original, resized, align_corners) = (original[axis], resized[axis], op.flag("align_corners"));
            let margin = usize::from(align_corners && resized > 1);
            let scale = (original - margin) as f32 / (resized - margin) as f32;
            Self {
                original,
                resized,
                scale,
                align_corners,
                centre: if op.flag("half_pixel_centers") { 0.5 } else { 0.0 },
            }
        })
    }

    fn nearest(self, position: usize) -> usize {
        let source = (position as f32 + self.centre) * self.scale;
        (if self.align_corners { source.round() } else { source } as usize).min(self.original - 1)
    }

    /// The positions on either side, and the second one's weight.
    fn between(self, position: usize) -> ([usize; 2], f32) {
        let source = (position as f32 + self.centre) * self.scale - self.centre;
        ([source.floor(), source.ceil()].map(|side| (side as usize).min(self.original - 1)), source - source.floor())
    }

    /// For a line of a batch of resized images: the first line of its original image, and its own row.
    fn locate(self, line: usize) -> (usize, usize) {
        (line / self.resized * self.original, line % self.resized)
    }
}

fn bilinear(call: &mut Call) -> Result<Tensor> {
    let (images, mut output) = (cast(call.input(0), DType::Float32)?, call.allocate(0)?);
    let ([rows, cols], channels) = (Axis::both(call, images.dims(), output.dims()), images.dims()[3]);
    let (line_len, cycles) = (cols.resized * channels, 4 * output.count());
    let source_line = |line: usize| &images.data::<f32>()[line * cols.original * channels..];
    let mix = |from: f32, to: f32, weight: f32| from + (to - from) * weight;
    parallel::for_each_rows(output.data_mut::<f32>(), line_len, cycles, |first, lines| {
        for (line, out) in (first..).zip(lines.chunks_mut(line_len)) {
            let (image, row) = rows.locate(line);
            let (sides, down) = rows.between(row);
            let [top, bottom] = sides.map(|side| source_line(image + side));
            for (col, out) in out.chunks_mut(channels).enumerate() {
                let (sides, across) = cols.between(col);
                let [left, right] = sides.map(|side| side * channels);
                let [upper, lower] = [top, bottom].map(|line| line[left..].iter().zip(&line[right..]));
                for (out, ((&a, &b), (&c, &d))) in out.iter_mut().zip(upper.zip(lower)) {
                    *out = mix(mix(a, b, across), mix(c, d, across), down);
                }
            }
        }
    });
    Ok(output)
}

/// For each pixel of a batch of resized images: the first line of its original image, its row and its column.
fn pixels([rows, cols]: [Axis; 2]) -> impl Iterator<Item = (usize, usize, usize)> {
    (0..)
        .map(move |line| rows.locate(line))
        .flat_map(move |(image, row)| (0..cols.resized).map(move |col| (image, row, col)))
}

fn bilinear_backward(call: &mut Call) -> Result<Tensor> {
    let (grads, dims) = (call.input(0), call.output_dims(0));
    let ([rows, cols], channels) = (Axis::both(call, dims, grads.dims()), dims[3]);
    let mut output = Tensor::zeros(DType::Float32, dims)?;
    let sums = output.data_mut::<f32>();
    let shares = |(sides, weight): ([usize; 2], f32)| [(sides[0], 1.0 - weight), (sides[1], weight)];
    for (grad, (image, row, col)) in grads.data::<f32>().chunks(channels).zip(pixels([rows, cols])) {
        for (y, down) in shares(rows.between(row)) {
            for (x, across) in shares(cols.between(col)) {
                let pixel = &mut sums[((image + y) * cols.original + x) * channels..];
                pixel.iter_mut().zip(grad).for_each(|(sum, grad)| *sum += grad * down * across);
            }
        }
    }
    cast(&output, call.specs[0].dtype())
}

/// For each pixel of a batch of resized images, the original pixel that it copies.
fn nearest_pixels([rows, cols]: [Axis; 2]) -> impl Iterator<Item = usize> {
    pixels([rows, cols]).map(move |(image, row, col)| (image + rows.nearest(row)) * cols.original + cols.nearest(col))
}

fn nearest(call: &mut Call) -> Result<Tensor> {
    let (images, mut output) = (call.input(0), call.allocate(0)?);
    let (sources, len) =
        (nearest_pixels(Axis::both(call, images.dims(), output.dims())), images.dims()[3] * images.dtype().size());
    let bytes = images.bytes();
    output
        .bytes_mut()
        .chunks_mut(len)
        .zip(sources)
        .for_each(|(out, source)| out.copy_from_slice(&bytes[source * len..][..len]));
    Ok(output)
}

fn nearest_backward(call: &mut Call) -> Result<Tensor> {
    let (grads, mut output) = (call.input(0), call.zeros(0)?);
    let (targets, channels) = (nearest_pixels(Axis::both(call, output.dims(), grads.dims())), grads.dims()[3]);
    with_type!(grads.dtype(), real, T => {
        let sums = output.data_mut::<T>();
        for (grad, target) in grads.data::<T>().chunks(channels).zip(targets) {
            sums[target * channels..].iter_mut().zip(grad).for_each(|(sum, &grad)| *sum = sum.plus(grad));
        }
    });
    Ok(output)
}
