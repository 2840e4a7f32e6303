//! Counting values, and finding them among others.

use super::prelude::*;
use crate::engine::dtypes::promote;

definitions! { |a|
    in Some("numpy") => {
        Bincount "x | weights minlength" bincount(a);
        Digitize "x bins" a.float_pair(|x, edges| places_in(edges, x, "right"));
        SearchSorted "sorted_sequence values | side" a.pair(|edges, x| places_in(edges, x, &a.text("side", "left")?));
        Histogram "x | bins range" histogram(a);
        IsIn "x1 x2 | assume_unique invert" a.pair(|x, set| is_in(x, set)?.not_equal(a.or("invert", false)?));
        Unique "x | sorted return_index return_inverse return_counts axis size fill_value" unique(a);
    }
}

fn bincount(a: &Arguments) -> Result<Tensor> {
    let x = a.x()?;
    let options = tf::math::Bincount::new().axis(-1).minlength(a.or("minlength", 0)?);
    if !a.has("weights") {
        return math::bincount(tf::cast(x, DType::Int32), options);
    }
    let weights = a.tensor("weights")?;
    let dtype = promote(x.dtype(), weights.dtype());
    math::bincount(tf::cast(x, DType::Int32), options.weights(tf::cast(weights, dtype)))
}

fn places_in(edges: &Tensor, values: &Tensor, side: &str) -> Result<Tensor> {
    ensure!(edges.rank() == Some(1), "the sorted values must be a vector, not of shape {}", edges.shape());
    tf::reshape(tf::searchsorted(edges, flat(values), tf::SearchSorted::new().side(side)), tf::shape(values, ()))
}

/// The counts, and the edges of the bins.
fn histogram(a: &Arguments) -> Result<Tensors> {
    let (x, bins) = (flat(a.float())?, a.or("bins", 10usize)?);
    let (low, high): (Tensor, Tensor) = match a.has("range") {
        true => tf::unstack(a.like("range", &x), 0)?.unpack()?,
        false => (tf::reduce_min(&x, ())?, tf::reduce_max(&x, ())?),
    };
    let margin = (tf::cast(low.equal(&high), x.dtype())? * 0.5).eval()?;
    let edges = tf::linspace(low - &margin, high + &margin, bins.saturating_add(1))?;
    // The last bin has both its edges. Values outside all bins fall into two more.
    let places = tf::where_(x.equal(part(&edges, 0, -1)), size(bins), places_in(&edges, &x, "right"))?;
    let counts = math::unsorted_segment_sum(tf::ones_like(&x), places, size(bins.saturating_add(2)))?;
    (counts.slice(s![1..-1]), edges).into_tensors()
}

fn is_in(x: &Tensor, set: &Tensor) -> Result<Tensor> {
    tf::reduce_any(tf::equal(tf::expand_dims(x, -1), flat(set)), -1)
}

/// The order that sorts rows by their first elements, then by their second, and so on.
fn lexical_order(rows: &Tensor) -> Result<Tensor> {
    let step = |(column, order): (Tensor, Tensor)| {
        let keys = tf::gather(tf::gather(rows, &column, 1), &order, 0)?;
        Ok((tf::subtract(column, 1)?, tf::gather(order, tf::argsort(keys, ()), 0)?))
    };
    let first = (tf::subtract(size_of(rows, 1), 1), tf::range(size_of(rows, 0)?));
    Ok(tf::while_loop(|(column, _): &(Tensor, Tensor)| column.greater_equal(0), step, first)?.1)
}

fn unique(a: &Arguments) -> Result<Tensors> {
    let (x, axis) = a.along()?;
    let items = move_axis(&x, axis, 0)?;
    let [mut values, mut inverse, mut counts] = op("UniqueWithCountsV2").input(&items).input([0]).unpack()?;
    let count = size_of(&values, 0)?;
    let mut firsts = math::unsorted_segment_min(tf::range(size_of(&items, 0)?), &inverse, &count)?;
    if a.or("sorted", true)? {
        let width = sizes_of(&items, 1..rank_of(items.shape())? as i64)?.iter().try_fold(size(1)?, tf::multiply)?;
        let order = lexical_order(&reshaped(&values, &[count, width])?)?;
        values = tf::gather(values, &order, 0)?;
        firsts = tf::gather(firsts, &order, 0)?;
        counts = tf::gather(counts, &order, 0)?;
        inverse = tf::gather(math::invert_permutation(order), inverse, 0)?;
    }
    if let Some(length) = a.get::<Option<usize>>("size")? {
        let filler = if a.has("fill_value") { a.like("fill_value", &values) } else { tf::cast(0, values.dtype()) };
        values = of_length(&values, length, filler?)?;
        firsts = of_length(&firsts, length, size(1)?)?;
        counts = of_length(&counts, length, size(0)?)?;
    }
    if !a.has("axis") {
        inverse = tf::reshape(inverse, tf::shape(a.x(), ()))?;
    }
    let mut results = vec![move_axis(&values, 0, axis)?];
    for (name, result) in [("return_index", firsts), ("return_inverse", inverse), ("return_counts", counts)] {
        results.extend(a.or(name, false)?.then_some(result));
    }
    if results.len() == 1 { results.remove(0).into_tensors() } else { results.into_tensors() }
}

/// `items` cut or filled up to `length` along the first axis.
fn of_length(items: &Tensor, length: usize, filler: Tensor) -> Result<Tensor> {
    let mut sizes = sizes_of(items, all_axes(items)?)?;
    sizes[0] = size(length)?;
    let longer = tf::concat([items.clone(), tf::fill(tf::stack(&sizes, 0), filler)?], 0)?;
    reshaped(part(&longer, 0, ..size(length)?), &sizes)
}
