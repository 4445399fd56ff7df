//! How far a fleet has lately outrun its trend, and the margin that each level makes of that.

use super::Level;
use super::trend::{Shortfall, flush};

/// The ticks of movement over which an error fades: a day.
const MEMORY: f64 = 8640.0;
/// The same for the recent error, and the part of it that is the day's all the same.
const RECENT_MEMORY: f64 = 180.0;
const RECENT_FROM_DAY: f64 = 0.3;
/// The least recent error, in replicas, so that a multiple of it can still be a margin.
const LEAST_RECENT: f64 = 0.01;
/// One error counts for at most this many usual ones, and this share of the fleet besides.
const OUTLIER: f64 = 8.0;
const NEVER_AN_OUTLIER: f64 = 0.01;

/// Fading means of squares. Their ratio weighs busy hours most, where a miss costs the most.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Errors {
    pub(super) shortfall: f64,
    pub(super) size: f64,
    /// The shortfall of the latest slope, in about the last half hour.
    pub(super) recent: f64,
}

impl Errors {
    pub(super) fn record(&mut self, Shortfall { of_trend, of_latest, size }: Shortfall) {
        let most = (OUTLIER * self.share() + NEVER_AN_OUTLIER) * size;
        let (shortfall, recent) = (of_trend.min(most), of_latest.min(most));
        self.recent = flush(self.recent + (recent * recent - self.recent) / RECENT_MEMORY);
        self.shortfall = flush(self.shortfall + (shortfall * shortfall - self.shortfall) / MEMORY);
        self.size = flush(self.size + (size * size - self.size) / MEMORY);
    }

    /// The root mean square of the shortfalls over that of the fleet's size.
    pub(super) fn share(&self) -> f64 {
        if self.size > 0.0 { (self.shortfall / self.size).sqrt().min(1.0) } else { 0.0 }
    }

    /// The recent error, in replicas.
    pub(super) fn recent_replicas(&self) -> f64 {
        (self.recent + (self.shortfall - self.recent) * RECENT_FROM_DAY).sqrt() + LEAST_RECENT
    }

    /// The share of spare replicas. Its cap keeps the price small where demand is mostly noise.
    pub(super) fn margin(&self, level: Level) -> f64 {
        let (errors, cap) = match level {
            Level::Off => (0.0, 0.0),
            Level::Lean => (0.5, 0.05),
            Level::Balanced => (1.5, 0.2),
            Level::Eager => (4.0, 0.5),
        };
        (errors * self.share()).min(cap)
    }
}
