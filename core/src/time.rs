//! The two clocks, time arithmetic that cannot overflow, and Go-style durations.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// A reading of a clock that never steps. It means nothing to another process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Monotonic(SignedDuration);

impl Monotonic {
    /// `span` later.
    #[must_use]
    pub fn after(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.try_into().unwrap_or(SignedDuration::MAX)))
    }

    /// `span` earlier.
    #[must_use]
    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.try_into().unwrap_or(SignedDuration::MAX)))
    }

    /// The time since `earlier`; zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0).try_into().unwrap_or_default()
    }
}

/// One instant on both clocks. Schedules follow the wall clock, and timers the monotonic one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Now {
    pub wall: Timestamp,
    pub monotonic: Monotonic,
}

impl Now {
    /// The instant at which the wall clock shows `wall`, so long after the process began.
    pub fn new(wall: Timestamp, since_start: Duration) -> Self {
        Self { wall, monotonic: Monotonic::default().after(since_start) }
    }

    /// `span` later on both clocks.
    #[must_use]
    pub fn after(self, span: Duration) -> Self {
        Self { wall: after(self.wall, span), monotonic: self.monotonic.after(span) }
    }

    /// When something happened that was stored, or stamped by another machine: now at the latest.
    pub fn past(self, stamp: Timestamp) -> Monotonic {
        self.monotonic.before(elapsed(stamp, self.wall))
    }

    /// What the wall clock shows at `at`, unless it steps.
    pub fn wall_at(self, at: Monotonic) -> Timestamp {
        before(after(self.wall, at.since(self.monotonic)), self.monotonic.since(at))
    }
}

/// The time in a simulation or a what-if, where the wall clock never steps.
impl From<Timestamp> for Now {
    fn from(wall: Timestamp) -> Self {
        Self { wall, monotonic: Monotonic(wall.as_duration()) }
    }
}

/// `span` after `at`, or the end of time.
pub fn after(at: Timestamp, span: Duration) -> Timestamp {
    at.checked_add(span).unwrap_or(Timestamp::MAX)
}

/// `span` before `at`, or the start of time.
pub fn before(at: Timestamp, span: Duration) -> Timestamp {
    at.checked_sub(span).unwrap_or(Timestamp::MIN)
}

/// The time from `since` to `now`; zero if the clock went backwards.
pub fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(now.duration_since(since)).unwrap_or_default()
}

/// Text that is not a duration of zero or more.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration; write it like 90s, 10m or 1h30m")]
pub struct DurationError(String);

/// Reads a Go-style duration such as `90s`, `1.5h` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let trimmed = text.trim();
    if trimmed == "0" {
        return Ok(Duration::ZERO);
    }
    trimmed
        .parse::<SignedDuration>()
        .ok()
        .and_then(|span| Duration::try_from(span).ok())
        .ok_or_else(|| DurationError(text.to_owned()))
}

/// Writes a duration to the second, as [`parse_duration`] reads it.
pub fn format_duration(span: Duration) -> String {
    let seconds = span.as_secs();
    if seconds == 0 {
        return "0s".to_owned();
    }
    [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')]
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_durations() {
        for (text, millis) in [
            ("0", 0),
            ("500ms", 500),
            ("90s", 90_000),
            ("10m0s", 600_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "-1s", "1d", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn writes_what_it_reads() {
        for text in ["0s", "45s", "2m", "1h30m", "26h5s"] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), text);
        }
    }

    #[test]
    fn a_stamp_from_the_future_counts_as_now() {
        let minute = Duration::from_secs(60);
        let now = Now::new(Timestamp::constant(1_800_000_000, 0), Duration::ZERO);
        assert_eq!(now.past(Timestamp::MAX), now.monotonic);
        let earlier = now.past(before(now.wall, minute));
        assert_eq!(now.monotonic.since(earlier), minute);
        assert_eq!(now.wall_at(earlier), before(now.wall, minute));
        assert_eq!(now.wall_at(now.monotonic.after(Duration::MAX)), Timestamp::MAX);
    }

    #[test]
    fn arithmetic_saturates() {
        let epoch = Timestamp::UNIX_EPOCH;
        assert_eq!(after(epoch, Duration::MAX), Timestamp::MAX);
        assert_eq!(before(epoch, Duration::MAX), Timestamp::MIN);
        assert_eq!(elapsed(Timestamp::MAX, epoch), Duration::ZERO);
    }
}
