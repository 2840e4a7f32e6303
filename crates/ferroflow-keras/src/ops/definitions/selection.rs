//! Reading and writing the elements at chosen places.

use super::prelude::*;
use crate::ops::indexing::get_item;
use crate::saving::json::items;

definitions! { |a|
    in Some("numpy") => {
        GetItem "x key" get_item(a);
        Take "x indices | axis | batch_dims" take(a);
        TakeAlongAxis "x indices | axis" take_along_axis(a);
        Where "condition x1 x2" choose(a);
        Select "condlist choicelist default" select(a);
        Nonzero "x" nonzero(a);
        UnravelIndex "indices | shape" unravel(a.x()?, a.get("shape")?);
        Tril "x | k" triangle(a.x()?, a.or("k", 0)?, |offsets, k| offsets.less_equal(k));
        Triu "x | k" triangle(a.x()?, a.or("k", 0)?, |offsets, k| offsets.greater_equal(k));
        Diag "x | k" diag(a.x()?, a.or("k", 0)?);
        Diagflat "x | k" diag(flat(a.x())?, a.or("k", 0)?);
        Diagonal "x | offset axis1 axis2" chosen_diagonal(a, a.x()?);
        Trace "x | offset axis1 axis2" tf::reduce_sum(chosen_diagonal(a, a.widened()?), -1);
    }
    in Some("core") => {
        Slice "inputs start_indices | shape" tf::slice(a.x(), a.vector("start_indices"), a.vector("shape"));
        SliceUpdate "inputs start_indices updates" update_slice(a);
        Scatter "indices values | shape" tf::scatter_nd(tf::cast(a.x(), DType::Int32), a.tensor("values"), a.vector("shape"));
        ScatterUpdate "inputs indices updates | reduction" scatter_update(a);
    }
}

/// Negative indices count from the end.
fn indices_into(x: &Tensor, axis: i64, a: &Arguments) -> Result<Tensor> {
    let indices = tf::cast(a.tensor("indices"), DType::Int32)?;
    tf::where_(indices.less(0), &indices + tf::shape(x, ())?.slice(s![axis]), &indices)
}

fn take(a: &Arguments) -> Result<Tensor> {
    let (x, axis) = a.along()?;
    let batch_dims = a.or("batch_dims", 0)?;
    // TensorFlow's default axis is the first after the batch axes.
    let axis = if axis == 0 { batch_dims } else { axis };
    tf::gather(&x, indices_into(&x, axis, a), tf::Gather::new().axis(axis).batch_dims(batch_dims))
}

fn take_along_axis(a: &Arguments) -> Result<Tensor> {
    let (x, axis) = a.along()?;
    let (indices, x) = (move_axis(&indices_into(&x, axis, a)?, axis, -1)?, move_axis(&x, axis, -1)?);
    let shape_part = |x: &Tensor, part| tf::shape(x, ())?.slice(part);
    let leading = tf::broadcast_dynamic_shape(shape_part(&x, s![..-1]), shape_part(&indices, s![..-1]))?;
    let spread = |x: &Tensor| tf::broadcast_to(x, tf::concat([leading.clone(), shape_part(x, s![-1..])?], 0));
    let last = rank_of(x.shape())? as i64 - 1;
    move_axis(&tf::gather(spread(&x), spread(&indices), tf::Gather::new().axis(last).batch_dims(last))?, -1, axis)
}

fn choose(a: &Arguments) -> Result<Tensors> {
    if !a.has("x1") && !a.has("x2") {
        return nonzero(a);
    }
    let values = a.promoted(&[a.value("x1"), a.value("x2")])?;
    tf::where_(truth(a.x()), &values[0], &values[1]).into_tensors()
}

