//! Layers that put values into numbered bins, and the encodings of such numbers.

use super::vocabulary::Token;
use super::{adapts, each_input};
use crate::backend::floatx;
use crate::layers::prelude::*;
use crate::{BatchSource, Shared};

named_enum! {
    /// The form in which a layer returns indices.
    OutputMode "output_mode" {
        /// As they are.
        Int = "int",
        /// A vector for each index.
        OneHot = "one_hot",
        /// A vector for each sample, with a one for each index in it.
        MultiHot = "multi_hot" | "binary",
        /// A vector for each sample, with the count of each index.
        Count = "count",
        /// The counts, times each token's inverse document frequency.
        TfIdf = "tf_idf" | "tf-idf",
    }
}

impl OutputMode {
    /// Encodes indices below `depth`, and leaves out negative ones.
    pub(super) fn encode(&self, indices: &Tensor, depth: usize, dtype: DType) -> Result<Tensor> {
        self.encode_weighted(indices, None, depth, dtype)
    }

    /// [`encode`](Self::encode), in which each index counts by its weight.
    fn encode_weighted(
        &self,
        indices: &Tensor,
        weights: Option<&Tensor>,
        depth: usize,
        dtype: DType,
    ) -> Result<Tensor> {
        let indices = tf::cast(indices, DType::Int64)?;
        if *self == Self::Int {
            return Ok(indices);
        }
        ensure!(depth > 0, "there must be at least one bin");
        let indices = if indices.rank() == Some(0) { tf::expand_dims(indices, 0)? } else { indices };
        if *self == Self::OneHot {
            let is_column = indices.rank() > Some(1) && indices.shape().get(-1) == Some(1);
            return tf::one_hot(if is_column { tf::squeeze(indices, -1)? } else { indices }, size(depth), dtype);
        }
        ensure!(
            indices.rank() <= Some(2),
            "a {} input must have rank 1 or 2, not shape {}",
            self.text()?,
            indices.shape()
        );
        let table = if indices.rank() == Some(1) { tf::expand_dims(&indices, 0)? } else { indices.clone() };
        // Summing one-hot vectors would take memory for samples × tokens × depth.
        let rows = tf::cast(size_of(&table, 0), DType::Int64)?;
        let cells = tf::expand_dims(tf::range(&rows), 1)? * depth + &table;
        let cells = tf::where_(tf::logical_and(table.greater_equal(0), table.less(depth)), cells, -1)?;
        let weights =
            weights.map_or_else(|| tf::ones_like(&table), |weights| tf::reshape(weights, tf::shape(&table, ())));
        let counts = math::unsorted_segment_sum(tf::cast(weights, dtype), cells, rows * depth)?;
        let counts = if *self == Self::MultiHot { tf::minimum(counts, 1)? } else { counts };
        let mut shape = indices.shape().as_list()?;
        shape.pop();
        shape.push(Some(depth));
        tf::ensure_shape(with_leading_axes(counts, &indices, &[depth]), shape)
    }

