//! Random numbers. An operator with a seed draws the very numbers that it does in TensorFlow Lite.

use ferroflow_kernels::random::Philox;
use tf::Variable;
use tf::internal::ops::{Call, OpDef};

use crate::import::Resource;
use crate::prelude::*;

/// The names of a distribution's op with a seed as its input, and of the one without.
type Distribution = [&'static str; 2];

pub(super) const UNIFORM: Distribution = ["StatelessRandomUniformV2", "RandomUniform"];
pub(super) const NORMAL: Distribution = ["StatelessRandomNormalV2", "RandomStandardNormal"];

/// Draws a tensor of `shape`, and moves the operator's stream on by `blocks` of four words.
fn draw(node: &Node, [seeded, unseeded]: Distribution, shape: &Tensor, dtype: DType, blocks: Tensor) -> Result<Tensor> {
    const PHILOX: i32 = 1;
    let seed = node.operator.options.get(0, 0i64)?;
    let second_seed = node.operator.options.get(1, 0i64)?;
    if seed == 0 && second_seed == 0 {
        return op(unseeded).input(shape).attr("dtype", dtype).output();
    }
    let start = || {
        let position = Variable::with_options(tf::constant(0i64), tf::VariableOptions::new().trainable(false))?;
        Ok(position.handle().clone())
    };
    let position = Variable::from_handle(&node.loaded.resource(Resource::Draws(node.place), start)?);
    let position = position.ok_or_else(|| error!(Internal, "a stream's position is not a variable"))?;
    let counter = tf::bitcast(tf::stack([position.read_value(), tf::constant(second_seed)], 0), DType::UInt64)?;
    position.assign_add(blocks)?;
    op(seeded)
        .input(shape)
        .input(tf::constant([seed as u64]))
        .input(counter)
        .input(PHILOX)
        .attr("dtype", dtype)
        .output()
}

fn quarters(count: impl IntoTensor) -> Result<Tensor> {
    math::floordiv(tf::add(tf::cast(count, DType::Int64), 3), 4)
}

pub(super) fn floats(node: &Node, distribution: Distribution) -> Result<Tensor> {
    let shape = node.input(0)?;
    draw(node, distribution, shape, DType::Float32, quarters(tf::reduce_prod(shape, 0))?)
}

pub(super) fn multinomial(node: &Node) -> Result<Tensor> {
    /// What TensorFlow Lite sets aside for four samples, which is far more than they use.
    const BLOCKS: i64 = 2048;
    let logits = tf::cast(node.input(0)?, DType::Float64)?;
    let rows = tf::shape(&logits, ())?.slice(s![0])?;
    let samples = node.scalar(1)?;
    let blocks = (tf::cast(&rows, DType::Int64)? * quarters(&samples)? * BLOCKS).eval()?;
    let draws = draw(node, UNIFORM, &tf::stack([rows, samples], 0)?, DType::Float64, blocks)?;

    let logits = tf::where_(math::is_finite(&logits), &logits, f64::NEG_INFINITY)?;
    let bounds = tf::cumsum(nn::softmax(logits, ()), 1)?;
    let targets = tf::multiply(draws, bounds.slice(s![.., -1..]));
    op("UpperBound").input(bounds).input(targets).attr("out_type", node.output_dtype(0)?).output()
}

/// The next state, and random bits.
pub(super) fn bits(node: &Node) -> Result<Tensors> {
    const THREEFRY: i8 = 2;
    let algorithm = node.case(0)?;
    ensure!((0..=THREEFRY).contains(&algorithm), "there is no algorithm {algorithm}");
    let call = node.call("LiteRandomBits")?.attr("shape", tf::TensorShape::from(node.output(1)?.shape));
    call.attr("dtype", node.output_dtype(1)?).attr("threefry", algorithm == THREEFRY).outputs()
}

pub(super) fn definition() -> OpDef {
    OpDef::new("LiteRandomBits", "(state: uint64) -> (next_state: uint64, bits: dtype)")
        .attrs("shape: shape; dtype in int32 | int64 | uint32 | uint64; threefry: bool")
        .shape(|args| {
            let [len] = args.ranked(0)?;
            ensure!(len == 2 || len == 3 && !args.flag("threefry"), "the state cannot have {len} numbers");
            Ok(vec![args.input(0).shape().clone(), args.shape_attr("shape").dims()?.into()])
        })
        .kernel(generate)
}

/// The state is a key and a counter.
fn generate(call: &mut Call) -> Result<[Tensor; 2]> {
    let mut state = call.input(0).to_vec::<u64>()?;
    let (key, counter) = (state[0], state[1]);
    let mut bits = call.allocate(1)?;
    let mut words = vec![0; bits.bytes().len() / 4];
    let block_len = if call.flag("threefry") { 2 } else { 4 };
    if call.flag("threefry") {
        for (index, block) in words.chunks_mut(block_len).enumerate() {
            block.copy_from_slice(&threefry(key, counter.wrapping_add(index as u64))[..block.len()]);
        }
    } else {
        let upper = state.get(2).copied().unwrap_or(key);
        Philox { key, counter: u128::from(upper) << 64 | u128::from(counter) }.fill(&mut words);
    }
    state[1] = counter.wrapping_add(words.len().div_ceil(block_len) as u64);
    bits.bytes_mut().as_chunks_mut().0.iter_mut().zip(words).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
    Ok([tf::constant(state)?, bits])
}

/// Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011).
fn threefry(key: u64, counter: u64) -> [u32; 2] {
    const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
    const PARITY: u32 = 0x1BD1_1BDA;
    let halves = |number: u64| [number as u32, (number >> 32) as u32];
    let [low, high] = halves(key);
    let keys = [low, high, low ^ high ^ PARITY];
    let keyed = |[a, b]: [u32; 2], turn: usize| {
        [a.wrapping_add(keys[turn % 3]), b.wrapping_add(keys[(turn + 1) % 3]).wrapping_add(turn as u32)]
    };
    (0..20).fold(keyed(halves(counter), 0), |[a, b], round| {
        let sum = a.wrapping_add(b);
        let mixed = [sum, sum ^ b.rotate_left(ROTATIONS[round % 8])];
        if round % 4 == 3 { keyed(mixed, round / 4 + 1) } else { mixed }
    })
}
