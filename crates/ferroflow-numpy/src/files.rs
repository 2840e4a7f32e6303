//! `.npy` and `.npz` files.

use std::path::{Path, PathBuf};

use ferroflow_core::internal::{UNPACKED_BYTES, from_raw, to_raw};
use ferroflow_formats::archive::Compression;
use ferroflow_formats::npy::Content;
use ferroflow_formats::{FileKind, RawArray, npy, npz};

use crate::prelude::*;

/// What a file holds under one name.
#[derive(Clone, Debug)]
enum Loaded {
    Array(NDArray),
    Objects { shape: Vec<usize>, items: Vec<NDArray> },
}

impl Loaded {
    fn new(content: Content) -> Result<Self> {
        let adopt = |raw| NDArray::try_from(from_raw(raw)?);
        Ok(match content {
            Content::Array(raw) => Self::Array(adopt(raw)?),
            Content::Objects { shape, items } => {
                Self::Objects { shape, items: items.into_iter().map(adopt).collect::<Result<_>>()? }
            }
        })
    }

    fn array(&self) -> Result<NDArray> {
        match self {
            Self::Array(array) => Ok(array.clone()),
            Self::Objects { shape, items } => {
                let Some(first) = items.first() else { return np::zeros(shape, ()) };
                ensure!(
                    items.iter().all(|item| item.shape() == first.shape()),
                    "its objects differ in shape, so they are not one array; use load_objects or Npz::objects"
                );
                np::stack(items, 0)?.reshape([shape, first.dims()].concat())
            }
        }
    }

    fn objects(&self) -> Result<Vec<NDArray>> {
        match self {
            Self::Array(array) => Ok(array.iter()?.map(NDArray::from).collect()),
            Self::Objects { items, .. } => Ok(items.clone()),
        }
    }
}

fn read<T>(path: &Path, take: fn(&Loaded) -> Result<T>) -> Result<T> {
    let content = npy::read_content(path).map_err(|error| match ferroflow_formats::sniff(path) {
        Ok(FileKind::Npz) => error!(InvalidArgument, "{} holds several arrays; use load_npz", path.display()),
        _ => error.into(),
    });
    take(&Loaded::new(content?)?).map_err(|error| error.context(path.display()))
}

/// The array in an `.npy` file. An object array loads if its objects are data of one shape, such as strings.
///
/// ```
/// # use {ferroflow_core as tf, ferroflow_numpy as np};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("counts.npy");
/// np::save(&path, [[1, 2], [3, 4]])?;
/// assert_eq!(np::load(&path)?, [[1, 2], [3, 4]]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the file is missing or damaged, or holds a structured array or objects that are not plain data.
pub fn load(file: impl AsRef<Path>) -> Result<NDArray> {
    read(file.as_ref(), Loaded::array)
}

/// The objects of an object array in an `.npy` file, each as an array; for any other array, its rows.
///
/// Objects may be numbers, strings, arrays and lists of those. They are read as data: no code in a pickle is ever run.
///
/// # Errors
/// As [`load`].
pub fn load_objects(file: impl AsRef<Path>) -> Result<Vec<NDArray>> {
    read(file.as_ref(), Loaded::objects)
}

/// The arrays of an `.npz` file, by name.
#[derive(Clone, Debug)]
pub struct Npz(Vec<(String, Result<Loaded>)>);

/// Reads all the arrays in an `.npz` file.
///
/// # Errors
/// If the file is missing or is no archive. An entry that cannot be read is an error only when it is asked for.
pub fn load_npz(file: impl AsRef<Path>) -> Result<Npz> {
    let contents = npz::read_contents(file, UNPACKED_BYTES.get())?.into_iter();
    Ok(Npz(contents.map(|(name, content)| (name, content.map_err(Into::into).and_then(Loaded::new))).collect()))
}

impl Npz {
    /// The names, in the file's order.
    pub fn files(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// The array of this name, as [`load`] gives one.
    ///
    /// # Errors
    /// `NotFound`, listing the names that there are, and as [`load`].
    pub fn get(&self, name: &str) -> Result<NDArray> {
        self.find(name)?.array().map_err(|error| error.context(format_args!("array {name:?}")))
    }

    /// The objects of this name, as [`load_objects`] gives them.
    ///
    /// # Errors
    /// As [`get`](Self::get).
    pub fn objects(&self, name: &str) -> Result<Vec<NDArray>> {
        self.find(name)?.objects()
    }

    fn find(&self, name: &str) -> Result<&Loaded> {
        let found = self.0.iter().find(|(known, _)| known == name).map(|(_, loaded)| loaded);
        let found =
            found.ok_or_else(|| error!(NotFound, "no array is named {name:?}; the names are {:?}", self.files()));
        found?.as_ref().map_err(Clone::clone)
    }
}

fn ending_in(path: &Path, extension: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    if !name.as_encoded_bytes().ends_with(extension.as_bytes()) {
        name.push(extension);
    }
    name.into()
}

/// Writes an array to a file, whose name gets `.npy` if it lacks that. A failure leaves an existing file as it was.
///
/// # Errors
/// If the file cannot be written, or the dtype is bfloat16, which NumPy lacks.
pub fn save(file: impl AsRef<Path>, arr: impl IntoTensor) -> Result<()> {
    Ok(npy::write(ending_in(file.as_ref(), ".npy"), &to_raw(&*NDArray::new(arr)?)?)?)
}

/// Writes named arrays to a file, whose name gets `.npz` if it lacks that.
///
/// # Errors
/// As [`save`], and if a name comes twice.
pub fn savez(
    file: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl Into<String>, impl IntoTensor)>,
) -> Result<()> {
    write_archive(file.as_ref(), named(arrays)?, Compression::Stored)
}

/// As [`savez`], with compression.
///
/// # Errors
/// As [`savez`].
pub fn savez_compressed(
    file: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl Into<String>, impl IntoTensor)>,
) -> Result<()> {
    write_archive(file.as_ref(), named(arrays)?, Compression::Deflated)
}

fn named(arrays: impl IntoIterator<Item = (impl Into<String>, impl IntoTensor)>) -> Result<Vec<(String, RawArray)>> {
    arrays.into_iter().map(|(name, value)| Ok((name.into(), to_raw(&*NDArray::new(value)?)?))).collect()
}

fn write_archive(path: &Path, arrays: Vec<(String, RawArray)>, compression: Compression) -> Result<()> {
    Ok(npz::write(ending_in(path, ".npz"), arrays.iter().map(|(name, raw)| (name.as_str(), raw)), compression)?)
}
