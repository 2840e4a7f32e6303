//! Sizes as scalars of int32, which are constants wherever they are known.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, Result, Tensor, TensorShape, ensure, error};

use super::value::rank;

pub(super) fn fixed(size: impl TryInto<i32> + Copy + std::fmt::Display) -> Result<Tensor> {
    tf::constant(size.try_into().map_err(|_| error!(InvalidArgument, "the size {size} is too large"))?)
}

pub(super) fn all_fixed(sizes: &[i64]) -> Result<Vec<Tensor>> {
    sizes.iter().map(|&size| fixed(size)).collect()
}

pub(super) fn known(size: &Tensor) -> Option<i64> {
    size.item::<i32>().ok().map(i64::from)
}

pub(super) fn all_known(sizes: &[Tensor]) -> Option<Vec<i64>> {
    sizes.iter().map(known).collect()
}

pub(super) fn size(x: &Tensor, axis: usize) -> Result<Tensor> {
    x.shape().get(axis as i64).map_or_else(|| element(&tf::shape(x, ())?, axis), fixed)
}

pub(super) fn sizes(x: &Tensor) -> Result<Vec<Tensor>> {
    (0..rank(x.shape())?).map(|axis| size(x, axis)).collect()
}

pub(super) fn element(vector: &Tensor, index: usize) -> Result<Tensor> {
    tf::gather(tf::cast(vector, DType::Int32), fixed(index), ())
}

/// The elements of a tensor that must have `count` of them.
pub(super) fn elements(tensor: &Tensor, count: usize) -> Result<Vec<Tensor>> {
    ensure!(tensor.shape().num_elements() == Some(count), "{count} sizes are needed, not {}", tensor.spec());
    let flat = tf::reshape(tensor, [-1])?;
    (0..count).map(|index| element(&flat, index)).collect()
}

pub(super) fn vector(sizes: &[Tensor]) -> Result<Tensor> {
    match all_known(sizes) {
        Some(sizes) => Tensor::from_indices(&sizes, DType::Int32, &[sizes.len()]),
        None => tf::stack(sizes, 0),
    }
}

/// The sizes of a shape that is wholly known.
pub(super) fn vector_of(shape: &TensorShape) -> Result<Tensor> {
    vector(&shape.dims()?.iter().map(|&size| fixed(size)).collect::<Result<Vec<_>>>()?)
}

pub(super) fn product(sizes: &[Tensor]) -> Result<Tensor> {
    sizes.iter().try_fold(fixed(1)?, tf::multiply)
}

pub(super) fn axis_vector(axes: &[usize]) -> Result<Tensor> {
    Tensor::from_indices(Vec::from_iter(axes.iter().map(|&axis| axis as i64)), DType::Int32, &[axes.len()])
}

/// The axes below `rank` that are not among `axes`.
pub(super) fn other_axes(axes: &[usize], rank: usize) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

pub(super) fn permuted(x: &Tensor, order: &[usize]) -> Result<Tensor> {
    ensure!(x.rank() == Some(order.len()), "{order:?} is no order for the axes of {}", x.spec());
    if order.iter().copied().eq(0..order.len()) { Ok(x.clone()) } else { tf::transpose(x, axis_vector(order)?) }
}

/// Undoes [`permuted`].
pub(super) fn unpermuted(x: &Tensor, order: &[usize]) -> Result<Tensor> {
    permuted(x, &sorting_order(order))
}

/// The positions of `axes` from the lowest axis to the highest.
pub(super) fn sorting_order(axes: &[usize]) -> Vec<usize> {
    let mut positions = Vec::from_iter(0..axes.len());
    positions.sort_by_key(|&position| axes[position]);
    positions
}

/// `0..len` along one axis of a tensor that has `axes_after` more, all of size 1.
pub(super) fn positions(len: &Tensor, axes_after: usize) -> Result<Tensor> {
    let counted = op("Range").input(0).input(len).input(1).output()?;
    (0..axes_after).try_fold(counted, |counted, _| tf::expand_dims(counted, -1))
}
