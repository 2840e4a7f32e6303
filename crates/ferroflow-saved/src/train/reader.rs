//! A checkpoint as tensors by their keys.

use std::collections::BTreeMap;
use std::path::Path;

use ferroflow_core::internal::{from_data_type, from_raw, map_weights};
use ferroflow_core::{ByteString, Result, Tensor, TensorSpec, error};
use ferroflow_formats::{bundle, proto};

/// An open checkpoint of either version of TensorFlow.
pub struct CheckpointReader(pub(crate) bundle::Reader);

/// Opens the checkpoint with this prefix, or the latest in this folder.
///
/// # Errors
/// If there is none, or its index is damaged.
pub fn load_checkpoint(ckpt_dir_or_file: impl AsRef<Path>) -> Result<CheckpointReader> {
    let path = ckpt_dir_or_file.as_ref();
    let prefix = if path.is_dir() { super::latest_checkpoint(path)? } else { Some(path.to_owned()) };
    let prefix = prefix.ok_or_else(|| error!(NotFound, "{} holds no checkpoint", path.display()))?;
    Ok(CheckpointReader(bundle::Reader::open_with(prefix, map_weights)?))
}

impl CheckpointReader {
    /// The dtype and shape of each tensor, by its key: Python's `list_variables`.
    ///
    /// # Errors
    /// If an entry is damaged.
    pub fn specs(&self) -> Result<BTreeMap<String, TensorSpec>> {
        let spec = |key: &str| {
            let info = self.0.info(key)?;
            from_data_type(info.dtype).map(|dtype| TensorSpec::new(info.shape, dtype))
        };
        self.0.keys().map(|key| Ok((key.to_owned(), spec(key)?))).collect()
    }

    /// Whether there is a tensor of this key.
    pub fn has_tensor(&self, key: &str) -> bool {
        self.0.contains(key)
    }

    /// Reads a tensor.
    ///
    /// # Errors
    /// If there is none of this key, or its checksum is wrong.
    pub fn get_tensor(&self, key: &str) -> Result<Tensor> {
        from_raw(self.0.read(key)?)
    }

    /// The tree of objects, which a checkpoint of version 1 lacks.
    pub(crate) fn objects(&self) -> Result<Option<proto::TrackableObjectGraph>> {
        let decode = || Ok(proto::decode(&self.get_tensor(bundle::OBJECT_GRAPH_KEY)?.item::<ByteString>()?)?);
        self.has_tensor(bundle::OBJECT_GRAPH_KEY).then(decode).transpose()
    }
}

impl std::fmt::Debug for CheckpointReader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
