//! Loops over the rows of tensors, which may be ragged or sparse.

use ferroflow_core::internal::sweep;
use ferroflow_core::{self as tf, FromTensors, IntoLoopVars, IntoTensors, Result, Tensor, Tensors, error};

use crate::rows::Rows;

/// Folds the rows of `elems` into a state. Returns the last state, and what `body` gives besides for each row, stacked.
fn over_rows(
    body: &dyn Fn(Tensors, Tensors) -> Result<(Tensors, Tensors)>,
    elems: &Tensors,
    initial: &Tensors,
) -> Result<(Tensors, Tensors)> {
    let structure = std::cell::RefCell::new(Tensors::new());
    // The rows of a ragged or sparse tensor are not those of its parts, so the loop goes over their numbers instead.
    let composites = elems.has_composite().then(|| Rows::of(elems)).transpose()?;
    let sequences = match &composites {
        Some(rows) => vec![tf::range(rows.count())?],
        None => elems.to_vec(),
    };
    let advance = |carried: &[Tensor], slices: &[Tensor]| {
        let row = match &composites {
            Some(rows) => rows.get(&slices[0])?,
            None => elems.repack(slices.to_vec())?,
        };
        let (carried, made) = body(initial.repack(carried.to_vec())?, row)?;
        if made.has_composite() {
            return Err(error!(
                Unimplemented,
                "a ragged or sparse result for each row cannot be stacked; make it dense"
            ));
        }
        structure.replace(made.clone());
        Ok((carried.into(), made.into()))
    };
    let (last, stacked) = sweep(&advance, initial.to_vec(), &sequences)?;
    Ok((initial.repack(last)?, structure.into_inner().repack(stacked)?))
}

/// Applies `function` to each row of `elems`, which may be ragged or sparse, and stacks the results.
///
/// ```
/// use ferroflow as tf;
///
/// let sums = tf::map_fn(|row: tf::Tensor| tf::reduce_sum(row, ()), tf::constant([[1, 2], [3, 4]]))?;
/// assert_eq!(sums.to_vec::<i32>()?, [3, 7]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the tensors of `elems` differ in their counts of rows, or the results in their shapes.
pub fn map_fn<X: FromTensors, Y: IntoTensors + FromTensors>(
    function: impl Fn(X) -> Result<Y>,
    elems: impl IntoTensors,
) -> Result<Y> {
    let body = |nothing, row: Tensors| Ok((nothing, function(row.unpack()?).into_tensors()?));
    over_rows(&body, &elems.into_tensors()?, &Tensors::new())?.1.unpack()
}

/// Like [`foldl`], but returns every state after the first, stacked.
///
/// # Errors
/// As for [`map_fn`].
pub fn scan<S: IntoTensors + FromTensors, X: FromTensors>(
    function: impl Fn(S, X) -> Result<S>,
    elems: impl IntoTensors,
    initializer: impl IntoLoopVars,
) -> Result<S> {
    let body = |state: Tensors, row: Tensors| {
        function(state.unpack()?, row.unpack()?).into_tensors().map(|next| (next.clone(), next))
    };
    over_rows(&body, &elems.into_tensors()?, &initializer.into_loop_vars()?)?.1.unpack()
}

/// Folds the rows of `elems` into a state, from the first to the last.
///
/// # Errors
/// As for [`map_fn`].
pub fn foldl<S: IntoTensors + FromTensors, X: FromTensors>(
    function: impl Fn(S, X) -> Result<S>,
    elems: impl IntoTensors,
    initializer: impl IntoLoopVars,
) -> Result<S> {
    let body =
        |state: Tensors, row: Tensors| Ok((function(state.unpack()?, row.unpack()?).into_tensors()?, Tensors::new()));
    over_rows(&body, &elems.into_tensors()?, &initializer.into_loop_vars()?)?.0.unpack()
}
