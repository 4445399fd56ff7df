//! The targets of KEDA's ScaledObjects, and its ScaledJobs.

mod formula;
mod jobs;
mod objects;
#[cfg(test)]
mod tests;
mod triggers;

use fleetnode_core::demand::Known;
use fleetnode_core::time::elapsed;
use rustc_hash::FxHashMap;

pub(crate) use self::jobs::ScaledJob;
use self::jobs::{Job, Jobs, SCALED_JOB_LABEL};
pub(crate) use self::objects::ScaledObject;
use super::draft::{Draft, Fleets};
use super::hpa::{self, Hpa};
use super::kind::{DecidesCounts, FleetKind, OwnsPods};
use crate::kubernetes::slim::Target;
use crate::kubernetes::{Kind, Origin};

const API: &str = "keda.sh/v1alpha1";

pub(super) static KIND: FleetKind = FleetKind {
    name: "KEDA",
    objects: || {
        vec![
            Kind::of::<ScaledObject>(Origin::Crd, API, "ScaledObject"),
            Kind::of::<ScaledJob>(Origin::Crd, API, "ScaledJob"),
            Kind::of::<Job>(Origin::BuiltIn, "batch/v1", "Job").labelled(SCALED_JOB_LABEL),
        ]
    },
    scaling: &[],
    retiring: &[],
    optional: false,
    owner: Some(&Keda),
    scaler: Some(&Keda),
};

struct Keda;

impl OwnsPods for Keda {
    fn follow(&self, fleets: &mut Fleets<'_>) {
        let objects = fleets.objects;
        let mut jobs = FxHashMap::<_, Jobs>::default();
        for job in objects.all::<Job>().iter() {
            jobs.entry((&job.namespace, job.scaled_job.as_ref())).or_default().add(job);
        }
        for scaler in objects.all::<ScaledJob>().sorted() {
            let own = jobs.remove(&(&scaler.meta.namespace, Some(&scaler.meta.name)));
            scale_jobs(fleets, scaler, &own.unwrap_or_default());
        }
    }
}

impl DecidesCounts for Keda {
    fn decide(&self, fleets: &mut Fleets<'_>) {
        for scaler in fleets.objects.all::<ScaledObject>().sorted() {
            scale_object(fleets, scaler);
        }
    }
}

fn scale_object(fleets: &mut Fleets<'_>, object: &ScaledObject) {
    const KIND: &str = "ScaledObject";
    let (objects, context, meta) = (fleets.objects, fleets.context, &object.meta);
    let Some(draft) = fleets.target_of(KIND, meta, &object.target) else { return };
    let scaler = format!("{KIND} {}", meta.name);
    draft.min_replicas = Some(object.min);
    if object.paused || object.paused_at.is_some() {
        // Its HPA is about to be deleted, and has no say.
        let written = objects.workload(&meta.namespace, &object.target);
        let replicas = object.paused_at.or(written.map(|workload| workload.replicas));
        return hold(draft, replicas.unwrap_or(draft.demand.replicas), format!("{scaler}, paused"));
    }
    // A trigger that fails makes it unready too, but leaves its HPA at work.
    let has_hpa =
        || objects.all::<Hpa>().within(&meta.namespace).any(|it| it.target == object.target);
    if let Some(reason) = object.unready.as_ref().filter(|_| !has_hpa()) {
        let problem = format!("it is not Ready ({reason}) and has no HPA, so KEDA scales nothing");
        return fleets.report(KIND, meta, &problem);
    }
    draft.allow(object.max);
    let replicas = match draft.demand.replicas {
        // Nothing but a window keeps it up, whatever count its target was written with.
        _ if context.from_files && object.triggers.are_all_cron() => 0,
        written if context.from_files => written.min(object.max),
        written => written,
    };
    let least = match object.idle {
        _ if object.forced_active => object.min.max(1),
        Some(idle) if replicas <= idle => idle,
        _ => object.min,
    };
    let decided_by =
        if replicas < least { format!("{scaler}, its minimum") } else { scaler.clone() };
    draft.set(replicas.max(least), decided_by);

    let schedule = object.triggers.schedule(context.now);
    draft.expire(schedule.changes);
    for window in &schedule.windows {
        let replicas = window.replicas.max(object.min).min(object.max);
        let window = Known { replicas, reason: format!("{scaler}, {}", window.reason), ..*window };
        if context.from_files && !object.behavior.is_default() {
            // Files do not tell how far the HPA has got, so it is followed from the window's start.
            let at = window.from.max(context.now);
            let (opened, earlier) = object.triggers.last_rise(at);
            let start = earlier.max(draft.demand.replicas).max(object.min).max(1).min(replicas);
            let steps = object.behavior.steps_after(start, replicas, elapsed(opened, at));
            draft.demand.known.extend(hpa::in_steps(&window, &steps, context.now));
        } else if draft.demand.scale_up.is_empty() || context.from_files {
            draft.demand.known.push(window);
        } else {
            draft.demand.known.extend(hpa::in_steps(&window, &draft.demand.scale_up, context.now));
        }
    }
    object.triggers.problem.iter().for_each(|problem| fleets.report(KIND, meta, problem));
}

fn scale_jobs<'a>(fleets: &mut Fleets<'a>, job: &'a ScaledJob, jobs: &Jobs) {
    const KIND: &str = "ScaledJob";
    let now = fleets.context.now;
    let target = Target::new(API, KIND, &job.meta.name);
    let draft = Draft {
        selector: Some(&job.selector),
        runs_jobs: true,
        keeps_outdated: job.gradual,
        objects: (job.pods_per_job == 1).then_some("jobs.batch"),
        ..Draft::new(&job.meta, &target, jobs.pods).with_template(&job.template)
    };
    let Some(draft) = fleets.add(&job.meta, &target, &job.settings, draft) else { return };
    let scaler = format!("{KIND} {}", job.meta.name);
    if job.paused {
        return hold(draft, jobs.pods, format!("{scaler}, paused"));
    }
    if job.refused {
        hold(draft, jobs.pods, format!("{scaler}, its unfinished Jobs"));
        let problem = "it is not Ready (ScaledJobCheckFailed), so KEDA starts no Job";
        return fleets.report(KIND, &job.meta, problem);
    }
    let pods = |jobs: u32| jobs.saturating_mul(job.pods_per_job);
    draft.set(pods(job.min), format!("{scaler}, its minimum"));
    draft.raise(jobs.pods, format!("{scaler}, its unfinished Jobs"));
    draft.allow(pods(job.max));

    let schedule = job.triggers.schedule(now);
    draft.expire(schedule.changes);
    draft.demand.known.extend(schedule.windows.iter().map(|window| Known {
        replicas: pods(job.jobs_for(window, jobs)),
        reason: format!("{scaler}, {}", window.reason),
        ..*window
    }));
    job.triggers.problem.iter().for_each(|problem| fleets.report(KIND, &job.meta, problem));
}

/// The fleet wants this count and no more.
fn hold(draft: &mut Draft<'_>, replicas: u32, decided_by: String) {
    draft.set(replicas, decided_by);
    draft.demand.metrics_ask = None;
    draft.demand.known.clear();
    draft.expect_no_more();
}
