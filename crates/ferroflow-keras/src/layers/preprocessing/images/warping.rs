//! Layers that flip, rotate, shift, zoom and shear images at random.

use super::prelude::*;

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

/// How pixels are read between and beyond those of an image.
pub(super) struct Sampling<'a> {
    pub interpolation: &'a str,
    pub fill_mode: &'a FillMode,
    pub fill_value: f64,
}

impl Sampling<'_> {
    /// Applies `[batch, 8]` projective transforms, each of which maps an output pixel to where it is read.
    pub(super) fn project(&self, sample: Sample, transforms: &Tensor) -> Result<Sample> {
        let warp = |pixels: &Tensor, is_mask: bool| {
            let warped = op("ImageProjectiveTransformV3")
                .input(pixels)
                .input(transforms)
                .input(tf::shape(pixels, ())?.slice(s![1..3]))
                .input(self.fill_value as f32)
                .attr("interpolation", if is_mask { "nearest" } else { self.interpolation }.to_ascii_uppercase())
                .attr("fill_mode", self.fill_mode.text()?.to_ascii_uppercase())
                .output();
            tf::ensure_shape(warped, pixels.shape())
        };
        sample.move_pixels(warp)?.move_points(|points| {
            let with_one = |x: &Tensor, rank: usize| {
                let margins = Tensor::from_vec([vec![0; 2 * rank - 1], vec![1]].concat(), [rank, 2])?;
                tf::pad(x, margins, tf::Pad::new().constant_values(1))
            };
            let forward = tf::linalg::inv(tf::reshape(with_one(transforms, 2), [-1, 3, 3]), ())?;
            let moved = tf::einsum("bij,bnpj->bnpi", [forward, with_one(&points, 4)?])?;
            tf::divide(moved.slice(s![.., .., .., ..2]), moved.slice(s![.., .., .., 2..]))
        })
    }
}

/// An affine map from each output pixel to where it is read.
struct Warp {
    /// For x and then y, the factors of x and y.
    matrix: [[Tensor; 2]; 2],
    /// Along x and y, as shares of the width and height.
    shift: [Tensor; 2],
    /// The point that the matrix leaves in place, as a share of the way from the first pixel to the last.
    pivot: f64,
}

impl Warp {
    fn identity(like: &Tensor) -> Result<Self> {
        let (zero, one) = (tf::zeros_like(like)?, tf::ones_like(like)?);
        let matrix = [[one.clone(), zero.clone()], [zero.clone(), one]];
        Ok(Self { matrix, shift: [zero.clone(), zero], pivot: 0.5 })
    }

    fn apply(self, sample: Sample, sampling: &Sampling) -> Result<Sample> {
        let sides = tf::unstack(sample.extent(), 0)?;
        let pivot = |axis: usize| (&sides[axis] - 1) * self.pivot;
        let zero = tf::zeros_like(&self.shift[0])?;
        let mut columns = Vec::new();
        for (axis, ([of_x, of_y], shift)) in self.matrix.into_iter().zip(self.shift).enumerate() {
            let offset = (pivot(axis) - &of_x * pivot(0) - &of_y * pivot(1) - shift * &sides[axis]).eval()?;
            columns.extend([of_x, of_y, offset]);
        }
        columns.extend([zero.clone(), zero]);
        sampling.project(sample, &tf::stack(columns, 1)?)
    }
}

