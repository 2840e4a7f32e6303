//! Non-maximum suppression: keeping the best of the boxes that overlap.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ferroflow_core::internal::Op;
use ferroflow_core::internal::ops::Arg;

use super::number;
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    const TYPES: &str = "T in float16 | float32 = float32";
    const THRESHOLD: &str = "T_threshold in float16 | float32 = float32";
    const PAD: &str = "pad_to_max_output_size: bool = false";
    let ops = [
        single(
            "NonMaxSuppression",
            "(boxes: float32, scores: float32, max_output_size: int32) -> (selected_indices: int32)",
        )
        .attrs("iou_threshold: float = 0.5"),
        single(
            "NonMaxSuppressionV2",
            "(boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold) -> (selected_indices: int32)",
        )
        .attrs(TYPES)
        .attrs(THRESHOLD),
        single(
            "NonMaxSuppressionV3",
            "(boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold, score_threshold: T_threshold)
                -> (selected_indices: int32)",
        )
        .attrs(TYPES)
        .attrs(THRESHOLD),
        single(
            "NonMaxSuppressionV4",
            "(boxes: T, scores: T, max_output_size: int32, iou_threshold: T_threshold, score_threshold: T_threshold)
                -> (selected_indices: int32, valid_outputs: int32)",
        )
        .attrs(TYPES)
        .attrs(THRESHOLD)
        .attrs(PAD),
        single(
            "NonMaxSuppressionV5",
            "(boxes: T, scores: T, max_output_size: int32, iou_threshold: T, score_threshold: T, soft_nms_sigma: T)
                -> (selected_indices: int32, selected_scores: T, valid_outputs: int32)",
        )
        .attrs(TYPES)
        .attrs(PAD),
        single(
            WITH_OVERLAPS,
            "(overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32,
                score_threshold: float32) -> (selected_indices: int32)",
        ),
        OpDef::new(
            "CombinedNonMaxSuppression",
            "(boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32,
                iou_threshold: float32, score_threshold: float32)
                -> (nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32)",
        )
        .attrs("pad_per_class: bool = false; clip_boxes: bool = true")
        .shape(|args| {
            let ([images, boxes, sets, corners], [batch, count, classes]) = (args.ranked(0)?, args.ranked(1)?);
            let fits = dim::merge_all(&[images, boxes, corners], &[batch, count, 4]).is_some()
                && (sets == 1 || dim::agree(sets, classes));
            ensure!(
                fits,
                "boxes must have shape (batch, boxes, 1 or classes, 4) for scores of shape (batch, boxes, classes)"
            );
            let total = args.size(3)?;
            let of_classes = dim::mul(args.size(2)?, classes);
            let padded = dim::known(total.max(of_classes)).map_or(dim::UNKNOWN, |_| total.min(of_classes));
            let len = if args.flag("pad_per_class") { padded } else { total };
            Ok(vec![[batch, len, 4].into(), [batch, len].into(), [batch, len].into(), [batch].into()])
        })
        .kernel(combined),
    ];
    ops.map(OpDef::not_differentiable).into()
}

const WITH_OVERLAPS: &str = "NonMaxSuppressionWithOverlaps";

/// The share of two boxes' union that is their intersection. A box is any two opposite corners.
fn iou(a: &[f32], b: &[f32]) -> f32 {
    let span =
        |corners: &[f32], axis: usize| (corners[axis].min(corners[axis + 2]), corners[axis].max(corners[axis + 2]));
    let area = |corners: &[f32]| ((corners[2] - corners[0]) * (corners[3] - corners[1])).abs();
    let [height, width] =
        [0, 1].map(|axis| (span(a, axis).1.min(span(b, axis).1) - span(a, axis).0.max(span(b, axis).0)).max(0.0));
    if area(a) > 0.0 && area(b) > 0.0 { height * width / (area(a) + area(b) - height * width) } else { 0.0 }
}

struct Rule {
    most: usize,
    overlap: f32,
    score: f32,
    /// If it is positive, overlap lowers a score rather than dropping the box (Bodla and others, 2017).
    sigma: f32,
}

impl Rule {
    /// The chosen boxes with their final scores, best first.
    fn select(&self, scores: impl Iterator<Item = f32>, overlap: &dyn Fn(usize, usize) -> f32) -> Vec<(usize, f32)> {
        // The bits of a score, changed so that they sort as it does.
        let rank = |score: f32| {
            let bits = (score + 0.0).to_bits().cast_signed();
            bits ^ (bits >> 31 & i32::MAX)
        };
        // Last comes the number of chosen boxes that the score already allows for.
        let entry = |index, score: f32, compared: usize| (rank(score), Reverse(index), score.to_bits(), compared);
        let candidates = scores.enumerate().filter(|&(_, score)| score > self.score);
        let mut queue: BinaryHeap<_> = candidates.map(|(index, score)| entry(index, score, 0)).collect();
        let mut chosen: Vec<(usize, f32)> = Vec::new();
        while chosen.len() < self.most
            && let Some((_, Reverse(index), bits, compared)) = queue.pop()
        {
            let before = f32::from_bits(bits);
            let mut overlaps = chosen[compared..].iter().rev().map(|&(other, _)| overlap(index, other));
            if self.sigma == 0.0 && overlaps.any(|overlap| overlap > self.overlap) {
                continue;
            }
            let score = overlaps.fold(before, |score, overlap| score * (-0.5 / self.sigma * overlap * overlap).exp());
            if score == before {
                chosen.push((index, score));
            } else if score > self.score {
                queue.push(entry(index, score, chosen.len()));
            }
        }
        chosen
    }
}

