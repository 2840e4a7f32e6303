//! Scaled dot-product attention, with masks, grouped queries and dropout.
//!
//! `FusedAttention(query, key, value, mask, bias) -> (output, statistics)` is an [`Attention`], whose fields are its
//! attributes.
//!
//! | Tensor | Shape |
//! |---|---|
//! | `query` | `[batch, queries, heads, key_width]` |
//! | `key`, `value` | `[batch, keys, groups, key_width]`, `[batch, keys, groups, value_width]` |
//! | `mask`, `bias` | of rank 4, and broadcast to `[batch, heads, queries, keys]`; or `[0]` if there is none |
//! | `seeds` | `[batch, heads, queries]` random words: a sixth input, which is given only with `dropout` |
//! | `output` | `[batch, queries, heads, value_width]` |
//! | `statistics` | `[batch, heads, 2, queries]`: each softmax's greatest score and its sum, for the gradient's kernel |

use ferroflow_ir::attention::{Attention, dropout};
use ferroflow_kernels::attention::{Attending, Broadcast, Gradients, Sizes};

use super::{given, gradients_of_expansion, run_expansion, through_expansion};
use crate::dispatch::Op;
use crate::ops::prelude::*;

const ATTRS: &str = "T in floats; scale: float = 1; causal: bool = false; masked_score: float = -1e9;
    zeroes_masked: bool = false; dropout: float = 0";

pub(crate) const MASK: usize = 3;
pub(crate) const BIAS: usize = 4;
pub(crate) const SEEDS: usize = 5;
/// In the gradient's op, what the forward op gave and the gradient of its output come before the seeds.
pub(crate) const OUTPUT: usize = 5;
pub(crate) const STATISTICS: usize = 6;
pub(crate) const DOUTPUT: usize = 7;
pub(crate) const GRADIENT_SEEDS: usize = 8;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "FusedAttention",
            "(query: T, key: T, value: T, mask: bool, bias: T, seeds: N * int32) -> (output: T, statistics: float32)",
        )
        .attrs(ATTRS)
        .shape(|args| output_shapes(args, &args.inputs[SEEDS..]).map(Vec::from).map_err(Stop::from))
        .kernel(forward)
        .gradients(gradients)
        .expands_to(expanded),
        OpDef::new(
            "FusedAttentionGrad",
            "(query: T, key: T, value: T, mask: bool, bias: T, output: T, statistics: float32, doutput: T, seeds: N * int32)
                -> (dquery: T, dkey: T, dvalue: T)",
        )
        .attrs(ATTRS)
        .shape(|args| {
            let [output, statistics] = output_shapes(args, &args.inputs[GRADIENT_SEEDS..])?;
            args.same_shape([OUTPUT, DOUTPUT])?.merge_with(&output)?;
            args.input(STATISTICS).shape().merge_with(&statistics)?;
            Ok(Vec::from_iter(args.inputs[..3].iter().map(|operand| operand.shape().clone())))
        })
        .kernel(backward)
        .gradients(through_expansion)
        .expands_to(|op, inputs| {
            let operands = [&inputs[..OUTPUT], &inputs[GRADIENT_SEEDS..]].concat();
            gradients_of_expansion(|inputs| expanded(op, inputs), &operands, [Some(&inputs[DOUTPUT])], &[0, 1, 2])
        }),
    ]
}

pub(crate) fn settings(op: &Op) -> Attention {
    Attention {
        scale: op.float("scale"),
        causal: op.flag("causal"),
        masked_score: op.float("masked_score"),
        zeroes_masked: op.flag("zeroes_masked"),
        dropout: op.float("dropout"),
    }
}

