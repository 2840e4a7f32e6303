//! NumPy's `.npz` files: zip archives of [`npy`] files.

use std::path::Path;

use crate::archive::{self, Compression};
use crate::error::in_file;
use crate::{ErrorKind, RawArray, Result, npy};

/// Reads every array with its name, in the archive's order. Fails if together they hold more than `max_bytes`.
pub fn read(path: impl AsRef<Path>, max_bytes: usize) -> Result<Vec<(String, RawArray)>> {
    let entries = read_each(path.as_ref(), max_bytes, npy::read_from)?;
    entries.into_iter().map(|(name, array)| Ok((name, array?))).collect()
}

/// As [`read`], and takes object arrays too. An entry that cannot be read has its error, and spoils no other.
pub fn read_contents(path: impl AsRef<Path>, max_bytes: usize) -> Result<Vec<(String, Result<npy::Content>)>> {
    read_each(path.as_ref(), max_bytes, npy::read_content_from)
}

fn read_each<T>(
    path: &Path,
    mut max_bytes: usize,
    read: fn(&mut dyn std::io::Read, u64) -> Result<T>,
) -> Result<Vec<(String, Result<T>)>> {
    let mut archive = archive::Reader::open(path)?;
    let mut entries = Vec::new();
    for name in archive.names().to_vec() {
        let entry = archive.read_with(&name, max_bytes, |input, len| {
            max_bytes -= len;
            let array = read(input, len as u64)?;
            std::io::copy(&mut std::io::Read::take(input, len as u64), &mut std::io::sink())?;
            Ok(array)
        });
        match entry {
            Err(error) if error.kind() == ErrorKind::TooLarge => return Err(error),
            entry => entries.push((name.strip_suffix(".npy").unwrap_or(&name).to_owned(), entry)),
        }
    }
    Ok(entries)
}

/// Writes named arrays, atomically. Fails if a name repeats, or as [`npy::write`] does.
pub fn write<'a>(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (&'a str, &'a RawArray)>,
    compression: Compression,
) -> Result<()> {
    let mut archive = archive::Writer::create(&path)?;
    for (name, array) in arrays {
        let encoded = || npy::encode_parts(array).map_err(|error| error.within(format_args!("array `{name}`")));
        let (header, data) = in_file(path.as_ref(), encoded)?;
        archive.add_pieces(&format!("{name}.npy"), &[&header, &data], compression)?;
    }
    archive.finish()
}
