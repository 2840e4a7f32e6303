//! Keras's progress bar, which is one plain line for each epoch unless it goes to a terminal.

use std::io::{IsTerminal, Write, stdout};
use std::time::{Duration, Instant};

use crate::Logs;

const BAR_WIDTH: usize = 20;
const REDRAW_INTERVAL: Duration = Duration::from_millis(50);

/// Training goes on even if nobody reads its output any more.
pub(crate) fn print(text: std::fmt::Arguments) {
    let mut out = stdout().lock();
    out.write_fmt(text).and_then(|()| out.flush()).ok();
}

pub(crate) fn announce(verbose: u8, epoch: usize, epochs: usize) {
    if verbose > 0 && epochs > 1 {
        print(format_args!("Epoch {}/{epochs}\n", epoch + 1));
    }
}

#[derive(Debug)]
pub(crate) struct Progress {
    is_silent: bool,
    has_bar: bool,
    total: Option<usize>,
    done: usize,
    started: Instant,
    drawn: Option<Instant>,
}

impl Progress {
    pub(crate) fn new(verbose: u8, total: Option<usize>) -> Self {
        let has_bar = verbose == 1 && stdout().is_terminal();
        Self { is_silent: verbose == 0, has_bar, total, done: 0, started: Instant::now(), drawn: None }
    }

    pub(crate) fn update(&mut self, done: usize, logs: &Logs) {
        self.done = done;
        if self.has_bar && self.drawn.is_none_or(|drawn| drawn.elapsed() > REDRAW_INTERVAL) {
            self.drawn = Some(Instant::now());
            let left =
                self.total.map_or(Duration::ZERO, |total| self.step_time().mul_f64(total.saturating_sub(done) as f64));
            // Wrapping is off while the line is redrawn, or a long one would scroll the terminal.
            print(format_args!("\r\x1b[?7l{}\x1b[K\x1b[?7h", self.line(left, logs)));
        }
    }

    pub(crate) fn finish(&mut self, logs: &Logs) {
        if !self.is_silent {
            self.total = self.total.or(Some(self.done));
            print(format_args!(
                "{}{}\n",
                if self.has_bar { "\r\x1b[K" } else { "" },
                self.line(self.started.elapsed(), logs)
            ));
        }
    }

    fn step_time(&self) -> Duration {
        self.started.elapsed().div_f64(self.done.max(1) as f64)
    }

    fn line(&self, time: Duration, logs: &Logs) -> String {
        let total = self.total.map_or("?".to_owned(), |total| total.to_string());
        let filled = self.total.map_or(0, |total| (BAR_WIDTH * self.done / total.max(1)).min(BAR_WIDTH));
        let bar = if self.has_bar { "━".repeat(filled) + &"─".repeat(BAR_WIDTH - filled) } else { "-".to_owned() };
        let figures = if logs.iter().next().is_some() { format!(" - {logs}") } else { String::new() };
        format!(
            "{:>width$}/{total} {bar} {}s {:.0?}/step{figures}",
            self.done,
            time.as_secs(),
            self.step_time(),
            width = total.len()
        )
    }
}
