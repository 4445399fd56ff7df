//! Progress of a long replay, on standard error: a bar on a terminal, and else a line now and then.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A replay of fewer steps, about a month, ends before anyone wonders.
const LONG: usize = 250_000;
const STEPS_A_LOOK: usize = 4096;
const BETWEEN_LINES: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Progress {
    visible: bool,
    task: String,
    /// What one step adds to `done`.
    cost: usize,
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
        Self::default()
    }

    pub(super) fn start(&mut self, task: &str, total: usize) {
        self.start_slow(task.to_owned(), total, 1);
    }

    /// Starts a task in which each step takes as long as `cost` steps without sessions.
    pub(super) fn start_slow(&mut self, task: String, steps: usize, cost: usize) {
        let total = steps * cost;
        *self = Self { visible: self.visible, task: task.clone(), cost, total, ..Self::hidden() };
        if self.visible && std::io::stderr().is_terminal() {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% ({eta} left)");
            let bar = ProgressBar::new(total as u64).with_finish(ProgressFinish::AndClear);
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            self.bar = Some(bar.with_style(style).with_message(task));
        }
    }

    pub(super) fn step(&mut self) {
        self.done += self.cost;
        if self.done % STEPS_A_LOOK >= self.cost {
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
