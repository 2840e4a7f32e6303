//! Layers that spread the values of images over their whole range.

use super::prelude::*;

/// The values that an 8-bit pixel can have.
const LEVELS: usize = 256;

image_layers! {
    /// Stretches each channel of each image so that its values fill the range. It works outside of training too.
    AutoContrast {
        new()
        options {
            /// The range of the pixels; 0 to 255 by default.
            value_range: ValueRange as into = ValueRange::bytes(),
        }
    }

    /// In training, evens out the histogram of each channel. As in Keras, the batch has one histogram.
    Equalization {
        new()
        options {
            /// The range of the pixels; 0 to 255 by default.
            value_range: ValueRange as into = ValueRange::bytes(),
            /// The number of bins; 256 by default.
            bins: usize = LEVELS,
        }
    }

    /// Evens out the histogram of each tile of an image, and blends between tiles. It works outside of training too.
    ContrastLimitedAdaptiveHistogramEqualization {
        new()
        options {
            /// The range of the pixels; 0 to 255 by default.
            value_range: ValueRange as into = ValueRange::bytes(),
            /// How many times the mean count a bin may hold; 4 by default, and 0 for no limit.
            clip_limit: f64 = 4.0,
            /// The number of tiles down and across; 8 by default.
            tile_grid_size: Sizes<2> as into = 8.into(),
        }
    }
}

impl Augmentation for AutoContrast {
    fn augment(&self, sample: Sample, _: &Draws) -> Result<Sample> {
        let stretch = |images: Tensor| {
            let least = tf::reduce_min(&images, Axes::from([1, 2]).kept())?;
            let spread = tf::subtract(tf::reduce_max(&images, Axes::from([1, 2]).kept()), &least)?;
            let stretched = tf::clip_by_value(math::divide_no_nan((&images - least) * 255, &spread), 0, 255)?;
            tf::where_(spread.greater(0), stretched, images)
        };
        sample.recolour(|images| self.value_range.as_if_up_to(255.0, images, stretch))
    }
}

impl Layer for AutoContrast {
    configured!();
    dtype_rule!(Pixels);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        self.on_sample(inputs, |sample| self.augment(sample, &Draws::new(None)))
    }
}

/// A row of `bins` counts for each histogram. `cells` numbers the bins of all of them together.
fn histograms(cells: &Tensor, count: impl IntoTensor, bins: usize) -> Result<Tensor> {
    let total = tf::multiply(count, size(bins))?;
    let counts = math::unsorted_segment_sum(tf::ones_like(cells), cells, total)?;
    tf::cast(tf::reshape(counts, tf::stack([(-1).into_tensor(), size(bins)], 0)), DType::Float32)
}

impl Equalization {
    fn equalize(&self, images: Tensor) -> Result<Tensor> {
        ensure!(self.bins > 0, "bins must be positive");
        let last = (self.bins - 1) as f64;
        let channels = size_of(&images, 3)?;
        let first_cells = tf::multiply(tf::range(&channels), size(self.bins))?;
        let cells = |bins: Tensor| tf::add(tf::cast(tf::clip_by_value(bins, 0, last), DType::Int32), &first_cells);
        let counts = histograms(&cells((&images * last / 255).eval()?)?, &channels, self.bins)?;

        let below = tf::cumsum(counts, 1)?;
        let total = below.slice(s![.., -1..])?;
        let darkest = tf::reduce_min(tf::where_(below.greater(0), &below, &total), Axes::from(1).kept())?;
        let others = tf::subtract(total, &darkest)?;
        let levels = tf::clip_by_value(tf::round(math::divide_no_nan((below - darkest) * 255, &others)), 0, 255)?;
        // Keras rounds in this order when it looks a level up, and in the other when it counts.
        let equalized = tf::gather(tf::reshape(levels, [-1]), cells((&images / 255 * last).eval()?), 0)?;
        tf::where_(tf::reshape(others.greater(0), [-1]), tf::cast(equalized, images.dtype()), images)
    }
}

impl Augmentation for Equalization {
    fn augment(&self, sample: Sample, _: &Draws) -> Result<Sample> {
        sample.recolour(|images| self.value_range.as_if_up_to(255.0, images, |images| self.equalize(images)))
    }
}

impl Layer for Equalization {
    configured!();
    dtype_rule!(Recoloured);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        self.on_sample(inputs, |sample| self.run(sample, None, context))
    }
}

