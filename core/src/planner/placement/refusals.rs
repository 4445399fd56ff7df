//! The scheduler has the last word. Room that it refuses to a pod is no room for that pod's set,
//! and once it refuses a new node too, no more are bought.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::pool::Pool;
use super::rules::Rules;
use super::topology::{Site, Topology};
use crate::planner::clock::{Clock, Watched};
use crate::planner::demand::pod_set::{Owner, PodSet, Refused};
use crate::planner::demand::stall::PATIENCE;
use crate::planner::survey::hosts::Host;
use crate::pod::PodShape;
use crate::time::Monotonic;

/// How long a pod may stay unschedulable beside room for it: twice the scheduler's longest back-off.
const NOTICE_TIME: Duration = Duration::from_secs(20);

/// What is known of each pod set that has had unschedulable pods of late.
#[derive(Debug, Clone, Default)]
pub(crate) struct Refusals(FxHashMap<Owner, Record>);

#[derive(Debug, Clone)]
struct Record {
    shape: Arc<PodShape>,
    began: Monotonic,
    unschedulable: u64,
    /// Since when no pod has been unschedulable.
    calm: Option<Watched>,
    /// The ready nodes that have room by all that is modelled.
    offers: FxHashMap<Arc<str>, Offer>,
    on_a_new_node: bool,
}

#[derive(Debug, Clone, Copy)]
struct Offer {
    since: Watched,
    /// The set's pods on the node. When they change, the node gets another chance.
    pods: usize,
    /// Whether it has none, and is as new as a node that could be bought.
    new: bool,
    refused: bool,
}

impl Refusals {
    /// Compares each set's unschedulable pods with the room as it stands, and sets `refused`.
    pub(crate) fn observe<'a>(
        &mut self,
        sets: &mut [PodSet<'a>],
        pools: &mut [Pool<'a>],
        topology: &mut Topology<'a>,
        clock: &mut Clock,
    ) {
        let mut earlier = std::mem::take(&mut self.0);
        for (at, set) in sets.iter_mut().enumerate() {
            if set.pods.unschedulable == 0 && earlier.is_empty() {
                continue;
            }
            let owner = set.owner();
            let known = earlier.remove(&owner).filter(|record| record.shape == *set.shape);
            let is_first = known.is_none();
            let mut record = known.unwrap_or_else(|| Record::new(set, clock));
            if set.pods.unschedulable > 0 {
                let offers = offers(set, pools, topology);
                record.update(at, set, &offers, is_first, clock);
            } else if is_first || !record.rest(clock) {
                continue;
            }
            set.refused = record.verdict();
            self.0.insert(owner, record);
        }
    }
}

impl Record {
    fn new(set: &PodSet, clock: &Clock) -> Self {
        Self {
            shape: Arc::clone(set.shape),
            began: clock.now.monotonic,
            unschedulable: 0,
            calm: None,
            offers: FxHashMap::default(),
            on_a_new_node: false,
        }
    }

    fn update(
        &mut self,
        at: usize,
        set: &PodSet,
        hosts: &[&Host],
        is_first: bool,
        clock: &mut Clock,
    ) {
        // The scheduler is working through its queue, so its silence means nothing yet.
        let progressing = set.pods.unschedulable < self.unschedulable;
        (self.unschedulable, self.calm) = (set.pods.unschedulable, None);
        // A constraint that is known not to be modelled explains a refusal at once.
        let explained = is_first && !set.shape.unmodelled.is_empty();
        let mut earlier = std::mem::take(&mut self.offers);
        for host in hosts {
            let pods = host.node.pods.iter().filter(|pod| match set.demand {
                Some(_) => pod.fleet == u32::try_from(at).ok(),
                None => pod.shape == *set.shape,
            });
            let pods = pods.count();
            let joined_since = !is_first && host.since >= self.began;
            let new = pods == 0 && (joined_since || (host.new && host.is_empty()));
            let mut offer = Offer { since: clock.watched(), pods, new, refused: explained };
            match earlier.remove(&host.node.name) {
                Some(old) if old.pods == pods && (old.refused || !progressing) => offer = old,
                Some(old) if old.new && old.refused => self.on_a_new_node = false,
                _ => {}
            }
            offer.refused = offer.refused || clock.has_watched(offer.since, NOTICE_TIME);
            self.offers.insert(Arc::clone(&host.node.name), offer);
        }
        // A new node that has filled up while the pods got fewer has taken them after all.
        self.on_a_new_node &= !(progressing && earlier.values().any(|it| it.new && it.refused));
        self.on_a_new_node |= self.offers.values().any(|offer| offer.new && offer.refused);
    }

    /// Notes that every pod has a node. Says if refusals are left that the next pods would meet.
    fn rest(&mut self, clock: &mut Clock) -> bool {
        (self.unschedulable, self.on_a_new_node) = (0, false);
        self.offers.retain(|_, offer| offer.refused && !offer.new);
        let since = *self.calm.get_or_insert(clock.watched());
        !self.offers.is_empty() && !clock.has_watched(since, PATIENCE)
    }

    /// A refused new node stays room until patience runs out, in case it was only slow to be set up.
    fn verdict(&self) -> Option<Refused> {
        let refused = self.offers.iter().filter(|(_, offer)| offer.refused && !offer.new);
        let nodes = refused.map(|(name, _)| Arc::clone(name)).collect();
        Some(Refused { nodes, on_a_new_node: self.on_a_new_node })
            .filter(|it| it.on_a_new_node || !it.nodes.is_empty())
    }
}

/// The nodes on which the set's next pod should be able to run at this moment.
fn offers<'a>(
    set: &PodSet<'a>,
    pools: &mut [Pool<'a>],
    topology: &mut Topology<'a>,
) -> Vec<&'a Host<'a>> {
    let pod: &'a PodShape = set.with_volumes().first().unwrap_or(set.shape);
    let all = set.choices.iter().map(|at| pools[*at].hosts);
    let mut hosts: Vec<_> =
        all.flat_map(|hosts| hosts.occupied.iter().chain(&hosts.vacant)).collect();
    hosts.retain(|host| {
        let has_devices =
            || pod.requests.others().all(|(name, _)| host.node.shape.allocatable.get(name) > 0);
        host.ready
            && host.node.retiring.is_none()
            && host.free.fit(pod) > 0
            && has_devices()
            && Site::of(host.node).traits.admits(pod)
    });
    if !hosts.is_empty() {
        let rules = Rules::new(pod, topology, pools);
        hosts.retain(|host| rules.allowance(&rules.domains(&Site::of(host.node))) > 0);
    }
    hosts
}
