//! `ferroflow bench`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use crate::inputs::Inputs;
use crate::models::{self, Selection};

const WARM_UP: Duration = Duration::from_millis(300);
const MEASURING: Duration = Duration::from_secs(2);
const FEWEST_RUNS: usize = 5;

/// Time one call of a model
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ferroflow bench model.keras --inputs batch.npz --threads 1")]
pub struct Bench {
    /// A SavedModel folder, or a .keras, .h5 or frozen .pb file
    model: PathBuf,

    #[command(flatten)]
    inputs: Inputs,

    #[command(flatten)]
    selection: Selection,

    /// How many calls to time [default: as many as fit in two seconds]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Bench {
    pub fn execute(self) -> Result<()> {
        let given = self.inputs.read()?;
        let opened = Instant::now();
        let model = models::open(&self.model)?;
        let entry = model.entry(&self.selection, &given.names())?;
        let load = opened.elapsed();
        let arguments = given.arguments(&entry.inputs)?;
        let call = || {
            let start = Instant::now();
            (entry.call)(&arguments).with_context(|| self.model.display().to_string())?;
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

        let report = if self.json {
            json!({
                "median_seconds": median.as_secs_f64(),
                "min_seconds": fastest.as_secs_f64(),
                "p90_seconds": slow.as_secs_f64(),
                "runs": runs,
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
