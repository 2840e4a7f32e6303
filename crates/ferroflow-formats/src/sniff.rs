//! Tells what a path holds by its content, whatever its extension.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::error::in_file;
use crate::proto::CheckpointState;
use crate::{Result, bundle, npy};

const HDF5_MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";
const HEAD_LEN: u64 = 4096;
/// The pickled number with which PyTorch's older files begin.
const PYTORCH_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// What a path holds. It displays as a noun phrase, to follow "is" in a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A folder with a `saved_model.pb`.
    SavedModel,
    /// A folder with a `saved_model.pbtxt` alone.
    TextSavedModel,
    /// A folder whose child, given here, is a SavedModel. Of several, it is the highest version or else the last name.
    SavedModelParent(PathBuf),
    /// A folder with a `checkpoint` file.
    CheckpointFolder,
    /// Any other folder.
    Folder,
    /// A checkpoint's prefix, index or shard. Holds the prefix.
    Checkpoint(PathBuf),
    /// A checkpoint in one file, as TensorFlow wrote them before its version 0.12.
    Version1Checkpoint,
    /// A zip archive with a Keras config.
    Keras,
    /// A zip archive of NumPy arrays.
    Npz,
    /// Any other zip archive, or a damaged one.
    Zip,
    /// An HDF5 file.
    Hdf5,
    /// A NumPy array.
    Npy,
    /// A TensorFlow Lite model.
    TfLite,
    /// Weights in the safetensors format.
    Safetensors,
    /// An ONNX model.
    Onnx,
    /// What PyTorch saves, as a zip archive or as pickles.
    PyTorch,
    /// The stub that a clone holds in place of a file until `git lfs pull`.
    GitLfsPointer,
    /// A web page, as a failed download leaves.
    Html,
    /// A file of no bytes.
    Empty,
    /// Something else. Protobufs such as a GraphDef have no mark to know them by.
    Other,
}

/// Tells what `path` holds. Fails if it cannot be read, or is neither there nor a checkpoint's prefix.
pub fn sniff(path: impl AsRef<Path>) -> Result<FileKind> {
    let path = path.as_ref();
    in_file(path, || {
        if path.is_dir() {
            sniff_folder(path)
        } else if !path.exists() && bundle::index_path(path).is_file() {
            Ok(FileKind::Checkpoint(path.to_owned()))
        } else {
            sniff_file(path)
        }
    })
}

fn sniff_folder(path: &Path) -> Result<FileKind> {
    let is_saved_model = |folder: &Path| folder.join("saved_model.pb").is_file();
    if is_saved_model(path) {
        return Ok(FileKind::SavedModel);
    }
    if path.join("saved_model.pbtxt").is_file() {
        return Ok(FileKind::TextSavedModel);
    }
    let children = fs::read_dir(path)?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let latest = children
        .filter(|name| !name.starts_with('.') && is_saved_model(&path.join(name)))
        .max_by_key(|name| (name.parse::<u64>().ok(), name.clone()));
    Ok(match latest {
        Some(name) => FileKind::SavedModelParent(path.join(name)),
        None if path.join(CheckpointState::FILE_NAME).is_file() => FileKind::CheckpointFolder,
        None => FileKind::Folder,
    })
}

