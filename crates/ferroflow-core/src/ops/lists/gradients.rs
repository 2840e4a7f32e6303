//! The gradient of a list is a list, in which most items may be absent.

use crate::ops::prelude::*;

pub(super) fn length(list: &Tensor) -> Result<Tensor> {
    op("TensorListLength").input(list).output()
}

fn row_sizes(tensor: &Tensor) -> Result<Tensor> {
    tf::shape(tensor, ())?.slice(s![1..])
}

pub(super) fn list_of(rows: &Tensor) -> Result<Tensor> {
    op("TensorListFromTensor").input(rows).input(row_sizes(rows)).output()
}

/// The gradient of the item `like`, which was put at `index`.
pub(super) fn item(gradient: &Tensor, index: &Tensor, like: &Tensor) -> Result<Tensor> {
    op("TensorListGetItem")
        .input(gradient)
        .input(index)
        .input(tf::shape(like, ()))
        .attr("element_dtype", like.dtype())
        .output()
}

/// The gradient of the tensor `like`, whose rows were put at `indices`.
pub(super) fn rows(gradient: &Tensor, indices: &Tensor, like: &Tensor) -> Result<Tensor> {
    op("TensorListGather")
        .input(gradient)
        .input(indices)
        .input(row_sizes(like))
        .attr("element_dtype", like.dtype())
        .output()
}

pub(super) fn resized(forward: &Operation, gradient: &Tensor) -> Result<Tensor> {
    op("TensorListResize").input(gradient).input(length(forward.input(0))).output()
}

/// A list as long as input 0 that holds only `item`.
fn lone_item(forward: &Operation, index: impl IntoTensor, item: &Tensor) -> Result<Tensor> {
    let blank = op("TensorListReserve").input(-1).input(length(forward.input(0))).attr("element_dtype", item.dtype());
    op("TensorListSetItem").input(blank.output()).input(index).input(item).output()
}

pub(super) fn sum(_: &Operation, gradients: &[Gradient]) -> Result<Vec<Gradient>> {
    Ok(vec![gradients[0].clone(); 2])
}

pub(super) fn from_tensor(forward: &Operation, gradient: &Tensor) -> Result<Tensor> {
    rows(gradient, &tf::range(tf::shape(forward.input(0), ())?.slice(s![0])?)?, forward.input(0))
}

pub(super) fn get_item(forward: &Operation, gradient: &Tensor) -> Result<Tensor> {
    lone_item(forward, forward.input(1), gradient)
}

pub(super) fn set_item(forward: &Operation, gradient: &Tensor) -> Result<Tensor> {
    let cleared = op("TensorListSetItem")
        .input(gradient)
        .input(forward.input(1))
        .input(tf::zeros_like(forward.input(2)))
        .output()?;
    if forward.op().flag("resize_if_index_out_of_bounds") { resized(forward, &cleared) } else { Ok(cleared) }
}

pub(super) fn scatter_into(forward: &Operation, gradient: &Tensor) -> Result<Tensor> {
    let call = op("TensorListScatterIntoExistingList").input(gradient).input(tf::zeros_like(forward.input(1)));
    resized(forward, &call.input(forward.input(2)).output()?)
}

pub(super) fn gather(forward: &Operation, gradient: &Tensor) -> Result<Tensor> {
    list_of(&math::unsorted_segment_sum(gradient, forward.input(1), length(forward.input(0)))?)
}

pub(super) fn pop_back(forward: &Operation, gradients: &[Gradient]) -> Result<Vec<Gradient>> {
    let last = lone_item(forward, length(forward.output(0)), &gradients[1].or_zeros_like(forward.output(1))?)?;
    let whole = if gradients[0].is_none() {
        last
    } else {
        op("TensorListAdd").input(last).input(resized(forward, &gradients[0].to_tensor()?)).output()?
    };
    Ok(vec![whole.into()])
}

pub(super) fn concat(forward: &Operation, gradient: &Tensor) -> Result<Tensor> {
    op("TensorListSplit").input(gradient).input(-1).input(forward.output(1)).output()
}

pub(super) fn split(forward: &Operation, gradient: &Tensor) -> Result<Tensor> {
    let call = op("TensorListConcatV2").input(gradient).input(tf::shape(forward.input(0), ())).input(forward.input(2));
    call.attr("element_dtype", forward.input(0).dtype()).unpack().map(|[joined, _]| joined)
}
