//! How fast a fleet is moving, with its one-off jumps left out.
//!
//! The slopes are plain moving averages, and a rise is projected further than it is likely to go.
//! A fitted model has the smaller squared error and does worse: each of its twitches buys a node
//! that is paid for until it has been unneeded for minutes, while a late node makes pods wait.

use std::collections::VecDeque;
use std::time::Duration;

use super::TICK;
use super::rule::Signals;

/// The spans of the slopes, in lead times.
const LATEST_SPAN: f64 = 0.25;
const FAST_SPAN: f64 = 2.0;
const SLOW_SPAN: f64 = 10.0;
/// The fast slope lags a ramp that is just starting, so it counts for more.
const FAST_GAIN: f64 = 1.5;
/// The ticks over which the count is averaged.
const AVERAGE_SPAN: f64 = 60.0;
/// A rise's mean slope is that of this many lead times at most, and is projected with this gain.
const RISE_SPAN: f64 = 4.0;
const RISE_GAIN: f64 = 1.4;
/// A rise is not projected beyond this many times that of the last lead time.
const RISE_LIMIT: f64 = 2.5;
/// A fleet is flat once it has not changed for this many lead times.
const FLAT_AFTER: usize = 5;
/// A step is believed up to this many times the size of those before it.
const BELIEVED_GROWTH: f64 = 2.0;
/// The ticks over which earlier steps stop vouching for a new one.
const STEP_MEMORY: f64 = 60.0;
/// Steps within this many ticks may be parts of one jump, and do not vouch for each other.
const ONE_JUMP: usize = 6;
/// The least and the most ticks that slopes and errors are measured over.
const SPAN_TICKS: (usize, usize) = (3, 360);

/// How far ahead a fleet is forecast: its lead time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Horizon(pub(super) Duration);

impl Horizon {
    pub(super) fn seconds(self) -> i64 {
        i64::from(u32::try_from(self.0.as_secs()).unwrap_or(u32::MAX))
    }

    pub(super) fn ticks(self) -> usize {
        ((self.seconds() + TICK - 1) / TICK).clamp(1, SPAN_TICKS.1 as i64) as usize
    }

    pub(super) fn span(self) -> usize {
        self.ticks().max(SPAN_TICKS.0)
    }
}

/// The fleet at one tick.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sample {
    pub(super) replicas: u32,
    /// The growth that was projected for the lead time to come, and that at the latest slope.
    pub(super) projected: f64,
    projected_latest: f64,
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

/// How a fleet has done in the last lead time, in replicas.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shortfall {
    /// How far its growth passed what was projected.
    pub(super) of_trend: f64,
    /// How far its count passed what the latest slope pointed to.
    pub(super) of_latest: f64,
    pub(super) size: f64,
}

/// The rise that is under way, as fading sums from its start.
#[derive(Debug, Clone, Copy, Default)]
struct Rise {
    replicas: f64,
    ticks: f64,
}

/// A fleet's recent past, without a gap.
#[derive(Debug, Clone)]
pub(super) struct Trend {
    /// Oldest first: one lead time's worth, and never empty.
    samples: VecDeque<Sample>,
    /// Replicas a tick.
    latest: f64,
    fast: f64,
    slow: f64,
    rise: Rise,
    average: f64,
    up: Steps,
    down: Steps,
    ticks_unchanged: usize,
}

impl Trend {
    pub(super) fn new(replicas: u32) -> Self {
        Self {
            samples: VecDeque::from([Sample { replicas, ..Sample::default() }]),
            latest: 0.0,
            fast: 0.0,
            slow: 0.0,
            rise: Rise::default(),
            average: f64::from(replicas),
            up: Steps::default(),
            down: Steps::default(),
            ticks_unchanged: usize::MAX,
        }
    }

