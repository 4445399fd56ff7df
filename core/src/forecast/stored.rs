//! The versioned, size-bounded JSON in which [`Learned`] outlives a process.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Learned;
use super::boot::Boots;
use super::fleet::Fleet;
use super::jump::Jump;
use super::recurring::{Period, Series, TIMES};
use super::rule::Rule;
use super::scores::Score;
use crate::cloud::GroupName;

/// The most that [`Learned::encode`] writes, which fits a ConfigMap also as base64.
pub const MAX_ENCODED_BYTES: usize = 700_000;

/// So many of a fleet's series are worth more than its scores. A restless fleet has many by chance.
const FEW_SERIES: usize = 8;

/// Raised only for a change that an older program would misread. New fields need a default.
const VERSION: u32 = 1;

/// Why stored learning cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unreadable {
    #[error("it has version {0}, and this fleetnode reads version {VERSION}")]
    Version(u32),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    groups: Vec<StoredGroup>,
    fleets: Vec<StoredFleet>,
}

#[derive(Serialize, Deserialize)]
struct StoredGroup {
    name: GroupName,
    seen: Seconds,
    boots: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
struct StoredFleet {
    name: String,
    seen: Seconds,
    /// The mean squares of shortfall and size.
    errors: (f32, f32),
    /// The most valuable first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    series: Vec<StoredSeries>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rules: Option<StoredRules>,
    /// The usual change in each half hour of the day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    daily: Vec<Option<i32>>,
    /// The seconds that its first pods took to start on new nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    startups: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredRules {
    best: Option<Rule>,
    experience: f32,
    /// A mean square.
    recent_error: f32,
    /// Wait, cost, margins and units.
    scores: BTreeMap<Rule, [f32; 4]>,
}

#[derive(Serialize, Deserialize)]
struct StoredSeries {
    /// The period in seconds.
    every: i64,
    due: Seconds,
    misses: u8,
    /// When, from and to.
    jumps: Vec<(Seconds, u32, u32)>,
}

/// Seconds since the epoch, checked on reading so that no sum of them overflows.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "i64")]
struct Seconds(i64);

impl Seconds {
    /// To the hour, so that a quiet cluster's text stays the same and need not be written again.
    fn coarse(seconds: i64) -> Self {
        Self(seconds - seconds % 3600)
    }
}

impl TryFrom<i64> for Seconds {
    type Error = jiff::Error;

    fn try_from(seconds: i64) -> Result<Self, jiff::Error> {
        Timestamp::from_second(seconds).map(|_| Self(seconds))
    }
}

impl Learned {
    /// Timings, margins, scores and patterns as JSON of at most [`MAX_ENCODED_BYTES`].
    ///
    /// Where they do not fit, the least certain jumps go first, then the smallest fleets' scores
    /// and daily patterns, then more jumps, then the smallest fleets.
    /// Trends are left out: they are out of date within minutes, and come back as fast.
    pub fn encode(&self) -> Vec<u8> {
        let groups = self.groups.iter().map(StoredGroup::new);
        let groups = groups.filter(|group| !group.boots.is_empty()).collect();
        let mut fleets: Vec<_> = self.fleets.iter().filter_map(StoredFleet::new).collect();
        fleets.sort_by(|a, b| b.worth().total_cmp(&a.worth()).then_with(|| a.name.cmp(&b.name)));
        let mut stored = Stored { version: VERSION, groups, fleets };
        loop {
            let json = serde_json::to_vec(&stored).unwrap_or_default();
            if json.len() <= MAX_ENCODED_BYTES {
                return json;
            }
            stored.shrink();
        }
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(json: &[u8]) -> Result<Self, Unreadable> {
        let Header { version } = serde_json::from_slice(json)?;
        if version != VERSION {
            return Err(Unreadable::Version(version));
        }
        let stored: Stored = serde_json::from_slice(json)?;
        let mut learned = Self::default();
        learned.groups.extend(stored.groups.into_iter().map(StoredGroup::read));
        learned.fleets.extend(stored.fleets.into_iter().map(StoredFleet::read));
        Ok(learned)
    }
}

impl Stored {
    fn shrink(&mut self) {
        let most_series = self.fleets.iter().map(|fleet| fleet.series.len()).max().unwrap_or(0);
        let scored = self.fleets.iter().rposition(StoredFleet::has_scores);
        if let Some(last) = scored.filter(|_| most_series <= FEW_SERIES) {
            self.fleets.iter_mut().skip(last * 2 / 3).for_each(StoredFleet::drop_scores);
        } else if most_series > 1 {
            self.fleets.iter_mut().for_each(|fleet| fleet.series.truncate(most_series * 2 / 3));
        } else if self.fleets.len() > self.groups.len() {
            self.fleets.truncate(self.fleets.len() * 3 / 4);
        } else {
            self.groups.truncate(self.groups.len() * 3 / 4);
        }
    }
}

impl StoredGroup {
    fn new((name, boots): (&GroupName, &Boots)) -> Self {
        Self {
            name: name.clone(),
            seen: Seconds::coarse(boots.seen),
            boots: boots.timings.seconds(),
        }
    }

