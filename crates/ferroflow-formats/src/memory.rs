//! Allocation that fails with an error rather than an abort.

use crate::Result;
use crate::error::{ensure, error};

/// A `max_bytes` bound above what real models need: 4 GiB.
pub const DEFAULT_MAX_BYTES: usize = u32::MAX as usize;

/// What a string costs in memory besides its bytes.
pub(crate) const STRING_OVERHEAD: usize = size_of::<Vec<u8>>();

/// Zeroed bytes. Large blocks come untouched from the system, so filling them is the only pass over them.
pub(crate) fn zeroed(len: usize) -> Result<Vec<u8>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| error!(TooLarge, "no memory for {len} bytes"))
}

pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| error!(TooLarge, "no memory for {len} elements"))?;
    Ok(items)
}

pub(crate) fn copied(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = with_capacity(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// The size of `count` items of `width` bytes, if that is within `max_bytes`.
pub(crate) fn bounded(count: u64, width: usize, max_bytes: usize) -> Result<usize> {
    let size = u128::from(count) * width as u128;
    ensure!(size <= max_bytes as u128, TooLarge, "the data would take {size} bytes, and the limit is {max_bytes}");
    Ok(size as usize)
}
