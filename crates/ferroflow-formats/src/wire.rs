//! Varints and checksums, which several of TensorFlow's formats share.

use crate::error::{ensure, error};
use crate::{Result, memory};

/// Scrambles a CRC-32C as TensorFlow does before storing one.
pub(crate) fn mask(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

pub(crate) fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    mask(crc32c::crc32c(bytes)).to_le_bytes()
}

pub(crate) fn put_varint(out: &mut Vec<u8>, value: usize) {
    prost::encode_length_delimiter(value, out).expect("a vector grows as needed");
}

/// Takes a varint from the front of `input`.
pub(crate) fn take_varint(input: &mut &[u8]) -> Result<usize> {
    prost::decode_length_delimiter(input).map_err(|_| error!(Corrupt, "a length is cut short or too long"))
}

/// Takes `len` bytes from the front of `input`.
pub(crate) fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    let left = input.len();
    input.split_off(..len).ok_or_else(|| error!(Corrupt, "{len} bytes are declared where {left} remain"))
}

/// Takes `count` varint lengths from the front of `input`.
pub(crate) fn take_lengths(input: &mut &[u8], count: usize) -> Result<Vec<usize>> {
    (0..count).map(|_| take_varint(input)).collect()
}

/// Cuts all of `input` into strings of the given lengths.
pub(crate) fn split_strings(mut input: &[u8], lengths: &[usize]) -> Result<Vec<Vec<u8>>> {
    let mut strings = memory::with_capacity(lengths.len())?;
    for &len in lengths {
        strings.push(memory::copied(take(&mut input, len)?)?);
    }
    ensure!(input.is_empty(), Corrupt, "{} bytes follow the last string", input.len());
    Ok(strings)
}
