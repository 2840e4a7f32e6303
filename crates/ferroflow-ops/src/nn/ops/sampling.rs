//! Drawing the classes that a sampled loss compares with the true ones.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ferroflow_core::internal::ops::{Draws, stateful};
use parking_lot::Mutex;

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
            .keeps_state()
            .kernel(fixed_unigram),
        ranged("LearnedUnigramCandidateSampler").keeps_state().kernel(learned_unigram),
        ranged("ThreadUnsafeUnigramCandidateSampler").keeps_state().kernel(learned_unigram),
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

/// What a node keeps between its runs.
fn kept<'a, T: Send + Sync + 'static>(call: &'a Call, make: impl FnOnce() -> Result<T>) -> Result<&'a T> {
    let state = call.kept(|| Ok(Tensor::from_object(DType::Resource, Arc::new(make()?))))?;
    state.object().ok_or_else(|| error!(Internal, "the sampler has the state of another op"))
}

fn running_sums(weights: impl Iterator<Item = f64>) -> Vec<f64> {
    let add = |sum: &mut f64, weight| {
        *sum += weight;
        Some(*sum)
    };
    weights.scan(0.0, add).collect()
}

/// The classes of one shard, numbered from zero.
struct Unigrams {
    /// How many come first, and are never drawn.
    reserved: i64,
    weights: Vec<f64>,
    bounds: Vec<f64>,
}

impl Unigrams {
    fn of(call: &Call) -> Result<Self> {
        let counts = match (call.raw_text("vocab_file"), call.float_list("unigrams")) {
            ([], counts @ [_, ..]) => counts.to_vec(),
            (path @ [_, ..], []) => counts_in_file(path)?,
            _ => bail!("give either vocab_file or unigrams"),
        };
        let [shards, shard, all_reserved] = ["num_shards", "shard", "num_reserved_ids"].map(|name| call.int(name));
        ensure!((0..shards).contains(&shard), "shard {shard} is not one of {shards} shards");
        ensure!(i32::try_from(all_reserved).is_ok_and(|count| count >= 0), "num_reserved_ids is out of range");
        let reserved = all_reserved / shards + i64::from(all_reserved % shards > shard);
        // TensorFlow numbers the counts on from this shard's reserved ids, and not from those of all shards.
        let own = (reserved..).zip(counts).filter(|(id, _)| id % shards == shard);
        let weights = Vec::from_iter(own.map(|(_, count)| f64::from(count.powf(call.float("distortion")))));
        let is_whole = !weights.is_empty() && call.int("range_max") == reserved + weights.len() as i64;
        ensure!(is_whole, "range_max must count the {reserved} reserved ids and the {} unigrams", weights.len());
        Ok(Self { reserved, bounds: running_sums(weights.iter().copied()), weights })
    }
}

/// Each line that is not empty ends in a count, after any commas.
fn counts_in_file(path: &[u8]) -> Result<Vec<f32>> {
    let Ok(path) = str::from_utf8(path) else { bail!("vocab_file is not UTF-8") };
    let bytes = std::fs::read(path).map_err(|cause| tf::Error::from(cause).context(path))?;
    let count = |(number, line): (usize, &str)| {
        let field = line.rsplit(',').next().unwrap_or(line);
        field.trim().parse().map_err(|_| error!(InvalidArgument, "line {number} of {path} does not end in a count"))
    };
    (1..).zip(String::from_utf8_lossy(&bytes).lines()).filter(|(_, line)| !line.is_empty()).map(count).collect()
}

fn fixed_unigram(call: &mut Call) -> Result<[Tensor; 3]> {
    let Unigrams { reserved, weights, bounds } = kept(call, || Unigrams::of(call))?;
    let total = bounds[bounds.len() - 1];
    let class = |unit: f64| reserved + bounds.partition_point(|&bound| bound <= unit * total) as i64;
    sample(call, class, |class| weights.get((class - reserved) as usize).map_or(0.0, |weight| weight / total))
}

/// Each class starts with a weight of one, and gains one whenever it has been a true class. Only the gains are stored.
fn learned_unigram(call: &mut Call) -> Result<[Tensor; 3]> {
    let mut gains = kept(call, || Ok(Mutex::new(BTreeMap::<i64, f64>::new())))?.lock();
    let classes = Vec::from_iter(gains.keys().copied());
    let bounds = running_sums(gains.values().copied());
    let gained = bounds.last().copied().unwrap_or(0.0);
    let total = gained + call.int("range_max") as f64;
    let class = |unit: f64| {
        let among_gains = classes.get(bounds.partition_point(|&bound| bound <= unit * total));
        among_gains.copied().unwrap_or((unit * total - gained) as i64)
    };
    let outputs = sample(call, class, |class| (1.0 + gains.get(&class).unwrap_or(&0.0)) / total)?;
    for &class in call.input(0).data::<i64>() {
        *gains.entry(class).or_default() += 1.0;
    }
    Ok(outputs)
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
