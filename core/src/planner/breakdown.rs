//! A group's size as a table whose rows add up to it.
//!
//! A pod takes one part in as many as its node has room for. What pods leave goes to each further
//! purpose in turn, so nothing is counted twice.

use std::cmp::Reverse;
use std::sync::Arc;

use super::explanation::row::{Nodes, Owner, Purpose, Row};
use super::explanation::sizing::merged;
use super::input::Snapshot;
use super::plan::{GroupPlan, Plan};
use super::survey::members::{NodeIndex, State};
use super::survey::room::Room;
use crate::cloud::{Group, Money};
use crate::cluster::{Cluster, Node, Pod, PodKind, Role};

/// The most owners that a table spells out for one purpose.
const OWNERS: usize = 5;
const HUNDREDTH: u64 = Nodes::ONE.0 / 100;

/// Gives each group its short table, in hundredths of a node.
pub fn add_breakdowns(snapshot: &Snapshot, plan: &mut Plan) {
    let tables = breakdowns(snapshot, plan, GroupPlan::size);
    for (group, rows) in plan.groups.iter_mut().zip(tables) {
        group.breakdown = priced(rounded(shortened(rows)), group);
    }
}

/// For each of the plan's groups, exact rows for every owner, which add up to its `size`.
pub fn breakdowns(snapshot: &Snapshot, plan: &Plan, size: fn(&GroupPlan) -> u32) -> Vec<Vec<Row>> {
    let index = NodeIndex::new(&snapshot.cluster.nodes);
    let tables = with_groups(snapshot, plan).map(|(group, plan)| {
        priced(share_out(claims(group, plan, &index, snapshot.cluster), plan, size(plan)), plan)
    });
    tables.collect()
}

/// Each group with its plan.
pub(super) fn with_groups<'a>(
    snapshot: &Snapshot<'a>,
    plan: &'a Plan,
) -> impl Iterator<Item = (&'a Group, &'a GroupPlan)> + use<'a> {
    let mut groups: Vec<&Group> = snapshot.groups.iter().map(|group| &**group).collect();
    groups.sort_by_key(|group| &group.name);
    groups.into_iter().zip(&plan.groups)
}

/// What the node's pods fill of it, by purpose and owner. DaemonSets are part of the node.
pub(super) fn filled(node: &Node, cluster: &Cluster) -> Vec<Row> {
    let mut room = Room::new(&node.shape.allocatable);
    let daemons = node.pods.iter().filter(|pod| pod.role == Role::Daemon);
    daemons.for_each(|pod| room.take(&pod.shape, 1));
    let key = |pod: &&Pod| (purpose(pod), pod.fleet, pod.owner, Arc::as_ptr(&pod.shape));
    let mut pods: Vec<_> = node.pods.iter().filter(|pod| pod.role != Role::Daemon).collect();
    pods.sort_unstable_by_key(key);
    let rows = pods.chunk_by(|one, other| key(one) == key(other)).map(|alike| {
        let (pod, count) = (alike[0], alike.len() as u64);
        let nodes = Nodes::filled_by(count, room.fit(&pod.shape));
        Row::new(purpose(pod), Owner::of(pod, cluster), count, nodes)
    });
    let mut rows: Vec<_> = rows.collect();
    // Pods that run out of different resources share a node better than their parts say.
    let whole = total(&rows).max(Nodes::ONE.0);
    rows.iter_mut().for_each(|row| row.nodes.0 = row.nodes.0 * Nodes::ONE.0 / whole);
    rows
}

fn purpose(pod: &Pod) -> Purpose {
    match (pod.kind, pod.role, pod.fleet) {
        (PodKind::Session, ..) => Purpose::Sessions,
        (_, Role::Outgoing, _) => Purpose::OldPods,
        (PodKind::Idle, Role::Replica, Some(_)) => Purpose::Idle,
        _ => Purpose::OtherPods,
    }
}

fn total(rows: &[Row]) -> u64 {
    rows.iter().map(|row| row.nodes.0).fold(0, u64::saturating_add)
}

