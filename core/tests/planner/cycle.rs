//! The whole decision: the limit on growth, a new term, and what outlives a restart.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cycle::{Decision, State, cycle};

use crate::world::{MINUTE, World, assert_says, pod, schedule};

const BOOT: i64 = 2 * MINUTE;

/// A process that runs the cycle in a world, and raises its groups to their targets.
#[derive(Default)]
struct Process(State);

impl Process {
    fn decide(&mut self, world: &mut World) -> Decision {
        let now = world.now();
        cycle(&mut world.cluster, &world.groups, &world.settings, &mut self.0, now)
    }

    /// Answers the first group's size.
    fn raise(&mut self, world: &mut World) -> u32 {
        let plan = self.decide(world).plan;
        for (group, plan) in world.groups.iter_mut().map(Arc::make_mut).zip(&plan.groups) {
            group.desired = group.desired.max(plan.target);
        }
        self.decide(world).plan.groups[0].desired
    }

    fn restarted(&self) -> Self {
        let mut next = Self::default();
        next.0.restore(&self.0.encode(true).unwrap()).unwrap();
        next
    }
}

fn limited(replicas: u32, max_growth: Option<u32>) -> World {
    let mut world = World::arena(replicas);
    world.group(0).cloud.max = 1000;
    world.settings.max_growth = max_growth;
    world.settings.boot_time = Some(Duration::from_secs(BOOT as u64));
    world
}

#[test]
fn a_group_grows_by_one_step_each_boot_time_whatever_the_wall_clock_does() {
    let (mut world, mut process) = (limited(3000, None), Process::default());
    assert_eq!(process.raise(&mut world), 100);
    world.wait(BOOT - 1).clock_step = 3600;
    let plan = process.decide(&mut world).plan;
    assert_eq!((plan.groups[0].target, plan.wake_in()), (100, Some(Duration::from_secs(1))));
    assert_says(&plan.groups[0].reasons, "held at 100 nodes for now");
    assert_eq!(process.raise(world.wait(1)), 200);
    assert_eq!(process.raise(world.wait(BOOT)), 400);
}

#[test]
fn the_limit_on_growth_outlasts_restarts() {
    for stored in [true, false] {
        let (mut world, mut process) = (limited(300, Some(5)), Process::default());
        for _ in 0..3 {
            assert_eq!(process.raise(world.wait(2)), 5, "{stored}");
            if stored {
                world.boot();
            }
            process = if stored { process.restarted() } else { Process::default() };
        }
        world.boot();
        assert_eq!(process.raise(world.wait(BOOT)), 10);
    }
}

#[test]
fn a_stored_raise_from_the_future_holds_growth_for_one_boot_time_only() {
    let (mut world, mut process) = (limited(300, Some(5)), Process::default());
    world.clock_step = 365 * 24 * 3600;
    process.raise(&mut world);
    (world.clock_step, process) = (0, process.restarted());
    assert_eq!([process.raise(&mut world), process.raise(world.wait(BOOT))], [5, 10]);
}

#[test]
fn schedules_obey_the_limit_on_growth_and_start_early_enough_to_be_on_time() {
    const START: i64 = 60 * MINUTE;
    // The limit, the nodes for each of two fleets, and the boot times that both together take.
    for (max_growth, nodes, boots) in [(Some(5), 20, 8), (None, 300, 4), (Some(0), 300, 1)] {
        let (mut world, mut process) = (limited(0, max_growth), Process::default());
        world.add_fleet("lobby", pod(1130), 0);
        for fleet in &mut world.cluster.fleets {
            fleet.known = vec![schedule(START, 2 * START, 3 * nodes)];
        }
        assert_eq!(process.raise(world.wait(START - boots * BOOT - 1)), 0);
        let mut sizes = vec![process.raise(world.wait(1))];
        for _ in 1..boots {
            world.boot();
            sizes.push(process.raise(world.wait(BOOT)));
        }
        assert!(sizes.is_sorted_by(|one, next| one < next), "{sizes:?}");
        assert_eq!((sizes.last(), world.seconds), (Some(&(2 * nodes)), START - BOOT));
    }

    let mut sudden = limited(0, None);
    sudden.fleet().known = vec![schedule(0, START, 100_000)];
    assert_eq!(Process::default().raise(&mut sudden), 100);
}

#[test]
fn nothing_falls_for_a_hold_after_a_new_term() {
    let (mut world, mut process) = (World::running(30), Process::default());
    world.settings.hold = Duration::from_secs(60);
    world.fleet().forecast_level = Some(fleetnode_core::forecast::Level::Off);
    assert!(!process.decide(&mut world).settled);
    assert!(process.decide(world.wait(60)).settled);
    world.fleet().replicas = 0;
    (0..10).for_each(|node| world.node(node).pods.clear());
    process.decide(&mut world);

    process.0.begin_term();
    let mut after = |seconds| {
        let Decision { plan, settled, .. } = process.decide(world.wait(seconds));
        (plan.groups[0].floor, plan.groups[0].removable.len(), settled)
    };
    assert_eq!([after(59), after(59), after(1)], [(10, 0, false), (10, 0, false), (0, 10, true)]);
}

#[test]
fn where_a_fleet_at_zero_last_ran_outlasts_a_restart() {
    let (mut world, mut process) = (World::arena(6), Process::default());
    let foreign = world.add_foreign_node();
    world.run(0, foreign, 6);
    process.decide(&mut world);
    world.node(foreign).pods.clear();
    (world.fleet().replicas, world.fleet().known) = (0, vec![schedule(0, 600, 30)]);
    assert_eq!(process.restarted().restarted().raise(&mut world), 0);
    assert_eq!(Process::default().raise(&mut world), 10);
}

/// Clusters hold text like these: the first release's, and with every field that has come since.
/// They must stay readable, and so must never be edited.
const SAMPLES: [&str; 2] = [
    r#"{"version":1,"forecast":{"version":1,
      "groups":[{"name":"games","seen":1767830400,"boots":[80,75,90]}],
      "fleets":[{"name":"Fleet/default/arena","seen":1767830400,"errors":[4.0,10000.0],
        "series":[{"every":86400,"due":1767873600,"misses":0,"jumps":[[1767787200,50,500]]}]}]},
      "nodes":{"games":{"labels":{"pool":"games"},
        "taints":[{"key":"games","value":"","effect":"NoSchedule"}],
        "capacity":{"cpu":4000,"memory":17179869184,"pods":58,"other":[]},
        "allocatable":{"cpu":3920,"memory":16106127360,"pods":58,"other":[["nvidia.com/gpu",1]]}}}}"#,
    r#"{"version":1,"forecast":{"version":1,"groups":[],"fleets":[]},"nodes":{},
      "joined":{"games":{"certain":["prod"],"all":["games","prod"]}},
      "elsewhere":{"Deployment/default/web":"[{},[]]"},
      "growth":{"games":[[5,"2026-01-08T12:00:00Z"]]}}"#,
];

#[test]
fn stored_state_opens_whole() {
    let json = |text: &[u8]| serde_json::from_slice::<serde_json::Value>(text).unwrap();
    for sample in SAMPLES.map(str::as_bytes) {
        let mut state = State::default();
        state.restore(sample).unwrap();
        assert_eq!(json(&state.encode(true).unwrap()), json(sample));
    }
}
