//! Boxes, each of which is float32 `[top, left, bottom, right]`.

use ferroflow_core::internal::TensorOption;
use ferroflow_core::internal::ops::op_functions;
use ferroflow_core::raw_ops::{OpBuilder, op};
use ferroflow_core::{self as tf, IntoTensor, Result, Tensor, ensure, options};

op_functions! {
    /// A batch of float images with the outlines of their boxes, which are shares of the size. The boxes take the rows
    /// of `colors` in turn.
    draw_bounding_boxes(images, boxes, colors) = "DrawBoundingBoxesV2";
}

options! {
    /// The keyword arguments of non-maximum suppression. A value for `iou_threshold` converts into it.
    Suppression {
        /// The overlap with a better box above which one is dropped; 0.5 by default.
        iou_threshold: f32 = 0.5,
        /// The score that a box must exceed. By default any will do.
        score_threshold: f32 = f32::NEG_INFINITY,
        /// For [`non_max_suppression_with_scores`]: if it is positive, overlap lowers a score instead.
        soft_nms_sigma: f32 = 0.0,
        /// For [`non_max_suppression_padded`]: pads the indices with zeros to `max_output_size`.
        pad_to_max_output_size: bool = false,
        /// For [`combined_non_max_suppression`]: pads to no more than the classes can give between them.
        pad_per_class: bool = false,
        /// For [`combined_non_max_suppression`]: clips the boxes to the image, which is the default.
        clip_boxes: bool = true,
    }
    from f32 => iou_threshold
}

impl Suppression {
    fn thresholds(&self, call: OpBuilder) -> Result<OpBuilder> {
        ensure!(self.soft_nms_sigma == 0.0, "only non_max_suppression_with_scores takes soft_nms_sigma");
        Ok(call.inputs([self.iou_threshold, self.score_threshold]))
    }
}

/// The indices of the best boxes, best first, without those that overlap a better one.
#[track_caller]
pub fn non_max_suppression(
    boxes: impl IntoTensor,
    scores: impl IntoTensor,
    max_output_size: impl IntoTensor,
    options: impl Into<Suppression>,
) -> Result<Tensor> {
    options.into().thresholds(op("NonMaxSuppressionV3").input(boxes).input(scores).input(max_output_size))?.output()
}

/// As [`non_max_suppression`] for one image, followed by the number of indices that are not padding.
///
/// As in Python, a box without a positive coordinate is padding itself, and an overlap of exactly `iou_threshold` drops one.
#[track_caller]
pub fn non_max_suppression_padded(
    boxes: impl IntoTensor,
    scores: impl IntoTensor,
    max_output_size: impl IntoTensor,
    options: impl Into<Suppression>,
) -> Result<(Tensor, Tensor)> {
    let boxes = boxes.into_tensor()?;
    let mut options = options.into();
    let is_box = tf::reduce_any(boxes.greater(0), -1);
    let scores = tf::where_(is_box, scores, f32::NEG_INFINITY);
    if options.iou_threshold > 0.0 {
        options.iou_threshold = options.iou_threshold.next_down();
    }
    let call = op("NonMaxSuppressionV4").input(boxes).input(scores).input(max_output_size);
    options.thresholds(call)?.attr("pad_to_max_output_size", options.pad_to_max_output_size).unpack().map(Into::into)
}

/// As [`non_max_suppression`], followed by the chosen boxes' final scores.
#[track_caller]
pub fn non_max_suppression_with_scores(
    boxes: impl IntoTensor,
    scores: impl IntoTensor,
    max_output_size: impl IntoTensor,
    options: impl Into<Suppression>,
) -> Result<(Tensor, Tensor)> {
    let options = options.into();
    let call = op("NonMaxSuppressionV5").input(boxes).input(scores).input(max_output_size);
    let [indices, scores, _] =
        call.inputs([options.iou_threshold, options.score_threshold, options.soft_nms_sigma]).unpack()?;
    Ok((indices, scores))
}

/// As [`non_max_suppression`], from a matrix of each pair's overlap.
#[track_caller]
pub fn non_max_suppression_overlaps(
    overlaps: impl IntoTensor,
    scores: impl IntoTensor,
    max_output_size: impl IntoTensor,
    options: impl Into<Suppression>,
) -> Result<Tensor> {
    options
        .into()
        .thresholds(op("NonMaxSuppressionWithOverlaps").input(overlaps).input(scores).input(max_output_size))?
        .output()
}

/// [`non_max_suppression`] for each class of each image. It returns the best boxes of all classes, their scores, their
/// classes, and how many of them are not padding.
///
/// `boxes` has shape `[batch, boxes, 1 or classes, 4]`, and `scores` has shape `[batch, boxes, classes]`.
#[track_caller]
pub fn combined_non_max_suppression(
    boxes: impl IntoTensor,
    scores: impl IntoTensor,
    max_output_size_per_class: impl IntoTensor,
    max_total_size: impl IntoTensor,
    options: impl Into<Suppression>,
) -> Result<(Tensor, Tensor, Tensor, Tensor)> {
    let options = options.into();
    let call = op("CombinedNonMaxSuppression").input(boxes).input(scores);
    let call = options.thresholds(call.input(max_output_size_per_class).input(max_total_size))?;
    call.attr("pad_per_class", options.pad_per_class).attr("clip_boxes", options.clip_boxes).unpack().map(Into::into)
}

options! {
    /// The keyword arguments of [`sample_distorted_bounding_box`].
    DistortedBox {
        /// The share of some box that the crop must hold; 0.1 by default.
        min_object_covered: TensorOption as tensor = None,
        /// The range of the crop's width over its height; 0.75 to 1.33 by default.
        aspect_ratio_range: [f32; 2] = [0.75, 1.33],
        /// The range of the crop's share of the image; 0.05 to 1 by default.
        area_range: [f32; 2] = [0.05, 1.0],
        /// How often to try before taking the whole image; 100 by default.
        max_attempts: usize = 100,
        /// Takes the whole image as the only box if there are none, which is otherwise an error.
        use_image_if_no_bounding_boxes: bool = false,
        /// Gives the op a [stream of its own](ferroflow_core::random).
        seed: u64 as some = None,
    }
}

/// A random crop that holds enough of one of `bounding_boxes`, whose shape is `[batch, boxes, 4]`. It returns the
/// `begin` and `size` for [`slice`](ferroflow_core::slice()), and the crop as a box.
#[track_caller]
pub fn sample_distorted_bounding_box(
    image_size: impl IntoTensor,
    bounding_boxes: impl IntoTensor,
    options: impl Into<DistortedBox>,
) -> Result<(Tensor, Tensor, Tensor)> {
    let options = options.into();
    let call = tf::random::seeded("SampleDistortedBoundingBoxV2", options.seed).input(image_size).input(bounding_boxes);
    let call =
        call.input(options.min_object_covered.unwrap_or(0.1.into_operand())).attr("max_attempts", options.max_attempts);
    let call = call.attr("aspect_ratio_range", options.aspect_ratio_range).attr("area_range", options.area_range);
    call.attr("use_image_if_no_bounding_boxes", options.use_image_if_no_bounding_boxes).unpack().map(Into::into)
}
