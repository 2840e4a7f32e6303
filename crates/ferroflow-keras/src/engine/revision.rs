//! Telling whether any of the layers that a trace went through has changed since.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

/// The count of one layer's changes.
#[derive(Clone, Default)]
pub(super) struct Revision(Arc<AtomicU64>);

/// The layers that were read, by address, each with its revision then.
#[derive(Default)]
pub(crate) struct Revisions(FxHashMap<usize, (Revision, u64)>);

thread_local! {
    static RECORDING: RefCell<Option<Revisions>> = const { RefCell::new(None) };
}

impl Revision {
    pub(super) fn advance(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub(super) fn note_read(&self) {
        RECORDING.with_borrow_mut(|recording| {
            if let Some(Revisions(read)) = recording {
                read.entry(Arc::as_ptr(&self.0).addr()).or_insert_with(|| (self.clone(), self.0.load(Relaxed)));
            }
        });
    }
}

impl Revisions {
    /// Runs `work`, and gives the layers that it read on this thread.
    pub(crate) fn record<R>(work: impl FnOnce() -> R) -> (R, Self) {
        let outer = RECORDING.replace(Some(Self::default()));
        let result = work();
        let own = RECORDING.replace(outer).unwrap_or_default();
        own.note_reads();
        (result, own)
    }

    /// Tells a recording around this one of the layers.
    pub(crate) fn note_reads(&self) {
        if RECORDING.with_borrow(Option::is_some) {
            self.0.values().for_each(|(revision, _)| revision.note_read());
        }
    }

    pub(crate) fn are_current(&self) -> bool {
        self.0.values().all(|(revision, seen)| revision.0.load(Relaxed) == *seen)
    }
}
