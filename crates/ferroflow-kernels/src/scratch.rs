//! Temporary memory that each thread keeps between kernels.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::Buffer;

/// Larger buffers go back to the system, so that one huge call does not pin its memory.
const LARGEST_KEPT: usize = 32 << 20;

/// The `f32` elements of a cache line, which are whole vectors at every level.
pub(crate) const LINE: usize = 16;

thread_local! {
    /// Used as a stack: a kernel that runs again finds each buffer at the size that it left it.
    static SPARE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

/// A cache-line aligned slice of stale elements.
pub(crate) struct Scratch<T> {
    buffer: Option<Buffer>,
    bytes: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Self {
        let bytes = len * size_of::<T>();
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let buffer = spare
            .filter(|buffer| buffer.bytes().len() >= bytes)
            .unwrap_or_else(|| Buffer::zeroed(bytes.max(4096)).expect("out of memory for a kernel's scratch"));
        Self { buffer: Some(buffer), bytes, element: PhantomData }
    }

    /// The first `len` of `values`.
    pub fn collect(len: usize, values: impl IntoIterator<Item = T>) -> Self {
        let mut scratch = Self::new(len);
        scratch.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        scratch
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.buffer.as_ref().map_or(&[], |buffer| bytemuck::cast_slice(&buffer.bytes()[..self.bytes]))
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.buffer.as_mut().map_or(&mut [], |buffer| bytemuck::cast_slice_mut(&mut buffer.bytes_mut()[..self.bytes]))
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        let kept = self.buffer.take().filter(|buffer| buffer.bytes().len() <= LARGEST_KEPT);
        // A thread that is exiting has no stack left to return it to, and frees it instead.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().extend(kept));
    }
}

/// Cuts slices of the given lengths from `room`. Each takes whole cache lines of it.
#[inline(always)]
pub(crate) fn carve<const N: usize>(mut room: &mut [f32], lens: [usize; N]) -> [&mut [f32]; N] {
    lens.map(|len| &mut room.split_off_mut(..len.next_multiple_of(LINE)).expect("there is room for each")[..len])
}
