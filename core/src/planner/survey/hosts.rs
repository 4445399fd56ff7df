//! The room on a group's occupied nodes and on its next one, and the pods that could move.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Survey;
use super::launches::Launch;
use super::matching::Traits;
use super::members::{Member, State};
use super::next_node::next_node;
use super::room::Room;
use super::taints::is_leaving;
use crate::cluster::{CORDON_TAINT, Node, Pod, PodKind, REMOVAL_TAINT, Role};
use crate::pod::PodShape;
use crate::resources::Resources;
use crate::time::Monotonic;

/// Room is kept for the pods of this many cordoned nodes, or of a tenth of the group if that is
/// more. An update cordons every old node at once, and drains them a few at a time.
const DRAINS_AHEAD: usize = 4;

/// A node that takes pods.
pub(crate) struct Host<'a> {
    pub(crate) node: &'a Node,
    pub(crate) traits: Traits<'a>,
    /// Its room as it stands.
    pub(crate) free: Room<'a>,
    /// Its room if every pod that can be evicted were gone.
    pub(crate) cleared: Room<'a>,
    /// Whether its labels and taints are the model's, so that a pod meant for the group may go there.
    typical: bool,
    pub(crate) pinned: bool,
    pub(crate) sessions: u32,
    /// Its pods of no fleet.
    pub(crate) unfollowed: u32,
    pub(crate) ready: bool,
    /// When it joined.
    pub(crate) since: Monotonic,
    /// Whether it is young, and a plan asked for it.
    pub(crate) new: bool,
}

impl<'a> Host<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.node.pods.iter().all(|pod| pod.role == Role::Daemon)
    }

    /// Its labels and taints, where they are not the model's.
    pub(crate) fn own_traits(&self) -> Option<Traits<'a>> {
        (!self.typical).then_some(self.traits)
    }
}

/// Pods counted by the address of their shape, which is far cheaper than by its value.
#[derive(Default)]
pub(crate) struct ShapeCounts<'a>(FxHashMap<usize, (&'a PodShape, u64)>);

impl<'a> ShapeCounts<'a> {
    pub(crate) fn add(&mut self, shape: &'a Arc<PodShape>) {
        self.0.entry(Arc::as_ptr(shape).addr()).or_insert((shape, 0)).1 += 1;
    }

    /// Takes the counts out, in no order.
    pub(crate) fn take(&mut self) -> Vec<(&'a PodShape, u64)> {
        self.0.drain().map(|(_, counted)| counted).collect()
    }
}

/// One group's room, before any demand is placed on it.
pub(crate) struct Hosts<'a> {
    pub(crate) survey: &'a Survey<'a>,
    /// The labels, taints and room after DaemonSets of a new node.
    pub(crate) new_node: Option<(Traits<'a>, Room<'a>)>,
    /// The fullest first.
    pub(crate) occupied: Vec<Host<'a>>,
    /// Their pods that can be evicted.
    pub(crate) movable: Vec<(&'a PodShape, u64)>,
    /// The empty nodes that take pods, the ready ones first.
    pub(crate) vacant: Vec<Host<'a>>,
    /// The places among those of one of each shape but the model's.
    pub(crate) unusual: Vec<usize>,
    /// The pods that the next drains of closed nodes will evict.
    pub(crate) displaced: Vec<(&'a PodShape, u64)>,
}

/// The hosts of each group.
pub(crate) fn of_each<'a>(
    surveys: &'a [Survey<'a>],
    daemon_sets: &'a [Arc<PodShape>],
) -> impl Iterator<Item = Hosts<'a>> {
    let mut counts = ShapeCounts::default();
    surveys.iter().map(move |survey| {
        let (new_node, overhead) = next_node(survey, daemon_sets).unzip();
        let overhead = overhead.unwrap_or_default();
        let open = survey.members.iter().filter(|member| member.occupied && member.is_open());
        let mut occupied = Vec::with_capacity(survey.members.len());
        occupied.extend(open.filter_map(|member| host(survey, member, &overhead, &mut counts)));
        occupied.sort_by_cached_key(|host| (host.free.cpu, host.free.memory, &host.node.name));
        let movable = counts.take();
        let staying_here = survey.members.iter().flat_map(successors).filter(|pod| !may_spill(pod));
        let displaced = next_drains(survey).flat_map(evicted).chain(staying_here);
        displaced.for_each(|pod| counts.add(&pod.shape));
        let empty = survey.members.iter().filter(|member| !member.occupied && member.is_open());
        let mut vacant: Vec<_> =
            empty.filter_map(|member| host(survey, member, &overhead, &mut counts)).collect();
        vacant.sort_unstable_by_key(|host| (!host.ready, &host.node.name));
        let mut shapes = FxHashSet::default();
        let first_of_shape = |at: &usize| {
            !vacant[*at].typical && shapes.insert(Arc::as_ptr(&vacant[*at].node.shape))
        };
        let unusual = (0..vacant.len()).filter(first_of_shape).collect();
        Hosts { survey, new_node, occupied, vacant, unusual, movable, displaced: counts.take() }
    })
}

