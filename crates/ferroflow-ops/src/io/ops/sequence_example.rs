//! Parsing serialized `tf.train.SequenceExample`s: a context like an example's, and lists of features over steps.

use ferroflow_core::ByteString;
use ferroflow_core::internal::ops::rows::{self, Update};
use ferroflow_formats::proto::{self, FeatureList, SequenceExample};

use super::example::{Column, optional_types};
use crate::prelude::*;
use crate::ragged::ops::splits_of;
use crate::sparse::ops::index_matrix;

/// The outputs that all three ops have, and those that follow the context's and the lists'.
macro_rules! signature {
    ($inputs:literal, $context:literal, $lists:literal) => {
        concat!(
            $inputs,
            " -> (context_sparse_indices: Ncontext_sparse * int64, context_sparse_values: context_sparse_types,
            context_sparse_shapes: Ncontext_sparse * int64, context_dense_values: Tcontext_dense,",
            $context,
            "feature_list_sparse_indices: Nfeature_list_sparse * int64,
            feature_list_sparse_values: feature_list_sparse_types,
            feature_list_sparse_shapes: Nfeature_list_sparse * int64,
            feature_list_dense_values: feature_list_dense_types,",
            $lists
        )
    };
}

pub(super) fn ops() -> Vec<OpDef> {
    const FIRST: &str = signature!(
        "(serialized: string, debug_name: string, context_dense_defaults: Tcontext_dense)",
        "",
        "feature_list_dense_lengths: Nfeature_list_dense * int64)"
    );
    const SECOND: &str = signature!(
        "(serialized: string, debug_name: string, context_sparse_keys: string, context_dense_keys: string,
        context_ragged_keys: string, feature_list_sparse_keys: string, feature_list_dense_keys: string,
        feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool,
        context_dense_defaults: Tcontext_dense)",
        "context_ragged_values: context_ragged_value_types, context_ragged_row_splits: context_ragged_split_types,",
        "feature_list_dense_lengths: Nfeature_list_dense * int64,
        feature_list_ragged_values: feature_list_ragged_value_types,
        feature_list_ragged_outer_splits: feature_list_ragged_split_types,
        feature_list_ragged_inner_splits: feature_list_ragged_split_types)"
    );
    const SINGLE: &str = signature!(
        "(serialized: string, feature_list_dense_missing_assumed_empty: string,
        context_sparse_keys: Ncontext_sparse * string, context_dense_keys: Ncontext_dense * string,
        feature_list_sparse_keys: Nfeature_list_sparse * string, feature_list_dense_keys: Nfeature_list_dense * string,
        context_dense_defaults: Tcontext_dense, debug_name: string)",
        "",
        ")"
    );
    vec![
        parser("ParseSequenceExample", FIRST)
            .attrs("Ncontext_dense: int = 0; feature_list_dense_missing_assumed_empty: strings")
            .attrs("context_sparse_keys: strings; context_dense_keys: strings")
            .attrs("feature_list_sparse_keys: strings; feature_list_dense_keys: strings"),
        parser("ParseSequenceExampleV2", SECOND)
            .attrs("context_ragged_value_types: types = []; context_ragged_split_types: types = []")
            .attrs("feature_list_ragged_value_types: types = []; feature_list_ragged_split_types: types = []"),
        parser("ParseSingleSequenceExample", SINGLE).attrs("Ncontext_dense: int = 0"),
    ]
}

fn parser(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs("Ncontext_sparse: int = 0; Nfeature_list_sparse: int = 0; Nfeature_list_dense: int = 0")
        .attrs("context_sparse_types: types = []; Tcontext_dense: types = []; context_dense_shapes: shapes = []")
        .attrs("feature_list_sparse_types: types = []; feature_list_dense_types: types = []")
        .attrs("feature_list_dense_shapes: shapes = []")
        .shape(shapes)
        .kernel(parse)
}

fn has_lengths(op: &Op) -> bool {
    op.name() != "ParseSingleSequenceExample"
}

