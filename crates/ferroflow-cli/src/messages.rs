//! What goes to standard error: notes, warnings, and the cause of a failure.

use std::io::Write;

use log::{Level, Metadata, Record};

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("ferroflow")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let label = if record.level() <= Level::Warn { "warning" } else { "note" };
            writeln!(std::io::stderr(), "{label}: {}", record.args()).ok();
        }
    }

    fn flush(&self) {}
}

/// Prints what the library and the command log.
pub fn show_logs() {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

pub fn show_failure(error: &anyhow::Error) {
    let mut message = String::from("error");
    for cause in error.chain() {
        message += &format!(": {cause}");
        // The library's messages already say what their sources do.
        if cause.is::<ferroflow::Error>() || cause.is::<ferroflow_formats::Error>() {
            break;
        }
    }
    writeln!(std::io::stderr(), "{message}").ok();
}
