//! An LSTM or a GRU over a whole sequence.
//!
//! ```text
//! FusedLSTM(gates, recurrent, mask, dropout, h0, c0)             -> (outputs, h, c, reserve)
//! FusedGRU (gates, recurrent, mask, dropout, h0, recurrent_bias) -> (outputs, h, reserve)
//! ```
//!
//! Each is a [`Recurrence`], with the attributes `reverse` and `zeroes_masked`, and for the GRU `reset_after`. The steps
//! come first, as below; where `time_major` is false, they change places with the batch.
//!
//! | Tensor | Shape | Meaning |
//! |---|---|---|
//! | `gates` | `[steps, batch, gates * units]` | the inputs' share of the gates, with its bias |
//! | `recurrent` | `[units, gates * units]` | the recurrent kernel |
//! | `mask` | `[steps, batch]` or `[0]` | false where a sample keeps its states |
//! | `dropout` | `[batch, units]` or `[0]` | what `h` is multiplied by on its way into the recurrent product |
//! | `h0`, `c0`; `h`, `c` | `[batch, units]` | the states before the first step that runs, and after the last |
//! | `recurrent_bias` | `[3 * units]` or `[0]` | what is added to the recurrent product |
//! | `outputs` | `[steps, batch, units]` | `h` after each step |
//! | `reserve` | `[reserved, steps, batch, units]` | what the gradient's kernel needs: see [`Cell::reserved`] |
//!
//! The reserve is empty unless the attribute `is_training` is set. Without it the gradient runs the sequence again.

mod expansion;

use ferroflow_ir::recurrence::{Cell, Recurrence};
use ferroflow_kernels::recurrence::{Gradients, Sequence, States};

use super::{given, run_expansion, through_expansion};
use crate::dispatch::Op;
use crate::ops::prelude::*;

const ATTRS: &str = "T in floats; time_major: bool = true; reverse: bool = false;
    zeroes_masked: bool = false; is_training: bool = false";
const RESET_AFTER: &str = "reset_after: bool = true";

pub(crate) const GATES: usize = 0;
pub(crate) const RECURRENT: usize = 1;
pub(crate) const MASK: usize = 2;
pub(crate) const DROPOUT: usize = 3;
pub(crate) const FIRST_STATE: usize = 4;
pub(crate) const RECURRENT_BIAS: usize = 5;
/// A gradient's op takes the forward op's inputs, and then these.
pub(crate) const RESERVE: usize = 6;
pub(crate) const DOUTPUTS: usize = 7;
pub(crate) const FIRST_DSTATE: usize = 8;
/// The inputs whose gradients it gives.
const DIFFERENTIATED: [usize; 4] = [GATES, RECURRENT, FIRST_STATE, FIRST_STATE + 1];

pub(super) fn ops() -> Vec<OpDef> {
    let forward_op = |name, signature| {
        OpDef::new(name, signature)
            .attrs(ATTRS)
            .shape(output_shapes)
            .kernel(forward)
            .gradients(gradients)
            .expands_to(expansion::forward)
    };
    let backward_op = |name, signature| {
        OpDef::new(name, signature)
            .attrs(ATTRS)
            .shape(gradient_shapes)
            .kernel(backward)
            .gradients(through_expansion)
            .expands_to(expansion::backward)
    };
    vec![
        forward_op(
            "FusedLSTM",
            "(gates: T, recurrent: T, mask: bool, dropout: T, h0: T, c0: T) -> (outputs: T, h: T, c: T, reserve: T)",
        ),
        forward_op(
            "FusedGRU",
            "(gates: T, recurrent: T, mask: bool, dropout: T, h0: T, recurrent_bias: T) -> (outputs: T, h: T, reserve: T)",
        )
        .attrs(RESET_AFTER),
        backward_op(
            "FusedLSTMGrad",
            "(gates: T, recurrent: T, mask: bool, dropout: T, h0: T, c0: T, reserve: T, doutputs: T, dh: T, dc: T)
                -> (dgates: T, drecurrent: T, dh0: T, dc0: T)",
        ),
        backward_op(
            "FusedGRUGrad",
            "(gates: T, recurrent: T, mask: bool, dropout: T, h0: T, recurrent_bias: T, reserve: T, doutputs: T, dh: T)
                -> (dgates: T, drecurrent: T, dh0: T, drecurrent_bias: T)",
        )
        .attrs(RESET_AFTER),
    ]
}

