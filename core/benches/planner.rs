//! How long a plan takes, from one fleet to Kubernetes' own limit.
//!
//! `cargo bench -p fleetnode-core` runs criterion, and then prints the figures beside their targets.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::Criterion;
use fastrand::Rng;
use fleetnode_core::cloud::{Bounds, Group, Instance, InstanceState};
use fleetnode_core::cluster::{Cluster, Node, NodeShape, Pod, PodKind, Role};
use fleetnode_core::demand::{Demand, FleetRef, Known};
use fleetnode_core::planner::{Memory, Settings, Snapshot, plan};
use fleetnode_core::pod::{Claim, Labels, Peers, PodShape, Rule, RuleKind, Spread};
use fleetnode_core::resources::Resources;
use fleetnode_core::retiring::Causes;
use jiff::Timestamp;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const GIB: i64 = 1 << 30;
const PODS_PER_NODE: usize = 30;
const DAEMON_SETS: usize = 4;
/// A team has a group in each of four zones.
const ZONES: usize = 4;

/// The size and the layout of a cluster.
#[derive(Clone, Copy)]
struct Layout {
    nodes: usize,
    fleets: usize,
    groups: usize,
    /// One fleet in so many has no selector, so that every group is a candidate.
    free_one_in: usize,
    seed: u64,
}

const LIMIT: Layout = Layout { nodes: 5000, fleets: 1000, groups: 200, free_one_in: 10, seed: 1 };
const TENTH: Layout = Layout { nodes: 500, fleets: 100, groups: 20, ..LIMIT };

/// A cluster that is planned again and again, as `run` does.
struct Bench {
    cluster: Cluster,
    groups: Vec<Arc<Group>>,
    memory: Memory,
    settings: Settings,
}

impl Bench {
    /// Every fleet lacks pods and has a forecast; some have a schedule or a rollout too.
    fn new(layout: Layout) -> Self {
        let random = &mut Rng::with_seed(layout.seed);
        let teams = layout.groups.div_ceil(ZONES);
        let mut cluster = Cluster {
            daemon_sets: (0..DAEMON_SETS).map(|_| Arc::new(pod(50, random))).collect(),
            fleets: (0..layout.fleets).map(|at| fleet(at, teams, layout, random)).collect(),
            ..Cluster::default()
        };
        let unfollowed: Vec<_> = (0..layout.fleets).map(|_| Arc::new(pod(200, random))).collect();
        let mut groups: Vec<_> = (0..layout.groups).map(group).collect();
        for at in 0..layout.nodes {
            let (group, team) = (&mut groups[at % layout.groups], at % layout.groups / ZONES);
            let mut node = node(at, group, &cluster.daemon_sets);
            while node.pods.len() < PODS_PER_NODE {
                let fleet = random.usize(..layout.fleets / teams) * teams + team;
                node.pods.push(match random.u8(..5) {
                    0 => Pod { shape: Arc::clone(&unfollowed[fleet]), ..Pod::default() },
                    _ => replica(fleet, &mut cluster.fleets[fleet], random),
                });
            }
            cluster.nodes.push(node);
        }
        for (at, fleet) in cluster.fleets.iter_mut().enumerate() {
            fleet.replicas += 10;
            fleet.forecast = fleet.replicas + 20;
            if at % 7 == 0 {
                let (replicas, reason) = (fleet.replicas * 2, "a schedule".to_owned());
                fleet.known.push(Known {
                    from: NOW,
                    until: None,
                    replicas,
                    scheduled: true,
                    reason,
                });
            }
        }
        Self {
            cluster,
            groups: groups.into_iter().map(Arc::new).collect(),
            memory: Memory::default(),
            settings: Settings::default(),
        }
    }

