//! Time arithmetic that cannot overflow, and Go-style durations.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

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
    fn arithmetic_saturates() {
        let epoch = Timestamp::UNIX_EPOCH;
        assert_eq!(after(epoch, Duration::MAX), Timestamp::MAX);
        assert_eq!(before(epoch, Duration::MAX), Timestamp::MIN);
        assert_eq!(elapsed(Timestamp::MAX, epoch), Duration::ZERO);
    }
}