    /// Takes in the next tick. An `explained` step is no part of the trend.
    /// Returns the part of the step that is.
    pub(super) fn push(&mut self, replicas: u32, explained: bool, horizon: Horizon) -> f64 {
        let change = f64::from(replicas) - f64::from(self.replicas());
        self.ticks_unchanged =
            if change == 0.0 { self.ticks_unchanged.saturating_add(1) } else { 0 };

        let step = if explained { 0.0 } else { change };
        let delay = (horizon.ticks() / 2).clamp(1, ONE_JUMP);
        let older = self.ago(delay - 1).map_or(0.0, |sample| sample.repeated);
        let (up, down) = (self.up.judge(step, older), self.down.judge(-step, -older));
        let (repeated, believed) = (up.0 - down.0, up.1 - down.1);

        let span = horizon.span() as f64;
        self.latest = flush(self.latest + (believed - self.latest) / (LATEST_SPAN * span).max(2.0));
        self.fast = flush(self.fast + (believed - self.fast) / (FAST_SPAN * span));
        self.slow = flush(self.slow + (believed - self.slow) / (SLOW_SPAN * span));
        self.average = flush(self.average + (f64::from(replicas) - self.average) / AVERAGE_SPAN);
        let Rise { replicas: risen, ticks } =
            if self.moved(horizon.span()) > 0.0 { self.rise } else { Rise::default() };
        let kept = 1.0 - 1.0 / (RISE_SPAN * span);
        self.rise = Rise { replicas: risen * kept + believed, ticks: ticks * kept + 1.0 };

        let projected = self.growth(horizon);
        let projected_latest = self.latest.max(0.0) * horizon.ticks() as f64;
        self.samples.push_back(Sample {
            replicas,
            projected,
            projected_latest,
            believed,
            repeated,
        });
        let extra = self.samples.len().saturating_sub(horizon.ticks().max(ONE_JUMP) + 1);
        self.samples.drain(..extra);
        believed
    }

    /// Takes all that has happened so far for no trend.
    pub(super) fn level_off(&mut self) {
        (self.latest, self.fast, self.slow, self.rise, self.up, self.down) = Default::default();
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

    /// The replicas to allow for within one lead time.
    pub(super) fn growth(&self, horizon: Horizon) -> f64 {
        (FAST_GAIN * self.fast.max(0.0) + self.slow.max(0.0)) * horizon.ticks() as f64
    }

    /// What the rules go by. `daily` is a slope, and `replicas` may be newer than the latest tick.
    pub(super) fn signals(
        &self,
        replicas: u32,
        daily: f64,
        error: f64,
        horizon: Horizon,
    ) -> Signals {
        let ticks = horizon.ticks() as f64;
        Signals {
            replicas: f64::from(replicas),
            average: self.average,
            // The nodes that a lasting fall frees are still there.
            trend: self.growth(horizon) + self.slow.min(0.0) * ticks,
            steady: self.fast * ticks,
            latest: self.latest * ticks,
            daily: daily * ticks,
            error,
        }
    }

    /// The change within one lead time, going by nothing but the rise that is under way.
    ///
    /// A fleet that waits for nodes grows in bursts as they join. Those only make up for the time
    /// before, so the mean slope since the rise began is not misled by them.
    pub(super) fn rise_ahead(&self, horizon: Horizon) -> f64 {
        let mean = self.rise.replicas / self.rise.ticks.max(1.0);
        let last = self.moved(horizon.span()) / horizon.span() as f64;
        (RISE_GAIN * mean).min(RISE_LIMIT * last) * horizon.ticks() as f64
    }

    /// `None` until a whole lead time has been watched.
    pub(super) fn shortfall(&self, horizon: Horizon) -> Option<Shortfall> {
        let then = self.ago(horizon.ticks())?;
        let (before, now) = (f64::from(then.replicas), f64::from(self.replicas()));
        Some(Shortfall {
            of_trend: (self.moved(horizon.ticks()) - then.projected).max(0.0),
            of_latest: (now - before - then.projected_latest).max(0.0),
            size: before.max(now),
        })
    }

    /// The change in the last `ticks` that counts as trend.
    fn moved(&self, ticks: usize) -> f64 {
        self.samples.iter().rev().take(ticks).map(|sample| sample.believed).sum()
    }
}

/// Ends a decay before it reaches subnormal numbers, which are slow.
pub(super) fn flush(value: f64) -> f64 {
    if value.abs() < 1e-9 { 0.0 } else { value }
}
