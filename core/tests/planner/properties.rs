//! What holds for any cluster.

use std::cmp::Reverse;
use std::sync::Arc;

use fastrand::Rng;
use fleetnode_core::cluster::{Node, Pod, Role};
use fleetnode_core::pod::{Claim, HOSTNAME, Toleration};
use fleetnode_core::resources::Resources;
use proptest::prelude::{ProptestConfig, any, proptest};
use proptest::test_runner::RngSeed;

use crate::kubernetes::{fits, used};
use crate::world::{GIB, GPU, MINUTE, World, ZONE, labels, pod, schedule, spread, taint};

const NAMES: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];

/// Healthy groups and fleets of all sizes, with some pods running and more wanted.
fn healthy(random: &mut Rng) -> World {
    let names = &NAMES[..*random.choice(&[1, 1, 2, 3, 4, 10]).unwrap()];
    let mut world = World::of(names);
    for group in 0..names.len() {
        let template = world.template(group);
        template.allocatable =
            Resources::new(random.i64(2..=8) * 1000, random.i64(4..=32) * GIB, random.i64(6..=30));
        template.allocatable.set(GPU, *random.choice(&[0, 0, 0, 2]).unwrap());
        template.labels.insert("spot".into(), random.bool().to_string());
        template.labels.insert(ZONE.into(), random.u8(..3).to_string());
        template.taints.extend((random.u8(..4) == 0).then(|| taint("dedicated")));
        let (min, extra) = (random.u32(..6).saturating_sub(3), random.u32(..3));
        let group = world.group(group);
        (group.cloud.min, group.cloud.max) = (min, min + extra + random.u32(..25));
        group.desired = min + extra;
    }
    world.cluster.priorities =
        names.iter().map(|it| ((*it).into(), random.i32(..).signum())).collect();
    world.cluster.daemon_sets = (0..random.u8(..3)).map(|_| Arc::new(pod(150))).collect();
    for fleet in 0..random.u8(1..=5) {
        add_fleet(&mut world, &format!("fleet-{fleet}"), names, random);
    }
    world.buy();
    world.boot();
    world.schedule(random.bool());
    world
        .cluster
        .nodes
        .iter_mut()
        .for_each(|node| node.pods.retain(|it| it.fleet.is_none() || random.bool()));
    world.pods().for_each(|pod| pod.pinned = random.u8(..4) == 0);
    world.cluster.fleets.iter_mut().for_each(|fleet| fleet.replicas += random.u32(..15));
    world.wait(60 * MINUTE).memory = Default::default();
    world
}

fn add_fleet(world: &mut World, name: &str, groups: &[&str], random: &mut Rng) {
    let mut shape = pod(random.i64(1..=25) * 100);
    shape.requests.memory = random.i64(0..4) * GIB;
    match random.u8(..8) {
        0 => shape.requests.set(GPU, 1),
        1 => shape.node_selector = labels(&[("pool", random.choice(groups).unwrap())]),
        2 => shape.node_selector = labels(&[("spot", "true")]),
        3 => shape.claims.push(Claim { name: "host port 80/TCP".into(), takes: 1, per_node: 1 }),
        _ => {}
    }
    let toleration = Toleration { key: Some("dedicated".into()), ..Toleration::default() };
    shape.tolerations.extend(random.bool().then_some(toleration));
    world.add_fleet(name, shape, random.u32(..15));
}

/// The same with everything that can go wrong, and every kind of demand.
pub(crate) fn troubled(random: &mut Rng) -> World {
    let mut world = healthy(random);
    let now = world.seconds;
    for node in &mut world.cluster.nodes {
        match random.u8(..12) {
            0 => node.cordoned = true,
            1 => node.ready = false,
            2 => node.provider_id = "".into(),
            3 => Arc::make_mut(&mut node.shape).allocatable.cpu *= 2,
            4 => node.pods.iter_mut().for_each(|pod| pod.role = Role::Outgoing),
            5 => node.pods.push(Pod { shape: Arc::new(pod(700)), ..Pod::default() }),
            _ => {}
        }
    }
    for group in 0..world.groups.len() {
        match random.u8(..10) {
            0 => world.fail_launch(group),
            1 => world.group(group).launch_suspended = true,
            2 => world.group(group).refused = Some("weights".into()),
            3 => world.group(group).cloud.max = world.groups[group].cloud.min,
            4 => world.group(group).template = Err("broken".into()),
            _ => {}
        }
    }
    for fleet in &mut world.cluster.fleets {
        (fleet.forecast, fleet.surge) = (random.u32(..40), random.u32(..4));
        fleet.known = vec![schedule(now + random.i64(0..400), now + 5000, random.u32(..40))];
        match random.u8(..8) {
            0 => spread(Arc::make_mut(&mut fleet.shape), &fleet.fleet.name, ZONE),
            3 => spread(Arc::make_mut(&mut fleet.shape), &fleet.fleet.name, HOSTNAME),
            1 => Arc::make_mut(&mut fleet.shape).requests.memory = i64::MAX,
            2 => fleet.replicas = u32::MAX,
            _ => {}
        }
    }
    world.add_unschedulable(pod(300), random.usize(..9));
    world.add_unschedulable(pod(1700), random.usize(..9));
    world.settings.buy_for_unschedulable = random.bool();
    world.settings.max_nodes_total = random.bool().then(|| random.u32(..60));
    world
}

