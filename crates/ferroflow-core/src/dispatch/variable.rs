//! Reading and writing a variable. Each is an op, so that tapes and traces see it.

use super::op;
use super::recording::note_variable_access;
use crate::value::variable::TrainableValue;
use crate::{Element, IntoTensor, IntoTensors, Result, Tensor, Tensors, Variable};

impl Variable {
    /// The value now; while tracing, the value at this point of each call. A Keras layer with mixed precision gets it in the
    /// dtype in which it computes.
    #[track_caller]
    pub fn read_value(&self) -> Result<Tensor> {
        self.cast_after_read(self.read_stored()?)
    }

    /// The value in the variable's own dtype.
    #[track_caller]
    pub(crate) fn read_stored(&self) -> Result<Tensor> {
        note_variable_access(self)?;
        op("ReadVariableOp").input(self.handle()).attr("dtype", self.dtype()).output()
    }

    /// The value, with a note that lets a traced function treat it as the variable's.
    pub(crate) fn as_argument(&self) -> Result<Tensor> {
        let value = self.read_value()?;
        Ok(if self.trainable() { value.noted(TrainableValue) } else { value })
    }

    /// The rows at `indices`. Its gradient is sparse, so that an optimizer need not touch the other rows.
    ///
    /// # Errors
    /// If an index is out of range.
    #[track_caller]
    pub fn sparse_read(&self, indices: impl IntoTensor) -> Result<Tensor> {
        note_variable_access(self)?;
        let rows = op("ResourceGather").input(self.handle()).input(indices).attr("dtype", self.dtype()).output()?;
        self.cast_after_read(rows)
    }

    /// See [`Tensor::item`].
    pub fn item<T: Element>(&self) -> Result<T> {
        self.read_stored()?.item()
    }

    /// See [`Tensor::to_vec`].
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.read_stored()?.to_vec()
    }

    /// Replaces the value.
    ///
    /// # Errors
    /// If `value` has another dtype or shape.
    #[track_caller]
    pub fn assign(&self, value: impl IntoTensor) -> Result<()> {
        self.update("AssignVariableOp", None, value.into_tensor_like(self.dtype()))
    }

    /// Python's `+=`. It fails as [`assign`](Self::assign) does.
    #[track_caller]
    pub fn assign_add(&self, delta: impl IntoTensor) -> Result<()> {
        self.update("AssignAddVariableOp", None, delta.into_tensor_like(self.dtype()))
    }

    /// Python's `-=`. It fails as [`assign`](Self::assign) does.
    #[track_caller]
    pub fn assign_sub(&self, delta: impl IntoTensor) -> Result<()> {
        self.update("AssignSubVariableOp", None, delta.into_tensor_like(self.dtype()))
    }

    /// Replaces the rows at `indices`.
    ///
    /// # Errors
    /// If an index is out of range, or `rows` does not fit. The variable is then unchanged.
    #[track_caller]
    pub fn scatter_update(&self, indices: impl IntoTensor, rows: impl IntoTensor) -> Result<()> {
        self.update("ResourceScatterUpdate", Some(indices.into_tensor()?), rows.into_tensor_like(self.dtype()))
    }

    /// Adds to the rows at `indices`, once for each time that an index occurs. It fails as
    /// [`scatter_update`](Self::scatter_update) does.
    #[track_caller]
    pub fn scatter_add(&self, indices: impl IntoTensor, rows: impl IntoTensor) -> Result<()> {
        self.update("ResourceScatterAdd", Some(indices.into_tensor()?), rows.into_tensor_like(self.dtype()))
    }

    /// Subtracts from the rows at `indices`. It fails as [`scatter_update`](Self::scatter_update) does.
    #[track_caller]
    pub fn scatter_sub(&self, indices: impl IntoTensor, rows: impl IntoTensor) -> Result<()> {
        self.update("ResourceScatterSub", Some(indices.into_tensor()?), rows.into_tensor_like(self.dtype()))
    }

    #[track_caller]
    fn update(&self, name: &str, indices: Option<Tensor>, value: Result<Tensor>) -> Result<()> {
        let value = value.and_then(|value| self.cast_before_write(value));
        op(name).input(self.handle()).inputs(indices).input(value).unpack().map(|[]| ())
    }
}

impl IntoTensor for &Variable {
    const IS_TENSOR: bool = true;

    #[track_caller]
    fn into_tensor(self) -> Result<Tensor> {
        self.read_value()
    }
}

impl IntoTensor for Variable {
    const IS_TENSOR: bool = true;

    #[track_caller]
    fn into_tensor(self) -> Result<Tensor> {
        self.read_value()
    }
}

impl IntoTensors for &Variable {
    fn into_tensors(self) -> Result<Tensors> {
        self.as_argument().map(Tensors::from)
    }
}

impl IntoTensors for Variable {
    fn into_tensors(self) -> Result<Tensors> {
        (&self).into_tensors()
    }
}
