//! The device that models run on.
//!
//! All else stays on the CPU, such as reading and checking the data, of which a GPU need hold only a batch at a time.

use std::sync::OnceLock;

const CPU: &str = "CPU";

static CHOSEN: OnceLock<String> = OnceLock::new();

/// Runs a command whose models are to run on `device`.
pub(crate) fn choosing(device: Option<String>, command: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
    let from_environment = || std::env::var("FERROFLOW_DEVICE").ok().filter(|name| !name.is_empty());
    CHOSEN.get_or_init(|| device.or_else(from_environment).unwrap_or(CPU.to_owned()));
    // A device that is not there is reported before any file is read.
    compute(|| Ok(()))?;
    ferroflow::device(CPU, || Ok(command()))?
}

/// Whether models run on the CPU, under any of its names.
pub(crate) fn is_cpu() -> bool {
    CHOSEN.get().is_none_or(|name| name.to_ascii_uppercase().contains(CPU))
}

/// Runs a model.
pub(crate) fn compute<R>(work: impl FnOnce() -> ferroflow::Result<R>) -> ferroflow::Result<R> {
    ferroflow::device(CHOSEN.get().map_or(CPU, String::as_str), work)
}
