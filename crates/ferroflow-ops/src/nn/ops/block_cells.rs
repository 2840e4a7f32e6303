//! The fused recurrent cells of TensorFlow 1's `contrib.rnn`, which speech models were exported with.

use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    const CELL: &str = "(x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T)
        -> (i: T, cs: T, f: T, o: T, ci: T, co: T, h: T)";
    const SEQUENCE: &str = "(seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T)
        -> (i: T, cs: T, f: T, o: T, ci: T, co: T, h: T)";
    const FIRST_VERSION: &str = "forget_bias: float = 1; cell_clip: float = 3";
    let lstm =
        |name, signature| OpDef::new(name, signature).attrs("T in float16 | float32; use_peephole: bool = false");
    let sequence = |name| {
        lstm(name, SEQUENCE)
            .shape(|args| {
                let [steps, batch, _] = args.ranked::<0>(0).and(args.ranked(1))?;
                Ok([steps, batch, args.ranked::<2>(2)?[1]])
            })
            .composed(lstm_sequence)
    };
    vec![
        lstm("LSTMBlockCell", CELL)
            .attrs(FIRST_VERSION)
            .shape(|args| Ok([args.ranked::<2>(0)?[0], args.ranked::<2>(1)?[1]]))
            .composed(|call| lstm_step(call, call.input(0), [call.input(1), call.input(2)])),
        sequence("BlockLSTM").attrs(FIRST_VERSION),
        sequence("BlockLSTMV2").attrs("cell_clip: float = 0"),
        OpDef::new("GRUBlockCell", "(x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T) -> (r: T, u: T, c: T, h: T)")
            .attrs("T in float32")
            .shape(|args| Ok(args.ranked::<2>(1)?))
            .composed(gru_step),
    ]
}

/// The `N` gates of an input and a state, each of the state's shape.
fn gates<const N: usize>(x: &Tensor, state: &Tensor, weights: &Tensor, bias: &Tensor) -> Result<[Tensor; N]> {
    let product = op("MatMul").input(tf::concat([x, state], 1)).input(weights).output();
    let all = op("BiasAdd").input(product).input(bias).output()?;
    ensure!(all.dims()[1] == dim::mul(N, state.dims()[1]), "the weights must have {N} columns for each unit");
    op("Split").input(1).input(all).attr("num_split", N).unpack()
}

fn lstm_step(call: &Call, x: &Tensor, [cell, hidden]: [&Tensor; 2]) -> Result<[Tensor; 7]> {
    let [weights, to_input, to_forget, to_output, bias] =
        call.inputs.last_chunk().expect("the schema has these inputs");
    ensure!(cell.dims() == hidden.dims(), "the states have the shapes {} and {}", cell.shape(), hidden.shape());
    let [input, mut candidate, mut forget, output] = gates(x, hidden, weights, bias)?;
    // The second version has Keras's order of gates, and no bias of its own for forgetting.
    if call.name() == "BlockLSTMV2" {
        std::mem::swap(&mut candidate, &mut forget);
    } else {
        forget = math::add(forget, call.float("forget_bias"))?;
    }
    let open = |gate: Tensor, cell: &Tensor, peephole: &Tensor| {
        if !call.flag("use_peephole") {
            return tf::sigmoid(gate);
        }
        ensure!(peephole.dims() == &cell.dims()[1..], "a peephole must have one weight for each unit");
        tf::sigmoid(gate + cell * peephole)
    };
    let input = open(input, cell, to_input)?;
    let forget = open(forget, cell, to_forget)?;
    let candidate = tf::tanh(candidate)?;
    let cell = (&candidate * &input + cell * &forget).eval()?;
    let limit = call.float("cell_clip");
    let cell = if limit > 0.0 { tf::clip_by_value(cell, -limit, limit)? } else { cell };
    let output = open(output, &cell, to_output)?;
    let squashed = tf::tanh(&cell)?;
    let hidden = (&squashed * &output).eval()?;
    Ok([input, cell, forget, output, candidate, squashed, hidden])
}

/// The outputs are zeros from step `seq_len_max` on.
fn lstm_sequence(call: &mut Call) -> Result<Vec<Tensor>> {
    let [steps, batch, features] = call.args().ranked(1)?;
    let count = call.args().size(0)?;
    ensure!(count <= steps, "seq_len_max is {count}, for {steps} steps");
    let mut outputs = (0..call.specs.len()).map(|output| call.zeros(output)).collect::<Result<Vec<_>>>()?;
    let mut state = [call.input(2).clone(), call.input(3).clone()];
    ensure!(state[0].dims()[0] == batch, "cs_prev must have {batch} rows");
    for step in 0..count {
        let results =
            lstm_step(call, &call.input(1).view(step * batch * features, &[batch, features]), state.each_ref())?;
        for (output, result) in outputs.iter_mut().zip(&results) {
            output.data_mut::<f32>()[step * result.count()..][..result.count()].copy_from_slice(result.data());
        }
        let [_, cell, .., hidden] = results;
        state = [cell, hidden];
    }
    Ok(outputs)
}

fn gru_step(call: &mut Call) -> Result<[Tensor; 4]> {
    let [x, hidden, gate_weights, weights, gate_bias, bias] = std::array::from_fn(|index| call.input(index));
    let [reset, update] = gates(x, hidden, gate_weights, gate_bias)?;
    let reset = tf::sigmoid(reset)?;
    let update = tf::sigmoid(update)?;
    let [candidate] = gates(x, &(hidden * &reset).eval()?, weights, bias)?;
    let candidate = tf::tanh(candidate)?;
    let hidden = (&update * (hidden - &candidate) + &candidate).eval()?;
    Ok([reset, update, candidate, hidden])
}
