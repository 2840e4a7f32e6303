//! Random values that depend only on the inputs, and are TensorFlow's own for the same seed.

use ferroflow_kernels::random::Philox;

use super::{Distribution, distributions, multinomial, multinomial_dims};
use crate::ops::prelude::*;
use crate::ops::rows;
use crate::value::variable::VariableCell;

const PHILOX: i32 = 1;
/// Lets the device choose, which on a CPU is Philox.
const AUTO_SELECT: i32 = 3;
const SEED: &str = "Tseed in index = int64";

pub(super) fn ops() -> Vec<OpDef> {
    let floats: [(_, _, Distribution); 3] = [
        ("StatelessRandomUniform", "StatelessRandomUniformV2", distributions::uniform),
        ("StatelessRandomNormal", "StatelessRandomNormalV2", distributions::normal),
        ("StatelessTruncatedNormal", "StatelessTruncatedNormalV2", distributions::truncated_normal),
    ];
    let mut ops = vec![
        key_counter("StatelessRandomGetKeyCounter", "(seed: Tseed) -> (key: uint64, counter: uint64)"),
        key_counter("StatelessRandomGetKeyCounterAlg", "(seed: Tseed) -> (key: uint64, counter: uint64, alg: int32)"),
        OpDef::new("StatelessRandomGetAlg", "() -> (alg: int32)").shape(|_| Ok(())).kernel(|_| PHILOX.into_tensor()),
        seeded("StatelessRandomUniformInt", "(shape: T, seed: Tseed, minval: dtype, maxval: dtype) -> (output: dtype)")
            .attrs("dtype in index")
            .kernel(|call| integers(call, from_seed(call.input(1))?, 2)),
        keyed(
            "StatelessRandomUniformIntV2",
            "(shape: Tshape, key: uint64, counter: uint64, alg: int32, minval: dtype, maxval: dtype)
                -> (output: dtype)",
        )
        .attrs("dtype in index | uint32 | uint64")
        .kernel(|call| integers(call, from_key(call.inputs)?, 4)),
        keyed("StatelessRandomUniformFullIntV2", KEYED).attrs("dtype in index | uint32 | uint64 = uint64").kernel(
            |call| {
                let mut output = call.allocate(0)?;
                if output.count() > 0 {
                    from_key(call.inputs)?.fill(output.data_mut());
                }
                Ok(output)
            },
        ),
        OpDef::new("StatelessMultinomial", "(logits: T, num_samples: int32, seed: Tseed) -> (output: output_dtype)")
            .attrs("T in real; output_dtype in index = int64")
            .attrs(SEED)
            .shape(multinomial_dims)
            .kernel(|call| multinomial(call, from_seed(call.input(2))?)),
        OpDef::new("StatelessShuffle", "(value: T, key: uint64, counter: uint64, alg: int32) -> (output: T)")
            .attrs("T in data")
            .shape_of_input(0)
            .kernel(|call| {
                let Some(&count) = call.input(0).dims().first() else { return Ok(call.input(0).clone()) };
                let (draws, mut order) =
                    (distributions::words(from_key(call.inputs)?, count)?, (0..count).collect::<Vec<_>>());
                draws
                    .data::<u32>()
                    .iter()
                    .enumerate()
                    .for_each(|(at, &draw)| order.swap(at, at + draw as usize % (count - at)));
                rows::gather_along(call.input(0), 0, &order)
            }),
        OpDef::new("RngReadAndSkip", "(resource: resource, alg: int32, delta: uint64) -> (value: int64)")
            .shape(|args| Ok(args.ranked::<0>(2).map(|_| [3])?))
            .kernel(read_and_skip)
            .writes_state(),
    ];
    for (first, second, distribution) in floats {
        let draw = move |call: &Call, generator| distribution(generator, call.dtype("dtype"), call.output_dims(0));
        let defs = [
            seeded(first, "(shape: T, seed: Tseed) -> (output: dtype)")
                .kernel(move |call| draw(call, from_seed(call.input(1))?)),
            keyed(second, KEYED).kernel(move |call| draw(call, from_key(call.inputs)?)),
        ];
        ops.extend(defs.map(|def| def.attrs("dtype in floats = float32")));
    }
    ops.into_iter().map(OpDef::not_differentiable).collect()
}