fn shapes(args: &Args) -> Inferred<Vec<TensorShape>> {
    let batch = args.input(0).shape();
    ensure!(batch.rank() <= Some(1), "serialized must be a scalar or a vector, not of shape {batch}");
    let [context, steps] = ["context_dense_shapes", "feature_list_dense_shapes"].map(|name| args.shape_list(name));
    ensure!(context.iter().chain(steps).all(TensorShape::is_fully_defined), "the dense shapes must be fully known");
    let vector = TensorShape::of_rank(1);
    let sparse = |types: &str, axes: usize| {
        let rank = batch.rank().map(|rank| rank + axes);
        let parts: [TensorShape; 3] = [[None, rank].into(), vector.clone(), [rank].into()];
        parts.map(|part| vec![part; args.dtype_list(types).len()]).concat()
    };
    let ragged = |types, parts: usize| vec![vector.clone(); parts * optional_types(args, types).len()];
    let groups = [
        sparse("context_sparse_types", 1),
        context.iter().map(|shape| batch.concatenate(shape)).collect(),
        ragged("context_ragged_value_types", 2),
        sparse("feature_list_sparse_types", 2),
        steps.iter().map(|shape| batch.concatenate(&vector).concatenate(shape)).collect(),
        vec![batch.clone(); if has_lengths(args) { steps.len() } else { 0 }],
        ragged("feature_list_ragged_value_types", 3),
    ];
    Ok(groups.concat())
}

/// The inputs of an argument, which may be a list or absent.
fn inputs<'a>(call: &'a Call, name: &str) -> Result<Vec<&'a Tensor>> {
    let declared = call.schema().input_args(call, call.inputs.len())?;
    Ok(declared.iter().zip(&*call.inputs).filter(|(arg, _)| arg.name == name).map(|(_, input)| input).collect())
}

/// Strings that one op has as an attribute, and the others as inputs.
fn texts(call: &Call, name: &str) -> Result<Vec<ByteString>> {
    if call.attr(name).is_some() {
        return Ok(call.text_list(name).to_vec());
    }
    Ok(inputs(call, name)?.into_iter().flat_map(Tensor::strings).cloned().collect())
}

/// Parses each feature of one kind into its parts, and lists them part by part as the op does.
fn each(
    call: &Call,
    keys: &str,
    counts: [usize; 2],
    parse: impl Fn(usize, &str) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let names = texts(call, keys)?;
    ensure!(counts == [names.len(); 2], "the attributes disagree with the {} {keys}", names.len());
    let feature = |(index, key): (usize, &ByteString)| {
        let key = key.to_str()?;
        parse(index, key).map_err(|error| error.of(&format!("feature {key:?}")))
    };
    let features = names.iter().enumerate().map(feature).collect::<Result<Vec<_>>>()?;
    let parts = features.first().map_or(0, Vec::len);
    Ok((0..parts).flat_map(|part| features.iter().map(move |feature| feature[part].clone())).collect())
}

fn parse(call: &mut Call) -> Result<Vec<Tensor>> {
    let decode = |(index, bytes): (usize, &ByteString)| {
        proto::decode(bytes).map_err(|cause| error!(InvalidArgument, "example {index} cannot be parsed: {cause}"))
    };
    let examples = call.input(0).strings().iter().enumerate().map(decode).collect::<Result<Vec<SequenceExample>>>()?;
    let outputs = [context(call, &examples)?, lists(call, &examples)?].concat();
    let is_promised = outputs.iter().map(Tensor::dtype).eq(call.specs.iter().map(|spec| spec.dtype));
    ensure!(is_promised, "the attributes disagree on the number of features");
    Ok(outputs)
}

fn context(call: &Call, examples: &[SequenceExample]) -> Result<Vec<Tensor>> {
    let batch = call.input(0).dims();
    let column = |key: &str, dtype| {
        Column::read(examples.iter().map(|example| example.context.as_ref()?.feature.get(key)), dtype)
    };
    let types = call.dtype_list("context_sparse_types");
    let sparse = each(call, "context_sparse_keys", [types.len(); 2], |at, key| {
        Ok(column(key, types[at])?.sparse(batch)?.into())
    })?;
    let defaults = inputs(call, "context_dense_defaults")?;
    let shapes = call.shape_list("context_dense_shapes");
    let dense = each(call, "context_dense_keys", [defaults.len(), shapes.len()], |at, key| {
        Ok(vec![column(key, defaults[at].dtype())?.dense(batch, &shapes[at], defaults[at])?])
    })?;
    let types = optional_types(call, "context_ragged_value_types");
    let split_types = optional_types(call, "context_ragged_split_types");
    let ragged = each(call, "context_ragged_keys", [types.len(), split_types.len()], |at, key| {
        Ok(column(key, types[at])?.ragged(split_types[at])?.into())
    })?;
    Ok([sparse, dense, ragged].concat())
}

