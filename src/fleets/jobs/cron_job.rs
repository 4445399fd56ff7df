//! CronJobs, and the runs that they will start.

use std::time::Duration;

use fleetnode_core::demand::Known;
use fleetnode_core::policy::Cron;
use fleetnode_core::time::{after, before, elapsed, parse_duration};
use jiff::Timestamp;
use serde::Deserialize;

use super::job::{RawJob, Run};
use crate::kubernetes::Slim;
use crate::kubernetes::json::parse;
use crate::kubernetes::slim::meta::Raw;
use crate::kubernetes::slim::{Meta, Settings, SlimTemplate, Target};

/// How long after its time a run counts although no Job has been made for it.
const LATEST_START: Duration = Duration::from_secs(5 * 60);
/// The controller may need this long to notice that a run is due.
const SHORTEST_DEADLINE: Duration = Duration::from_secs(10);
const RUNS_AHEAD: usize = 4;

/// Nothing is kept of one that has not opted in or out.
#[derive(Debug, PartialEq)]
pub(super) struct CronJob(pub(super) Option<Box<Scheduled>>);

#[derive(Debug, PartialEq)]
pub(super) struct Scheduled {
    pub(super) meta: Meta,
    pub(super) target: Target,
    pub(super) settings: Settings,
    pub(super) template: SlimTemplate,
    pub(super) revision: u64,
    pub(super) pods_per_job: u32,
    /// None while it is suspended.
    schedule: Option<Schedule>,
    /// The schedule, in words fit for a reason.
    words: String,
    /// Whether a run starts beside those that have not ended.
    overlaps: bool,
    latest_start: Duration,
    last_run: Timestamp,
}

#[derive(Debug, PartialEq)]
enum Schedule {
    At(Cron),
    /// `@every`, which counts from the last run.
    Every(Duration),
}

impl Schedule {
    fn read(line: &str, zone: Option<&str>) -> Result<Self, String> {
        // The API server now refuses a zone in the line, but older objects keep theirs.
        let zoned = ["TZ=", "CRON_TZ="].iter().find_map(|prefix| line.strip_prefix(prefix));
        let (zone, line) =
            zoned.and_then(|it| it.split_once(' ')).unwrap_or((zone.unwrap_or(""), line));
        match line.trim().strip_prefix("@every ") {
            Some(span) => {
                let span = parse_duration(span).map_err(|error| error.to_string())?;
                Ok(Self::Every(Duration::from_secs(span.as_secs().max(1))))
            }
            None => Cron::new(line.trim(), zone).map(Self::At),
        }
    }

    /// The last time that it fired after `since`, if it did, and the next times.
    fn runs(&self, last_run: Timestamp, since: Timestamp, now: Timestamp) -> Vec<Timestamp> {
        let (due, first) = match self {
            Self::At(cron) => (cron.last(since, now), cron.next(now)),
            Self::Every(span) => {
                let over = elapsed(last_run, now).as_secs() / span.as_secs() * span.as_secs();
                let last = after(last_run, Duration::from_secs(over));
                (Some(last).filter(|last| *last > since), Some(after(last, *span)))
            }
        };
        let next = |at: &Timestamp| match self {
            Self::At(cron) => cron.next(*at),
            Self::Every(span) => Some(after(*at, *span)),
        };
        due.into_iter().chain(std::iter::successors(first, next).take(RUNS_AHEAD)).collect()
    }
}

impl Scheduled {
    /// The pods of all its Jobs at each run that is due or to come, and when that changes.
    pub(super) fn runs(&self, jobs: &[&Run], now: Timestamp) -> (Vec<Known>, Option<Timestamp>) {
        let Some(schedule) = self.schedule.as_ref().filter(|_| self.pods_per_job > 0) else {
            return (Vec::new(), None);
        };
        let started = jobs.iter().map(|job| job.created).fold(self.last_run, Timestamp::max);
        let times = schedule.runs(self.last_run, started.max(before(now, self.latest_start)), now);

        // Only the Jobs in its history tell how long one takes. One that is past that may not end.
        let took = jobs.iter().filter_map(|job| job.took).max();
        let end = |job: &Run| {
            let ends = took.map(|took| after(job.created, took)).into_iter().chain(job.deadline);
            ends.filter(|end| *end > now).min()
        };
        let mut running: Vec<_> =
            jobs.iter().filter(|job| job.pods > 0).map(|job| (end(job), job.pods)).collect();
        let ends = running.iter().filter_map(|(end, _)| *end);
        let changes = ends.chain(times.iter().copied().find(|at| *at > now)).min();

        let known = times.into_iter().map(|from| {
            running.retain(|(end, _)| self.overlaps && end.is_none_or(|end| end > from));
            running.push((Some(after(from, took.unwrap_or_default())), self.pods_per_job));
            let beside = if running.len() > 1 { ", beside earlier runs" } else { "" };
            Known {
                from,
                until: Some(after(from, self.latest_start)),
                replicas: running.iter().fold(0, |sum, (_, pods)| pods.saturating_add(sum)),
                scheduled: true,
                reason: format!("CronJob {}, {}{beside}", self.meta.name, self.words),
            }
        });
        (known.collect(), changes)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    schedule: String,
    time_zone: Option<String>,
    suspend: bool,
    concurrency_policy: Concurrency,
    starting_deadline_seconds: Option<u64>,
    job_template: RawJob,
}

#[derive(Default, PartialEq, Deserialize)]
enum Concurrency {
    #[default]
    Allow,
    Forbid,
    Replace,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    last_schedule_time: Option<Timestamp>,
}

impl Slim for CronJob {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Spec, Status> { metadata, spec, status } = parse(json)?;
        let RawJob { metadata: of_jobs, spec: job, .. } = &spec.job_template;
        let settings = metadata.settings(faults).or(&of_jobs.settings(faults));
        if settings.follow.is_none() {
            return Ok(Self(None));
        }
        let zone = spec.time_zone.as_deref();
        if let Some(zone) = zone {
            Cron::new("@daily", zone).map_err(|cause| format!("spec.timeZone: {cause}"))?;
        }
        let schedule = Schedule::read(&spec.schedule, zone)
            .map_err(|cause| format!("spec.schedule: {cause}"))?;
        let deadline = spec.starting_deadline_seconds.map_or(LATEST_START, Duration::from_secs);
        Ok(Self(Some(Box::new(Scheduled {
            meta: metadata.slim(),
            target: Target::new(super::API, "CronJob", &metadata.name),
            settings,
            template: job.template("spec.jobTemplate.spec")?.slim(&metadata.namespace),
            revision: job.revision(),
            pods_per_job: job.pods_at_first(),
            schedule: (!spec.suspend).then_some(schedule),
            words: format!("schedule {} {}", spec.schedule, zone.unwrap_or("")).trim().to_owned(),
            overlaps: spec.concurrency_policy == Concurrency::Allow,
            latest_start: deadline.clamp(SHORTEST_DEADLINE, LATEST_START),
            last_run: status.last_schedule_time.unwrap_or(metadata.creation_timestamp),
        }))))
    }
}
