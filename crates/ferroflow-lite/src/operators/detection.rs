//! `TFLite_Detection_PostProcess`, the last step of an SSD: it decodes boxes against their anchors, and keeps the best.
//!
//! The places that no detection fills hold zeros. TensorFlow Lite may leave them as it found them.

use tf::TensorShape;
use tf::internal::ops::{Args, Call, Inferred, OpDef, dim};

use super::custom::Options;
use super::suppression::intersection_over_union;
use crate::prelude::*;

/// The boxes, their classes and their scores, and how many they are.
pub(super) fn post_process(node: &Node) -> Result<Tensors> {
    let options = Options::of(node)?;
    let scales = ["y_scale", "x_scale", "h_scale", "w_scale"].map(|name| options.float(name));
    op("LiteDetections")
        .input(decode(node.input(0)?, node.input(2)?, scales.into_iter().collect::<Result<_>>()?))
        .input(node.input(1)?)
        .attr("num_classes", options.int("num_classes")?)
        .attr("max_detections", options.int("max_detections")?)
        .attr("classes_per_box", options.int("max_classes_per_detection")?)
        .attr("boxes_per_class", options.int_or("detections_per_class", 100)?)
        .attr("by_class", options.int_or("use_regular_nms", 0)? != 0)
        .attr("score_threshold", options.float("nms_score_threshold")?)
        .attr("iou_threshold", options.float("nms_iou_threshold")?)
        .outputs()
}

/// The corners of each box. An anchor is a centre and a size, and an encoding may be followed by keypoints.
fn decode(encodings: &Tensor, anchors: &Tensor, scales: Vec<f32>) -> Result<Tensor> {
    let changes = tf::split(tf::realdiv(encodings.slice(s![.., .., ..4]), scales), 2, -1)?;
    let anchors = tf::split(anchors, 2, -1)?;
    let centres = (&changes[0] * &anchors[1] + &anchors[0]).eval()?;
    let half_sizes = (tf::exp(&changes[1])? * &anchors[1] * 0.5).eval()?;
    tf::concat([&centres - &half_sizes, &centres + &half_sizes], -1)
}

pub(super) fn definition() -> OpDef {
    let signature =
        "(boxes: float32, scores: float32) -> (corners: float32, classes: float32, best: float32, count: float32)";
    OpDef::new("LiteDetections", signature)
        .attrs("num_classes: int; max_detections: int; classes_per_box: int; boxes_per_class: int; by_class: bool")
        .attrs("score_threshold: float; iou_threshold: float")
        .shape(shapes)
        .kernel(detect)
}

fn shapes(args: &Args) -> Inferred<Vec<TensorShape>> {
    for name in ["num_classes", "max_detections", "classes_per_box", "boxes_per_class"] {
        let least = i64::from(name != "boxes_per_class" || args.flag("by_class"));
        ensure!(args.int(name) >= least, "{name} must be positive, not {}", args.int(name));
    }
    let threshold = args.float("iou_threshold");
    ensure!(threshold > 0. && threshold <= 1., "nms_iou_threshold must be above 0 and at most 1, not {threshold}");

    let [_, box_count, columns] = args.ranked(1)?;
    let classes = args.int("num_classes") as usize;
    let fits = |index: usize, last: usize| args.input(index).shape().is_compatible_with(&[1, box_count, last].into());
    ensure!(fits(0, 4) && fits(1, columns), "it takes one image, with a row of scores for each box");
    let has_classes = dim::agree(columns, classes) || columns == classes + 1;
    ensure!(has_classes, "{columns} scores for a box do not fit {classes} classes and perhaps a background");

    let places = dim::mul(args.int("max_detections") as usize, args.int("classes_per_box") as usize);
    Ok(vec![[1, places, 4].into(), [1, places].into(), [1, places].into(), [1].into()])
}

#[derive(Clone, Copy)]
struct Detection {
    anchor: usize,
    class: usize,
    score: f32,
}

