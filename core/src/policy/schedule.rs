//! When a Schedule policy is active.

use std::time::Duration;

use jiff::Timestamp;

use super::cron::Cron;
use crate::time::{after, before};

/// How long before its cron time Agones opens a window.
pub(super) const EARLY: Duration = Duration::from_secs(90);

/// Turns "strictly after" into "at or after".
const INSTANT: Duration = Duration::from_nanos(1);

/// A checked `between` and `activePeriod`. The default is always active.
#[derive(Debug, Clone, Default)]
pub(super) struct Schedule {
    pub(super) start: Option<Timestamp>,
    pub(super) end: Option<Timestamp>,
    pub(super) period: Period,
}

/// When a schedule is active between its start and end.
#[derive(Debug, Clone, Default)]
pub(super) enum Period {
    #[default]
    Always,
    Never,
    Recurring(Cron, Duration),
}

/// Whether something is active, and the first instant at which that may have changed.
#[derive(Debug, Clone, Copy)]
pub(super) struct Phase {
    pub(super) active: bool,
    pub(super) until: Option<Timestamp>,
}

impl Phase {
    const OVER: Self = Self { active: false, until: None };
}

impl Schedule {
    pub(super) fn phase(&self, now: Timestamp) -> Phase {
        let closes = self.end.map(|end| after(end, INSTANT));
        if closes.is_some_and(|closes| now >= closes) {
            return Phase::OVER;
        }
        if let Some(start) = self.start.filter(|start| now < *start) {
            return Phase { active: false, until: Some(start) };
        }
        let phase = self.period.phase(now);
        let until = [phase.until, closes].into_iter().flatten().min();
        Phase { until: until.filter(|until| *until > now), ..phase }
    }
}

impl Period {
    fn phase(&self, now: Timestamp) -> Phase {
        let (cron, duration) = match self {
            Self::Always => return Phase { active: true, until: None },
            Self::Never => return Phase::OVER,
            Self::Recurring(cron, duration) => (cron, *duration),
        };
        let Some(firing) = cron.next(before(now, duration)) else {
            return Phase::OVER;
        };
        let opens = after(before(firing, EARLY), INSTANT);
        let active = now >= opens;
        Phase { active, until: Some(if active { after(firing, duration) } else { opens }) }
    }
}
