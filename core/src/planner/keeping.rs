//! Each node of the groups, and what keeps it there.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::breakdown::{filled, with_groups};
use super::explanation::row::{Nodes, Owner, Purpose};
use super::explanation::words::Count;
use super::input::{Settings, Snapshot};
use super::plan::{GroupPlan, Plan};
use super::retiring::replacing::would_return;
use super::survey::members::{NodeIndex, State};
use super::survey::roll::Halt;
use crate::cloud::{Group, GroupName, Instance, InstanceId};
use crate::cluster::{Cluster, Node, PodKind, Role};
use crate::retiring::{Cause, Causes, Retiring};

/// One instance of a group. Serialised, it is an item of `/nodes`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeReport {
    /// Its node's, or until it has one the instance's ID.
    pub name: Arc<str>,
    pub group: GroupName,
    pub state: NodeState,
    pub sessions: u64,
    /// Its pods that can be replaced without loss.
    pub idle: u64,
    /// Empty if it may be removed.
    pub kept_by: Vec<Keeper>,
    pub instance: InstanceId,
    /// How it differs from what its group launches now.
    pub outdated: Option<Arc<str>>,
    pub retiring: Option<Retiring>,
    /// What its sessions fill of it, and what all its pods do.
    #[serde(skip)]
    pub filled: (Nodes, Nodes),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeState {
    Ready,
    Retiring,
    Cordoned,
    Tainted,
    Unready,
    Booting,
}

impl Display for NodeState {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ready => "ready",
            Self::Retiring => "retiring",
            Self::Cordoned => "cordoned",
            Self::Tainted => "tainted",
            Self::Unready => "unready",
            Self::Booting => "booting",
        })
    }
}

impl Serialize for NodeState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One thing that keeps a node.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Keeper {
    Pods {
        stay: Stay,
        owner: Option<Owner>,
        count: u64,
    },
    Annotation,
    Protection,
    /// The floor, and what it keeps free room for.
    Floor(u32, Vec<Purpose>),
    AwaitingRoom(Cause),
    Queued(Cause),
    Halted(Halt),
    NeverJoined,
}

/// Why pods are still on their node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stay {
    Session,
    Blocker,
    /// It tolerates the taint of its retiring node.
    Returning,
    /// It is idle, and cannot be evicted.
    Pinned,
    Evictable,
    Terminating,
}

impl Display for Keeper {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods { stay, owner, count } => {
                let (noun, note) = match stay {
                    Stay::Session => ("session", ""),
                    Stay::Blocker => ("pod", " that cannot be moved"),
                    Stay::Returning => ("pod", " with a toleration for the retiring taint"),
                    Stay::Pinned => ("idle replica", " that cannot be evicted"),
                    Stay::Evictable => ("pod", " that could be evicted"),
                    Stay::Terminating => ("terminating pod", ""),
                };
                let owner = owner.as_ref().map(|owner| format!(" of {owner}")).unwrap_or_default();
                write!(f, "{}{owner}{note}", Count(*count, noun))
            }
            Self::Annotation => f.write_str("the annotation scale-down-disabled"),
            Self::Protection => f.write_str("scale-in protection"),
            Self::Floor(floor, purposes) => {
                let purposes: Vec<_> = purposes.iter().map(Purpose::to_string).collect();
                let lead_in = if purposes.is_empty() { "" } else { ", which has room for " };
                write!(f, "the group's floor of {floor}{lead_in}{}", purposes.join(", and for "))
            }
            Self::AwaitingRoom(cause) => {
                write!(f, "the wait for room on ready nodes, before it retires as {cause}")
            }
            Self::Queued(cause) => write!(f, "the wait for its turn to retire as {cause}"),
            Self::Halted(halt) => write!(f, "a halt in replacing nodes: {halt}"),
            Self::NeverJoined => f.write_str("an instance that never joined the cluster"),
        }
    }
}

