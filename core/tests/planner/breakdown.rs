//! What a group's size is made of, and what keeps each node.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use fleetnode_core::cloud::{Money, Price, PriceSource};
use fleetnode_core::cluster::{Pod, PodKind, Role};
use fleetnode_core::planner::{GroupPlan, Nodes, Purpose, breakdowns, node_reports};
use fleetnode_core::retiring::Causes;

use crate::properties::troubled;
use crate::world::{World, assert_says, pod, schedule};

impl World {
    fn table(&mut self) -> Vec<String> {
        let rows = self.first().breakdown.iter().map(|row| {
            let owner =
                row.owner.as_ref().map(|it| format!(" {it} {}", row.pods)).unwrap_or_default();
            format!("{}{owner}: {}", row.purpose.as_str(), row.nodes)
        });
        rows.collect()
    }

    fn keepers(&mut self) -> Vec<String> {
        self.plan();
        let reports = node_reports(&self.snapshot(), &self.plan).into_iter().map(|node| {
            let kept_by: Vec<_> = node.kept_by.iter().map(ToString::to_string).collect();
            format!("{}: {}", node.state, kept_by.join("; "))
        });
        reports.collect()
    }

    fn start_session(&mut self, node: usize, pod: Pod) {
        self.node(node).pods.push(Pod { kind: PodKind::Session, pinned: true, ..pod });
        self.node(node).busy = true;
    }
}

#[test]
fn three_sessions_on_three_nodes_explain_all_three() {
    let mut world = World::arena(3);
    for _ in 0..3 {
        let node = world.add_node(0);
        world.start_session(node, world.replica(0));
    }
    assert_eq!(world.table(), ["sessions default/arena 3: 1.00", "leftOver: 2.00"]);
    assert_says(&world.first().reasons, "3 nodes must stay: 3 for 3 sessions.");
    assert_eq!(world.keepers(), ["ready: 1 session of default/arena"; 3]);
}

#[test]
fn a_rollout_counts_every_old_pod_at_its_own_size() {
    let mut world = World::of(&["games"]);
    world.add_fleet("arena", pod(560), 38);
    world.settle();
    for (at, pod) in world.pods().enumerate() {
        (pod.role, pod.kind) =
            if at < 8 { (Role::Outgoing, PodKind::Idle) } else { (pod.role, PodKind::Session) };
        pod.pinned = true;
    }
    (world.shape().requests.cpu, world.fleet().surge) = (980, 2);
    let table = world.table();
    assert_eq!(table[..2], ["sessions default/arena 30: 4.29", "oldPods default/arena 8: 1.14"]);
    let plan = world.first();
    assert_says(&plan.reasons, "30 sessions");
    assert!(!plan.reasons.to_string().contains("so that makes"), "{}", plan.reasons);
}

#[test]
fn the_pods_of_jobs_are_listed_by_owner_and_the_table_stays_short() {
    let mut world = World::running(18);
    for job in 0..10 {
        let node = if job % 2 == 0 { world.add_node(0) } else { world.cluster.nodes.len() - 1 };
        world.cluster.owners.push(format!("Job ci/build-{job}").into());
        world.start_session(node, Pod { shape: Arc::new(pod(1900)), owner: job, ..Pod::default() });
    }
    let table = world.table();
    assert_eq!((world.floor(), table.len()), (11, 7), "{table:#?}");
    assert_eq!(table[0], "sessions Job ci/build-0 1: 0.50");
    assert_eq!(table[5..], ["sessions 5 more 5: 2.50", "idle default/arena 18: 6.00"]);
    assert_says(&world.first().reasons, "also runs 10 pods of no fleet");
}