/// How one axis of the images is cut into tiles. Its vectors have the shape that lines them up with that axis.
struct Tiling {
    count: Tensor,
    tile_length: Tensor,
    /// What the axis lacks for all tiles to be whole.
    padding: Tensor,
    /// The tile of each pixel, with the padding.
    own: Tensor,
    /// The tiles whose centres lie before and after each pixel.
    neighbours: [Tensor; 2],
    /// How far each pixel is from the first of these centres to the second.
    share: Tensor,
}

impl Tiling {
    fn new(length: Tensor, count: usize, shape: &[i32]) -> Result<Self> {
        let count = size(count)?;
        let tile_length = math::floordiv(&length + &count - 1, &count)?;
        let padded_length = tf::multiply(&tile_length, &count)?;
        let places = |length: &Tensor| tf::reshape(tf::range(length), shape.to_vec());
        let own = math::floordiv(places(&padded_length), &tile_length)?;
        let in_tiles =
            (tf::cast(places(&length), DType::Float32)? / tf::cast(&tile_length, DType::Float32) - 0.5).eval()?;
        let before = tf::cast(math::floor(&in_tiles), DType::Int32)?;
        let neighbours = [tf::maximum(&before, 0)?, tf::minimum(&before + 1, &count - 1)?];
        let share = tf::subtract(&in_tiles, math::floor(&in_tiles))?;
        Ok(Self { count, tile_length, padding: tf::subtract(padded_length, length)?, own, neighbours, share })
    }

    fn blend(&self, of_tiles: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        (of_tiles(&self.neighbours[0])? * (1 - &self.share) + of_tiles(&self.neighbours[1])? * &self.share).eval()
    }
}

impl ContrastLimitedAdaptiveHistogramEqualization {
    fn equalize(&self, images: Tensor) -> Result<Tensor> {
        let (batch, channels) = (size_of(&images, 0)?, size_of(&images, 3)?);
        let down = Tiling::new(size_of(&images, 1)?, self.tile_grid_size.0[0], &[-1, 1, 1])?;
        let across = Tiling::new(size_of(&images, 2)?, self.tile_grid_size.0[1], &[-1, 1])?;
        let image = tf::reshape(tf::range(&batch), [-1, 1, 1, 1])?;
        let cells = |row: &Tensor, column: &Tensor, levels: &Tensor| {
            let tile = (&image * &down.count + row) * &across.count + column;
            ((tile * &channels + tf::range(&channels)) * size(LEVELS) + levels).eval()
        };
        let levels = tf::cast(tf::clip_by_value(&images, 0, 255), DType::Int32)?;
        let margins =
            tf::pad(tf::reshape(tf::stack([&down.padding, &across.padding], 0), [2, 1]), [[1, 1], [1, 0]], ());
        let padded = tf::pad(&levels, margins, tf::Pad::new().mode("SYMMETRIC"))?;
        let tiles = &batch * &down.count * &across.count * &channels;
        let counts = histograms(&cells(&down.own, &across.own, &padded)?, tiles, LEVELS)?;

        let area = tf::cast(&down.tile_length * &across.tile_length, DType::Float32)?;
        let table = tf::reshape(self.new_levels(counts, &area), [-1])?;
        let equalized = down.blend(|row| across.blend(|column| tf::gather(&table, cells(row, column, &levels), 0)));
        tf::ensure_shape(tf::cast(equalized, images.dtype()), images.shape())
    }

    /// What each level of each tile becomes.
    fn new_levels(&self, mut counts: Tensor, area: &Tensor) -> Result<Tensor> {
        if self.clip_limit > 0.0 {
            let limited = tf::minimum(&counts, area * (self.clip_limit / LEVELS as f64))?;
            counts = tf::add(&limited, tf::reduce_mean(counts - &limited, Axes::from(1).kept()))?;
        }
        let below = tf::cumsum(counts, 1)?;
        let darkest = below.slice(s![.., ..1])?;
        tf::clip_by_value(math::divide_no_nan((below - &darkest) * 255, area - darkest), 0, 255)
    }
}

impl Layer for ContrastLimitedAdaptiveHistogramEqualization {
    configured!();
    dtype_rule!(Equalized);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let equalize = |images| self.value_range.as_if_up_to(255.0, images, |images| self.equalize(images));
        self.on_sample(inputs, |sample| sample.recolour(equalize))
    }
}