    fn read(self) -> (GroupName, Boots) {
        let mut boots = Boots::default();
        boots.seen = self.seen.0;
        self.boots.into_iter().for_each(|seconds| boots.record(seconds));
        (self.name, boots)
    }
}

impl StoredFleet {
    /// `None` for a fleet of which nothing has been learned.
    fn new((name, fleet): (&String, &Fleet)) -> Option<Self> {
        let mut series: Vec<&Series> = fleet.recurring.series.iter().collect();
        series.sort_by_key(|series| Reverse(series.worth()));
        let daily = fleet.daily.changes.map(|change| change.map(|it| it.round() as i32));
        let has_pattern = daily.iter().flatten().any(|change| *change != 0);
        let startups = fleet.startups.timings.seconds();
        (fleet.errors.shortfall > 0.0 || !series.is_empty() || !startups.is_empty()).then(|| Self {
            name: name.clone(),
            seen: Seconds::coarse(fleet.seen),
            errors: (fleet.errors.shortfall as f32, fleet.errors.size as f32),
            series: series.into_iter().map(StoredSeries::new).collect(),
            rules: (fleet.scores.experience > 0.0).then(|| StoredRules::new(fleet)),
            daily: if has_pattern { daily.into() } else { Vec::new() },
            startups,
        })
    }

    fn has_scores(&self) -> bool {
        self.rules.is_some() || !self.daily.is_empty()
    }

    fn drop_scores(&mut self) {
        (self.rules, self.daily) = (None, Vec::new());
    }

    /// A margin is learned again in minutes, and a recurring jump in days.
    fn worth(&self) -> f32 {
        let recurs = self.series.iter().any(|series| series.jumps.len() >= TIMES);
        if recurs { f32::MAX } else { self.errors.1 }
    }

    fn read(self) -> (String, Fleet) {
        let mut fleet = Fleet::new(self.seen.0);
        (fleet.errors.shortfall, fleet.errors.size) =
            (amount(self.errors.0), amount(self.errors.1));
        match self.rules {
            Some(rules) => rules.read(&mut fleet),
            // One whose margin was learned is no new fleet.
            None => fleet.scores.best = (fleet.errors.shortfall > 0.0).then_some(Rule::Trend),
        }
        self.startups.into_iter().for_each(|seconds| fleet.startups.timings.record(seconds));
        for (usual, stored) in fleet.daily.changes.iter_mut().zip(self.daily) {
            *usual = stored.map(|change| change as f32);
        }
        for series in self.series.into_iter().filter_map(StoredSeries::read) {
            fleet.recurring.add(series);
        }
        (self.name, fleet)
    }
}

impl StoredRules {
    fn new(Fleet { scores, errors, .. }: &Fleet) -> Self {
        let sums = |it: Score| [it.wait, it.cost, it.margins, it.units].map(|sum| sum as f32);
        Self {
            best: scores.best,
            experience: scores.experience as f32,
            recent_error: errors.recent as f32,
            scores: Rule::ALL.into_iter().zip(scores.rules.map(sums)).collect(),
        }
    }

    fn read(self, fleet: &mut Fleet) {
        fleet.scores.best = self.best;
        fleet.scores.experience = amount(self.experience).min(1.0);
        fleet.errors.recent = amount(self.recent_error);
        for (rule, sums) in self.scores {
            let [wait, cost, margins, units] = sums.map(amount);
            fleet.scores.rules[rule as usize] = Score { wait, cost, margins, units };
        }
    }
}

/// A stored sum, which is neither negative nor infinite.
fn amount(stored: f32) -> f64 {
    f64::from(stored.clamp(0.0, f32::MAX))
}

impl StoredSeries {
    fn new(series: &Series) -> Self {
        Self {
            every: series.period.seconds(),
            due: Seconds(series.due),
            misses: series.misses,
            jumps: series.jumps.iter().map(|jump| (Seconds(jump.at), jump.from, jump.to)).collect(),
        }
    }

    fn read(self) -> Option<Series> {
        let jumps = self.jumps.into_iter().take(TIMES);
        Some(Series {
            period: Period::SHORTEST_FIRST
                .into_iter()
                .find(|period| period.seconds() == self.every)?,
            due: self.due.0,
            jumps: jumps.map(|(at, from, to)| Jump { at: at.0, from, to }).collect(),
            misses: self.misses,
        })
    }
}
