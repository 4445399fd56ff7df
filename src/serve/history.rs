//! What the service has seen since it started: sizes and changes for the page, and totals for metrics.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use fleetnode_core::cloud::GroupName;
use fleetnode_core::cluster::Role;
use fleetnode_core::planner::{Owner, Purpose, Row, breakdowns};
use fleetnode_core::time::elapsed;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::executor::{Action, ActionKind, PlanView};

/// How often the latest plan is taken in.
pub(super) const TICK: Duration = Duration::from_secs(5);
/// How far back the page looks, and in what steps.
pub(super) const SPAN: Duration = Duration::from_secs(6 * 3600);
const STEP: Duration = Duration::from_secs(60);
const CHANGES: usize = 50;
/// A total is dropped this long after its row, so that fleets that are gone leave no series.
const KEEP_TOTALS: Duration = Duration::from_secs(24 * 3600);
/// A node counts as never used once it has been there this long with no pod.
const UNUSED_AFTER: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub(super) struct History {
    /// The view that the rows are of. It is large, and must not be kept alive.
    of: Weak<PlanView>,
    started: Option<Timestamp>,
    pub(super) groups: BTreeMap<GroupName, GroupHistory>,
    /// The latest first.
    pub(super) changes: VecDeque<(Timestamp, Action)>,
}

#[derive(Default)]
pub(super) struct GroupHistory {
    /// What its desired capacity is the sum of.
    pub(super) rows: Vec<Row>,
    pub(super) samples: VecDeque<Sample>,
    /// By purpose and `namespace/name` of the fleet, which is empty for rows of none.
    pub(super) totals: BTreeMap<(Purpose, String), Total>,
    pub(super) nodes: FxHashMap<Arc<str>, NodeHistory>,
    /// The nodes that have gone without ever running a pod, and the others that have gone.
    pub(super) removed: [u64; 2],
}

/// A group at one moment, in nodes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Sample {
    pub(super) at: Timestamp,
    /// What the pods that run or wait fill.
    pub(super) demand: f64,
    pub(super) floor: u32,
    pub(super) nodes: u32,
}

#[derive(Default)]
pub(super) struct Total {
    pub(super) node_seconds: f64,
    pub(super) cost: Option<f64>,
    seen: Timestamp,
}

#[derive(Clone, Copy)]
pub(super) struct NodeHistory {
    first_seen: Timestamp,
    /// One that was there at the start is taken to have been used.
    used: bool,
    /// Since when it has been seen with a session.
    pub(super) busy_since: Option<Timestamp>,
}

impl History {
    pub(super) fn note(&mut self, action: Action, now: Timestamp) {
        // These follow every allocation, and would bury the rest.
        if !matches!(action.kind, ActionKind::Protected | ActionKind::Unprotected) {
            self.changes.truncate(CHANGES - 1);
            self.changes.push_front((now, action));
        }
    }

    /// Brings each group's rows and nodes up to date.
    pub(super) fn follow(&mut self, view: &Arc<PlanView>, now: Timestamp) {
        if std::mem::replace(&mut self.of, Arc::downgrade(view)).ptr_eq(&self.of) {
            return;
        }
        let started = *self.started.get_or_insert(now);
        self.groups.retain(|name, _| view.group(name).is_some());
        let tables = breakdowns(&view.snapshot(), &view.plan, |group| group.desired);
        for (group, rows) in view.groups.iter().zip(tables) {
            let history = self.groups.entry(group.name.clone()).or_default();
            let mut before = std::mem::take(&mut history.nodes);
            for node in group.live().filter_map(|instance| view.node(instance)) {
                let new = NodeHistory { first_seen: now, used: now == started, busy_since: None };
                let mut seen = before.remove(&node.name).unwrap_or(new);
                seen.used |= node.pods.iter().any(|pod| pod.role != Role::Daemon);
                seen.busy_since = node.busy.then(|| seen.busy_since.unwrap_or(now));
                history.nodes.insert(node.name.clone(), seen);
            }
            before.values().for_each(|gone| history.removed[usize::from(gone.used)] += 1);
            history.rows = rows;
        }
    }

    /// Adds the time that has `passed` to each row's total, and takes a sample if one is due.
    pub(super) fn tick(&mut self, view: &Arc<PlanView>, passed: Duration, now: Timestamp) {
        self.follow(view, now);
        for (plan, history) in view.plan.groups.iter().zip(self.groups.values_mut()) {
            for row in &history.rows {
                let fleet = match &row.owner {
                    Some(Owner::Fleet(fleet)) => fleet.to_string(),
                    _ => String::new(),
                };
                let total = history.totals.entry((row.purpose, fleet)).or_default();
                total.node_seconds += row.nodes.as_f64() * passed.as_secs_f64();
                if let Some(hourly) = row.hourly_cost {
                    *total.cost.get_or_insert(0.0) +=
                        hourly.units() * passed.as_secs_f64() / 3600.0;
                }
                total.seen = now;
            }
            history.totals.retain(|_, total| elapsed(total.seen, now) < KEEP_TOTALS);
            history.samples.retain(|sample| sample.at <= now && elapsed(sample.at, now) <= SPAN);
            if history.samples.back().is_none_or(|last| elapsed(last.at, now) >= STEP) {
                let sample = history.sample(plan.floor, plan.desired, now);
                history.samples.push_back(sample);
            }
        }
    }
}

