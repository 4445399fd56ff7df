//! One group's room while demand is placed on it, and the two figures that come of that.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::bins::{Bins, Filled, Run};
use super::matching::Traits;
use super::members::{Member, State};
use super::room::Room;
use super::survey::Survey;
use super::wants::{Counts, Tier, Want};
use crate::cluster::{Node, Pod, Role};
use crate::pod::PodShape;
use crate::resources::Resources;

/// A node that holds pods and takes more.
pub(super) struct Host<'a> {
    pub(super) node: &'a Node,
    pub(super) traits: Traits<'a>,
    /// Its room as it stands.
    pub(super) free: Room<'a>,
    /// Its room if every pod that can be evicted were gone.
    cleared: Room<'a>,
    /// Whether its labels and taints are the model's, so that a pod meant for the group may go there.
    typical: bool,
    pinned: bool,
    ready: bool,
}

impl<'a> Host<'a> {
    /// The node as it stands.
    pub(super) fn run(&self) -> Run<'a> {
        let (room, traits) = (self.free.clone(), self.own_traits());
        Run { room, nodes: 1, traits, ready: self.ready, used: true }
    }

    fn own_traits(&self) -> Option<Traits<'a>> {
        (!self.typical).then_some(self.traits)
    }
}

/// One want's part in a group.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Share {
    /// Its place among the wants.
    pub(super) want: usize,
    /// Pods that are on the group's nodes, old ones of a rollout aside.
    pub(super) running: u64,
    pub(super) outgoing: u64,
    pub(super) coming: Counts,
}

/// Pods counted by the address of their shape, which is far cheaper than by its value.
#[derive(Default)]
pub(super) struct ShapeCounts<'a>(FxHashMap<usize, (&'a PodShape, u64)>);

impl<'a> ShapeCounts<'a> {
    pub(super) fn add(&mut self, shape: &'a Arc<PodShape>) {
        self.0.entry(Arc::as_ptr(shape).addr()).or_insert((shape, 0)).1 += 1;
    }

    /// Takes the counts out, in no order.
    pub(super) fn take(&mut self) -> Vec<(&'a PodShape, u64)> {
        self.0.drain().map(|(_, counted)| counted).collect()
    }
}

/// A group's nodes, with the demand that has been placed on them so far.
pub(super) struct Pool<'a> {
    pub(super) survey: &'a Survey<'a>,
    /// The labels, taints and room after DaemonSets of a new node.
    pub(super) fresh: Option<(Traits<'a>, Room<'a>)>,
    /// The zone of a new node, if there is just one.
    pub(super) zone: Option<&'a str>,
    /// The fullest first.
    pub(super) hosts: Vec<Host<'a>>,
    /// The occupied nodes as they stand, and then the empty ones that demand has been put on.
    pub(super) standing: Bins<'a>,
    /// What `standing` used before the forecast was placed.
    pub(super) firm: u64,
    pub(super) shares: Vec<Share>,
    /// The pods of the hosts that can be evicted.
    movable: Vec<(&'a PodShape, u64)>,
    /// The pods that a drain of the closed nodes would evict.
    pub(super) displaced: Vec<(&'a PodShape, u64)>,
    /// The open nodes that it has or will get whatever is planned.
    pub(super) owned: u64,
    /// The most open nodes that it can have.
    pub(super) limit: u64,
    empty_ready: u64,
}

/// A pool for each group, with no demand placed yet.
pub(super) fn pools<'a>(
    surveys: &'a [Survey<'a>],
    daemon_sets: &'a [Arc<PodShape>],
) -> impl Iterator<Item = Pool<'a>> {
    let mut scratch = ShapeCounts::default();
    surveys.iter().map(move |survey| Pool::new(survey, daemon_sets, &mut scratch))
}

impl<'a> Pool<'a> {
    fn new(
        survey: &'a Survey<'a>,
        daemon_sets: &'a [Arc<PodShape>],
        counts: &mut ShapeCounts<'a>,
    ) -> Self {
        let (fresh, overhead) = fresh_node(survey, daemon_sets).unzip();
        let overhead = overhead.unwrap_or_default();
        let occupied = survey.members.iter().filter(|member| member.occupied);
        let open = occupied.clone().filter(|member| member.is_open());
        let mut hosts = Vec::with_capacity(survey.members.len());
        hosts.extend(open.filter_map(|member| host(survey, member, &overhead, counts)));
        hosts.sort_by_cached_key(|host| (host.free.cpu, host.free.memory, &host.node.name));
        let movable = counts.take();

        let closed = occupied.filter(|member| !member.is_open()).filter_map(|member| member.node);
        let evicted =
            |pod: &&Pod| !pod.pinned && !matches!(pod.role, Role::Daemon | Role::Terminating);
        closed.flat_map(|node| &node.pods).filter(evicted).for_each(|pod| counts.add(&pod.shape));

        let standing = Bins::of(hosts.iter().map(Host::run));
        Self {
            survey,
            zone: fresh.as_ref().and_then(|(traits, _)| traits.zone()),
            fresh,
            firm: standing.used(),
            standing,
            hosts,
            shares: Vec::new(),
            movable,
            displaced: counts.take(),
            owned: survey.size().saturating_sub(survey.closed()),
            limit: survey.limit(),
            empty_ready: survey.count(|member| member.state == State::Ready && !member.occupied),
        }
    }

    /// How many such pods a new node has room for.
    pub(super) fn per_node(&self, pod: &PodShape) -> u64 {
        self.fresh.as_ref().map_or(0, |(_, room)| room.fit(pod))
    }

    /// Whether a new node's labels and taints let such a pod in.
    pub(super) fn admits(&self, pod: &PodShape) -> bool {
        self.fresh.as_ref().is_some_and(|(traits, _)| traits.admits(pod))
    }

