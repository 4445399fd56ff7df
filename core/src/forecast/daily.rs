//! How a fleet usually moves at each time of day.

use super::TICK;

pub(super) const HALF_HOURS: usize = 48;
const HALF_HOUR: i64 = 1800;
/// The weight of the latest day.
const LATEST_DAY: f32 = 1.0 / 3.0;

/// One fleet's day. Times are seconds since the epoch.
#[derive(Debug, Clone)]
pub(super) struct Daily {
    /// The usual change in replicas in each half hour from midnight UTC, if it was ever watched.
    pub(super) changes: [Option<f32>; HALF_HOURS],
    /// The change so far in this half hour, if it was watched from its start.
    so_far: Option<f64>,
}

impl Default for Daily {
    fn default() -> Self {
        Self { changes: [None; HALF_HOURS], so_far: None }
    }
}

impl Daily {
    /// Takes in the change in the tick that ends at `at`.
    pub(super) fn record(&mut self, change: f64, at: i64) {
        self.so_far = self.so_far.map(|so_far| so_far + change);
        let began = half_hour(at - TICK);
        if began != half_hour(at)
            && let Some(today) = self.so_far.replace(0.0)
        {
            let usual = self.changes[began].get_or_insert(today as f32);
            *usual += (today as f32 - *usual) * LATEST_DAY;
        }
    }

    pub(super) fn lose_sight(&mut self) {
        self.so_far = None;
    }

    /// The usual change in a tick at this time of day.
    pub(super) fn slope(&self, at: i64) -> f64 {
        f64::from(self.changes[half_hour(at)].unwrap_or(0.0)) / (HALF_HOUR / TICK) as f64
    }
}

fn half_hour(at: i64) -> usize {
    at.div_euclid(HALF_HOUR).rem_euclid(HALF_HOURS as i64) as usize
}
