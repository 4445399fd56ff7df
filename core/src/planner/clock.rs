//! The time of one plan, and the earliest deadline that it came across.

use std::time::Duration;

use jiff::Timestamp;

use crate::time::{Monotonic, Now, after, elapsed};

/// The times for which a watch has had no API server.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Gaps {
    /// When the present one began.
    since: Option<Monotonic>,
    /// The length of those that have ended.
    ended: Duration,
}

/// Every deadline is tested here, so none can be left out of the next wake-up.
pub(crate) struct Clock {
    pub(crate) now: Now,
    gaps: Gaps,
    sleep: Option<Duration>,
}

impl Clock {
    pub(crate) fn new(now: Now, stale: bool, gaps: &mut Gaps) -> Self {
        if stale {
            gaps.since.get_or_insert(now.monotonic);
        } else if let Some(since) = gaps.since.take() {
            gaps.ended = gaps.ended.saturating_add(now.monotonic.since(since));
        }
        Self { now, gaps: *gaps, sleep: None }
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.gaps.since.is_some()
    }

    /// When to plan again.
    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        self.sleep.map(|sleep| after(self.now.wall, sleep))
    }

    /// Whether a date on the wall clock has come. If not, the planner wakes then.
    pub(crate) fn date_reached(&mut self, at: Timestamp) -> bool {
        self.is_over(elapsed(self.now.wall, at))
    }

    /// Whether `at` has come. If not, the planner wakes then.
    pub(crate) fn reached(&mut self, at: Monotonic) -> bool {
        self.is_over(at.since(self.now.monotonic))
    }

    /// Whether the cluster was still being watched at `at`: a node cannot be judged unseen.
    pub(crate) fn witnessed(&mut self, at: Monotonic) -> bool {
        self.reached(at) && self.gaps.since.is_none_or(|since| at <= since)
    }

    /// The time on a clock that stands still in a gap, which so delays a timer by just its length.
    pub(crate) fn watched(&self) -> Watched {
        Watched(self.gaps.since.unwrap_or(self.now.monotonic).before(self.gaps.ended))
    }

    /// Whether the cluster has been watched for `span` since then.
    pub(crate) fn has_watched(&mut self, since: Watched, span: Duration) -> bool {
        !self.is_stale() && self.is_over(since.0.after(span).since(self.watched().0))
    }

    fn is_over(&mut self, left: Duration) -> bool {
        if !left.is_zero() && self.sleep.is_none_or(|sleep| left < sleep) {
            self.sleep = Some(left);
        }
        left.is_zero()
    }
}

/// A reading of [`Clock::watched`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Watched(Monotonic);
