//! The ragged tensor.

use std::sync::LazyLock;

use ferroflow_core::debugging::{assert_equal, assert_non_negative};
use ferroflow_core::internal::TensorOption;
use ferroflow_core::internal::ops::{Composite, as_indices};
use ferroflow_core::raw_ops::op;
use ferroflow_core::{
    self as tf, DType, FromTensors, IntoTensor, IntoTensors, Result, Tensor, TensorShape, Tensors, ensure, math,
    options, s,
};

use crate::SparseTensor;

/// A tensor whose rows may differ in length: flat values, and the bounds of the rows along each ragged axis.
///
/// It has no ragged axis where Python would give a dense tensor, as for the tokens of one string. Its rows are then those
/// of its values.
///
/// It passes through [`Tensors`], and so in and out of traced functions, as a list of its values and its splits.
///
/// ```
/// # use ferroflow::{self as tf, s};
/// let rows = tf::RaggedTensor::from_row_lengths([3, 1, 4, 5], [3, 0, 1])?;
/// assert_eq!(rows.get(s![0, 1..])?.to_vec::<i32>()?, [1, 4]);
/// assert_eq!(rows.slice(s![.., ..2])?.to_tensor(())?.to_vec::<i32>()?, [3, 1, 0, 0, 5, 0]);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct RaggedTensor(pub(crate) Parts);

/// A ragged tensor or, without splits, a dense one.
#[derive(Clone, Debug)]
pub struct Parts {
    pub(crate) values: Tensor,
    /// Outermost first, as int64.
    pub(crate) splits: Vec<Tensor>,
}

impl Parts {
    pub(super) fn nrows(&self) -> Result<Tensor> {
        match self.splits.first() {
            Some(splits) => (tf::size(splits, DType::Int64)? - 1).eval(),
            None => tf::shape(&self.values, DType::Int64)?.slice(s![0]),
        }
    }

    /// These rows, grouped into the rows that `splits` bounds.
    pub(crate) fn under(mut self, splits: Tensor) -> Self {
        self.splits.insert(0, splits);
        self
    }

    /// The rows of the next axis.
    pub(crate) fn inner(&self) -> Self {
        Self { values: self.values.clone(), splits: self.splits[1..].to_vec() }
    }
}

/// A [`RaggedTensor`], or anything that converts to a dense tensor.
pub trait MaybeRagged {
    #[doc(hidden)]
    fn into_parts(self) -> Result<Parts>;
}

impl<T: IntoTensor> MaybeRagged for T {
    fn into_parts(self) -> Result<Parts> {
        Ok(Parts { values: self.into_tensor()?, splits: Vec::new() })
    }
}

impl MaybeRagged for RaggedTensor {
    fn into_parts(self) -> Result<Parts> {
        Ok(self.0)
    }
}

impl MaybeRagged for &RaggedTensor {
    fn into_parts(self) -> Result<Parts> {
        Ok(self.0.clone())
    }
}

pub(crate) fn splits_from_lengths(lengths: Tensor) -> Result<Tensor> {
    tf::pad(math::cumsum(lengths, 0), [[1, 0]], ())
}

options! {
    /// The keyword arguments of [`RaggedTensor::from_value_rowids`] and [`RaggedTensor::from_tensor`].
    FromRows {
        /// For `from_value_rowids`, the number of rows, if there are empty ones after the last value.
        nrows: TensorOption as tensor = None,
        /// For `from_tensor`, how much of each row to keep.
        lengths: TensorOption as tensor = None,
        /// For `from_tensor`, a value to drop from the end of each row.
        padding: TensorOption as tensor = None,
    }
}

options! {
    /// The keyword arguments of [`RaggedTensor::to_tensor`].
    ToTensor {
        /// What pads the rows: zero, false or the empty string by default.
        default_value: TensorOption as tensor = None,
        /// The shape to pad or cut to. An unknown size is that of the longest row.
        shape: TensorShape as into = TensorShape::unknown(),
    }
}

impl RaggedTensor {
    /// Row `i` is `values[row_splits[i]..row_splits[i + 1]]`.
    ///
    /// # Errors
    /// Unless the splits are a vector that rises from 0 to the number of values.
    #[track_caller]
    pub fn from_row_splits(values: impl MaybeRagged, row_splits: impl IntoTensor) -> Result<Self> {
        Self::checked(values.into_parts()?, as_indices("row_splits", row_splits)?)
    }