    /// Has `encode` encode the indices that were found for `x`. If that is ragged, so is the result, unless it has one
    /// vector for each sample.
    pub(super) fn for_input(
        &self,
        x: &Tensor,
        indices: &Tensor,
        encode: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensors> {
        match rows_of(x) {
            None => encode(indices),
            Some(rows) if matches!(self, Self::Int | Self::OneHot) => rows.holding(&encode(indices)?),
            // Negative indices are left out.
            Some(rows) => encode(&rows.padded(&tf::cast(indices, DType::Int64)?, Some(-1))?),
        }
        .into_tensors()
    }

    fn refuse_tf_idf(&self) -> Result<&Self> {
        ensure!(*self != Self::TfIdf, "the output_mode tf_idf needs a layer with a vocabulary");
        Ok(self)
    }

    /// Keras refuses a layer that returns indices unless its dtype is an integer.
    fn with_dtype(&self, config: Config) -> Result<Config> {
        if *self == Self::Int { config.with("dtype", DType::Int64) } else { Ok(config) }
    }
}

configurable! {
    /// Encodes integers below `num_tokens` as vectors. For `"count"`, a call can give each a weight as `count_weights`.
    CategoryEncoding {
        new(num_tokens: usize)
        options {
            /// `"multi_hot"`, the default, `"one_hot"` or `"count"`.
            output_mode: OutputMode as into = OutputMode::MultiHot,
            /// Kept for Keras's files. The result is dense either way.
            sparse: bool = false,
        }
    }

    /// Spreads strings or integers over `num_bins` bins, by their hashes.
    Hashing {
        new(num_bins: usize)
        options {
            /// The value that gets bin 0 to itself.
            mask_value: Token as some_into = None,
            /// One or two numbers that select SipHash64 with that key, instead of FarmHash64.
            salt: Vec<i64> as some_into = None,
            /// `"int"`, the default, `"one_hot"`, `"multi_hot"` or `"count"`.
            output_mode: OutputMode as into = OutputMode::Int,
            /// Kept for Keras's files. The result is dense either way.
            sparse: bool = false,
        }
    }

    /// Spreads the combinations of several columns of strings or integers over `num_bins` bins, by their hashes.
    HashedCrossing {
        new(num_bins: usize)
        options {
            /// `"int"`, the default, or `"one_hot"`.
            output_mode: OutputMode as into = OutputMode::Int,
            /// Kept for Keras's files. The result is dense either way.
            sparse: bool = false,
        }
    }

    /// Puts numbers into the ranges between boundaries.
    Discretization {
        new()
        options {
            /// The boundaries, in rising order. A range includes its lower one.
            bin_boundaries: Vec<f64> as some_into = None,
            /// How many equally full ranges `adapt` makes.
            num_bins: usize as some = None,
            /// The error that `adapt` may make in a quantile; 0.01 by default.
            epsilon: f64 = 0.01,
            /// `"int"`, the default, `"one_hot"`, `"multi_hot"` or `"count"`.
            output_mode: OutputMode as into = OutputMode::Int,
            /// Kept for Keras's files. The result is dense either way.
            sparse: bool = false,
        }
    }
}

impl Layer for CategoryEncoding {
    configured!();
    ragged_rule!(Packed);
    dtype_rule!(Untouched);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        ensure!(self.output_mode != OutputMode::Int, "output_mode must be one of one_hot, multi_hot, count");
        let weights = context.tensors("count_weights")?.map(Tensors::single).transpose()?;
        ensure!(weights.is_none() || self.output_mode == OutputMode::Count, "count_weights need the output_mode count");
        let (x, mode) = (inputs.single()?, self.output_mode.refuse_tf_idf()?);
        ensure!(weights.is_none() || rows_of(x).is_none(), "count_weights cannot weigh a ragged input");
        mode.for_input(x, x, |indices| mode.encode_weighted(indices, weights, self.num_tokens, floatx()))
    }
}

/// [`configured!`] and the dtype rule of a layer whose dtype follows its output mode.
macro_rules! returns_indices {
    () => {
        fn config(&self) -> Result<Config> {
            self.output_mode.with_dtype(self.declared_config()?)
        }

        fn class_name(&self) -> String {
            Self::declared_class()
        }

        fn check_options(&self) -> Result<()> {
            self.check_declared()
        }

        dtype_rule!(Untouched);
    };
}

impl Layer for Hashing {
    returns_indices!();
    ragged_rule!(Packed);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let text =
            if x.dtype() == DType::String { x.clone() } else { tf::strings::as_string(tf::cast(x, DType::Int64), ())? };
        let mask = self.mask_value.as_ref().filter(|_| self.num_bins > 1);
        let bins = self.num_bins - usize::from(mask.is_some());
        let mut indices = hashed(&text, bins, self.salt.as_deref())?;
        if let Some(mask) = mask {
            indices = tf::where_(text.equal(mask.to_string()), 0, indices + 1)?;
        }
        let mode = self.output_mode.refuse_tf_idf()?;
        mode.for_input(x, &indices, |indices| mode.encode(indices, self.num_bins, floatx()))
    }
}

