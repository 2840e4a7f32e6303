//! `tf.lookup.experimental`.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{DType, IntoTensor, Result, Tensor, init_scope};

pub use super::MutableHashTable;
use super::StaticHashTable;

/// A table whose keys and values may be vectors. It has the methods of a [`MutableHashTable`].
#[derive(Clone, Debug)]
pub struct DenseHashTable(MutableHashTable);

impl DenseHashTable {
    /// An empty table. Values have the shape of `default_value`, and keys that of `empty_key` and `deleted_key`, which
    /// must differ and can never be used.
    pub fn new(
        key_dtype: DType,
        value_dtype: DType,
        default_value: impl IntoTensor,
        empty_key: impl IntoTensor,
        deleted_key: impl IntoTensor,
    ) -> Result<Self> {
        let default_value = default_value.into_tensor_like(value_dtype)?;
        let markers = [empty_key.into_tensor_like(key_dtype), deleted_key.into_tensor_like(key_dtype)];
        let call = op("AnonymousMutableDenseHashTable").inputs(markers).attr("key_dtype", key_dtype);
        let call = call.attr("value_dtype", value_dtype);
        let handle = init_scope(|| call.attr("value_shape", default_value.shape().clone()).output())?;
        Ok(Self(MutableHashTable(StaticHashTable { handle, key_dtype, default_value })))
    }

    /// The `resource` tensor that [`raw_ops`](ferroflow_core::raw_ops) take.
    pub fn resource_handle(&self) -> &Tensor {
        self.0.0.resource_handle()
    }
}

impl std::ops::Deref for DenseHashTable {
    type Target = MutableHashTable;

    fn deref(&self) -> &MutableHashTable {
        &self.0
    }
}