/// Declares layers that apply the [`Warp`] which their method `warp` draws.
macro_rules! warps {
    ($($(#[$doc:meta])* $name:ident { new $arguments:tt options { $($options:tt)* } })*) => {$(
        augmentations! {
            $(#[$doc])*
            $name: Pixels {
                new $arguments
                options {
                    $($options)*
                    /// What lies beyond the edges; by default the mirror image.
                    fill_mode: FillMode as into = FillMode::Reflect,
                    /// The value beyond the edges, for `"constant"`.
                    fill_value: f64 = 0.0,
                    /// `"bilinear"`, the default, or `"nearest"`.
                    interpolation: String as into = "bilinear".into(),
                }
            }
        }

        impl Augmentation for $name {
            fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
                let Self { interpolation, fill_mode, fill_value, .. } = self;
                let sampling = Sampling { interpolation, fill_mode, fill_value: *fill_value };
                self.warp(&sample.images, draws)?.apply(sample, &sampling)
            }
        }
    )*};
}

warps! {
    /// Rotates images by a share of a full turn: up to `factor` either way, or between a pair.
    RandomRotation { new(factor: Numbers as into) options {} }

    /// Shifts images by shares of their height and width.
    RandomTranslation { new(height_factor: Numbers as into, width_factor: Numbers as into) options {} }

    /// Zooms images: out for a positive share, and in for a negative one.
    RandomZoom {
        new(height_factor: Numbers as into)
        options {
            /// A separate zoom for the width. By default the proportions are kept.
            width_factor: Numbers as some_into = None,
        }
    }

    /// Slants images, either way with the same chance.
    RandomShear {
        new()
        options {
            /// How far each row slides against the one above: up to so many pixels, or between a pair.
            x_factor: Numbers as into = 0.0.into(),
            /// The same for the columns.
            y_factor: Numbers as into = 0.0.into(),
        }
    }
}

impl RandomRotation {
    fn warp(&self, images: &Tensor, draws: &Draws) -> Result<Warp> {
        let angle = (draws.each(images, bounds(&self.factor)?)? * std::f64::consts::TAU).eval()?;
        let (cos, sin) = (math::cos(&angle)?, math::sin(&angle)?);
        Ok(Warp { matrix: [[cos.clone(), tf::negative(&sin)?], [sin, cos]], ..Warp::identity(&angle)? })
    }
}

impl RandomTranslation {
    fn warp(&self, images: &Tensor, draws: &Draws) -> Result<Warp> {
        let across = draws.each(images, bounds(&self.width_factor)?)?;
        let down = draws.each(images, bounds(&self.height_factor)?)?;
        let identity = Warp::identity(&across)?;
        Ok(Warp { shift: [across, down], ..identity })
    }
}

impl RandomZoom {
    fn warp(&self, images: &Tensor, draws: &Draws) -> Result<Warp> {
        let scale = |factor| tf::add(draws.each(images, bounds(factor)?), 1);
        let height = scale(&self.height_factor)?;
        let mut warp = Warp::identity(&height)?;
        warp.matrix[0][0] = self.width_factor.as_ref().map_or(Ok(height.clone()), scale)?;
        warp.matrix[1][1] = height;
        Ok(warp)
    }
}

impl RandomShear {
    fn warp(&self, images: &Tensor, draws: &Draws) -> Result<Warp> {
        let signs = draws.signs(images)?;
        let slant = |factor| tf::multiply(draws.each(images, shares(factor)?), &signs);
        let mut warp = Warp { pivot: 0.0, ..Warp::identity(&signs)? };
        warp.matrix[0][1] = slant(&self.x_factor)?;
        warp.matrix[1][0] = slant(&self.y_factor)?;
        // One number stands for either sign along each axis by itself.
        if self.y_factor.to_vec()?.len() == 1 {
            warp.matrix[1][0] = tf::multiply(&warp.matrix[1][0], draws.signs(images))?;
        }
        Ok(warp)
    }
}

augmentations! {
    /// Flips each image with a chance of one half.
    RandomFlip: Pixels {
        new()
        options {
            /// `"horizontal_and_vertical"`, the default, `"horizontal"` or `"vertical"`.
            mode: FlipMode as into = FlipMode::HorizontalAndVertical,
        }
    }
}

impl Augmentation for RandomFlip {
    fn augment(&self, mut sample: Sample, draws: &Draws) -> Result<Sample> {
        let ways = [(1, [false, true], FlipMode::Horizontal), (2, [true, false], FlipMode::Vertical)];
        for (axis, coordinates, _) in ways.into_iter().filter(|(.., without)| self.mode != *without) {
            let is_flipped = tf::reshape(draws.each(&sample.images, [0.0, 1.0])?.less(0.5), [-1, 1, 1, 1])?;
            sample = sample.move_pixels(|pixels, _| tf::where_(&is_flipped, tf::reverse(pixels, [axis]), pixels))?;
            let extent = sample.extent()?;
            let mirror =
                |points: Tensor| tf::where_(tf::logical_and(&is_flipped, coordinates), extent - &points, &points);
            sample = sample.move_points(mirror)?;
        }
        Ok(sample)
    }
}
