//! Joining tensors, and splitting one.

use super::prelude::*;

definitions! { |a|
    in Some("numpy") => {
        Concatenate "xs | axis" join(a.list()?, if a.mentions("axis") { a.get("axis")? } else { Some(0) });
        Append "x1 x2 | axis" a.pair(|x, y| join(vec![x.clone(), y.clone()], a.get("axis")?));
        Stack "x | axis" tf::stack(a.list()?, a.or("axis", 0)?);
        Vstack "xs" tf::concat(a.list()?, 0);
        Hstack "xs" a.list().and_then(|xs| tf::concat(&xs, i64::from(xs[0].rank() > Some(1))));
        Dstack "xs" tf::concat(a.list()?.into_iter().map(with_depth), 2);
        ColumnStack "xs" tf::concat(a.list()?.into_iter().map(as_columns), 1);

        Split "x | indices_or_sections axis | sizes" split(a, a.or("axis", 0)?);
        Vsplit "x | indices_or_sections" split(a, 0);
        Hsplit "x | indices_or_sections" split(a, i64::from(a.x()?.rank() > Some(1)));
        Dsplit "x | indices_or_sections" split(a, 2);
        ArraySplit "x | indices_or_sections axis" split_unevenly(&a.x()?, a.get("indices_or_sections")?, a.or("axis", 0)?);
    }
    in Some("core") => {
        Unstack "x | num axis" tf::unstack(a.x(), a.or("axis", 0)?);
    }
}

/// Without an axis the parts are flattened, as in NumPy.
fn join(parts: Vec<Tensor>, axis: Option<i64>) -> Result<Tensor> {
    match axis {
        Some(axis) => tf::concat(parts, axis),
        None => tf::concat(parts.iter().map(|part| tf::reshape(part, [-1])), 0),
    }
}

fn with_depth(x: Tensor) -> Result<Tensor> {
    match x.rank() {
        Some(0 | 1) => tf::reshape(x, [1, -1, 1]),
        Some(2) => tf::expand_dims(x, 2),
        _ => Ok(x),
    }
}

fn as_columns(x: Tensor) -> Result<Tensor> {
    if x.rank() == Some(1) { tf::expand_dims(x, -1) } else { Ok(x) }
}

fn split(a: &Arguments, axis: i64) -> Result<Tensors> {
    let x = a.x()?;
    if a.has("sizes") {
        return tf::split(x, a.vector("sizes"), axis);
    }
    if a.value("indices_or_sections").is_number() {
        return tf::split(x, a.get::<usize>("indices_or_sections")?, axis);
    }
    let ends: Vec<i64> = a.get("indices_or_sections")?;
    let piece = |index: usize| {
        let start = index.checked_sub(1).map_or(0, |before| ends[before]);
        ends.get(index).map_or_else(|| part(&x, axis, start..), |&end| part(&x, axis, start..end))
    };
    (0..=ends.len()).map(piece).collect()
}

/// The first parts are longer by one, if the count does not divide the size.
fn split_unevenly(x: &Tensor, count: usize, axis: i64) -> Result<Tensors> {
    let length = size_of(x, axis)?;
    let is_longer = tf::range(size(count)?)?.less(math::floormod(&length, size(count)))?;
    tf::split(x, math::floordiv(length, size(count))? + tf::cast(is_longer, DType::Int32), axis)
}
