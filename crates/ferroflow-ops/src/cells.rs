//! The elements of a tensor as values that can be hashed and ordered, whatever their dtype.

use ferroflow_core::{ByteString, Tensor};

/// One element of at most eight bytes, or a string. Signed integers and strings keep their order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cell {
    Bits(i64),
    Text(ByteString),
}

pub(crate) fn cells(tensor: &Tensor) -> impl Iterator<Item = Cell> {
    let is_signed = !tensor.dtype().is_unsigned();
    let bits = move |bytes: &[u8]| {
        let sign = -i64::from(is_signed && bytes[bytes.len() - 1] >= 0x80);
        Cell::Bits(bytes.iter().rev().fold(sign, |bits, &byte| bits << 8 | i64::from(byte)))
    };
    let numbers = tensor.bytes().chunks(tensor.dtype().size().max(1)).map(bits);
    numbers.chain(tensor.strings().iter().cloned().map(Cell::Text))
}

/// Writes cells into an unshared tensor of their dtype, from its element `first` on.
pub(crate) fn store(tensor: &mut Tensor, first: usize, cells: &[Cell]) {
    let size = tensor.dtype().size();
    for (index, cell) in (first..).zip(cells) {
        match cell {
            Cell::Bits(bits) => tensor.bytes_mut()[index * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]),
            Cell::Text(text) => tensor.strings_mut()[index] = text.clone(),
        }
    }
}
