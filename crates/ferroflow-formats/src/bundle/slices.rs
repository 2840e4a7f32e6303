//! The parts of a partitioned tensor: their keys, and their places in the whole.

use std::ops::Range;

use crate::Result;
use crate::array::offsets;
use crate::error::{ensure, error};
use crate::proto::TensorSliceProto;

/// The first byte of every part's key.
pub(super) const KEY_MARK: u8 = 0;

/// One box of a partitioned tensor.
pub(super) struct Part {
    /// The key of the entry that holds the data.
    pub key: Vec<u8>,
    pub shape: Vec<usize>,
    start: Vec<usize>,
}

impl Part {
    /// Fails unless `slice` lies inside the shape `whole`, which must have been checked.
    pub fn new(name: &str, slice: &TensorSliceProto, whole: &[usize]) -> Result<Self> {
        let rank = slice.extent.len();
        ensure!(rank == whole.len(), Corrupt, "a slice of rank {rank} belongs to a tensor of shape {whole:?}");
        let mut key = vec![KEY_MARK];
        // Of the two bytes that are escaped here, UTF-8 can hold only the zero.
        key.extend(name.bytes().flat_map(|byte| std::iter::once(byte).chain((byte == 0).then_some(0xff))));
        key.extend([0, 1]);
        key.extend(if rank == 0 { vec![0] } else { vec![1, rank as u8] });

        let mut part = Self { key, shape: Vec::new(), start: Vec::new() };
        for (extent, &size) in slice.extent.iter().zip(whole) {
            put_ordered(&mut part.key, extent.start);
            put_ordered(&mut part.key, extent.length.unwrap_or(-1));
            let (start, len) = (usize::try_from(extent.start).ok())
                .zip(extent.length.map_or(Some(size), |len| len.try_into().ok()))
                .filter(|&(start, len)| start <= size && len <= size - start)
                .ok_or_else(|| error!(Corrupt, "a slice lies outside its tensor of shape {whole:?}"))?;
            part.start.push(start);
            part.shape.push(len);
        }
        Ok(part)
    }

    /// Calls `visit` with the range of elements in the whole that each row of the part fills, in order.
    pub fn for_each_row(&self, whole: &[usize], visit: impl FnMut(Range<usize>) -> Result<()>) -> Result<()> {
        if self.shape.contains(&0) {
            return Ok(());
        }
        let strides: Vec<usize> = (1..=whole.len()).map(|axis| whole[axis..].iter().product()).collect();
        let first: usize = self.start.iter().zip(&strides).map(|(start, stride)| start * stride).sum();
        let (&row, outer) = self.shape.split_last().unwrap_or((&1, &[]));
        offsets(outer, &strides).map(|offset| first + offset..first + offset + row).try_for_each(visit)
    }
}

/// Appends an integer so that byte order is numeric order: `n` bytes hold `n` length bits and `7n` bits of value.
fn put_ordered(key: &mut Vec<u8>, value: i64) {
    let magnitude = if value < 0 { !value } else { value };
    let len = (65 - magnitude.leading_zeros() as usize).div_ceil(7);
    let marked = i128::from(value) ^ (((1 << len) - 1) << (7 * len));
    key.extend(&marked.to_be_bytes()[16 - len..]);
}
