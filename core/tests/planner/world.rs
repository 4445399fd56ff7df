//! A cluster and its groups on a fake clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{
    Bounds, Group, GroupName, Instance, InstanceId, InstanceState, LaunchFailure,
};
use fleetnode_core::cluster::{Cluster, Node, NodeShape, Pod, Role};
use fleetnode_core::demand::{Demand, FleetRef, Known};
use fleetnode_core::planner::{
    GroupPlan, Memory, Nodes, Plan, Reason, Settings, Snapshot, add_breakdowns, plan, shortfall,
};
use fleetnode_core::pod::{
    Effect, Labels, Operator, Peers, PodShape, Requirement, Rule, RuleKind, Spread, Taint,
};
use fleetnode_core::resources::Resources;
use fleetnode_core::time::Now;
use jiff::Timestamp;

pub(crate) const GIB: i64 = 1 << 30;
pub(crate) const MINUTE: i64 = 60;
pub(crate) const GPU: &str = "nvidia.com/gpu";
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";

/// The time so many seconds into a story.
pub(crate) fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub(crate) fn pod(cpu: i64) -> PodShape {
    PodShape { requests: Resources::new(cpu, 0, 1), ..PodShape::default() }
}

pub(crate) fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

pub(crate) fn taint(key: &str) -> Taint {
    Taint { key: key.to_owned(), value: String::new(), effect: Effect::NoSchedule }
}

pub(crate) fn requirement(key: &str, operator: Operator, values: &[&str]) -> Requirement {
    let values = values.iter().map(|value| (*value).to_owned()).collect();
    Requirement { key: key.to_owned(), operator, values }
}

/// Gives the pod a rule over this topology key, about the pods that `name` stands for.
pub(crate) fn add_rule(pod: &mut PodShape, kind: RuleKind, name: &str, key: &str) -> Arc<Peers> {
    let peers = Arc::new(Peers {
        name: format!("{name} over {key}"),
        topology_key: key.to_owned(),
        selectors: Vec::new(),
    });
    pod.rules.push(Rule { kind, peers: Arc::clone(&peers) });
    peers
}

/// Has such pods spread themselves with a `maxSkew` of 1.
pub(crate) fn spread(pod: &mut PodShape, fleet: &str, key: &str) {
    let peers = add_rule(pod, RuleKind::Spread(Spread::new(1)), &format!("spread of {fleet}"), key);
    pod.member_of.push(peers);
}

pub(crate) fn schedule(from: i64, until: i64, replicas: u32) -> Known {
    let reason = "schedule finals".to_owned();
    Known { from: at(from), until: Some(at(until)), replicas, scheduled: true, reason }
}

/// Asserts that one of the lines holds these words.
#[track_caller]
pub(crate) fn assert_says(lines: &[impl ToString], words: &str) {
    let lines: Vec<_> = lines.iter().map(ToString::to_string).collect();
    assert!(lines.iter().any(|line| line.contains(words)), "no {words:?} in {lines:#?}");
}

/// Asserts that each step of the reasons starts where the last ended, and that they end at the floor.
/// The rows of the breakdown must add up to the size.
fn assert_adds_up(plan: &GroupPlan) {
    let size = plan.reasons.iter().fold(0, |size, reason| match *reason {
        Reason::Packed { nodes, .. } | Reason::NotSized { min: nodes, .. } => nodes,
        Reason::Closed { instances, hold_pods: true, .. } => size + instances,
        Reason::Placed { from, to, .. }
        | Reason::Held { from, to, .. }
        | Reason::Stale { from, to }
        | Reason::CannotLaunch { from, to, .. }
        | Reason::AtMax { from, to, .. }
        | Reason::AtClusterLimit { from, to, .. }
        | Reason::AtMin { from, to, .. } => {
            assert_eq!(from, size, "{plan:#?}");
            to
        }
        _ => size,
    });
    assert_eq!(size, u64::from(plan.floor), "{plan:#?}");
    let rows: u64 = plan.breakdown.iter().map(|row| row.nodes.0).sum();
    assert_eq!(rows, u64::from(plan.size()) * Nodes::ONE.0, "{plan:#?}");
}

