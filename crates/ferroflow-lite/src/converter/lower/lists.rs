//! Tensor lists, which Lite lacks, as tensors with a row for each item. The items of a list must have one shape,
//! so there is no rule for `concat`, which is meant for items of several lengths.
//!
//! A list is often made before its items' shape is known. Such sizes start as 1, or are left out if even their number
//! is unknown, and the zeros are broadcast to the first item that is written.

use tf::TensorShape;
use tf::internal::Op;
use tf::internal::graphs::Program;

use super::{Lowered, live_nodes, one, size_of};
use crate::prelude::*;

const LIST_OPS: [&str; 11] = [
    "EmptyTensorList",
    "TensorListReserve",
    "TensorListFromTensor",
    "TensorListSetItem",
    "TensorListPushBack",
    "TensorListResize",
    "TensorListGetItem",
    "TensorListGather",
    "TensorListStack",
    "TensorListLength",
    "TensorListElementShape",
];

/// Whether there is a rule for this op on lists.
pub(in crate::converter) fn is_list_op(name: &str) -> bool {
    LIST_OPS.contains(&name)
}

/// Whether all the variants of a program are lists of numbers, which only ops with rules here touch.
pub(super) fn can_lower(program: &Program) -> bool {
    let mut live = program.nodes.iter().zip(live_nodes(program)).filter(|(_, is_live)| *is_live);
    live.all(|(node, _)| {
        let inputs = node.inputs.iter().map(|edge| &program.nodes[edge.node].outputs[edge.output]);
        let has_variant = inputs.chain(&node.outputs).any(|spec| spec.dtype() == DType::Variant);
        let holds = |dtype: DType| node.op.attr("element_dtype") == Some(&dtype.into());
        match node.op.functions().next() {
            Some(_) => node.op.functions().all(|function| can_lower(function.program())),
            None => !has_variant || (is_list_op(node.op.name()) && !holds(DType::Variant) && !holds(DType::String)),
        }
    })
}

pub(super) fn lower(op: &Op, inputs: &[Tensor]) -> Lowered {
    let list = &inputs[0];
    match op.name() {
        "EmptyTensorList" => one(blank(tf::constant(0)?, &inputs[0], op.dtype("element_dtype"))),
        "TensorListReserve" => one(blank(inputs[1].clone(), &inputs[0], op.dtype("element_dtype"))),
        "TensorListFromTensor" | "TensorListStack" => one(list),
        "TensorListGetItem" | "TensorListGather" => one(tf::gather(list, &inputs[1], ())),
        "TensorListLength" => one(size_of(list, 0)),
        "TensorListElementShape" => one(tf::shape(list, op.dtype("shape_type"))?.slice(s![1..])),
        "TensorListResize" => one(at_least(list, &inputs[1])?.slice(s![..&inputs[1]])),
        "TensorListPushBack" => one(tf::concat([ready_for(list, &inputs[1]), tf::expand_dims(&inputs[1], 0)], 0)),
        "TensorListSetItem" => {
            let (index, item) = (&inputs[1], &inputs[2]);
            let mut list = ready_for(list, item)?;
            if op.flag("resize_if_index_out_of_bounds") {
                list = at_least(&list, &tf::add(index, 1)?)?;
            }
            one(with_rows(&list, &tf::expand_dims(item, 0)?, 0, index))
        }
        _ => Ok(None),
    }
}

fn rank_of(x: &Tensor) -> Result<usize> {
    x.rank().ok_or_else(|| error!(Unimplemented, "a list whose items have an unknown rank cannot be converted"))
}

fn blank(len: Tensor, item_shape: &Tensor, dtype: DType) -> Result<Tensor> {
    let declared = item_shape.hinted_ints().filter(|_| item_shape.rank() == Some(1)).unwrap_or_default();
    let sizes = declared.iter().map(|&size| tf::constant(if size < 0 { 1 } else { size as i32 }));
    tf::zeros(tf::stack([Ok(len)].into_iter().chain(sizes), 0), dtype)
}

/// The list with axes of size 1 for its items, if it has none yet.
fn with_rank(list: &Tensor, rank: usize) -> Result<Tensor> {
    (rank_of(list)?..rank).try_fold(list.clone(), |list, _| tf::expand_dims(list, -1))
}

/// The list with rows of the item's shape.
fn ready_for(list: &Tensor, item: &Tensor) -> Result<Tensor> {
    let list = with_rank(list, rank_of(item)? + 1)?;
    if item.shape().is_fully_defined() && list.dims()[1..] == *item.dims() {
        return Ok(list);
    }
    tf::broadcast_to(&list, tf::concat([tf::shape(&list, ())?.slice(s![..1]), tf::shape(item, ())], 0))
}

/// A list at the start of a loop, with what is known of its items from its `later` shape.
pub(super) fn shaped_like(list: &Tensor, later: &TensorShape) -> Result<Tensor> {
    let list = with_rank(list, later.rank().unwrap_or(0))?;
    let known = |axis: usize| later.get(axis as i64).filter(|_| axis > 0);
    let axes = 0..rank_of(&list)?;
    if axes.clone().all(|axis| known(axis).is_none() || known(axis) == list.shape().get(axis as i64)) {
        return Ok(list);
    }
    let sizes = axes.map(|axis| known(axis).map_or_else(|| size_of(&list, axis), |size| tf::constant(size as i32)));
    tf::broadcast_to(&list, tf::stack(sizes, 0))
}

/// The list with rows of zeros after its own, if it has fewer than `len`.
fn at_least(list: &Tensor, len: &Tensor) -> Result<Tensor> {
    let missing = tf::maximum(len - size_of(list, 0)?, 0)?;
    let sizes = tf::concat([tf::expand_dims(missing, 0), tf::shape(list, ())?.slice(s![1..])], 0);
    tf::concat([Ok(list.clone()), tf::zeros(sizes, list.dtype())], 0)
}

/// `whole`, with `rows` from `start` on along `axis`.
pub(super) fn with_rows(whole: &Tensor, rows: &Tensor, axis: usize, start: &Tensor) -> Result<Tensor> {
    let starts = (0..rank_of(whole)?).map(|other| if other == axis { Ok(start.clone()) } else { tf::constant(0) });
    op("XlaDynamicUpdateSlice").inputs([whole, rows]).input(tf::stack(starts, 0)).output()
}
