//! Cross-entropies, and connectionist temporal classification.

use ferroflow_ops::nn as ctc;

use super::prelude::*;
use crate::losses::{self, Loss};

definitions! { |a|
    in Some("nn") => {
        BinaryCrossentropy "target output | from_logits" binary(a);
        CategoricalCrossentropy "target output | from_logits axis" {
            let loss = losses::CategoricalCrossentropy::new().from_logits(a.or("from_logits", false)?);
            per_sample(a, &loss.axis(a.or("axis", -1)?))
        };
        SparseCategoricalCrossentropy "target output | from_logits axis" {
            let loss = losses::SparseCategoricalCrossentropy::new().from_logits(a.or("from_logits", false)?);
            per_sample(a, &loss.axis(a.or("axis", -1)?))
        };
        PSNR "x1 x2 | max_val" a.float_pair(|x, y| peak_signal_to_noise(x, y, a.get("max_val")?));
        CTCLoss "target output target_length output_length | mask_index" ctc_loss(a);
        CTCDecode "inputs sequence_lengths | strategy beam_width top_paths merge_repeated mask_index" ctc_decode(a);
    }
}

fn per_sample(a: &Arguments, loss: &dyn Loss) -> Result<Tensor> {
    let output = a.tensor("output")?;
    loss.per_sample(&a.like("target", &output)?, &output)
}

fn binary(a: &Arguments) -> Result<Tensor> {
    let output = a.tensor("output")?;
    Ok(losses::binary_crossentropy(&a.like("target", &output)?, &output, a.or("from_logits", false)?, 0.)?.0)
}

fn peak_signal_to_noise(x: &Tensor, y: &Tensor, peak: f64) -> Result<Tensor> {
    let noise = tf::reduce_mean(math::squared_difference(x, y), ())?;
    (20. * peak.log10() - math::log(noise)? * (10. / std::f64::consts::LN_10)).eval()
}

fn ctc_loss(a: &Arguments) -> Result<Tensor> {
    let [labels, label_lengths, lengths] =
        ["target", "target_length", "output_length"].map(|name| a.cast(name, DType::Int32));
    let options = ctc::CtcLoss::new().logits_time_major(false).blank_index(a.or("mask_index", 0)?);
    ctc::ctc_loss(labels, a.cast("output", DType::Float32), label_lengths, lengths, options)
}

/// The labels of the best paths as `[paths, batch, steps]`, filled up with -1, and their scores.
fn ctc_decode(a: &Arguments) -> Result<Tensors> {
    let logits = tf::transpose(tf::cast(a.x(), DType::Float32), [1, 0, 2])?;
    let lengths = a.cast("sequence_lengths", DType::Int32)?;
    let blank = a.or("mask_index", 0i64)?.rem_euclid(logits.shape().dim(-1)?.max(1) as i64);
    let shape = tf::cast(tf::stack(sizes_of(&logits, [1, 0])?, 0), DType::Int64)?;
    let dense = |path: &ferroflow_ops::SparseTensor| {
        tf::cast(tf::scatter_nd(path.indices(), path.values() + 1, &shape)? - 1, DType::Int32)
    };
    match a.text("strategy", "greedy")?.as_str() {
        "greedy" => {
            let options = ctc::CtcDecode::new().merge_repeated(a.or("merge_repeated", true)?).blank_index(blank);
            let (path, scores) = ctc::ctc_greedy_decoder(logits, lengths, options)?;
            (tf::expand_dims(dense(&path), 0), scores).into_tensors()
        }
        "beam_search" => {
            // The search takes the last class for the blank.
            let classes =
                [part(&logits, 2, ..blank), part(&logits, 2, blank + 1..), part(&logits, 2, blank..blank + 1)];
            let options = ctc::BeamSearch::new().beam_width(a.or("beam_width", 100)?).top_paths(a.or("top_paths", 1)?);
            let (paths, scores) = ctc::ctc_beam_search_decoder(tf::concat(classes, 2), lengths, options)?;
            let labels = tf::stack(paths.iter().map(dense), 0)?;
            (&labels + tf::cast(labels.greater_equal(blank), DType::Int32), scores).into_tensors()
        }
        other => bail!("strategy must be greedy or beam_search, not {other:?}"),
    }
}
