//! The targets of FleetScalers.

mod allocations;
mod object;
pub(crate) mod resource;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::BTreeSet;

use fleetnode_core::policy::FleetState;

use self::allocations::{Allocation, Allocations};
pub(crate) use self::object::FleetScaler;
use self::resource::{API_VERSION, KIND as NAME};
use super::agones::{self, Servers};
use super::draft::Fleets;
use super::kind::{DecidesCounts, FleetKind, Judge, OwnsPods, Permission, Session, View};
use super::policy;
use crate::kubernetes::{Key, Kind, Lookup, Name, Objects, Origin};

pub(super) static KIND: FleetKind = FleetKind {
    name: "FleetScalers",
    objects: || vec![fleet_scalers()],
    scaling: &[
        Permission {
            group: "fleetnode.dev",
            resources: "fleetscalers fleetscalers/status",
            verbs: "patch",
        },
        Permission { group: "", resources: "pods", verbs: "patch" },
        Permission {
            group: "autoscaling",
            resources: "horizontalpodautoscalers",
            verbs: "create update delete",
        },
        Permission {
            group: "policy",
            resources: "poddisruptionbudgets",
            verbs: "list watch create update delete",
        },
        Permission {
            group: "admissionregistration.k8s.io",
            resources: "validatingadmissionpolicies validatingadmissionpolicybindings",
            verbs: "list watch",
        },
    ],
    retiring: &[],
    optional: false,
    owner: Some(&FleetScalers),
    scaler: Some(&FleetScalers),
};

fn fleet_scalers() -> Kind {
    Kind::of::<FleetScaler>(Origin::Crd, API_VERSION, NAME)
}

struct FleetScalers;

impl OwnsPods for FleetScalers {
    fn judge<'a>(&self, view: View<'a>) -> Option<Judge<'a>> {
        let mut allocations = Allocations::new(view);
        Some(Box::new(move |pod, verdict| match allocations.of(pod) {
            Some(Allocation::For(scaler)) => {
                let session = Session::on(pod, "allocated for FleetScaler");
                verdict.session = Some(Session { by: Some(&scaler.meta.name), ..session });
            }
            Some(Allocation::Free) => verdict.allocatable = true,
            None => {}
        }))
    }

    fn lookups(&self, view: View<'_>, _: &Name) -> Vec<Lookup> {
        let pods = view.objects.pods.iter().filter(|pod| !pod.daemon);
        let namespaces: BTreeSet<_> = pods.map(|pod| pod.namespace.clone()).collect();
        // Where fleetnode has never been let to read FleetScalers, it runs none.
        let may_be_forbidden = view.cached.all::<FleetScaler>().iter().next().is_none();
        let lookup =
            |name| Lookup { kind: fleet_scalers(), namespace: Some(name), may_be_forbidden };
        namespaces.into_iter().map(lookup).collect()
    }
}

impl DecidesCounts for FleetScalers {
    fn decide(&self, fleets: &mut Fleets<'_>) {
        decide(fleets);
    }

    fn check(&self, objects: &Objects, kind: &str, (namespace, name): &Key) -> Result<(), String> {
        let scaler = objects.all::<FleetScaler>().get(namespace, name).filter(|_| kind == NAME);
        let Some((target, rules)) = scaler.and_then(|it| Some((&it.target, it.rules.as_ref()?)))
        else {
            return Ok(());
        };
        if rules.reads_servers() && !agones::is_fleet(target) {
            let fault = "spec.policy: Counter and List policies need an Agones Fleet as the target";
            return Err(fault.to_owned());
        }
        agones::fleet(objects, namespace, target)
            .map_or(Ok(()), |it| agones::check_policy(rules, it))
    }
}

fn decide(fleets: &mut Fleets<'_>) {
    let (objects, context) = (fleets.objects, fleets.context);
    let allocated = Allocations::new(fleets.view()).count(objects);
    let servers = LazyCell::new(|| Servers::new(objects));
    for scaler in objects.all::<FleetScaler>().sorted() {
        let (meta, target) = (&scaler.meta, &scaler.target);
        let Some(draft) = fleets.target_of(NAME, meta, target) else { continue };
        let name = format!("{NAME} {}", meta.name);
        draft.primary_bounds = Some(scaler.primary_bounds);
        if let Some(rules) = scaler.rules.as_ref().filter(|_| !scaler.refused) {
            let state = match agones::fleet(objects, &meta.namespace, target) {
                Some(fleet) => servers.state(fleet, rules.reads_servers()),
                None => FleetState {
                    allocated: allocated.get(&(&meta.namespace, &meta.name)).copied().unwrap_or(0),
                    ..FleetState::default()
                },
            };
            policy::apply(draft, &name, rules, &state, context);
        }
        // In a cluster its HPA speaks for it.
        if let Some(hpa) = scaler.hpa.as_ref().filter(|_| context.from_files) {
            let replicas = draft.demand.replicas;
            let least = match hpa.idle_replicas {
                Some(idle) if replicas <= idle => idle,
                _ => hpa.min_replicas,
            };
            draft.set(replicas.max(least).min(hpa.max_replicas), name.clone());
            draft.allow(hpa.max_replicas);
        }
        if let Some(decision) = context.decisions.get(&(meta.namespace.clone(), target.clone())) {
            if decision.replicas > draft.demand.replicas {
                draft.expire(Some(decision.until));
            }
            draft.raise(decision.replicas, format!("{name}, {}", decision.reason));
        }
    }
}
