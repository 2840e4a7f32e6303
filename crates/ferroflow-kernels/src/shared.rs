//! An output of which each task writes its own scattered pieces.

use std::marker::PhantomData;

use crate::parallel::Disjoint;
use crate::scratch::LINE;
use crate::simd::prefetch;

/// A slice that threads share. Bounds are checked, and keeping the pieces apart is left to whoever takes them.
pub(crate) struct Shared<'a, T = f32> {
    start: Disjoint<T>,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> Shared<'a, T> {
    pub fn new(values: &'a mut [T]) -> Self {
        Self { start: Disjoint(values.as_mut_ptr()), len: values.len(), borrow: PhantomData }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    fn place(&self, start: usize, len: usize) -> *mut [T] {
        assert!(start <= self.len && len <= self.len - start, "a piece lies outside its array");
        std::ptr::slice_from_raw_parts_mut(self.start.get().wrapping_add(start), len)
    }

    /// # Safety
    /// Nothing may write these elements while the piece lives.
    #[inline(always)]
    pub unsafe fn piece(&self, start: usize, len: usize) -> &'a [T] {
        // SAFETY: the place lies within the borrowed slice, and the caller vouches for the rest.
        unsafe { &*self.place(start, len) }
    }

    /// # Safety
    /// Nothing else may use these elements while the piece lives.
    #[inline(always)]
    pub unsafe fn piece_mut(&self, start: usize, len: usize) -> &'a mut [T] {
        // SAFETY: as in `piece`.
        unsafe { &mut *self.place(start, len) }
    }
}

impl Shared<'_, f32> {
    /// Asks for a piece that will soon be written, unless it lies outside the array.
    #[inline(always)]
    pub fn prefetch(&self, start: usize, len: usize) {
        for at in (start..self.len.min(start + len)).step_by(LINE) {
            prefetch::<false>(self.start.get().wrapping_add(at).cast());
        }
    }
}