fn sniff_file(path: &Path) -> Result<FileKind> {
    // Opening a pipe would block, and reading it would use up its bytes.
    if !fs::metadata(path)?.is_file() {
        return Ok(FileKind::Other);
    }
    let mut file = fs::File::open(path)?;
    let mut head = Vec::new();
    file.by_ref().take(HEAD_LEN).read_to_end(&mut head)?;
    let has = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head).trim_ascii_start().to_ascii_lowercase();
    let (stem, extension) = (path.with_extension(""), path.extension().unwrap_or_default().to_string_lossy());

    Ok(if head.is_empty() {
        FileKind::Empty
    } else if has(0, b"PK\x03\x04") || has(0, b"PK\x05\x06") {
        sniff_zip(path)
    } else if is_hdf5(&mut file) {
        FileKind::Hdf5
    } else if has(0, npy::MAGIC) {
        FileKind::Npy
    } else if has(4, b"TFL3") {
        FileKind::TfLite
    } else if has(0, PYTORCH_MAGIC) {
        FileKind::PyTorch
    } else if has(4, b"\0\0\0\0{\"") {
        // The length of a JSON header in eight bytes, and then that header.
        FileKind::Safetensors
    } else if starts_as_onnx(&head) {
        FileKind::Onnx
    } else if has(0, b"version https://git-lfs") {
        FileKind::GitLfsPointer
    } else if text.starts_with(b"<!doctype html") || text.starts_with(b"<html") {
        FileKind::Html
    } else if extension == "index" && ends_as_index(&mut file)
        || extension.starts_with("data-") && bundle::index_path(&stem).is_file()
    {
        FileKind::Checkpoint(stem)
    } else if ends_as_index(&mut file) {
        FileKind::Version1Checkpoint
    } else {
        FileKind::Other
    })
}

/// HDF5 begins at the start, or after a block for the user of 512 bytes or any higher power of two.
fn is_hdf5(file: &mut fs::File) -> bool {
    let starts = [0].into_iter().chain((9..63).map(|exponent| 1 << exponent));
    let mark_at = |start: u64| {
        let mut mark = [0; HDF5_MAGIC.len()];
        file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut mark)).ok().map(|()| mark)
    };
    starts.map_while(mark_at).any(|mark| mark == HDF5_MAGIC)
}

/// Protobuf's field 1 with a version of the format, then one of fields 2 to 7. A SavedModel has the version 1 there.
fn starts_as_onnx(head: &[u8]) -> bool {
    matches!(head, [0x08, 3..=31, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..])
}

fn ends_as_index(file: &mut fs::File) -> bool {
    let mut tail = [0; 8];
    file.seek(SeekFrom::End(-8)).is_ok() && file.read_exact(&mut tail).is_ok() && tail == bundle::INDEX_MAGIC
}

#[cfg(not(feature = "zip"))]
fn sniff_zip(_: &Path) -> FileKind {
    FileKind::Zip
}

#[cfg(feature = "zip")]
fn sniff_zip(path: &Path) -> FileKind {
    match crate::archive::Reader::open(path) {
        Ok(zip) if zip.contains("config.json") => FileKind::Keras,
        Ok(zip) if zip.names().iter().all(|name| name.ends_with(".npy")) => FileKind::Npz,
        Ok(zip) if zip.names().iter().any(|name| name.ends_with("/data.pkl")) => FileKind::PyTorch,
        _ => FileKind::Zip,
    }
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SavedModel => "a SavedModel",
            Self::TextSavedModel => "a SavedModel in text format",
            Self::SavedModelParent(child) => {
                return write!(f, "the parent folder of the SavedModel {}", child.display());
            }
            Self::CheckpointFolder => "a folder of TensorFlow checkpoints",
            Self::Folder => "a folder with no saved_model.pb",
            Self::Checkpoint(_) => "a TensorFlow checkpoint",
            Self::Version1Checkpoint => "a TensorFlow checkpoint in the one-file format of version 1",
            Self::Safetensors => "a safetensors file of weights",
            Self::Onnx => "an ONNX model",
            Self::PyTorch => "a PyTorch file",
            Self::Keras => "a Keras archive",
            Self::Npz => "an archive of NumPy arrays",
            Self::Zip => "a zip archive that is damaged or of an unknown kind",
            Self::Hdf5 => "an HDF5 file",
            Self::Npy => "a NumPy array",
            Self::TfLite => "a TensorFlow Lite model",
            Self::GitLfsPointer => "a Git LFS pointer (`git lfs pull` fetches the real file)",
            Self::Html => "an HTML page (the download may have failed)",
            Self::Empty => "an empty file",
            Self::Other => "a file of an unknown kind",
        })
    }
}
