//! Reads the tensors of a bundle, one at a time.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::slices::{KEY_MARK, Part};
use super::{VERSION, index_path, lengths_crc, shard_path, table};
use crate::array::{byte_len, check_bytes, element_count};
use crate::error::{ensure, error, in_file};
use crate::proto::{self, BundleEntryProto, BundleHeaderProto, TensorShapeProto};
use crate::regular::{read_regular, regular_len};
use crate::source::READ_CHUNK;
use crate::{Bytes, DataType, FileKind, Info, Mapper, RawArray, Result, Source, UNMAPPED, memory, wire};

/// An open bundle. It holds only the index, and any number of threads may read from it at once.
#[derive(Debug)]
pub struct Reader {
    prefix: PathBuf,
    shards: i32,
    tensors: BTreeMap<String, BundleEntryProto>,
    parts: BTreeMap<Vec<u8>, BundleEntryProto>,
    mapper: Mapper,
    /// Kept so that the tensors of a shard share one mapping.
    mapped_shards: Mutex<BTreeMap<i32, Source>>,
}

impl Reader {
    /// Reads the index of the bundle at `prefix`, such as `model/variables/variables`.
    pub fn open(prefix: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(prefix, UNMAPPED)
    }

    /// As [`open`](Self::open), with a way to map the shards. [`read`](Self::read) then leaves aligned numbers there.
    pub fn open_with(prefix: impl AsRef<Path>, mapper: Mapper) -> Result<Self> {
        let index = index_path(&prefix);
        if !index.exists() && prefix.as_ref().is_file() {
            let refusal = match crate::sniff(&prefix)? {
                FileKind::Checkpoint(stem) => {
                    error!(NotFound, "is part of a checkpoint, whose prefix is {}", stem.display())
                }
                kind => error!(Unsupported, "is {kind}, not a checkpoint with an .index file"),
            };
            return Err(refusal.in_file(prefix));
        }
        in_file(&index, || {
            let (mut header, mut tensors, mut parts) = (None, BTreeMap::new(), BTreeMap::new());
            table::read(&read_regular(&index)?, |key, value| {
                match key.first() {
                    None => header = Some(proto::decode::<BundleHeaderProto>(value)?),
                    Some(&KEY_MARK) => _ = parts.insert(key.to_vec(), proto::decode(value)?),
                    Some(_) => _ = tensors.insert(String::from_utf8_lossy(key).into_owned(), proto::decode(value)?),
                }
                Ok(())
            })?;
            let header = header.ok_or_else(|| error!(Corrupt, "the index has no header"))?;
            let needed = header.version.map_or(0, |version| version.min_consumer);
            ensure!(
                needed <= VERSION,
                Unsupported,
                "the checkpoint needs version {needed} of the format, not {VERSION}"
            );
            ensure!(header.endianness == 0, Unsupported, "big-endian checkpoints are not supported");
            let prefix = prefix.as_ref().to_owned();
            Ok(Self { prefix, shards: header.num_shards, tensors, parts, mapper, mapped_shards: Mutex::default() })
        })
    }

    /// The keys of the tensors, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// Whether a tensor is stored under `key`.
    pub fn contains(&self, key: &str) -> bool {
        self.tensors.contains_key(key)
    }

    /// A tensor's type and shape. Fails unless the shards are large enough for it, so it is safe to allocate for.
    pub fn info(&self, key: &str) -> Result<Info> {
        self.with_tensor(key, |info, _| Ok(info))
    }

    /// Reads a tensor, checks its checksum, and joins its parts if it is partitioned. Variants are unsupported.
    pub fn read(&self, key: &str) -> Result<RawArray> {
        self.with_tensor(key, |info, stored| {
            if let (Stored::Whole(entry), Some(width)) = (stored, info.dtype.size())
                && let Some(mapped) = self.mapped_numbers(entry, width)?
            {
                return RawArray::from_shared(info.dtype, info.shape, mapped);
            }
            if info.dtype != DataType::String {
                let mut bytes = memory::zeroed(byte_len(info.dtype, &info.shape)?)?;
                self.fill(&info, stored, &mut bytes)?;
                return RawArray::from_bytes(info.dtype, info.shape, bytes);
            }
            let count = element_count(&info.shape)?;
            let strings = match stored {
                Stored::Whole(entry) => self.read_strings(entry, count)?,
                Stored::Parts(parts) => {
                    let mut strings = memory::with_capacity(count)?;
                    strings.resize(count, Vec::new());
                    join(&info.shape, parts, &mut strings, 1, |entry, count| self.read_strings(entry, count))?;
                    strings
                }
            };
            RawArray::from_strings(info.shape, strings)
        })
    }