const KEYED: &str = "(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> (output: dtype)";

fn seeded(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature).attrs("T in index = int32").attrs(SEED).shape(|args| args.shape_input(0))
}

fn keyed(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature).attrs("Tshape in index = int32").shape(|args| args.shape_input(0))
}

fn key_counter(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature).attrs(SEED).shape(|_| Ok(vec![[1].into(), [2].into(), TensorShape::scalar()])).kernel(
        |call| {
            let Philox { key, counter } = from_seed(call.input(0))?;
            let outputs = [[key].into_tensor(), halves(counter).into_tensor(), PHILOX.into_tensor()];
            outputs.into_iter().take(call.specs.len()).collect::<Result<Outputs>>()
        },
    )
}

fn halves(counter: u128) -> [u64; 2] {
    [counter as u64, (counter >> 64) as u64]
}

fn joined(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

/// Scrambles a seed with one round of the generator, so that seeds which are alike give streams which are not.
pub(crate) fn from_seed(seed: &Tensor) -> Result<Philox> {
    ensure!(seed.dims() == [2], "seed must have shape (2,), not {}", seed.shape());
    let (seed, mut words) = (seed.ints(), [0; 4]);
    Philox { key: 0x0246_1e29_3ec8_f720, counter: joined(seed[0].cast_unsigned(), seed[1].cast_unsigned()) }
        .fill(&mut words);
    let [key, high] = [0, 2].map(|at| u64::from(words[at + 1]) << 32 | u64::from(words[at]));
    Ok(Philox { key, counter: joined(0, high) })
}

fn check_algorithm(alg: &Tensor) -> Result<()> {
    match alg.data() {
        [PHILOX | AUTO_SELECT] => Ok(()),
        [2] => Err(error!(Unimplemented, "the ThreeFry algorithm is not supported")),
        other => bail!("alg must be one algorithm's number, not {other:?}"),
    }
}

/// The generator of an op whose inputs are a shape, a key, a counter and an algorithm.
pub(crate) fn from_key(inputs: &[Tensor]) -> Result<Philox> {
    check_algorithm(&inputs[3])?;
    let (&[key], &[low, high, ..]) = (inputs[1].data(), inputs[2].data()) else {
        bail!("key must hold one number, and counter two");
    };
    Ok(Philox { key, counter: joined(low, high) })
}

fn integers(call: &Call, generator: Philox, bounds: usize) -> Result<Tensor> {
    let [low, high] = [bounds, bounds + 1].map(|input| call.args().scalar(input).map(Option::unwrap_or_default));
    let (low, high) = (low?, high?);
    ensure!(low < high, "minval {low} must be below maxval {high}");
    distributions::integers(generator, [low, high], call.specs[0].dtype, call.output_dims(0))
}

/// Returns a generator's state, which is its counter and its key, and moves the counter past `delta` values.
fn read_and_skip(call: &mut Call) -> Result<Tensor> {
    const BLOCKS_FOR_EACH_VALUE: u64 = 256;
    check_algorithm(call.input(1))?;
    let cell = call
        .input(0)
        .object::<VariableCell>()
        .ok_or_else(|| error!(InvalidArgument, "the resource is not a variable"))?;
    let mut state = cell.write();
    ensure!(state.dtype() == DType::Int64 && state.dims() == [3], "the state must be int64 (3,), not {}", state.spec());
    let (old, skipped) = (state.data::<u64>(), call.input(2).data::<u64>()[0].wrapping_mul(BLOCKS_FOR_EACH_VALUE));
    let [low, high] = halves(joined(old[0], old[1]).wrapping_add(skipped.into()));
    let new = [low, high, old[2]].map(u64::cast_signed).into_tensor()?;
    Ok(std::mem::replace(&mut *state, new))
}