impl GroupHistory {
    pub(super) fn sample(&self, floor: u32, nodes: u32, at: Timestamp) -> Sample {
        let demand = self.nodes_for(|it| it <= Purpose::OtherPods || it == Purpose::Waiting);
        Sample { at, demand, floor, nodes }
    }

    pub(super) fn nodes_for(&self, test: impl Fn(Purpose) -> bool) -> f64 {
        let rows = self.rows.iter().filter(|row| test(row.purpose));
        rows.fold(0.0, |sum, row| sum + row.nodes.as_f64())
    }

    /// The nodes that have long waited for their first pod, beyond those that the operator asked for.
    pub(super) fn never_used(&self, now: Timestamp) -> f64 {
        let unused = self
            .nodes
            .values()
            .filter(|it| !it.used && elapsed(it.first_seen, now) >= UNUSED_AFTER);
        let asked = self.nodes_for(|it| matches!(it, Purpose::Minimum | Purpose::Schedule));
        (unused.count() as f64 - asked.ceil()).max(0.0)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use fleetnode_core::cloud::{
        Bounds, Group, Instance, InstanceState, Money, Price, PriceSource,
    };
    use fleetnode_core::cluster::{Cluster, Node, NodeShape, Pod, PodKind};
    use fleetnode_core::demand::{Demand, FleetRef};
    use fleetnode_core::pod::PodShape;
    use fleetnode_core::resources::Resources;
    use fleetnode_core::time::after;

    use super::*;
    use crate::service::Planning;

    /// One group at 0.36 an hour, whose nodes have room for 4 pods: each with so many sessions and idle replicas.
    pub(crate) fn view(nodes: &[(usize, usize)]) -> Arc<PlanView> {
        let shape =
            Arc::new(PodShape { requests: Resources::new(1000, 0, 1), ..Default::default() });
        let offer =
            Arc::new(NodeShape { allocatable: Resources::new(4000, 1, 9), ..Default::default() });
        let fleet =
            FleetRef { namespace: "team".into(), name: "arena".into(), ..Default::default() };
        let idle =
            Pod { shape: shape.clone(), fleet: Some(0), role: Role::Replica, ..Default::default() };
        let session = Pod { kind: PodKind::Session, pinned: true, ..idle.clone() };
        let mut group = Group::new("games".into(), Bounds { min: 0, max: 9999 });
        group.price = Some(Price { hourly: Money(360_000), source: PriceSource::Tag });
        let mut cluster = Cluster::default();
        for (at, &(sessions, others)) in nodes.iter().enumerate() {
            let name = format!("n{at}");
            group.instances.push(Instance::new(
                name.as_str().into(),
                &name,
                InstanceState::Running,
            ));
            cluster.nodes.push(Node {
                name: name.as_str().into(),
                provider_id: name.into(),
                shape: offer.clone(),
                ready: true,
                busy: sessions > 0,
                pods: [vec![session.clone(); sessions], vec![idle.clone(); others]].concat(),
                ..Default::default()
            });
        }
        group.desired = nodes.len() as u32;
        let replicas = cluster.nodes.iter().map(|node| node.pods.len() as u32).sum();
        cluster.fleets.push(Demand { fleet: fleet.into(), shape, replicas, ..Default::default() });
        let mut planning = Planning::new(Default::default());
        Arc::new(planning.plan(cluster, vec![group.into()], Timestamp::UNIX_EPOCH))
    }

    fn at(seconds: u64) -> Timestamp {
        after(Timestamp::UNIX_EPOCH, Duration::from_secs(seconds))
    }

    #[test]
    fn a_fleets_idle_replicas_are_totalled_in_node_seconds_and_money() {
        let (mut history, view) = (History::default(), view(&[(2, 1), (0, 2)]));
        (1..=100).for_each(|step| history.tick(&view, TICK, at(step * 5)));
        let games = &history.groups["games"];
        let idle = &games.totals[&(Purpose::Idle, "team/arena".to_owned())];
        assert_eq!(idle.node_seconds, 0.75 * 500.0);
        assert!((idle.cost.unwrap() - 0.0375).abs() < 1e-9);
        assert_eq!(games.totals.values().map(|it| it.node_seconds).sum::<f64>(), 2.0 * 500.0);
        assert_eq!((games.samples.len(), games.samples[0].demand), (9, 1.25));
    }

    #[test]
    fn a_node_is_never_used_only_if_it_was_seen_to_come_and_stayed_empty() {
        let mut history = History::default();
        history.follow(&view(&[(0, 0)]), at(0));
        history.follow(&view(&[(0, 0), (0, 1), (0, 0)]), at(10));
        history.follow(&view(&[(0, 0), (0, 0), (0, 0)]), at(20));
        let unused = [1000, 2000].map(|seconds| history.groups["games"].never_used(at(seconds)));
        assert_eq!(unused, [0.0, 1.0]);
        history.follow(&view(&[]), at(2000));
        assert_eq!(history.groups["games"].removed, [1, 2]);
    }
}
