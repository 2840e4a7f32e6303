//! The operators that TensorFlow Lite took from StableHLO. The reader of JAX's exports dispatches them.

use ferroflow_stablehlo::SingleOperation;

use crate::prelude::*;

fn integers(node: &Node, field: usize) -> Result<Vec<i64>> {
    Ok(node.operator.options.vector(field)?)
}

/// An operation whose attributes `names` are the lists in the fields from `first` on.
fn with_lists(node: &Node, name: &str, first: usize, names: &[&str]) -> Result<SingleOperation> {
    let set =
        |operation: SingleOperation, (name, field): (&&str, usize)| operation.integers(name, integers(node, field)?);
    names.iter().zip(first..).try_fold(SingleOperation::new(name), set)
}

fn rank(x: &Tensor) -> Result<usize> {
    x.rank().ok_or_else(|| error!(InvalidArgument, "the rank of an input is not known"))
}

pub(super) fn elementwise(node: &Node, name: &str) -> Result<Tensor> {
    SingleOperation::new(name).apply(&node.inputs()?, None)
}

pub(super) fn pad(node: &Node) -> Result<Tensor> {
    let amounts = [integers(node, 0)?, integers(node, 1)?, integers(node, 2)?];
    op("XlaPad").input(node.input(0)?).input(node.scalar(1)).inputs(amounts).output()
}

/// Moves the elements apart, and fills the gaps.
pub(super) fn dilate(node: &Node) -> Result<Tensor> {
    let distances = node.input(1)?;
    let none = tf::zeros_like(distances)?;
    op("XlaPad").input(node.input(0)?).input(node.scalar(2)).inputs([&none, &none]).input(distances - 1).output()
}

pub(super) fn gather(node: &Node) -> Result<Tensor> {
    let vector_axis = node.operator.options.get(3, 0i64)?;
    let index_rank = rank(node.input(1)?)?;
    let batch_rank = index_rank - usize::from((0..index_rank as i64).contains(&vector_axis));
    with_lists(node, "gather", 0, &["offset_dims", "collapsed_slice_dims", "start_index_map"])?
        .integer("index_vector_dim", vector_axis)
        .integers("slice_sizes", integers(node, 4)?)?
        .apply(&node.inputs()?, Some(batch_rank + integers(node, 0)?.len()))
}

pub(super) fn scatter(node: &Node) -> Result<Tensor> {
    with_lists(node, "scatter", 1, &["update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"])?
        .integer("index_vector_dim", node.operator.options.get(4, 0i64)?)
        .integer("unique_indices", node.flag(5)?.into())
        .combining(combiner(node, node.int(6)?)?)
        .apply(&node.inputs()?, None)
}

pub(super) fn reduce_window(node: &Node) -> Result<Tensor> {
    let x = node.input(0)?;
    let rank = rank(x)?;
    let list =
        |field, default: Vec<i64>| integers(node, field).map(|list| if list.is_empty() { default } else { list });
    let [sizes, strides, base_dilations, dilations] = [0, 1, 2, 3].map(|field| list(field, vec![1; rank]));
    let padding = list(4, vec![0; 2 * rank])?;
    let before = Vec::from_iter(padding.iter().step_by(2).copied());
    let after = Vec::from_iter(padding.iter().skip(1).step_by(2).copied());
    let between = Vec::from_iter(base_dilations?.iter().map(|distance| distance.saturating_sub(1)));

    let amounts = [before, after, between];
    let padded = match amounts.iter().flatten().any(|&amount| amount != 0) {
        true => op("XlaPad").input(x).input(node.scalar(1)).inputs(amounts).output()?,
        false => x.clone(),
    };
    let combiner = combiner(node, node.int(5)?)?.ok_or_else(|| error!(InvalidArgument, "its body is empty"))?;
    over_windows(&padded, node.scalar(1)?, combiner, [sizes?, strides?, dilations?])
}

/// The earlier operator, which takes its window as inputs and does not pad.
pub(super) fn reduce_plain_window(node: &Node) -> Result<Tensor> {
    const COMBINERS: [&str; 6] = ["add", "multiply", "minimum", "maximum", "and", "or"];
    let number = node.int(0)?;
    let combiner = COMBINERS.get((number as usize).wrapping_sub(1));
    let combiner = combiner.ok_or_else(|| error!(InvalidArgument, "there is no reduction {number}"))?;
    let [sizes, strides, dilations] = [2, 3, 4].map(|index| node.input(index)?.to_vec::<i64>());
    over_windows(node.input(0)?, node.scalar(1)?, combiner, [sizes?, strides?, dilations?])
}

/// Combines `first` with the elements of each window, which is given by its sizes, strides and dilations.
fn over_windows(x: &Tensor, first: Tensor, combiner: &str, window: [Vec<i64>; 3]) -> Result<Tensor> {
    ensure!(window.iter().flatten().all(|&number| number > 0), "the window {window:?} must hold positive numbers");
    let [sizes, strides, dilations] = window;
    let operation = SingleOperation::new("reduce_window")
        .combining(Some(combiner))
        .integers("window_dimensions", sizes)?
        .integers("window_strides", strides)?
        .integers("window_dilations", dilations)?
        .integers("base_dilations", vec![1; rank(x)?])?
        .integers("padding", vec![0; 2 * rank(x)?])?;
    // StableHLO may count its first value any number of times, and TensorFlow Lite counts it once.
    let neutral = match combiner {
        "add" => tf::cast(0, x.dtype())?,
        "multiply" => tf::cast(1, x.dtype())?,
        _ => return operation.apply(&[x.clone(), first], None),
    };
    SingleOperation::new(combiner).apply(&[operation.apply(&[x.clone(), neutral], None)?, first], None)
}

/// StableHLO's name for the one operator of a subgraph, if it has any. TensorFlow Lite runs no other bodies.
fn combiner(node: &Node, subgraph: i32) -> Result<Option<&'static str>> {
    let model = tflite::Model::parse(&node.loaded.bytes)?;
    let body = model.subgraph(subgraph as usize)?;
    let names = body.operators().take(2).map(|operator| Ok(operator?.name)).collect::<Result<Vec<_>>>()?;
    Ok(Some(match &*names.join(" and ") {
        "" => return Ok(None),
        "ADD" | "STABLEHLO_ADD" => "add",
        "MUL" | "STABLEHLO_MULTIPLY" => "multiply",
        "MAXIMUM" | "STABLEHLO_MAXIMUM" => "maximum",
        "MINIMUM" | "STABLEHLO_MINIMUM" => "minimum",
        "LOGICAL_AND" | "STABLEHLO_AND" => "and",
        "LOGICAL_OR" | "STABLEHLO_OR" => "or",
        other => return Err(error!(Unimplemented, "a body with {other} is not supported")),
    }))
}
