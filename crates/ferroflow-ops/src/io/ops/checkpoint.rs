//! Tensors to and from a checkpoint, by their keys.

use std::path::Path;

use ferroflow_core::internal::{from_raw, map_weights, to_raw};
use ferroflow_core::{ByteString, Index};
use ferroflow_formats::bundle;

use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    const SAVE: &str = "(prefix: string, tensor_names: string, shape_and_slices: string, tensors: dtypes)";
    const RESTORE: &str = "(prefix: string, tensor_names: string, shape_and_slices: string) -> (tensors: dtypes)";
    vec![
        OpDef::new("SaveV2", SAVE)
            .attrs("dtypes: types")
            .kernel(|call| {
                let (prefix, keys, slices) = keys_of(call, call.inputs.len() - 3)?;
                if slices.iter().any(|slice| !slice.is_empty()) {
                    return Err(error!(Unimplemented, "saving a slice of a tensor is not supported"));
                }
                let entry = |(key, value): (&ByteString, &Tensor)| Ok((key.to_str()?.to_owned(), value.clone()));
                let entries = keys.iter().zip(&call.inputs[3..]).map(entry).collect::<Result<Vec<_>>>()?;
                write_tensors(prefix, &entries)
            })
            .writes_state(),
        OpDef::new("RestoreV2", RESTORE)
            .attrs("dtypes: types")
            .shape(|args| Ok(vec![TensorShape::unknown(); args.dtype_list("dtypes").len()]))
            .kernel(|call| {
                let (prefix, keys, slices) = keys_of(call, call.specs.len())?;
                let checkpoint = bundle::Reader::open_with(prefix, map_weights)?;
                let read = |index: usize| {
                    let key = keys[index].to_str()?;
                    let wanted = call.specs[index].dtype;
                    let value = read_tensor(&checkpoint, key, slices[index].to_str()?)?;
                    ensure!(value.dtype() == wanted, "{key:?} was saved as {}, not {wanted}", value.dtype());
                    Ok(value)
                };
                (0..keys.len()).map(read).collect::<Result<Vec<_>>>()
            })
            .reads_state(),
    ]
}

/// The checkpoint's prefix, and the key and slice of each of `count` tensors.
fn keys_of<'a>(call: &'a Call, count: usize) -> Result<(&'a Path, &'a [ByteString], &'a [ByteString])> {
    let [prefix, keys, slices] = [0, 1, 2].map(|index| call.input(index).strings());
    ensure!(prefix.len() == 1, "the prefix must be one string");
    ensure!(keys.len() == count && slices.len() == count, "{count} tensors need as many names and slices");
    Ok((Path::new(prefix[0].to_str()?), keys, slices))
}

/// A saved tensor, or the part that a slice such as `"4 6 0,2:-"` names: the whole shape, then each axis's start and length.
pub fn read_tensor(checkpoint: &bundle::Reader, key: &str, slice: &str) -> Result<Tensor> {
    let whole = from_raw(checkpoint.read(key)?)?;
    if slice.is_empty() {
        return Ok(whole);
    }
    let extent = |(extent, &size): (&str, &usize)| {
        let Some((start, len)) = extent.split_once(',') else { return (extent == "-").then(|| Index::from(..)) };
        let start: usize = start.parse().ok()?;
        let end = start.checked_add(len.parse().ok()?).filter(|&end| end <= size)?;
        Some(Index::from(start as i64..end as i64))
    };
    let index = slice.rsplit_once(' ').and_then(|(shape, extents)| {
        let has_shape = shape.split(' ').map(|size| size.parse().ok()).eq(whole.dims().iter().copied().map(Some));
        let fits = has_shape && extents.split(':').count() == whole.dims().len();
        extents.split(':').zip(whole.dims()).map(extent).collect::<Option<Vec<_>>>().filter(|_| fits)
    });
    let refuse = || error!(InvalidArgument, "{slice:?} is not a slice of {key:?}, whose shape is {}", whole.shape());
    whole.slice(index.ok_or_else(refuse)?)
}

/// Writes the files that start with `prefix`, and any folders that they need.
pub fn write_tensors(prefix: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
    prefix.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut writer = bundle::Writer::create(prefix)?;
    for (key, value) in tensors {
        writer.add(key, &to_raw(value)?)?;
    }
    Ok(writer.finish()?)
}
