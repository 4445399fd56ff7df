//! What is still to be placed: each fleet's decided, known and forecast replicas that have no node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::counting::{PodCounts, Share};
use super::location::Locations;
use super::tier::{Counts, Tier};
use crate::cloud::GroupName;
use crate::cluster::{Cluster, Role};
use crate::demand::{Demand, FleetRef, Known};
use crate::forecast::Level;
use crate::planner::clock::Clock;
use crate::planner::input::Snapshot;
use crate::pod::{PodShape, Rule};
use crate::time::before;

/// Whose pods they are, from one plan to the next.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Owner {
    Fleet(Arc<FleetRef>),
    /// Unschedulable pods that meet no fleet's demand.
    Unschedulable(Arc<PodShape>),
}

/// Pods of one shape that need room. The fleets come first, in the snapshot's order.
pub(crate) struct PodSet<'a> {
    /// `None` for unschedulable pods of no fleet.
    pub(crate) demand: Option<&'a Demand>,
    pub(crate) shape: &'a Arc<PodShape>,
    pub(crate) pods: PodCounts,
    /// What is to be placed.
    pub(crate) coming: Counts,
    /// Decided replicas that have stopped counting.
    pub(crate) stuck: u64,
    /// The largest known count that is in force.
    pub(crate) known: Option<&'a Known>,
    /// The room that the scheduler has refused to its pods.
    pub(crate) refused: Option<Refused>,
    /// Whether its pods tell equal nodes apart, so that they must be placed node by node.
    pub(crate) by_node: bool,
    /// The pools that could take its pods, best first.
    pub(crate) choices: Vec<usize>,
    pub(crate) placed: Placed<'a>,
}

/// What became of a pod set's replicas in placement.
#[derive(Debug, Default)]
pub(crate) struct Placed<'a> {
    /// Those that a pool took.
    pub(crate) pods: Counts,
    /// By pool, what kept a new node from being of use to the rest.
    pub(crate) obstacles: BTreeMap<usize, Obstacle<'a>>,
    /// How many of those with volumes of their own have had their turn, and found no node.
    pub(crate) with_volumes: usize,
    pub(crate) stranded: u64,
    /// Decided replicas for which a ready node has room.
    pub(crate) with_room: u64,
    /// Decided and known replicas that were put on a ready node.
    pub(crate) on_ready: u64,
}

/// Nodes on which the scheduler will not put a set's pods, for a reason that is not modelled.
#[derive(Debug)]
pub(crate) struct Refused {
    pub(crate) nodes: FxHashSet<Arc<str>>,
    /// Whether it has refused a new node too, so that buying more would not help.
    pub(crate) on_a_new_node: bool,
}

/// Why a group's next node would not help a pod that it has room for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Obstacle<'a> {
    Rule(&'a Rule),
    Volume,
    /// It may not land in the zone that the pod needs.
    Zone,
    /// The last one came with other labels than were expected.
    UnlikeModel,
}

/// Where a fleet stands at one plan.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Progress {
    pub(crate) decided: u64,
    /// Pods that have a node.
    pub(crate) running: u64,
    /// Pods that exist, with a node or not.
    pub(crate) created: u64,
}

/// A pod set for each fleet and, in `standalone` mode, for each shape of other unschedulable pods.
pub(crate) fn pod_sets<'a>(
    snapshot: &Snapshot<'a>,
    mut pods: Vec<PodCounts>,
    locations: &mut Locations,
) -> Vec<PodSet<'a>> {
    let cluster = snapshot.cluster;
    locations.locate(&cluster.fleets, &mut pods);
    let fleets = cluster.fleets.iter().zip(pods);
    let mut sets: Vec<_> =
        fleets.map(|(it, pods)| PodSet::new(Some(it), &it.shape, pods)).collect();
    if snapshot.settings.buy_for_unschedulable {
        sets.extend(unschedulable(cluster, &sets));
    }
    sets
}

