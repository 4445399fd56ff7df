//! Progress of a long replay, on standard error: a bar on a terminal, and else a line now and then.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A replay of fewer steps, about a month, ends before anyone wonders.
const LONG: usize = 250_000;
const STEPS_A_LOOK: usize = 4096;
const BETWEEN_LINES: Duration = Duration::from_secs(2);

pub(crate) struct Progress {
    visible: bool,
    task: &'static str,
    done: usize,
    total: usize,
    bar: Option<ProgressBar>,
    last_line: Option<Instant>,
}

impl Progress {
    pub(crate) fn visible() -> Self {
        Self { visible: true, ..Self::hidden() }
    }

    pub(super) fn hidden() -> Self {
        Self { visible: false, task: "", done: 0, total: 0, bar: None, last_line: None }
    }

    pub(super) fn start(&mut self, task: &'static str, total: usize) {
        *self = Self { visible: self.visible, task, total, ..Self::hidden() };
        if self.visible && std::io::stderr().is_terminal() {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% ({eta} left)");
            let bar = ProgressBar::new(total as u64).with_finish(ProgressFinish::AndClear);
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            self.bar = Some(bar.with_style(style).with_message(task));
        }
    }

    pub(super) fn step(&mut self) {
        self.done += 1;
        if !self.done.is_multiple_of(STEPS_A_LOOK) {
            return;
        }
        if let Some(bar) = &self.bar {
            bar.set_position(self.done as u64);
        } else if self.visible
            && self.total >= LONG
            && self.last_line.is_none_or(|last| last.elapsed() >= BETWEEN_LINES)
        {
            self.last_line = Some(Instant::now());
            // Progress that cannot be shown is no reason to stop.
            let _ = writeln!(std::io::stderr(), "{}: {}%", self.task, self.done * 100 / self.total);
        }
    }
}
