//! The `demo` command: the real planner and executor take a fleet through a rise and a fall.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Bounds, CloudProvider, GroupName};
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::Settings;
use fleetnode_core::retiring::Causes;
use fleetnode_core::time::format_duration;

use crate::executor::{ActionKind, Mode};
use crate::failure::Failure;
use crate::output;
use crate::sim::cluster::{Fleetnode, Placement, SERVER_CPU, STEP, SimCluster, Spec};

const GROUP: &str = "games";
const HOLD: Duration = Duration::from_secs(180);

/// The sessions that players want at these minutes, with straight lines between.
const EVENING: [(u32, u32); 7] =
    [(0, 15), (6, 15), (14, 27), (30, 84), (38, 84), (52, 15), (72, 15)];
/// Sessions take these lengths in turn.
const SESSION_MINUTES: [u64; 5] = [4, 9, 6, 3, 8];
/// The servers that the fleet keeps Ready.
const BUFFER: u32 = 6;
const STEPS_A_MINUTE: u32 = 60 / STEP.as_secs() as u32;
const MINUTES_A_ROW: u32 = 3;

/// The cluster at the end of one step.
struct Sample {
    sessions: u32,
    replicas: u32,
    pending: u32,
    floor: u32,
    nodes: u32,
    booting: u32,
    retiring: u32,
}

#[derive(Default)]
struct Evening {
    samples: Vec<Sample>,
    /// The last message about a raise, a closing and a removal.
    said: [String; 3],
    sessions_ended: u64,
}

impl Evening {
    fn node_minutes(&self) -> u32 {
        self.samples.iter().map(|sample| sample.nodes).sum::<u32>() / STEPS_A_MINUTE
    }
}

pub(super) async fn run() -> Result<(), Failure> {
    let spec = Spec { placement: Placement::Spread, ..Spec::default() };
    output::print(&format!(
        "A simulated evening. Game servers need {SERVER_CPU}m of CPU, and a node has {}m and takes \
         {} to boot.\nThe scheduler spreads them over all nodes, and none may be stopped in a \
         session.\nfleetnode runs in standalone mode with a hold of {} and --retire surplus.\n",
        spec.node_cpu(),
        format_duration(spec.boot_time),
        format_duration(HOLD)
    ))?;
    let (with, without) = (play(spec, Causes::ALL).await?, play(spec, Causes::default()).await?);
    let bars = "# open, + booting, - retiring, . saved by retiring";
    let header = ["MINUTE", "REPLICAS", "WAITING", "FLOOR", "NODES", "SESSIONS", bars];
    let steps = (0..).zip(with.samples.iter().zip(&without.samples));
    let shown = steps.filter(|(step, _)| step % (MINUTES_A_ROW * STEPS_A_MINUTE) == 0);
    let rows = shown.map(|(step, (sample, other))| row(step / STEPS_A_MINUTE, sample, other.nodes));
    output::print(&output::table(&header, rows))?;
    output::print(&format!(
        "\nNodes come ahead of the rise, and go after the fall: {} node-minutes, against {} without \
         retiring.\nSessions cut short: {}.",
        with.node_minutes(),
        without.node_minutes(),
        with.sessions_ended
    ))?;
    output::print("\nfleetnode says why it acts. The last raise, closing and removal:")?;
    with.said.iter().try_for_each(|message| output::print(&format!("  {message}")))?;
    output::print(&format!("\n{}", crate::sim::example_comparison()))
}

fn row(minute: u32, sample: &Sample, nodes_without: u32) -> Vec<String> {
    let Sample { sessions, replicas, pending, floor, nodes, booting, retiring } = *sample;
    let (open, saved) =
        (nodes.saturating_sub(booting + retiring), nodes_without.saturating_sub(nodes));
    let parts = [("#", open), ("+", booting), ("-", retiring), (".", saved)];
    let bar = parts.map(|(sign, count)| sign.repeat(count as usize)).concat();
    let numbers = [minute, replicas, pending, floor, nodes, sessions];
    numbers.iter().map(u32::to_string).chain([bar]).collect()
}

fn wanted_at(step: u32) -> u32 {
    let line = EVENING.array_windows().find(|[_, (end, _)]| step <= end * STEPS_A_MINUTE);
    line.map_or(0, |[(start, from), (end, to)]| {
        let (done, length) = (step - start * STEPS_A_MINUTE, (end - start) * STEPS_A_MINUTE);
        (from * (length - done) + to * done).div_ceil(length)
    })
}

async fn play(spec: Spec, retire: Causes) -> Result<Evening, Failure> {
    let cluster = Arc::new(SimCluster::new(spec, &[(GROUP, Bounds { min: 8, max: 50 })]));
    let (name, cloud) = (GroupName::from(GROUP), &cluster.cloud);
    let settings =
        Settings { hold: HOLD, buy_for_unschedulable: true, retire, ..Default::default() };
    let mut fleetnode =
        Fleetnode::start(&cluster, Gate::sole_writer(), Mode::Standalone, settings).await;
    let mut actions = fleetnode.executor.actions();
    cluster.step(wanted_at(0) + BUFFER);

    let (mut evening, mut lengths) = (Evening::default(), SESSION_MINUTES.into_iter().cycle());
    let [.., (minutes, _)] = EVENING;
    for step in 0..=minutes * STEPS_A_MINUTE {
        cluster.advance();
        let (wanted, playing) = (wanted_at(step), cluster.fleet().sessions());
        let arriving = wanted.saturating_sub(playing + cluster.sessions().waiting());
        for minutes in lengths.by_ref().take(arriving as usize) {
            cluster.arrive(Duration::from_mins(minutes));
        }
        let sessions = cluster.fleet().sessions();
        let replicas = sessions.max(wanted) + BUFFER;
        cluster.fleet().scale(replicas);
        cloud.refresh().await?;
        let view = fleetnode.plan(cluster.snapshot(), cluster.now());
        fleetnode.reconcile().await;
        // Moved replicas are replaced at once, and pending ones bind to nodes that opened.
        cluster.fleet().scale(replicas);
        while let Ok(action) = actions.try_recv() {
            match action.kind {
                ActionKind::Raised => evening.said[0] = action.text(None),
                ActionKind::Closed => evening.said[1] = action.text(None),
                ActionKind::Removed => evening.said[2] = action.text(None),
                _ => {}
            }
        }
        cluster.follow_cloud();
        let (joined, pending) = (cluster.snapshot().nodes, cluster.waiting());
        let retiring = joined.iter().filter(|node| node.retiring.is_some()).count() as u32;
        let floor = view.group_plan(&name).map_or(0, |plan| plan.floor);
        let nodes = cloud.group(&name).map_or(0, |group| group.desired);
        let booting = nodes.saturating_sub(joined.len() as u32);
        evening.samples.push(Sample {
            sessions,
            replicas,
            pending,
            floor,
            nodes,
            booting,
            retiring,
        });
    }
    evening.sessions_ended = cluster.sessions().cut_short;
    Ok(evening)
}
