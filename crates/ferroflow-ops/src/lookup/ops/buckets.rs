//! The layout in which a dense hash table is saved: an open-addressed array, which TensorFlow restores as it is.

use crate::cells::Cell;
use crate::prelude::*;
use crate::strings::ops::hashing::murmur;

/// What a dense table has beyond its entries.
#[derive(Clone)]
pub(super) struct Buckets {
    /// The keys that mark a bucket as never used and as freed. Their shape is that of every key.
    pub markers: [Tensor; 2],
    pub initial_count: usize,
    pub max_load: f32,
}

impl Buckets {
    pub(super) fn new(call: &Call) -> Result<Self> {
        let markers = [call.input(0).clone(), call.input(1).clone()];
        let are_keys = markers[0].dims() == markers[1].dims() && markers[0].rank() <= Some(1) && markers[0].count() > 0;
        ensure!(are_keys, "empty_key and deleted_key must be scalars, or vectors of one length");
        ensure!(
            crate::cells::cells(&markers[0]).ne(crate::cells::cells(&markers[1])),
            "empty_key and deleted_key must differ"
        );
        let initial_count = usize::try_from(call.int("initial_num_buckets")).unwrap_or(0);
        ensure!(
            initial_count >= 4 && initial_count.is_power_of_two(),
            "initial_num_buckets must be a power of 2, from 4 on"
        );
        let max_load = call.float("max_load_factor");
        ensure!(max_load > 0.0 && max_load < 1.0, "max_load_factor must be between 0 and 1, not {max_load}");
        Ok(Self { markers, initial_count, max_load })
    }

    /// How many buckets hold this many entries.
    pub(super) fn count(&self, entries: usize) -> usize {
        let needed = (entries as f64 / f64::from(self.max_load)).ceil() as usize;
        needed.checked_next_power_of_two().unwrap_or(usize::MAX / 2).max(self.initial_count)
    }
}

/// Marks and returns the first free bucket that TensorFlow would probe for a key.
pub(super) fn claim(is_taken: &mut [bool], key: &[Cell]) -> usize {
    let hashes = key.iter().map(|cell| match cell {
        Cell::Bits(bits) => bits.cast_unsigned(),
        Cell::Text(text) => murmur(text),
    });
    let combine = |a: u64, b: u64| a ^ b.wrapping_add(0x9e37_79b9_7f4a_7800).wrapping_add(a << 10).wrapping_add(a >> 4);
    let hash = if key.len() == 1 { hashes.sum() } else { hashes.fold(0, combine) };
    let mut bucket = hash as usize % is_taken.len();
    let mut probes = 0;
    while std::mem::replace(&mut is_taken[bucket], true) {
        probes += 1;
        bucket = (bucket + probes) % is_taken.len();
    }
    bucket
}
