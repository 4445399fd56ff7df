//! From a cluster's objects to what the planner reads. Each kind of fleet is one module.

mod agones;
mod busy;
mod flagger;
mod fleet_scaler;
mod fleets;
mod hpa;
mod keda;
mod pods;
mod policy;
mod priorities;
mod repulsion;
#[cfg(test)]
mod tests;
mod workloads;

use std::sync::Arc;

pub(crate) use busy::busy_with;
use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::kubernetes::slim::Target;
use crate::kubernetes::{Name, Objects, Revisions, Servers};

/// What bears on a reading of the cluster besides its objects.
pub(crate) struct Context<'a> {
    pub(crate) groups: &'a [Arc<Group>],
    pub(crate) now: Timestamp,
    pub(crate) decisions: &'a Decisions,
    /// Whether the objects are manifests, whose scalers have yet to correct their counts.
    pub(crate) from_files: bool,
}

/// FleetScalers' latest decisions, by namespace and target.
pub(crate) type Decisions = FxHashMap<(Name, Target), Decision>;

#[derive(Debug, Clone)]
pub(crate) struct Decision {
    pub(crate) replicas: u32,
    pub(crate) reason: String,
    /// When the target itself must show it.
    pub(crate) until: Timestamp,
}

/// The cluster that these objects make up, in time linear in their number.
pub(crate) fn cluster(objects: &Objects, context: &Context<'_>) -> Cluster {
    let revisions = Revisions::with(objects, context.from_files);
    let servers = Servers::new(objects);
    let mut allocations = busy::Allocations::new(objects, objects);

    // Later sources overrule earlier ones: a ScaledObject its HPA, a Canary them all.
    let mut fleets = fleets::Fleets::new(objects, context);
    workloads::follow(&mut fleets);
    agones::follow(&mut fleets, &servers, &revisions);
    flagger::follow(&mut fleets);
    hpa::follow(&mut fleets);
    keda::follow(&mut fleets);
    fleet_scaler::follow(&mut fleets, &servers, &mut allocations);
    flagger::analyse(&mut fleets);

    let mut cluster = Cluster { problems: objects.problems(), ..Cluster::default() };
    pods::place(&mut fleets, &revisions, &mut allocations, &mut cluster);
    repulsion::note_strangers(&mut fleets);
    fleets.finish(&mut cluster);
    priorities::rank(objects, context.groups, &mut cluster);
    cluster
}
