//! Keras's progress bar, for downloads and for training. It is one plain line at the end unless it goes to a terminal.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stdout};
use std::time::{Duration, Instant};

const BAR_WIDTH: usize = 20;
const REDRAW_INTERVAL: Duration = Duration::from_millis(50);

/// Prints at once. The work goes on even if nobody reads its output any more.
pub fn print(text: std::fmt::Arguments) {
    let mut out = stdout().lock();
    out.write_fmt(text).and_then(|()| out.flush()).ok();
}

/// How far a download or an epoch has come.
#[derive(Debug)]
pub struct Progress {
    is_silent: bool,
    has_bar: bool,
    total: Option<usize>,
    done: usize,
    started: Instant,
    drawn: Option<Instant>,
}

impl Progress {
    /// `verbose` is 0 for silence, 1 for a bar on a terminal, and 2 for only the last line.
    pub fn new(verbose: u8, total: Option<usize>) -> Self {
        let has_bar = verbose == 1 && stdout().is_terminal();
        Self { is_silent: verbose == 0, has_bar, total, done: 0, started: Instant::now(), drawn: None }
    }

    /// Redraws the bar, with `figures` such as the loss after it.
    pub fn update(&mut self, done: usize, figures: &dyn Display) {
        self.done = done;
        if self.has_bar && self.drawn.is_none_or(|drawn| drawn.elapsed() > REDRAW_INTERVAL) {
            self.drawn = Some(Instant::now());
            let left =
                self.total.map_or(Duration::ZERO, |total| self.step_time().mul_f64(total.saturating_sub(done) as f64));
            // Wrapping is off while the line is redrawn, or a long one would scroll the terminal.
            print(format_args!("\r\x1b[?7l{}\x1b[K\x1b[?7h", self.line(left, figures)));
        }
    }

    /// Prints the last line.
    pub fn finish(&mut self, figures: &dyn Display) {
        if !self.is_silent {
            self.total = self.total.or(Some(self.done));
            print(format_args!(
                "{}{}\n",
                if self.has_bar { "\r\x1b[K" } else { "" },
                self.line(self.started.elapsed(), figures)
            ));
        }
    }

    fn step_time(&self) -> Duration {
        self.started.elapsed().div_f64(self.done.max(1) as f64)
    }

    fn line(&self, time: Duration, figures: &dyn Display) -> String {
        let total = self.total.map_or("?".to_owned(), |total| total.to_string());
        let filled = self.total.map_or(0, |total| (BAR_WIDTH * self.done / total.max(1)).min(BAR_WIDTH));
        let bar = if self.has_bar { "━".repeat(filled) + &"─".repeat(BAR_WIDTH - filled) } else { "-".to_owned() };
        let figures = figures.to_string();
        let figures = if figures.is_empty() { figures } else { format!(" - {figures}") };
        format!(
            "{:>width$}/{total} {bar} {}s {:.0?}/step{figures}",
            self.done,
            time.as_secs(),
            self.step_time(),
            width = total.len()
        )
    }
}
