//! Owned, aligned bytes whose allocation can fail without aborting.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use bytemuck::NoUninit;

/// What the system allocator guarantees anyway, and enough for every element type.
const ELEMENT_ALIGN: usize = 16;
const CACHE_LINE: usize = 64;
/// Up to this size glibc's `malloc` has a cache for each thread, which its `calloc` does not use.
const SMALL: usize = 960;

const HUGE_PAGE: usize = 2 << 20;
/// Larger buffers stay untouched until they are used, which may be never.
const LARGEST_WRITTEN: usize = 16 * HUGE_PAGE;

/// A run of initialised bytes, aligned for the elements that it was made for.
pub struct Buffer {
    allocation: NonNull<u8>,
    layout: Layout,
    start: usize,
    len: usize,
}

// SAFETY: a buffer owns its allocation alone, like a `Vec<u8>`.
unsafe impl Send for Buffer {}
// SAFETY: shared access only reads.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `len` zero bytes, or `None` if the system cannot provide them. All but the smallest start on a cache line.
    pub fn zeroed(len: usize) -> Option<Self> {
        #[cfg(target_os = "linux")]
        if (HUGE_PAGE..=LARGEST_WRITTEN).contains(&len) {
            return Self::on_huge_pages(len);
        }
        // Asking the allocator for cache-line alignment would make it write the zeros itself rather than hand out
        // untouched pages, so the slack is added here.
        let slack = if len > CACHE_LINE { CACHE_LINE - ELEMENT_ALIGN } else { 0 };
        let layout = Layout::from_size_align(len.checked_add(slack)?.max(ELEMENT_ALIGN), ELEMENT_ALIGN).ok()?;
        // SAFETY: the layout's size is not zero.
        let allocation =
            NonNull::new(unsafe { if len > SMALL { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) } })?;
        if len <= SMALL {
            // SAFETY: the allocation is this long. The compiler would turn a pair that it can see back into `calloc`.
            unsafe { std::hint::black_box(allocation).write_bytes(0, layout.size()) };
        }
        let start = if slack == 0 { 0 } else { allocation.addr().get().wrapping_neg() % CACHE_LINE };
        Some(Self { allocation, layout, start, len })
    }

    /// Small pages each cost a fault, and a walk of the page tables whenever a kernel streams through them.
    #[cfg(target_os = "linux")]
    fn on_huge_pages(len: usize) -> Option<Self> {
        let layout = Layout::from_size_align(len, HUGE_PAGE).ok()?;
        // SAFETY: the layout's size is not zero. The advice changes no contents, and may be refused.
        unsafe {
            let allocation = NonNull::new(alloc::alloc(layout))?;
            libc::madvise(allocation.as_ptr().cast(), len - len % HUGE_PAGE, libc::MADV_HUGEPAGE);
            allocation.write_bytes(0, len);
            Some(Self { allocation, layout, start: 0, len })
        }
    }

    /// Takes over a vector's memory without copying it.
    pub fn from_vec<T: NoUninit>(values: Vec<T>) -> Self {
        let mut values = ManuallyDrop::new(values);
        let layout = Layout::array::<T>(values.capacity()).expect("a vector's own layout is valid");
        let len = size_of_val(values.as_slice());
        let allocation = NonNull::new(values.as_mut_ptr().cast()).expect("a vector's pointer is not null");
        Self { allocation, layout, start: 0, len }
    }

    /// Whether the bytes are aligned for every element type, so that the buffer can be reused for another.
    pub fn fits_any_element(&self) -> bool {
        (self.allocation.addr().get() + self.start).is_multiple_of(ELEMENT_ALIGN)
    }

    /// The bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `start + len` lies within the allocation, and both constructors initialise that range.
        unsafe { std::slice::from_raw_parts(self.allocation.as_ptr().add(self.start), self.len) }
    }

    /// The bytes, for writing.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `&mut self` makes the access exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.allocation.as_ptr().add(self.start), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: a non-empty layout was allocated by the global allocator with exactly this layout.
            unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeroed_buffers_are_aligned_and_zero() {
        for len in [0, 1, 64, 65, 100_000, 3_000_000] {
            let buffer = Buffer::zeroed(len).unwrap();
            assert_eq!(buffer.bytes(), vec![0; len]);
            assert!(buffer.fits_any_element());
            assert!(len <= CACHE_LINE || buffer.bytes().as_ptr().addr().is_multiple_of(CACHE_LINE));
        }
    }

    #[test]
    fn an_impossible_size_is_refused() {
        assert!(Buffer::zeroed(usize::MAX).is_none());
        assert!(Buffer::zeroed(1 << 60).is_none());
    }

    #[test]
    fn a_vector_is_adopted_in_place() {
        let mut values = Vec::with_capacity(10);
        values.extend([1u32, 2, 3]);
        let address = values.as_ptr().addr();
        let buffer = Buffer::from_vec(values);
        assert_eq!(buffer.bytes().as_ptr().addr(), address);
        assert_eq!(bytemuck::cast_slice::<u8, u32>(buffer.bytes()), [1, 2, 3]);
        assert!(Buffer::from_vec(Vec::<f64>::new()).bytes().is_empty());
    }
}