    #[track_caller]
    fn checked(values: Parts, splits: Tensor) -> Result<Self> {
        let is_vector = splits.rank().is_none_or(|rank| rank == 1) && splits.shape().get(0) != Some(0);
        ensure!(
            is_vector && values.values.rank() != Some(0),
            "RaggedTensor: it needs rows of values and a vector of splits"
        );
        assert_equal(splits.slice(s![0]), 0, "the first row must start at 0")?;
        assert_equal(splits.slice(s![-1]), values.nrows(), "the last row must end with the values")?;
        assert_non_negative(super::lengths(&splits), "a row's length must not be negative")?;
        Ok(Self(values.under(splits)))
    }

    /// Rows of these lengths. It fails as [`from_row_splits`](Self::from_row_splits) does.
    #[track_caller]
    pub fn from_row_lengths(values: impl MaybeRagged, row_lengths: impl IntoTensor) -> Result<Self> {
        Self::checked(values.into_parts()?, splits_from_lengths(as_indices("row_lengths", row_lengths)?)?)
    }

    /// Each value goes into the row that `value_rowids` names for it.
    ///
    /// # Errors
    /// Unless there is one id for each value, and they rise and are in range.
    #[track_caller]
    pub fn from_value_rowids(
        values: impl MaybeRagged,
        value_rowids: impl IntoTensor,
        options: impl Into<FromRows>,
    ) -> Result<Self> {
        let ids = as_indices("value_rowids", value_rowids)?;
        let FromRows { nrows, lengths, padding } = options.into();
        ensure!(lengths.is_none() && padding.is_none(), "from_value_rowids: its only option is nrows");
        assert_non_negative(super::lengths(&tf::pad(&ids, [[1, 0]], ())?), "value_rowids must rise from 0")?;
        let needed = || math::reduce_max(tf::pad(&ids + 1, [[1, 0]], ()), ());
        let nrows = nrows.map_or_else(needed, |nrows| as_indices("nrows", nrows))?;
        Self::from_row_lengths(values, math::unsorted_segment_sum(tf::ones_like(&ids), &ids, nrows))
    }

    /// The rows of a tensor of rank 2 or more: whole, cut to `lengths`, or without their trailing `padding`.
    #[track_caller]
    pub fn from_tensor(tensor: impl IntoTensor, options: impl Into<FromRows>) -> Result<Self> {
        let tensor = tensor.into_tensor()?;
        let FromRows { nrows, lengths, padding } = options.into();
        ensure!(tensor.rank() >= Some(2), "from_tensor: shape {} has no rows of values", tensor.shape());
        let sizes = tf::shape(&tensor, DType::Int64)?;
        let columns = tf::range(sizes.slice(s![1]))?;
        let lengths = match (lengths, padding, nrows) {
            (None, None, None) => tf::fill(sizes.slice(s![..1]), sizes.slice(s![1]))?,
            (Some(lengths), None, None) => as_indices("lengths", lengths)?,
            (None, Some(padding), None) => {
                let is_value = math::reduce_any(tensor.not_equal(padding), &tf::range((2, tf::rank(&tensor)))?);
                math::reduce_max(tf::where_(is_value, &columns + 1, 0), 1)?
            }
            _ => tf::bail!("from_tensor: it takes either lengths or padding"),
        };
        let is_kept = columns.less(tf::expand_dims(lengths, 1))?;
        Self::from_row_lengths(tf::boolean_mask(tensor, &is_kept, ()), math::count_nonzero(&is_kept, 1))
    }

    /// The innermost values, of all rows one after another.
    pub fn flat_values(&self) -> &Tensor {
        &self.0.values
    }

    /// The same rows with other innermost values: how an element-by-element op is applied.
    ///
    /// # Errors
    /// If their number differs.
    #[track_caller]
    pub fn with_flat_values(&self, values: impl IntoTensor) -> Result<Self> {
        let parts = values.into_parts()?;
        assert_equal(
            parts.nrows(),
            self.flat_values().into_parts()?.nrows(),
            "the number of values must stay the same",
        )?;
        Ok(Self(Parts { splits: self.0.splits.clone(), ..parts }))
    }

