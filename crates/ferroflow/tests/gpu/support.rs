//! Comparing the GPU with the CPU.

use std::io::Write;

pub use fastrand::Rng;
pub use ferroflow::raw_ops::op;
pub use ferroflow::{self as tf, DType, Result, Tensor, Variable, s};

pub const GPU: &str = "/device:GPU:0";

/// Says that the test is skipped, past the harness's capture, if there is none.
pub fn has_gpu() -> bool {
    let has_one = tf::config::list_physical_devices("GPU").unwrap().iter().any(|device| device.model().is_some());
    if !has_one {
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        writeln!(std::io::stderr(), "{test} is skipped, since there is no GPU").ok();
    }
    has_one
}

pub fn on_cpu<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    tf::device("CPU", work)
}

pub fn on_gpu<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    tf::device(GPU, work)
}

/// Runs so many seeded cases.
pub fn check(cases: u64, case: impl Fn(&mut Rng) -> Result<()>) -> Result<()> {
    let run = |seed| case(&mut Rng::with_seed(seed)).map_err(|error| error.context(format_args!("seed {seed}")));
    (0..if has_gpu() { cases } else { 0 }).try_for_each(run)
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A multiple of four half the time, since shaders move those in fours.
pub fn size(rng: &mut Rng, most: usize) -> usize {
    if rng.bool() { rng.usize(1..=most) } else { 4 * rng.usize(1..=most.div_ceil(4)) }
}

pub fn shape(rng: &mut Rng, rank: usize, most: usize) -> Vec<usize> {
    (0..rank).map(|_| size(rng, most)).collect()
}

pub fn floats(rng: &mut Rng, shape: &[usize]) -> Tensor {
    Tensor::from_vec((0..shape.iter().product()).map(|_| 2.0 * rng.f32() - 1.0).collect(), shape).unwrap()
}

pub fn indices(rng: &mut Rng, shape: &[usize], below: usize) -> Tensor {
    Tensor::from_vec((0..shape.iter().product()).map(|_| rng.i32(0..below as i32)).collect(), shape).unwrap()
}

pub fn flags(rng: &mut Rng, shape: &[usize]) -> Tensor {
    Tensor::from_vec((0..shape.iter().product()).map(|_| rng.f32() < 0.7).collect(), shape).unwrap()
}

/// What stands for an absent input of a fused op.
pub fn none(dtype: DType) -> Tensor {
    tf::zeros([0], dtype).unwrap()
}

/// How far two results may be apart.
#[derive(Clone, Copy)]
pub enum Tolerance {
    /// This share of each element's own size.
    Each(f64),
    /// This share of the largest element's, for sums.
    OfLargest(f64),
}

pub const EXACT: Tolerance = Tolerance::Each(0.0);
pub const SUMS: Tolerance = Tolerance::OfLargest(2e-5);

#[track_caller]
pub fn assert_agree(what: &str, got: &Tensor, want: &Tensor, tolerance: Tolerance) {
    assert_eq!(got.spec(), want.spec(), "{what}");
    let [got, want] = [got, want].map(|tensor| on_cpu(|| tf::cast(tensor, tf::float64)?.to_vec::<f64>()).unwrap());
    let largest = want.iter().filter(|value| value.is_finite()).fold(0.0, |largest, value| value.abs().max(largest));
    for (index, (&got, &want)) in got.iter().zip(&want).enumerate() {
        let allowed = match tolerance {
            // A GPU may flush what is below the least normal float to zero.
            Tolerance::Each(share) => share * want.abs() + f64::from(f32::MIN_POSITIVE),
            Tolerance::OfLargest(share) => share * largest.max(0.1),
        };
        let agree =
            got == want || (got.is_nan() && want.is_nan()) || (want.is_finite() && (got - want).abs() <= allowed);
        assert!(agree, "{what}: element {index} is {got} on the GPU, and {want} on the CPU");
    }
}

/// Asserts that `work` gives the same on both devices, and makes no trip to the CPU.
#[track_caller]
pub fn compare<T: tf::IntoTensors>(what: &str, tolerance: Tolerance, work: impl Fn() -> Result<T>) -> Result<()> {
    let want = on_cpu(|| work()?.into_tensors())?;
    let (got, profile) = tf::profiler::profile(|| on_gpu(|| work()?.into_tensors()));
    let got = got?;
    assert_eq!(profile.trips(), [], "{what}");
    assert!(got.iter().any(|output| output.device() == GPU), "{what} did not run on the GPU");
    assert_eq!(got.len(), want.len());
    for (index, (got, want)) in got.iter().zip(&want).enumerate() {
        assert_agree(&format!("{what}, output {index} of shape {}", got.shape()), got, want, tolerance);
    }
    Ok(())
}

/// Likewise, with the gradients of the first output's weighted sum for each of `inputs`.
#[track_caller]
pub fn compare_with_gradients<T: tf::IntoTensors>(
    what: &str,
    inputs: &[Tensor],
    work: impl Fn(&[Tensor]) -> Result<T>,
) -> Result<()> {
    compare(what, SUMS, || {
        let tape = tf::GradientTape::new();
        inputs.iter().try_for_each(|input| tape.watch(input))?;
        let outputs = work(inputs)?.into_tensors()?;
        let weights = floats(&mut Rng::with_seed(0), outputs[0].shape().dims()?);
        let gradients = tape.gradient(tf::reduce_sum(&outputs[0] * weights, ())?, inputs)?;
        outputs
            .into_iter()
            .map(Ok)
            .chain(gradients.iter().map(|gradient| gradient.to_tensor()))
            .collect::<Result<Vec<_>>>()
    })
}
