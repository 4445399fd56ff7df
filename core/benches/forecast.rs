//! How long the forecast of 1,000 fleets takes. Its target is 5 ms a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use criterion::Criterion;
use fastrand::Rng;
use fleetnode_core::cluster::Cluster;
use fleetnode_core::demand::{Demand, FleetRef};
use fleetnode_core::forecast::{Learned, Level};
use jiff::{SignedDuration, Timestamp};

const FLEETS: usize = 1000;
/// Enough for each fleet to have picked a rule.
const WARM_UP_SAMPLES: usize = 400;

fn fleet(number: usize) -> Demand {
    let (namespace, kind) = ("games".to_owned(), "Fleet".to_owned());
    let name = format!("arena-{number}");
    let fleet = FleetRef { namespace, name, kind, ..FleetRef::default() };
    Demand { fleet: Arc::new(fleet), ..Demand::default() }
}

fn main() {
    let mut cluster = Cluster { fleets: (0..FLEETS).map(fleet).collect(), ..Cluster::default() };
    let (mut learned, mut random) = (Learned::default(), Rng::with_seed(1));
    let mut now = Timestamp::constant(1_800_000_000, 0);
    // The dearest plan: every fleet has moved, and a sample is due.
    let mut sample = || {
        now += SignedDuration::from_secs(10);
        cluster.fleets.iter_mut().for_each(|demand| demand.replicas = random.u32(100..200));
        learned.forecast(&mut cluster, Level::Balanced, None, &BTreeMap::new(), now)
    };
    for _ in 0..WARM_UP_SAMPLES {
        sample();
    }
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    criterion.bench_function("1,000 moving fleets", |runner| runner.iter(&mut sample));
}
