//! Branches and loops that work both eagerly and in a traced function.
//!
//! While tracing, a closure may be called more than once, and its ops run later. A traced branch or loop has a first
//! derivative; higher ones need it to run eagerly.

use super::{Branch, Selector, branch, repeat, sweep};
use crate::value::tensors::Rows;
use crate::{DType, FromTensors, IntoTensor, IntoTensors, Result, Tensor, Tensors, cast, error};

/// Runs `true_fn` if `pred` holds, and `false_fn` otherwise.
///
/// ```
/// use ferroflow as tf;
///
/// let collatz = tf::function(|n: tf::Tensor| tf::cond((&n % 2).eval()?.equal(0), || n.floordiv(2), || (&n * 3 + 1).eval()));
/// assert_eq!(collatz.call(tf::constant(6))?.item::<i32>()?, 3);
/// assert_eq!(collatz.call(tf::constant(3))?.item::<i32>()?, 10);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the branch fails, or while tracing if the two return different dtypes.
pub fn cond<R: IntoTensors + FromTensors>(
    pred: impl IntoTensor,
    true_fn: impl Fn() -> Result<R>,
    false_fn: impl Fn() -> Result<R>,
) -> Result<R> {
    branch(Selector::Truth, &pred.into_tensor()?, &[&|| true_fn().into_tensors(), &|| false_fn().into_tensors()])?
        .unpack()
}

/// Runs the branch that `branch_index` numbers, or the last if it is out of range.
///
/// # Errors
/// As for [`cond`], and if there is no branch.
pub fn switch_case<R: IntoTensors + FromTensors>(
    branch_index: impl IntoTensor,
    branch_fns: &[&dyn Fn() -> Result<R>],
) -> Result<R> {
    let flat: Vec<_> = branch_fns.iter().map(|function| move || function().into_tensors()).collect();
    let branches: Vec<Branch> = flat.iter().map(|function| function as Branch).collect();
    branch(Selector::Index, &cast(branch_index, DType::Int32)?, &branches)?.unpack()
}

/// Runs the function of the first predicate that holds, or `default` if none does.
///
/// # Errors
/// As for [`cond`].
pub fn case<R: IntoTensors + FromTensors>(
    pred_fn_pairs: &[(Tensor, &dyn Fn() -> Result<R>)],
    default: &dyn Fn() -> Result<R>,
) -> Result<R> {
    match pred_fn_pairs {
        [] => default(),
        [(pred, function), rest @ ..] => cond(pred, function, || case(rest, default)),
    }
}

/// What a loop's state can start from: tensors or anything that makes one, and tuples of those.
pub trait IntoLoopVars {
    #[doc(hidden)]
    fn into_loop_vars(self) -> Result<Tensors>;
}

macro_rules! loop_vars {
    (tuples $(($($type:ident $item:ident),*))*) => {$(
        impl<$($type: IntoLoopVars),*> IntoLoopVars for ($($type,)*) {
            fn into_loop_vars(self) -> Result<Tensors> {
                let ($($item,)*) = self;
                ($($item.into_loop_vars(),)*).into_tensors()
            }
        }
    )*};
    ($($type:ty),*: $convert:expr) => {$(
        impl IntoLoopVars for $type {
            fn into_loop_vars(self) -> Result<Tensors> {
                $convert(self).into_tensors()
            }
        }
    )*};
}

loop_vars!(i32, i64, f32, f64, bool: crate::constant);
loop_vars!(Tensor, &Tensor, Result<Tensor>, crate::Expr, Tensors, &Tensors, Vec<Tensor>, crate::TensorArray: std::convert::identity);
loop_vars!(tuples (A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e) (A a, B b, C c, D d, E e, F f));

/// Replaces the state by `body` of it for as long as `cond` of it holds, and returns the last state. Shapes may change
/// from one round to the next, but dtypes may not. [`TensorArray`](crate::TensorArray) has an example.
///
/// # Errors
/// If a closure fails, or `body` returns other dtypes than it takes.
pub fn while_loop<S: IntoTensors + FromTensors>(
    cond: impl Fn(&S) -> Result<Tensor>,
    body: impl Fn(S) -> Result<S>,
    loop_vars: impl IntoLoopVars,
) -> Result<S> {
    repeat(
        &|state| cond(&state.clone().unpack()?),
        &|state| body(state.unpack()?).into_tensors(),
        loop_vars.into_loop_vars()?,
    )?
    .unpack()
}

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
        Some(rows) => vec![crate::range(rows.count())?],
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