impl Layer for HashedCrossing {
    returns_indices!();

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        /// TensorFlow's default for the key of the hashes.
        const HASH_KEY: i64 = 0xDE_CAFC_AFFE;
        ensure!(matches!(self.output_mode, OutputMode::Int | OutputMode::OneHot), "output_mode must be int or one_hot");
        ensure!(self.num_bins > 0, "num_bins must be positive");
        ensure!(inputs.len() >= 2, "expected at least two inputs, but got {}", inputs.len());
        let column = |x: &Tensor| {
            let is_column = matches!(x.rank(), Some(0 | 1)) || x.rank() == Some(2) && x.shape().get(1) == Some(1);
            ensure!(is_column, "each input must have one value for a sample, not shape {}", x.shape());
            let is_text = x.dtype() == DType::String;
            ensure!(is_text || x.dtype().is_integer(), "each input must hold strings or integers, not {}", x.dtype());
            tf::reshape(if is_text { x.clone() } else { tf::cast(x, DType::Int64)? }, [-1, 1])
        };
        let crossed = op("SparseCross")
            .inputs(inputs.iter().map(column))
            .attr("N", 0)
            .attr("sparse_types", Vec::<DType>::new())
            .attr("hashed_output", true)
            .attr("num_buckets", self.num_bins)
            .attr("hash_key", HASH_KEY)
            .attr("out_type", DType::Int64)
            .attr("internal_type", DType::Int64)
            .outputs()?;
        let indices = tf::reshape(&crossed[1], tf::shape(&inputs[0], ()))?;
        self.output_mode.encode(&indices, self.num_bins, floatx()).into_tensors()
    }
}

/// Hashes strings with FarmHash64, or with SipHash64 if there is a salt.
pub(super) fn hashed(text: &Tensor, bins: usize, salt: Option<&[i64]>) -> Result<Tensor> {
    match salt {
        None => tf::strings::to_hash_bucket_fast(text, bins),
        Some(&[key]) => tf::strings::to_hash_bucket_strong(text, bins, [key; 2]),
        Some(&[first, second]) => tf::strings::to_hash_bucket_strong(text, bins, [first, second]),
        Some(salt) => bail!("salt must be one or two numbers, not {salt:?}"),
    }
}

impl Layer for Discretization {
    returns_indices!();
    ragged_rule!(Packed);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let x = crate::engine::dtypes::as_float(inputs.single()?)?;
        // A model may be put together before `adapt`, or its file's weights, give the boundaries.
        let planned = self.num_bins.filter(|_| context.scope.is_connecting);
        let bins = self.bin_boundaries.as_ref().map(|boundaries| boundaries.len() + 1).or(planned);
        let Some(bins) = bins else { bail!("give the layer bin_boundaries, or adapt it first") };
        let narrow: Vec<_> = self.bin_boundaries.iter().flatten().map(|&boundary| boundary as f32).collect();
        let indices = op("Bucketize").input(&x).attr("boundaries", narrow).output()?;
        let mode = self.output_mode.refuse_tf_idf()?;
        // As in Keras 3, this one layer's indices are `int32`.
        let stays_narrow = *mode == OutputMode::Int && !context.has(Quirk::EncodesAsFloats);
        let encode =
            |indices: &Tensor| if stays_narrow { Ok(indices.clone()) } else { mode.encode(indices, bins, floatx()) };
        mode.for_input(&x, &indices, encode)
    }
}

/// Sorted values that each stand for a weight of the data.
type Sketch = Vec<(f64, f64)>;

/// At most `count` values, at evenly spaced quantiles.
fn compressed(sketch: Sketch, count: usize) -> Sketch {
    if sketch.len() < count {
        return sketch;
    }
    let running = |sum: &mut f64, &(_, weight): &(f64, f64)| Some(*sum + weight).inspect(|new| *sum = *new);
    let below: Vec<f64> = sketch.iter().scan(0.0, running).collect();
    let share = below[below.len() - 1] / count as f64;
    let quantile = |index: usize| {
        let wanted = share * index as f64;
        let upper = below.partition_point(|&sum| sum < wanted).min(below.len() - 1);
        let Some(lower) = upper.checked_sub(1) else { return (sketch[0].0, share) };
        let fraction = (wanted - below[lower]) / (below[upper] - below[lower]);
        (sketch[lower].0 + fraction * (sketch[upper].0 - sketch[lower].0), share)
    };
    (1..=count).map(quantile).collect()
}