impl<'a> PodSet<'a> {
    fn new(demand: Option<&'a Demand>, shape: &'a Arc<PodShape>, pods: PodCounts) -> Self {
        Self {
            demand,
            shape,
            pods,
            coming: Counts::default(),
            stuck: 0,
            known: None,
            refused: None,
            by_node: false,
            choices: Vec::new(),
            placed: Placed::default(),
        }
    }

    pub(crate) fn owner(&self) -> Owner {
        match self.demand {
            Some(demand) => Owner::Fleet(Arc::clone(&demand.fleet)),
            None => Owner::Unschedulable(Arc::clone(self.shape)),
        }
    }

    /// A key that orders pod sets by name, whatever the order of the snapshot.
    pub(crate) fn identity(&self) -> (Option<&'a FleetRef>, &'a PodShape) {
        (self.demand.map(|demand| &*demand.fleet), self.shape)
    }

    /// The shapes of its next replicas, where each has volumes of its own already.
    pub(crate) fn with_volumes(&self) -> &'a [Arc<PodShape>] {
        self.demand.map_or(&[], |demand| &demand.with_volumes)
    }

    /// The only groups to use, best first; empty if any will do.
    pub(crate) fn groups(&self) -> &'a [GroupName] {
        self.demand.map_or(&[], |demand| &demand.groups)
    }

    /// Whether it runs only on nodes that are somebody else's to provide.
    pub(crate) fn is_left_alone(&self) -> bool {
        self.pods.outside && !self.pods.inside && self.groups().is_empty()
    }

    /// Whether it may need room, now or when something known begins.
    pub(crate) fn may_grow(&self) -> bool {
        let more = |demand: &Demand| {
            let most = demand.replicas.max(demand.forecast);
            u64::from(most) > self.pods.running - self.pods.leaving || !demand.known.is_empty()
        };
        !self.is_left_alone() && self.demand.is_none_or(more)
    }

    pub(crate) fn progress(&self) -> Progress {
        let PodCounts { running, pending, .. } = self.pods;
        let decided = self.demand.map_or(pending, |demand| {
            // In a rollout, only so many new pods may exist beside the old ones.
            let replicas = u64::from(demand.replicas);
            replicas.saturating_sub(self.beyond_surge()).max(replicas.min(running + pending))
        });
        Progress { decided: decided.min(self.quota()), running, created: running + pending }
    }

    /// The most replicas that its namespace's quota lets it have.
    pub(crate) fn quota(&self) -> u64 {
        let quota = self.demand.and_then(|demand| demand.quota);
        quota.map_or(u64::MAX, |quota| u64::from(quota).max(self.pods.running + self.pods.pending))
    }

    /// The decided and known replicas that the quota leaves no room for.
    pub(crate) fn over_quota(&self) -> u64 {
        self.wanted().saturating_sub(self.quota())
    }

    /// The decided and known replicas that no pool took.
    pub(crate) fn unplaced(&self) -> u64 {
        self.coming.up_to(Tier::Known) - self.placed.pods.up_to(Tier::Known)
    }

    /// Its known counts that have not ended, each with its place among them all.
    pub(crate) fn known_counts(
        &self,
        now: Timestamp,
    ) -> impl Iterator<Item = (usize, &'a Known)> + use<'a> {
        let all = self.demand.into_iter().flat_map(|demand| &demand.known).enumerate();
        all.filter(move |(_, known)| known.until.is_none_or(|until| until > known.from.max(now)))
    }

    /// Takes in the known counts that are in force, and notes the next one to start or end.
    ///
    /// `to_buy` tells how long the nodes take for the count in each place.
    pub(crate) fn look_ahead(
        &mut self,
        to_buy: impl Fn(usize) -> Duration,
        next: &mut Option<Upcoming<'a>>,
        clock: &mut Clock,
    ) {
        let Some(demand) = self.demand else { return };
        for (place, known) in self.known_counts(clock.now.wall) {
            let mut note = |at, starts| {
                let (fleet, replicas, reason) = (&*demand.fleet, known.replicas, &*known.reason);
                let change = Upcoming { at, fleet, starts, replicas, reason };
                *next = Some(next.map_or(change, |earlier| earlier.min(change)));
            };
            let start = before(
                known.from,
                to_buy(place).saturating_add(demand.startup).saturating_add(demand.lead),
            );
            if !clock.date_reached(start) {
                note(start, true);
                continue;
            }
            if let Some(until) = known.until.filter(|until| !clock.date_reached(*until)) {
                note(until, false);
            }
            let size = |known: &'a Known| (known.replicas, &known.reason);
            if self.known.is_none_or(|largest| size(known) > size(largest)) {
                self.known = Some(known);
            }
        }
    }

    /// Works out `coming`, once `stuck` and `known` are set.
    pub(crate) fn count(&mut self) {
        let (decided, quota) = (self.progress().decided, self.quota());
        let forecast = if self.stuck > 0 { 0 } else { self.forecast() };
        // The rest of a rollout starts where old pods stop, as far as new ones fit there.
        // The rest of one that has stalled does not start at all.
        let replaced = self.beyond_surge();
        let inherited = match self.demand {
            Some(demand) if demand.rollout_stalled => replaced,
            _ => self.pods.inherited.saturating_mul(replaced) / self.pods.outgoing.max(1),
        };
        let later = |count: u64| count.saturating_sub(inherited.min(replaced)).min(quota);

        let mut met = self.pods.running + self.stuck;
        let counts = [decided, later(self.wanted()), later(forecast)];
        for (tier, count) in Tier::ALL.into_iter().zip(counts) {
            self.coming[tier] = count.saturating_sub(met);
            met = met.max(count);
        }
        self.coming[Tier::Known] += self.successors();
    }

    /// The replicas on nodes that are being replaced, but for those that the fleet no longer wants.
    pub(crate) fn successors(&self) -> u64 {
        self.pods.leaving.saturating_sub(self.pods.running.saturating_sub(self.wanted()))
    }

    /// How many of a group's known replicas stand for those.
    pub(crate) fn successors_in(&self, share: &Share) -> u64 {
        self.successors().min(share.coming[Tier::Known])
    }

    /// The forecast count, within the scaler's max.
    pub(crate) fn forecast(&self) -> u64 {
        let demand = self.demand.filter(|demand| demand.forecast_level != Some(Level::Off));
        demand.map_or(0, |it| it.forecast.min(it.max_replicas.unwrap_or(u32::MAX)).into())
    }

    /// The larger of the decided and the known count.
    fn wanted(&self) -> u64 {
        let decided = self.demand.map_or(self.pods.pending, |demand| demand.replicas.into());
        self.known.map_or(0, |known| known.replicas.into()).max(decided)
    }

    /// The old pods that must stop before the last new ones may start.
    fn beyond_surge(&self) -> u64 {
        self.pods.outgoing.saturating_sub(self.demand.map_or(0, |demand| demand.surge.into()))
    }
}

/// The unschedulable pods that no pod set covers yet, by shape.
fn unschedulable<'a>(cluster: &'a Cluster, fleets: &[PodSet]) -> Vec<PodSet<'a>> {
    let mut counts = BTreeMap::<&Arc<PodShape>, u64>::new();
    for pod in cluster.pending.iter().filter(|pod| pod.unschedulable) {
        let followed = pod.fleet.and_then(|at| fleets.get(at as usize));
        let covered = pod.role == Role::Replica && followed.is_some_and(|it| !it.is_left_alone());
        if !covered && !matches!(pod.role, Role::Terminating | Role::Daemon) {
            *counts.entry(&pod.shape).or_default() += 1;
        }
    }
    let set = |(shape, pending)| {
        PodSet::new(
            None,
            shape,
            PodCounts { pending, unschedulable: pending, ..Default::default() },
        )
    };
    counts.into_iter().map(set).collect()
}

/// A coming change in known demand. The earliest is the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Upcoming<'a> {
    pub(crate) at: Timestamp,
    pub(crate) fleet: &'a FleetRef,
    pub(crate) starts: bool,
    pub(crate) replicas: u32,
    pub(crate) reason: &'a str,
}
