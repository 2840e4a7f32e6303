//! Reading `tf.train.SequenceExample`s.

use ferroflow_core::internal::ops::Composite;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, IntoTensor, Result, Tensor, TensorShape, Tensors, ensure};

use super::example::{Feature, Features};
use crate::ragged;

/// Parses a vector of serialized sequence examples into their context, their feature lists, and the number of steps
/// in each dense list. Lists are [`Feature::fixed_len_sequence`], [`Feature::var_len`] or [`Feature::ragged`]. A dense
/// list that an example lacks is an error, unless it has [`Feature::allow_missing`].
#[track_caller]
pub fn parse_sequence_example(
    serialized: impl IntoTensor,
    context_features: impl IntoIterator<Item = (impl Into<String>, Feature)>,
    sequence_features: impl IntoIterator<Item = (impl Into<String>, Feature)>,
) -> Result<(Tensors, Tensors, Tensors)> {
    let serialized = serialized.into_tensor()?;
    let is_one_example = serialized.rank() == Some(0);
    let context = Features::new(context_features)?;
    let lists = Features::new(sequence_features)?;
    let step_shape = |shape: &TensorShape| {
        ensure!(!shape.raw().is_empty() && shape.get(0).is_none(), "a dense list must be a fixed_len_sequence");
        Result::Ok(TensorShape::from(&shape.raw()[1..]))
    };
    let [sparse, dense, ragged] = lists.keys.each_ref().map(Vec::len);
    let call = op("ParseSequenceExampleV2").input(serialized).input([""; 0]).inputs(&context.keys).inputs(&lists.keys);
    let outputs = call
        .input(&lists.may_be_missing)
        .inputs(&context.defaults)
        .attr("Ncontext_sparse", context.keys[0].len())
        .attr("context_sparse_types", context.dtypes[0].clone())
        .attr("context_dense_shapes", context.shapes.clone())
        .attr("context_ragged_value_types", context.dtypes[2].clone())
        .attr("context_ragged_split_types", vec![DType::Int64; context.keys[2].len()])
        .attr("Nfeature_list_sparse", sparse)
        .attr("Nfeature_list_dense", dense)
        .attr("feature_list_sparse_types", lists.dtypes[0].clone())
        .attr("feature_list_dense_types", lists.dtypes[1].clone())
        .attr("feature_list_dense_shapes", lists.shapes.iter().map(step_shape).collect::<Result<Vec<_>>>()?)
        .attr("feature_list_ragged_value_types", lists.dtypes[2].clone())
        .attr("feature_list_ragged_split_types", vec![DType::Int64; ragged])
        .run()?;
    let (of_context, of_lists) = outputs.split_at(outputs.len() - 3 * sparse - 2 * dense - 3 * ragged);
    let (sparse_parts, rest) = of_lists.split_at(3 * sparse);
    let (dense_parts, ragged_parts) = rest.split_at(2 * dense);
    let parts =
        |all: &[Tensor], at: usize| -> Vec<Tensor> { all.iter().skip(at).step_by(all.len() / 3).cloned().collect() };
    let sparse_lists = (0..sparse).map(|at| Tensors::composite(Composite::Sparse, parts(sparse_parts, at)));
    let ragged_lists = (0..ragged).map(|at| {
        let parts = parts(ragged_parts, at);
        ragged::as_tensors(&parts[0], &parts[1 + usize::from(is_one_example)..])
    });
    let parsed = sparse_lists.chain(dense_parts[..dense].iter().map(Tensors::from)).chain(ragged_lists);
    Ok((
        context.named(of_context, is_one_example)?,
        Tensors::named(lists.keys.concat().into_iter().zip(parsed))?,
        Tensors::named(lists.keys[1].iter().cloned().zip(&dense_parts[dense..]))?,
    ))
}

/// As [`parse_sequence_example`] for one example, without the batch axis and the numbers of steps.
#[track_caller]
pub fn parse_single_sequence_example(
    serialized: impl IntoTensor,
    context_features: impl IntoIterator<Item = (impl Into<String>, Feature)>,
    sequence_features: impl IntoIterator<Item = (impl Into<String>, Feature)>,
) -> Result<(Tensors, Tensors)> {
    let (context, lists, _) =
        parse_sequence_example(tf::ensure_shape(serialized, ()), context_features, sequence_features)?;
    Ok((context, lists))
}