    /// The limit with every cause on. Half of the pinned pods have gone and most of the rest are
    /// sessions, so every group has a surplus, and each tenth group is outdated too.
    fn retiring() -> Self {
        let (mut bench, random) = (Self::new(LIMIT), &mut Rng::with_seed(1));
        bench.settings.retire = Causes::ALL;
        let Cluster { nodes, fleets, .. } = &mut bench.cluster;
        fleets.iter_mut().for_each(|it| (it.replicas, it.forecast, it.known) = Default::default());
        for node in nodes {
            node.pods.retain(|pod| !pod.pinned || random.bool());
            for pod in &mut node.pods {
                pod.ready = pod.pinned && random.u8(..4) == 0;
                pod.kind = if pod.pinned && !pod.ready { PodKind::Session } else { PodKind::Idle };
                pod.fleet.iter().for_each(|at| fleets[*at as usize].replicas += 1);
            }
            node.busy = node.pods.iter().any(|pod| pod.kind == PodKind::Session);
        }
        for group in bench.groups.iter_mut().step_by(10).map(Arc::make_mut) {
            group.instances.iter_mut().for_each(|it| it.outdated = Some("version 1".into()));
        }
        bench
    }

    /// One fleet and one empty group, as in `simulate`.
    fn tiny(replicas: u32) -> Self {
        let mut bench = Self::new(Layout { nodes: 0, fleets: 1, groups: 1, ..LIMIT });
        bench.cluster.daemon_sets.clear();
        let fleet = &mut bench.cluster.fleets[0];
        (fleet.replicas, fleet.forecast, fleet.known) = (replicas, replicas + 5, Vec::new());
        bench
    }

    fn plan(&mut self) {
        let (boot_times, settings) = (&BTreeMap::new(), &self.settings);
        let snapshot =
            Snapshot { cluster: &self.cluster, groups: &self.groups, boot_times, settings };
        let (plan, memory) = plan(&snapshot, std::mem::take(&mut self.memory), NOW);
        self.memory = memory;
        black_box(plan);
    }
}

/// The mean time of a plan over a short spell in which these take turns, in milliseconds.
///
/// Spells are of one length so that a small plan is interrupted as often as a large one.
fn time(benches: &mut [Bench]) -> f64 {
    let (start, mut plans) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_millis(100) {
        benches.iter_mut().for_each(Bench::plan);
        plans += benches.len();
    }
    start.elapsed().as_secs_f64() * 1e3 / plans as f64
}

/// The median time of each. They take turns, so that a change in the machine's load hits them all.
fn medians<const N: usize>(mut sets: [Vec<Bench>; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..15).map(|_| sets.each_mut().map(|set| time(set))).collect();
    std::array::from_fn(|at| {
        let mut times: Vec<_> = rounds.iter().map(|round| round[at]).collect();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    })
}

fn pod(most_cpu: i64, random: &mut Rng) -> PodShape {
    let requests =
        Resources::new(random.i64(1..=most_cpu / 10) * 10, random.i64(1..=8) * GIB / 8, 1);
    PodShape { requests, ..PodShape::default() }
}

fn fleet(at: usize, teams: usize, layout: Layout, random: &mut Rng) -> Demand {
    let mut shape = pod(1000, random);
    if !(at + at / teams).is_multiple_of(layout.free_one_in) {
        shape.node_selector.insert("team".to_owned(), format!("team-{}", at % teams));
    }
    if random.bool() {
        shape.claims.push(Claim { name: "dynamic ports".to_owned(), takes: 1, per_node: 1001 });
    }
    if at % 13 == 12 {
        let (name, topology_key) =
            (format!("spread of fleet-{at}"), "topology.kubernetes.io/zone".to_owned());
        let peers = Arc::new(Peers { name, topology_key, selectors: Vec::new() });
        shape.member_of.push(Arc::clone(&peers));
        shape.rules.push(Rule { kind: RuleKind::Spread(Spread::new(1)), peers });
    }
    let name = format!("fleet-{at}");
    Demand {
        fleet: Arc::new(FleetRef { namespace: "default".to_owned(), name, ..FleetRef::default() }),
        shape: Arc::new(shape),
        decided_by: "its autoscaler".to_owned(),
        surge: if at % 17 == 16 { 10 } else { 0 },
        ..Demand::default()
    }
}

