//! Layers that change images at random unless they are told that they are not training, as `predict` and `evaluate` do.

use tf::random;

use super::images::{crop, on_images, resized_centre};
use crate::layers::Numbers;
use crate::layers::prelude::*;

named_enum! {
    /// What lies beyond an image's edge.
    FillMode "fill_mode" {
        /// Its mirror image.
        Reflect = "reflect",
        /// The `fill_value`.
        Constant = "constant",
        /// Its other side.
        Wrap = "wrap",
        /// The pixel at the edge.
        Nearest = "nearest",
    }

    /// Which ways [`RandomFlip`] flips.
    FlipMode "mode" {
        /// Both, independently.
        HorizontalAndVertical = "horizontal_and_vertical",
        /// Left to right.
        Horizontal = "horizontal",
        /// Top to bottom.
        Vertical = "vertical",
    }
}

/// The bounds that a factor stands for: a pair, or a number with either sign.
fn bounds(factor: &Numbers) -> Result<[f64; 2]> {
    match factor.tensor(DType::Float64)?.to_vec::<f64>()?[..] {
        [limit] => Ok([-limit.abs(), limit.abs()]),
        [first, second] => Ok([first.min(second), first.max(second)]),
        ref other => bail!("a factor must be a number or a pair, not {other:?}"),
    }
}

/// `N` independent numbers from 0 to 1 for each image. Separate draws with one seed could be equal.
fn draws<const N: usize>(images: &Tensor, seed: Option<u64>) -> Result<[Tensor; N]> {
    let options = seed.into_iter().fold(random::Uniform::new(), random::Uniform::seed);
    let rows = tf::unstack(random::uniform(tf::stack([size(N), size_of(images, 0)], 0), options), 0)?;
    Vec::from(rows).try_into().map_err(|_| error!(Internal, "another number of values was drawn"))
}

fn between(draw: Tensor, [low, high]: [f64; 2]) -> Result<Tensor> {
    (draw * (high - low) + low).eval()
}

fn per_image(values: impl IntoTensor, images: &Tensor) -> Result<Tensor> {
    tf::cast(tf::reshape(values, [-1, 1, 1, 1]), images.dtype())
}

fn clipped(images: impl IntoTensor, range: &[f64]) -> Result<Tensor> {
    let &[low, high] = range else { bail!("value_range must be a pair, not {range:?}") };
    tf::clip_by_value(images, low, high)
}

/// An affine map from each output pixel to where it is read, about the image's centre.
struct Warp {
    /// For x and then y, the factors of x and y.
    matrix: [[Tensor; 2]; 2],
    /// Along x and y, as shares of the width and height.
    shift: [Tensor; 2],
}

impl Warp {
    fn identity(like: &Tensor) -> Result<Self> {
        let (zero, one) = (tf::zeros_like(like)?, tf::ones_like(like)?);
        Ok(Self { matrix: [[one.clone(), zero.clone()], [zero.clone(), one]], shift: [zero.clone(), zero] })
    }

    fn apply(self, images: &Tensor, interpolation: &str, fill_mode: &FillMode, fill_value: f64) -> Result<Tensor> {
        let sides = [tf::cast(size_of(images, 2), DType::Float32)?, tf::cast(size_of(images, 1), DType::Float32)?];
        let centre = |axis: usize| (&sides[axis] - 1) / 2;
        let zero = tf::zeros_like(&self.shift[0])?;
        let mut columns = Vec::new();
        for (axis, ([of_x, of_y], shift)) in self.matrix.into_iter().zip(self.shift).enumerate() {
            let offset = (centre(axis) - &of_x * centre(0) - &of_y * centre(1) - shift * &sides[axis]).eval()?;
            columns.extend([of_x, of_y, offset]);
        }
        columns.extend([zero.clone(), zero]);
        let warped = op("ImageProjectiveTransformV3")
            .input(images)
            .input(tf::stack(columns, 1))
            .input(tf::shape(images, ())?.slice(s![1..3]))
            .input(fill_value as f32)
            .attr("interpolation", interpolation.to_ascii_uppercase())
            .attr("fill_mode", fill_mode.text()?.to_ascii_uppercase())
            .output();
        tf::ensure_shape(warped, images.shape())
    }
}

macro_rules! augmentations {
    ($(
        $(#[$doc:meta])*
        $name:ident $arguments:tt: $rule:ident { $($options:tt)* } |$layer:ident, $images:ident| $change:expr $(, else $keep:expr)?;
    )*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new $arguments
                options {
                    $($options)*
                    /// Seeds the randomness, together with the global seed.
                    seed: u64 as some = None,
                    /// Where the channels are; last by default.
                    data_format: DataFormat as into = DataFormat::ChannelsLast,
                }
            }
        }

        impl Layer for $name {
            configured!();
            dtype_rule!($rule);

            fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
                let $layer = self;
                on_images(&self.data_format, inputs, |$images| {
                    match context.scope.training {
                        Some(false) if context.scope.overruled.is_some() && context.has(Quirk::RandomCropIdles) => {
                            Ok($images)
                        }
                        Some(false) => Ok($images)$(.and_then($keep))?,
                        _ => $change,
                    }
                })
            }
        }
    )*};
}

