//! One strategy's run through a trace on the simulated cluster, and what it comes to.

use std::sync::Arc;

use fleetnode_core::cloud::{Bounds, CloudProvider, GroupName, Instance, InstanceState};
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::Settings;
use fleetnode_core::retiring::{Causes, RETIRING_TAINT};
use fleetnode_core::time::before;
use tracing::subscriber::{NoSubscriber, with_default};

use super::Scenario;
use super::arrivals::Arrivals;
use crate::executor::Mode;
use crate::sim::cluster::{Autoscaler, Fleetnode, STEP, SimCluster, Spec};
use crate::sim::progress::Progress;
use crate::sim::trace::Steps;

const GROUP: &str = "simulated";
const STEPS_AN_HOUR: usize = 3600 / STEP.as_secs() as usize;

/// The cluster at the end of one step.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Sample {
    pub(crate) sessions: u32,
    /// The sessions that have no replica yet.
    pub(crate) waiting: u32,
    /// The count that the fleet is scaled to.
    pub(super) replicas: u32,
    pub(super) floor: u32,
    /// The instances that are paid for, booting ones included.
    pub(crate) nodes: u32,
    pub(crate) retiring: u32,
}

/// The room for pods that was paid for, by what it did, summed over steps.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Room {
    pub(super) sessions: u64,
    pub(super) idle_replicas: u64,
    pub(super) booting: u64,
    pub(super) empty_nodes: u64,
    pub(super) retiring_nodes: u64,
    pub(super) open_nodes: u64,
}

/// What came of one strategy. The sums leave out the [`warm_up`].
#[derive(Debug, Clone, Default)]
pub(crate) struct Outcome {
    pub(crate) samples: Vec<Sample>,
    pub(super) arrived: u64,
    /// The steps that sessions waited, those that never started included.
    pub(super) waited: u64,
    pub(super) node_steps: u64,
    pub(super) room: Room,
    /// Over the whole trace: an ended session is never left out.
    pub(super) sessions_ended: u64,
}

impl Outcome {
    pub(super) fn node_hours(&self) -> f64 {
        self.node_steps as f64 / STEPS_AN_HOUR as f64
    }

    pub(super) fn mean_wait_seconds(&self) -> f64 {
        self.waited as f64 * STEP.as_secs_f64() / self.arrived.max(1) as f64
    }
}

/// The steps that the figures leave out: the first day, if at least an hour follows it.
pub(super) fn warm_up(steps: &Steps) -> usize {
    if steps.replicas.len() >= 25 * STEPS_AN_HOUR { 24 * STEPS_AN_HOUR } else { 0 }
}

/// Who looks after the group.
#[derive(Debug, Clone, Copy)]
pub(super) enum Strategy {
    /// cluster-autoscaler alone. The replay stops once sessions have waited more steps than this.
    Autoscaler { most_wait: u64 },
    /// The same, with fleetnode as its plugin and `--retire surplus`.
    Fleetnode,
}

pub(super) fn replay(
    steps: &Steps,
    scenario: &Scenario,
    strategy: Strategy,
    progress: &mut Progress,
) -> Outcome {
    // Nothing here really waits, so the future must never yield to the runtime that it blocks.
    let run = tokio::task::unconstrained(run(steps, scenario, strategy, progress));
    // What the executor logs would read as changes to a real group.
    with_default(NoSubscriber::default(), || futures::executor::block_on(run))
}

