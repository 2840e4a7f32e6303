//! Parsing serialized `tf.train.Example`s into dense, sparse and ragged tensors.

use ferroflow_core::ByteString;
use ferroflow_core::internal::ops::rows::{self, Update};
use ferroflow_core::internal::ops::{creation, region};
use ferroflow_formats::proto::{self, Example, Feature, FeatureKind};

use crate::prelude::*;
use crate::sparse::ops::from_rows;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        parser(
            "ParseExample",
            "(serialized: string, names: string, sparse_keys: Nsparse * string, dense_keys: Ndense * string,
                dense_defaults: Tdense) -> (sparse_indices: Nsparse * int64, sparse_values: sparse_types,
                sparse_shapes: Nsparse * int64, dense_values: Tdense)",
            |call| {
                call.inputs[2..call.inputs.len() - dense_count(call)]
                    .iter()
                    .flat_map(Tensor::strings)
                    .cloned()
                    .collect()
            },
        ),
        parser(
            "ParseExampleV2",
            "(serialized: string, names: string, sparse_keys: string, dense_keys: string, ragged_keys: string,
                dense_defaults: Tdense) -> (sparse_indices: num_sparse * int64, sparse_values: sparse_types,
                sparse_shapes: num_sparse * int64, dense_values: Tdense, ragged_values: ragged_value_types,
                ragged_row_splits: ragged_split_types)",
            |call| call.inputs[2..5].iter().flat_map(Tensor::strings).cloned().collect(),
        )
        .attrs("ragged_value_types: types; ragged_split_types: types"),
        parser(
            "ParseSingleExample",
            "(serialized: string, dense_defaults: Tdense) -> (sparse_indices: num_sparse * int64,
                sparse_values: sparse_types, sparse_shapes: num_sparse * int64, dense_values: Tdense)",
            |call| [call.text_list("sparse_keys"), call.text_list("dense_keys")].concat(),
        )
        .attrs("sparse_keys: strings; dense_keys: strings"),
    ]
}

fn dense_count(op: &Op) -> usize {
    op.shape_list("dense_shapes").len()
}

/// The types in an attribute that not every parser has.
pub(super) fn optional_types<'a>(op: &'a Op, name: &str) -> &'a [DType] {
    if op.attr(name).is_some() { op.dtype_list(name) } else { &[] }
}

/// `keys` gives those of the sparse, the dense and the ragged features, in that order.
fn parser(name: &'static str, signature: &'static str, keys: fn(&Call) -> Vec<ByteString>) -> OpDef {
    OpDef::new(name, signature)
        .attrs("sparse_types: types; Tdense: types; dense_shapes: shapes")
        .shape(shapes)
        .kernel(move |call| parse(call, &keys(call)))
}

fn shapes(args: &Args) -> Inferred<Vec<TensorShape>> {
    let batch = args.input(0).shape();
    let sparse = args.dtype_list("sparse_types").len();
    let dense = args.shape_list("dense_shapes");
    let declared = args.schema().input_args(args, args.inputs.len())?;
    let count = |name| declared.iter().filter(|arg| arg.name == name).count();
    let sparse_outputs =
        if args.attr("num_sparse").is_some() { args.int("num_sparse") } else { count("sparse_keys") as i64 };
    let ragged = optional_types(args, "ragged_value_types").len();
    ensure!(
        sparse_outputs == sparse as i64
            && count("dense_defaults") == dense.len()
            && ragged == optional_types(args, "ragged_split_types").len(),
        "the attributes disagree on the number of features"
    );
    ensure!(batch.rank() <= Some(1), "serialized must be a scalar or a vector, not of shape {batch}");
    let is_known =
        |shape: &TensorShape| shape.rank().is_some() && !shape.raw().iter().skip(1).any(|&size| size == dim::UNKNOWN);
    ensure!(dense.iter().all(is_known), "only the first size of a dense shape may be unknown");
    let rank = batch.rank().map(|rank| rank + 1);
    let sparse_shapes = [[None, rank].into(), TensorShape::of_rank(1), [rank].into()];
    let mut shapes: Vec<_> = sparse_shapes.into_iter().flat_map(|shape| vec![shape; sparse]).collect();
    shapes.extend(dense.iter().map(|shape| batch.concatenate(shape)));
    shapes.extend(vec![TensorShape::of_rank(1); ragged]);
    shapes.extend(vec![[batch.num_elements().map(|count| count + 1)].into(); ragged]);
    Ok(shapes)
}

/// One feature of all the examples.
pub(super) struct Column {
    pub values: Tensor,
    /// `None` for an example that lacks it.
    counts: Vec<Option<usize>>,
}

