//! Jumps that come at the same time of the hour, day or week.

use std::cmp::Reverse;

use super::jump::{self, Jump};

/// A jump is expected once it has come this many times running.
pub(super) const TIMES: usize = 3;
/// It is no longer expected after this many misses, and is forgotten at the next. So a jump on
/// weekdays is expected again on Tuesday, and its Mondays become a weekly jump.
const MISSES: u8 = 2;
/// Seconds early that nodes are ready, for an autoscaler's own sync period.
const EARLY: i64 = 30;
/// Seconds that they are kept for a jump that is late.
const LATE: i64 = 120;
/// Jumps that differ by more than this factor are not the same jump.
const ALIKE: u32 = 4;
/// What is left of [`Recurring::came`] after each expected jump.
const CAME_KEPT: f64 = 0.9;
/// The most series that a fleet keeps for each period.
const MOST_SERIES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Period {
    Hour,
    Day,
    Week,
}

impl Period {
    pub(super) const SHORTEST_FIRST: [Self; 3] = [Self::Hour, Self::Day, Self::Week];

    pub(super) fn seconds(self) -> i64 {
        match self {
            Self::Hour => 3600,
            Self::Day => 24 * 3600,
            Self::Week => 7 * 24 * 3600,
        }
    }

    /// How many seconds off a jump may be and still come at the same time.
    fn tolerance(self) -> i64 {
        if self == Self::Hour { 120 } else { 300 }
    }

    /// For how many seconds its last jump is believed while nobody watches.
    fn lifetime(self) -> i64 {
        let days = match self {
            Self::Hour => 2,
            Self::Day => 14,
            Self::Week => 42,
        };
        days * Self::Day.seconds()
    }

    pub(super) fn basis(self) -> &'static str {
        match self {
            Self::Hour => "a jump that recurs hourly",
            Self::Day => "a jump that recurs daily",
            Self::Week => "a jump that recurs weekly",
        }
    }
}

/// Jumps one period apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Series {
    pub(super) period: Period,
    /// When the next should come, in seconds since the epoch.
    pub(super) due: i64,
    /// The latest [`TIMES`] at most, oldest first.
    pub(super) jumps: Vec<Jump>,
    pub(super) misses: u8,
}

impl Series {
    fn is_expected(&self) -> bool {
        self.jumps.len() >= TIMES && self.misses < MISSES
    }

    /// How much would be lost by forgetting it.
    pub(super) fn worth(&self) -> (usize, u32) {
        (self.jumps.len(), self.rise())
    }

    fn rise(&self) -> u32 {
        self.jumps.last().map_or(0, |jump| jump.rise())
    }

    fn is_due_at(&self, at: i64) -> bool {
        (at - self.due).abs() <= self.period.tolerance()
    }

    fn continues_with(&self, jump: Jump) -> bool {
        let (small, large) = (self.rise().min(jump.rise()), self.rise().max(jump.rise()));
        self.is_due_at(jump.at) && large <= small.saturating_mul(ALIKE)
    }

    /// From when to when nodes are wanted. A jump whose time wanders gets more leeway.
    fn window(&self, lead: i64) -> (i64, i64) {
        let period = self.period.seconds();
        let offset =
            |jump: &Jump| (jump.at - self.due + period / 2).rem_euclid(period) - period / 2;
        let earliest = self.jumps.iter().map(offset).min().unwrap_or(0);
        let latest = self.jumps.iter().map(offset).max().unwrap_or(0);
        (self.due + earliest - (latest - earliest) - EARLY - lead, self.due + latest + LATE)
    }

    /// Where the next will end: at the same count or by the same rise, whichever has held steadier.
    fn target(&self, from: u32) -> u32 {
        let (to, to_spread) = usual_most(self.jumps.iter().map(|jump| jump.to));
        let (rise, rise_spread) = usual_most(self.jumps.iter().map(|jump| jump.rise()));
        if to_spread <= rise_spread { to } else { from.saturating_add(rise) }
    }

    /// When it is certain that the jump did not come: one that did would have ended by then.
    fn deadline(&self) -> i64 {
        self.due + self.period.tolerance() + 2 * jump::LONGEST
    }
}