pub(crate) fn settings(op: &Op) -> Recurrence {
    let is_gru = op.attr("reset_after").is_some();
    Recurrence {
        cell: if is_gru { Cell::Gru { reset_after: op.flag("reset_after") } } else { Cell::Lstm },
        time_major: op.flag("time_major"),
        reverse: op.flag("reverse"),
        zeroes_masked: op.flag("zeroes_masked"),
    }
}

/// Turns `[steps, batch]` into the leading axes of the op's sequences, or back.
pub(crate) fn in_layout(op: &Op, [first, second]: [usize; 2]) -> [usize; 2] {
    if op.flag("time_major") { [first, second] } else { [second, first] }
}

/// The shape of the outputs, and the count of samples, that the first six inputs agree on.
fn sizes(args: &Args) -> Result<([usize; 3], usize)> {
    let cell = settings(args).cell;
    let [outer, inner, width] = args.ranked(GATES)?;
    let [steps, batch] = in_layout(args, [outer, inner]);
    let [units, columns] = args.ranked(RECURRENT)?;
    let state = args.same_shape(FIRST_STATE..FIRST_STATE + cell.states())?.merge_with(&[batch, units].into())?;
    let (batch, units) = (state.raw()[0], state.raw()[1]);
    let wanted_width = dim::mul(units, cell.gates());
    ensure!(
        dim::agree(width, wanted_width) && dim::agree(columns, wanted_width),
        "there must be {} gates to each of {units} units",
        cell.gates()
    );
    let [outer, inner] = in_layout(args, [steps, batch]);
    check_optional(args, MASK, &[outer, inner])?;
    check_optional(args, DROPOUT, &[batch, units])?;
    if cell != Cell::Lstm {
        check_optional(args, RECURRENT_BIAS, &[wanted_width])?;
    }
    Ok(([outer, inner, units], batch))
}

fn check_optional(args: &Args, index: usize, wanted: &[usize]) -> Result<()> {
    let shape = args.input(index).shape();
    ensure!(
        shape == [0] || shape.is_compatible_with(&wanted.into()),
        "{} must have shape {} or be empty, not have shape {shape}",
        args.input_name(index),
        Show(wanted)
    );
    Ok(())
}

fn output_shapes(args: &Args) -> Inferred<Shapes> {
    let cell = settings(args).cell;
    let ([outer, inner, units], batch) = sizes(args)?;
    let reserved = if args.flag("is_training") { cell.reserved() } else { 0 };
    let mut shapes = Shapes::from_elem([batch, units].into(), cell.states());
    shapes.insert(0, [outer, inner, units].into());
    shapes.push([reserved, outer, inner, units].into());
    Ok(shapes)
}

fn gradient_shapes(args: &Args) -> Inferred<Shapes> {
    let ([outer, inner, units], batch) = sizes(args)?;
    args.input(RESERVE).shape().merge_with(&[settings(args).cell.reserved(), outer, inner, units].into())?;
    check_optional(args, DOUTPUTS, &[outer, inner, units])?;
    args.same_shape(FIRST_DSTATE..args.inputs.len())?.merge_with(&[batch, units].into())?;
    Ok(DIFFERENTIATED.iter().map(|&index| args.input(index).shape().clone()).collect())
}

fn sequence<'a>(call: &'a Call) -> Sequence<'a> {
    let (settings, gates) = (settings(call), call.input(GATES).dims());
    let [steps, batch] = in_layout(call, [gates[0], gates[1]]);
    let optional = |index| given(call.input(index));
    Sequence {
        settings,
        steps,
        batch,
        units: gates[2] / settings.cell.gates(),
        recurrent: call.input(RECURRENT).data(),
        recurrent_bias: optional(RECURRENT_BIAS).filter(|_| settings.cell != Cell::Lstm).map(Tensor::data),
        mask: optional(MASK).map(Tensor::bytes),
        dropout: optional(DROPOUT).map(Tensor::data),
    }
}

