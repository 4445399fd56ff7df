//! The `demo` command: the real planner and executor take a fleet through a rise and a fall.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Bounds, CloudProvider, GroupName};
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::Settings;
use fleetnode_core::time::format_duration;

use crate::executor::{ActionKind, Mode};
use crate::failure::Failure;
use crate::output;
use crate::sim::cluster::{Fleetnode, SERVER_CPU, STEP, SimCluster, Spec};

const GROUP: &str = "games";
const HOLD: Duration = Duration::from_secs(300);

/// The fleet's replicas at these minutes, with straight lines between.
const EVENING: [(u32, u32); 7] =
    [(0, 12), (6, 12), (14, 24), (30, 90), (38, 90), (52, 12), (66, 12)];
const STEPS_A_MINUTE: u32 = 60 / STEP.as_secs() as u32;
const MINUTES_A_ROW: u32 = 3;

pub(super) async fn run() -> Result<(), Failure> {
    let spec = Spec::default();
    output::print(&format!(
        "A simulated evening. Game servers need {SERVER_CPU}m of CPU, and a node has {}m.\n\
         A node takes {} to boot. fleetnode runs in standalone mode with a hold of {}.\n",
        spec.node_cpu(),
        format_duration(spec.boot_time),
        format_duration(HOLD)
    ))?;
    let (rows, said) = play(spec).await?;
    let header = ["MINUTE", "REPLICAS", "WAITING", "FLOOR", "NODES", "# ready, + booting"];
    output::print(&output::table(&header, rows))?;
    output::print("\nfleetnode says why it acts. The last raise and the last removal:")?;
    said.iter().try_for_each(|message| output::print(&format!("  {message}")))?;
    output::print(&format!("\n{}", crate::sim::example_comparison()))
}

fn replicas_at(step: u32) -> u32 {
    let line = EVENING.array_windows().find(|[_, (end, _)]| step <= end * STEPS_A_MINUTE);
    line.map_or(0, |[(start, from), (end, to)]| {
        let (done, length) = (step - start * STEPS_A_MINUTE, (end - start) * STEPS_A_MINUTE);
        (from * (length - done) + to * done).div_ceil(length)
    })
}

/// The table's rows, and the last message about a raise and about a removal.
async fn play(spec: Spec) -> Result<(Vec<Vec<String>>, [String; 2]), Failure> {
    let cluster = Arc::new(SimCluster::new(spec, &[(GROUP, Bounds { min: 4, max: 50 })]));
    let (name, cloud) = (GroupName::from(GROUP), &cluster.cloud);
    let settings = Settings { hold: HOLD, buy_for_unschedulable: true, ..Default::default() };
    let mut fleetnode =
        Fleetnode::start(&cluster, Gate::sole_writer(), Mode::Standalone, settings).await;
    let mut actions = fleetnode.executor.actions();

    let (mut rows, mut said) = (Vec::new(), <[String; 2]>::default());
    let [.., (minutes, _)] = EVENING;
    for step in 0..=minutes * STEPS_A_MINUTE {
        let replicas = replicas_at(step);
        cluster.step(replicas);
        cloud.refresh().await?;
        let outlook = fleetnode.plan(cluster.snapshot(), cluster.now());
        fleetnode.reconcile().await;
        while let Ok(action) = actions.try_recv() {
            match action.kind {
                ActionKind::Raised => said[0] = action.message,
                ActionKind::Removed => said[1] = action.message,
                _ => {}
            }
        }
        if step % (MINUTES_A_ROW * STEPS_A_MINUTE) == 0 {
            let floor = outlook.group_plan(&name).map_or(0, |plan| plan.floor);
            let nodes = cloud.group(&name).map_or(0, |group| group.desired);
            let ready = outlook.cluster.nodes.len().min(nodes as usize);
            let numbers = [step / STEPS_A_MINUTE, replicas, cluster.waiting(), floor, nodes];
            let bar = "#".repeat(ready) + &"+".repeat(nodes as usize - ready);
            rows.push(numbers.iter().map(u32::to_string).chain([bar]).collect());
        }
    }
    Ok((rows, said))
}
