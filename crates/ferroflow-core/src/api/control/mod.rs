//! Branches and loops. Eagerly they are the host's own, so a tape sees each op that runs. While tracing they become one
//! op whose attributes are functions.

mod branch;
pub(super) mod functions;
pub(crate) mod recorded;
mod repeat;
mod sweep;
mod trail;

pub(crate) use branch::{Branch, Selector, branch};
pub(crate) use repeat::{repeat, with_shaped_lists};
pub use sweep::sweep;

use crate::dispatch::{OpBuilder, context};
use crate::value::tensor::symbol::Step;
use crate::{ConcreteFunction, DType, Result, Tensor, autodiff, ensure};

/// The tensors from outside that the functions of one op need as further inputs: what they captured, and what a tape
/// wants the gradient of.
fn outer_inputs(functions: &[ConcreteFunction]) -> Vec<Tensor> {
    let is_watched =
        |tensor: &&Tensor| context::with(|context| autodiff::watch_any(&context.tapes, [*tensor].into_iter()));
    let mut seen = rustc_hash::FxHashSet::default();
    let wanted = functions
        .iter()
        .flat_map(|function| function.captures().iter().chain(function.watchable().iter().filter(is_watched)));
    wanted.filter(|tensor| seen.insert(tensor.id())).cloned().collect()
}

/// Adds the op of a branch or loop, in a form that has a gradient if a tape wants one.
fn emit(call: impl Fn() -> OpBuilder, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let plain = |inputs: &[Tensor]| Ok(call().inputs(inputs).run()?.into_vec());
    let is_watched = context::with(|context| autodiff::watch_any(&context.tapes, inputs.iter()));
    if is_watched { recorded::record(&plain, inputs) } else { plain(inputs) }
}

fn refuse_between_layers(tensors: &[Tensor]) -> Result<()> {
    let is_between_layers = tensors.iter().any(|tensor| Step::of(tensor).is_some());
    ensure!(!is_between_layers, "a branch or loop cannot stand between layers; call it inside a layer");
    Ok(())
}

/// TensorFlow's truth of a tensor: a scalar is true unless it is zero or empty text, and others unless they are empty.
pub(crate) fn is_true(tensor: &Tensor) -> Result<bool> {
    match (tensor.rank(), tensor.dtype()) {
        (Some(0), DType::Bool) => tensor.item(),
        (Some(0), DType::String) => Ok(!tensor.item::<crate::ByteString>()?.is_empty()),
        (Some(0), _) => crate::ops::cast::cast(tensor.at_home()?, DType::Bool)?.item(),
        _ => Ok(tensor.count() > 0),
    }
}
