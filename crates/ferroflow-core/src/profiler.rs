//! Where the time goes in traced functions, loaded models and `fit`.
//!
//! ```
//! use ferroflow as tf;
//!
//! let square = tf::function(|x: tf::Tensor| x.matmul(&x));
//! let (result, profile) = tf::profiler::profile(|| square.call(tf::ones([64, 64], ())));
//! result?;
//! assert_eq!(profile.events()[0].flops(), 2 * 64 * 64 * 64);
//! println!("{profile}");
//! # tf::Result::<()>::Ok(())
//! ```

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use crate::Tensor;
use crate::dispatch::context;

/// One run of one kernel of a plan, which may be several ops fused.
#[derive(Clone, Debug)]
pub struct Event {
    op: &'static str,
    node: String,
    inputs: String,
    start: Duration,
    duration: Duration,
    /// Without the time of the events inside it, which a loop or branch has.
    own: Duration,
    flops: usize,
}

impl Event {
    /// The type of the op.
    pub fn op(&self) -> &str {
        self.op
    }

    /// The name of its node.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// The shapes of its inputs, as text.
    pub fn inputs(&self) -> &str {
        &self.inputs
    }

    /// When it began, counted from the start of the profile.
    pub fn start(&self) -> Duration {
        self.start
    }

    /// How long it took, with any events inside it.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Twice the multiply-adds of a product or convolution, and zero for other ops.
    pub fn flops(&self) -> usize {
        self.flops
    }
}

/// Work that the compiler could not fuse.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unfused {
    pub(crate) kind: &'static str,
    pub(crate) reason: Cow<'static, str>,
    pub(crate) node: String,
}

impl Unfused {
    /// What it seems to be, such as `attention`.
    pub fn kind(&self) -> &str {
        self.kind
    }

    /// The name of one of its nodes.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// Why it was left as it is.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

/// A call that left a GPU for the CPU.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trip {
    op: &'static str,
    reason: Cow<'static, str>,
}

impl Trip {
    /// The type of the op.
    pub fn op(&self) -> &str {
        self.op
    }

    /// Why it did not stay on the GPU.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

/// The kernels that ran on one thread. It prints as a table by op, or with `{:#}` by node, and then what did not fuse and
/// what left a GPU.
#[derive(Clone, Debug)]
pub struct Profile {
    events: Vec<Event>,
    unfused: BTreeSet<Unfused>,
    trips: Vec<Trip>,
    compilations: usize,
    began: Instant,
    /// The time of all events so far, each counted once.
    total: Duration,
}

thread_local! {
    static ACTIVE: RefCell<Option<Profile>> = const { RefCell::new(None) };
}

/// Runs `work`, and times each kernel of the plans that it runs on this thread. Eager ops are not included, but
/// their trips from a GPU to the CPU are.
pub fn profile<R>(work: impl FnOnce() -> R) -> (R, Profile) {
    let blank = Profile {
        events: Vec::new(),
        unfused: BTreeSet::new(),
        trips: Vec::new(),
        compilations: 0,
        began: Instant::now(),
        total: Duration::ZERO,
    };
    let outer = ACTIVE.replace(Some(blank.clone()));
    context::restoring(|_| ACTIVE.set(outer), || (work(), ACTIVE.take().unwrap_or(blank)))
}

#[inline]
pub(crate) fn is_on() -> bool {
    ACTIVE.with_borrow(Option::is_some)
}

fn record(change: impl FnOnce(&mut Profile)) {
    ACTIVE.with_borrow_mut(|active| active.as_mut().map(change));
}

pub(crate) fn record_compilation() {
    record(|profile| profile.compilations += 1);
}

#[cfg(feature = "gpu")]
pub(crate) fn record_trip(op: &'static str, reason: Cow<'static, str>) {
    record(|profile| profile.trips.push(Trip { op, reason }));
}

#[inline]
pub(crate) fn record_unfused(unfused: &[Unfused]) {
    record(|profile| profile.unfused.extend(unfused.iter().cloned()));
}

/// An event that has begun.
pub(crate) struct Span {
    event: Event,
    total_before: Duration,
    began: Instant,
}

impl Span {
    #[cold]
    pub(crate) fn begin(op: &'static str, node: &str, inputs: &[Tensor], multiply_adds: usize) -> Self {
        let shapes = inputs.iter().filter(|input| input.rank() > Some(0)).map(|input| input.shape().to_string());
        let (inputs, zero) = (shapes.collect::<Vec<_>>().join(" "), Duration::ZERO);
        let event = Event {
            op,
            node: node.to_owned(),
            inputs,
            flops: 2 * multiply_adds,
            start: zero,
            duration: zero,
            own: zero,
        };
        Self {
            event,
            total_before: ACTIVE.with_borrow(|active| active.as_ref().map_or(zero, |profile| profile.total)),
            began: Instant::now(),
        }
    }