/// Checks the first five inputs and the seeds, and gives the shapes of the output and the statistics.
fn output_shapes(args: &Args, seeds: &[Tensor]) -> Result<[TensorShape; 2]> {
    let [batch, queries, heads, key_width] = args.ranked(0)?;
    let [.., value_width] = args.ranked::<4>(2)?;
    let key = args.input(1).shape().merge_with(&[batch, dim::UNKNOWN, dim::UNKNOWN, key_width].into())?;
    let value = args.input(2).shape().merge_with(&[key.raw()[0], key.raw()[1], key.raw()[2], value_width].into())?;
    let [batch, keys, groups] = [0, 1, 2].map(|axis| value.raw()[axis]);
    ensure!(
        heads == groups || dim::exact_div(heads, groups).is_some(),
        "{groups} heads of keys cannot be shared evenly among {heads} heads of queries"
    );

    let scores = [batch, heads, queries, keys];
    for index in [MASK, BIAS].into_iter().filter(|&index| args.input(index).shape() != [0]) {
        let sizes = args.ranked::<4>(index)?;
        ensure!(
            sizes.iter().zip(scores).all(|(&size, wanted)| size == 1 || dim::agree(size, wanted)),
            "the {} of shape {} does not broadcast to the scores' {}",
            args.input_name(index),
            Show(&sizes),
            Show(&scores)
        );
    }

    let rate = args.float("dropout");
    ensure!((0.0..1.0).contains(&rate), "dropout must be at least 0 and less than 1, not {rate}");
    ensure!(seeds.len() == usize::from(rate > 0.0), "there must be one tensor of seeds with dropout, and none without");
    for seeds in seeds {
        seeds.shape().merge_with(&[batch, heads, queries].into())?;
    }
    Ok([[batch, queries, heads, value_width].into(), [batch, heads, 2, queries].into()])
}

pub(crate) fn four_sizes(x: &Tensor) -> [usize; 4] {
    [0, 1, 2, 3].map(|axis| x.dims()[axis])
}

pub(crate) fn call_sizes(query: &Tensor, value: &Tensor) -> Sizes {
    let ([batch, queries, heads, key_width], [_, keys, groups, value_width]) = (four_sizes(query), four_sizes(value));
    Sizes { batch, queries, keys, heads, groups, key_width, value_width }
}

/// The tuned kernel, if it takes the call. `seeds` is where they are among the inputs, if anywhere.
fn kernel<'a>(call: &'a Call, seeds: usize) -> Option<Attending<'a>> {
    let [query, key, value] = [0, 1, 2].map(|index| call.input(index));
    if query.dtype() != DType::Float32 || [query, key, value].iter().any(|operand| operand.count() == 0) {
        return None;
    }
    Some(Attending {
        settings: settings(call),
        sizes: call_sizes(query, value),
        query: query.data(),
        key: key.data(),
        value: value.data(),
        mask: given(call.input(MASK)).map(|mask| Broadcast::new(mask.bytes(), four_sizes(mask))),
        bias: given(call.input(BIAS)).map(|bias| Broadcast::new(bias.data(), four_sizes(bias))),
        seeds: call.inputs.get(seeds).map(|seeds| bytemuck::cast_slice(seeds.data::<i32>())),
    })
}

fn forward(call: &mut Call) -> Result<Vec<Tensor>> {
    let Some(kernel) = kernel(call, SEEDS) else { return run_expansion(call) };
    let (mut output, mut statistics) = (call.allocate(0)?, call.allocate(1)?);
    kernel.forward(output.data_mut(), statistics.data_mut());
    Ok(vec![output, statistics])
}

fn backward(call: &mut Call) -> Result<Vec<Tensor>> {
    let Some(kernel) = kernel(call, GRADIENT_SEEDS) else { return run_expansion(call) };
    let (mut dquery, mut dkey, mut dvalue) = (call.allocate(0)?, call.allocate(1)?, call.allocate(2)?);
    let [output, statistics, doutput] = [OUTPUT, STATISTICS, DOUTPUT].map(|index| call.input(index).data());
    let gradients = Gradients { query: dquery.data_mut(), key: dkey.data_mut(), value: dvalue.data_mut() };
    kernel.backward(output, statistics, doutput, gradients);
    Ok(vec![dquery, dkey, dvalue])
}

