//! The `demo` command: the real planner and executor take a fleet through a rise and a fall.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Bounds, CloudProvider, GroupName};
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::{DEFAULT_BOOT_TIME, Settings};
use fleetnode_core::time::format_duration;
use jiff::Timestamp;

use crate::executor::{ActionKind, Backends, Executor, Mode};
use crate::failure::Failure;
use crate::output;
use crate::service::{Planning, Tuning};
use crate::sim::cluster::{NODE_CPU, SERVER_CPU, STEP, Sandbox};

const GROUP: &str = "games";
const HOLD: Duration = Duration::from_secs(300);

/// The fleet's replicas at these minutes, with straight lines between.
const EVENING: [(u32, u32); 7] =
    [(0, 12), (6, 12), (14, 24), (30, 90), (38, 90), (52, 12), (66, 12)];
const STEPS_A_MINUTE: u32 = 60 / STEP.as_secs() as u32;
const MINUTES_A_ROW: u32 = 3;

pub(super) async fn run() -> Result<(), Failure> {
    output::print(&format!(
        "A simulated evening. Game servers need {SERVER_CPU}m of CPU, and a node has {NODE_CPU}m.\n\
         A node takes {} to boot. fleetnode runs in standalone mode with a hold of {}.\n",
        format_duration(DEFAULT_BOOT_TIME),
        format_duration(HOLD)
    ))?;
    let (rows, said) = play().await?;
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
async fn play() -> Result<(Vec<Vec<String>>, [String; 2]), Failure> {
    let group = [(GROUP, Bounds { min: 4, max: 50 })];
    let sandbox = Arc::new(Sandbox::new(Timestamp::UNIX_EPOCH, DEFAULT_BOOT_TIME, &group));
    let (name, cloud, clock) = (GroupName::from(GROUP), sandbox.cloud.clone(), sandbox.clone());
    let backends =
        Backends { cloud: cloud.clone(), nodes: sandbox.clone(), records: sandbox.clone() };
    let executor = Executor::new(
        Gate::sole_writer(),
        backends,
        Mode::Standalone,
        Arc::new(move || clock.now()),
    );
    let settings = Settings { hold: HOLD, buy_for_unschedulable: true, ..Default::default() };
    let mut planning = Planning::new(Tuning { settings, ..Default::default() });
    let mut actions = executor.actions();

    let (mut rows, mut said) = (Vec::new(), <[String; 2]>::default());
    let [.., (minutes, _)] = EVENING;
    for step in 0..=minutes * STEPS_A_MINUTE {
        let replicas = replicas_at(step);
        sandbox.step(replicas);
        cloud.refresh().await?;
        let outlook = planning.plan(sandbox.cluster(), executor.groups(), sandbox.now());
        executor.reconcile(&name, &outlook).await;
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
            let numbers = [step / STEPS_A_MINUTE, replicas, sandbox.waiting(), floor, nodes];
            let bar = "#".repeat(ready) + &"+".repeat(nodes as usize - ready);
            rows.push(numbers.iter().map(u32::to_string).chain([bar]).collect());
        }
    }
    Ok((rows, said))
}
