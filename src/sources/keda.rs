//! The targets of KEDA's ScaledObjects, and its ScaledJobs.

use fleetnode_core::forecast::Level;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::fleets::{Draft, Fleets};
use crate::cluster::slim::{Meta, ScaledJob, ScaledObject, Target, Triggers};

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
    for cron in triggers.crons.iter().filter(|_| !triggers.combined) {
        for mut window in cron.windows(now, u32::MAX) {
            window.replicas = count(window.replicas);
            window.reason = format!("{scaler}, {}", window.reason);
            draft.demand.known.push(window);
        }
        draft.expire(cron.next_change(now));
    }
}

fn report_combined(fleets: &mut Fleets<'_>, kind: &str, meta: &Meta, triggers: &Triggers) {
    if triggers.combined && !triggers.crons.is_empty() {
        let problem = "its triggers are not combined by their maximum, so cron is not read ahead";
        fleets.report(kind, meta, problem);
    }
}
