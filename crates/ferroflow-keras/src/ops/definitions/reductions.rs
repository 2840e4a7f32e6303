//! Sums, extremes and averages along axes, with or without the NaNs.

use super::prelude::*;

definitions! { |a|
    in Some("numpy") => {
        Sum "x | axis keepdims" tf::reduce_sum(a.widened(), a.reduction()?);
        Prod "x | axis keepdims dtype" tf::reduce_prod(a.typed("dtype", a.widened()), a.reduction()?);
        Mean "x | axis keepdims" tf::reduce_mean(if a.keeps_dtypes() { a.x() } else { a.float() }, a.reduction()?);
        Max | Amax "x | axis keepdims initial" extreme(a, GREATEST);
        Min | Amin "x | axis keepdims initial" extreme(a, LEAST);
        Ptp "x | axis keepdims" tf::subtract(extreme(a, GREATEST), extreme(a, LEAST));
        Std "x | axis keepdims" math::reduce_std(a.float(), a.reduction()?);
        Var "x | axis keepdims" math::reduce_variance(a.float(), a.reduction()?);
        All "x | axis keepdims" tf::reduce_all(truth(a.x()), a.reduction()?);
        Any "x | axis keepdims" tf::reduce_any(truth(a.x()), a.reduction()?);
        CountNonzero "x | axis" tf::reduce_sum(tf::cast(truth(a.x()), DType::Int32), a.reduction()?);
        Average "x weights | axis" average(a);
        Argmax "x | axis keepdims | output_type" position(a, a.x()?, GREATEST);
        Argmin "x | axis keepdims | output_type" position(a, a.x()?, LEAST);
        Cumsum "x | axis dtype | exclusive reverse" running(a, a.x()?, tf::cumsum);
        Cumprod "x | axis dtype | exclusive reverse" running(a, a.x()?, math::cumprod);
        Diff "a | n axis" differences(a.x()?, a.or("n", 1)?, a.or("axis", -1)?);
        Trapezoid "y | x dx axis" trapezoid(a);

        Nansum "x | axis keepdims" tf::reduce_sum(without_nans(a.widened()?, 0.), a.reduction()?);
        Nanprod "x | axis keepdims" tf::reduce_prod(without_nans(a.widened()?, 1.), a.reduction()?);
        Nanmean "x | axis keepdims" mean_of_numbers(&a.float()?, &a.float()?, a.reduction()?);
        Nanvar "x | axis keepdims" variance_of_numbers(a);
        Nanstd "x | axis keepdims" tf::sqrt(variance_of_numbers(a));
        Nanmax "x | axis keepdims" extreme_number(a, GREATEST);
        Nanmin "x | axis keepdims" extreme_number(a, LEAST);
        Nanargmax "x | axis keepdims" position_of_number(a, GREATEST);
        Nanargmin "x | axis keepdims" position_of_number(a, LEAST);
        Nancumsum "x | axis dtype" running(a, without_nans(a.x()?, 0.)?, tf::cumsum);
        Nancumprod "x | axis dtype" running(a, without_nans(a.x()?, 1.)?, math::cumprod);
    }
    in Some("math") => {
        Logsumexp "x | axis keepdims" tf::reduce_logsumexp(a.float(), a.reduction()?);
        SegmentSum "data segment_ids | num_segments sorted" segments(a, "Sum");
        SegmentProd "data segment_ids | num_segments sorted" segments(a, "Prod");
        SegmentMax "data segment_ids | num_segments sorted" segments(a, "Max");
        SegmentMin "data segment_ids | num_segments sorted" segments(a, "Min");
    }
}

/// One end of the numbers.
#[derive(Clone, Copy)]
struct End {
    reduce: fn(Tensor, tf::Reduce) -> Result<Tensor>,
    of_two: fn(Tensor, Tensor) -> Result<Tensor>,
    find: fn(Tensor, tf::Arg) -> Result<Tensor>,
    /// The other end.
    neutral: f64,
}

const GREATEST: End = End { reduce: tf::reduce_max, of_two: tf::maximum, find: tf::argmax, neutral: f64::NEG_INFINITY };
const LEAST: End = End { reduce: tf::reduce_min, of_two: tf::minimum, find: tf::argmin, neutral: f64::INFINITY };

/// Flags are added and multiplied as integers.
fn counted(x: Tensor) -> Result<Tensor> {
    if x.dtype() == DType::Bool { tf::cast(x, DType::Int32) } else { Ok(x) }
}

fn extreme(a: &Arguments, end: End) -> Result<Tensor> {
    let mut found = (end.reduce)(counted(a.x()?)?, a.reduction()?)?;
    if a.has("initial") {
        found = (end.of_two)(a.like("initial", &found)?, found)?;
    }
    tf::cast(found, a.x()?.dtype())
}

fn are_all_nans(a: &Arguments) -> Result<Tensor> {
    tf::reduce_all(is_nan(&a.x()?), a.reduction()?)
}