fn shuffled(world: &World, random: &mut Rng) -> World {
    let mut other = world.clone();
    let cluster = &mut other.cluster;
    random.shuffle(&mut cluster.fleets);
    let pods = cluster.nodes.iter_mut().flat_map(|node| &mut node.pods).chain(&mut cluster.pending);
    for pod in pods {
        let name = pod.fleet.map(|at| &world.cluster.fleets[at as usize].fleet);
        pod.fleet =
            cluster.fleets.iter().position(|it| Some(&it.fleet) == name).map(|at| at as u32);
    }
    cluster.nodes.iter_mut().for_each(|node| random.shuffle(&mut node.pods));
    random.shuffle(&mut cluster.nodes);
    random.shuffle(&mut cluster.pending);
    random.shuffle(&mut cluster.priorities);
    other.groups.iter_mut().for_each(|it| random.shuffle(&mut Arc::make_mut(it).instances));
    random.shuffle(&mut other.groups);
    other
}

/// Whether a way is found to bind all these pods: a fleet at a time in one of many orders, or, as
/// when fleets share a full group, all mixed.
fn can_bind(nodes: &[Node], fleets: &mut [Vec<Pod>], random: &mut Rng) -> bool {
    (0..20_000).any(|attempt| {
        let mut nodes = nodes.to_vec();
        random.shuffle(fleets);
        let mut pods: Vec<_> = fleets.iter().flatten().collect();
        if attempt >= 1000 {
            random.shuffle(&mut pods);
        }
        pods.into_iter().all(|pod| {
            let node = nodes.iter_mut().find(|node| fits(node, &pod.shape));
            node.map(|node| node.pods.push(pod.clone())).is_some()
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_demand_fits_on_the_floors_nodes(seed in any::<u64>()) {
        let random = &mut Rng::with_seed(seed);
        let mut world = healthy(random);
        // With every pod pinned, the floor's nodes are the occupied ones and some empty ones.
        world.pods().for_each(|pod| pod.pinned = true);
        world.buy();
        world.boot();
        let mut planned = 0;
        for (group, plan) in world.groups.iter().zip(&world.plan.groups) {
            let mut nodes = world.cluster.nodes.clone();
            nodes.retain(|node| group.instance(&(&*node.provider_id).into()).is_some());
            nodes.sort_by_key(|node| Reverse((used(node, "cpu"), used(node, "memory"))));
            nodes.truncate(plan.floor as usize);
            let mut pods = Vec::new();
            for share in &plan.fleets {
                let fleet = world.cluster.fleets.iter().position(|it| it.fleet == share.fleet);
                pods.push(vec![world.replica(fleet.unwrap()); share.coming as usize]);
                planned += share.replicas;
            }
            assert!(can_bind(&nodes, &mut pods, random), "{plan:#?}");
        }
        let unplaced: u32 = world.plan.unplaced.iter().map(|it| it.replicas).sum();
        assert_eq!(planned + unplaced, world.cluster.fleets.iter().map(|it| it.replicas).sum::<u32>());
    }

    #[test]
    fn floors_stay_within_bounds_and_only_empty_nodes_above_them_go(seed in any::<u64>()) {
        let mut world = troubled(&mut Rng::with_seed(seed));
        for minutes in [0, 3, 16] {
            world.wait(minutes * MINUTE).plan();
            for plan in &world.plan.groups {
                assert!(plan.min <= plan.floor && plan.floor <= plan.max, "{plan:#?}");
                assert!(plan.floor <= plan.target && plan.target <= plan.max, "{plan:#?}");
                assert!(plan.removable.len() as u32 <= plan.desired.saturating_sub(plan.floor));
                assert!(!plan.reasons.is_empty());
                for id in &plan.removable {
                    let node = world.cluster.nodes.iter().find(|it| *it.name == *id.as_str());
                    assert!(node.unwrap().pods.iter().all(|pod| pod.role == Role::Daemon));
                }
            }
            let bought: u32 = world.plan.groups.iter().map(|it| it.target.saturating_sub(it.desired)).sum();
            let desired: u32 = world.groups.iter().map(|it| it.desired).sum();
            assert!(bought <= world.settings.max_nodes_total.unwrap_or(u32::MAX).saturating_sub(desired));
        }
    }

    #[test]
    fn the_order_of_objects_does_not_matter(seed in any::<u64>()) {
        let random = &mut Rng::with_seed(seed);
        let mut world = troubled(random);
        let mut other = shuffled(&world, random);
        for minutes in [0, 16] {
            assert_eq!(world.wait(minutes * MINUTE).plan(), other.wait(minutes * MINUTE).plan());
        }
    }

    #[test]
    fn nothing_changes_before_the_wake_up(seed in any::<u64>()) {
        let mut world = troubled(&mut Rng::with_seed(seed));
        for _ in 0..4 {
            world.buy();
            let mut before = world.plan().clone();
            let sleep = before.wake_at.map_or(86_400, |wake| wake.as_second() - before.at.as_second());
            before.at = world.wait(sleep - 1).plan().at;
            assert_eq!(before, world.plan);
            world.wait(1);
        }
    }

    #[test]
    fn carrying_out_a_plan_leaves_nothing_more_to_buy(seed in any::<u64>()) {
        let mut world = healthy(&mut Rng::with_seed(seed));
        world.buy();
        for plan in &world.plan().groups {
            assert!(plan.target <= plan.desired, "{plan:#?}");
        }
    }

    #[test]
    fn steady_demand_reaches_a_fixed_size(seed in any::<u64>()) {
        let random = &mut Rng::with_seed(seed);
        let mut world = healthy(random);
        world.cluster.fleets.iter_mut().for_each(|it| it.forecast = it.replicas + random.u32(..4));
        let pack = random.bool();
        let mut round = || {
            world.wait(MINUTE).buy();
            world.boot();
            world.schedule(pack);
            world.plan();
            world.scale_down();
            world.cluster.nodes.iter().map(|node| node.name.clone()).collect::<Vec<_>>()
        };
        (0..10).for_each(|_| drop(round()));
        let nodes = round();
        (0..3).for_each(|_| assert_eq!(round(), nodes));
    }
}
