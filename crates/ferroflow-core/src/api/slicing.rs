//! An [`Index`] as a call of `StridedSlice`.

use crate::value::index::Item;
use crate::value::tensor::Literal::Int;
use crate::value::tensor::Operand;
use crate::{DType, Index, IntoTensor, OpBuilder, Result, Tensor, boolean_mask, cast, ensure, op};

/// `tensor[index]` by TensorFlow's rules.
#[track_caller]
pub(crate) fn slice(tensor: &Tensor, index: &[Index]) -> Result<Tensor> {
    match index {
        [Index(Ok(Item::Tensor(mask)))] if mask.dtype() == DType::Bool => boolean_mask(tensor, mask, ()),
        _ => strided(op("StridedSlice").input(tensor), index)?.output(),
    }
}

/// Adds an index of positions, ranges, new axes and an ellipsis to a call of `StridedSlice` or one of its relatives.
#[track_caller]
pub(crate) fn strided(call: OpBuilder, index: &[Index]) -> Result<OpBuilder> {
    ensure!(index.len() < 64, "an index has fewer than 64 items, not {}", index.len());
    let [mut open_begin, mut open_end, mut ellipsis, mut new_axis, mut shrink] = [0i64; 5];
    let (mut begin, mut end, mut strides) = (Vec::new(), Vec::new(), Vec::new());
    for (position, item) in index.iter().enumerate() {
        let bit = 1 << position;
        let (start, stop, step) = match item.0.clone()? {
            Item::Range { start, end, step } => {
                open_begin |= if start.is_none() { bit } else { 0 };
                open_end |= if end.is_none() { bit } else { 0 };
                (start, end, step)
            }
            Item::At(position) => {
                shrink |= bit;
                (Some(position.into_operand()?), Some(position.saturating_add(1).into_operand()?), 1)
            }
            Item::Tensor(position) => {
                let is_position = position.dtype().is_integer() && position.rank().is_none_or(|rank| rank == 0);
                ensure!(
                    is_position,
                    "a tensor cannot be indexed by {} here; use gather or boolean_mask",
                    position.spec()
                );
                shrink |= bit;
                (Some(Operand::Tensor(position.clone())), Some((position + 1).into_operand()?), 1)
            }
            marker => {
                *(if matches!(marker, Item::NewAxis) { &mut new_axis } else { &mut ellipsis }) |= bit;
                (None, None, 1)
            }
        };
        begin.push(start);
        end.push(stop);
        strides.push(step);
    }
    let call = call.input(bounds(begin)?).input(bounds(end)?).input(strides);
    let masks = [
        ("begin_mask", open_begin),
        ("end_mask", open_end),
        ("ellipsis_mask", ellipsis),
        ("new_axis_mask", new_axis),
        ("shrink_axis_mask", shrink),
    ];
    Ok(masks.into_iter().filter(|(_, mask)| *mask != 0).fold(call, |call, (name, mask)| call.attr(name, mask)))
}

/// An int64 vector of bounds, with 0 for each absent one.
#[track_caller]
fn bounds(bounds: Vec<Option<Operand>>) -> Result<Tensor> {
    let literal = |bound: &Option<Operand>| match bound {
        None => Some(0),
        Some(Operand::Literal(Int(value, _))) => Some((*value).min(i64::MAX.into()) as i64),
        Some(_) => None,
    };
    if let Some(literals) = bounds.iter().map(literal).collect::<Option<Vec<_>>>() {
        return literals.into_tensor();
    }
    let scalar = |bound: Option<Operand>| {
        let bound = bound.map_or_else(|| 0.into_tensor(), IntoTensor::into_tensor)?;
        ensure!(bound.dtype().is_integer(), "a slice's bounds must be integers, not {}", bound.dtype());
        cast(bound, DType::Int64)
    };
    op("Pack").inputs(bounds.into_iter().map(scalar)).output()
}