impl Discretization {
    /// The boundaries that Keras 2 derives from its weight `summary`: a row of sorted values, and a row of their weights.
    /// It rounds as Keras does, because data often lies right on a boundary.
    pub(crate) fn boundaries_from(&self, summary: &Tensor) -> Result<Option<Vec<f64>>> {
        let (bins, shape) = (self.num_bins.unwrap_or(0), summary.shape());
        ensure!(bins > 0, "a summary needs a positive num_bins");
        let &[2, count] = shape.dims()? else { bail!("the summary must have two rows, not shape {shape}") };
        let summary = tf::cast(summary, DType::Float32)?.to_vec::<f32>()?;
        let (values, weights) = summary.split_at(count);
        let is_sound = summary.iter().all(|number| number.is_finite()) && weights.iter().all(|&weight| weight >= 0.0);
        let has_weight = count == 0 || weights.iter().any(|&weight| weight > 0.0);
        ensure!(is_sound && has_weight, "the summary must hold finite values with positive weights");
        let step = 1.0 / bins as f64;
        if count as f64 * step < 1.0 {
            return Ok(values.split_last().map(|(_, inner)| inner.iter().copied().map(f64::from).collect()));
        }

        let below = Vec::from_iter(weights.iter().scan(0f32, |sum, weight| {
            *sum += weight;
            Some(*sum)
        }));
        let shares = Vec::from_iter(below.iter().map(|sum| f64::from(sum / below[count - 1])));
        let boundary = |index: usize| {
            let wanted = step + index as f64 * step;
            let upper = shares.partition_point(|&share| share <= wanted);
            let Some(lower) = upper.checked_sub(1).filter(|_| upper < count) else {
                return values[upper.min(count - 1)];
            };
            let [from, to] = [lower, upper].map(|at| f64::from(values[at]));
            (from + (to - from) * (wanted - shares[lower]) / (shares[upper] - shares[lower])) as f32
        };
        // For some counts of bins, such as 49, rounding gives Keras one boundary more.
        let quantiles = (1.0 / step).ceil() as usize;
        Ok(Some((0..quantiles - 1).map(|index| boundary(index).into()).collect()))
    }
}

impl Shared<Discretization> {
    fn adapt_to(&self, batches: &dyn BatchSource) -> Result<()> {
        let (bins, epsilon) = (self.layer().num_bins.unwrap_or(0), self.layer().epsilon);
        ensure!(bins > 0, "adapt needs a positive num_bins");
        ensure!(epsilon > 0.0 && epsilon <= 1.0, "epsilon must be above 0 and at most 1, not {epsilon}");
        let mut sketch = Sketch::new();
        each_input(batches, &mut |batch| {
            let mut values = tf::cast(batch, DType::Float64)?.to_vec::<f64>()?;
            values.sort_by(f64::total_cmp);
            let step = (values.len() as f64 / (1.0 / epsilon)).max(1.0);
            sketch.extend(values.iter().skip(step as usize - 1).step_by(step as usize).map(|&value| (value, step)));
            sketch.sort_by(|a, b| a.0.total_cmp(&b.0));
            sketch = compressed(std::mem::take(&mut sketch), (1.0 / epsilon).ceil() as usize);
            Ok(())
        })?;
        let mut boundaries: Vec<_> = compressed(sketch, bins).into_iter().map(|(value, _)| value).collect();
        boundaries.pop();
        ensure!(boundaries.iter().all(|boundary| boundary.is_finite()), "the data has values that are not finite");
        self.layer_mut().bin_boundaries = Some(boundaries);
        Ok(())
    }
}

adapts! {
    Discretization "the boundaries";
}
