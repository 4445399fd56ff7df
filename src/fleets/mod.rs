//! From a cluster's objects to what the planner reads. Each kind of fleet is one folder.

pub(crate) mod agones;
mod autoscaler;
mod capacity_buffer;
mod draft;
mod exclusive;
mod files;
pub(crate) mod flagger;
pub(crate) mod fleet_scaler;
pub(crate) mod hpa;
mod images;
mod jobs;
pub(crate) mod keda;
mod kind;
mod live;
mod occupants;
mod pods;
mod policy;
mod priorities;
mod quota;
mod residents;
mod retiring;
mod runners;
mod sessions;
mod settle;
#[cfg(test)]
pub(crate) mod tests;
mod workloads;

use std::sync::LazyLock;

use fleetnode_core::cluster::Cluster;

use self::draft::{Context, Fleets};
pub(crate) use self::files::Manifests;
pub(crate) use self::images::{FleetImages, images};
use self::kind::{DecidesCounts, OwnsPods};
pub(crate) use self::kind::{FleetKind, Permission};
pub(crate) use self::live::Watches;
pub(crate) use self::residents::Resident;
pub(crate) use self::retiring::lift_retiring;
use self::sessions::Judges;
use crate::kubernetes::{Kind, Objects, Shapes, built_in};

/// Every kind of fleet. Later ones overrule earlier ones: a ScaledObject its HPA, a Canary them all.
/// A Job comes after what may own it, and a CapacityBuffer after what it may copy.
pub(crate) static KINDS: &[&FleetKind] = &[
    &workloads::KIND,
    &agones::KIND,
    &hpa::KIND,
    &keda::KIND,
    &fleet_scaler::KIND,
    &flagger::KIND,
    &runners::KIND,
    &jobs::KIND,
    &capacity_buffer::KIND,
];

/// Every kind of object that is always read.
pub(crate) static WATCHED: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    built_in().into_iter().chain(KINDS.iter().flat_map(|kind| (kind.objects)())).collect()
});

fn owners() -> impl Iterator<Item = &'static dyn OwnsPods> {
    KINDS.iter().filter_map(|kind| kind.owner)
}

fn scalers() -> impl Iterator<Item = &'static dyn DecidesCounts> {
    KINDS.iter().filter_map(|kind| kind.scaler)
}

/// The fleets, with the counts that their scalers have decided.
fn followed<'a>(objects: &'a Objects, context: &'a Context<'a>) -> Fleets<'a> {
    let mut fleets = Fleets::new(objects, context);
    owners().for_each(|kind| kind.follow(&mut fleets));
    scalers().for_each(|kind| kind.decide(&mut fleets));
    fleets
}

/// The cluster that these objects make up, in time linear in their number.
fn cluster(objects: &Objects, context: &Context<'_>) -> Cluster {
    let mut fleets = followed(objects, context);
    let mut cluster = Cluster { problems: objects.problems(), ..Cluster::default() };
    let judges = Judges::new(owners(), fleets.view());
    let templates: Vec<_> = fleets.drafts.iter().filter_map(|it| it.template.clone()).collect();
    let mut shapes = Shapes::new(objects, templates.iter().map(|template| &**template));
    pods::place(&mut fleets, judges, &mut shapes, &mut cluster);

    fleets.settle(&mut shapes);
    quota::apply(&mut fleets);
    fleets.finish(&mut cluster);
    priorities::rank(objects, context.groups, &mut cluster);
    autoscaler::read_flags(objects, &mut cluster);
    cluster
}