/// The pods of a member that is being replaced, for which room is needed elsewhere.
pub(crate) fn successors<'a>(member: &Member<'a>) -> impl Iterator<Item = &'a Pod> + use<'a> {
    let urgent = member.departure.is_some_and(|it| it.deadline.is_some());
    let pods = member.departure.and(member.node).into_iter().flat_map(|node| &node.pods);
    pods.filter(move |pod| match pod.kind {
        _ if matches!(pod.role, Role::Daemon | Role::Terminating) => false,
        PodKind::Idle => true,
        PodKind::Session => urgent || pod.fleet.is_some(),
        PodKind::Blocker => urgent,
    })
}

/// Whether its successor is like any new replica of its fleet, and so may go to another group.
pub(crate) fn may_spill(pod: &Pod) -> bool {
    pod.role == Role::Replica && pod.shape.rules.is_empty() && pod.shape.volume_affinity.is_empty()
}

fn evicted(node: &Node) -> impl Iterator<Item = &Pod> {
    node.pods
        .iter()
        .filter(|pod| !pod.pinned && !matches!(pod.role, Role::Daemon | Role::Terminating))
}

/// The closed nodes whose pods will soon need room: all that are dead or being taken away, and the
/// fullest few of those that are only cordoned.
fn next_drains<'a>(survey: &Survey<'a>) -> impl Iterator<Item = &'a Node> {
    let (mut going, mut cordoned) = (Vec::new(), Vec::new());
    for member in survey.members.iter().filter(|member| member.occupied && !member.is_open()) {
        let Some(node) = member.node.filter(|_| member.departure.is_none()) else { continue };
        // fleetnode gives up its own removal of a node that has a pod, and evicts nothing.
        let harmless = [CORDON_TAINT, REMOVAL_TAINT];
        let mut taints = node.shape.taints.iter().filter(|it| !harmless.contains(&&*it.key));
        if member.state == State::Dead || node.deleting || taints.any(is_leaving) {
            going.push(node);
        } else if node.cordoned || node.shape.taints.iter().any(|it| it.key == CORDON_TAINT) {
            cordoned.push(node);
        }
    }
    cordoned.sort_by_cached_key(|&node| (Reverse(evicted(node).count()), &node.name));
    cordoned.truncate(DRAINS_AHEAD.max(survey.members.len() / 10));
    going.into_iter().chain(cordoned)
}

fn host<'a>(
    survey: &'a Survey,
    member: &'a Member<'a>,
    overhead: &Resources,
    movable: &mut ShapeCounts<'a>,
) -> Option<Host<'a>> {
    let node = member.node?;
    let expected = survey.model.as_ref().map(|model| &*model.shape).filter(|_| member.young);
    let mut cleared = Room::new(&node.shape.allocatable);
    if let Some(expected) = expected {
        cleared.expect(&expected.allocatable);
    }
    for pod in node.pods.iter().filter(|pod| pod.role == Role::Daemon) {
        cleared.take(&pod.shape, 1);
    }
    // A DaemonSet's pod that is not there yet will be.
    cleared.reserve(&node.shape.allocatable, overhead);

    let workload = node.pods.iter().filter(|pod| pod.role != Role::Daemon);
    let mut pinned = node.busy || node.scale_down_disabled;
    let (mut sessions, mut unfollowed) = (0, 0);
    for pod in workload.clone() {
        sessions += u32::from(pod.kind == PodKind::Session);
        unfollowed += u32::from(pod.fleet.is_none());
        if pod.pinned {
            cleared.take(&pod.shape, 1);
            pinned = true;
        }
    }
    let mut free = cleared.clone();
    for pod in workload.filter(|pod| !pod.pinned) {
        free.take(&pod.shape, 1);
        movable.add(&pod.shape);
    }
    let expected = expected.map(|shape| &shape.labels);
    let traits = Traits { expected, taints: &member.taints, ..Traits::of(node) };
    let typical = survey.model.as_ref().is_some_and(|model| Arc::ptr_eq(&model.shape, &node.shape));
    let (ready, since) = (member.state == State::Ready, member.history.since);
    let new = member.young && member.history.launch == Launch::Ours;
    Some(Host {
        node,
        traits,
        free,
        cleared,
        typical,
        pinned,
        sessions,
        unfollowed,
        ready,
        since,
        new,
    })
}
