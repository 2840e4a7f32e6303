//! The sorted table of a bundle's index, in LevelDB's layout.
//!
//! Blocks of entries come first, then a block that lists those, then a footer that points to it. An entry stores only
//! the part of its key that differs from the key before.

use std::borrow::Cow;

use crate::error::{ensure, error};
use crate::wire::{masked_crc, put_varint, take, take_varint};
use crate::{Result, memory};

pub(crate) const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
const FOOTER_LEN: usize = 48;
const UNCOMPRESSED: u8 = 0;
const SNAPPY: u8 = 1;
/// Every so many entries a key is stored whole, so that a reader can search a block.
const RESTART_INTERVAL: usize = 16;
const ENTRIES_PER_BLOCK: usize = 1024;
/// A bound on what snappy (at most 22 times) or shared prefixes (the restart interval) make of a valid block.
const MAX_EXPANSION: usize = 64;

/// Calls `visit` with each key and value, in order.
pub(super) fn read(file: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let whole = file.len() >= FOOTER_LEN && file.ends_with(&MAGIC);
    ensure!(whole, Corrupt, "truncated, or not a checkpoint's index: it lacks the closing magic number");
    let (body, mut footer) = file.split_at(file.len() - FOOTER_LEN);
    let _meta_index = take_handle(&mut footer)?;
    let mut end_of_last = 0;
    read_block(body, take_handle(&mut footer)?, |_, mut handle| {
        let (offset, len) = take_handle(&mut handle)?;
        ensure!(offset >= end_of_last, Corrupt, "the blocks of the index overlap");
        end_of_last = offset.saturating_add(len);
        read_block(body, (offset, len), &mut visit)
    })
}

fn take_handle(input: &mut &[u8]) -> Result<(usize, usize)> {
    Ok((take_varint(input)?, take_varint(input)?))
}

fn read_block(file: &[u8], handle: (usize, usize), mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let block = unpack_block(file, handle)?;
    let entries = block.split_last_chunk().and_then(|(rest, restarts)| {
        rest.get(..rest.len().checked_sub((u32::from_le_bytes(*restarts) as usize).checked_mul(4)?)?)
    });
    let mut entries = entries.ok_or_else(|| error!(Corrupt, "a block of the index is shorter than it declares"))?;
    let (mut key, mut key_bytes) = (Vec::new(), 0);
    while !entries.is_empty() {
        let input = &mut entries;
        let (shared, unshared, value_len) = (take_varint(input)?, take_varint(input)?, take_varint(input)?);
        ensure!(shared <= key.len(), Corrupt, "a key shares {shared} bytes with one of {}", key.len());
        key.truncate(shared);
        key.extend_from_slice(take(input, unshared)?);
        key_bytes += key.len();
        ensure!(key_bytes / MAX_EXPANSION <= block.len(), Corrupt, "a block's keys are far longer than the block");
        visit(&key, take(input, value_len)?)?;
    }
    Ok(())
}

fn unpack_block(mut file: &[u8], (offset, len): (usize, usize)) -> Result<Cow<'_, [u8]>> {
    take(&mut file, offset)?;
    let checked = take(&mut file, len.saturating_add(1))?;
    ensure!(take(&mut file, 4)? == masked_crc(checked), Corrupt, "the block at byte {offset} fails its checksum");
    let stored = &checked[..len];
    match checked[len] {
        UNCOMPRESSED => Ok(stored.into()),
        SNAPPY => {
            let invalid = |cause| error!(Corrupt, "the block at byte {offset} does not decompress ({cause})");
            let full_len = snap::raw::decompress_len(stored).map_err(invalid)?;
            ensure!(full_len / MAX_EXPANSION <= len, Corrupt, "a block of {len} bytes claims to hold {full_len}");
            let mut block = memory::zeroed(full_len)?;
            snap::raw::Decoder::new().decompress(stored, &mut block).map_err(invalid)?;
            Ok(block.into())
        }
        other => Err(error!(Unsupported, "the index uses compression number {other}")),
    }
}

/// A table of keys and values, which must be sorted by key.
pub(super) fn write(entries: &[(&[u8], Vec<u8>)]) -> Vec<u8> {
    let mut file = Vec::new();
    let blocks: Vec<_> = entries
        .chunks(ENTRIES_PER_BLOCK)
        .map(|block| (block[block.len() - 1].0, write_block(&mut file, block)))
        .collect();
    let mut footer = [write_block(&mut file, &[]), write_block(&mut file, &blocks)].concat();
    footer.resize(FOOTER_LEN - MAGIC.len(), 0);
    file.extend(footer);
    file.extend(MAGIC);
    file
}

/// Appends a block, and returns its encoded handle.
fn write_block(file: &mut Vec<u8>, entries: &[(&[u8], Vec<u8>)]) -> Vec<u8> {
    let start = file.len();
    let mut restarts = vec![0];
    let mut previous: &[u8] = &[];
    for (position, (key, value)) in entries.iter().enumerate() {
        if position > 0 && position % RESTART_INTERVAL == 0 {
            restarts.push(file.len() - start);
            previous = &[];
        }
        let shared = previous.iter().zip(*key).take_while(|(a, b)| a == b).count();
        for len in [shared, key.len() - shared, value.len()] {
            put_varint(file, len);
        }
        file.extend(&key[shared..]);
        file.extend(value);
        previous = key;
    }
    restarts.push(restarts.len());
    file.extend(restarts.iter().flat_map(|&word| (word as u32).to_le_bytes()));

    let mut handle = Vec::new();
    put_varint(&mut handle, start);
    put_varint(&mut handle, file.len() - start);
    file.push(UNCOMPRESSED);
    file.extend(masked_crc(&file[start..]));
    handle
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Older releases of TensorFlow compress the index; the current one cannot be made to.
    #[test]
    fn unpacks_snappy_blocks() {
        let block = b"layer/kernel".repeat(500);
        let mut file = snap::raw::Encoder::new().compress_vec(&block).unwrap();
        let len = file.len();
        file.push(SNAPPY);
        file.extend(masked_crc(&file));
        assert_eq!(unpack_block(&file, (0, len)).unwrap(), block);
    }
}
