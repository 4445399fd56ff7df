//! The latest times that something took, and the time to allow for it.

use std::collections::VecDeque;
use std::time::Duration;

/// The timings that are remembered.
const KEPT: usize = 15;
/// Fewer than this are filled up with a default, so that no single one decides.
const ENOUGH: usize = 3;
/// In seconds. A longer wait is a fault.
pub(super) const LONGEST: u32 = 3600;

/// In seconds, oldest first.
#[derive(Debug, Clone, Default)]
pub(super) struct Timings(VecDeque<u32>);

impl Timings {
    pub(super) fn record(&mut self, seconds: u32) {
        if seconds <= LONGEST {
            self.0.drain(..self.0.len().saturating_sub(KEPT - 1));
            self.0.push_back(seconds);
        }
    }

    /// The time within which two in three ended.
    pub(super) fn estimate(&self, default: Duration) -> Duration {
        let mut times = [default; KEPT];
        for (time, seconds) in times.iter_mut().zip(&self.0) {
            *time = Duration::from_secs((*seconds).into());
        }
        let count = self.0.len().max(ENOUGH);
        *times[..count].select_nth_unstable((count - 1) * 2 / 3).1
    }

    pub(super) fn seconds(&self) -> Vec<u32> {
        self.0.iter().copied().collect()
    }
}
