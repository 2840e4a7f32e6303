//! Writes a bundle of one shard.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::slices::KEY_MARK;
use super::{VERSION, index_path, lengths_crc, shard_path, table};
use crate::array::check_bytes;
use crate::error::{ensure, in_file};
use crate::proto::{self, BundleEntryProto, BundleHeaderProto, TensorShapeProto, VersionDef};
use crate::source::ALIGNMENT;
use crate::{ArrayData, DataType, RawArray, Result, atomic, wire};

/// Numbers from this many bytes on are aligned, so that they can be mapped. Smaller ones are packed, as TensorFlow does.
const SMALLEST_ALIGNED: usize = 4096;

/// A bundle being written. Tensors go to the disk as they are added, and appear at [`finish`](Self::finish).
#[derive(Debug)]
pub struct Writer {
    prefix: PathBuf,
    data: atomic::File,
    len: i64,
    entries: BTreeMap<String, BundleEntryProto>,
}

impl Writer {
    /// Starts a bundle at `prefix`, creating its folder if need be.
    pub fn create(prefix: impl AsRef<Path>) -> Result<Self> {
        let prefix = prefix.as_ref().to_owned();
        let shard = shard_path(&prefix, 0, 1);
        in_file(&prefix, || Ok(shard.parent().map_or(Ok(()), fs::create_dir_all)?))?;
        Ok(Self { prefix, data: atomic::File::create(shard)?, len: 0, entries: BTreeMap::new() })
    }

    /// Adds a tensor. Keys may come in any order; an empty or repeated one is an error.
    pub fn add(&mut self, key: &str, array: &RawArray) -> Result<()> {
        let strings = match &array.data {
            ArrayData::Bytes(bytes) => return self.add_bytes(key, array.dtype, &array.shape, bytes),
            ArrayData::Strings(strings) => strings,
        };
        self.append(key, array.dtype, &array.shape, |data| {
            array.check()?;
            let mut head = Vec::new();
            strings.iter().for_each(|string| wire::put_varint(&mut head, string.len()));
            let mut crc = lengths_crc(strings.iter().map(Vec::len));
            let lengths_checksum = wire::mask(crc).to_le_bytes();
            data.write_all(&head)?;
            let mut size = head.len();
            for bytes in std::iter::once(&lengths_checksum[..]).chain(strings.iter().map(Vec::as_slice)) {
                data.write_all(bytes)?;
                crc = crc32c::crc32c_append(crc, bytes);
                size += bytes.len();
            }
            Ok((size, crc))
        })
    }

    /// As [`add`](Self::add), for little-endian numbers or booleans that the caller only lends.
    pub fn add_bytes(&mut self, key: &str, dtype: DataType, shape: &[usize], bytes: &[u8]) -> Result<()> {
        if bytes.len() >= SMALLEST_ALIGNED {
            let padding = (self.len as u64).next_multiple_of(ALIGNMENT as u64) - self.len as u64;
            in_file(&self.prefix, || Ok(self.data.write_all(&[0; ALIGNMENT][..padding as usize])?))?;
            self.len += padding as i64;
        }
        self.append(key, dtype, shape, |data| {
            check_bytes(dtype, shape, bytes.len())?;
            data.write_all(bytes)?;
            Ok((bytes.len(), crc32c::crc32c(bytes)))
        })
    }

    /// Records an entry for what `write` writes, whose size and checksum it returns.
    fn append(
        &mut self,
        key: &str,
        dtype: DataType,
        shape: &[usize],
        write: impl FnOnce(&mut atomic::File) -> Result<(usize, u32)>,
    ) -> Result<()> {
        in_file(&self.prefix, || {
            ensure!(
                key.bytes().next().is_some_and(|first| first != KEY_MARK),
                InvalidArgument,
                "{key:?} is not a valid key"
            );
            ensure!(!self.entries.contains_key(key), InvalidArgument, "two tensors have the key `{key}`");
            let (size, crc) = write(&mut self.data).map_err(|error| error.within(format_args!("tensor `{key}`")))?;
            let entry = BundleEntryProto {
                dtype: dtype.code(),
                shape: Some(TensorShapeProto::from_shape(shape)),
                offset: self.len,
                size: size as i64,
                crc32c: wire::mask(crc),
                ..BundleEntryProto::default()
            };
            self.len += entry.size;
            self.entries.insert(key.to_owned(), entry);
            Ok(())
        })
    }

    /// Puts the bundle in place. At every instant the prefix holds a whole bundle, if it held one before.
    pub fn finish(self) -> Result<()> {
        let Self { prefix, data, entries, .. } = self;
        let (index, shard) = (index_path(&prefix), shard_path(&prefix, 0, 1));
        if !index.exists() {
            data.commit()?;
            return atomic::write(index, &encode_index(&entries, 1));
        }
        // Two files cannot be replaced at once. But the index decides the shards' names, so the data can first go in
        // under a name that the earlier bundle does not use, and then move to the usual one.
        let shards = (2..).find(|&shards| !shard_path(&prefix, 0, shards).exists()).unwrap_or(i32::MAX);
        let interim = shard_path(&prefix, 0, shards);
        data.commit_as(&interim)?;
        atomic::write(&index, &encode_index(&entries, shards)).inspect_err(|_| _ = fs::remove_file(&interim))?;
        in_file(&shard, || {
            if shard.symlink_metadata().is_ok() {
                fs::remove_file(&shard)?;
            }
            if fs::hard_link(&interim, &shard).is_err() {
                let mut copy = atomic::File::create(&shard)?;
                std::io::copy(&mut fs::File::open(&interim)?, &mut copy)?;
                copy.commit()?;
            }
            atomic::write(&index, &encode_index(&entries, 1))?;
            Ok(fs::remove_file(&interim)?)
        })
    }
}

fn encode_index(entries: &BTreeMap<String, BundleEntryProto>, num_shards: i32) -> Vec<u8> {
    let version = Some(VersionDef { producer: VERSION, ..VersionDef::default() });
    let mut rows = vec![(&b""[..], proto::encode(&BundleHeaderProto { num_shards, endianness: 0, version }))];
    rows.extend(entries.iter().map(|(key, entry)| (key.as_bytes(), proto::encode(entry))));
    table::write(&rows)
}
