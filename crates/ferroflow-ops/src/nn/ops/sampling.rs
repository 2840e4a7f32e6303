//! Drawing the classes that a sampled loss compares with the true ones.

use std::collections::{HashMap, HashSet};

use ferroflow_core::internal::ops::{Draws, stateful};

use crate::prelude::*;

/// Distinct classes are drawn by rejection, which would not end if too few were likely.
const MOST_TRIES_FOR_EACH_SAMPLE: usize = 1 << 16;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        sampler("AllCandidateSampler").kernel(|call| {
            let classes = tf::init_scope(|| tf::range(call.int("num_sampled").into_tensor_like(DType::Int64)))?;
            let ones =
                |output| Tensor::from_vec(vec![1f32; dim::product(call.output_dims(output))], call.output_dims(output));
            Ok([classes, ones(1)?, ones(2)?])
        }),
        ranged("UniformCandidateSampler").kernel(|call| {
            let range = call.int("range_max") as f64;
            sample(call, |unit| (unit * range) as i64, |_| 1.0 / range)
        }),
        ranged("LogUniformCandidateSampler").kernel(|call| {
            let log_range = (call.int("range_max") as f64).ln_1p();
            sample(
                call,
                |unit| (unit * log_range).exp_m1() as i64,
                |class| (1.0 / (class as f64 + 1.0)).ln_1p() / log_range,
            )
        }),
        ranged("FixedUnigramCandidateSampler")
            .attrs("vocab_file: string = ''; distortion: float = 1; num_reserved_ids: int = 0")
            .attrs("num_shards: int = 1; shard: int = 0; unigrams: floats = []")
            .kernel(unigram),
        OpDef::new(
            "ComputeAccidentalHits",
            "(true_classes: int64, sampled_candidates: int64) -> (indices: int32, ids: int64, weights: float32)",
        )
        .attrs("num_true: int; seed: int = 0; seed2: int = 0")
        .shape(|args| Ok(true_dims(args).and(args.ranked::<1>(1)).map(|_| TensorShape::of_rank(1))?))
        .kernel(|call| {
            let places: HashMap<i64, i64> = call.input(1).data().iter().copied().zip(0..).collect();
            let width = call.input(0).dims()[1];
            let hit = |(at, class): (usize, &i64)| Some(((at / width) as i32, *places.get(class)?));
            let (rows, ids): (Vec<_>, Vec<_>) = call.input(0).data().iter().enumerate().filter_map(hit).unzip();
            let weights = vec![f32::MIN; rows.len()];
            Ok([rows.into_tensor()?, ids.into_tensor()?, weights.into_tensor()?])
        })
        .not_differentiable(),
    ]
}

fn true_dims(args: &Args) -> Result<[usize; 2]> {
    let [batch, width] = args.ranked(0)?;
    let count = args.int("num_true");
    ensure!(
        count > 0 && dim::agree(width, count as usize),
        "true_classes has {width} columns, but num_true is {count}"
    );
    Ok([batch, count as usize])
}

fn sampler(name: &'static str) -> OpDef {
    const SIGNATURE: &str = "(true_classes: int64)
        -> (sampled_candidates: int64, true_expected_count: float32, sampled_expected_count: float32)";
    stateful(name, SIGNATURE).attrs("num_true: int; num_sampled: int; unique: bool").shape(|args| {
        let count = args.int("num_sampled");
        ensure!(count > 0, "num_sampled must be positive, not {count}");
        Ok(vec![[count].into(), true_dims(args)?.into(), [count].into()])
    })
}

fn ranged(name: &'static str) -> OpDef {
    sampler(name).attrs("range_max: int")
}

fn unigram(call: &mut Call) -> Result<[Tensor; 3]> {
    if !call.raw_text("vocab_file").is_empty() || call.int("num_shards") != 1 {
        return Err(error!(Unimplemented, "vocab_file and num_shards are not supported; give the counts as unigrams"));
    }
    let reserved = call.int("num_reserved_ids");
    let weights: Vec<f64> =
        call.float_list("unigrams").iter().map(|count| count.powf(call.float("distortion")).into()).collect();
    let is_whole = reserved >= 0 && call.int("range_max").checked_sub(reserved) == Some(weights.len() as i64);
    ensure!(is_whole && !weights.is_empty(), "range_max must count the reserved ids and the unigrams");
    let mut total = 0.0;
    let mut bounds = Vec::new();
    for weight in &weights {
        total += weight;
        bounds.push(total);
    }
    let class = |unit: f64| reserved + bounds.partition_point(|&bound| bound <= unit * total) as i64;
    sample(call, class, |class| weights.get((class - reserved) as usize).map_or(0.0, |weight| weight / total))
}

/// `class_at` is the inverse of the distribution function.
fn sample(call: &Call, class_at: impl Fn(f64) -> i64, probability: impl Fn(i64) -> f64) -> Result<[Tensor; 3]> {
    let range = call.int("range_max");
    let is_unique = call.flag("unique");
    ensure!(range > 0 && (!is_unique || call.int("num_sampled") <= range), "range_max {range} is too small");
    let true_classes = call.input(0).data::<i64>();
    ensure!(true_classes.iter().all(|class| (0..range).contains(class)), "a true class is not in [0, {range})");
    let mut sampled = call.allocate(0)?;
    let count = sampled.count();
    let mut draws = Draws::of(call);
    let mut seen = HashSet::new();
    let mut tries = 0;
    for slot in sampled.data_mut::<i64>() {
        let candidates = std::iter::repeat_with(|| class_at(draws.uniform()).min(range - 1));
        let mut counted = candidates.take(MOST_TRIES_FOR_EACH_SAMPLE.max(64 * count)).inspect(|_| tries += 1);
        let fresh = counted.find(|&class| !is_unique || seen.insert(class));
        *slot = fresh.ok_or_else(|| error!(InvalidArgument, "too few classes are likely enough to draw {count}"))?;
    }
    let expected = |&class: &i64| match tries == count {
        true => (probability(class) * count as f64) as f32,
        false => -(tries as f64 * (-probability(class)).ln_1p()).exp_m1() as f32,
    };
    let counts = |classes: &Tensor| Tensor::from_vec(classes.data().iter().map(expected).collect(), classes.dims());
    Ok([sampled.clone(), counts(call.input(0))?, counts(&sampled)?])
}
