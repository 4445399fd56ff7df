//! The targets of FleetScalers.

use fleetnode_core::policy::FleetState;

use super::busy::Allocations;
use super::fleets::Fleets;
use super::policy;
use crate::kubernetes::Servers;

const KIND: &str = "FleetScaler";

pub(super) fn follow<'a>(
    fleets: &mut Fleets<'a>,
    servers: &Servers<'a>,
    allocations: &mut Allocations<'a>,
) {
    let (objects, context) = (fleets.objects, fleets.context);
    let allocated = allocations.count(objects);
    for scaler in objects.fleet_scalers.sorted() {
        let (meta, target) = (&scaler.meta, &scaler.target);
        let Some(draft) = fleets.target_of(KIND, meta, target) else { continue };
        let name = format!("{KIND} {}", meta.name);
        if let Some(rules) = scaler.rules.as_ref().filter(|_| !scaler.refused) {
            let fleet = objects.fleets.get(&meta.namespace, &target.name);
            let state = match fleet.filter(|_| target.is("agones.dev", "Fleet")) {
                Some(fleet) => servers.state(fleet, rules.reads_servers()),
                None => FleetState {
                    allocated: allocated.get(&(&meta.namespace, &meta.name)).copied().unwrap_or(0),
                    ..FleetState::default()
                },
            };
            policy::apply(draft, &name, rules, &state, context);
        }
        // In a cluster its HPA speaks for it.
        if let Some(hpa) = scaler.hpa.filter(|_| context.from_files) {
            let replicas = draft.demand.replicas;
            let least = match hpa.idle_replicas {
                Some(idle) if replicas <= idle => idle,
                _ => hpa.min_replicas.unwrap_or(1),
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