impl Column {
    pub(super) fn read<'a>(features: impl Iterator<Item = Option<&'a Feature>>, dtype: DType) -> Result<Self> {
        let mut counts = Vec::new();
        let (mut strings, mut floats, mut ints) = (Vec::new(), Vec::new(), Vec::new());
        for feature in features {
            let before = strings.len() + floats.len() + ints.len();
            let kind = feature.and_then(|feature| feature.kind.as_ref());
            match (kind, dtype) {
                (None, _) => {}
                (Some(FeatureKind::BytesList(list)), DType::String) => {
                    strings.extend(list.value.iter().map(|bytes| ByteString::from(&bytes[..])));
                }
                (Some(FeatureKind::FloatList(list)), DType::Float32) => floats.extend_from_slice(&list.value),
                (Some(FeatureKind::Int64List(list)), DType::Int64) => ints.extend_from_slice(&list.value),
                _ => bail!("in example {} it is not a list of {dtype}", counts.len()),
            }
            counts.push(kind.map(|_| strings.len() + floats.len() + ints.len() - before));
        }
        let values = match dtype {
            DType::String => strings.into_tensor()?,
            DType::Float32 => floats.into_tensor()?,
            DType::Int64 => ints.into_tensor()?,
            _ => bail!("a feature is float32, int64 or string, not {dtype}"),
        };
        Ok(Self { values, counts })
    }

    pub(super) fn lengths(&self) -> Vec<usize> {
        self.counts.iter().map(|count| count.unwrap_or(0)).collect()
    }

    pub(super) fn sparse(self, batch: &[usize]) -> Result<[Tensor; 3]> {
        if !batch.is_empty() {
            return from_rows(&self.lengths(), self.values);
        }
        let count = self.values.count();
        Ok([Tensor::from_vec((0..count as i64).collect(), [count, 1])?, self.values, [count].into_tensor()?])
    }

    /// A first size that is unknown becomes that of the longest example, and the default pads the others.
    pub(super) fn dense(self, batch: &[usize], shape: &TensorShape, default: &Tensor) -> Result<Tensor> {
        let mut dims = Dims::from_slice(shape.raw());
        let lengths = self.lengths();
        let mut output = if shape.is_fully_defined() {
            let size = dim::product(&dims);
            ensure!(default.count() == 0 || default.count() == size, "its default does not have shape {shape}");
            for (example, count) in self.counts.iter().enumerate() {
                ensure!(count.is_some() || default.count() > 0, "it is required, but example {example} lacks it");
                ensure!(
                    count.is_none_or(|count| count == size),
                    "example {example} has {} values for shape {shape}",
                    lengths[example]
                );
            }
            match default.count() {
                0 => return Ok(self.values.reshaped(&[batch, &dims].concat())),
                _ => region::broadcast(&default.reshaped(&dims), &[batch, &dims].concat())?,
            }
        } else {
            let step = dim::product(&dims[1..]);
            ensure!(default.count() == 1, "its padding must be one value");
            ensure!(
                lengths.iter().all(|len| len.is_multiple_of(step)),
                "its values do not come in whole steps of {step}"
            );
            dims[0] = lengths.iter().max().and_then(|len| len.checked_div(step)).unwrap_or(0);
            creation::filled(default, &[batch, &dims].concat())?
        };
        let width = dim::product(&dims);
        let positions = lengths.iter().enumerate().flat_map(|(row, &len)| row * width..row * width + len);
        rows::scatter(Update::Replace, &mut output, &positions.collect::<Vec<_>>(), &self.values)?;
        Ok(output)
    }

    pub(super) fn ragged(self, split_type: DType) -> Result<[Tensor; 2]> {
        let splits = crate::ragged::ops::splits_of(self.lengths(), split_type)?;
        Ok([self.values, splits])
    }
}

fn parse(call: &Call, keys: &[ByteString]) -> Result<Vec<Tensor>> {
    let decode = |(index, bytes): (usize, &ByteString)| {
        proto::decode(bytes).map_err(|cause| error!(InvalidArgument, "example {index} cannot be parsed: {cause}"))
    };
    let examples = call.input(0).strings().iter().enumerate().map(decode).collect::<Result<Vec<Example>>>()?;
    let batch = call.input(0).dims();
    let defaults = &call.inputs[call.inputs.len() - dense_count(call)..];
    let sparse = call.dtype_list("sparse_types");
    let dense = defaults.len();
    let ragged = optional_types(call, "ragged_value_types");
    let dtypes: Vec<_> =
        sparse.iter().copied().chain(defaults.iter().map(Tensor::dtype)).chain(ragged.iter().copied()).collect();
    ensure!(keys.len() == dtypes.len(), "there are {} keys for {} features", keys.len(), dtypes.len());

    // The op lists the outputs of one kind together: all sparse indices, then all sparse values, and so on.
    let mut groups: [Vec<Tensor>; 6] = Default::default();
    for (index, (key, dtype)) in keys.iter().zip(dtypes).enumerate() {
        let key = key.to_str()?;
        let features = examples.iter().map(|example| example.features.as_ref()?.feature.get(key));
        let parts = Column::read(features, dtype).and_then(|column| match index.checked_sub(sparse.len()) {
            None => Ok((0, column.sparse(batch)?.to_vec())),
            Some(at) if at < dense => {
                Ok((3, vec![column.dense(batch, &call.shape_list("dense_shapes")[at], &defaults[at])?]))
            }
            Some(at) => Ok((4, column.ragged(call.dtype_list("ragged_split_types")[at - dense])?.to_vec())),
        });
        let (first, parts) = parts.map_err(|error| error.of(&format!("feature {key:?}")))?;
        groups[first..].iter_mut().zip(parts).for_each(|(group, part)| group.push(part));
    }
    Ok(groups.concat())
}
