//! Sorting by any comparison, and the largest elements.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, Result, Tensor, bitwise, ensure, error, math};

use super::control::while_loop;
use super::elementwise::{Direction, has_total_order, ordered_bits};
use super::reduction::each;
use super::scope::Call;
use super::sizes::{self, fixed, other_axes, permuted, unpermuted};
use super::slicing::along;
use super::value::rank;
use crate::module::{Block, Operation, ValueId};

pub(super) fn sort(call: &Call) -> Result<Vec<Tensor>> {
    let rank = call.value(0)?.rank()?;
    let axis = tf::internal::ops::resolve_axis(call.integer("dimension")?, rank)?;
    sorted(call, call.region(0)?, &call.tensors()?, axis)
}

/// Sorts all `inputs` alike, and keeps equal elements in their order. `precedes` takes two elements of each input.
fn sorted(call: &Call, precedes: &Block, inputs: &[Tensor], axis: usize) -> Result<Vec<Tensor>> {
    let rank = rank(inputs[0].shape())?;
    let order = [other_axes(&[axis], rank), vec![axis]].concat();
    let rows = each(inputs, |input| permuted(input, &order))?;
    let positions = match descending_keys(call, precedes, &rows)? {
        Some(keys) => op("TopKV2").input(&keys).input(sizes::size(&keys, rank - 1)).unpack().map(|[_, at]| at)?,
        None => bitonic_order(call, precedes, &rows)?,
    };
    let gather = |rows: &Tensor| op("GatherV2").inputs([rows, &positions]).input(-1).attr("batch_dims", rank - 1);
    each(&rows, |rows| unpermuted(&gather(rows).output()?, &order))
}

fn interleaved(left: &[Tensor], right: &[Tensor]) -> Vec<Tensor> {
    left.iter().zip(right).flat_map(|(left, right)| [left.clone(), right.clone()]).collect()
}

/// Integers that fall in the wanted order, if the comparison is of one key that is computed alike for both elements.
fn descending_keys(call: &Call, precedes: &Block, rows: &[Tensor]) -> Result<Option<Tensor>> {
    let comparison = precedes.results.first().and_then(|&result| maker(precedes, result));
    let Some(comparison) = comparison.filter(|comparison| &*comparison.name == "compare") else { return Ok(None) };
    let &[left, right] = &comparison.operands[..] else { return Ok(None) };
    let direction = Direction::of(&comparison.attributes)?;
    if !matches!(direction, Direction::Less | Direction::Greater) || !are_twins(precedes, left, right, 0) {
        return Ok(None);
    }
    let key = call.scope.vectorized_values(precedes, &interleaved(rows, rows), &[left])?.remove(0);
    let key = match key.dtype() {
        dtype if dtype.is_integer() => key,
        dtype if dtype.is_floating() && has_total_order(&comparison.attributes)? => ordered_bits(&key)?,
        // Adding zero makes the two zeros one.
        dtype if dtype.is_floating() => ordered_bits(&tf::add(key, 0)?)?,
        _ => return Ok(None),
    };
    Ok(Some(if direction == Direction::Less { bitwise::invert(key)? } else { key }))
}

fn maker(block: &Block, id: ValueId) -> Option<&Operation> {
    block.operations.iter().find(|operation| operation.results.first().is_some_and(|result| result.id == id))
}

/// Whether `left` is computed from the first element just as `right` is from the second.
fn are_twins(block: &Block, left: ValueId, right: ValueId, depth: usize) -> bool {
    const DEEPEST: usize = 6;
    const MOST_OPERANDS: usize = 3;
    if let Some(position) = block.parameters.iter().position(|parameter| parameter.id == left) {
        return position % 2 == 0 && block.parameters.get(position + 1).is_some_and(|next| next.id == right);
    }
    let (Some(a), Some(b)) = (maker(block, left), maker(block, right)) else { return left == right };
    let specs = [a, b].map(|operation| operation.results[0].spec.as_ref().ok());
    let is_alike = a.name == b.name && specs[0] == specs[1] && a.attributes.is_same_as(&b.attributes);
    let is_small = depth < DEEPEST && a.operands.len() <= MOST_OPERANDS && a.regions.is_empty();
    let mut operands = a.operands.iter().zip(&b.operands);
    is_alike && is_small && operands.all(|(&left, &right)| are_twins(block, left, right, depth + 1))
}