fn extreme_number(a: &Arguments, end: End) -> Result<Tensor> {
    if !a.x()?.dtype().is_floating() {
        return extreme(a, end);
    }
    tf::where_(are_all_nans(a), f64::NAN, (end.reduce)(without_nans(a.x()?, end.neutral)?, a.reduction()?))
}

fn position(a: &Arguments, x: Tensor, end: End) -> Result<Tensor> {
    let rank = rank_of(x.shape())?;
    let (x, axis) = a.along_in(x)?;
    let found = (end.find)(x, tf::Arg::from(axis).output_type(a.or("output_type", DType::Int32)?));
    match (a.or("keepdims", false)?, a.has("axis")) {
        (false, _) => found,
        (true, true) => tf::expand_dims(found, axis),
        (true, false) => tf::reshape(found, vec![1; rank]),
    }
}

/// It is -1 where there are only NaNs.
fn position_of_number(a: &Arguments, end: End) -> Result<Tensor> {
    tf::where_(are_all_nans(a), -1, position(a, without_nans(a.x()?, end.neutral)?, end))
}

fn running(a: &Arguments, x: Tensor, scan: fn(Tensor, tf::Cumulative) -> Result<Tensor>) -> Result<Tensor> {
    let (x, axis) = a.along_in(x)?;
    let options = tf::Cumulative::from(axis).exclusive(a.or("exclusive", false)?).reverse(a.or("reverse", false)?);
    scan(a.typed("dtype", counted(x))?, options)
}

fn average(a: &Arguments) -> Result<Tensor> {
    if !a.has("weights") {
        return tf::reduce_mean(a.float(), a.reduction()?);
    }
    a.float_pair(|x, weights| {
        let mut weights = weights.clone();
        if weights.rank() != x.rank() {
            let axes = a.or("axis", Vec::new())?;
            ensure!(axes.len() == 1 && weights.rank() == Some(1), "weights of another shape must lie along one axis");
            let axes_after = rank_of(x.shape())? - 1 - resolve(axes[0], x.shape())?;
            weights = (0..axes_after).try_fold(weights, |weights, _| tf::expand_dims(weights, -1))?;
        }
        let total = tf::reduce_sum(tf::broadcast_to(&weights, tf::shape(x, ())), a.reduction()?)?;
        tf::divide(tf::reduce_sum(x * weights, a.reduction()?), total)
    })
}

/// The mean of `values` where `x` is not a NaN.
fn mean_of_numbers(values: &Tensor, x: &Tensor, axes: tf::Reduce) -> Result<Tensor> {
    let is_number = tf::logical_not(is_nan(x))?;
    let count = tf::reduce_sum(tf::cast(&is_number, x.dtype()), axes.clone())?;
    tf::divide(tf::reduce_sum(tf::where_(is_number, values, 0), axes), count)
}

fn variance_of_numbers(a: &Arguments) -> Result<Tensor> {
    let x = a.float()?;
    let mean = mean_of_numbers(&x, &x, a.reduction()?.keepdims(true))?;
    mean_of_numbers(&tf::square(tf::where_(is_nan(&x), 0, &x - mean))?, &x, a.reduction()?)
}

fn differences(mut x: Tensor, order: usize, axis: i64) -> Result<Tensor> {
    const HIGHEST_ORDER: usize = 1000;
    ensure!(order <= HIGHEST_ORDER, "n must be at most {HIGHEST_ORDER}, not {order}");
    for _ in 0..order {
        let (later, earlier) = (part(&x, axis, 1..)?, part(&x, axis, ..-1)?);
        x = if x.dtype() == DType::Bool { later.not_equal(earlier) } else { tf::subtract(later, earlier) }?;
    }
    Ok(x)
}

fn trapezoid(a: &Arguments) -> Result<Tensor> {
    let axis = a.or("axis", -1)?;
    let heights = move_axis(&a.float()?, axis, -1)?;
    let widths = match a.has("x").then(|| a.like("x", &heights)).transpose()? {
        Some(places) if places.rank() == Some(1) => differences(places, 1, 0)?,
        Some(places) => differences(move_axis(&places, axis, -1)?, 1, -1)?,
        None => tf::cast(a.or("dx", 1.)?, heights.dtype())?,
    };
    tf::reduce_sum((part(&heights, -1, 1..)? + part(&heights, -1, ..-1)) * widths * 0.5, -1)
}

fn segments(a: &Arguments, how: &str) -> Result<Tensor> {
    let ids = a.tensor("segment_ids")?;
    if a.or("sorted", false)? {
        ensure!(!a.has("num_segments"), "sorted segments take no num_segments");
        return op(&format!("Segment{how}")).input(a.x()).input(ids).output();
    }
    let count = if a.has("num_segments") { a.tensor("num_segments") } else { tf::add(tf::reduce_max(&ids, ()), 1) };
    op(&format!("UnsortedSegment{how}")).input(a.x()).input(ids).input(count).output()
}
