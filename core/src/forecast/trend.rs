//! How fast a fleet is moving, with its one-off jumps left out.
//!
//! The slopes are plain moving averages, and a rise is projected further than it is likely to go.
//! A fitted model has the smaller squared error and does worse: each of its twitches buys a node
//! that is paid for until it has been unneeded for minutes, while a late node makes pods wait.

use std::collections::VecDeque;
use std::time::Duration;

use super::TICK;

/// The spans of the two slopes, in boot times.
const FAST_SPAN: f64 = 2.0;
const SLOW_SPAN: f64 = 10.0;
/// The fast slope lags a ramp that is just starting, so it counts for more.
const FAST_GAIN: f64 = 1.5;
/// A fleet is flat once it has not changed for this many boot times.
const FLAT_AFTER: usize = 5;
/// A step is believed up to this many times the size of those before it.
const BELIEVED_GROWTH: f64 = 2.0;
/// The ticks over which earlier steps stop vouching for a new one.
const STEP_MEMORY: f64 = 60.0;
/// Steps within this many ticks may be parts of one jump, and do not vouch for each other.
const ONE_JUMP: usize = 6;
/// The least and the most ticks that slopes and errors are measured over.
const SPAN_TICKS: (usize, usize) = (3, 360);

/// How far ahead a fleet is forecast.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Horizon(pub(super) Duration);

impl Horizon {
    pub(super) fn seconds(self) -> i64 {
        i64::from(u32::try_from(self.0.as_secs()).unwrap_or(u32::MAX))
    }

    fn ticks(self) -> usize {
        ((self.seconds() + TICK - 1) / TICK).clamp(1, SPAN_TICKS.1 as i64) as usize
    }

    fn span(self) -> usize {
        self.ticks().max(SPAN_TICKS.0)
    }
}

/// The fleet at one tick.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sample {
    pub(super) replicas: u32,
    /// The growth that was projected for the boot time to come.
    pub(super) projected: f64,
    /// The part of the step to here that counts as trend.
    believed: f64,
    /// The part of that step that was not the first of its size.
    repeated: f64,
}

/// The size of recent steps in one direction. It takes three like steps to make a trend.
#[derive(Debug, Clone, Copy, Default)]
struct Steps {
    largest: f64,
    largest_repeated: f64,
}

impl Steps {
    /// Takes in a step, and one that is old enough to vouch for it.
    /// Returns how much of the step is repeated, and how much is believed.
    fn judge(&mut self, step: f64, older_repeated: f64) -> (f64, f64) {
        let fade = 1.0 - 1.0 / STEP_MEMORY;
        let repeated = step.clamp(0.0, BELIEVED_GROWTH * self.largest);
        self.largest = flush(self.largest * fade).max(step);
        self.largest_repeated = flush(self.largest_repeated * fade).max(older_repeated);
        (repeated, repeated.min(BELIEVED_GROWTH * self.largest_repeated))
    }
}

/// A fleet's recent past, without a gap.
#[derive(Debug, Clone)]
pub(super) struct Trend {
    /// Oldest first: one boot time's worth, and never empty.
    samples: VecDeque<Sample>,
    /// Replicas a tick.
    fast: f64,
    slow: f64,
    up: Steps,
    down: Steps,
    ticks_unchanged: usize,
}

impl Trend {
    pub(super) fn new(replicas: u32) -> Self {
        Self {
            samples: VecDeque::from([Sample { replicas, ..Sample::default() }]),
            fast: 0.0,
            slow: 0.0,
            up: Steps::default(),
            down: Steps::default(),
            ticks_unchanged: usize::MAX,
        }
    }

    /// Takes in the next tick. An `explained` step is no part of the trend.
    pub(super) fn push(&mut self, replicas: u32, explained: bool, horizon: Horizon) {
        let change = f64::from(replicas) - f64::from(self.replicas());
        self.ticks_unchanged =
            if change == 0.0 { self.ticks_unchanged.saturating_add(1) } else { 0 };

        let step = if explained { 0.0 } else { change };
        let delay = (horizon.ticks() / 2).clamp(1, ONE_JUMP);
        let older = self.ago(delay - 1).map_or(0.0, |sample| sample.repeated);
        let (up, down) = (self.up.judge(step, older), self.down.judge(-step, -older));
        let (repeated, believed) = (up.0 - down.0, up.1 - down.1);

        let span = horizon.span() as f64;
        self.fast = flush(self.fast + (believed - self.fast) / (FAST_SPAN * span));
        self.slow = flush(self.slow + (believed - self.slow) / (SLOW_SPAN * span));
        let projected = self.growth(horizon);
        self.samples.push_back(Sample { replicas, projected, believed, repeated });
        let extra = self.samples.len().saturating_sub(horizon.ticks().max(ONE_JUMP) + 1);
        self.samples.drain(..extra);
    }

    /// Takes all that has happened so far for no trend.
    pub(super) fn level_off(&mut self) {
        (self.fast, self.slow, self.up, self.down) = Default::default();
        for sample in &mut self.samples {
            *sample = Sample { replicas: sample.replicas, ..Sample::default() };
        }
    }

    /// The count at the latest tick.
    pub(super) fn replicas(&self) -> u32 {
        self.ago(0).map_or(0, |sample| sample.replicas)
    }

    pub(super) fn samples(&self) -> &VecDeque<Sample> {
        &self.samples
    }

    fn ago(&self, ticks: usize) -> Option<&Sample> {
        self.samples.iter().nth_back(ticks)
    }

    pub(super) fn is_flat(&self, horizon: Horizon) -> bool {
        self.ticks_unchanged >= FLAT_AFTER * horizon.span()
    }

    /// The replicas to allow for within one boot time.
    pub(super) fn growth(&self, horizon: Horizon) -> f64 {
        (FAST_GAIN * self.fast.max(0.0) + self.slow.max(0.0)) * horizon.ticks() as f64
    }

    /// The replicas that a lasting fall will free within one boot time.
    pub(super) fn decline(&self, horizon: Horizon) -> f64 {
        (-self.slow).max(0.0) * horizon.ticks() as f64
    }

    /// How far the last boot time's growth passed what was projected, and the fleet's size in it.
    pub(super) fn shortfall(&self, horizon: Horizon) -> Option<(f64, f64)> {
        let then = self.ago(horizon.ticks())?;
        let since = self.samples.iter().rev().take(horizon.ticks());
        let grown: f64 = since.map(|sample| sample.believed).sum();
        Some(((grown - then.projected).max(0.0), f64::from(then.replicas.max(self.replicas()))))
    }
}

/// Ends a decay before it reaches subnormal numbers, which are slow.
pub(super) fn flush(value: f64) -> f64 {
    if value.abs() < 1e-9 { 0.0 } else { value }
}
