//! `tf.sparse`.

pub(crate) mod ops;

use ferroflow_core::internal::TensorOption;
use ferroflow_core::internal::ops::{Composite, as_indices};
use ferroflow_core::raw_ops::{OpBuilder, op};
use ferroflow_core::{
    self as tf, DType, FromTensors, IntoTensor, IntoTensors, Result, Tensor, TensorShape, Tensors, ensure, math,
    options,
};

/// A tensor that is stored as the indices and values of its entries, and is zero elsewhere.
///
/// It passes through [`Tensors`], and so in and out of traced functions, as a list of its three parts.
///
/// ```
/// # use ferroflow as tf;
/// let sparse = tf::SparseTensor::new([[0, 1], [1, 0]], [5, 7], [2, 2])?;
/// assert_eq!(tf::sparse::to_dense(&sparse, ())?.to_vec::<i32>()?, [0, 5, 7, 0]);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct SparseTensor {
    indices: Tensor,
    values: Tensor,
    dense_shape: Tensor,
}

impl SparseTensor {
    /// `values[i]` lies at `indices[i]` of a tensor of `dense_shape`. Indices and sizes become int64.
    ///
    /// # Errors
    /// If the parts' shapes do not fit together. The ops that read the indices check their values.
    #[track_caller]
    pub fn new(indices: impl IntoTensor, values: impl IntoTensor, dense_shape: impl IntoTensor) -> Result<Self> {
        let indices = as_indices("indices", indices)?;
        let dense_shape = as_indices("dense_shape", dense_shape)?;
        Self::checked([indices, values.into_tensor()?, dense_shape])
    }

    fn checked([indices, values, dense_shape]: [Tensor; 3]) -> Result<Self> {
        let are_vectors = [&values, &dense_shape].iter().all(|part| part.rank().is_none_or(|rank| rank == 1));
        ensure!(
            are_vectors
                && indices.shape().is_compatible_with(&[values.shape().get(0), dense_shape.shape().get(0)].into()),
            "SparseTensor: indices of shape {} do not fit values of shape {} and a dense_shape of shape {}",
            indices.shape(),
            values.shape(),
            dense_shape.shape()
        );
        Ok(Self { indices, values, dense_shape })
    }

    /// The index of each entry, one to a row.
    pub fn indices(&self) -> &Tensor {
        &self.indices
    }

    /// The value of each entry.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// The sizes of the whole tensor.
    pub fn dense_shape(&self) -> &Tensor {
        &self.dense_shape
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.values.dtype()
    }

    /// As much of [`dense_shape`](Self::dense_shape) as is known now.
    pub fn shape(&self) -> TensorShape {
        self.dense_shape.hinted_ints().map_or(TensorShape::unknown(), |sizes| sizes.as_slice().into())
    }

    /// The same entries with other values.
    ///
    /// # Errors
    /// If their number differs.
    pub fn with_values(&self, values: impl IntoTensor) -> Result<Self> {
        Self::new(&self.indices, values, &self.dense_shape)
    }

    #[track_caller]
    pub(crate) fn call(&self, name: &str) -> OpBuilder {
        op(name).inputs([&self.indices, &self.values, &self.dense_shape])
    }

    pub(super) fn from_call(call: OpBuilder) -> Result<Self> {
        Self::checked(call.unpack()?)
    }
}

impl IntoTensors for &SparseTensor {
    fn into_tensors(self) -> Result<Tensors> {
        Ok(Tensors::composite(Composite::Sparse, [&self.indices, &self.values, &self.dense_shape].map(Tensor::clone)))
    }
}

impl IntoTensors for SparseTensor {
    fn into_tensors(self) -> Result<Tensors> {
        (&self).into_tensors()
    }
}

impl FromTensors for SparseTensor {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        let [indices, values, dense_shape]: [Tensor; 3] = tensors.unpack()?;
        Self::new(indices, values, dense_shape)
    }
}

options! {
    /// The keyword arguments of [`to_dense`].
    ToDense {
        /// What fills the places without an entry: zero, false or the empty string by default.
        default_value: TensorOption as tensor = None,
        /// Whether indices that are out of order or repeated are an error, which is the default.
        validate_indices: bool = true,
    }
}

/// The whole tensor.
///
/// # Errors
/// If an index is out of range, out of row-major order or repeated. [`reorder`] sorts them.
#[track_caller]
pub fn to_dense(input: &SparseTensor, options: impl Into<ToDense>) -> Result<Tensor> {
    let ToDense { default_value, validate_indices } = options.into();
    let default = default_value.unwrap_or_else(|| Tensor::zeros(input.dtype(), &[]).into_operand());
    let call = op("SparseToDense").inputs([&input.indices, &input.dense_shape, &input.values]).input(default);
    call.attr("validate_indices", validate_indices).output()
}

/// The elements that are not zero, false or the empty string.
#[track_caller]
pub fn from_dense(tensor: impl IntoTensor) -> Result<SparseTensor> {
    let tensor = tensor.into_tensor()?;
    let indices = tf::where_true(math::not_equal(&tensor, tf::zeros_like(&tensor)))?;
    SparseTensor::new(&indices, tf::gather_nd(&tensor, &indices), tf::shape(&tensor, DType::Int64))
}

