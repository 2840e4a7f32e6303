//! The stages that have threads of their own. A panic on one of them goes on in the caller's.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use crate::closure::Numbered;
use crate::prelude::*;

/// More than any machine gains from, and few enough that any can start them.
const MAX_THREADS: usize = 256;
/// A channel takes its memory at once.
const MAX_PREFETCH: usize = 1 << 16;

/// Each stage calls the one before it, so a long pipeline goes on with a new thread's stack after this many.
pub(crate) const STAGES_PER_STACK: usize = 64;

/// Runs `work`, which may call this again for the stage before, and so on without bound.
pub(crate) fn one_stage_deeper<R: Send>(work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    thread_local! {
        static DEPTH: Cell<usize> = const { Cell::new(0) };
    }
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let outcome = if depth < STAGES_PER_STACK {
        catch_unwind(AssertUnwindSafe(work))
    } else {
        thread::scope(|scope| match thread::Builder::new().spawn_scoped(scope, || tf::internal::on_host(work)) {
            Ok(thread) => thread.join(),
            Err(cause) => Ok(Err(error!(ResourceExhausted, "cannot start a thread for a long pipeline: {cause}"))),
        })
    };
    DEPTH.set(depth);
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Threads, and the end of the channel whose closing wakes them. Dropping this stops them and waits.
struct Workers<C> {
    channel: Option<C>,
    is_stopped: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl<C> Workers<C> {
    fn new(channel: C) -> Self {
        Self { channel: Some(channel), is_stopped: Arc::default(), threads: Vec::new() }
    }

    fn spawn(&mut self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
        // A pipeline prepares batches beside the GPU, whatever the default device is.
        let thread = thread::Builder::new().name(format!("ferroflow-{name}")).spawn(|| tf::internal::on_host(work));
        self.threads.push(thread.map_err(|cause| error!(ResourceExhausted, "{name}: cannot start a thread: {cause}"))?);
        Ok(())
    }
}

impl<C> Drop for Workers<C> {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        self.channel = None;
        // A panic here came from an element that nobody asked for.
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

pub(crate) fn prefetch(input: Pass, buffer_size: usize) -> Result<Elements> {
    // The element that waits to be sent is one of those ahead.
    let (sender, receiver) = mpsc::sync_channel(buffer_size.clamp(1, MAX_PREFETCH) - 1);
    let mut workers = Workers::new(receiver);
    let mut elements = input.on_thread_until(workers.is_stopped.clone()).open();
    workers.spawn("prefetch", move || drop(elements.try_for_each(|element| sender.send(element))))?;
    stream(move || {
        let element = workers.channel.as_ref().and_then(|receiver| receiver.recv().ok());
        if element.is_none()
            && let Some(Err(panic)) = workers.threads.pop().map(JoinHandle::join)
        {
            resume_unwind(panic);
        }
        element.transpose()
    })
}

type Outcome = thread::Result<Result<Tensors>>;

/// Each call has a channel for its outcome, and those are read in the order of the calls.
pub(crate) fn map(input: Elements, function: Numbered<Tensors>, thread_count: usize) -> Result<Elements> {
    let (sender, receiver) = mpsc::channel::<(u64, Result<Tensors>, Sender<Outcome>)>();
    let (mut workers, calls) = (Workers::new(sender), Arc::new(Mutex::new(receiver)));
    for _ in 0..thread_count.min(MAX_THREADS) {
        let (calls, function, is_stopped) = (calls.clone(), function.clone(), workers.is_stopped.clone());
        let next_call = move || calls.lock().recv().ok().filter(|_| !is_stopped.load(Ordering::Relaxed));
        workers.spawn("map", move || {
            while let Some((position, element, reply)) = next_call() {
                drop(reply.send(catch_unwind(AssertUnwindSafe(|| function(position, element?)))));
            }
        })?;
    }
    let (mut input, mut outcomes) = ((0..).zip(input), VecDeque::<Receiver<Outcome>>::new());
    stream(move || {
        for (position, element) in input.by_ref().take(2 * workers.threads.len() - outcomes.len()) {
            let (reply, outcome) = mpsc::channel();
            outcomes.push_back(outcome);
            drop(workers.channel.as_ref().map(|calls| calls.send((position, element, reply))));
        }
        let Some(outcome) = outcomes.pop_front() else { return Ok(None) };
        let outcome = outcome.recv().map_err(|_| error!(Internal, "map: a thread ended without its result"))?;
        outcome.unwrap_or_else(|panic| resume_unwind(panic)).map(Some)
    })
}
