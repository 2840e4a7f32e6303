//! Branches and loops that work both eagerly and in a traced function.
//!
//! While tracing, a closure may be called more than once, and its ops run later.

use super::{Branch, Selector, branch, repeat};
use crate::{DType, FromTensors, IntoTensor, IntoTensors, Result, Tensor, Tensors, cast};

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
