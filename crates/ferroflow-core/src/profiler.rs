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

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use crate::Tensor;
use crate::dispatch::context;
use crate::graph::Node;
use crate::ops::compiled::Compiled;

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

/// The kernels that ran on one thread. It prints as a table by op, and with `{:#}` by node.
#[derive(Clone, Debug)]
pub struct Profile {
    events: Vec<Event>,
    began: Instant,
    /// The time of all events so far, each counted once.
    total: Duration,
}

thread_local! {
    static ACTIVE: RefCell<Option<Profile>> = const { RefCell::new(None) };
}

/// Runs `work`, and times each kernel of the plans that it runs on this thread. Eager ops are not included.
pub fn profile<R>(work: impl FnOnce() -> R) -> (R, Profile) {
    let blank = Profile { events: Vec::new(), began: Instant::now(), total: Duration::ZERO };
    let outer = ACTIVE.replace(Some(blank.clone()));
    context::restoring(|_| ACTIVE.set(outer), || (work(), ACTIVE.take().unwrap_or(blank)))
}

#[inline]
pub(crate) fn is_on() -> bool {
    ACTIVE.with_borrow(Option::is_some)
}

/// An event that has begun.
pub(crate) struct Span {
    event: Event,
    total_before: Duration,
    began: Instant,
}

impl Span {
    #[cold]
    pub(crate) fn begin(node: &Node, inputs: &[Tensor]) -> Self {
        let (kernel, zero) = (Compiled::of(&node.op), Duration::ZERO);
        let event = Event {
            op: kernel.map_or(node.op.name(), |kernel| kernel.name()),
            node: node.name.clone(),
            inputs: inputs
                .iter()
                .filter(|input| input.rank() > Some(0))
                .map(|input| input.shape().to_string())
                .collect::<Vec<_>>()
                .join(" "),
            flops: 2 * kernel.map_or_else(|| multiply_adds(node, inputs).unwrap_or(0), |kernel| kernel.multiply_adds()),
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

    pub(crate) fn end(self) {
        let duration = self.began.elapsed();
        ACTIVE.with_borrow_mut(|active| {
            let Some(profile) = active else { return };
            let own = duration.saturating_sub(profile.total.saturating_sub(self.total_before));
            profile.total += own;
            profile.events.push(Event { start: self.began - profile.began, duration, own, ..self.event });
        });
    }
}

/// The multiply-adds of an op that was not fused.
fn multiply_adds(node: &Node, inputs: &[Tensor]) -> Option<usize> {
    let (output, count) = (&node.outputs.first()?.shape, |input: usize| inputs.get(input).map(Tensor::count));
    // A convolution uses each weight once for each pixel of its result.
    let pixels = |result: &crate::TensorShape| result.num_elements()?.checked_div(result.get(-1)?);
    match node.op.name() {
        "Conv2D" | "DepthwiseConv2dNative" => Some(pixels(output)? * count(1)?),
        "Conv2DBackpropInput" | "DepthwiseConv2dNativeBackpropInput" => Some(pixels(inputs[2].shape())? * count(1)?),
        "Conv2DBackpropFilter" | "DepthwiseConv2dNativeBackpropFilter" => {
            Some(pixels(inputs[2].shape())? * output.num_elements()?)
        }
        "FusedLSTM" | "FusedGRU" => Some(pixels(inputs[0].shape())? * count(1)?),
        "MatMul" | "BatchMatMul" | "BatchMatMulV2" => Some(
            output.num_elements()?
                * crate::ops::products::matmul::product(&node.op, inputs[0].dims(), inputs[1].dims()).ok()?.k,
        ),
        "Einsum" => {
            let terms = node.op.text("equation").split([',', '-']).zip(inputs);
            let sizes: BTreeMap<_, _> = terms.flat_map(|(term, input)| term.chars().zip(input.dims())).collect();
            Some(sizes.into_values().product())
        }
        _ => None,
    }
}

impl Profile {
    /// The events, in the order in which they ended.
    pub fn events(&self) -> &[Event] {
        &self.events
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
        write!(f, "{:10.3} {:6} {:8}", self.total.as_secs_f64() * 1e3, "in all", self.events.len())
    }
}