#[derive(Clone, Default)]
pub(crate) struct World {
    pub(crate) cluster: Cluster,
    pub(crate) groups: Vec<Arc<Group>>,
    pub(crate) boot_times: BTreeMap<GroupName, Duration>,
    pub(crate) settings: Settings,
    pub(crate) memory: Memory,
    pub(crate) seconds: i64,
    /// How many seconds fleetnode's own wall clock is ahead.
    pub(crate) clock_step: i64,
    /// The latest plan.
    pub(crate) plan: Plan,
    launched: u32,
}

impl World {
    /// Empty groups of 0 to 50 nodes of 4 CPU, each labelled `pool=NAME`, and no hold.
    pub(crate) fn of(groups: &[&str]) -> Self {
        let mut world = Self::default();
        for name in groups {
            let mut group = Group::new((*name).into(), Bounds { min: 0, max: 50 });
            group.template = Ok(Arc::new(NodeShape {
                labels: labels(&[("pool", name)]),
                taints: Vec::new(),
                capacity: Resources::new(4000, 16 * GIB, 58),
                allocatable: Resources::new(3920, 15 * GIB, 58),
            }));
            world.groups.push(Arc::new(group));
        }
        world
    }

    /// The group `games` and the fleet `arena`, of which three pods fit a node.
    pub(crate) fn arena(replicas: u32) -> Self {
        let mut world = Self::of(&["games"]);
        world.add_fleet("arena", pod(1130), replicas);
        world
    }

    /// The same, with its nodes bought, its pods running and an hour gone by.
    pub(crate) fn running(replicas: u32) -> Self {
        let mut world = Self::arena(replicas);
        world.settle();
        world.wait(60 * MINUTE);
        world
    }

    pub(crate) fn add_fleet(&mut self, name: &str, shape: PodShape, replicas: u32) -> &mut Demand {
        let fleet =
            FleetRef { namespace: "default".into(), name: name.into(), ..FleetRef::default() };
        let (fleet, shape) = (Arc::new(fleet), Arc::new(shape));
        self.cluster.fleets.push(Demand { fleet, shape, replicas, ..Demand::default() });
        self.cluster.fleets.last_mut().unwrap()
    }

    /// The first fleet.
    pub(crate) fn fleet(&mut self) -> &mut Demand {
        &mut self.cluster.fleets[0]
    }

    /// The first fleet's pod.
    pub(crate) fn shape(&mut self) -> &mut PodShape {
        Arc::make_mut(&mut self.fleet().shape)
    }

    pub(crate) fn group(&mut self, at: usize) -> &mut Group {
        Arc::make_mut(&mut self.groups[at])
    }

    pub(crate) fn template(&mut self, group: usize) -> &mut NodeShape {
        Arc::make_mut(self.group(group).template.as_mut().unwrap())
    }

    pub(crate) fn node(&mut self, at: usize) -> &mut Node {
        &mut self.cluster.nodes[at]
    }

    pub(crate) fn node_shape(&mut self, at: usize) -> &mut NodeShape {
        Arc::make_mut(&mut self.node(at).shape)
    }

    /// Launches an instance, raising desired capacity if it must. Its ID is its provider ID too.
    pub(crate) fn launch(&mut self, group: usize) -> InstanceId {
        self.launched += 1;
        let id = format!("i-{:03}", self.launched);
        let group = self.group(group);
        group.desired += u32::from(group.missing() == 0);
        group.instances.push(Instance::new(id.as_str().into(), &id, InstanceState::Running));
        id.as_str().into()
    }

    /// Launches an instance that joins at once. Answers its place among the nodes.
    pub(crate) fn add_node(&mut self, group: usize) -> usize {
        let (id, now) = (self.launch(group), at(self.seconds));
        self.cluster.nodes.push(Node {
            name: id.as_str().into(),
            provider_id: id.as_str().into(),
            shape: self.groups[group].template.clone().unwrap(),
            created: now,
            ready: true,
            ready_changed: now,
            ..Node::default()
        });
        self.cluster.nodes.len() - 1
    }

    /// Adds a node that belongs to no group.
    pub(crate) fn add_foreign_node(&mut self) -> usize {
        let name = format!("foreign-{}", self.cluster.nodes.len()).into();
        self.cluster.nodes.push(Node { name, ready: true, ..Node::default() });
        self.cluster.nodes.len() - 1
    }