/// Equal scores keep their order.
fn sort_best_first(detections: &mut [Detection]) {
    detections.sort_by(|a, b| b.score.total_cmp(&a.score));
}

struct Candidates<'a> {
    boxes: &'a [[f32; 4]],
    /// For each box, its classes' scores without the background's.
    scores: Vec<&'a [f32]>,
    score_threshold: f32,
    iou_threshold: f32,
}

impl Candidates<'_> {
    fn detection(&self, anchor: usize, class: usize) -> Detection {
        Detection { anchor, class, score: self.scores[anchor][class] }
    }

    fn classes_of(&self, anchor: usize) -> impl Iterator<Item = Detection> {
        (0..self.scores[anchor].len()).map(move |class| self.detection(anchor, class))
    }

    /// The best `most` that no better one overlaps too much.
    fn suppress(&self, detections: impl Iterator<Item = Detection>, most: usize) -> Vec<Detection> {
        let mut detections = Vec::from_iter(detections.filter(|detection| detection.score >= self.score_threshold));
        sort_best_first(&mut detections);
        let mut kept: Vec<Detection> = Vec::new();
        for detection in detections {
            if kept.len() == most {
                break;
            }
            let overlap =
                |better: &Detection| intersection_over_union(self.boxes[better.anchor], self.boxes[detection.anchor]);
            if !kept.iter().any(|better| overlap(better) > self.iou_threshold) {
                kept.push(detection);
            }
        }
        kept
    }

    /// Only boxes of one class suppress each other.
    fn by_class(&self, per_class: usize, most: usize) -> Vec<Detection> {
        let mut best = Vec::new();
        for class in 0..self.scores.first().map_or(0, |scores| scores.len()) {
            let of_class = (0..self.boxes.len()).map(|anchor| self.detection(anchor, class));
            best.extend(self.suppress(of_class, per_class.min(most)));
            sort_best_first(&mut best);
            best.truncate(most);
        }
        best
    }

    /// Each box competes with the score of its best class, and is then listed with its best few.
    fn across_classes(&self, per_box: usize, most: usize) -> Vec<Vec<Detection>> {
        let better = |best: Detection, next: Detection| if next.score > best.score { next } else { best };
        let leaders = (0..self.boxes.len()).filter_map(|anchor| self.classes_of(anchor).reduce(better));
        let best_classes = |leader: Detection| {
            let mut classes = Vec::from_iter(self.classes_of(leader.anchor));
            sort_best_first(&mut classes);
            classes.truncate(per_box);
            classes
        };
        self.suppress(leaders, most).into_iter().map(best_classes).collect()
    }
}

fn detect(call: &mut Call) -> Result<[Tensor; 4]> {
    let count = |name| call.int(name) as usize;
    let columns = call.input(1).dims()[2];
    let rows = call.input(1).data::<f32>().chunks(columns);
    let candidates = Candidates {
        boxes: call.input(0).data::<f32>().as_chunks().0,
        scores: rows.map(|row| &row[columns - count("num_classes")..]).collect(),
        score_threshold: call.float("score_threshold"),
        iou_threshold: call.float("iou_threshold"),
    };
    let (groups, places_per_group) = if call.flag("by_class") {
        let detections = candidates.by_class(count("boxes_per_class"), count("max_detections"));
        (Vec::from_iter(detections.into_iter().map(|detection| vec![detection])), 1)
    } else {
        (candidates.across_classes(count("classes_per_box"), count("max_detections")), count("classes_per_box"))
    };

    let [mut corners, mut classes, mut scores] = [call.zeros(0)?, call.zeros(1)?, call.zeros(2)?];
    for (index, group) in groups.iter().enumerate() {
        for (detection, place) in group.iter().zip(index * places_per_group..) {
            corners.data_mut::<f32>().as_chunks_mut().0[place] = candidates.boxes[detection.anchor];
            classes.data_mut::<f32>()[place] = detection.class as f32;
            scores.data_mut::<f32>()[place] = detection.score;
        }
    }
    Ok([corners, classes, scores, Tensor::small(&[groups.len() as f32], &[1])])
}