/// The choice of the first condition that holds.
fn select(a: &Arguments) -> Result<Tensor> {
    let (conditions, zero) = (items(a.value("condlist")), 0.into());
    let default = if a.has("default") { a.value("default") } else { &zero };
    let mut choices = a.promoted(&Vec::from_iter(items(a.value("choicelist")).iter().chain([default])))?;
    ensure!(choices.len() == conditions.len() + 1, "there must be as many choices as conditions");
    let otherwise = choices.remove(conditions.len());
    let prefer = |rest, (condition, choice)| tf::where_(truth(a.tensor_of(condition)), choice, rest);
    conditions.iter().zip(choices).rev().try_fold(otherwise, prefer)
}

fn nonzero(a: &Arguments) -> Result<Tensors> {
    tf::unstack(tf::cast(tf::where_true(truth(a.x())), DType::Int32), 1)
}

fn unravel(mut indices: Tensor, shape: Vec<i64>) -> Result<Tensors> {
    let mut coordinates = Vec::new();
    for &size in shape.iter().rev() {
        coordinates.push(math::floormod(&indices, size)?);
        indices = math::floordiv(indices, size)?;
    }
    Ok(coordinates.into_iter().rev().collect())
}

fn triangle(x: Tensor, k: i32, keeps: fn(Tensor, i32) -> Result<Tensor>) -> Result<Tensor> {
    let steps = |axis| tf::range(tf::shape(&x, ())?.slice(s![axis])?);
    tf::where_(keeps(tf::subtract(steps(-1), tf::expand_dims(steps(-2), 1))?, k), &x, tf::zeros_like(&x))
}

/// The matrix with a vector on a diagonal, or that diagonal of a matrix.
fn diag(x: Tensor, offset: i32) -> Result<Tensor> {
    match x.rank() {
        Some(1) => tf::linalg::diag(x, tf::linalg::Diagonals::new().k(offset)),
        Some(2) => diagonal(&x, offset),
        _ => bail!("it takes a vector or a matrix, not shape {}", x.shape()),
    }
}

/// It is empty if the offset lies outside the matrices.
fn diagonal(matrices: &Tensor, offset: i32) -> Result<Tensor> {
    let skipped = i64::from(offset).abs();
    tf::linalg::diag_part(part(matrices, if offset < 0 { -2 } else { -1 }, skipped..), ())
}

fn chosen_diagonal(a: &Arguments, x: Tensor) -> Result<Tensor> {
    diagonal(&with_last(&x, &[a.or("axis1", 0)?, a.or("axis2", 1)?])?, a.or("offset", 0)?)
}

/// A block that would reach outside the tensor is moved inside.
fn update_slice(a: &Arguments) -> Result<Tensor> {
    let x = a.x()?;
    let updates = a.like("updates", &x)?;
    let block = tf::shape(&updates, ())?;
    let starts = tf::maximum(tf::minimum(a.vector("start_indices"), tf::shape(&x, ())? - &block), 0)?;
    let bounds = [starts.clone(), tf::add(starts, &block)?, tf::ones_like(block)?];
    op("TensorStridedSliceUpdate").input(x).inputs(bounds).input(updates).output()
}

fn scatter_update(a: &Arguments) -> Result<Tensor> {
    let (x, indices) = (a.x()?, a.cast("indices", DType::Int32)?);
    let updates = a.like("updates", &x)?;
    match a.get::<Option<String>>("reduction")?.as_deref() {
        None => tf::tensor_scatter_nd_update(x, indices, updates),
        Some("add") => tf::tensor_scatter_nd_add(x, indices, updates),
        Some("max") => tf::tensor_scatter_nd_max(x, indices, updates),
        Some("min") => tf::tensor_scatter_nd_min(x, indices, updates),
        Some("mul") => {
            let places = tf::reshape(tf::range(tf::size(&x, ())?), tf::shape(&x, ()))?;
            let factors = math::unsorted_segment_prod(updates, tf::gather_nd(places, indices), tf::size(&x, ()))?;
            tf::multiply(&x, tf::reshape(factors, tf::shape(&x, ())))
        }
        Some(other) => bail!("reduction must be add, max, min or mul, not {other:?}"),
    }
}
