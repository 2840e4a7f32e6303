//! Reuse of buffers while a plan runs.
//!
//! A plan drops each value after its last use. With a workspace active on the thread, that value's buffer serves the
//! next tensor of about its size, so a warm plan neither calls the allocator for data nor touches fresh pages.

use std::cell::{Cell, RefCell};

use ferroflow_kernels::Buffer;

/// Sizes are rounded up to one of four steps between powers of two, which wastes at most a fifth of a buffer.
const STEP_BITS: u32 = 2;
const SMALLEST: usize = 64;
/// How many classes above its own a request may be served from: up to twice its size.
const REACH: usize = 1 << STEP_BITS;

/// Unused buffers are freed each time that the runs have used this many times the memory that is held.
const TURNOVERS: usize = 32;

/// Idle buffers by size class.
#[derive(Default)]
pub(crate) struct Workspace {
    classes: Vec<Class>,
    /// The bytes that have been handed out since the last time that unused buffers were freed.
    turnover: usize,
}

#[derive(Default)]
struct Class {
    idle: Vec<Buffer>,
    /// Handed out during this run and not yet replaced. Taking back no more than this keeps out buffers from
    /// elsewhere that would pile up unused.
    lent: usize,
    /// The most that have been out at once since unused buffers were last freed.
    most_lent: usize,
}

thread_local! {
    static IS_ACTIVE: Cell<bool> = const { Cell::new(false) };
    static ACTIVE: RefCell<Workspace> = RefCell::default();
}

/// The class that holds `len` bytes, and the size of its buffers.
fn class_of(len: usize) -> (usize, usize) {
    let shift = len.max(SMALLEST).ilog2() - STEP_BITS;
    let steps = len.max(SMALLEST).div_ceil(1 << shift);
    (((shift as usize) << STEP_BITS) + steps, steps << shift)
}

impl Workspace {
    /// Runs `work` with this workspace serving the thread's allocations. A nested plan shares the outer one's.
    pub(crate) fn serve<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a mut Workspace);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                IS_ACTIVE.set(false);
                *self.0 = ACTIVE.take();
                self.0.end_run();
            }
        }

        if IS_ACTIVE.replace(true) {
            return work();
        }
        ACTIVE.set(std::mem::take(self));
        let _restore = Restore(self);
        work()
    }

    /// Frees the buffers that no run has needed for a while, so that one large call does not pin its memory.
    fn end_run(&mut self) {
        let buffers =
            self.classes.iter().filter_map(|class| Some(class.idle.first()?.bytes().len() * class.idle.len()));
        let is_due = self.turnover > TURNOVERS.saturating_mul(buffers.sum());
        for class in &mut self.classes {
            class.lent = 0;
            if is_due {
                class.idle.truncate(std::mem::take(&mut class.most_lent));
            }
        }
        if is_due {
            self.turnover = 0;
        }
    }

    fn take(&mut self, len: usize) -> Option<Buffer> {
        let (index, size) = class_of(len);
        if self.classes.len() <= index + REACH {
            self.classes.resize_with(index + REACH + 1, Class::default);
        }
        let stocked = (index..=index + REACH).find(|&index| !self.classes[index].idle.is_empty());
        let class = &mut self.classes[stocked.unwrap_or(index)];
        class.lent += 1;
        class.most_lent = class.most_lent.max(class.lent);
        self.turnover = self.turnover.saturating_add(len);
        class.idle.pop().or_else(|| Buffer::zeroed(size))
    }

    fn recycle(&mut self, buffer: Buffer) {
        let (index, size) = class_of(buffer.bytes().len());
        if let Some(class) = self.classes.get_mut(index)
            && class.lent > 0
            && size == buffer.bytes().len()
        {
            class.lent -= 1;
            class.idle.push(buffer);
        }
    }
}

#[inline]
pub(super) fn is_active() -> bool {
    IS_ACTIVE.get()
}

/// At least `len` bytes: stale ones from the active workspace, or else zeros.
#[inline]
pub(super) fn take(len: usize) -> Option<Buffer> {
    if is_active() { ACTIVE.with_borrow_mut(|workspace| workspace.take(len)) } else { Buffer::zeroed(len) }
}

#[inline]
pub(super) fn recycle(buffer: Buffer) {
    if is_active() {
        ACTIVE.with_borrow_mut(|workspace| workspace.recycle(buffer));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DType, Tensor};

    #[test]
    fn a_class_holds_its_sizes_and_is_its_own_class() {
        for len in (0..5000).chain([1 << 40, (1 << 40) + 1]) {
            let (index, size) = class_of(len);
            assert!(size >= len && size <= len.max(SMALLEST) * 5 / 4, "{len} got {size}");
            assert_eq!(class_of(size), (index, size));
        }
    }

    #[test]
    fn a_dropped_buffer_serves_the_next_tensor_and_the_next_run() {
        let address = |len| Tensor::allocate(DType::Float32, &[len]).unwrap().bytes().as_ptr();
        let mut workspace = Workspace::default();
        let first = workspace.serve(|| [address(1000), address(900)]);
        let _holds_any_freed_memory = Tensor::allocate(DType::Float32, &[1024]);
        assert_eq!([first[1], workspace.serve(|| address(1000))], [first[0]; 2]);
    }

    #[test]
    fn a_buffer_that_is_no_longer_used_is_freed() {
        let mut workspace = Workspace::default();
        let mut held_after = |len, runs| {
            (0..runs).for_each(|_| workspace.serve(|| drop(Tensor::allocate(DType::UInt8, &[len]))));
            workspace.classes.iter().flat_map(|class| &class.idle).map(|buffer| buffer.bytes().len()).sum::<usize>()
        };
        assert_eq!([held_after(8192, 1), held_after(1024, 10), held_after(1024, 1000)], [8192, 9216, 1024]);
    }

    #[test]
    fn buffers_from_elsewhere_do_not_pile_up() {
        let mut workspace = Workspace::default();
        for _ in 0..10 {
            let foreign = Tensor::allocate(DType::UInt8, &[1024]).unwrap();
            workspace.serve(|| drop((Tensor::allocate(DType::UInt8, &[1024]), foreign)));
        }
        assert_eq!(workspace.classes.iter().map(|class| class.idle.len()).sum::<usize>(), 1);
    }
}
