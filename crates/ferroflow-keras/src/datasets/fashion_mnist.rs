//! Fashion-MNIST: 60,000 and 10,000 pictures of clothes.

use std::io::Read;
use std::path::Path;

use tf::NDArray;

use super::{Source, Splits};
use crate::prelude::*;

const FILES: [(&str, &str); 4] = [
    ("train-images-idx3", "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"),
    ("train-labels-idx1", "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"),
    ("t10k-images-idx3", "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"),
    ("t10k-labels-idx1", "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"),
];

/// Images of 28 by 28 and labels from 0 to 9, all `uint8`, from four files such as `train-images-idx3-ubyte.gz`.
///
/// # Errors
/// If a file cannot be fetched or read.
pub fn load_data(source: impl Into<Source>) -> Result<Splits> {
    let source = source.into();
    let read = |(name, hash)| source.read(&format!("fashion-mnist/{name}-ubyte.gz"), hash, read_idx);
    Ok(((read(FILES[0])?, read(FILES[1])?), (read(FILES[2])?, read(FILES[3])?)))
}

/// A gzipped IDX file of bytes has two zeros, a type code, a rank, the big-endian sizes, and then the values.
fn read_idx(path: &Path) -> Result<NDArray> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path)?).read_to_end(&mut bytes)?;
    let parts =
        if let [0, 0, 8, rank, rest @ ..] = &bytes[..] { rest.split_at_checked(4 * usize::from(*rank)) } else { None };
    let (sizes, values) = parts.ok_or_else(|| error!(DataLoss, "this is not an IDX file of bytes"))?;
    let shape: Vec<_> = sizes.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size) as usize).collect();
    NDArray::from_vec(values.to_vec(), shape)
}
