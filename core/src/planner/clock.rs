//! The time of one plan, and the earliest deadline that it came across.

use jiff::Timestamp;

/// Every deadline is tested here, so none can be left out of the next wake-up.
pub(super) struct Clock {
    pub(super) now: Timestamp,
    /// When the cluster was last known to be as the snapshot says.
    observed: Timestamp,
    pub(super) wake_at: Option<Timestamp>,
}

impl Clock {
    pub(super) fn new(now: Timestamp, stale_since: Option<Timestamp>) -> Self {
        Self { now, observed: stale_since.unwrap_or(now), wake_at: None }
    }

    /// Whether `at` has come. If not, the planner wakes then.
    pub(super) fn reached(&mut self, at: Timestamp) -> bool {
        if at > self.now && self.wake_at.is_none_or(|wake| at < wake) {
            self.wake_at = Some(at);
        }
        at <= self.now
    }

    /// Whether the cluster was still being watched at `at`: a node cannot be judged unseen.
    pub(super) fn witnessed(&mut self, at: Timestamp) -> bool {
        self.reached(at) && at <= self.observed
    }
}