fn lists(call: &Call, examples: &[SequenceExample]) -> Result<Vec<Tensor>> {
    const OPTIONAL: &str = "feature_list_dense_missing_assumed_empty";
    let batch = call.input(0).dims();
    let types = call.dtype_list("feature_list_sparse_types");
    let sparse = each(call, "feature_list_sparse_keys", [types.len(); 2], |at, key| {
        Steps::read(examples, key, types[at])?.sparse(batch)
    })?;
    let types = call.dtype_list("feature_list_dense_types");
    let shapes = call.shape_list("feature_list_dense_shapes");
    let optional_keys = texts(call, OPTIONAL)?;
    let optional_flags =
        inputs(call, OPTIONAL)?.first().and_then(|flags| flags.to_vec::<bool>().ok()).unwrap_or_default();
    let dense = each(call, "feature_list_dense_keys", [types.len(), shapes.len()], |at, key| {
        let steps = Steps::read(examples, key, types[at])?;
        let is_optional =
            optional_flags.get(at) == Some(&true) || optional_keys.iter().any(|optional| *optional == key);
        ensure!(is_optional || !steps.is_missing, "it is required, but an example lacks it");
        let lengths = steps.counts.clone().into_tensor()?.reshaped(batch);
        let values = steps.dense(batch, shapes[at].raw())?;
        Ok(if has_lengths(call) { vec![values, lengths] } else { vec![values] })
    })?;
    let types = optional_types(call, "feature_list_ragged_value_types");
    let split_types = optional_types(call, "feature_list_ragged_split_types");
    let ragged = each(call, "feature_list_ragged_keys", [types.len(), split_types.len()], |at, key| {
        let Steps { column, counts, .. } = Steps::read(examples, key, types[at])?;
        let [values, inner] = column.ragged(split_types[at])?;
        Ok(vec![values, splits_of(counts, split_types[at])?, inner])
    })?;
    Ok([sparse, dense, ragged].concat())
}

/// One feature list of all the examples.
struct Steps {
    /// A row for each step of each example.
    column: Column,
    /// The number of steps in each example.
    counts: Vec<usize>,
    is_missing: bool,
}

impl Steps {
    fn read(examples: &[SequenceExample], key: &str, dtype: DType) -> Result<Self> {
        let lists: Vec<Option<&FeatureList>> =
            examples.iter().map(|example| example.feature_lists.as_ref()?.feature_list.get(key)).collect();
        Ok(Self {
            column: Column::read(lists.iter().flatten().flat_map(|list| &list.feature).map(Some), dtype)?,
            counts: lists.iter().map(|list| list.map_or(0, |list| list.feature.len())).collect(),
            is_missing: lists.iter().any(Option::is_none),
        })
    }

    fn longest(&self) -> usize {
        self.counts.iter().copied().max().unwrap_or(0)
    }

    /// The example and the step of each row of the column.
    fn places(&self) -> impl Iterator<Item = [usize; 2]> {
        self.counts.iter().enumerate().flat_map(|(example, &count)| (0..count).map(move |step| [example, step]))
    }

    fn sparse(self, batch: &[usize]) -> Result<Vec<Tensor>> {
        let lengths = self.column.lengths();
        let dims = [batch, &[self.longest(), lengths.iter().copied().max().unwrap_or(0)]].concat();
        let indices = self.places().zip(lengths).flat_map(|([example, step], len)| {
            (0..len).map(move |item| [example, step, item].map(|at| at as i64)[1 - batch.len()..].to_vec())
        });
        Ok(vec![index_matrix(indices, dims.len())?, self.column.values.clone(), shape_vector(&dims, DType::Int64)?])
    }

    fn dense(self, batch: &[usize], step: &[usize]) -> Result<Tensor> {
        let fits = self.column.lengths().into_iter().all(|len| len == dim::product(step));
        ensure!(fits, "each of its steps must have the values of shape {}", Show(step));
        let longest = self.longest();
        let mut output = Tensor::zeros(self.column.values.dtype(), &[batch, &[longest], step].concat())?;
        let positions: Vec<_> = self.places().map(|[example, step]| example * longest + step).collect();
        rows::scatter(Update::Replace, &mut output, &positions, &self.column.values)?;
        Ok(output)
    }
}
