//! CronJobs and Jobs that opt in.

mod cron_job;
mod job;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

use self::cron_job::{CronJob, Scheduled};
use self::job::{Job, Run};
pub(super) use self::job::{JobSpec, RawJob};
use super::draft::{Draft, Fleets};
use super::kind::{FleetKind, Judge, Member, OwnsPods, View};
use crate::kubernetes::slim::Target;
use crate::kubernetes::{Kind, Origin};

const API: &str = "batch/v1";

pub(super) static KIND: FleetKind = FleetKind {
    name: "Jobs",
    objects: || {
        vec![
            Kind::of::<CronJob>(Origin::BuiltIn, API, "CronJob"),
            Kind::of::<Job>(Origin::BuiltIn, API, "Job"),
        ]
    },
    scaling: &[],
    retiring: &[],
    optional: true,
    owner: Some(&Jobs),
    scaler: None,
};

struct Jobs;

impl OwnsPods for Jobs {
    fn follow(&self, fleets: &mut Fleets<'_>) {
        let objects = fleets.objects;
        let (mut runs, mut opted_in) = (FxHashMap::<_, Vec<&Run>>::default(), Vec::new());
        for job in objects.all::<Job>().iter() {
            if let Some(run) = &job.run {
                runs.entry((&run.namespace, &run.cron_job)).or_default().push(run);
            }
            // In files a finished one stays, lest it be taken for one that has not opted in.
            opted_in.extend(
                job.opted_in.as_ref().filter(|it| it.pods > 0 || fleets.context.from_files),
            );
        }
        for cron in objects.all::<CronJob>().sorted().into_iter().filter_map(|it| it.0.as_deref()) {
            let own = runs.remove(&(&cron.meta.namespace, &cron.meta.name));
            schedule(fleets, cron, &own.unwrap_or_default());
        }
        opted_in.sort_by_key(|job| (&job.meta.namespace, &job.meta.name));
        for job in opted_in {
            let meta = &job.meta;
            // It has the annotation from its CronJob or ScaledJob, which counts its pods.
            if meta.owner.as_ref().is_some_and(|owner| fleets.knows(&meta.namespace, owner)) {
                continue;
            }
            let target = Target::new(API, "Job", &meta.name);
            let draft = Draft::new(meta, &target, job.pods).with_template(&job.template);
            if let Some(draft) = fleets.add(meta, &target, &job.settings, draft) {
                draft.set(job.pods, "the Job's parallelism and completions".to_owned());
                draft.expect_no_more();
            }
        }
    }

    /// The pods of a CronJob's Jobs are the CronJob's.
    fn judge<'a>(&self, view: View<'a>) -> Option<Judge<'a>> {
        let (jobs, cron_jobs) = (view.cached.all::<Job>(), view.cached.all::<CronJob>());
        cron_jobs.iter().find(|cron| cron.0.is_some())?;
        Some(Box::new(move |pod, verdict| {
            let owner = pod.owner.as_ref().filter(|owner| owner.is("batch", "Job"));
            if let Some(job) = owner.and_then(|owner| jobs.get(&pod.namespace, &owner.name))
                && let Some(run) = &job.run
                && let Some(cron) = cron_jobs.get(&pod.namespace, &run.cron_job)
                && let Some(cron) = &cron.0
            {
                let outdated = run.revision != cron.revision;
                verdict.member = Member::Of { fleet: &cron.target, outdated };
            }
        }))
    }
}

fn schedule<'a>(fleets: &mut Fleets<'a>, cron: &'a Scheduled, jobs: &[&Run]) {
    let (meta, now) = (&cron.meta, fleets.context.now);
    let pods = jobs.iter().fold(0, |sum, job| job.pods.saturating_add(sum));
    let draft = Draft {
        keeps_outdated: true,
        objects: (cron.pods_per_job == 1).then_some("jobs.batch"),
        ..Draft::new(meta, &cron.target, pods).with_template(&cron.template)
    };
    let Some(draft) = fleets.add(meta, &cron.target, &cron.settings, draft) else { return };
    draft.set(pods, format!("CronJob {}, its unfinished Jobs", meta.name));
    let (known, changes) = cron.runs(jobs, now);
    draft.demand.known = known;
    draft.expire(changes);
    draft.expect_no_more();
}
