//! What is still to be placed: each fleet's decided, known and forecast replicas that have no node.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::census::Headcount;
use super::clock::Clock;
use super::plan::NextChange;
use super::stall::Progress;
use crate::cloud::GroupName;
use crate::cluster::{Cluster, Role};
use crate::demand::{Demand, FleetRef, Known};
use crate::forecast::Level;
use crate::pod::PodShape;
use crate::time::before;

/// The kinds of demand, the surest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Tier {
    Decided,
    Known,
    Forecast,
}

/// Replicas of each tier, each on top of the one before.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts([u64; 3]);

impl Counts {
    /// This tier and the surer ones together.
    pub(super) fn up_to(&self, tier: Tier) -> u64 {
        self.0[..=tier as usize].iter().sum()
    }
}

impl Index<Tier> for Counts {
    type Output = u64;

    fn index(&self, tier: Tier) -> &u64 {
        &self.0[tier as usize]
    }
}

impl IndexMut<Tier> for Counts {
    fn index_mut(&mut self, tier: Tier) -> &mut u64 {
        &mut self.0[tier as usize]
    }
}

/// Whose pods they are, from one plan to the next.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Owner {
    Fleet(Arc<FleetRef>),
    /// Unschedulable pods that meet no fleet's demand.
    Strays(Arc<PodShape>),
}

/// Pods of one shape that need room. The fleets come first, in the snapshot's order.
pub(super) struct Want<'a> {
    /// `None` for unschedulable pods of no fleet.
    pub(super) demand: Option<&'a Demand>,
    pub(super) shape: &'a Arc<PodShape>,
    pub(super) heads: Headcount<'a>,
    /// What is to be placed.
    pub(super) coming: Counts,
    /// Decided replicas that have stopped counting.
    pub(super) stuck: u64,
    /// The largest known count that is in force.
    pub(super) known: Option<&'a Known>,
    /// The largest count that a schedule in force has set.
    pub(super) scheduled: u64,
    /// Whether its decided replicas go on empty nodes only: the scheduler has turned down the
    /// occupied ones, for a reason that is not modelled.
    pub(super) needs_empty: bool,
    /// The pools that could take its pods, best first.
    pub(super) choices: Vec<usize>,
    /// Decided replicas for which a ready node has room.
    pub(super) with_room: u64,
    /// Decided and known replicas that no pool took.
    pub(super) unplaced: u64,
}

impl<'a> Want<'a> {
    pub(super) fn fleet(demand: &'a Demand, heads: Headcount<'a>) -> Self {
        Self::new(Some(demand), &demand.shape, heads)
    }

    fn new(demand: Option<&'a Demand>, shape: &'a Arc<PodShape>, heads: Headcount<'a>) -> Self {
        Self {
            demand,
            shape,
            heads,
            coming: Counts::default(),
            stuck: 0,
            known: None,
            scheduled: 0,
            needs_empty: false,
            choices: Vec::new(),
            with_room: 0,
            unplaced: 0,
        }
    }

    pub(super) fn owner(&self) -> Owner {
        match self.demand {
            Some(demand) => Owner::Fleet(Arc::clone(&demand.fleet)),
            None => Owner::Strays(Arc::clone(self.shape)),
        }
    }

    /// A key that orders wants by name, whatever the order of the snapshot.
    pub(super) fn identity(&self) -> (Option<&'a FleetRef>, &'a PodShape) {
        (self.demand.map(|demand| &*demand.fleet), self.shape)
    }