    /// Terminates the instance of a node, lowering desired capacity.
    pub(crate) fn remove_node(&mut self, at: usize) {
        let node = self.cluster.nodes.remove(at);
        for group in self.groups.iter_mut().map(Arc::make_mut) {
            let before = group.instances.len();
            group.instances.retain(|instance| instance.provider_id != node.provider_id);
            group.desired -= (before - group.instances.len()) as u32;
        }
    }

    pub(crate) fn replica(&self, fleet: usize) -> Pod {
        let shape = Arc::clone(&self.cluster.fleets[fleet].shape);
        Pod { shape, fleet: Some(fleet as u32), role: Role::Replica, ..Pod::default() }
    }

    /// Binds replicas of a fleet to a node.
    pub(crate) fn run(&mut self, fleet: usize, node: usize, count: usize) {
        let replica = self.replica(fleet);
        self.node(node).pods.extend(vec![replica; count]);
    }

    /// Adds unschedulable pods of no fleet.
    pub(crate) fn add_unschedulable(&mut self, shape: PodShape, count: usize) {
        let pod = Pod { shape: Arc::new(shape), unschedulable: true, ..Pod::default() };
        self.cluster.pending.extend(vec![pod; count]);
    }

    pub(crate) fn pods(&mut self) -> impl Iterator<Item = &mut Pod> {
        self.cluster.nodes.iter_mut().flat_map(|node| &mut node.pods)
    }

    pub(crate) fn fail_launch(&mut self, group: usize) {
        let (at, message) = (at(self.seconds), "no capacity".to_owned());
        self.group(group).launch_failure =
            Some(LaunchFailure { at, out_of_capacity: true, message });
    }

    pub(crate) fn wait(&mut self, seconds: i64) -> &mut Self {
        self.seconds += seconds;
        self
    }

    pub(crate) fn now(&self) -> Now {
        Now { wall: at(self.seconds + self.clock_step), ..at(self.seconds).into() }
    }

    /// Plans.
    pub(crate) fn plan(&mut self) -> &Plan {
        let memory = std::mem::take(&mut self.memory);
        (self.plan, self.memory) = plan(&self.snapshot(), memory, self.now());
        let mut plan = std::mem::take(&mut self.plan);
        add_breakdowns(&self.snapshot(), &mut plan);
        self.plan = plan;
        self.plan.groups.iter().for_each(assert_adds_up);
        assert!(self.plan.wake_at.is_none_or(|wake| wake > self.plan.at));
        &self.plan
    }

    /// Plans, and answers the first group's part.
    pub(crate) fn first(&mut self) -> &GroupPlan {
        &self.plan().groups[0]
    }

    /// Plans, and answers the first group's floor.
    pub(crate) fn floor(&mut self) -> u32 {
        self.first().floor
    }

    /// Plans, and answers the first group's floor and target.
    pub(crate) fn sizes(&mut self) -> (u32, u32) {
        (self.floor(), self.plan.groups[0].target)
    }

    /// Plans, and answers the floors in the order of the groups' names.
    pub(crate) fn floors(&mut self) -> Vec<u32> {
        self.plan().groups.iter().map(|group| group.floor).collect()
    }

    /// Plans, and asserts that so many replicas are unplaced, for a reason with these words.
    #[track_caller]
    pub(crate) fn assert_unplaced(&mut self, replicas: u32, words: &str) {
        let unplaced = &self.plan().unplaced;
        let found =
            matches!(&unplaced[..], [it] if it.replicas == replicas && it.reason.contains(words));
        assert!(found, "no {replicas} for {words:?} in {unplaced:#?}");
    }

    pub(crate) fn shortfall(&mut self, group: &str, on_their_way: u32) -> Option<u32> {
        self.plan();
        shortfall(&self.snapshot(), &self.plan, &group.into(), on_their_way)
    }

    pub(crate) fn snapshot(&self) -> Snapshot<'_> {
        let Self { cluster, groups, boot_times, settings, .. } = self;
        Snapshot { cluster, groups, boot_times, settings }
    }
}
