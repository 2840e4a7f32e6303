//! Non-max suppression. TensorFlow Lite's differs from TensorFlow's: its outputs are always padded, an overlap of exactly
//! the threshold suppresses, and that threshold holds for soft suppression too.
//!
//! Of boxes with equal scores the first is chosen here. TensorFlow Lite leaves that order to C++'s priority queue.

use crate::prelude::*;

/// The indices of the chosen boxes, with `is_soft` their scores, and how many they are.
pub(super) fn non_max_suppression(node: &Node, is_soft: bool) -> Result<Tensors> {
    let sigma = if is_soft { node.scalar(5)? } else { tf::constant(0f32)? };
    let most = tf::reshape(node.input(2)?, [1])?;
    let zeros = |zero: Result<Tensor>| op("Fill").input(&most).input(zero).output();
    // A call on the host returns tensors like those that it is given, so the last three stand for the results.
    let given = [
        node.input(0)?.clone(),
        node.input(1)?.clone(),
        tf::stack([node.scalar(3)?, node.scalar(4)?, sigma], 0)?,
        zeros(tf::constant(0))?,
        zeros(tf::constant(0f32))?,
        tf::constant(0)?,
    ];
    let results = tf::internal::call_on_host(suppress, &given)?;
    let wanted: &[usize] = if is_soft { &[3, 4, 5] } else { &[3, 5] };
    Ok(wanted.iter().map(|&position| &results[position]).collect())
}

fn suppress(given: &[Tensor]) -> Result<Vec<Tensor>> {
    let (corners, scores) = (given[0].to_vec::<f32>()?, given[1].to_vec::<f32>()?);
    ensure!(
        given[0].shape() == [scores.len(), 4],
        "{} scores do not fit boxes of shape {}",
        scores.len(),
        given[0].shape()
    );
    let (boxes, settings) = (corners.as_chunks::<4>().0, given[2].to_vec::<f32>()?);
    let (overlap_threshold, score_threshold, sigma) = (settings[0], settings[1], settings[2]);
    let (mut indices, mut kept_scores) = (given[3].to_vec::<i32>()?, given[4].to_vec::<f32>()?);

    let mut candidates = Vec::from_iter(scores.into_iter().enumerate().filter(|&(_, score)| score > score_threshold));
    let (most, mut count) = (indices.len().min(candidates.len()), 0);
    while count < most {
        let Some(&(best, best_score)) = candidates.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        (indices[count], kept_scores[count]) = (best as i32, best_score);
        count += 1;
        // The best goes by its overlap with itself. One without an area stays and is chosen again, as in TensorFlow Lite.
        candidates.retain_mut(|(candidate, score)| {
            let overlap = intersection_over_union(boxes[best], boxes[*candidate]);
            if sigma > 0. {
                *score *= (-0.5 / sigma * overlap * overlap).exp();
            }
            overlap < overlap_threshold && *score > score_threshold
        });
    }
    let results = [tf::constant(indices)?, tf::constant(kept_scores)?, tf::constant(count as i32)?];
    Ok([&given[..3], &results].concat())
}

pub(super) fn intersection_over_union(first: [f32; 4], second: [f32; 4]) -> f32 {
    let span =
        |corners: [f32; 4], axis: usize| (corners[axis].min(corners[axis + 2]), corners[axis].max(corners[axis + 2]));
    let shared_length =
        |a, b, axis| (span(a, axis).1.min(span(b, axis).1) - span(a, axis).0.max(span(b, axis).0)).max(0.);
    let shared_area = |a, b| shared_length(a, b, 0) * shared_length(a, b, 1);
    let intersection = shared_area(first, second);
    if intersection > 0. {
        intersection / (shared_area(first, first) + shared_area(second, second) - intersection)
    } else {
        0.
    }
}
