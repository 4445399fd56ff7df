//! The forecast, told as stories on a fake clock.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod boot;
mod new_fleet;
mod recurring;
mod rules;
mod rush;
mod startup;
mod stored;
mod trend;

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::GroupName;
use fleetnode_core::cluster::Cluster;
use fleetnode_core::demand::{Demand, FleetRef};
use fleetnode_core::forecast::{Learned, Level};
use jiff::Timestamp;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
/// Midnight before a Monday.
const START: i64 = 1_767_571_200;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(START + seconds).unwrap()
}

fn fleet(name: &str) -> Demand {
    let (namespace, kind) = ("default".to_owned(), "Fleet".to_owned());
    let fleet = FleetRef { namespace, name: name.to_owned(), kind, ..FleetRef::default() };
    Demand { fleet: Arc::new(fleet), ..Demand::default() }
}

/// One fleet on a group that boots in two minutes.
#[derive(Clone)]
struct Story {
    learned: Learned,
    cluster: Cluster,
    level: Level,
    boot_times: BTreeMap<GroupName, Duration>,
    /// When the forecast last asked to be called.
    wake: i64,
}

impl Story {
    fn new() -> Self {
        Self {
            learned: Learned::default(),
            cluster: Cluster { fleets: vec![fleet("arena")], ..Cluster::default() },
            level: Level::Balanced,
            boot_times: BTreeMap::from([("games".into(), Duration::from_secs(120))]),
            wake: 0,
        }
    }

    fn demand(&mut self) -> &mut Demand {
        &mut self.cluster.fleets[0]
    }

    /// The forecast once the fleet is seen with these replicas.
    fn see(&mut self, second: i64, replicas: u32) -> u32 {
        self.demand().replicas = replicas;
        let Self { learned, cluster, level, boot_times, .. } = self;
        let wake = learned.forecast(cluster, *level, None, boot_times, at(second));
        self.wake = wake.unwrap().as_second() - START;
        assert!(self.wake > second, "a wake-up in the past would spin the caller");
        self.demand().forecast
    }

    /// Calls as `run` does, on a change or when asked to. Returns the highest forecast.
    fn play(&mut self, seconds: Range<i64>, replicas: impl Fn(i64) -> u32) -> u32 {
        let mut highest = 0;
        for second in seconds.clone().step_by(5) {
            let now = replicas(second);
            if second == seconds.start || second >= self.wake || now != self.demand().replicas {
                highest = highest.max(self.see(second, now));
            }
        }
        highest
    }

    fn error(&self) -> f64 {
        self.learned.error(&self.cluster.fleets[0].fleet).unwrap()
    }

    fn restart(&mut self) {
        self.learned = Learned::decode(&self.learned.encode()).unwrap();
    }
}

/// Around `level`, with a new draw within `spread` either way every 30 s.
fn noisy(level: u32, spread: u32) -> impl Fn(i64) -> u32 {
    move |second| fastrand::Rng::with_seed(second as u64 / 30).u32(level - spread..=level + spread)
}

/// Around 1,000, with a new draw each 30 s that is now and then far out.
fn spiky(second: i64) -> u32 {
    let mut random = fastrand::Rng::with_seed(second as u64 / 30);
    (900.0 - 50.0 * (1.0 - random.f64()).ln()) as u32
}

/// Between 500 and 1,500, and back, in 100 minutes.
fn waves(second: i64) -> u32 {
    (1000.0 + 500.0 * (TAU * second as f64 / 6000.0).sin()) as u32
}

/// 50 replicas, but 500 for `length` from `start` in each period.
fn pulse(period: i64, start: i64, length: i64) -> impl Fn(i64) -> u32 + Copy {
    move |second| if (start..start + length).contains(&(second % period)) { 500 } else { 50 }
}
