//! Reads one dataset of an HDF5 file.

use hdf5_pure::{Dataset, Datatype, Layout, StringPadding, VlenStringReadOptions};

use super::reader::convert;
use super::{DTYPE_ATTR, types};
use crate::array::{element_count, unpadded};
use crate::error::{ensure, error};
use crate::{DataType, Info, RawArray, Result, Source, memory};

/// In how many steps compressed numbers are checked. Each holds that share of them, and walks the index of chunks anew.
const CHECK_STEPS: u64 = 16;

/// A dataset whose sizes have been checked against its file and the limit.
pub(super) struct Checked<'a> {
    dataset: &'a Dataset,
    shape: Vec<usize>,
    /// The bytes of one element.
    width: usize,
    storage: Storage,
    max_bytes: usize,
}

enum Storage {
    /// One run of the file, as Keras writes every weight. It is read without the library.
    Contiguous(Source),
    /// Chunks of so many rows each, which may be compressed.
    Chunked { rows: u64 },
    /// In the header, or never written.
    Other,
}

impl<'a> Checked<'a> {
    /// `max_bytes` bounds what the dataset expands to. Numbers that lie in the file as they are expand to nothing.
    pub(super) fn new(dataset: &'a Dataset, file: &Source, max_bytes: usize) -> Result<Self> {
        let sizes = dataset.shape().map_err(convert)?;
        let shape: Vec<usize> = sizes.iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
        let count = element_count(&shape)? as u64;
        let width = memory::bounded(dataset.element_size().map_err(convert)?, 1, max_bytes)?;
        let storage = match dataset.layout().map_err(convert)? {
            Layout::Contiguous { address: Some(address), size } if count.checked_mul(width as u64) == Some(size) => {
                Storage::Contiguous(file.part(address, size)?)
            }
            Layout::Chunked { chunk_shape, .. } => {
                memory::bounded(chunk_shape.iter().copied().fold(1, u64::saturating_mul), width, max_bytes)?;
                // The library allocates for a chunk before it looks whether the file holds it.
                let chunks = dataset.chunks().map_err(convert)?;
                let stored = chunks.iter().map(|chunk| chunk.storage_size).fold(0, u64::saturating_add);
                ensure!(stored <= file.len(), Corrupt, "its chunks take {stored} bytes of a file of {}", file.len());
                Storage::Chunked { rows: chunk_shape.first().map_or(1, |&rows| rows.max(1)) }
            }
            _ => Storage::Other,
        };
        if !matches!(storage, Storage::Contiguous(_)) {
            memory::bounded(count, width, max_bytes)?;
        }
        Ok(Self { dataset, shape, width, storage, max_bytes })
    }

    pub(super) fn read(&self) -> Result<RawArray> {
        let shape = self.shape.clone();
        match self.dataset.datatype().map_err(convert)? {
            Datatype::String { padding, .. } => {
                self.bound_strings()?;
                let padding = if padding == StringPadding::SpacePad { b' ' } else { 0 };
                let cells = self.bytes()?;
                let strings = cells.chunks(self.width.max(1)).map(|cell| unpadded(cell, padding).to_vec());
                RawArray::from_strings(shape, strings.collect())
            }
            Datatype::VariableLength { is_string: true, .. } => {
                self.bound_strings()?;
                let options = VlenStringReadOptions::new().with_max_payload_bytes(self.max_bytes);
                let strings = self.dataset.read_vlen_strings(options).map_err(convert)?;
                RawArray::from_strings(shape, strings.into_iter().map(String::into_bytes).collect())
            }
            stored => self.read_numbers(&stored),
        }
    }

    /// Fails where [`read`](Self::read) would, without holding all of a big array.
    pub(super) fn check(&self) -> Result<Info> {
        let numbers = self.number_type(&self.dataset.datatype().map_err(convert)?);
        let dtype = match (numbers, &self.storage, self.shape.first()) {
            (Ok((dtype, _)), Storage::Contiguous(_), _) => dtype,
            (Ok((dtype, _)), &Storage::Chunked { rows }, Some(&total @ 1..)) => {
                let step = (total as u64).div_ceil(CHECK_STEPS).div_ceil(rows).saturating_mul(rows);
                for first in (0..total as u64).step_by(step.min(total as u64) as usize) {
                    let count = step.min(total as u64 - first);
                    reserve(self.len() / total * count as usize)?;
                    self.dataset.read_raw_rows(first, count).map_err(convert)?;
                }
                dtype
            }
            _ => self.read()?.dtype,
        };
        Ok(Info { dtype, shape: self.shape.clone() })
    }

    fn read_numbers(&self, stored: &Datatype) -> Result<RawArray> {
        let (dtype, is_big_endian) = self.number_type(stored)?;
        if let (Storage::Contiguous(data), false) = (&self.storage, is_big_endian)
            && let Some(mapped) = data.mapped(self.width)
        {
            return RawArray::from_shared(dtype, self.shape.clone(), mapped);
        }
        let mut bytes = self.bytes()?;
        if is_big_endian {
            dtype.swap_bytes(&mut bytes);
        }
        RawArray::from_bytes(dtype, self.shape.clone(), bytes)
    }

    /// The dtype, and whether it is big-endian.
    fn number_type(&self, stored: &Datatype) -> Result<(DataType, bool)> {
        types::from_stored(stored)
            .filter(|&(dtype, _)| dtype != DataType::BFloat16 || self.is_marked(dtype))
            .ok_or_else(|| error!(Unsupported, "its element type is not supported ({stored:?})"))
    }

    fn is_marked(&self, dtype: DataType) -> bool {
        let attrs = self.dataset.attrs().unwrap_or_default();
        attrs.get(DTYPE_ATTR).and_then(|value| value.as_str()) == Some(dtype.name())
    }

    fn count(&self) -> usize {
        self.shape.iter().product()
    }

    fn len(&self) -> usize {
        self.count().saturating_mul(self.width)
    }

    fn bound_strings(&self) -> Result<()> {
        memory::bounded(self.count() as u64, self.width + memory::STRING_OVERHEAD, self.max_bytes).map(drop)
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        if let Storage::Contiguous(data) = &self.storage {
            return data.to_vec();
        }
        let needed = self.len();
        reserve(needed)?;
        let bytes = self.dataset.read_raw().map_err(convert)?;
        let found = bytes.len();
        ensure!(found == needed, Corrupt, "shape {:?} needs {needed} bytes, and it has {found}", self.shape);
        Ok(bytes)
    }
}

/// The library aborts if memory runs out, so it is asked for first.
fn reserve(len: usize) -> Result<()> {
    memory::with_capacity::<u8>(len).map(drop)
}
