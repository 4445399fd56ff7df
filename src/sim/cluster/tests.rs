//! The simulated cluster's own rules, and a day of sessions on it.

use fleetnode_core::cloud::CloudProvider;
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::Settings;
use futures::executor::block_on;

use super::autoscaler::Autoscaler;
use super::fleet::Conflict;
use super::nodes::{Replica, ReplicaState};
use super::*;
use crate::executor::Mode;

const HOUR: Duration = Duration::from_secs(3600);
const UNNEEDED: Duration = Duration::from_secs(600);

/// Three nodes of three pods, and this many Ready replicas.
fn three_nodes(placement: Placement, replicas: u32) -> SimCluster {
    let spec = Spec { placement, ..Spec::default() };
    let cluster = SimCluster::new(spec, &[("games", Bounds { min: 3, max: 9 })]);
    cluster.step(replicas);
    cluster.step(replicas);
    cluster
}

fn each_node<T>(cluster: &SimCluster, read: impl Fn(&Node) -> T) -> Vec<T> {
    cluster.fleet().nodes.iter().map(|(_, node)| read(node)).collect()
}

fn pods(cluster: &SimCluster) -> Vec<usize> {
    each_node(cluster, |node| node.replicas.len())
}

#[test]
fn packed_fills_the_fullest_node_and_empties_the_emptiest() {
    let cluster = three_nodes(Placement::Packed, 7);
    assert_eq!(pods(&cluster), [1, 3, 3]);
    (0..4).for_each(|_| cluster.arrive(HOUR));
    assert_eq!(each_node(&cluster, Node::sessions), [0, 1, 3]);
    cluster.step(5);
    assert_eq!(pods(&cluster), [0, 2, 3]);
    cluster.step(0);
    assert_eq!(pods(&cluster), [0, 1, 3], "a scale-down takes no session");
}

#[test]
fn spread_fills_the_emptiest_node_and_takes_the_oldest_replica() {
    let cluster = three_nodes(Placement::Spread, 7);
    assert_eq!(pods(&cluster), [3, 2, 2]);
    (0..2).for_each(|_| cluster.arrive(HOUR));
    assert_eq!(each_node(&cluster, Node::sessions), [1, 1, 0]);
    cluster.step(5);
    assert_eq!(pods(&cluster), [2, 2, 1]);
}

#[test]
fn a_taint_keeps_pods_off_a_node_but_not_sessions() {
    let cluster = three_nodes(Placement::Packed, 1);
    let name = each_node(&cluster, |node| node.name.clone()).remove(2);
    cluster.fleet().nodes.set_taint(&name, "closed", Some(""));
    cluster.arrive(HOUR);
    cluster.step(9);
    assert_eq!((pods(&cluster), cluster.waiting()), (vec![3, 3, 1], 2));
    let node = cluster.snapshot().nodes.remove(2);
    assert_eq!((node.busy, &*node.shape.taints[0].key), (true, "closed"));
    cluster.fleet().nodes.set_taint(&name, "closed", None);
    cluster.step(9);
    assert_eq!(cluster.waiting(), 0);
}

#[test]
fn deleting_an_idle_replica_loses_to_an_allocation() {
    let cluster = three_nodes(Placement::Packed, 2);
    let read: Vec<Replica> = each_node(&cluster, |node| node.replicas.clone()).remove(2);
    let mut fleet = cluster.fleet();
    assert_eq!(fleet.allocate(), Some(read[0].id));
    assert_eq!(fleet.delete_unchanged(read[0]), Err(Conflict));
    fleet.set_state(read[0].id, ReplicaState::Ready);
    assert_eq!(fleet.delete_unchanged(read[0]), Err(Conflict), "it was used in between");
    assert_eq!(fleet.delete_unchanged(read[1]), Ok(()));
    assert_eq!((fleet.delete_unchanged(read[1]), fleet.pending()), (Err(Conflict), 1));
}

#[test]
fn a_session_waits_for_a_pod_to_start_and_takes_its_replica_with_it() {
    let cluster = three_nodes(Placement::Packed, 0);
    cluster.arrive(2 * STEP);
    cluster.step(1);
    assert_eq!(cluster.sessions().waiting(), 1);
    cluster.step(1);
    assert_eq!(cluster.sessions().waited, 2 * STEP);
    cluster.step(0);
    assert_eq!(pods(&cluster), [0, 0, 1]);
    cluster.step(0);
    assert_eq!(pods(&cluster), [0, 0, 0]);
    assert_eq!(cluster.sessions().cut_short, 0);
}