    /// `on_device` is the time that a GPU measured, if one ran the kernel.
    pub(crate) fn end(self, on_device: Option<Duration>) {
        let duration = on_device.unwrap_or_else(|| self.began.elapsed());
        record(|profile| {
            let own = duration.saturating_sub(profile.total.saturating_sub(self.total_before));
            profile.total += own;
            profile.events.push(Event { start: self.began - profile.began, duration, own, ..self.event });
        });
    }
}

impl Profile {
    /// The events, in the order in which they ended.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// What was left unfused in the plans that ran.
    pub fn unfused(&self) -> impl Iterator<Item = &Unfused> {
        self.unfused.iter()
    }

    /// Each call that left a GPU for the CPU, in order.
    pub fn trips(&self) -> &[Trip] {
        &self.trips
    }

    /// How many plans were compiled meanwhile.
    pub fn compilations(&self) -> usize {
        self.compilations
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sums = BTreeMap::<String, (usize, Duration, usize)>::new();
        for event in &self.events {
            let key = if f.alternate() {
                format!("{} {} {}", event.op, event.node, event.inputs)
            } else {
                event.op.to_owned()
            };
            let (calls, time, flops) = sums.entry(key).or_default();
            (*calls, *time, *flops) = (*calls + 1, *time + event.own, *flops + event.flops);
        }
        let mut rows = Vec::from_iter(sums);
        rows.sort_by_key(|(_, (_, time, _))| std::cmp::Reverse(*time));
        writeln!(f, "{:>10} {:>6} {:>8} {:>8}  op", "ms", "share", "calls", "GFLOP/s")?;
        for (name, (calls, time, flops)) in rows {
            let (seconds, share) = (time.as_secs_f64(), 100.0 * time.div_duration_f64(self.total));
            let rate = if flops > 0 { format!("{:.1}", flops as f64 / seconds / 1e9) } else { String::new() };
            writeln!(f, "{:10.3} {share:5.1}% {calls:8} {rate:>8}  {name}", seconds * 1e3)?;
        }
        write!(f, "{:10.3} {:6} {:8}", self.total.as_secs_f64() * 1e3, "in all", self.events.len())?;
        for alike in Vec::from_iter(self.unfused()).chunk_by(|a, b| (a.kind, &a.reason) == (b.kind, &b.reason)) {
            let Unfused { kind, reason, node } = alike[0];
            let others = if alike.len() > 1 { format!(" and {} more", alike.len() - 1) } else { String::new() };
            write!(f, "\nNot fused: the {kind} at {node}{others}, because {reason}.")?;
        }
        let mut trips = Vec::from_iter(&self.trips);
        trips.sort_unstable();
        for alike in trips.chunk_by(|a, b| a == b) {
            let times = if alike.len() > 1 { format!(", {} times", alike.len()) } else { String::new() };
            write!(f, "\nA trip to the CPU: {}{times}, because {}.", alike[0].op, alike[0].reason)?;
        }
        Ok(())
    }
}
