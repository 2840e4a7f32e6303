//! A tensor's bytes: an aligned allocation that can fail without aborting, or a mapped file.

use std::alloc::{self, Layout};
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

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
    /// What keeps read-only bytes alive. `allocation` then points at them, and `layout` is empty.
    lender: Option<Arc<dyn Send + Sync>>,
}

// SAFETY: a buffer owns its allocation alone, like a `Vec<u8>`, or only reads from a lender that is `Send + Sync`.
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
        Self::untouched(len)
    }

    /// As [`zeroed`](Self::zeroed), for bytes that may never be used. Large ones take no memory until they are.
    pub fn untouched(len: usize) -> Option<Self> {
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
        Some(Self { allocation, layout, start, len, lender: None })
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
            Some(Self { allocation, layout, start: 0, len, lender: None })
        }
    }

    /// Takes over a vector's memory without copying it.
    pub fn from_vec<T: NoUninit>(values: Vec<T>) -> Self {
        let mut values = ManuallyDrop::new(values);
        let layout = Layout::array::<T>(values.capacity()).expect("a vector's own layout is valid");
        let len = size_of_val(values.as_slice());
        let allocation = NonNull::new(values.as_mut_ptr().cast()).expect("a vector's pointer is not null");
        Self { allocation, layout, start: 0, len, lender: None }
    }

    /// Read-only bytes that stay where `lender` has them. The caller sees to their alignment.
    pub fn lent(lender: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let lender = Arc::new(lender);
        let bytes: &[u8] = (*lender).as_ref();
        let allocation = NonNull::from(bytes).cast();
        let len = bytes.len();
        Self { allocation, layout: Layout::new::<()>(), start: 0, len, lender: Some(lender) }
    }

    /// A whole file as read-only bytes. Only for a file that the user has promised not to change while it is in use.
    ///
    /// # Errors
    /// If the file cannot be mapped, as on a system that has no mapping.
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the bytes stay as they are while nobody writes or truncates the file. No system lets a program make
        // sure of that, so it rests on the user's promise, without which Ferroflow maps nothing.
        unsafe { memmap2::Mmap::map(file) }.map(Self::lent)
    }

    /// Whether the bytes are [lent](Self::lent), so that writing them costs a copy.
    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.lender.is_some()
    }

    #[cold]
    fn copy_from_lender(&mut self) {
        let mut copy = Self::zeroed(self.len).expect("out of memory for a copy of read-only bytes");
        copy.bytes_mut().copy_from_slice(self.bytes());
        *self = copy;
    }

    /// Whether the bytes are aligned for every element type, so that the buffer can be reused for another.
    pub fn fits_any_element(&self) -> bool {
        (self.allocation.addr().get() + self.start).is_multiple_of(ELEMENT_ALIGN)
    }

    /// The bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `start + len` lies within the allocation, and every constructor initialises that range. Lent bytes
        // came from a shared borrow of the lender, which is neither moved, changed nor dropped before the buffer is.
        unsafe { std::slice::from_raw_parts(self.allocation.as_ptr().add(self.start), self.len) }
    }

    /// The bytes, for writing. Read-only ones are copied first.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        if self.is_read_only() {
            self.copy_from_lender();
        }
        // SAFETY: as in `bytes`. The allocation is now the buffer's own, and `&mut self` makes the access exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.allocation.as_ptr().add(self.start), self.len) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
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
    fn lent_bytes_are_read_in_place_and_written_in_a_copy() {
        let original: Arc<[u8]> = Arc::new([1, 2, 3]);
        let mut buffer = Buffer::lent(original.clone());
        assert_eq!(buffer.bytes().as_ptr(), original.as_ptr());
        buffer.bytes_mut()[0] = 9;
        assert_eq!((buffer.bytes(), &*original), (&[9, 2, 3][..], &[1, 2, 3][..]));
        assert_eq!(Arc::strong_count(&original), 1);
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