/// A copy of an input, for a kernel to work on.
fn copy_of(call: &Call, input: usize) -> Result<Tensor> {
    let mut copy = call.input(input).clone();
    copy.unshare()?;
    Ok(copy)
}

fn forward(call: &mut Call) -> Result<Vec<Tensor>> {
    if call.input(GATES).dtype() != DType::Float32 {
        return run_expansion(call);
    }
    let sequence = sequence(call);
    let (mut outputs, mut reserve) = (call.allocate(0)?, call.allocate(call.specs.len() - 1)?);
    let mut h = copy_of(call, FIRST_STATE)?;
    let mut c = (sequence.settings.cell == Cell::Lstm).then(|| copy_of(call, FIRST_STATE + 1)).transpose()?;
    let states = States { h: h.data_mut(), c: c.as_mut().map_or(&mut [], Tensor::data_mut) };
    sequence.forward(call.input(GATES).data(), states, outputs.data_mut(), reserve.data_mut());
    Ok([outputs, h].into_iter().chain(c).chain([reserve]).collect())
}

fn backward(call: &mut Call) -> Result<Vec<Tensor>> {
    if call.input(FIRST_STATE).count() == 0 {
        return (0..call.specs.len()).map(|output| call.zeros(output)).collect();
    }
    if call.input(GATES).dtype() != DType::Float32 {
        return run_expansion(call);
    }
    let sequence = sequence(call);
    let is_lstm = sequence.settings.cell == Cell::Lstm;
    let (mut dgates, mut drecurrent, mut dh) = (call.allocate(0)?, call.allocate(1)?, copy_of(call, FIRST_DSTATE)?);
    let mut last = if is_lstm { copy_of(call, FIRST_DSTATE + 1)? } else { call.allocate(3)? };
    let (dc, dbias): (&mut [f32], &mut [f32]) =
        if is_lstm { (last.data_mut(), &mut []) } else { (&mut [], last.data_mut()) };
    // As a tensor, this much memory is reused from step to step.
    let has_late_reset = sequence.settings.cell == Cell::Gru { reset_after: true };
    let mut dproducts = Tensor::allocate(DType::Float32, if has_late_reset { dgates.dims() } else { &[0] })?;
    sequence.backward(
        call.input(RESERVE).data(),
        given(call.input(DOUTPUTS)).map(Tensor::data),
        States { h: dh.data_mut(), c: dc },
        Gradients {
            shares: dgates.data_mut(),
            recurrent: drecurrent.data_mut(),
            recurrent_bias: dbias,
            products: dproducts.data_mut(),
        },
    );
    Ok(vec![dgates, drecurrent, dh, last])
}

fn gradients(forward: &Operation, upstream: &[Gradient]) -> Result<Vec<Gradient>> {
    if forward.needs(DROPOUT) && given(forward.input(DROPOUT)).is_some() {
        return through_expansion(forward, upstream);
    }
    let reserve_index = forward.outputs().len() - 1;
    let reserve = if forward.op().flag("is_training") {
        forward.output(reserve_index).clone()
    } else {
        let again = op(forward.op_type()).inputs(forward.inputs()).attrs_of(forward.op());
        again.attr("is_training", true).run()?.swap_remove(reserve_index)
    };
    let doutputs = if upstream[0].is_none() { tf::zeros([0], reserve.dtype()) } else { upstream[0].to_tensor() };
    let dstates = (1..reserve_index).map(|index| upstream[index].or_zeros_like(forward.output(index)));
    let call = op(&format!("{}Grad", forward.op_type())).inputs(forward.inputs()).input(tf::stop_gradient(reserve));
    let results = call.input(doutputs).inputs(dstates).attrs_of(forward.op()).run()?;

    let mut gradients = vec![Gradient::NONE; RESERVE];
    DIFFERENTIATED.into_iter().zip(results).for_each(|(input, gradient)| gradients[input] = gradient.into());
    Ok(gradients)
}