#[test]
fn schedules_the_forecast_the_min_and_the_hold_each_have_their_row_and_cost() {
    let mut world = World::running(6);
    world.settings.hold = Duration::from_secs(30);
    world.group(0).price = Some(Price { hourly: Money(200_000), source: PriceSource::Tag });
    let now = world.seconds;
    let fleet = world.fleet();
    (fleet.replicas, fleet.known, fleet.forecast) = (9, vec![schedule(now, now + 10, 15)], 19);
    let coming = [
        "waiting default/arena 3: 1.00",
        "schedule default/arena 6: 2.00",
        "forecast default/arena 4: 1.33",
    ];
    assert_eq!(
        world.table(),
        [&["idle default/arena 6: 2.00"], &coming[..], &["leftOver: 0.67"]].concat()
    );
    assert_eq!(world.first().breakdown[0].hourly_cost, Some(Money(400_000)));
    world.buy();
    world.boot();

    (world.fleet().replicas, world.fleet().forecast, world.group(0).cloud.min) = (6, 0, 3);
    assert_eq!(world.wait(10).table()[1..], ["minimum: 1.00", "hold: 4.00"]);
    let kept =
        "ready: the group's floor of 7, which has room for the group's min, and for the hold";
    assert_eq!(world.keepers()[6], kept);
    world.launch(0);
    assert_eq!(world.wait(30).table()[1..], ["minimum: 1.00", "booting: 1.00", "aboveFloor: 4.00"]);
    assert_eq!(world.keepers()[6..], ["ready: ", "booting: "]);
}

#[test]
fn a_node_says_why_it_is_not_replaced_yet() {
    let mut world = World::running(9);
    (world.settings.retire, world.settings.max_retiring) = (Causes::ALL, "1".parse().unwrap());
    world.group(0).instances.iter_mut().for_each(|it| it.outdated = Some("version 1".into()));
    let keepers = world.keepers();
    assert!(keepers[0].ends_with("before it retires as outdated"), "{keepers:#?}");
    assert!(keepers[1].ends_with("its turn to retire as outdated"), "{keepers:#?}");
    assert_eq!(world.table()[1..], ["replacements default/arena 3: 1.00"]);
}

/// `World::plan` checks the sum of the short table, for this and every other test.
#[test]
fn in_any_cluster_the_rows_add_up_and_count_each_running_pod_once() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let mut world = troubled(random);
        world.settings.retire = if random.bool() { Causes::ALL } else { Causes::default() };
        world
            .pods()
            .filter(|it| it.pinned && random.bool())
            .for_each(|it| it.kind = PodKind::Session);
        world.plan();
        let tables = breakdowns(&world.snapshot(), &world.plan, GroupPlan::size);
        for ((rows, plan), group) in tables.iter().zip(&world.plan.groups).zip(&world.groups) {
            let sum = |purposes: &[Purpose]| -> u64 {
                rows.iter().filter(|it| purposes.contains(&it.purpose)).map(|it| it.nodes.0).sum()
            };
            let all: u64 = rows.iter().map(|row| row.nodes.0).sum();
            assert_eq!(all, u64::from(plan.size()) * Nodes::ONE.0, "seed {seed}");
            let ours = |id: &Arc<str>| group.live().any(|it| it.provider_id == *id);
            let nodes = world.cluster.nodes.iter().filter(|node| ours(&node.provider_id));
            let pods = nodes.flat_map(|node| &node.pods).filter(|pod| pod.role != Role::Daemon);
            let running = rows.iter().filter(|row| row.purpose <= Purpose::OtherPods);
            assert_eq!(
                running.map(|row| row.pods).sum::<u64>(),
                pods.count() as u64,
                "seed {seed}"
            );
            assert_eq!(sum(&[Purpose::Hold]), 0, "seed {seed}: there is no hold");
            assert!(sum(&[Purpose::Minimum]) <= u64::from(plan.min) * Nodes::ONE.0, "seed {seed}");
            let extra = u64::from(plan.size() - plan.floor) * Nodes::ONE.0;
            assert!(sum(&[Purpose::Booting, Purpose::AboveFloor]) <= extra, "seed {seed}");
        }
    }
}
