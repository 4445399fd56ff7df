//! The targets of KEDA's ScaledObjects, and its ScaledJobs.

use fleetnode_core::demand::Known;
use fleetnode_core::forecast::Level;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::fleets::{Draft, Fleets};
use crate::kubernetes::slim::{Combine, Meta, ScaledJob, ScaledObject, Target, Triggers};

pub(super) fn follow(fleets: &mut Fleets<'_>) {
    let objects = fleets.objects;
    for scaler in objects.scaled_objects.sorted() {
        scale_object(fleets, scaler);
    }
    let mut pods = FxHashMap::<_, u32>::default();
    for job in objects.jobs.iter() {
        let sum = pods.entry((&job.namespace, job.scaled_job.as_ref())).or_default();
        *sum = sum.saturating_add(job.pods);
    }
    for scaler in objects.scaled_jobs.sorted() {
        let pods = pods.get(&(&scaler.meta.namespace, Some(&scaler.meta.name)));
        scale_jobs(fleets, scaler, pods.copied().unwrap_or_default());
    }
}

fn scale_object(fleets: &mut Fleets<'_>, object: &ScaledObject) {
    const KIND: &str = "ScaledObject";
    let context = fleets.context;
    let Some(draft) = fleets.target_of(KIND, &object.meta, &object.target) else { return };
    let scaler = format!("{KIND} {}", object.meta.name);
    if object.paused || object.paused_at.is_some() {
        let written = fleets.objects.workload(&object.meta.namespace, &object.target);
        let Some(draft) = fleets.get(&object.meta.namespace, &object.target) else { return };
        // Its HPA is about to be deleted, and has no say.
        let replicas = object.paused_at.or(written.map(|workload| workload.replicas));
        return hold(draft, replicas.unwrap_or(draft.demand.replicas), &scaler);
    }
    draft.allow(object.max);
    let replicas = draft.demand.replicas;
    let least = match object.idle {
        _ if object.forced_active => object.min.max(1),
        Some(idle) if replicas <= idle => idle,
        _ => object.min,
    };
    if replicas < least {
        draft.set(least, format!("{scaler}, its minimum"));
    } else {
        draft.set(
            if context.from_files { replicas.min(object.max) } else { replicas },
            scaler.clone(),
        );
    }
    let count = |desired: u32| desired.max(object.min).min(object.max);
    schedule(draft, &scaler, &object.triggers, context.now, &count);
    report_combined(fleets, KIND, &object.meta, &object.triggers);
}

fn scale_jobs<'a>(fleets: &mut Fleets<'a>, job: &'a ScaledJob, unfinished: u32) {
    const KIND: &str = "ScaledJob";
    let now = fleets.context.now;
    let target = Target::new("keda.sh/v1alpha1", KIND, &job.meta.name);
    let draft = Draft {
        selector: Some(&job.selector),
        template: job.template.as_ref(),
        company: Some(&job.company),
        ..Draft::new(&job.meta, &target, unfinished)
    };
    let Some(draft) = fleets.add(&job.meta, &target, &job.settings, draft) else { return };
    let scaler = format!("{KIND} {}", job.meta.name);
    if job.paused {
        return hold(draft, unfinished, &scaler);
    }
    let pods = |jobs: u32| jobs.saturating_mul(job.pods_per_job);
    draft.set(pods(job.min), format!("{scaler}, its minimum"));
    draft.raise(unfinished, format!("{scaler}, its unfinished Jobs"));
    draft.allow(pods(job.max));
    // Jobs for a queue come on top of the minimum.
    let count = |desired: u32| pods(desired.saturating_add(job.min).min(job.max));
    schedule(draft, &scaler, &job.triggers, now, &count);
    report_combined(fleets, KIND, &job.meta, &job.triggers);
}

/// A paused fleet wants this count and no more.
fn hold(draft: &mut Draft<'_>, replicas: u32, scaler: &str) {
    draft.set(replicas, format!("{scaler}, paused"));
    draft.demand.max_replicas = Some(replicas);
    draft.demand.forecast_level = Some(Level::Off);
    draft.demand.known.clear();
}

/// Adds the windows of cron triggers; `count` turns a trigger's `desiredReplicas` into pods.
fn schedule(
    draft: &mut Draft<'_>,
    scaler: &str,
    triggers: &Triggers,
    now: Timestamp,
    count: &dyn Fn(u32) -> u32,
) {
    let mut windows = Vec::new();
    for cron in triggers.crons.iter().filter(|_| triggers.combine != Combine::Otherwise) {
        windows.extend(cron.windows(now, u32::MAX));
        draft.expire(cron.next_change(now));
    }
    if triggers.combine == Combine::Sum {
        windows.extend(overlaps(&windows));
    }
    draft.demand.known.extend(windows.into_iter().map(|window| Known {
        replicas: count(window.replicas),
        reason: format!("{scaler}, {}", window.reason),
        ..window
    }));
}

/// The sum of the windows that are open together, from each start or end to the next end.
fn overlaps(windows: &[Known]) -> Vec<Known> {
    let edges = windows.iter().flat_map(|window| [Some(window.from), window.until]).flatten();
    let sum = |from: Timestamp| {
        let is_open = |it: &&Known| it.from <= from && it.until.is_none_or(|until| from < until);
        let open: Vec<_> = windows.iter().filter(is_open).collect();
        (open.len() > 1).then(|| Known {
            from,
            until: open.iter().filter_map(|it| it.until).min(),
            replicas: open.iter().fold(0, |sum, it| it.replicas.saturating_add(sum)),
            scheduled: true,
            reason: format!("the sum of {} cron triggers", open.len()),
        })
    };
    edges.filter_map(sum).collect()
}

fn report_combined(fleets: &mut Fleets<'_>, kind: &str, meta: &Meta, triggers: &Triggers) {
    if triggers.combine == Combine::Otherwise && !triggers.crons.is_empty() {
        let problem = "its triggers are not combined by maximum or sum, so cron is not read ahead";
        fleets.report(kind, meta, problem);
    }
}
