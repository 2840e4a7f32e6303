//! The default graph, and what is added to it or read from it besides plain ops.

use ferroflow_core::internal::Op;
use ferroflow_core::internal::graphs::{Site, context, dispatch};
use ferroflow_core::{self as tf, DType, Graph, IntoTensor, Operation, Result, Tensor, TensorShape, error};

/// Makes a new graph this thread's default, so that ops are added to it from now on and give symbolic tensors.
pub fn reset_default_graph() {
    context::with(|context| context.graph = Some(Graph::new()));
}

/// Gives this thread a default graph, unless it has one. [`Graph::as_default`] does so for a while.
pub fn disable_eager_execution() {
    if tf::executing_eagerly() {
        reset_default_graph();
    }
}

/// Leaves this thread without a default graph, so that ops run at once again.
pub fn enable_eager_execution() {
    context::with(|context| context.graph = None);
}

/// The graph that ops are added to.
///
/// # Errors
/// If they run eagerly.
pub fn get_default_graph() -> Result<Graph> {
    context::graph().ok_or_else(|| {
        error!(FailedPrecondition, "there is no default graph; call disable_eager_execution, or use Graph::as_default")
    })
}

fn add_named(op: Op, inputs: &[Tensor], name: &str) -> Result<Tensor> {
    get_default_graph()?;
    Ok(dispatch(op, inputs.into(), Site { location: None, node: Some(name) })?.remove(0))
}

/// A tensor whose value each run must feed. A size of -1 is any size.
///
/// # Errors
/// If there is no default graph.
pub fn placeholder(dtype: DType, shape: impl Into<TensorShape>, name: &str) -> Result<Tensor> {
    get_default_graph()?.placeholder(name, &tf::TensorSpec::new(shape, dtype))
}

/// A tensor that is `input` unless a run feeds it.
///
/// # Errors
/// If there is no default graph, or `input` does not have the shape.
pub fn placeholder_with_default(input: impl IntoTensor, shape: impl Into<TensorShape>, name: &str) -> Result<Tensor> {
    let mut op = Op::new("PlaceholderWithDefault")?;
    op.set("shape", shape.into().into())?;
    add_named(op, &[input.into_tensor()?], name)
}

/// The tensor under a name of your choice: what Python's `name=` gives.
///
/// # Errors
/// If there is no default graph.
pub fn named(tensor: impl IntoTensor, name: &str) -> Result<Tensor> {
    add_named(Op::new("Identity")?, &[tensor.into_tensor()?], name)
}

/// One operation that has all the effects of `work`, such as its assignments, in their order.
///
/// # Errors
/// If there is no default graph, or `work` fails.
pub fn operation(name: &str, work: impl FnOnce() -> Result<()>) -> Result<Operation> {
    get_default_graph()?.group_effects(name, work)
}