/// The same entries in row-major order.
#[track_caller]
pub fn reorder(input: &SparseTensor) -> Result<SparseTensor> {
    let [indices, values] = input.call("SparseReorder").unpack()?;
    SparseTensor::new(indices, values, &input.dense_shape)
}

/// The same elements in another shape, in which one size may be -1.
#[track_caller]
pub fn reshape(input: &SparseTensor, shape: impl IntoTensor) -> Result<SparseTensor> {
    let call = op("SparseReshape").inputs([&input.indices, &input.dense_shape]).input(as_indices("shape", shape));
    let [indices, dense_shape] = call.unpack()?;
    SparseTensor::new(indices, &input.values, dense_shape)
}

/// Joins sparse tensors along an axis.
#[track_caller]
pub fn concat<'a>(axis: i64, inputs: impl IntoIterator<Item = &'a SparseTensor>) -> Result<SparseTensor> {
    let inputs: Vec<_> = inputs.into_iter().collect();
    let parts = [SparseTensor::indices, SparseTensor::values, SparseTensor::dense_shape];
    let parts = parts.into_iter().flat_map(|part| inputs.iter().map(move |input| part(input)));
    SparseTensor::from_call(op("SparseConcat").inputs(parts).attr("concat_dim", axis))
}

/// The block that begins at `start` and has `size`, or as much of it as there is.
#[track_caller]
pub fn slice(input: &SparseTensor, start: impl IntoTensor, size: impl IntoTensor) -> Result<SparseTensor> {
    let bounds = [as_indices("start", start), as_indices("size", size)];
    SparseTensor::from_call(input.call("SparseSlice").inputs(bounds))
}

/// The sum of two sparse tensors of the same shape.
#[track_caller]
pub fn add(a: &SparseTensor, b: &SparseTensor) -> Result<SparseTensor> {
    SparseTensor::from_call(a.call("SparseAdd").inputs(b.into_tensors()?).input(0f32))
}

/// The dense sum along axes.
#[track_caller]
pub fn reduce_sum(input: &SparseTensor, options: impl Into<math::Reduce>) -> Result<Tensor> {
    let (axis, keepdims) = options.into().into_parts();
    let axes = axis.map_or_else(|| tf::range(tf::size(&input.dense_shape, ())), |axes| tf::cast(axes, DType::Int32));
    input.call("SparseReduceSum").input(axes).attr("keep_dims", keepdims).output()
}

/// Gives each row without entries one of `default_value`. It also returns which rows those were.
#[track_caller]
pub fn fill_empty_rows(input: &SparseTensor, default_value: impl IntoTensor) -> Result<(SparseTensor, Tensor)> {
    let [indices, values, was_empty, _] = input.call("SparseFillEmptyRows").input(default_value).unpack()?;
    Ok((SparseTensor::new(indices, values, &input.dense_shape)?, was_empty))
}

options! {
    /// The keyword arguments of [`sparse_dense_matmul`].
    SparseMatMul {
        /// Transposes and conjugates `a` first.
        adjoint_a: bool = false,
        /// Transposes and conjugates `b` first.
        adjoint_b: bool = false,
    }
}

/// The product of a sparse matrix and a dense one.
#[track_caller]
pub fn sparse_dense_matmul(a: &SparseTensor, b: impl IntoTensor, options: impl Into<SparseMatMul>) -> Result<Tensor> {
    let SparseMatMul { adjoint_a, adjoint_b } = options.into();
    a.call("SparseTensorDenseMatMul").input(b).attr("adjoint_a", adjoint_a).attr("adjoint_b", adjoint_b).output()
}

/// The softmax over the entries of each innermost row.
#[track_caller]
pub fn softmax(input: &SparseTensor) -> Result<SparseTensor> {
    input.with_values(input.call("SparseSoftmax").output())
}

/// The greater of two sparse tensors of the same shape, at each index.
#[track_caller]
pub fn maximum(a: &SparseTensor, b: &SparseTensor) -> Result<SparseTensor> {
    let [indices, values] = a.call("SparseSparseMaximum").inputs(b.into_tensors()?).unpack()?;
    SparseTensor::new(indices, values, &a.dense_shape)
}

/// The lesser of two sparse tensors of the same shape, at each index.
#[track_caller]
pub fn minimum(a: &SparseTensor, b: &SparseTensor) -> Result<SparseTensor> {
    let [indices, values] = a.call("SparseSparseMinimum").inputs(b.into_tensors()?).unpack()?;
    SparseTensor::new(indices, values, &a.dense_shape)
}

/// Cuts a sparse tensor along an axis into slices whose sizes differ by one at most.
#[track_caller]
pub fn split(input: &SparseTensor, num_split: usize, axis: i64) -> Result<Vec<SparseTensor>> {
    let parts = op("SparseSplit").input(axis).inputs(input.into_tensors()?).attr("num_split", num_split).run()?;
    (0..num_split).map(|at| SparseTensor::new(&parts[at], &parts[num_split + at], &parts[2 * num_split + at])).collect()
}

/// The Levenshtein distance between the innermost rows of two sparse tensors. With `normalize`, which is Python's
/// default, it is divided by the length of the truth.
#[track_caller]
pub fn edit_distance(hypothesis: &SparseTensor, truth: &SparseTensor, normalize: bool) -> Result<Tensor> {
    hypothesis.call("EditDistance").inputs(truth.into_tensors()?).attr("normalize", normalize).output()
}
