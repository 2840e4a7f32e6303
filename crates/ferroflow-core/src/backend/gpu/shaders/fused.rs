//! The fused ops, whose inputs are listed in [`crate::ops::fused`]. A call that a shader refuses runs as its expansion.

use ferroflow_gpu::{Attending, NormGradients, Sequence, SortedRows};
use ferroflow_ir::norm::Norm;
use ferroflow_ir::recurrence::Cell;
use smallvec::smallvec;

use super::Way;
use crate::backend::gpu::call::{GpuCall, Lowered, require};
use crate::ops::fused::{adam, attention, recurrence};
use crate::ops::rows::{self, Skip};
use crate::ops::variables::variable;
use crate::{Tensor, Variable};

pub(super) fn way_of(name: &str) -> Option<Way> {
    Some(Way::Shader(match name {
        "FusedAdam" => |call| update(call, None, 3),
        "FusedSparseAdam" => update_rows,
        "FusedLayerNorm" | "FusedRMSNorm" => row_norm,
        "FusedLayerNormGrad" | "FusedRMSNormGrad" => row_norm_gradients,
        "FusedGroupNorm" => batch_norm,
        "FusedGroupNormGrad" => batch_norm_gradients,
        "FusedAttention" => attend,
        "FusedAttentionGrad" => attention_gradients,
        "FusedLSTM" | "FusedGRU" => recur,
        "FusedLSTMGrad" | "FusedGRUGrad" => recurrence_gradients,
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" | "LRN" => return Some(Way::Composed { inputs: 1 }),
        "FusedBatchNormGrad" | "FusedBatchNormGradV2" | "FusedBatchNormGradV3" | "LRNGrad" => {
            return Some(Way::Composed { inputs: 3 });
        }
        _ => return None,
    }))
}

/// `gradient` is the place of that input, and the rate follows it.
fn update(call: &GpuCall, rows: Option<&SortedRows>, gradient: usize) -> Lowered {
    let variables = [0, 1, 2].map(|input| Variable::from_handle(&call.inputs[input]));
    let shapes = call.inputs[..3].iter().map(|handle| Ok(variable(handle)?.value.read().shape().clone()));
    let shapes = shapes.collect::<Lowered<Vec<_>>>()?;
    let skipped = usize::from(rows.is_some());
    let fits = shapes[0].raw().get(skipped..) == call.dims(gradient).get(skipped..);
    let are_apart_and_alike =
        (0..3).all(|index| variables[index] != variables[(index + 1) % 3] && shapes[index] == shapes[0]);
    require(fits && are_apart_and_alike, "its variables do not fit")?;

    let (values, rate) = (call.floats(gradient)?, call.device.operand(&call.inputs[gradient + 1], &[])?);
    let [weights, momentum, velocity] = [0, 1, 2].map(|input| call.device.array_to_update(&call.inputs[input]));
    let arrays = [weights?, momentum?, velocity?];
    call.record(|stream| stream.adam(adam::settings(call), &rate, &arrays, &values, rows))?;
    Ok(smallvec![])
}

fn update_rows(call: &GpuCall) -> Lowered {
    let row_count = variable(&call.inputs[0])?.value.read().dims().first().copied().unwrap_or(0);
    let positions = rows::positions(&call.inputs[3], &[row_count], Skip::Nothing)?;
    update(call, Some(&call.record(|stream| SortedRows::new(stream.gpu(), &positions))?), 4)
}

fn row_settings(call: &GpuCall) -> Norm {
    Norm { centers: call.name().starts_with("FusedLayerNorm"), epsilon: call.float("epsilon") }
}

fn as_outputs(call: &GpuCall, gradients: NormGradients) -> Lowered {
    call.computed([gradients.x, gradients.scale].into_iter().chain(gradients.offset))
}

fn row_norm(call: &GpuCall) -> Lowered {
    let (x, scale, settings) = (call.floats(0)?, call.floats(1)?, row_settings(call));
    let offset = settings.centers.then(|| call.floats(2)).transpose()?;
    call.computed([call.record(|stream| stream.row_norm(settings, &x, &scale, offset.as_ref()))?])
}

fn row_norm_gradients(call: &GpuCall) -> Lowered {
    let (x, scale, dy) = (call.floats(0)?, call.floats(1)?, call.floats(2)?);
    as_outputs(call, call.record(|stream| stream.row_norm_gradients(row_settings(call), &x, &scale, &dy))?)
}

fn require_batch_norm(call: &GpuCall) -> Lowered<()> {
    require(
        call.flag("across_batch") && call.int("groups") as usize == call.inputs[1].count(),
        "it has groups or samples",
    )
}

fn batch_norm(call: &GpuCall) -> Lowered {
    require_batch_norm(call)?;
    let (x, scale, offset) = (call.floats(0)?, call.floats(1)?, call.floats(2)?);
    call.computed(call.record(|stream| stream.batch_norm(call.float("epsilon"), &x, &scale, &offset))?)
}