    /// As [`info`](Self::info), and fails where [`read`](Self::read) would. It holds little of a big tensor in memory.
    pub fn check(&self, key: &str) -> Result<Info> {
        let is_checked = self.with_tensor(key, |info, stored| match stored {
            Stored::Whole(entry) if info.dtype.size().is_some() => {
                self.with_numbers(entry, |numbers| check_numbers(entry, &numbers)).map(|()| true)
            }
            _ => Ok(false),
        })?;
        if !is_checked {
            self.read(key)?;
        }
        self.info(key)
    }

    /// As [`read`](Self::read) for numbers and booleans, straight into a buffer of exactly the tensor's size.
    pub fn read_into(&self, key: &str, out: &mut [u8]) -> Result<()> {
        self.with_tensor(key, |info, stored| {
            check_bytes(info.dtype, &info.shape, out.len())?;
            let filled = self.fill(&info, stored, out);
            info.dtype.normalize(out);
            filled
        })
    }

    fn with_tensor<T>(&self, key: &str, work: impl FnOnce(Info, &Stored) -> Result<T>) -> Result<T> {
        let result = self.locate(key).and_then(|(info, stored)| work(info, &stored));
        result.map_err(|error| error.within(format_args!("tensor `{key}`")).in_file(index_path(&self.prefix)))
    }

    fn locate(&self, key: &str) -> Result<(Info, Stored<'_>)> {
        let entry = self.tensors.get(key).ok_or_else(|| error!(NotFound, "not in the checkpoint"))?;
        let info = describe(entry)?;
        if entry.slices.is_empty() {
            self.check_stored(entry, &info)?;
            return Ok((info, Stored::Whole(entry)));
        }
        let (mut parts, mut elements, mut claimed) = (Vec::new(), 0usize, BTreeMap::new());
        for slice in &entry.slices {
            let part = Part::new(key, slice, &info.shape)?;
            let entry = self.parts.get(&part.key).ok_or_else(|| error!(Corrupt, "one of its slices is missing"))?;
            let stored = describe(entry)?;
            ensure!(
                stored.dtype == info.dtype && stored.shape == part.shape,
                Corrupt,
                "a slice does not fit its place"
            );
            let shard_len = self.check_stored(entry, &stored)?;
            // Slices that shared their bytes could make a small file stand for a huge tensor.
            let total: &mut u64 = claimed.entry(entry.shard_id).or_default();
            *total += entry.size as u64;
            ensure!(*total <= shard_len, Corrupt, "its slices are larger than their shard");
            elements = elements.saturating_add(element_count(&part.shape)?);
            parts.push((part, entry));
        }
        let needed = element_count(&info.shape)?;
        ensure!(elements == needed, Corrupt, "its slices hold {elements} of its {needed} elements");
        Ok((info, Stored::Parts(parts)))
    }

    /// Checks that an entry's size suits its shape and that its shard holds it. Returns the shard's length.
    fn check_stored(&self, entry: &BundleEntryProto, Info { dtype, shape }: &Info) -> Result<u64> {
        let &BundleEntryProto { shard_id, offset, size, .. } = entry;
        ensure!((0..self.shards).contains(&shard_id), Corrupt, "it is in shard {shard_id} of {}", self.shards);
        ensure!(offset >= 0 && size >= 0, Corrupt, "it has {size} bytes at offset {offset}");
        let fits = match dtype.size() {
            Some(_) => size as u64 == byte_len(*dtype, shape)? as u64,
            None => size as u64 >= element_count(shape)? as u64,
        };
        ensure!(fits, Corrupt, "{size} bytes cannot be {dtype} of shape {shape:?}");
        let path = shard_path(&self.prefix, shard_id, self.shards);
        in_file(&path, || {
            let (len, end) = (regular_len(&path)?, offset as u64 + size as u64);
            ensure!(end <= len, Corrupt, "it ends at byte {end} of a file of {len}, which may be truncated");
            Ok(len)
        })
    }

    fn fill(&self, info: &Info, stored: &Stored, out: &mut [u8]) -> Result<()> {
        let width = info.dtype.fixed_size()?;
        match stored {
            Stored::Whole(entry) => self.read_numbers(entry, out),
            Stored::Parts(parts) => join(&info.shape, parts, out, width, |entry, count| {
                let mut bytes = memory::zeroed(count * width)?;
                self.read_numbers(entry, &mut bytes).map(|()| bytes)
            }),
        }
    }

    /// An entry's checked numbers, if their shard is mapped and they are aligned in it.
    fn mapped_numbers(&self, entry: &BundleEntryProto, width: usize) -> Result<Option<Bytes>> {
        self.with_numbers(entry, |numbers| {
            let Some(mapped) = numbers.mapped(width) else { return Ok(None) };
            check_numbers(entry, &numbers).map(|()| Some(mapped))
        })
    }

