//! Sorting, and searching what is sorted.

use crate::{
    DType, IntoTensor, Result, Tensor, bail, math, op, options, range, rank, reshape, reverse, s, shape, transpose,
    where_,
};

options! {
    /// The keyword arguments of [`sort`] and [`argsort`]. An axis or a direction converts into it.
    Sort {
        /// The axis to sort along; the last by default.
        axis: i64 = -1,
        /// `ASCENDING`, which is the default, or `DESCENDING`.
        direction: String as into = "ASCENDING".into(),
    }
    from i64 => axis
    from &str => direction
}

/// The elements in order along an axis. NaN counts as the greatest.
///
/// ```
/// # use ferroflow_core as tf;
/// assert_eq!(tf::sort([3, 1, 2], ())?.to_vec::<i32>()?, [1, 2, 3]);
/// assert_eq!(tf::argsort([3, 1, 2], "DESCENDING")?.to_vec::<i32>()?, [0, 2, 1]);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn sort(values: impl IntoTensor, options: impl Into<Sort>) -> Result<Tensor> {
    sorted(values.into_tensor()?, options.into(), false)
}

/// The int32 positions that would [`sort`] the elements. Equal ones keep their order.
#[track_caller]
pub fn argsort(values: impl IntoTensor, options: impl Into<Sort>) -> Result<Tensor> {
    sorted(values.into_tensor()?, options.into(), true)
}

#[track_caller]
fn sorted(values: Tensor, Sort { axis, direction }: Sort, wants_positions: bool) -> Result<Tensor> {
    let axes = range(rank(&values))?;
    let (axis, last) = (axes.slice(s![axis])?, axes.slice(s![-1])?);
    let swap = where_(axes.equal(&axis), &last, where_(axes.equal(&last), &axis, &axes))?;
    let rows = transpose(values, &swap)?;
    let len = shape(&rows, ())?.slice(s![-1])?;
    let result = match direction.as_str() {
        "DESCENDING" => {
            math::top_k(rows, len).map(|(values, positions)| if wants_positions { positions } else { values })
        }
        "ASCENDING" => {
            // Reversing before and after keeps ties in order, and unlike negating suits every dtype.
            let (values, positions) = math::top_k(reverse(rows, [-1]), &len)?;
            reverse(if wants_positions { (len - 1 - positions).eval()? } else { values }, [-1])
        }
        _ => bail!("sort: direction must be ASCENDING or DESCENDING, not {direction:?}"),
    };
    transpose(result, swap)
}

options! {
    /// The keyword arguments of [`searchsorted`]. A side converts into it.
    SearchSorted {
        /// Whether a value goes `left` of its equals, which is the default, or `right`.
        side: String as into = "left".into(),
        /// The dtype of the positions; int32 by default.
        out_type: DType = DType::Int32,
    }
    from &str => side
}

/// Where each value would go in the matching row of `sorted_sequence`, which rises along its last axis.
#[track_caller]
pub fn searchsorted(
    sorted_sequence: impl IntoTensor,
    values: impl IntoTensor,
    options: impl Into<SearchSorted>,
) -> Result<Tensor> {
    let (sequence, values, SearchSorted { side, out_type }) =
        (sorted_sequence.into_tensor()?, values.into_tensor()?, options.into());
    let name = match side.as_str() {
        "left" => "LowerBound",
        "right" => "UpperBound",
        _ => bail!("searchsorted: side must be left or right, not {side:?}"),
    };
    let as_rows = |x: &Tensor| {
        let sizes = shape(x, ())?;
        reshape(x, (math::reduce_prod(sizes.slice(s![..-1]), ()), sizes.slice(s![-1])))
    };
    let positions = op(name).input(as_rows(&sequence)).input(as_rows(&values)).attr("out_type", out_type).output();
    reshape(positions, shape(values, ()))
}
