//! How NumPy's functions run: at once, and never on a value that a gradient or a trace has to follow.

use std::panic::Location;

use super::NDArray;
use super::promotion::own_dtype;
use crate::dispatch::context::{self, Context};
use crate::dispatch::placer;
use crate::{IntoTensor, Result, autodiff, error};

/// Runs ops at once and on the CPU, even while tracing, with the caller's line in any error.
///
/// The tapes go on recording, which is how [`array`] can tell that a value comes from one that they watch.
#[track_caller]
pub fn eagerly<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let location = Location::caller();
    let inner = context::with(|outer| Context {
        tapes: outer.tapes.clone(),
        refuses_variables: outer.refuses_variables || outer.graph.is_some(),
        ..Context::default()
    });
    context::replacing(inner, || placer::on_host(work)).map_err(|error| error.at(location))
}

/// [`eagerly`] for work that gives one array.
#[track_caller]
pub fn compute<T: IntoTensor>(work: impl FnOnce() -> Result<T>) -> Result<NDArray> {
    eagerly(|| array(work()))
}

/// A value as an array, for a computation that a gradient could flow through.
///
/// # Errors
/// If it is symbolic, or a tape watches it.
pub fn array(value: impl IntoTensor) -> Result<NDArray> {
    let operand = value.into_operand()?;
    let dtype = own_dtype(&operand);
    let tensor = operand.settle(Some(dtype))?;
    if autodiff::is_watched_now(&tensor) {
        return Err(error!(
            FailedPrecondition,
            "a tape watches this value, and no gradient flows through np; use the tf function, or .numpy() for the \
             values alone"
        ));
    }
    tensor.try_into()
}

/// A value as an array, for a caller that asks for its values alone, whatever the tapes watch.
#[track_caller]
pub(super) fn values(value: impl IntoTensor) -> Result<NDArray> {
    eagerly(|| {
        context::with(|context| context.tapes.clear());
        array(value)
    })
}