fn batch_norm_gradients(call: &GpuCall) -> Lowered {
    require_batch_norm(call)?;
    let (x, scale, dy) = (call.floats(0)?, call.floats(1)?, call.floats(5)?);
    let (mean, variance, epsilon) = (call.floats(3)?, call.floats(4)?, call.float("epsilon"));
    as_outputs(call, call.record(|stream| stream.batch_norm_gradients(epsilon, &x, &scale, [&mean, &variance], &dy))?)
}

/// Lends `run` the attention of a call. `seeds` is where they are among the inputs, if anywhere.
fn with_attention(call: &GpuCall, seeds: usize, run: impl FnOnce(&Attending) -> Lowered) -> Lowered {
    let operands = [call.floats(0)?, call.floats(1)?, call.floats(2)?];
    let (mask, bias) = (call.optional(attention::MASK)?, call.optional(attention::BIAS)?);
    let seeds = (seeds < call.inputs.len()).then(|| call.words(seeds)).transpose()?;
    let shape_of = |input: usize| attention::four_sizes(&call.inputs[input]);
    run(&Attending {
        settings: attention::settings(call),
        sizes: attention::call_sizes(&call.inputs[0], &call.inputs[2]),
        operands: operands.each_ref(),
        mask: mask.as_ref().map(|mask| (mask, shape_of(attention::MASK))),
        bias: bias.as_ref().map(|bias| (bias, shape_of(attention::BIAS))),
        seeds: seeds.as_ref(),
    })
}

fn attend(call: &GpuCall) -> Lowered {
    with_attention(call, attention::SEEDS, |attending| {
        call.computed(call.record(|stream| stream.attention(attending))?)
    })
}

fn attention_gradients(call: &GpuCall) -> Lowered {
    with_attention(call, attention::GRADIENT_SEEDS, |attending| {
        let saved =
            [call.floats(attention::OUTPUT)?, call.floats(attention::STATISTICS)?, call.floats(attention::DOUTPUT)?];
        call.computed(call.record(|stream| stream.attention_gradients(attending, saved.each_ref()))?)
    })
}

/// Lends `run` the recurrence of a call, and the states among its inputs from `first_state` on.
fn with_sequence(
    call: &GpuCall,
    first_state: usize,
    run: impl FnOnce(&Sequence, &[ferroflow_gpu::Array]) -> Lowered,
) -> Lowered {
    let (settings, gates) = (recurrence::settings(call), call.dims(recurrence::GATES));
    require(!gates.contains(&0), "a tensor is empty")?;
    let [steps, batch] = recurrence::in_layout(call, [gates[0], gates[1]]);
    let (mask, dropout) = (call.optional(recurrence::MASK)?, call.optional(recurrence::DROPOUT)?);
    let bias = if settings.cell == Cell::Lstm { None } else { call.optional(recurrence::RECURRENT_BIAS)? };
    let states =
        (first_state..).take(settings.cell.states()).map(|input| call.floats(input)).collect::<Lowered<Vec<_>>>()?;
    let sequence = Sequence {
        settings,
        steps,
        batch,
        units: gates[2] / settings.cell.gates(),
        recurrent: &call.floats(recurrence::RECURRENT)?,
        recurrent_bias: bias.as_ref(),
        mask: mask.as_ref(),
        dropout: dropout.as_ref(),
    };
    run(&sequence, &states)
}

/// Adds the last output, if that is empty and so was not computed.
fn with_empty_last(call: &GpuCall, mut outputs: crate::dispatch::Outputs) -> Lowered {
    for spec in &call.specs[outputs.len()..] {
        outputs.push(Tensor::allocate(spec.dtype, spec.shape.raw())?);
    }
    Ok(outputs)
}

fn recur(call: &GpuCall) -> Lowered {
    with_sequence(call, recurrence::FIRST_STATE, |sequence, states| {
        let (shares, is_training) = (call.floats(recurrence::GATES)?, call.flag("is_training"));
        with_empty_last(
            call,
            call.computed(call.record(|stream| stream.recurrence(sequence, &shares, states, is_training))?)?,
        )
    })
}

fn recurrence_gradients(call: &GpuCall) -> Lowered {
    with_sequence(call, recurrence::FIRST_DSTATE, |sequence, dstates| {
        let (reserve, doutputs) = (call.floats(recurrence::RESERVE)?, call.optional(recurrence::DOUTPUTS)?);
        let found =
            call.record(|stream| stream.recurrence_gradients(sequence, &reserve, doutputs.as_ref(), dstates))?;
        with_empty_last(call, call.computed([found.shares, found.recurrent, found.h].into_iter().chain(found.last))?)
    })
}
