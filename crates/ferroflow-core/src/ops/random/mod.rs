//! Random values.

mod distributions;
pub(crate) mod numpy;
mod rejection;
pub(crate) mod stages;
pub(crate) mod stateless;
pub(crate) mod streams;

use ferroflow_kernels::random::Philox;

pub use rejection::Draws;

use super::cast::cast;
use super::prelude::*;

type Distribution = fn(Philox, DType, &[usize]) -> Result<Tensor>;

pub(super) fn ops() -> Vec<OpDef> {
    [stateful_ops, rejection::ops, stateless::ops].into_iter().flat_map(|family| family()).collect()
}

fn stateful_ops() -> Vec<OpDef> {
    vec![
        floats("RandomUniform", distributions::uniform),
        floats("RandomStandardNormal", distributions::normal),
        floats("TruncatedNormal", distributions::truncated_normal),
        stateful("RandomUniformInt", "(shape: T, minval: Tout, maxval: Tout) -> (output: Tout)")
            .attrs("T in index; Tout in index")
            .shape(|args| {
                if let (Some(low), Some(high)) = (args.scalar(1)?, args.scalar(2)?) {
                    ensure!(low < high, "minval {low} must be below maxval {high}");
                }
                args.shape_input(0)
            })
            .kernel(|call| {
                let bounds = [1, 2].map(|index| call.input(index).ints()[0]);
                distributions::integers(generator(call), bounds, call.specs[0].dtype, call.output_dims(0))
            }),
        stateful("RandomShuffle", "(value: T) -> (output: T)").attrs("T in data").shape_of_input(0).composed(|call| {
            match call.input(0).dims().first() {
                Some(&rows) => tf::gather(call.input(0), distributions::permutation(generator(call), rows), ()),
                None => Ok(call.input(0).clone()),
            }
        }),
        stateful("Multinomial", "(logits: T, num_samples: int32) -> (output: output_dtype)")
            .attrs("T in real; output_dtype in index = int64")
            .shape(multinomial_dims)
            .kernel(|call| multinomial(call, generator(call))),
    ]
}

/// Dropping an unused draw would shift all later ones, so these ops count as having an effect.
pub fn stateful(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature).attrs("seed: int = 0; seed2: int = 0").writes_state().not_differentiable()
}

fn generator(call: &Call) -> Philox {
    streams::next(call.op)
}

fn floats(name: &'static str, distribution: Distribution) -> OpDef {
    stateful(name, "(shape: T) -> (output: dtype)")
        .attrs("T in index; dtype in floats")
        .shape(|args| args.shape_input(0))
        .kernel(move |call| distribution(generator(call), call.dtype("dtype"), call.output_dims(0)))
}

fn multinomial_dims(args: &Args) -> Inferred<[usize; 2]> {
    let [rows, classes] = args.ranked(0)?;
    ensure!(classes > 0, "there must be at least one class");
    Ok([rows, args.size(1)?])
}

fn multinomial(call: &Call, generator: Philox) -> Result<Tensor> {
    let (logits, dims) = (cast(call.input(0), DType::Float64)?, call.output_dims(0));
    let draws = distributions::uniform(generator, DType::Float64, dims)?;
    let mut classes = Vec::with_capacity(draws.count());
    for (logits, draws) in logits.data::<f64>().chunks(logits.dims()[1]).zip(draws.data::<f64>().chunks(dims[1].max(1)))
    {
        let finite = || logits.iter().map(|&logit| if logit.is_finite() { logit } else { f64::NEG_INFINITY });
        let greatest = finite().fold(f64::NEG_INFINITY, f64::max);
        ensure!(greatest.is_finite(), "a row has no finite logit");
        let mut total = 0.0;
        let bounds: Vec<f64> = finite()
            .map(|logit| {
                total += (logit - greatest).exp();
                total
            })
            .collect();
        classes.extend(draws.iter().map(|draw| bounds.partition_point(|&bound| bound <= draw * total) as i64));
    }
    Tensor::from_indices(classes, call.specs[0].dtype, dims)
}