/// The largest of a few counts, unless it is far out, and their spread.
fn usual_most(counts: impl Iterator<Item = u32>) -> (u32, u32) {
    let mut counts: Vec<u32> = counts.collect();
    counts.sort_unstable();
    match counts[..] {
        [least, .., next, most] => (most.min(next.saturating_add(next / 4)), most - least),
        _ => (0, 0),
    }
}

/// One fleet's series.
#[derive(Debug, Clone, Default)]
pub(super) struct Recurring {
    pub(super) series: Vec<Series>,
    /// The replicas of the expected jumps that came, less those that did not, as a fading sum.
    /// In a fleet that jumps all the time, three jumps fall in line by chance, and a fourth seldom.
    came: f64,
}

impl Recurring {
    /// Takes in a jump that has ended.
    pub(super) fn record(&mut self, jump: Jump) {
        for period in Period::SHORTEST_FIRST {
            let due = jump.at + period.seconds();
            let same = (self.series.iter_mut())
                .filter(|series| series.period == period && series.continues_with(jump))
                .min_by_key(|series| (series.due - jump.at).abs());
            let Some(series) = same else {
                self.add(Series { period, due, jumps: vec![jump], misses: 0 });
                continue;
            };
            let expected = series.is_expected();
            series.jumps.drain(..series.jumps.len().saturating_sub(TIMES - 1));
            series.jumps.push(jump);
            (series.due, series.misses) = (due, 0);
            // Otherwise an hourly jump would live on as 24 daily ones after it had stopped.
            if expected {
                self.came = self.came * CAME_KEPT + f64::from(jump.rise());
                return;
            }
        }
    }

    pub(super) fn add(&mut self, series: Series) {
        let period = series.period;
        self.series.push(series);
        let peers = self.series.iter().enumerate().filter(|(_, series)| series.period == period);
        if peers.clone().count() > MOST_SERIES
            && let Some((least, _)) =
                peers.min_by_key(|(at, series)| (series.worth(), Reverse(*at)))
        {
            self.series.remove(least);
        }
    }

    /// Counts the jumps that did not come.
    pub(super) fn expire(&mut self, now: i64) {
        self.series.retain_mut(|series| {
            if now <= series.deadline() {
                return true;
            }
            if series.is_expected() {
                self.came = self.came * CAME_KEPT - f64::from(series.rise());
            }
            series.due += series.period.seconds();
            series.misses = series.misses.saturating_add(1);
            series.jumps.len() >= TIMES && series.misses <= MISSES
        });
    }

    /// Passes over the jumps that were due while nobody watched, and forgets those too old to go by.
    pub(super) fn skip_to(&mut self, now: i64) {
        self.series.retain_mut(|series| {
            let period = series.period.seconds();
            // It is more than a period off only if the clock has gone back.
            if series.due < now || series.due > now + period + series.period.tolerance() {
                series.due = now + 1 + (series.due - now - 1).rem_euclid(period);
            }
            series
                .jumps
                .last()
                .is_some_and(|last| (now - last.at).abs() <= series.period.lifetime())
        });
    }

    /// Whether a jump began when one was expected.
    pub(super) fn expects(&self, jump: Jump) -> bool {
        self.series.iter().any(|series| series.is_expected() && series.is_due_at(jump.at))
    }

    /// The most replicas that a jump is expected to bring within `lead` seconds.
    pub(super) fn coming(
        &self,
        replicas: u32,
        under_way: Option<Jump>,
        lead: i64,
        now: i64,
    ) -> Option<(u32, Period)> {
        let wanted = |series: &Series| {
            let (start, end) = series.window(lead);
            let from = match under_way.filter(|jump| series.is_due_at(jump.at)) {
                Some(jump) => jump.from,
                None => (start..end).contains(&now).then_some(replicas)?,
            };
            Some((series.target(from), series.period))
        };
        let is_trusted =
            |series: &Series| self.came + f64::from(MISSES) * f64::from(series.rise()) >= 0.0;
        let expected = self.series.iter().filter(|it| it.is_expected() && is_trusted(it));
        expected.filter_map(wanted).max_by_key(|(replicas, _)| *replicas)
    }

    /// The next time that nodes start or stop being wanted.
    pub(super) fn next_change(&self, lead: i64, now: i64) -> Option<i64> {
        let expected = self.series.iter().filter(|series| series.is_expected());
        expected
            .flat_map(|series| <[i64; 2]>::from(series.window(lead)))
            .filter(|at| *at > now)
            .min()
    }
}
