//! Reading the files in a stranger's folder.

use std::fs;
use std::path::Path;

use crate::Result;
use crate::error::{ensure, in_file};

/// The length of a regular file. Fails for a pipe or a device, which might never end.
pub(crate) fn regular_len(path: &Path) -> Result<u64> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), InvalidArgument, "is not a regular file");
    Ok(metadata.len())
}

/// The whole of a regular file. Fails for a pipe or a device, which might never end.
pub fn read_regular(path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let path = path.as_ref();
    in_file(path, || regular_len(path).and_then(|_| Ok(fs::read(path)?)))
}