/// The positions that sort each row, by a bitonic network: a fixed series of rounds that each compare and swap pairs.
fn bitonic_order(call: &Call, precedes: &Block, rows: &[Tensor]) -> Result<Tensor> {
    let len = sizes::size(&rows[0], rank(rows[0].shape())? - 1)?;
    let own = sizes::positions(&len, 0)?;
    let is_before = |left: &[Tensor], right: &[Tensor]| {
        let results = call.scope.run_vectorized(precedes, &interleaved(left, right))?;
        results.into_iter().next().ok_or_else(|| error!(InvalidArgument, "its comparison gives no result"))
    };
    // The state is the length of the sorted runs that are being merged, the distance of a pair, the positions and the rows.
    let round = |state: &[Tensor]| {
        let [run_len, distance, tensors @ ..] = state else { return Err(error!(Internal, "a loop lost its state")) };
        // A merge starts by pairing each element with its mirror image in the other run.
        let mirror = tf::subtract(tf::multiply(run_len, 2), 1)?;
        let partner = bitwise::bitwise_xor(&own, tf::where_(tf::equal(distance, run_len), mirror, distance))?;
        let partner = tf::where_(tf::less(&partner, &len), &partner, &own)?;
        let others = each(tensors, |x| op("GatherV2").inputs([x, &partner]).input(-1).output())?;

        let wins_tie = tf::less(&tensors[0], &others[0])?;
        let is_not_after = tf::logical_not(is_before(&others[1..], &tensors[1..]))?;
        let is_first = tf::logical_or(is_before(&tensors[1..], &others[1..]), tf::logical_and(is_not_after, wins_tie))?;
        let stays = tf::equal(is_first, tf::less(&own, &partner))?;
        let swapped = tensors.iter().zip(&others).map(|(mine, other)| tf::where_(&stays, mine, other));

        let is_merged = tf::equal(distance, 1)?;
        let run_len = tf::where_(&is_merged, tf::multiply(run_len, 2), run_len)?;
        let distance = tf::where_(is_merged, &run_len, math::floordiv(distance, 2));
        [Ok(run_len), distance].into_iter().chain(swapped).collect()
    };
    let positions = tf::broadcast_to(&own, tf::shape(&rows[0], ()))?;
    let first = [&[fixed(1)?, fixed(1)?, positions], rows].concat();
    Ok(while_loop(|state| tf::less(&state[0], &len), round, first)?.swap_remove(2))
}

pub(super) fn top_k(call: &Call) -> Result<Vec<Tensor>> {
    let count = match call.operands.get(1) {
        Some(count) => tf::cast(count.whole(), DType::Int32)?,
        None => fixed(call.nested("composite_attributes").or_else(|_| call.nested("mhlo.attributes"))?.integer("k")?)?,
    };
    // XLA's order is total, so a NaN whose sign bit is set comes last.
    let x = call.tensor(0)?;
    let keys = if x.dtype().is_floating() { ordered_bits(&x)? } else { x.clone() };
    let [_, positions] = op("TopKV2").input(keys).input(count).unpack()?;
    let batch_dims = rank(x.shape())?.saturating_sub(1);
    Ok(vec![op("GatherV2").inputs([&x, &positions]).input(-1).attr("batch_dims", batch_dims).output()?, positions])
}

/// XLA's CPU answers it exactly too. The operands are values, their positions, an initial value for each, and perhaps `k`.
pub(super) fn approximate_top_k(call: &Call) -> Result<Vec<Tensor>> {
    let inputs = [call.tensor(0)?, call.tensor(1)?];
    let axis = call.nested("mhlo.backend_config")?.axis("reduction_dim", rank(inputs[0].shape())?)?;
    let count = match call.result()?.shape().get(axis as i64) {
        Some(count) => fixed(count)?,
        None => tf::cast(call.tensor(4), DType::Int32)?,
    };
    ensure!(count.rank() == Some(0), "k must be a scalar, not {}", count.spec());
    let precedes = call.scope.module.function(call.called_functions().next().unwrap_or_default())?;
    each(&sorted(call, precedes, &inputs, axis)?, |x| along(x, axis, &fixed(0)?, &count, &fixed(1)?))
}
