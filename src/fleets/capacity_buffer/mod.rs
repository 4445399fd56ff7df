//! cluster-autoscaler's CapacityBuffers: spare room, for pods that never exist.

mod objects;
#[cfg(test)]
mod tests;

use fleetnode_core::demand::Known;
use jiff::Timestamp;

use self::objects::{Buffer, PodTemplate};
use super::draft::{Draft, Fleets};
use super::kind::{DecidesCounts, FleetKind};
use crate::kubernetes::slim::Target;
use crate::kubernetes::{Kind, Origin};

const API: &str = "autoscaling.x-k8s.io/v1beta1";
const BUFFER: &str = "CapacityBuffer";

pub(super) static KIND: FleetKind = FleetKind {
    name: "CapacityBuffers",
    objects: || {
        vec![
            // cluster-autoscaler 1.34 has only the older version.
            Kind::of::<Buffer>(Origin::Crd, API, BUFFER).or_version("v1alpha1"),
            Kind::of::<PodTemplate>(Origin::BuiltIn, "v1", "PodTemplate")
                .only_with("capacitybuffers.autoscaling.x-k8s.io"),
        ]
    },
    scaling: &[],
    retiring: &[],
    optional: true,
    owner: None,
    scaler: Some(&Buffers),
};

struct Buffers;

impl DecidesCounts for Buffers {
    fn decide(&self, fleets: &mut Fleets<'_>) {
        let all = fleets.objects.all::<Buffer>().sorted();
        for buffer in all.into_iter().filter(|it| it.settings.follow != Some(false)) {
            if let Err(cause) = keep_room(fleets, buffer) {
                fleets.report(BUFFER, &buffer.meta, &format!("no room is kept for it: {cause}"));
            }
        }
    }
}

fn keep_room<'a>(fleets: &mut Fleets<'a>, buffer: &'a Buffer) -> Result<(), String> {
    buffer.inactive.clone().map_or(Ok(()), Err)?;
    let (objects, meta) = (fleets.objects, &buffer.meta);
    let target = Target::new(API, BUFFER, &meta.name);
    let (mut draft, mut settings) = (Draft::new(meta, &target, 0), buffer.settings.clone());
    draft.spare_within = Some(buffer.limits());
    let templates = objects.all::<PodTemplate>();
    let template = buffer.templates.iter().find_map(|name| templates.get(&meta.namespace, name));
    let place = buffer.workload.as_ref().and_then(|it| fleets.place(&meta.namespace, it));
    let workload = buffer.workload.as_ref().and_then(|it| objects.workload(&meta.namespace, it));
    let mut of = workload.map(|workload| workload.replicas);

    if let Some(fleet) = place.and_then(|place| fleets.drafts.get(place)) {
        // The room is of use only where that fleet's pods will go.
        (draft.template, draft.sized_like) = (fleet.template.clone(), place);
        draft.demand.runs_like = place.and_then(|place| place.try_into().ok());
        if settings.groups.is_empty() {
            settings.groups.clone_from(&fleet.demand.groups);
        }
        of = Some(fleet.demand.replicas);
    } else if let Some(template) = template {
        draft = draft.with_template(&template.0);
    } else if let Some(holder) = workload.map(|workload| objects.template_holder(workload)) {
        (draft.template, draft.details) = (holder.template.clone(), Some(&holder.details));
        draft.charge = holder.charge.clone();
    } else {
        return Err(match (&buffer.workload, buffer.templates.last()) {
            (Some(it), _) if &*it.kind == "Job" => {
                format!("its Job {} is not found, or lacks fleetnode.dev/follow", it.name)
            }
            (Some(it), _) => format!("its {} {} is not found", it.kind, it.name),
            (None, Some(name)) => format!("its PodTemplate {name} is not found"),
            (None, None) => "spec: it needs podTemplateRef or scalableRef".to_owned(),
        });
    }
    let replicas = buffer.count(draft.template.as_ref().map(|pod| &pod.requests), of)?;
    if let Some(draft) = fleets.add(meta, &target, &settings, draft) {
        // Decided replicas would show as waiting, and be given up on when they do not start.
        draft.set(0, format!("{BUFFER} {}, which runs no pods", meta.name));
        draft.demand.known.push(Known {
            from: Timestamp::UNIX_EPOCH,
            until: None,
            replicas,
            scheduled: false,
            reason: format!("{BUFFER} {}, as spare room", meta.name),
        });
        draft.expect_no_more();
    }
    Ok(())
}
