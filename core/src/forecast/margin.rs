//! The margin: how far a fleet has lately outrun its trend, as a share of its size.

use super::Level;
use super::trend::flush;

/// The ticks of movement over which an error fades: a day.
const MEMORY: f64 = 8640.0;
/// One error counts for at most this many usual ones, and this share of the fleet besides.
const OUTLIER: f64 = 8.0;
const NEVER_AN_OUTLIER: f64 = 0.01;

/// Fading means of squares. Their ratio weighs busy hours most, where a miss costs the most.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Errors {
    pub(super) shortfall: f64,
    pub(super) size: f64,
}

impl Errors {
    pub(super) fn record(&mut self, shortfall: f64, size: f64) {
        let shortfall = shortfall.min((OUTLIER * self.share() + NEVER_AN_OUTLIER) * size);
        self.shortfall = flush(self.shortfall + (shortfall * shortfall - self.shortfall) / MEMORY);
        self.size = flush(self.size + (size * size - self.size) / MEMORY);
    }

    /// The root mean square of the shortfalls over that of the fleet's size.
    pub(super) fn share(&self) -> f64 {
        if self.size > 0.0 { (self.shortfall / self.size).sqrt().min(1.0) } else { 0.0 }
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