macro_rules! warps {
    ($($(#[$doc:meta])* $name:ident $arguments:tt { $($options:tt)* } |$layer:ident, $draws:pat_param| $warp:expr;)*) => {
        augmentations! {$(
            $(#[$doc])*
            $name $arguments: Float {
                $($options)*
                /// What lies beyond the edges; by default the mirror image.
                fill_mode: FillMode as into = FillMode::Reflect,
                /// The value beyond the edges, for `"constant"`.
                fill_value: f64 = 0.0,
                /// `"bilinear"`, the default, or `"nearest"`.
                interpolation: String as into = "bilinear".into(),
            } |$layer, images| {
                let $draws = draws(&images, $layer.seed)?;
                $warp.apply(&images, &$layer.interpolation, &$layer.fill_mode, $layer.fill_value)
            };
        )*}
    };
}

warps! {
    /// Rotates images by a share of a full turn: up to `factor` either way, or between a pair.
    RandomRotation(factor: Numbers as into) {} |layer, [draw]| {
        let angle = (between(draw, bounds(&layer.factor)?)? * std::f64::consts::TAU).eval()?;
        let (cos, sin) = (math::cos(&angle)?, math::sin(&angle)?);
        Warp { matrix: [[cos.clone(), tf::negative(&sin)?], [sin, cos]], ..Warp::identity(&angle)? }
    };

    /// Shifts images by shares of their height and width.
    RandomTranslation(height_factor: Numbers as into, width_factor: Numbers as into) {} |layer, [across, down]| {
        let shift = [between(across, bounds(&layer.width_factor)?)?, between(down, bounds(&layer.height_factor)?)?];
        Warp { matrix: Warp::identity(&shift[0])?.matrix, shift }
    };

    /// Zooms images: out for a positive share, and in for a negative one.
    RandomZoom(height_factor: Numbers as into) {
        /// A separate zoom for the width. By default the proportions are kept.
        width_factor: Numbers as some_into = None,
    } |layer, [across, down]| {
        let scale = |draw, factor| tf::add(between(draw, bounds(factor)?), 1);
        let height = scale(down, &layer.height_factor)?;
        let mut warp = Warp::identity(&height)?;
        warp.matrix[0][0] = layer.width_factor.as_ref().map_or(Ok(height.clone()), |factor| scale(across, factor))?;
        warp.matrix[1][1] = height;
        warp
    };
}

augmentations! {
    /// Flips each image with a chance of one half.
    RandomFlip(): Float {
        /// `"horizontal_and_vertical"`, the default, `"horizontal"` or `"vertical"`.
        mode: FlipMode as into = FlipMode::HorizontalAndVertical,
    } |layer, images| {
        let ways = [(1, FlipMode::Horizontal), (2, FlipMode::Vertical)].into_iter().zip(draws::<2>(&images, layer.seed)?);
        ways.filter(|((_, without), _)| layer.mode != *without).try_fold(images, |images, ((axis, _), draw)| {
            tf::where_(per_image(draw, &images)?.less(0.5), tf::reverse(&images, [axis]), &images)
        })
    };

    /// Scales the contrast by 1 plus or minus up to `factor`, or, for a pair, from 1 − first to 1 + second.
    RandomContrast(factor: Numbers as into): Recoloured {
        /// The range that pixels are clipped to; 0 to 255 by default.
        value_range: Vec<f64> as into = vec![0.0, 255.0],
    } |layer, images| {
        let [draw] = draws(&images, layer.seed)?;
        let &([less @ more] | [less, more]) = &layer.factor.tensor(DType::Float64)?.to_vec::<f64>()?[..] else {
            bail!("factor must be a number or a pair");
        };
        let gain = per_image(between(draw, [1.0 - less, 1.0 + more]), &images)?;
        let mean = tf::reduce_mean(&images, Axes::from([1, 2]).kept())?;
        clipped((images - &mean) * gain + mean, &layer.value_range)
    };

    /// Adds a share of the value range: up to `factor` either way, or between a pair.
    RandomBrightness(factor: Numbers as into): Recoloured {
        /// The range of the pixels; 0 to 255 by default.
        value_range: Vec<f64> as into = vec![0.0, 255.0],
    } |layer, images| {
        let [draw] = draws(&images, layer.seed)?;
        let span = layer.value_range.iter().copied().reduce(|low, high| high - low).unwrap_or_default();
        clipped(per_image(between(draw, bounds(&layer.factor)?), &images)? * span + &images, &layer.value_range)
    };

    /// Cuts a batch's images at one random place. Outside of training it resizes their largest centre of that shape.
    RandomCrop(height: usize, width: usize): Float {} |layer, images| {
        let options = layer.seed.into_iter().fold(random::Uniform::new(), random::Uniform::seed);
        let anywhere = |room: Tensor| tf::cast(random::uniform([2], options)? * tf::cast(room + 1, DType::Float32), DType::Int64);
        crop(&images, [layer.height, layer.width], anywhere)
    }, else |images| resized_centre(&images, [layer.height, layer.width]);
}