impl Serialize for Keeper {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Keeper {
    /// What would make it let go of a node that is retiring, or is not. `causes` are its group's.
    pub fn remedy(&self, retiring: bool, causes: Causes, settings: &Settings) -> &'static str {
        let surplus = causes.contains(Cause::Surplus);
        match (self, retiring) {
            (Self::Pods { stay, .. }, _) => match (stay, retiring) {
                (Stay::Session, true) => "It goes when its sessions have ended.",
                (Stay::Session, false) if surplus => {
                    "Its sessions must end. It is closed to new ones once the group can do without it."
                }
                (Stay::Session, false) => {
                    "Its sessions must end, and new ones can land on it. `--retire surplus` closes \
                     the nodes that the group can do without; with `--retire cordoned`, cordon this one."
                }
                (Stay::Blocker, _) => {
                    "Delete the pods that cannot be moved, or annotate them safe-to-evict: \"true\"."
                }
                (Stay::Returning, _) => "Narrow those pods' tolerations, or delete them yourself.",
                (Stay::Pinned, true) => {
                    "Its idle replicas move once other nodes have room, and half of their fleet's stay ready."
                }
                (Stay::Pinned, false) => {
                    "Its idle replicas go when their fleet shrinks, or are moved when it retires."
                }
                (Stay::Evictable, true) => {
                    "Its other pods are evicted last, as their disruption budgets allow."
                }
                (Stay::Evictable, false) if surplus => {
                    "Its other pods are evicted if it retires, once the group can do without it."
                }
                (Stay::Evictable, false) if settings.buy_for_unschedulable => {
                    "In `standalone` mode only `--retire` evicts pods; or drain the node yourself."
                }
                (Stay::Evictable, false) => {
                    "cluster-autoscaler evicts the other pods if it finds the node unneeded."
                }
                (Stay::Terminating, _) => "Terminating pods go at the end of their grace period.",
            },
            (Self::Annotation, _) => {
                "Remove the annotation cluster-autoscaler.kubernetes.io/scale-down-disabled."
            }
            (Self::Protection, _) => {
                "fleetnode lifts its own protection within seconds. Any other is yours to lift."
            }
            (Self::Floor(..), _) => {
                "The floor must fall; `fleetnode why GROUP` shows what it is made of."
            }
            (Self::AwaitingRoom(_), _) => "It is closed once its replacement is ready.",
            (Self::Queued(_), _) => {
                "Its turn comes as other nodes finish retiring, --max-retiring at a time."
            }
            (Self::Halted(_), _) => "Replacing goes on once the cause of the halt is gone.",
            (Self::NeverJoined, _) => {
                "Check its image, user data and node role. It is removed as unregistered."
            }
        }
    }
}

/// Every live instance of the plan's groups, by group and name. The plan must have its breakdowns.
pub fn node_reports(snapshot: &Snapshot, plan: &Plan) -> Vec<NodeReport> {
    let (cluster, index) = (snapshot.cluster, NodeIndex::new(&snapshot.cluster.nodes));
    let reports = with_groups(snapshot, plan).flat_map(|(group, plan)| {
        let index = &index;
        group.live().map(move |it| report(it, index.node(it), group, plan, cluster))
    });
    let mut reports: Vec<_> = reports.collect();
    reports.sort_by(|one, other| (&one.group, &one.name).cmp(&(&other.group, &other.name)));
    reports
}

