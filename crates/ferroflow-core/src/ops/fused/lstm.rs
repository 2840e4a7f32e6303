//! An LSTM with the usual activations, over a whole sequence whose steps come first.
//!
//! `gates` is the inputs' share of the gates. The states that come out have one step more, and start with the given ones.
//! Where `mask` is false a sample keeps its states; an empty mask is true everywhere. The gradients of the states may have
//! fewer steps, which are the last ones.

use ferroflow_kernels::lstm::Lstm;

use super::through_expansion;
use crate::control::sweep;
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new(
            "FusedLSTM",
            "(gates: float32, recurrent: float32, mask: bool, h0: float32, c0: float32) -> (h: float32, c: float32, activations: float32)",
        )
        .shape(|args| {
            let [steps, batch, units] = sizes(args)?;
            let batch = args.same_shape([3, 4])?.merge_with(&[batch, units].into())?.raw()[0];
            let states = TensorShape::from([dim::add(steps, 1), batch, units]);
            Ok(vec![states.clone(), states, [steps, batch, dim::mul(units, 4)].into()])
        })
        .kernel(|call| {
            let (mut h, mut c, mut gates) = (call.allocate(0)?, call.allocate(1)?, call.inputs[0].take());
            gates.unshare()?;
            for (states, first) in [(&mut h, call.input(3)), (&mut c, call.input(4))] {
                states.bytes_mut()[..first.bytes().len()].copy_from_slice(first.bytes());
            }
            sequence(call, gates.dims()).forward(gates.data_mut(), h.data_mut(), c.data_mut());
            Ok([h, c, gates])
        })
        .gradients(backward)
        .expands_to(|_, inputs| expanded(inputs)),
        OpDef::new(
            "FusedLSTMGrad",
            "(activations: float32, recurrent: float32, mask: bool, c: float32, dh: float32, dc: float32) -> (dgates: float32, dh0: float32, dc0: float32)",
        )
        .shape(|args| {
            let [steps, batch, units] = sizes(args)?;
            let states = args.input(3).shape().merge_with(&[dim::add(steps, 1), batch, units].into())?;
for [given, samples, width] in [args.ranked(4)?, args.ranked(5)?] {
    states.merge_with(&[dim::UNKNOWN, samples, width].into())?;
    ensure!(given == dim::UNKNOWN || given <= states.raw()[0], "a gradient has more steps than the states");
}
            Ok(vec![args.input(0).shape().clone(), [batch, units].into(), [batch, units].into()])
        })
        .kernel(|call| {
            let (mut gates, mut dh0, mut dc0) = (call.inputs[0].take(), call.allocate(1)?, call.allocate(2)?);
            gates.unshare()?;
            let upstream = [call.input(4).data(), call.input(5).data()];
            sequence(call, gates.dims()).backward(gates.data_mut(), call.input(3).data(), upstream, dh0.data_mut(), dc0.data_mut());
            Ok([gates, dh0, dc0])
        })
        .gradients(through_expansion)
        .expands_to(|_, inputs| expanded_gradient(inputs)),
    ]
}

/// The steps, samples and units that the first three inputs agree on.
fn sizes(args: &Args) -> Result<[usize; 3]> {
    let ([steps, batch, width], [units, gates], mask) = (args.ranked(0)?, args.ranked(1)?, args.input(2).shape());
    ensure!(
        dim::agree(width, gates) && dim::agree(gates, dim::mul(units, 4)),
        "there must be four gates to each of {units} units"
    );
    ensure!(
        mask == [0] || mask.is_compatible_with(&[steps, batch].into()),
        "the mask must have the gates' steps and samples"
    );
    Ok([steps, batch, units])
}

fn sequence<'a>(call: &'a Call, gates: &[usize]) -> Lstm<'a> {
    let mask = Some(call.input(2).bytes()).filter(|mask| !mask.is_empty());
    Lstm { steps: gates[0], batch: gates[1], units: gates[2] / 4, recurrent: call.input(1).data(), mask }
}

