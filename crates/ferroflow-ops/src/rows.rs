//! Cutting tensors into rows and stacking them again, where a ragged or sparse tensor's rows are not those of its parts.

use ferroflow_core::internal::ops::Composite;
use ferroflow_core::{self as tf, DType, IntoTensors, Result, Tensor, Tensors, bail, debugging, ensure, s};

use crate::{RaggedTensor, SparseTensor, ragged, sparse};

/// Tensors, dense or not, made ready to be cut along their first axis. It works eagerly and while tracing.
pub struct Rows {
    whole: Tensors,
    sources: Vec<Source>,
    count: Tensor,
}

enum Source {
    Dense(Tensor),
    Ragged(RaggedTensor),
    /// The entries in order, and where those of each row start.
    Sparse(SparseTensor, Tensor),
}

impl Rows {
    /// # Errors
    /// If the values differ in their numbers of rows, or one is a scalar.
    pub fn of(tensors: &Tensors) -> Result<Self> {
        let sources = tensors.values().into_iter().map(Source::new).collect::<Result<Vec<_>>>()?;
        let counts = sources.iter().map(Source::count).collect::<Result<Vec<_>>>()?;
        let Some((count, others)) = counts.split_first() else { bail!("there is no tensor to take rows of") };
        for other in others {
            debugging::assert_equal(count, other, "the tensors must have one count of rows")?;
        }
        Ok(Self { whole: tensors.clone(), sources, count: count.clone() })
    }

    /// The number of rows, as an int64 scalar.
    pub fn count(&self) -> &Tensor {
        &self.count
    }

    /// That row of each value, for an int64 scalar below the count.
    pub fn get(&self, index: &Tensor) -> Result<Tensors> {
        let rows = self.sources.iter().map(|source| source.row(index)).collect::<Result<_>>()?;
        Ok(self.whole.with_values(rows))
    }
}

impl Source {
    fn new(value: Tensors) -> Result<Self> {
        Ok(match value.composite_kind() {
            Some(Composite::Ragged) => Self::Ragged(value.unpack()?),
            Some(Composite::Sparse) => {
                let entries = sparse::reorder(&value.unpack()?)?;
                let rows = tf::range((entries.dense_shape().slice(s![0])? + 1).eval()?)?;
                let as_int64 = tf::SearchSorted::new().out_type(DType::Int64);
                let starts = tf::searchsorted(entries.indices().slice(s![.., 0]), rows, as_int64)?;
                Self::Sparse(entries, starts)
            }
            _ => Self::Dense(value.unpack()?),
        })
    }

    fn count(&self) -> Result<Tensor> {
        match self {
            Self::Dense(tensor) => {
                ensure!(tensor.rank() != Some(0), "a scalar has no rows");
                tf::shape(tensor, DType::Int64)?.slice(s![0])
            }
            Self::Ragged(rows) => rows.nrows(),
            Self::Sparse(entries, _) => entries.dense_shape().slice(s![0]),
        }
    }

    fn row(&self, index: &Tensor) -> Result<Tensors> {
        let next = (index + 1).eval()?;
        match self {
            Self::Dense(tensor) => tensor.slice(s![index]).into_tensors(),
            Self::Ragged(rows) => {
                let mut start = rows.row_splits().slice(s![index])?;
                let mut end = rows.row_splits().slice(s![&next])?;
                let mut own_splits = Vec::new();
                for splits in &rows.nested_row_splits()[1..] {
                    let bounds = splits.slice(s![start..(end + 1).eval()?])?;
                    (start, end) = (bounds.slice(s![0])?, bounds.slice(s![-1])?);
                    own_splits.push((bounds - &start).eval()?);
                }
                let values = rows.flat_values().slice(s![start..end])?;
                Ok(ragged::as_tensors(&values, &own_splits))
            }
            Self::Sparse(entries, starts) => {
                let own = starts.slice(s![index])?..starts.slice(s![next])?;
                let indices = entries.indices().slice(s![own.clone(), 1..]);
                SparseTensor::new(indices, entries.values().slice(s![own]), entries.dense_shape().slice(s![1..]))
                    .into_tensors()
            }
        }
    }
}

/// Stacks eager elements of one structure along a new first axis. Ragged values stay ragged, and sparse ones sparse.
///
/// # Errors
/// If the elements differ in structure, or dense values in shape.
pub fn stack_values(elements: &[&Tensors]) -> Result<Tensors> {
    let Some(first) = elements.first() else { bail!("there is nothing to stack") };
    ensure!(
        elements.iter().all(|element| element.structure() == first.structure()),
        "the elements differ in structure"
    );
    let mut columns = vec![Vec::with_capacity(elements.len()); first.structure().values().len()];
    for element in elements {
        columns.iter_mut().zip(element.values()).for_each(|(column, value)| column.push(value));
    }
    Ok(first.with_values(columns.into_iter().map(stack_column).collect::<Result<_>>()?))
}

fn stack_column(column: Vec<Tensors>) -> Result<Tensors> {
    match column[0].composite_kind() {
        Some(Composite::Ragged) => {
            ragged::constant(column.into_iter().map(Tensors::unpack).collect::<Result<Vec<RaggedTensor>>>()?)
                .into_tensors()
        }
        Some(Composite::Sparse) => {
            stack_sparse(&column.into_iter().map(Tensors::unpack).collect::<Result<Vec<_>>>()?).into_tensors()
        }
        _ => tf::stack(column, 0).into_tensors(),
    }
}

/// The result is as large along each axis as the largest row.
fn stack_sparse(rows: &[SparseTensor]) -> Result<SparseTensor> {
    let numbered = |(number, row): (usize, &SparseTensor)| {
        tf::pad(row.indices(), [[0, 0], [1, 0]], tf::Pad::new().constant_values(number))
    };
    let indices = tf::concat(rows.iter().enumerate().map(numbered), 0);
    let values = tf::concat(rows.iter().map(SparseTensor::values), 0);
    let row_shape = tf::reduce_max(tf::stack(rows.iter().map(SparseTensor::dense_shape), 0), 0);
    SparseTensor::new(indices, values, tf::concat([tf::constant([rows.len()]), row_shape], 0))
}
