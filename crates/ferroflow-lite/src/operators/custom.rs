//! The custom operators that TensorFlow Lite and MediaPipe come with.

use tflite::Flex;

use super::{Rule, detection, embedding, landmarks, segmentation, tensorflow};
use crate::prelude::*;

pub(super) fn find(operator: &tflite::Operator) -> Option<Rule> {
    use Rule::{Many, One};
    Some(match (&*operator.name, operator.version) {
        ("Mfcc", _) => One(mfcc),
        // An op that the program has added goes before one of the same name below.
        _ if tensorflow::is_supported(operator) => Many(tensorflow::run),
        ("TFLite_Detection_PostProcess", _) => Many(detection::post_process),
        ("NumericVerify", _) => One(verify),
        ("aeq.hadamard_rotation", _) => One(hadamard_rotation),
        ("Convolution2DTransposeBias", _) => One(segmentation::transposed_convolution),
        ("MaxPoolingWithArgmax2D", _) => Many(segmentation::pool_with_argmax),
        ("MaxUnpooling2D", _) => One(segmentation::unpool),
        ("Resampler", _) => One(landmarks::resample),
        ("NGramHash", _) => One(embedding::ngram_hashes),
        ("KmeansEmbeddingLookup", _) => One(embedding::mean_embedding),
        ("TFSentencepieceTokenizeOp", _) => Many(embedding::sentence_pieces),
        // Their first versions have other options.
        ("Landmarks2TransformMatrix", 2) => One(landmarks::crop_matrix),
        ("TransformLandmarks", 2) => One(landmarks::transform_points),
        ("TransformTensorBilinear", 2) => One(landmarks::transform_image),
        _ => return None,
    })
}

/// A custom operator's options by their names.
pub(super) struct Options<'a>(Flex<'a>);

impl<'a> Options<'a> {
    pub(super) fn of(node: &Node<'a>) -> Result<Self> {
        Ok(Self(Flex::parse(node.operator.custom_options)?))
    }

    fn get<T>(&self, name: &str, read: impl Fn(&Flex) -> Option<T>) -> Result<T> {
        self.0.get(name).and_then(read).ok_or_else(|| error!(DataLoss, "the option {name} is missing or malformed"))
    }

    pub(super) fn int(&self, name: &str) -> Result<i32> {
        self.get(name, int)
    }

    pub(super) fn int_or(&self, name: &str, default: i32) -> Result<i32> {
        if matches!(self.0.get(name), None | Some(Flex::Null)) { Ok(default) } else { self.int(name) }
    }

    pub(super) fn long_or(&self, name: &str, default: i64) -> Result<i64> {
        if matches!(self.0.get(name), None | Some(Flex::Null)) {
            Ok(default)
        } else {
            self.get(name, |value| value.int())
        }
    }

    pub(super) fn ints(&self, name: &str) -> Result<Vec<i32>> {
        self.get(name, |list| list.items()?.iter().map(int).collect())
    }

    pub(super) fn float(&self, name: &str) -> Result<f32> {
        self.get(name, |value| value.float().map(|value| value as f32))
    }
}

fn int(value: &Flex) -> Option<i32> {
    value.int()?.try_into().ok()
}

/// Unlike TensorFlow's op, it drops the fractions of its frequencies.
fn mfcc(node: &Node) -> Result<Tensor> {
    const NAMES: [&str; 4] =
        ["upper_frequency_limit", "lower_frequency_limit", "filterbank_channel_count", "dct_coefficient_count"];
    let options = Options::of(node)?;
    let call = op("Mfcc").input(node.input(0)?).input(node.scalar(1));
    NAMES.into_iter().try_fold(call, |call, name| options.int(name).map(|value| call.attr(name, value)))?.output()
}

/// The error of a quantised tensor against its float twin, in a model that was converted for debugging.
fn verify(node: &Node) -> Result<Tensor> {
    /// A tolerance of fewer steps asks only for the errors.
    const LEAST_TOLERANCE: f32 = 0.1;
    let options = Options::of(node)?;
    let errors = tf::subtract(tf::cast(node.input(0)?, DType::Float32), node.input(1)?)?;
    let tolerance = options.float("tolerance")?;
    if options.int_or("log_if_failed", 0)? != 0 && tolerance >= LEAST_TOLERANCE {
        let most = node.grid(0)?.map_or(tf::constant(0f32), |grid| tf::multiply(&grid.scale, tolerance))?;
        let holds = tf::reduce_all(tf::less_equal(tf::abs(&errors), most), ());
        let message = tf::constant("a quantised tensor is further from its float twin than the tolerance");
        tf::debugging::assert(holds, message, ())?;
    }
    Ok(errors)
}

/// The Walsh-Hadamard transform of each run of the last axis. LiteRT ignores the option `random_binary_vector`.
fn hadamard_rotation(node: &Node) -> Result<Tensor> {
    let size = Options::of(node)?.int("hadamard_size")?;
    ensure!(size > 0 && size.count_ones() == 1, "hadamard_size must be a power of two, not {size}");

    let x = node.input(0)?;
    let mut runs = tf::reshape(x, [-1, size])?;
    for level in 0..size.ilog2() {
        let halves = tf::unstack(tf::reshape(runs, [-1, 2, 1 << level]), 1)?;
        runs = tf::stack([&halves[0] + &halves[1], &halves[0] - &halves[1]], 1)?;
    }
    tf::reshape(runs / (size as f32).sqrt(), tf::shape(x, ()))
}
