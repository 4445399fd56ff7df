//! The simple rules by which a fleet can be forecast.

use serde::{Deserialize, Serialize};

/// What the rules go by, in replicas. Changes are those of one lead time.
#[derive(Debug, Clone, Copy)]
pub(super) struct Signals {
    pub(super) replicas: f64,
    /// The mean count of the last ten minutes.
    pub(super) average: f64,
    /// The change to allow for if a rise may steepen.
    pub(super) trend: f64,
    /// The change at the slope of the last two lead times.
    pub(super) steady: f64,
    /// The change at the slope of the last quarter of a lead time.
    pub(super) latest: f64,
    /// The change that is usual at this time of day.
    pub(super) daily: f64,
    /// By how much the fleet has lately outrun `latest`.
    pub(super) error: f64,
}

/// A way to forecast: an estimate, and a margin on top of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Rule {
    Trend,
    Headroom,
    Spare,
    Average,
    Steady,
    Latest,
    LatestHeadroom,
    HalfLatest,
    Daily,
}

impl Rule {
    /// In the order of their numbers. Of two that score alike, the earlier is followed.
    pub(super) const ALL: [Self; 9] = [
        Self::Trend,
        Self::Headroom,
        Self::Spare,
        Self::Average,
        Self::Steady,
        Self::Latest,
        Self::LatestHeadroom,
        Self::HalfLatest,
        Self::Daily,
    ];

    /// Its estimate, and the unit of which its margin is a multiple.
    pub(super) fn estimate(self, signals: &Signals) -> (f64, f64) {
        let &Signals { replicas, average, trend, steady, latest, daily, error } = signals;
        match self {
            Self::Trend => (replicas + trend, replicas),
            Self::Headroom => (replicas, replicas),
            Self::Spare => (replicas, 1.0),
            Self::Average => (average, error),
            Self::Steady => (replicas + steady.max(0.0), replicas),
            Self::Latest => (replicas + latest.max(0.0), error),
            Self::LatestHeadroom => (replicas + latest.max(0.0), replicas),
            Self::HalfLatest => (replicas + latest / 2.0, error),
            Self::Daily => (replicas + latest.max(daily).max(0.0), error),
        }
    }

    /// Its name in a reason.
    pub(super) fn basis(self) -> &'static str {
        match self {
            Self::Trend => "its trend and margin",
            Self::Headroom => "fixed headroom",
            Self::Spare => "a fixed number of spare replicas",
            Self::Average => "its ten-minute average and recent error",
            Self::Steady => "its steady trend and headroom",
            Self::Latest => "its latest trend and recent error",
            Self::LatestHeadroom => "its latest trend and headroom",
            Self::HalfLatest => "half its latest trend and its recent error",
            Self::Daily => "its daily pattern and recent error",
        }
    }
}
