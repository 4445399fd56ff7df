//! Finds jumps: rises that the trend and its margin did not see coming.

use std::collections::VecDeque;

use super::TICK;
use super::trend::Sample;

/// A jump passes the forecast by this share of the fleet, and by this many usual errors.
const LEAST_SHARE: f64 = 0.1;
const LEAST_ERRORS: f64 = 6.0;
/// A jump has ended when it has not risen for this many seconds, or has lasted that many.
const SETTLED: i64 = 90;
pub(super) const LONGEST: i64 = 600;

/// A rise in replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Jump {
    /// When it began, in seconds since the epoch.
    pub(super) at: i64,
    pub(super) from: u32,
    pub(super) to: u32,
}

impl Jump {
    pub(super) fn rise(self) -> u32 {
        self.to.saturating_sub(self.from)
    }
}

/// Follows one fleet from tick to tick.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Detector {
    open: Option<Jump>,
    /// The latest tick at which a jump rose, or a schedule acted.
    last_rise: Option<i64>,
}

impl Detector {
    pub(super) fn under_way(&self) -> Option<Jump> {
        self.open
    }

    pub(super) fn has_settled(&self, at: i64) -> bool {
        self.last_rise.is_none_or(|rise| at - rise > SETTLED)
    }

    /// Makes nothing up to `at` count as a jump.
    pub(super) fn overlook(&mut self, at: i64) {
        *self = Self { open: None, last_rise: Some(at) };
    }

    /// Looks at the samples up to the tick `at`. Returns a jump once it has ended.
    pub(super) fn step(&mut self, samples: &VecDeque<Sample>, error: f64, at: i64) -> Option<Jump> {
        let replicas = samples.back()?.replicas;
        let since_rise = self.last_rise.map_or(i64::MAX, |rise| at - rise);
        let settled = self.has_settled(at);
        match &mut self.open {
            Some(jump) if settled || at - jump.at > LONGEST => {
                return self.open.take();
            }
            Some(jump) if replicas > jump.to => jump.to = replicas,
            Some(_) => return None,
            None => self.open = Some(find(samples, since_rise / TICK, error, at)?),
        }
        self.last_rise = Some(at);
        None
    }
}

/// The jump, if any, within the last `ticks`.
fn find(samples: &VecDeque<Sample>, ticks: i64, error: f64, at: i64) -> Option<Jump> {
    let ticks = usize::try_from(ticks).unwrap_or(usize::MAX).min(samples.len().checked_sub(1)?);
    let (then, to) = (samples.iter().nth_back(ticks)?, samples.back()?.replicas);
    let size = f64::from(then.replicas);
    if f64::from(to) <= size * (1.0 + LEAST_SHARE + LEAST_ERRORS * error) + then.projected {
        return None;
    }
    let foot = then.replicas + (to - then.replicas) / 10;
    let risen = samples.iter().rev().take_while(|sample| sample.replicas > foot).count();
    Some(Jump { at: at - (risen as i64 - 1) * TICK, from: then.replicas, to })
}
