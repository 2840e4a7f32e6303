//! Reading and writing `tf.train.Example`s.

use ferroflow_core::internal::TensorOption;
use ferroflow_core::internal::ops::Composite;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{
    self as tf, ByteString, DType, IntoTensor, IntoTensors, Result, Tensor, TensorShape, Tensors, bail, ensure,
};
use ferroflow_formats::proto::{self, FeatureKind};

/// How one feature of an example is parsed. Its dtype is float32, int64 or string.
#[derive(Clone, Debug)]
#[must_use]
pub struct Feature {
    layout: Layout,
    dtype: DType,
    default_value: TensorOption,
    allow_missing: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Layout {
    Sparse,
    Dense(TensorShape),
    Ragged,
}

impl Feature {
    /// Python's `FixedLenFeature`: a dense tensor of `shape` for each example.
    pub fn fixed_len(shape: impl Into<TensorShape>, dtype: DType) -> Self {
        Self { layout: Layout::Dense(shape.into()), dtype, default_value: None, allow_missing: false }
    }

    /// Python's `FixedLenSequenceFeature`: any number of items of `shape`, padded to the longest example's.
    pub fn fixed_len_sequence(shape: impl Into<TensorShape>, dtype: DType) -> Self {
        Self::fixed_len(TensorShape::of_rank(1).concatenate(&shape.into()), dtype)
    }

    /// Python's `VarLenFeature`, which [unpacks](Tensors::unpack) into a [`SparseTensor`](crate::SparseTensor).
    pub fn var_len(dtype: DType) -> Self {
        Self { layout: Layout::Sparse, dtype, default_value: None, allow_missing: false }
    }

    /// Python's `RaggedFeature`, which [unpacks](Tensors::unpack) into a [`RaggedTensor`](crate::RaggedTensor) with a
    /// row for each example of a batch.
    pub fn ragged(dtype: DType) -> Self {
        Self { layout: Layout::Ragged, dtype, default_value: None, allow_missing: false }
    }

    /// The value of a fixed-length feature in examples that lack it, or the padding of a sequence.
    pub fn default_value(mut self, value: impl IntoTensor) -> Self {
        self.default_value = Some(value.into_operand());
        self
    }

    /// Whether a sequence example that lacks this list counts as having no steps of it.
    pub fn allow_missing(mut self, allow_missing: bool) -> Self {
        self.allow_missing = allow_missing;
        self
    }
}

/// Parses a vector of serialized examples, and returns each feature under its name.
///
/// ```
/// # use ferroflow::{self as tf, Tensors};
/// use tf::io::{Feature, parse_example, serialize_example};
///
/// let example = serialize_example(Tensors::named([("age", tf::constant(30))]))?;
/// let features = [("age", Feature::fixed_len((), tf::DType::Int64))];
/// assert_eq!(parse_example([example], features)?.field("age")?.single()?.to_vec::<i64>()?, [30]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If an example is corrupt, lacks a feature that has no default, or holds another type or number of values.
#[track_caller]
pub fn parse_example(
    serialized: impl IntoTensor,
    features: impl IntoIterator<Item = (impl Into<String>, Feature)>,
) -> Result<Tensors> {
    let serialized = serialized.into_tensor()?;
    let is_one_example = serialized.rank() == Some(0);
    let features = Features::new(features)?;
    let [sparse_types, _, ragged_types] = features.dtypes.clone();
    let call = op("ParseExampleV2").input(serialized).input([""; 0]).inputs(&features.keys).inputs(&features.defaults);
    let outputs = call
        .attr("num_sparse", sparse_types.len())
        .attr("sparse_types", sparse_types)
        .attr("dense_shapes", features.shapes.clone())
        .attr("ragged_split_types", vec![DType::Int64; ragged_types.len()])
        .attr("ragged_value_types", ragged_types)
        .run()?;
    features.named(&outputs, is_one_example)
}

/// As [`parse_example`] for one example, without the batch axis.
#[track_caller]
pub fn parse_single_example(
    serialized: impl IntoTensor,
    features: impl IntoIterator<Item = (impl Into<String>, Feature)>,
) -> Result<Tensors> {
    parse_example(tf::ensure_shape(serialized, ()), features)
}

/// Features as the ops take them: the sparse ones, the dense ones and the ragged ones apart.
#[derive(Default)]
pub(super) struct Features {
    pub keys: [Vec<String>; 3],
    pub dtypes: [Vec<DType>; 3],
    /// This and the following are for each dense feature.
    pub shapes: Vec<TensorShape>,
    pub defaults: Vec<Tensor>,
    pub may_be_missing: Vec<bool>,
}

impl Features {
    pub(super) fn new(features: impl IntoIterator<Item = (impl Into<String>, Feature)>) -> Result<Self> {
        let mut all = Self::default();
        for (name, Feature { layout, dtype, default_value, allow_missing }) in features {
            let name = name.into();
            let group = match layout {
                Layout::Dense(shape) => {
                    let absent = || Tensor::zeros(dtype, if shape.is_fully_defined() { &[0] } else { &[] });
                    let default = default_value.map_or_else(absent, |value| value.into_tensor_like(dtype))?;
                    ensure!(
                        default.dtype() == dtype,
                        "feature {name:?} is {dtype}, but its default is {}",
                        default.dtype()
                    );
                    all.may_be_missing.push(allow_missing);
                    all.defaults.push(default);
                    all.shapes.push(shape);
                    1
                }
                _ if default_value.is_some() => bail!("feature {name:?} has no fixed length, and so no default"),
                Layout::Sparse => 0,
                Layout::Ragged => 2,
            };
            all.keys[group].push(name);
            all.dtypes[group].push(dtype);
        }
        Ok(all)
    }

