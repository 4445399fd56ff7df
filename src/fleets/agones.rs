//! Agones Fleets and their FleetAutoscalers.

use fleetnode_core::policy::Outcome;

use super::fleets::{Draft, Fleets};
use super::policy;
use crate::kubernetes::slim::{FleetAutoscaler, Target};
use crate::kubernetes::{Name, Revisions, Servers};

pub(super) fn target(fleet: &str) -> Target {
    Target::new("agones.dev/v1", "Fleet", fleet)
}

pub(super) fn follow<'a>(
    fleets: &mut Fleets<'a>,
    servers: &Servers<'a>,
    revisions: &Revisions<'_>,
) {
    let objects = fleets.objects;
    let any_fleet = target("");
    let named = |name: &Name| Target { name: name.clone(), ..any_fleet.clone() };
    for fleet in objects.fleets.sorted() {
        let target = named(&fleet.meta.name);
        let draft = Draft {
            template: Some(&fleet.template.shape),
            company: Some(&fleet.template.company),
            surge: fleet.surge,
            ..Draft::new(&fleet.meta, &target, fleet.replicas)
        };
        fleets.add(&fleet.meta, &target, &fleet.settings, draft);
    }
    for set in objects.game_server_sets.iter() {
        let namespace = &set.meta.namespace;
        if revisions.is_outdated_set(namespace, &set.meta.name) == Some(true)
            && let Some(draft) = set.fleet.as_ref().and_then(|of| fleets.get(namespace, &named(of)))
        {
            draft.outdated = draft.outdated.saturating_add(set.idle);
        }
    }
    for autoscaler in objects.fleet_autoscalers.sorted() {
        autoscale(fleets, servers, autoscaler, &named(&autoscaler.fleet));
    }
    // No scale-down takes a server that is in use.
    for fleet in objects.fleets.iter() {
        let busy = fleet.status.busy();
        if let Some(draft) = fleets.get(&fleet.meta.namespace, &named(&fleet.meta.name))
            && busy > draft.demand.replicas
        {
            draft.set(busy, "its Allocated and Reserved servers".to_owned());
        }
    }
}

fn autoscale<'a>(
    fleets: &mut Fleets<'a>,
    servers: &Servers<'a>,
    autoscaler: &FleetAutoscaler,
    target: &Target,
) {
    const KIND: &str = "FleetAutoscaler";
    let (context, meta) = (fleets.context, &autoscaler.meta);
    let fleet = fleets.objects.fleets.get(&meta.namespace, &target.name);
    let (Some(draft), Some(fleet), Some(rules)) =
        (fleets.target_of(KIND, meta, target), fleet, &autoscaler.rules)
    else {
        return;
    };
    let scaler = format!("{KIND} {}", meta.name);
    let state = servers.state(fleet, rules.reads_servers());
    match (policy::apply(draft, &scaler, rules, &state, context), autoscaler.desired) {
        // Its webhook or module is not ours to call.
        (Outcome::Remote, Some(desired)) => draft.raise(desired, format!("{scaler}, its status")),
        (Outcome::Failed(error), _) => fleets.report(KIND, meta, &format!("spec.policy: {error}")),
        _ => {}
    }
}