    /// Where each outermost row starts, and where the last one ends. It is empty if there is no ragged axis.
    pub fn row_splits(&self) -> &Tensor {
        static NONE: LazyLock<Tensor> = LazyLock::new(|| Tensor::small(&[0i64; 0], &[0]));
        self.0.splits.first().unwrap_or(&NONE)
    }

    fn check_is_ragged(&self, method: &str) -> Result<()> {
        ensure!(self.ragged_rank() > 0, "{method}: shape {} has no ragged axis; use flat_values", self.shape());
        Ok(())
    }

    /// The splits of each ragged axis, outermost first.
    pub fn nested_row_splits(&self) -> &[Tensor] {
        &self.0.splits
    }

    /// The number of ragged axes.
    pub fn ragged_rank(&self) -> usize {
        self.0.splits.len()
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.0.values.dtype()
    }

    /// The shape, in which each ragged axis has an unknown size.
    pub fn shape(&self) -> TensorShape {
        if self.ragged_rank() == 0 {
            return self.0.values.shape().clone();
        }
        let rows = self.row_splits().shape().get(0).map(|splits| splits - 1);
        let Some((_, inner)) = self.0.values.shape().raw().split_first() else { return TensorShape::unknown() };
        std::iter::once(rows).chain(vec![None; self.ragged_rank()]).collect::<TensorShape>().concatenate(&inner.into())
    }

    /// The number of outermost rows.
    pub fn nrows(&self) -> Result<Tensor> {
        self.0.nrows()
    }

    /// The length of each outermost row.
    pub fn row_lengths(&self) -> Result<Tensor> {
        self.check_is_ragged("row_lengths")?;
        super::lengths(self.row_splits())
    }

    /// The outermost row of each item.
    pub fn value_rowids(&self) -> Result<Tensor> {
        tf::repeat(tf::range(self.nrows()), self.row_lengths(), 0)
    }

    /// The rows, padded to one length.
    #[track_caller]
    pub fn to_tensor(&self, options: impl Into<ToTensor>) -> Result<Tensor> {
        let ToTensor { default_value, shape } = options.into();
        if self.ragged_rank() == 0 {
            let one_row = Self::from_row_lengths(self, (self.nrows(),))?;
            let options = ToTensor { default_value, shape: TensorShape::from([1]).concatenate(&shape) };
            return tf::squeeze(one_row.to_tensor(options), 0);
        }
        let sizes = |sizes: Vec<Option<usize>>| {
            sizes.iter().map(|size| size.map_or(-1, |size| size as i64)).collect::<Vec<_>>()
        };
        let shape = shape.as_list().map_or_else(|_| (-1i64).into_tensor(), |list| sizes(list).into_tensor());
        let default = default_value.unwrap_or_else(|| Tensor::zeros(self.dtype(), &[]).into_operand());
        let call = op("RaggedTensorToTensor").input(shape).input(&self.0.values).input(default).inputs(&self.0.splits);
        call.attr("row_partition_types", vec!["ROW_SPLITS"; self.ragged_rank()]).output()
    }

    /// The values as the entries of a sparse tensor.
    #[track_caller]
    pub fn to_sparse(&self) -> Result<SparseTensor> {
        self.check_is_ragged("to_sparse")?;
        SparseTensor::from_call(op("RaggedTensorToSparse").inputs(&self.0.splits).input(&self.0.values))
    }
}

/// The parts as one value among [`Tensors`]: a ragged one or, without splits, a dense one.
pub(crate) fn as_tensors(values: &Tensor, splits: &[Tensor]) -> Tensors {
    if splits.is_empty() {
        return values.into();
    }
    Tensors::composite(Composite::Ragged, std::iter::once(values).chain(splits).cloned())
}

impl IntoTensors for &RaggedTensor {
    fn into_tensors(self) -> Result<Tensors> {
        Ok(as_tensors(&self.0.values, &self.0.splits))
    }
}

impl IntoTensors for RaggedTensor {
    fn into_tensors(self) -> Result<Tensors> {
        (&self).into_tensors()
    }
}

impl FromTensors for RaggedTensor {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        if let [values] = &tensors[..]
            && values.rank() != Some(0)
        {
            return values.into_parts().map(Self);
        }
        let [values, splits @ .., innermost] = &tensors[..] else {
            tf::bail!("expected the values and splits of a ragged tensor, but got {tensors}");
        };
        splits.iter().rev().try_fold(Self::from_row_splits(values, innermost)?, Self::from_row_splits)
    }
}
