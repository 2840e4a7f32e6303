//! Graphs and checkpoints at the level of files and keys.

use std::path::{Path, PathBuf};

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, AttrValue, DType, GraphDef, IntoTensor, IntoTensors, Result, Tensors};

/// Writes a graph as the binary file `name` in the folder `logdir`, which is made if need be, and returns its path.
/// There is no text form, so this is Python's `as_text=False`.
///
/// # Errors
/// As for [`GraphDef::write`].
pub fn write_graph(graph_def: &GraphDef, logdir: impl AsRef<Path>, name: impl AsRef<Path>) -> Result<PathBuf> {
    let path = logdir.as_ref().join(name);
    std::fs::create_dir_all(&logdir).map_err(|cause| tf::Error::from(cause).context(logdir.as_ref().display()))?;
    graph_def.write(&path).map(|()| path)
}

/// Writes tensors as a checkpoint, each under its name.
///
/// ```
/// use ferroflow as tf;
///
/// let folder = tempfile::tempdir()?;
/// let prefix = format!("{}/weights", folder.path().display());
/// tf::io::save_v2(&*prefix, ["w"], [""], tf::constant([1, 2, 3]))?;
/// let tail = tf::io::restore_v2(&*prefix, ["w"], ["3 1,2"], [tf::int32])?;
/// assert_eq!(tail[0].to_vec::<i32>()?, [2, 3]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If one of `shape_and_slices` is not empty, since tensors are saved whole, or if the files cannot be written.
#[track_caller]
pub fn save_v2(
    prefix: impl IntoTensor,
    tensor_names: impl IntoTensor,
    shape_and_slices: impl IntoTensor,
    tensors: impl IntoTensors,
) -> Result<()> {
    let call = op("SaveV2").input(prefix).input(tensor_names).input(shape_and_slices);
    call.inputs(tensors.into_tensors()?).unpack().map(|[]| ())
}

/// Reads tensors from a checkpoint by their names.
///
/// Each of `shape_and_slices` is empty for the whole tensor, or such as `"4 6 0,2:-"`: the whole shape, and then for each
/// axis a start and a length, or `-` for all of it.
///
/// # Errors
/// If a tensor is missing or has another dtype, or a slice does not fit it.
#[track_caller]
pub fn restore_v2(
    prefix: impl IntoTensor,
    tensor_names: impl IntoTensor,
    shape_and_slices: impl IntoTensor,
    dtypes: impl IntoIterator<Item = DType>,
) -> Result<Tensors> {
    let call = op("RestoreV2").input(prefix).input(tensor_names).input(shape_and_slices);
    call.attr("dtypes", AttrValue::Types(dtypes.into_iter().collect())).outputs()
}
