//! Deployments, StatefulSets and other kinds with `/scale`, opted in or pointed at by a scaler.

use super::fleets::{Draft, Fleets};
use crate::kubernetes::Share;
use crate::kubernetes::slim::{Settings, Target, Workload};

/// Follows the workloads that opted in.
pub(super) fn follow(fleets: &mut Fleets<'_>) {
    for kind in ["Deployment", "StatefulSet"] {
        let opted_in = |workload: &&Workload| workload.settings.follow == Some(true);
        let mut workloads: Vec<_> = fleets.objects.apps(kind).filter(opted_in).collect();
        workloads.sort_by_key(|workload| (&workload.meta.namespace, &workload.meta.name));
        for workload in workloads {
            let target = Target::new("apps/v1", kind, &workload.meta.name);
            add(fleets, &target, workload, &workload.settings);
        }
    }
}

pub(super) fn add<'f, 'a>(
    fleets: &'f mut Fleets<'a>,
    target: &Target,
    workload: &'a Workload,
    settings: &Settings,
) -> Option<&'f mut Draft<'a>> {
    let holder = fleets.objects.template_holder(workload);
    let by_default = target.is("apps", "Deployment").then_some(Share::DEFAULT_SURGE);
    let surge = workload.surge.or(by_default).filter(|_| !workload.paused);
    let draft = Draft {
        selector: [&workload.selector, &holder.selector].into_iter().find(|one| !one.is_empty()),
        template: holder.template.as_ref(),
        company: Some(&holder.company),
        surge: surge.unwrap_or(Share::Pods(0)),
        outdated: workload.outdated,
        ..Draft::new(&workload.meta, target, workload.replicas)
    };
    fleets.add(&workload.meta, target, settings, draft)
}