fn gradients(forward: &Operation, upstream: &[Gradient]) -> Result<Vec<Gradient>> {
    // A bias's gradient is as large as the scores, so there is no memory to save.
    if forward.needs(BIAS) && given(forward.input(BIAS)).is_some() {
        return through_expansion(forward, upstream);
    }
    let (operands, seeds) = forward.inputs().split_at(SEEDS);
    let call = op("FusedAttentionGrad").inputs(operands).inputs(forward.outputs().iter().map(tf::stop_gradient));
    let call = call.input(upstream[0].or_zeros_like(forward.output(0))).inputs(seeds).attrs_of(forward.op());
    Ok(call.run()?.into_iter().map(Gradient::from).collect())
}

fn size_of(x: &Tensor, axis: i64) -> Result<Tensor> {
    tf::shape(x, ())?.slice(s![axis])
}

/// Keys or values, with a head for each of the query's.
fn for_each_head(grouped: &Tensor, query: &Tensor) -> Result<Tensor> {
    if query.shape().get(2).is_some() && query.shape().get(2) == grouped.shape().get(2) {
        return Ok(grouped.clone());
    }
    let heads = size_of(query, 2)?;
    let groups = math::floordiv(tf::range(&heads)? * size_of(grouped, 2), heads);
    tf::gather(grouped, groups, 2)
}

/// Which keys each query sees, unless it sees all.
fn visible(inputs: &[Tensor], causal: bool) -> Result<Option<Tensor>> {
    let mask = given(&inputs[MASK]).cloned();
    if !causal {
        return Ok(mask);
    }
    let queries = tf::expand_dims(tf::range(size_of(&inputs[0], 1)?), 1);
    let is_earlier = tf::greater_equal(queries, tf::range(size_of(&inputs[1], 1)?))?;
    mask.into_iter().try_fold(is_earlier, tf::logical_and).map(Some)
}

/// Which weights dropout keeps.
fn kept(seeds: &Tensor, key: &Tensor, rate: f32) -> Result<Tensor> {
    let positions = tf::cast(tf::range(size_of(key, 1)?), DType::UInt32)?;
    let seeds = tf::expand_dims(tf::bitcast(seeds, DType::UInt32), -1)?;
    let mut hash = (seeds + positions * dropout::KEY_STEP).eval()?;
    for (shift, factor) in dropout::ROUNDS {
        let folded = tf::bitwise::bitwise_xor(&hash, tf::bitwise::right_shift(&hash, shift))?;
        hash = tf::multiply(folded, factor)?;
    }
    tf::greater_equal(hash, dropout::threshold(rate))
}

fn expanded(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let Attention { scale, causal, masked_score, zeroes_masked, dropout } = settings(op);
    let (query, key, value) = (&inputs[0], &inputs[1], &inputs[2]);
    let mut scores = tf::einsum("bkhd,bqhd->bhqk", [for_each_head(key, query)?, tf::multiply(query, scale)?])?;
    if let Some(bias) = given(&inputs[BIAS]) {
        scores = tf::add(scores, bias)?;
    }
    let visible = visible(inputs, causal)?;
    if let Some(visible) = &visible {
        scores = tf::where_(visible, scores, masked_score)?;
    }

    let mut weights = tf::nn::softmax(&scores, ())?;
    if let Some(visible) = visible.filter(|_| zeroes_masked) {
        weights = tf::where_(visible, weights, 0)?;
    }
    if let Some(seeds) = inputs.get(SEEDS) {
        weights = tf::where_(kept(seeds, key, dropout)?, weights * (1.0 / (1.0 - dropout)), 0)?;
    }
    let output = tf::einsum("bhqk,bkhv->bqhv", [weights, for_each_head(value, query)?])?;
    Ok(vec![output, statistics(&scores)?])
}

fn statistics(scores: &Tensor) -> Result<Tensor> {
    let scores = tf::cast(tf::stop_gradient(scores), DType::Float32)?;
    let greatest = tf::reduce_max(&scores, -1)?;
    let sum = tf::reduce_sum(tf::exp(scores - tf::expand_dims(&greatest, -1)), -1)?;
    tf::stack([greatest, sum], 2)
}