fn replica(at: usize, fleet: &mut Demand, random: &mut Rng) -> Pod {
    fleet.replicas += 1;
    Pod {
        shape: Arc::clone(&fleet.shape),
        fleet: Some(at as u32),
        role: if fleet.surge > 0 && random.bool() { Role::Outgoing } else { Role::Replica },
        pinned: !fleet.shape.claims.is_empty(),
        unschedulable: false,
        ..Pod::default()
    }
}

fn group(at: usize) -> Group {
    let mut labels: Labels =
        (0..10).map(|n| (format!("example.com/label-{n}"), "x".to_owned())).collect();
    labels.insert("team".to_owned(), format!("team-{}", at / ZONES));
    labels.insert("topology.kubernetes.io/zone".to_owned(), format!("zone-{}", at % ZONES));
    let mut size = Resources::new(15_890, (32 + at as i64 % 12 * 4) * GIB, 110);
    size.set("ephemeral-storage", 80 * GIB);
    let shape = NodeShape { labels, taints: Vec::new(), capacity: size.clone(), allocatable: size };
    let mut group =
        Group::new(format!("group-{at}").as_str().into(), Bounds { min: 0, max: 10_000 });
    group.template = Ok(Arc::new(shape));
    group
}

/// A ready node of the group. One in seven shares its shape with none, as if labelled by hand.
fn node(at: usize, group: &mut Group, daemon_sets: &[Arc<PodShape>]) -> Node {
    let id = format!("i-{at:017x}");
    let provider_id = format!("aws:///us-east-1a/{id}");
    group.instances.push(Instance::new(id.as_str().into(), &provider_id, InstanceState::Running));
    group.desired += 1;
    let shape = group.template.clone().unwrap_or_default();
    let daemon = |shape| Pod { shape: Arc::clone(shape), role: Role::Daemon, ..Pod::default() };
    Node {
        name: id.into(),
        provider_id: provider_id.into(),
        shape: if at.is_multiple_of(7) { Arc::new(NodeShape::clone(&shape)) } else { shape },
        ready: true,
        pods: daemon_sets.iter().map(daemon).collect(),
        ..Node::default()
    }
}

fn main() {
    let mut benches = [
        ("ten replicas", Bench::tiny(10)),
        ("two billion replicas", Bench::tiny(2_000_000_000)),
        ("a tenth of the limit", Bench::new(TENTH)),
        ("the limit", Bench::new(LIMIT)),
        ("the limit, no selectors", Bench::new(Layout { free_one_in: 1, ..LIMIT })),
        ("the limit, one group", Bench::new(Layout { groups: 1, ..LIMIT })),
        ("the limit, retiring", Bench::retiring()),
    ];
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for (name, bench) in &mut benches {
        criterion.bench_function(name, |runner| runner.iter(|| bench.plan()));
    }
    // `cargo test` runs each benchmark once, unoptimised, only to see that it works.
    let given = |flag| std::env::args().any(|arg| arg == flag);
    if !given("--bench") || given("--profile-time") {
        return;
    }
    // One small cluster stays in the processor's caches and branch predictor from plan to plan, and
    // a large one cannot. Ten different small ones in turn are as much input as the large one.
    let tenths = (1..=10).map(|seed| Bench::new(Layout { seed, ..TENTH })).collect();
    let [ten, billions, tenth, limit, free, one, retiring] = benches.map(|(_, bench)| vec![bench]);
    let [ten, billions, tenth, tenths, limit, free, one, retiring] =
        medians([ten, billions, tenth, tenths, limit, free, one, retiring]);
    println!("5,000 nodes, 150,000 pods, 1,000 fleets, 200 groups: {limit:.1} ms (target: 100 ms)");
    println!(
        "  with no selector on any fleet: {free:.1} ms; with all nodes in one group: {one:.1} ms"
    );
    println!("  with retiring on: {retiring:.1} ms");
    println!("ten times the input costs {:.1} times as much (target: 12)", limit / tenth);
    println!("  against ten small clusters planned in turn: {:.1} times", limit / tenths);
    println!("ten replicas: {:.1} µs; two billion: {:.1} µs", ten * 1e3, billions * 1e3);
}