    /// An op's outputs for these features, each under its name.
    pub(super) fn named(&self, outputs: &[Tensor], is_one_example: bool) -> Result<Tensors> {
        let [sparse, dense, ragged] = self.keys.each_ref().map(Vec::len);
        let (sparse_parts, rest) = outputs.split_at(3 * sparse);
        let (dense_values, ragged_parts) = rest.split_at(dense);
        let sparse_feature =
            |at| Tensors::composite(Composite::Sparse, sparse_parts.iter().skip(at).step_by(sparse).cloned());
        let ragged_feature = |at: usize| {
            let splits = if is_one_example { &[] } else { &ragged_parts[ragged + at..][..1] };
            crate::ragged::as_tensors(&ragged_parts[at], splits)
        };
        let parsed = (0..sparse).map(sparse_feature).chain(dense_values.iter().map(Tensors::from));
        Tensors::named(self.keys.concat().into_iter().zip(parsed.chain((0..ragged).map(ragged_feature))))
    }
}

/// A serialized example with a flat feature for each named tensor. Integers and bools become int64, and floats float32.
///
/// # Errors
/// If the tensors are not named, or one is symbolic or complex.
pub fn serialize_example(features: impl IntoTensors) -> Result<ByteString> {
    let feature = |(name, tensor): (String, Tensor)| {
        let kind = match tensor.dtype() {
            DType::String => {
                let value = tensor.as_slice::<ByteString>()?.iter().map(|string| string.to_vec()).collect();
                FeatureKind::BytesList(proto::BytesList { value })
            }
            dtype if dtype.is_complex() => bail!("feature {name:?} is {dtype}, which an example cannot hold"),
            dtype if dtype.is_floating() => {
                FeatureKind::FloatList(proto::FloatList { value: tf::cast(tensor, DType::Float32)?.to_vec()? })
            }
            _ => FeatureKind::Int64List(proto::Int64List { value: tf::cast(tensor, DType::Int64)?.to_vec()? }),
        };
        Result::Ok((name, proto::Feature { kind: Some(kind) }))
    };
    let named: std::collections::BTreeMap<String, Tensor> = features.into_tensors()?.unpack()?;
    let features = Some(proto::Features { feature: named.into_iter().map(feature).collect::<Result<_>>()? });
    Ok(proto::encode(&proto::Example { features }).into())
}