/// The versions differ in how many of the rule's numbers are inputs, and in which outputs they have.
fn single(name: &'static str, signature: &'static str) -> OpDef {
    let is_padded = |op: &Op| op.attr("pad_to_max_output_size").is_some() && op.flag("pad_to_max_output_size");
    OpDef::new(name, signature)
        .shape(move |args| {
            let [count] = args.ranked(1)?;
            let most = args.size(2)?;
            args.input(0).shape().merge_with(&[count, if name == WITH_OVERLAPS { count } else { 4 }].into())?;
            let list = TensorShape::from([if is_padded(args) { most } else { dim::UNKNOWN }]);
            let shape = |output: &Arg| {
                if output.name == "valid_outputs" { TensorShape::scalar() } else { list.clone() }
            };
            Ok(args.schema().outputs.iter().map(shape).collect::<Vec<_>>())
        })
        .composed(move |call| {
            let given = |input, default| if input < call.inputs.len() { number(call, input) } else { Ok(default) };
            let overlap = given(3, call.attr("iou_threshold").map_or(0.0, |_| call.float("iou_threshold")))?;
            let rule = Rule {
                most: call.args().size(2)?,
                overlap,
                score: given(4, f32::NEG_INFINITY)?,
                sigma: given(5, 0.0)?,
            };
            ensure!(name == WITH_OVERLAPS || (0.0..=1.0).contains(&overlap), "iou_threshold must be from 0 to 1");
            ensure!(rule.sigma >= 0.0, "soft_nms_sigma must not be negative");
            let (table, scores) = (call.input(0).data::<f32>(), call.input(1).data::<f32>());
            let overlap = |a: usize, b: usize| {
                if name == WITH_OVERLAPS { table[a * scores.len() + b] } else { iou(&table[4 * a..], &table[4 * b..]) }
            };
            let (indices, scores): (Vec<usize>, Vec<f32>) =
                rule.select(scores.iter().copied(), &overlap).into_iter().unzip();
            let padding = [[0, if is_padded(call) { rule.most - indices.len() } else { 0 }]];
            let output = |output: &Arg| match output.name {
                "selected_indices" => tf::pad(tf::cast(&indices, DType::Int32), padding, ()),
                "selected_scores" => tf::pad(&scores, padding, ()),
                _ => indices.len().into_tensor_like(DType::Int32),
            };
            call.schema().outputs.iter().map(output).collect::<Result<Outputs>>()
        })
}

fn combined(call: &mut Call) -> Result<[Tensor; 4]> {
    let [batch, count, classes] = call.args().ranked(1)?;
    let sets = call.input(0).dims()[2];
    let len = call.output_dims(1)[1];
    let rule = Rule { most: call.args().size(2)?, overlap: number(call, 4)?, score: number(call, 5)?, sigma: 0.0 };
    ensure!((0.0..=1.0).contains(&rule.overlap), "iou_threshold must be from 0 to 1");
    let (boxes, scores) = (call.input(0).data::<f32>().as_chunks::<4>().0, call.input(1).data::<f32>());
    let [mut out_boxes, mut out_scores, mut out_classes, mut valid] =
        [call.zeros(0)?, call.zeros(1)?, call.zeros(2)?, call.zeros(3)?];
    for image in 0..batch {
        let corners = |index: usize, class: usize| boxes[(image * count + index) * sets + class % sets];
        let mut found = Vec::new();
        for class in 0..if count == 0 { 0 } else { classes } {
            let scores = (0..count).map(|index| scores[(image * count + index) * classes + class]);
            let chosen = rule.select(scores, &|a, b| iou(&corners(a, class), &corners(b, class)));
            found.extend(chosen.into_iter().map(|(index, score)| (score, class, corners(index, class))));
        }
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        found.truncate(len);
        valid.data_mut()[image] = found.len() as i32;
        for (place, (score, class, corners)) in (image * len..).zip(found) {
            let corners = if call.flag("clip_boxes") { corners.map(|at| at.clamp(0.0, 1.0)) } else { corners };
            out_boxes.data_mut::<f32>()[4 * place..][..4].copy_from_slice(&corners);
            (out_scores.data_mut()[place], out_classes.data_mut()[place]) = (score, class as f32);
        }
    }
    Ok([out_boxes, out_scores, out_classes, valid])
}
