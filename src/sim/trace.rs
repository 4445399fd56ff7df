//! A demand trace, and its replicas at each step of the replay.

use jiff::Timestamp;

use super::input::BadTrace;

/// The seconds in one step.
pub(super) const STEP: u64 = 10;
pub(super) const MOST_DAYS: f64 = 400.0;
pub(crate) const MOST_REPLICAS: u32 = 10_000_000;

/// One row of a trace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Point {
    pub(super) line: u64,
    /// Since the epoch.
    pub(super) seconds: f64,
    pub(super) value: f64,
}

/// Two or more points, oldest first, within [`MOST_DAYS`].
#[derive(Debug, Clone)]
pub(crate) struct Trace {
    pub(super) name: Option<String>,
    pub(super) points: Vec<Point>,
}

/// A fleet's replicas every [`STEP`] seconds.
#[derive(Debug, Clone)]
pub(crate) struct Steps {
    pub(super) name: String,
    pub(super) start: Timestamp,
    pub(super) replicas: Vec<u32>,
}

impl Trace {
    /// Interpolates and rounds up, with the largest value scaled to `peak`.
    /// A series with no name of its own gets `name`.
    pub(crate) fn steps(self, name: &str, peak: Option<u32>) -> Result<Steps, BadTrace> {
        let largest = self.points.iter().max_by(|a, b| a.value.total_cmp(&b.value));
        let (Some(first), Some(last), Some(largest)) =
            (self.points.first(), self.points.last(), largest)
        else {
            return Err(BadTrace::Whole("the trace has no rows".to_owned()));
        };
        let scale = scale(largest, peak)?;
        let start = Timestamp::from_second(first.seconds as i64).map_err(|_| {
            BadTrace::At(
                first.line,
                "the time is outside the years -9999 to 9999; correct it".to_owned(),
            )
        })?;

        let count = ((last.seconds - first.seconds + 1e-4) / STEP as f64) as u64 + 1;
        let mut rest = &self.points[..];
        let replicas = (0..count).map(|step| {
            let at = first.seconds + (step * STEP) as f64;
            while let [_, next, _, ..] = rest
                && next.seconds <= at
            {
                rest = &rest[1..];
            }
            // A whole number that floats made a little larger is still that number.
            (scale(between(rest, at)) * (1.0 - 1e-12)).ceil() as u32
        });
        Ok(Steps {
            start,
            replicas: replicas.collect(),
            name: self.name.unwrap_or_else(|| name.to_owned()),
        })
    }
}

fn scale(largest: &Point, peak: Option<u32>) -> Result<impl Fn(f64) -> f64 + use<>, BadTrace> {
    if peak.is_none() && largest.value > f64::from(MOST_REPLICAS) {
        let cause =
            format!("the value is more than {MOST_REPLICAS} replicas; scale the trace with --peak");
        return Err(BadTrace::At(largest.line, cause));
    }
    let largest = largest.value;
    let peak = peak.filter(|_| largest > 0.0).map(f64::from);
    Ok(move |value: f64| peak.map_or(value, |peak| value / largest * peak))
}

/// The value at `at` on the line through the first two points.
fn between(points: &[Point], at: f64) -> f64 {
    let [from, to, ..] = points else { return 0.0 };
    let part = ((at - from.seconds) / (to.seconds - from.seconds)).min(1.0);
    if part == 1.0 { to.value } else { from.value + (to.value - from.value) * part }
}

impl Steps {
    pub(crate) fn is_under_a_day(&self) -> bool {
        self.replicas.len() as u64 * STEP < 23 * 3600
    }

    pub(super) fn peak(&self) -> u32 {
        self.replicas.iter().copied().max().unwrap_or(0)
    }

    pub(super) fn time(&self, step: usize) -> Timestamp {
        fleetnode_core::time::after(self.start, std::time::Duration::from_secs(step as u64 * STEP))
    }
}