#[test]
fn an_instance_that_ends_cuts_its_sessions_short() {
    let cluster = three_nodes(Placement::Packed, 3);
    (0..2).for_each(|_| cluster.arrive(2 * STEP));
    let busy = each_node(&cluster, |node| node.instance.clone()).remove(2);
    block_on(cluster.cloud.terminate(
        &Gate::sole_writer().permit().unwrap(),
        &"games".into(),
        &busy,
        false,
    ))
    .unwrap();
    (0..3).for_each(|_| cluster.step(3));
    assert_eq!(cluster.sessions().cut_short, 2);
    assert_eq!(pods(&cluster), [0, 3]);
}

#[test]
fn the_autoscaler_buys_once_for_pending_pods_and_removes_a_node_that_stayed_empty() {
    let cluster = three_nodes(Placement::Packed, 0);
    let mut autoscaler = Autoscaler::new(UNNEEDED);
    let mut desired_after = |replicas, span: Duration| {
        for _ in 0..span.as_secs() / STEP.as_secs() {
            cluster.step(replicas);
            block_on(cluster.cloud.refresh()).unwrap();
            block_on(autoscaler.run_once(&cluster, &*cluster.cloud));
        }
        cluster.cloud.groups()[0].desired
    };
    assert_eq!(desired_after(13, STEP), 5);
    assert_eq!(desired_after(13, HOUR), 5);
    assert_eq!(desired_after(100, HOUR), 9);
    assert_eq!(desired_after(12, UNNEEDED), 9);
    assert_eq!(desired_after(12, STEP), 4);
    assert_eq!(desired_after(0, HOUR), 3);
}

/// Sessions rise to about `peak` and fall again over `hours`. Returns their mean wait in seconds.
fn mean_wait(placement: Placement, with_fleetnode: bool, peak: u32, hours: u32) -> f64 {
    let spec = Spec { placement, pods_per_node: 16, ..Spec::default() };
    let cluster = Arc::new(SimCluster::new(spec, &[("games", Bounds { min: 1, max: peak })]));
    let settings = Settings { hold: UNNEEDED / 5, ..Settings::default() };
    let start = Fleetnode::start(&cluster, Gate::sole_writer(), Mode::Plugin, settings);
    let (mut fleetnode, mut autoscaler) = (block_on(start), Autoscaler::new(UNNEEDED));
    let (mut random, steps) = (fastrand::Rng::with_seed(1), hours * 360);
    for step in 0..steps + 3 * 360 {
        cluster.advance();
        // A session lasts 180 steps on average.
        let wanted = peak * 2 * step.min(steps.saturating_sub(step)) / steps;
        for _ in 0..(wanted + random.u32(0..180)) / 180 {
            cluster.arrive(STEP * random.u32(60..300));
        }
        let (running, waiting) = (|| cluster.fleet().sessions(), || cluster.sessions().waiting());
        let replicas = running() + waiting() + 4;
        cluster.fleet().scale(replicas);
        block_on(cluster.cloud.refresh()).unwrap();
        if with_fleetnode {
            fleetnode.plan(cluster.snapshot(), cluster.now());
            block_on(fleetnode.reconcile());
            block_on(autoscaler.run_once(&cluster, &fleetnode));
        } else {
            block_on(autoscaler.run_once(&cluster, &*cluster.cloud));
        }
    }
    assert!(cluster.cloud.groups()[0].desired <= 4, "only the buffer's nodes are left");
    let sessions = cluster.sessions();
    assert_eq!((sessions.cut_short, sessions.waiting()), (0, 0));
    sessions.waited.as_secs_f64() / sessions.started as f64
}

#[test]
fn through_a_rise_and_a_fall_no_session_ends_and_fleetnode_shortens_the_wait() {
    for placement in [Placement::Packed, Placement::Spread] {
        let [alone, with] = [false, true].map(|with| mean_wait(placement, with, 300, 3));
        assert!(with < alone / 2.0, "{placement:?}: {with} s against {alone} s");
    }
}
