//! TensorFlow's checkpoint format, the tensor bundle.
//!
//! A bundle is named by a prefix. `prefix.index` is a sorted table from each key to the place of its tensor in one of
//! the `prefix.data-00000-of-00001` shards.

mod reader;
mod slices;
mod table;
mod writer;

use std::path::{Path, PathBuf};

pub use reader::Reader;
pub(crate) use table::MAGIC as INDEX_MAGIC;
pub use writer::Writer;

/// The key of the string that holds a [`TrackableObjectGraph`](crate::proto::TrackableObjectGraph).
pub const OBJECT_GRAPH_KEY: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// The version of the format that is read and written.
const VERSION: i32 = 1;

/// The index file of the bundle at `prefix`.
pub fn index_path(prefix: impl AsRef<Path>) -> PathBuf {
    with_suffix(prefix.as_ref(), ".index")
}

fn shard_path(prefix: &Path, shard: i32, shards: i32) -> PathBuf {
    with_suffix(prefix, &format!(".data-{shard:05}-of-{shards:05}"))
}

fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// The checksum of a string tensor's lengths, which covers them as fixed-width integers although varints are stored.
fn lengths_crc(lengths: impl Iterator<Item = usize>) -> u32 {
    lengths.fold(0, |crc, len| match u32::try_from(len) {
        Ok(short) => crc32c::crc32c_append(crc, &short.to_le_bytes()),
        Err(_) => crc32c::crc32c_append(crc, &(len as u64).to_le_bytes()),
    })
}