    /// The only groups to use, best first; empty if any will do.
    pub(super) fn groups(&self) -> &'a [GroupName] {
        self.demand.map_or(&[], |demand| &demand.groups)
    }

    /// Whether it runs only on nodes that are somebody else's to provide.
    pub(super) fn is_left_alone(&self) -> bool {
        self.heads.outside && !self.heads.inside && self.groups().is_empty()
    }

    /// Whether it may need room, now or when something known begins.
    pub(super) fn may_grow(&self) -> bool {
        let more = |demand: &Demand| {
            let most = demand.replicas.max(demand.forecast);
            u64::from(most) > self.heads.running || !demand.known.is_empty()
        };
        !self.is_left_alone() && self.demand.is_none_or(more)
    }

    pub(super) fn progress(&self) -> Progress {
        let Headcount { running, pending, .. } = self.heads;
        let decided = self.demand.map_or(pending, |demand| {
            // In a rollout, only so many new pods may exist beside the old ones.
            let replicas = u64::from(demand.replicas);
            replicas.saturating_sub(self.beyond_surge()).max(replicas.min(running + pending))
        });
        Progress { decided, running, created: running + pending }
    }

    /// Takes in the known counts that are in force, and notes the next one to start or end.
    pub(super) fn look_ahead(
        &mut self,
        boot: Duration,
        next: &mut Upcoming<'a>,
        clock: &mut Clock,
    ) {
        let Some(demand) = self.demand else { return };
        for known in &demand.known {
            if known.until.is_some_and(|until| until <= known.from.max(clock.now)) {
                continue;
            }
            let start = before(known.from, boot.saturating_add(demand.lead));
            if !clock.reached(start) {
                next.offer(start, demand, known, true);
                continue;
            }
            if let Some(until) = known.until.filter(|until| !clock.reached(*until)) {
                next.offer(until, demand, known, false);
            }
            let size = |known: &'a Known| (known.replicas, &known.reason);
            if self.known.is_none_or(|largest| size(known) > size(largest)) {
                self.known = Some(known);
            }
            if known.scheduled {
                self.scheduled = self.scheduled.max(known.replicas.into());
            }
        }
    }

    /// Works out `coming`, once `stuck` and `known` are set.
    pub(super) fn count(&mut self) {
        let decided = self.progress().decided;
        let replicas = self.demand.map_or(decided, |demand| demand.replicas.into());
        let known = self.known.map_or(0, |known| known.replicas.into()).max(replicas);
        let forecast = if self.stuck > 0 { 0 } else { self.forecast() };
        // The rest of a rollout starts where old pods stop, as far as new ones fit there.
        let replaced = self.beyond_surge();
        let inherited = self.heads.inherited.saturating_mul(replaced) / self.heads.outgoing.max(1);
        let later = |count: u64| count.saturating_sub(inherited.min(replaced));

        let mut met = self.heads.running + self.stuck;
        let tiers = [Tier::Decided, Tier::Known, Tier::Forecast];
        for (tier, count) in tiers.into_iter().zip([decided, later(known), later(forecast)]) {
            self.coming[tier] = count.saturating_sub(met);
            met = met.max(count);
        }
    }

    /// The forecast count, within the scaler's max.
    pub(super) fn forecast(&self) -> u64 {
        let demand = self.demand.filter(|demand| demand.forecast_level != Some(Level::Off));
        demand.map_or(0, |it| it.forecast.min(it.max_replicas.unwrap_or(u32::MAX)).into())
    }

    /// The old pods that must stop before the last new ones may start.
    fn beyond_surge(&self) -> u64 {
        self.heads.outgoing.saturating_sub(self.demand.map_or(0, |demand| demand.surge.into()))
    }
}

/// The unschedulable pods that no want covers yet, by shape.
pub(super) fn strays<'a>(cluster: &'a Cluster, fleets: &[Want]) -> Vec<Want<'a>> {
    let mut counts = BTreeMap::<&Arc<PodShape>, u64>::new();
    for pod in cluster.pending.iter().filter(|pod| pod.unschedulable) {
        let followed = pod.fleet.and_then(|at| fleets.get(at as usize));
        let covered = pod.role == Role::Replica && followed.is_some_and(|it| !it.is_left_alone());
        if !covered && !matches!(pod.role, Role::Terminating | Role::Daemon) {
            *counts.entry(&pod.shape).or_default() += 1;
        }
    }
    let want = |(shape, pending)| {
        Want::new(None, shape, Headcount { pending, unschedulable: true, ..Default::default() })
    };
    counts.into_iter().map(want).collect()
}

/// The earliest coming change in known demand.
#[derive(Default)]
pub(super) struct Upcoming<'a>(Option<(Timestamp, &'a FleetRef, bool, u32, &'a str)>);

impl<'a> Upcoming<'a> {
    fn offer(&mut self, at: Timestamp, demand: &'a Demand, known: &'a Known, starts: bool) {
        let change = (at, &*demand.fleet, starts, known.replicas, known.reason.as_str());
        if self.0.is_none_or(|earliest| change < earliest) {
            self.0 = Some(change);
        }
    }

    pub(super) fn finish(self) -> Option<NextChange> {
        let (at, fleet, starts, replicas, reason) = self.0?;
        let verb = if starts { "starts" } else { "stops" };
        let reason = format!("known demand for {replicas} replicas {verb} counting ({reason})");
        Some(NextChange { at, fleet: fleet.to_string(), reason })
    }
}