fn report(
    instance: &Instance,
    node: Option<&Node>,
    group: &Group,
    plan: &GroupPlan,
    cluster: &Cluster,
) -> NodeReport {
    let (id, retiring) = (&instance.id, node.and_then(|node| node.retiring));
    let condition = plan.sizing.state(id);
    let pods = || node.iter().flat_map(|node| &node.pods).filter(|pod| pod.role != Role::Daemon);
    let mut kept_by = node.map(|node| pods_on(node, cluster)).unwrap_or_default();
    let held = pods().any(|pod| pod.pinned);
    kept_by.extend(node.is_some_and(|node| node.scale_down_disabled).then_some(Keeper::Annotation));
    kept_by.extend(
        (pods().count() == 0 && group.has_singled_out(instance)).then_some(Keeper::Protection),
    );
    kept_by.extend((condition == State::NeverJoined).then_some(Keeper::NeverJoined));
    if !held && condition >= State::Coming && plan.desired <= plan.floor + plan.sizing.above as u32
    {
        let ahead = |it: &Purpose| {
            (Purpose::Waiting..=Purpose::Hold).contains(it) && *it != Purpose::LeftOver
        };
        let mut purposes: Vec<_> =
            plan.breakdown.iter().map(|row| row.purpose).filter(ahead).collect();
        purposes.dedup();
        kept_by.push(Keeper::Floor(plan.floor, purposes));
    }
    let steps = &plan.retire;
    let awaiting = steps.awaiting_room.iter().find(|it| it.instance == *id).map(|it| it.cause);
    let queued = steps.queued.iter().find(|(it, _)| it == id).map(|(_, cause)| *cause);
    let cause =
        awaiting.or(queued).or(retiring.map(|it| it.cause)).filter(|it| *it != Cause::Surplus);
    let halt = steps.halt.clone().filter(|halt| cause.is_some_and(|cause| halt.stops(cause)));
    kept_by.extend(
        (halt.map(Keeper::Halted).or(awaiting.map(Keeper::AwaitingRoom)))
            .or(queued.map(Keeper::Queued)),
    );

    let state = match condition {
        _ if retiring.is_some() => NodeState::Retiring,
        State::Dead | State::NeverJoined => NodeState::Unready,
        _ if node.is_some_and(|node| node.cordoned) => NodeState::Cordoned,
        State::Leaving | State::Tainted => NodeState::Tainted,
        State::Coming if pods().count() > 0 => NodeState::Unready,
        _ if node.is_none() || condition == State::Coming => NodeState::Booting,
        _ => NodeState::Ready,
    };
    let rows = node.map(|node| filled(node, cluster)).unwrap_or_default();
    let fill = |most| Nodes(rows.iter().filter(|it| it.purpose <= most).map(|it| it.nodes.0).sum());
    NodeReport {
        name: node.map_or_else(|| id.as_str().into(), |node| Arc::clone(&node.name)),
        group: group.name.clone(),
        state,
        sessions: pods().filter(|pod| pod.kind == PodKind::Session).count() as u64,
        idle: pods().filter(|it| it.kind == PodKind::Idle && it.role != Role::Terminating).count()
            as u64,
        kept_by,
        instance: id.clone(),
        outdated: instance.outdated.clone(),
        retiring,
        filled: (fill(Purpose::Sessions), fill(Purpose::OtherPods)),
    }
}

fn pods_on(node: &Node, cluster: &Cluster) -> Vec<Keeper> {
    let mut counts = BTreeMap::<_, u64>::new();
    for pod in node.pods.iter().filter(|pod| pod.role != Role::Daemon) {
        let stay = match pod.kind {
            PodKind::Session => Stay::Session,
            _ if pod.role == Role::Terminating => Stay::Terminating,
            PodKind::Blocker => Stay::Blocker,
            _ if node.retiring.is_some_and(|it| would_return(pod, node, it.cause)) => {
                Stay::Returning
            }
            PodKind::Idle if pod.pinned => Stay::Pinned,
            PodKind::Idle => Stay::Evictable,
        };
        *counts.entry((stay, Owner::of(pod, cluster))).or_default() += 1;
    }
    // A session may show on another object before it does on a pod.
    if node.busy && counts.keys().all(|(stay, _)| *stay != Stay::Session) {
        counts.insert((Stay::Session, None), 1);
    }
    counts.into_iter().map(|((stay, owner), count)| Keeper::Pods { stay, owner, count }).collect()
}
