//! Agones' Fleets, with their game servers and their FleetAutoscalers.

mod autoscaler;
mod controller;
mod fleet;
mod pods;
mod revisions;
mod server;
mod servers;
mod template;
#[cfg(test)]
pub(super) mod tests;

use fleetnode_core::policy::{Outcome, Rules};
use jiff::Timestamp;

pub(crate) use self::autoscaler::FleetAutoscaler;
use self::controller::Controller;
pub(crate) use self::fleet::{Fleet, GameServerSet};
pub(crate) use self::revisions::Revisions;
pub(crate) use self::server::{GameServer, ServerState};
pub(crate) use self::servers::Servers;

use super::draft::{Draft, Fleets};
use super::kind::{DecidesCounts, FleetKind, Judge, OwnsPods, Permission, Session, View};
use super::policy;
use crate::kubernetes::slim::Target;
use crate::kubernetes::{Key, Kind, Lookup, Name, Objects, Origin};

const GROUP: &str = "agones.dev";
const API: &str = "agones.dev/v1";
const AUTOSCALER: &str = "FleetAutoscaler";

pub(super) static KIND: FleetKind = FleetKind {
    name: "Agones",
    objects: || {
        vec![
            Kind::of::<Fleet>(Origin::Crd, API, "Fleet"),
            Kind::of::<GameServerSet>(Origin::Crd, API, "GameServerSet"),
            game_servers(),
            Kind::of::<FleetAutoscaler>(Origin::Crd, "autoscaling.agones.dev/v1", AUTOSCALER),
            Kind::of::<Controller>(Origin::BuiltIn, "apps/v1", "Deployment")
                .named(controller::NAME),
        ]
    },
    scaling: &[Permission { group: GROUP, resources: "fleets/scale gameservers", verbs: "patch" }],
    retiring: &[Permission { group: GROUP, resources: "gameservers", verbs: "patch delete" }],
    optional: false,
    owner: Some(&Agones),
    scaler: Some(&Agones),
};

fn game_servers() -> Kind {
    Kind::of::<GameServer>(Origin::Crd, API, "GameServer").wrapping_pods()
}

fn target(fleet: &str) -> Target {
    Target::new(API, "Fleet", fleet)
}

pub(crate) fn is_fleet(target: &Target) -> bool {
    target.is(GROUP, "Fleet")
}

/// The Fleet that a scaler points at, if it points at one.
pub(super) fn fleet<'a>(
    objects: &'a Objects,
    namespace: &Name,
    target: &Target,
) -> Option<&'a Fleet> {
    let fleet = objects.all::<Fleet>().get(namespace, &target.name).filter(|_| is_fleet(target));
    fleet.map(|fleet| &**fleet)
}

/// A policy can be well-formed and still not fit its Fleet, such as one on a missing counter.
pub(super) fn check_policy(rules: &Rules, fleet: &Fleet) -> Result<(), String> {
    match rules.decide(&Servers::default().state(fleet, false), Timestamp::now()) {
        Outcome::Failed(error) => Err(format!("spec.policy: {error}")),
        _ => Ok(()),
    }
}

struct Agones;

impl OwnsPods for Agones {
    fn follow(&self, fleets: &mut Fleets<'_>) {
        let objects = fleets.objects;
        let controller = Controller::of(objects);
        for fleet in objects.all::<Fleet>().sorted() {
            let draft = Draft {
                template: Some(controller::with_ranges(controller, &fleet.template.shape)),
                details: Some(&fleet.template.details),
                charge: fleet.template.charge.clone(),
                objects: Some("gameservers.agones.dev"),
                sidecar: controller.and_then(|it| it.sidecar.as_ref()),
                surge: fleet.surge,
                ..Draft::new(&fleet.meta, &fleet.target, fleet.replicas)
            };
            fleets.add(&fleet.meta, &fleet.target, &fleet.settings, draft);
        }
        let revisions = Revisions::new(objects, fleets.context.from_files);
        for set in objects.all::<GameServerSet>().iter() {
            let namespace = &set.meta.namespace;
            if revisions.is_outdated_set(namespace, &set.meta.name) == Some(true)
                && let Some(draft) =
                    set.fleet.as_ref().and_then(|of| fleets.get(namespace, &target(of)))
            {
                draft.outdated = draft.outdated.saturating_add(set.idle);
            }
        }
    }

    fn judge<'a>(&self, view: View<'a>) -> Option<Judge<'a>> {
        Some(pods::judge(view))
    }

    fn sessions<'a>(&self, objects: &'a Objects) -> Vec<(&'a Name, Session<'a>)> {
        let servers = objects.all::<GameServer>().iter();
        servers.filter_map(|server| server.node.as_ref().zip(server.session())).collect()
    }

    fn lookups(&self, view: View<'_>, node: &Name) -> Vec<Lookup> {
        let lookup = |(namespace, name): (&Name, &Name)| Lookup {
            kind: game_servers().named(name),
            namespace: Some(namespace.clone()),
            may_be_forbidden: false,
        };
        pods::servers_on(view, node).into_iter().map(lookup).collect()
    }
}

impl DecidesCounts for Agones {
    fn decide(&self, fleets: &mut Fleets<'_>) {
        let (objects, now) = (fleets.objects, fleets.context.now);
        let servers = Servers::new(objects);
        for autoscaler in objects.all::<FleetAutoscaler>().sorted() {
            autoscale(fleets, &servers, autoscaler);
        }
        for fleet in objects.all::<Fleet>().iter() {
            let Some(draft) = fleets.get(&fleet.meta.namespace, &fleet.target) else { continue };
            // No scale-down takes a server that is in use.
            let in_use = servers.in_use(fleet);
            if in_use > draft.demand.replicas {
                draft.set(in_use, "its Allocated and Reserved servers".to_owned());
            }
            let overdue = servers.ending(fleet).iter().filter_map(|server| server.overdue_at());
            draft.expire(overdue.filter(|at| *at > now).min());
        }
    }

    fn check(&self, objects: &Objects, kind: &str, (namespace, name): &Key) -> Result<(), String> {
        let found = objects.all::<FleetAutoscaler>().get(namespace, name);
        let Some(scaler) = found.filter(|_| kind == AUTOSCALER) else { return Ok(()) };
        let pair = scaler.rules.as_ref().zip(fleet(objects, namespace, &scaler.target));
        pair.map_or(Ok(()), |(rules, fleet)| check_policy(rules, fleet))
    }
}

fn autoscale<'a>(fleets: &mut Fleets<'a>, servers: &Servers<'a>, autoscaler: &FleetAutoscaler) {
    let (context, meta, target) = (fleets.context, &autoscaler.meta, &autoscaler.target);
    let fleet = fleet(fleets.objects, &meta.namespace, target);
    let (Some(draft), Some(fleet), Some(rules)) =
        (fleets.target_of(AUTOSCALER, meta, target), fleet, &autoscaler.rules)
    else {
        return;
    };
    let scaler = format!("{AUTOSCALER} {}", meta.name);
    let state = servers.state(fleet, rules.reads_servers());
    match (policy::apply(draft, &scaler, rules, &state, context), autoscaler.desired) {
        // Its webhook or module is not ours to call.
        (Outcome::Remote, Some(desired)) => draft.raise(desired, format!("{scaler}, its status")),
        (Outcome::Failed(error), _) => {
            fleets.report(AUTOSCALER, meta, &format!("spec.policy: {error}"));
        }
        _ => {}
    }
}
