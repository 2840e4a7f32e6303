//! The form of a sparse gradient.

use crate::{IntoTensor, Result, Tensor, ensure};

/// Some rows of a tensor whose other rows are zero. Rows with the same index add up.
#[derive(Clone, Debug)]
pub struct IndexedSlices {
    pub(crate) values: Tensor,
    pub(crate) indices: Tensor,
    pub(crate) dense_shape: Tensor,
}

impl IndexedSlices {
    /// `values[i]` belongs at row `indices[i]` of a tensor of `dense_shape`.
    ///
    /// # Errors
    /// If the indices are not a vector with one entry for each row of the values.
    pub fn new(values: impl IntoTensor, indices: impl IntoTensor, dense_shape: impl IntoTensor) -> Result<Self> {
        let values = values.into_tensor()?;
        let indices = indices.into_tensor()?;
        let dense_shape = dense_shape.into_tensor()?;
        let fits = indices.shape().is_compatible_with(&[values.shape().get(0)].into()) && values.rank() != Some(0);
        ensure!(
            fits,
            "IndexedSlices: indices of shape {} do not number the rows of shape {}",
            indices.shape(),
            values.shape()
        );
        Ok(Self { values, indices, dense_shape })
    }

    /// The rows.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// Where each row belongs.
    pub fn indices(&self) -> &Tensor {
        &self.indices
    }

    /// The shape of the whole tensor.
    pub fn dense_shape(&self) -> &Tensor {
        &self.dense_shape
    }
}
