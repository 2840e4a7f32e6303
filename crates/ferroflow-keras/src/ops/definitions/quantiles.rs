//! Sorting, and the values at places in the sorted order.

use super::prelude::*;
use crate::engine::dtypes::as_float;

definitions! { |a|
    in Some("numpy") => {
        Sort "x | axis" a.along_last().and_then(|(x, axis)| tf::sort(x, tf::Sort::new().axis(axis)));
        Argsort "x | axis" order(a);
        // A whole order is also a partition around any place.
        Argpartition "x | kth axis" order(a);
        Median "x | axis keepdims" quantile(a, tf::constant(0.5f32)?, Nans::Spread);
        Quantile "x q | axis method keepdims" quantile(a, shares(a, 1.)?, Nans::Spread);
        Percentile "x q | axis method keepdims" quantile(a, shares(a, 100.)?, Nans::Spread);
        Nanmedian "x | axis keepdims" quantile(a, tf::constant(0.5f32)?, Nans::Ignored);
        Nanquantile "x q | axis method keepdims" quantile(a, shares(a, 1.)?, Nans::Ignored);
        Nanpercentile "x q | axis method keepdims" quantile(a, shares(a, 100.)?, Nans::Ignored);
    }
    in Some("math") => {
        TopK "x | k sorted is_stable | index_type" math::top_k(a.x(), a.tensor("k"))?;
        InTopK "targets predictions | k" in_top_k(a);
    }
}

#[derive(PartialEq)]
enum Nans {
    /// One makes the result a NaN.
    Spread,
    Ignored,
}

fn order(a: &Arguments) -> Result<Tensor> {
    let (x, axis) = a.along_last()?;
    tf::argsort(x, tf::Sort::new().axis(axis))
}

fn shares(a: &Arguments, whole: f64) -> Result<Tensor> {
    tf::divide(as_float(&a.tensor("q")?), whole)
}

/// The result has the axes of `shares` first.
fn quantile(a: &Arguments, shares: Tensor, nans: Nans) -> Result<Tensor> {
    let x = a.float()?;
    let axes = a.or("axis", all_axes(&x)?)?;
    let reduced = axes.iter().map(|&axis| Ok(resolve(axis, x.shape())? as i64)).collect::<Result<Vec<_>>>()?;
    let kept = Vec::from_iter(all_axes(&x)?.into_iter().filter(|axis| !reduced.contains(axis)));
    let count_of = |axes: &[i64]| sizes_of(&x, axes.iter().copied())?.iter().try_fold(size(1)?, tf::multiply);
    let rows = reshaped(with_last(&x, &reduced), &[count_of(&kept)?, count_of(&reduced)?])?;

    let nan_count = tf::reduce_sum(tf::cast(is_nan(&rows), DType::Int32), tf::Reduce::from(1).keepdims(true))?;
    let number_count = tf::subtract(count_of(&reduced), &nan_count)?;
    let sorted = tf::sort(without_nans(rows, f64::INFINITY), ())?;
    // Keras works out the places in float64 unless it has NaNs to leave out.
    let exact = if nans == Nans::Spread { DType::Float64 } else { x.dtype() };
    let last = tf::cast(tf::maximum(&number_count - 1, 0), exact)?;
    let places = tf::clip_by_value(&last * tf::cast(flat(&shares), exact), 0, &last)?;
    let values = between(&sorted, &places, &a.text("method", "linear")?)?;
    let is_nan = if nans == Nans::Spread { nan_count.greater(0) } else { number_count.equal(0) };
    let by_share = tf::transpose(tf::where_(is_nan, f64::NAN, values), ())?;

    let keeps_axes = a.or("keepdims", false)?;
    let mut sizes = sizes_of(&shares, all_axes(&shares)?)?;
    for axis in all_axes(&x)?.into_iter().filter(|axis| keeps_axes || kept.contains(axis)) {
        sizes.push(if kept.contains(&axis) { size_of(&x, axis) } else { size(1) }?);
    }
    reshaped(by_share, &sizes)
}

/// The values of each sorted row at places that may lie between two elements.
fn between(sorted: &Tensor, places: &Tensor, method: &str) -> Result<Tensor> {
    let at = |places: Result<Tensor>| {
        tf::gather(sorted, tf::cast(places, DType::Int32), tf::Gather::new().axis(1).batch_dims(1))
    };
    let (lower, higher) = (at(tf::floor(places))?, at(math::ceil(places))?);
    match method {
        "lower" => Ok(lower),
        "higher" => Ok(higher),
        "nearest" => at(tf::round(places)),
        "midpoint" => ((lower + higher) * 0.5).eval(),
        "linear" => {
            let fraction = tf::cast(places - tf::floor(places), sorted.dtype())?;
            // Between two infinities the difference would be a NaN.
            tf::where_(lower.equal(&higher), &lower, (&higher - &lower) * fraction + &lower)
        }
        _ => bail!("method must be linear, lower, higher, midpoint or nearest, not {method:?}"),
    }
}

fn in_top_k(a: &Arguments) -> Result<Tensor> {
    let (targets, scores) = (a.x()?, tf::cast(a.tensor("predictions"), DType::Float32)?);
    let rows = reshaped(&scores, &[tf::constant(-1)?, size_of(&scores, -1)?])?;
    let k = a.like("k", &targets)?;
    tf::reshape(math::in_top_k(flat(&targets), rows, k), tf::shape(&targets, ()))
}