    /// Whether a new node would take such a pod.
    pub(super) fn takes(&self, pod: &PodShape) -> bool {
        self.admits(pod) && self.per_node(pod) > 0
    }

    /// How many of `count` more such pods it can hold with so many open nodes.
    pub(super) fn capacity(&self, pod: &PodShape, count: u64, nodes: u64) -> u64 {
        let empty = nodes.min(self.limit).saturating_sub(self.standing.used());
        let on_new = (empty * self.per_node(pod)).min(count);
        on_new + self.standing.capacity(pod, count - on_new)
    }

    /// Puts up to `count` pods on empty nodes, until `most` nodes are in use.
    pub(super) fn open(&mut self, pod: &'a PodShape, count: u64, most: u64) -> Filled {
        let mut filled = Filled::default();
        let Some((_, room)) = &self.fresh else { return filled };
        let ready = self.hosts.len() as u64 + self.empty_ready;
        for (most, ready) in [(most.min(ready), true), (most, false)] {
            let (nodes, left) = (most.saturating_sub(self.standing.used()), count - filled.pods);
            if nodes > 0 && left > 0 {
                let more = self.standing.open(Run::empty(room, nodes, ready), pod, left);
                filled.pods += more.pods;
                filled.ready += more.ready;
            }
        }
        filled
    }

    /// A want's share, made if it has none yet.
    pub(super) fn share(&mut self, want: usize) -> &mut Share {
        let at = self.shares.binary_search_by_key(&want, |share| share.want).unwrap_or_else(|at| {
            self.shares.insert(at, Share { want, ..Share::default() });
            at
        });
        &mut self.shares[at]
    }

    /// The occupied nodes and those still needed, if decided and known replicas need any.
    pub(super) fn placed(&self, wants: &[Want<'a>]) -> Option<u64> {
        let occupied = self.hosts.len() as u64;
        let (_, fresh) = self.fresh.as_ref().filter(|_| self.firm > occupied)?;
        // Wants were placed the most constrained first, which need not be the tightest order.
        let mut pods = self.coming(wants, Tier::Known);
        let free_to_move = !self.shares.iter().any(|share| wants[share.want].needs_empty);
        let tight = (pods.len() > 1 && free_to_move)
            .then(|| Bins::of(self.hosts.iter().map(Host::run)).pack(&mut pods, fresh))
            .flatten();
        Some(tight.map_or(self.firm, |tight| tight.min(self.firm))).filter(|all| *all > occupied)
    }

    /// The nodes that all pods and all demand need when packed well.
    pub(super) fn packed(&mut self, wants: &[Want<'a>]) -> u64 {
        let Some((_, fresh)) = &self.fresh else { return self.standing.used() };
        let mut pods = self.coming(wants, Tier::Forecast);
        if self.movable.is_empty() && pods.len() + self.displaced.len() <= 1 {
            return self.standing.used();
        }
        pods.append(&mut self.movable);
        pods.extend(self.displaced.iter().filter(|(pod, _)| fresh.fit(pod) > 0));
        // Nodes that must stay come first, then the largest: in a mixed group they outsize the model.
        let mut hosts: Vec<_> = self.hosts.iter().collect();
        hosts.sort_by_key(|host| {
            (!host.pinned).then_some(std::cmp::Reverse((host.cleared.cpu, host.cleared.memory)))
        });
        let runs = hosts.into_iter().map(|host| Run {
            traits: host.own_traits().filter(|_| host.pinned),
            used: host.pinned,
            ..Run::empty(&host.cleared, 1, false)
        });
        // Where pods stand is a packing too, and at times a better one than first fit finds.
        Bins::of(runs).pack(&mut pods, fresh).unwrap_or(u64::MAX).min(self.standing.used())
    }

    fn coming(&self, wants: &[Want<'a>], up_to: Tier) -> Vec<(&'a PodShape, u64)> {
        let pods = self.shares.iter().map(|share| {
            let shape: &'a PodShape = wants[share.want].shape;
            (shape, share.coming.up_to(up_to))
        });
        pods.filter(|(_, count)| *count > 0).collect()
    }
}

/// A new node once its DaemonSets run, and what those ask for.
fn fresh_node<'a>(
    survey: &'a Survey,
    daemon_sets: &'a [Arc<PodShape>],
) -> Option<((Traits<'a>, Room<'a>), Resources)> {
    let (model, traits) = survey.model.as_ref().zip(survey.traits())?;
    let offer = &model.shape.allocatable;
    let (bare, mut room, mut overhead) = (Room::new(offer), Room::new(offer), Resources::default());
    for pod in daemon_sets.iter().filter(|pod| traits.admits(pod) && bare.fit(pod) > 0) {
        room.take(pod, 1);
        overhead.add(&pod.requests);
    }
    room.reserve(offer, &model.daemons);
    Some(((traits, room), overhead))
}

fn host<'a>(
    survey: &'a Survey,
    member: &Member<'a>,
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
    for pod in workload.clone().filter(|pod| pod.pinned) {
        cleared.take(&pod.shape, 1);
        pinned = true;
    }
    let mut free = cleared.clone();
    for pod in workload.filter(|pod| !pod.pinned) {
        free.take(&pod.shape, 1);
        movable.add(&pod.shape);
    }
    let traits = Traits {
        labels: &node.shape.labels,
        expected: expected.map(|shape| &shape.labels),
        taints: &node.shape.taints,
        zones: &[],
    };
    let typical = survey.model.as_ref().is_some_and(|model| Arc::ptr_eq(&model.shape, &node.shape));
    Some(Host { node, traits, free, cleared, typical, pinned, ready: member.state == State::Ready })
}
