//! The floors that each strategy names.

use std::sync::Arc;

use fleetnode_core::cloud::{Bounds, Group};
use fleetnode_core::cluster::{Cluster, NodeShape};
use fleetnode_core::cycle::{State, cycle};
use fleetnode_core::demand::Demand;
use fleetnode_core::planner::Settings;
use fleetnode_core::pod::PodShape;
use fleetnode_core::resources::Resources;

use super::model::{Model, Outcome, Window};
use super::progress::Progress;
use super::trace::Steps;

/// The most spare replicas that `headroom` tries, as a share, and how finely it searches.
const MOST_HEADROOM: f64 = 1024.0;
const HALVINGS: usize = 12;

/// The floors of the cycle that `run` uses, given one fleet and one group.
///
/// The model, not the planner, keeps track of nodes, and its unneeded time stands for the hold.
pub(super) fn fleetnode(steps: &Steps, model: Model, progress: &mut Progress) -> Vec<u32> {
    let pod = PodShape { requests: Resources::new(0, 0, 1), ..PodShape::default() };
    let fleet = Demand { shape: Arc::new(pod), ..Demand::default() };
    let mut cluster = Cluster { fleets: vec![fleet], ..Cluster::default() };
    let groups = [Arc::new(group(model))];
    let settings =
        Settings { boot_time: Some(model.boot_time), forecast: model.level, ..Settings::default() };
    let mut state = State::default();

    let mut floors = Vec::with_capacity(steps.replicas.len());
    for (step, &replicas) in steps.replicas.iter().enumerate() {
        let now = steps.time(step);
        cluster.fleets.iter_mut().for_each(|fleet| fleet.replicas = replicas);
        let plan = cycle(&mut cluster, &groups, &settings, &mut state, now.into()).plan;
        floors.push(plan.groups.iter().map(|group| group.floor).sum());
        progress.step();
    }
    floors
}

fn group(model: Model) -> Group {
    let room = Resources::new(1000, 1 << 30, model.pods_per_node.into());
    let node = NodeShape { capacity: room.clone(), allocatable: room, ..NodeShape::default() };
    let mut group = Group::new("simulated".into(), Bounds { min: 0, max: i32::MAX.unsigned_abs() });
    group.template = Ok(Arc::new(node));
    group
}

/// cluster-autoscaler alone.
pub(super) fn reactive(replicas: &[u32], model: Model) -> Outcome {
    model.replay(replicas, std::iter::repeat(0))
}

/// Sees one boot time ahead.
pub(super) fn oracle(replicas: &[u32], model: Model) -> Outcome {
    let ahead = model.boot_steps();
    let mut most = Window::new(ahead + 1, |new, old| new >= old);
    let coming = replicas.iter().copied().chain(std::iter::repeat(0));
    model.replay(replicas, coming.map(|count| model.nodes_for(most.push(count))).skip(ahead))
}

/// Keeps a fixed share of spare replicas.
pub(super) fn headroom(replicas: &[u32], model: Model, share: f64) -> Outcome {
    let with_spare = |count: u32| (f64::from(count) * (1.0 + share)).ceil() as u32;
    model.replay(replicas, replicas.iter().map(|count| model.nodes_for(with_spare(*count))))
}

/// The headroom that costs most nearly `node_hours`, and its share.
pub(super) fn headroom_costing(replicas: &[u32], model: Model, node_hours: f64) -> (f64, Outcome) {
    let with = |share| (share, headroom(replicas, model, share));
    let mut low = with(0.0);
    if low.1.node_hours >= node_hours {
        return low;
    }
    let mut high = with(1.0 / 32.0);
    while high.1.node_hours < node_hours && high.0 < MOST_HEADROOM {
        let higher = with(high.0 * 2.0);
        low = std::mem::replace(&mut high, higher);
    }
    for _ in 0..HALVINGS {
        let middle = with(f64::midpoint(low.0, high.0));
        if middle.1.node_hours < node_hours { low = middle } else { high = middle }
    }
    if node_hours - low.1.node_hours < high.1.node_hours - node_hours { low } else { high }
}