fn backward(forward: &Operation, upstream: &[Gradient]) -> Result<Vec<Gradient>> {
    let Ok(units) = forward.input(1).shape().dim(0).map(|units| units as i64) else {
        return through_expansion(forward, upstream);
    };
    if !upstream[2].is_none() {
        return through_expansion(forward, upstream);
    }
    let call = op("FusedLSTMGrad").input(forward.output(2)).inputs(&forward.inputs()[1..3]).input(forward.output(1));
    let no_steps = tf::stop_gradient(forward.output(1))?.slice(s![..0])?;
    let [dgates, dh0, dc0] = call.inputs(upstream[..2].iter().map(|given| given.or_zeros_like(&no_steps))).unpack()?;
    let before = tf::reshape(forward.output(0).slice(s![..-1]), [-1, units]);
    let drecurrent =
        tf::matmul(before, tf::reshape(&dgates, [-1, 4 * units]), tf::linalg::MatMul::new().transpose_a(true))?;
    Ok(vec![dgates.into(), drecurrent.into(), Gradient::NONE, dh0.into(), dc0.into()])
}

/// `live` where a row of the mask holds, and else `skipped`.
fn masked(mask: Option<&Tensor>, live: impl IntoTensor, skipped: impl IntoTensor) -> Result<Tensor> {
    match mask {
        Some(mask) => tf::where_(tf::expand_dims(mask, 1), live, skipped),
        None => live.into_tensor(),
    }
}

fn with_mask(mut sequences: Vec<Tensor>, mask: &Tensor) -> Vec<Tensor> {
    sequences.extend((mask.rank() != Some(1)).then(|| mask.clone()));
    sequences
}

fn expanded(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let advance = |states: &[Tensor], rows: &[Tensor]| {
        let [i, f, g, o]: [Tensor; 4] = tf::split(&rows[0] + states[0].matmul(&inputs[1]), 4, 1)?.unpack()?;
        let gates = [tf::sigmoid(i)?, tf::sigmoid(f)?, tf::tanh(g)?, tf::sigmoid(o)?];
        let c = (&gates[1] * &states[1] + &gates[0] * &gates[2]).eval()?;
        let next =
            vec![masked(rows.get(1), &gates[3] * tf::tanh(&c), &states[0])?, masked(rows.get(1), c, &states[1])?];
        Ok((next.clone(), [next, vec![masked(rows.get(1), tf::concat(gates, 1), &rows[0])?]].concat()))
    };
    let (_, mut stacked) = sweep(&advance, inputs[3..].to_vec(), &with_mask(inputs[..1].to_vec(), &inputs[2]))?;
    for (states, first) in stacked.iter_mut().zip(&inputs[3..]) {
        *states = tf::concat([&tf::expand_dims(first, 0)?, states], 0)?;
    }
    Ok(stacked)
}

fn expanded_gradient(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let advance = |carried: &[Tensor], rows: &[Tensor]| {
        let ([i, f, g, o], mask): ([Tensor; 4], _) = (tf::split(&rows[0], 4, 1)?.unpack()?, rows.get(5));
        let (dh, dc, squashed) =
            (tf::add(&carried[0], &rows[3])?, tf::add(&carried[1], &rows[4])?, tf::tanh(&rows[2])?);
        let total = (&dh * &o * (1 - &squashed * &squashed) + &dc).eval()?;
        let slopes = [
            &total * &g * &i * (1 - &i),
            &total * &rows[1] * &f * (1 - &f),
            &total * &i * (1 - &g * &g),
            &dh * squashed * &o * (1 - &o),
        ];
        let dgates = masked(mask, tf::concat(slopes, 1), 0)?;
        let recalled = tf::matmul(&dgates, &inputs[1], tf::linalg::MatMul::new().transpose_b(true));
        Ok((vec![masked(mask, recalled, dh)?, masked(mask, total * f, dc)?], vec![dgates]))
    };
    let all_steps = |last: &Tensor| {
        let missing = (tf::shape(&inputs[3], ())?.slice(s![0])? - tf::shape(last, ())?.slice(s![0])).eval()?;
        tf::pad(last, missing * tf::constant([[1, 0], [0, 0], [0, 0]]), ())
    };
    let (c, dh, dc) = (&inputs[3], &all_steps(&inputs[4])?, &all_steps(&inputs[5])?);
    let sequences =
        vec![inputs[0].clone(), c.slice(s![..-1])?, c.slice(s![1..])?, dh.slice(s![1..])?, dc.slice(s![1..])?];
    let backwards = with_mask(sequences, &inputs[2])
        .iter()
        .map(|sequence| tf::reverse(sequence, [0]))
        .collect::<Result<Vec<_>>>()?;
    let (first, dgates) = sweep(&advance, vec![tf::zeros_like(c.slice(s![0]))?; 2], &backwards)?;
    Ok(vec![tf::reverse(&dgates[0], [0])?, tf::add(&first[0], dh.slice(s![0]))?, tf::add(&first[1], dc.slice(s![0]))?])
}