    /// Gives `work` an entry's part of its shard.
    fn with_numbers<T>(&self, entry: &BundleEntryProto, work: impl FnOnce(Source) -> Result<T>) -> Result<T> {
        let path = shard_path(&self.prefix, entry.shard_id, self.shards);
        let mut mapped_shards = self.mapped_shards.lock().unwrap_or_else(PoisonError::into_inner);
        let shard = match mapped_shards.get(&entry.shard_id) {
            Some(shard) => shard.clone(),
            None => Source::open(&path, self.mapper)?,
        };
        if shard.mapped(1).is_some() {
            mapped_shards.insert(entry.shard_id, shard.clone());
        }
        drop(mapped_shards);
        in_file(&path, || work(shard.part(entry.offset as u64, entry.size as u64)?))
    }

    fn read_numbers(&self, entry: &BundleEntryProto, out: &mut [u8]) -> Result<()> {
        self.read_checked(entry, |file| {
            let mut crc = 0;
            for chunk in out.chunks_mut(READ_CHUNK) {
                file.read_exact(chunk)?;
                crc = crc32c::crc32c_append(crc, chunk);
            }
            Ok(((), crc))
        })
    }

    fn read_strings(&self, entry: &BundleEntryProto, count: usize) -> Result<Vec<Vec<u8>>> {
        self.read_checked(entry, |file| {
            let mut bytes = memory::zeroed(memory::bounded(entry.size as u64, 1, usize::MAX)?)?;
            file.read_exact(&mut bytes)?;
            let mut rest = bytes.as_slice();
            let lengths = wire::take_lengths(&mut rest, count)?;
            let crc = crc32c::crc32c_append(lengths_crc(lengths.iter().copied()), rest);
            // The lengths' own checksum comes next, and the tensor's covers both it and them.
            wire::take(&mut rest, 4)?;
            Ok((wire::split_strings(rest, &lengths)?, crc))
        })
    }

    /// Gives `read` the shard at the entry's offset, and compares the checksum that it returns.
    fn read_checked<T>(
        &self,
        entry: &BundleEntryProto,
        read: impl FnOnce(&mut fs::File) -> Result<(T, u32)>,
    ) -> Result<T> {
        let path = shard_path(&self.prefix, entry.shard_id, self.shards);
        in_file(&path, || {
            let mut file = fs::File::open(&path)?;
            file.seek(SeekFrom::Start(entry.offset as u64))?;
            let (value, crc) = read(&mut file)?;
            compare_checksum(entry, crc).map(|()| value)
        })
    }
}

fn check_numbers(entry: &BundleEntryProto, numbers: &Source) -> Result<()> {
    let mut crc = 0;
    numbers.for_each_chunk(|chunk| crc = crc32c::crc32c_append(crc, chunk))?;
    compare_checksum(entry, crc)
}

fn compare_checksum(entry: &BundleEntryProto, crc: u32) -> Result<()> {
    ensure!(wire::mask(crc) == entry.crc32c, Corrupt, "its data fails its checksum");
    Ok(())
}

/// The checked entries that hold a tensor's data.
enum Stored<'a> {
    Whole(&'a BundleEntryProto),
    Parts(Vec<(Part, &'a BundleEntryProto)>),
}

fn describe(entry: &BundleEntryProto) -> Result<Info> {
    let shape = entry.shape.as_ref().map_or(Ok(Vec::new()), TensorShapeProto::to_shape)?;
    Ok(Info { dtype: DataType::from_code(entry.dtype)?, shape })
}

/// Moves each part into its place in `out`, where an element is `width` items.
fn join<T>(
    whole: &[usize],
    parts: &[(Part, &BundleEntryProto)],
    out: &mut [T],
    width: usize,
    read: impl Fn(&BundleEntryProto, usize) -> Result<Vec<T>>,
) -> Result<()> {
    // The parts have as many elements as the whole, so if none overlap then none is missing.
    let mut covered = memory::zeroed(out.len() / width)?;
    for (part, entry) in parts {
        let (mut items, mut taken) = (read(entry, part.shape.iter().product())?, 0);
        part.for_each_row(whole, |row| {
            ensure!(!covered[row.clone()].contains(&1), Corrupt, "its slices overlap");
            let target = &mut out[row.start * width..row.end * width];
            target.swap_with_slice(&mut items[taken..taken + target.len()]);
            taken += target.len();
            covered[row].fill(1);
            Ok(())
        })?;
    }
    Ok(())
}
