//! `ferroflow bench`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ferroflow::profiler::{Event, Profile};
use ferroflow_formats::atomic;
use serde_json::json;

use super::profiling::Grouping;
use crate::batches;
use crate::collisions::Paths;
use crate::inputs::Inputs;
use crate::schema::Schema;
use crate::selection::SelectionArgs;

const WARM_UP: Duration = Duration::from_millis(300);
const MEASURING: Duration = Duration::from_secs(2);
const FEWEST_RUNS: usize = 5;

/// Time one call of a model
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ferroflow bench model.keras --inputs batch.npz --threads 1")]
pub struct Bench {
    /// A SavedModel folder, or a .keras, .h5, .tflite or frozen .pb file
    model: PathBuf,

    #[command(flatten)]
    inputs: Inputs,

    #[command(flatten)]
    selection: SelectionArgs,

    /// How many calls to time [default: as many as fit in two seconds]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,

    /// Also print where the time of a call goes, by op or by node
    #[arg(long, value_name = "BY", num_args = 0..=1, default_missing_value = "op", conflicts_with = "json")]
    profile: Option<Grouping>,

    /// Write one call as a trace for chrome://tracing or Perfetto
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Bench {
    pub fn execute(self) -> Result<()> {
        if let Some(trace) = &self.trace {
            Paths::of_call(&self.model, &self.inputs)?.output("--trace", trace)?;
            atomic::check(trace)?;
        }
        let given = self.inputs.read()?;
        let opened = Instant::now();
        let model = ferroflow_model::open(&self.model)?;
        let entry = model.entry(&self.selection.or_signature(given.signature()), &given.names())?;
        let load = opened.elapsed();
        let arguments = batches::arguments(&entry, &given.into_feeds(&entry.inputs, &Schema::of(&*model)?)?, None)?;
        let call = || {
            let start = Instant::now();
            batches::on_device(&entry, &arguments).with_context(|| self.model.display().to_string())?;
            Ok(start.elapsed())
        };

        let first = call()?;
        repeat(&call, 2, WARM_UP)?;
        let mut times = match self.runs {
            Some(runs) => repeat(&call, runs.get(), Duration::ZERO)?,
            None => repeat(&call, FEWEST_RUNS, MEASURING)?,
        };
        times.sort_unstable();
        let runs = times.len();
        let (fastest, median, slow) = (times[0], times[runs / 2], times[runs * 9 / 10]);

        let (profiled, profile) = ferroflow::profiler::profile(call);
        profiled?;
        if let Some(path) = &self.trace {
            atomic::write(path, chrome_trace(&profile).as_bytes())?;
        }

        let mut report = if self.json {
            json!({
                "median_seconds": median.as_secs_f64(),
                "min_seconds": fastest.as_secs_f64(),
                "p90_seconds": slow.as_secs_f64(),
                "runs": runs,
                "flops": profile.events().iter().map(Event::flops).sum::<usize>(),
                "load_seconds": load.as_secs_f64(),
                "first_call_seconds": first.as_secs_f64(),
            })
            .to_string()
        } else {
            format!(
                "median {median:.3?} over {runs} calls (fastest {fastest:.3?}, nine in ten within {slow:.3?})\n\
                 loading took {load:.3?}, and the first call {first:.3?}"
            )
        };
        if let Some(grouping) = self.profile {
            report += &format!("\n\n{}", grouping.table(&profile));
        }
        Ok(writeln!(std::io::stdout(), "{report}")?)
    }
}

/// The times of at least `runs` calls that together last at least `span`.
fn repeat(call: &dyn Fn() -> Result<Duration>, runs: usize, span: Duration) -> Result<Vec<Duration>> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < runs || start.elapsed() < span {
        times.push(call()?);
    }
    Ok(times)
}

/// Chrome's format of complete events, whose times are in microseconds.
fn chrome_trace(profile: &Profile) -> String {
    let complete = |event: &Event| {
        let [start, duration] = [event.start(), event.duration()].map(|time| time.as_secs_f64() * 1e6);
        let details = json!({"node": event.node(), "inputs": event.inputs(), "flops": event.flops()});
        json!({"name": event.op(), "ph": "X", "pid": 0, "tid": 0, "ts": start, "dur": duration, "args": details})
    };
    json!({"traceEvents": profile.events().iter().map(complete).collect::<Vec<_>>()}).to_string()
}