/// The pods that run, the room that none can use, and the pods to come.
fn claims(group: &Group, plan: &GroupPlan, index: &NodeIndex, cluster: &Cluster) -> Vec<Row> {
    let mut rows = plan.sizing.coming.clone();
    for instance in group.live() {
        let node = index.node(instance);
        let pods = node.map(|node| filled(node, cluster)).unwrap_or_default();
        let closed = match plan.sizing.state(&instance.id) {
            // An empty surplus node is in the floor or above it, like an open one.
            State::Ready if pods.is_empty() => None,
            _ if node.is_some_and(|node| node.retiring.is_some()) => Some(Purpose::Retiring),
            State::Retiring => Some(Purpose::Retiring),
            State::Coming if !pods.is_empty() => Some(Purpose::Unusable),
            State::Coming | State::Ready => None,
            _ => Some(Purpose::Unusable),
        };
        let free = Nodes(Nodes::ONE.0 - total(&pods));
        rows.extend(closed.map(|purpose| Row::new(purpose, None, 0, free)));
        rows.extend(pods);
    }
    merged(rows)
}

/// Gives each row its claim for as long as `size` lasts, and the rest to the steps of the floor.
fn share_out(mut rows: Vec<Row>, plan: &GroupPlan, size: u32) -> Vec<Row> {
    // Pods to come that run out of different resources need fewer nodes than their parts say.
    let first_coming = rows.partition_point(|row| row.purpose < Purpose::Waiting);
    let (present, coming) = rows.split_at_mut(first_coming);
    let needed = (plan.sizing.needed + plan.sizing.above) * Nodes::ONE.0;
    let (room, claimed) = (needed.saturating_sub(total(present)), total(coming));
    for row in coming.iter_mut().filter(|_| claimed > room) {
        row.nodes.0 = (u128::from(row.nodes.0) * u128::from(room) / u128::from(claimed)) as u64;
    }
    let (size, mut used) = (u64::from(size) * Nodes::ONE.0, 0);
    for row in &mut rows {
        row.nodes.0 = row.nodes.0.min(size - used);
        used += row.nodes.0;
    }
    let (sizing, floor) = (&plan.sizing, u64::from(plan.floor));
    let settled = u64::from(plan.desired.saturating_sub(plan.coming));
    let in_floor = |nodes: u64| (nodes.min(floor) + sizing.above) * Nodes::ONE.0;
    let levels = [
        (Purpose::LeftOver, in_floor(sizing.needed)),
        (Purpose::Minimum, in_floor(sizing.least)),
        (Purpose::Hold, in_floor(floor)),
        (Purpose::AboveFloor, settled * Nodes::ONE.0),
        (Purpose::Booting, size),
    ];
    for (purpose, level) in levels {
        let more = level.min(size).saturating_sub(used);
        rows.push(Row::new(purpose, None, 0, Nodes(more)));
        used += more;
    }
    rows.retain(|row| row.pods > 0 || row.nodes.0 > 0);
    rows
}

/// Each purpose's largest owners, and one row for the rest.
fn shortened(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(|row| (row.purpose, Reverse(row.nodes)));
    let short = rows.chunk_by(|one, other| one.purpose == other.purpose).flat_map(|rows| {
        let (told, rest) = rows.split_at(if rows.len() > OWNERS + 1 { OWNERS } else { rows.len() });
        let pods = rest.iter().map(|row| row.pods).sum();
        let owner = Some(Owner::Several(rest.len() as u64));
        let rest = rest.first().map(|row| Row::new(row.purpose, owner, pods, Nodes(total(rest))));
        told.iter().cloned().chain(rest)
    });
    short.collect()
}

/// Rounds the running total, so that the rows still add up as they are shown.
fn rounded(mut rows: Vec<Row>) -> Vec<Row> {
    let (mut exact, mut shown) = (0, 0);
    for row in &mut rows {
        exact += row.nodes.0;
        row.nodes.0 = (exact + HUNDREDTH / 2) / HUNDREDTH * HUNDREDTH - shown;
        shown += row.nodes.0;
    }
    rows.retain(|row| row.nodes.0 > 0 || (row.pods > 0 && row.purpose != Purpose::OtherPods));
    rows
}

fn priced(mut rows: Vec<Row>, plan: &GroupPlan) -> Vec<Row> {
    for row in &mut rows {
        row.hourly_cost =
            plan.price.and_then(|it| Money::from_units(it.hourly.units() * row.nodes.as_f64()));
    }
    rows
}