async fn run(
    steps: &Steps,
    scenario: &Scenario,
    strategy: Strategy,
    progress: &mut Progress,
) -> Outcome {
    let (cluster, group) = (warm_cluster(steps, scenario).await, GROUP.into());
    let mut autoscaler = Autoscaler::new(scenario.model.unneeded_time);
    let (mut fleetnode, most_wait) = match strategy {
        Strategy::Autoscaler { most_wait } => (None, most_wait),
        Strategy::Fleetnode => (Some(start_fleetnode(&cluster, scenario).await), u64::MAX),
    };
    let (mut arrivals, mut outcome) = (Arrivals::new(scenario.lengths), Outcome::default());
    let warm_up = warm_up(steps);

    for (step, &demand) in steps.replicas.iter().enumerate() {
        cluster.advance();
        let arriving =
            if step == 0 { arrivals.in_progress(demand) } else { arrivals.sustaining(demand) };
        arriving.iter().for_each(|length| cluster.arrive(*length));
        // As with a FleetAutoscaler, sessions that wait do not add to the count.
        let sessions = cluster.fleet().sessions();
        let replicas = wanted(scenario, sessions);
        cluster.fleet().scale(replicas);

        let mut floor = 0;
        if let Some(fleetnode) = &mut fleetnode {
            // The simulated cloud fails only when it is told to.
            let _ = cluster.cloud.refresh().await;
            let view = fleetnode.plan(cluster.snapshot(), cluster.now());
            floor = view.group_plan(&group).map_or(0, |plan| plan.floor);
            fleetnode.reconcile().await;
            // Moved replicas are replaced at once, and pending ones bind to nodes that opened.
            cluster.fleet().scale(replicas);
            autoscaler.run_once(&cluster, &*fleetnode).await;
        } else {
            autoscaler.run_once(&cluster, &*cluster.cloud).await;
        }

        let mut room = outcome.room;
        let sample = Sample { floor, ..measure(&cluster, &group, &mut room) };
        outcome.samples.push(sample);
        if step >= warm_up {
            outcome.room = room;
            outcome.arrived += arriving.len() as u64;
            outcome.waited += u64::from(sample.waiting);
            outcome.node_steps += u64::from(sample.nodes);
        }
        if outcome.waited > most_wait {
            break;
        }
        progress.step();
    }
    // A node that was terminated in the last step goes only now.
    cluster.follow_cloud();
    outcome.sessions_ended = cluster.sessions().cut_short;
    outcome
}

fn wanted(scenario: &Scenario, sessions: u32) -> u32 {
    sessions.saturating_add(scenario.buffer.replicas(sessions, scenario.model.pods_per_node))
}

/// A step before the first row: just enough nodes, and replicas that are about to be Ready.
///
/// A cold start would buy nodes for its queue, which `spread` never gives back.
async fn warm_cluster(steps: &Steps, scenario: &Scenario) -> Arc<SimCluster> {
    let Scenario { model, placement, .. } = *scenario;
    let replicas = wanted(scenario, steps.replicas.first().copied().unwrap_or(0));
    let spec = Spec {
        start: before(steps.start, STEP),
        boot_time: model.boot_time,
        pods_per_node: model.pods_per_node,
        placement,
    };
    let bounds = Bounds { min: model.nodes_for(replicas), max: i32::MAX.unsigned_abs() };
    let cluster = SimCluster::new(spec, &[(GROUP, bounds)]);
    cluster.cloud.edit(&GROUP.into(), |group| group.cloud.min = 0);
    let _ = cluster.cloud.refresh().await;
    cluster.follow_cloud();
    cluster.fleet().scale(replicas);
    Arc::new(cluster)
}

async fn start_fleetnode(cluster: &Arc<SimCluster>, scenario: &Scenario) -> Fleetnode {
    let settings = Settings {
        hold: scenario.hold,
        boot_time: Some(scenario.model.boot_time),
        forecast: scenario.model.level,
        retire: Causes::ALL,
        ..Settings::default()
    };
    Fleetnode::start(cluster, Gate::sole_writer(), Mode::Plugin, settings).await
}

/// Looks at the cluster, and adds what each pod's room is doing to `room`.
fn measure(cluster: &SimCluster, group: &GroupName, room: &mut Room) -> Sample {
    let per_node = u64::from(cluster.spec.pods_per_node);
    let waiting = cluster.sessions().waiting();
    let fleet = cluster.fleet();
    let nodes = cluster.cloud.inspect(group, |group| group.live().count()).unwrap_or(0) as u32;
    let (sessions, mut retiring) = (fleet.sessions(), 0);
    let (mut in_use, mut pods) = (0_u64, 0);
    for (_, node) in fleet.nodes.iter().filter(|(_, node)| !node.replicas.is_empty()) {
        let closed = node.taints.iter().any(|taint| taint.key == RETIRING_TAINT);
        let free = if closed { &mut room.retiring_nodes } else { &mut room.open_nodes };
        *free += per_node - node.replicas.len() as u64;
        retiring += u32::from(closed);
        in_use += 1;
        pods += node.replicas.len() as u64;
    }
    // An empty node that was terminated in this step is still listed, and no longer paid for.
    let others = u64::from(nodes).saturating_sub(in_use);
    let is_booting = |instance: &&Instance| instance.state == InstanceState::Pending;
    let booting = cluster.cloud.inspect(group, |group| group.live().filter(is_booting).count());
    let booting = booting.unwrap_or(0) as u64;
    room.sessions += u64::from(sessions);
    room.idle_replicas += pods - u64::from(sessions);
    room.booting += booting * per_node;
    room.empty_nodes += others.saturating_sub(booting) * per_node;
    Sample { sessions, waiting, replicas: fleet.replicas(), floor: 0, nodes, retiring }
}
