//! The versioned, size-bounded JSON in which [`Learned`] outlives a process.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Learned;
use super::boot::Boots;
use super::fleet::Fleet;
use super::jump::Jump;
use super::margin::Errors;
use super::recurring::{Period, Series, TIMES};
use crate::cloud::GroupName;

/// The most that [`Learned::encode`] writes, which fits a ConfigMap also as base64.
pub const MAX_ENCODED_BYTES: usize = 700_000;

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
    /// Boot times, margins and recurring jumps as JSON of at most [`MAX_ENCODED_BYTES`].
    ///
    /// Where they do not fit, the least certain jumps go first, then the smallest fleets.
    /// Trends are left out: they are out of date within minutes, and come back as fast.
    pub fn encode(&self) -> Vec<u8> {
        let groups = self.groups.iter().filter(|(_, boots)| !boots.seconds.is_empty());
        let mut fleets: Vec<_> = self.fleets.iter().filter_map(StoredFleet::new).collect();
        fleets.sort_by(|a, b| b.worth().total_cmp(&a.worth()).then_with(|| a.name.cmp(&b.name)));
        let mut stored =
            Stored { version: VERSION, groups: groups.map(StoredGroup::new).collect(), fleets };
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
        if most_series > 1 {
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
            boots: boots.seconds.clone().into(),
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
        let mut series: Vec<&Series> = fleet.recurring.0.iter().collect();
        series.sort_by_key(|series| Reverse(series.worth()));
        (fleet.errors.shortfall > 0.0 || !series.is_empty()).then(|| Self {
            name: name.clone(),
            seen: Seconds::coarse(fleet.seen),
            errors: (fleet.errors.shortfall as f32, fleet.errors.size as f32),
            series: series.into_iter().map(StoredSeries::new).collect(),
        })
    }

    /// A margin is learned again in minutes, and a recurring jump in days.
    fn worth(&self) -> f32 {
        let recurs = self.series.iter().any(|series| series.jumps.len() >= TIMES);
        if recurs { f32::MAX } else { self.errors.1 }
    }

    fn read(self) -> (String, Fleet) {
        let square = |mean: f32| f64::from(mean.clamp(0.0, f32::MAX));
        let mut fleet = Fleet::new(self.seen.0);
        fleet.errors = Errors { shortfall: square(self.errors.0), size: square(self.errors.1) };
        for series in self.series.into_iter().filter_map(StoredSeries::read) {
            fleet.recurring.add(series);
        }
        (self.name, fleet)
    }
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
