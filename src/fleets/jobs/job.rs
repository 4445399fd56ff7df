//! Jobs, and how many pods one wants.

use std::time::Duration;

use fleetnode_core::time::{after, elapsed};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::kubernetes::json::{Count, digest, parse, parse_part};
use crate::kubernetes::slim::meta::{Condition, RawMeta};
use crate::kubernetes::slim::shape::PodTemplate;
use crate::kubernetes::slim::{Meta, Settings, SlimTemplate};
use crate::kubernetes::{Name, Slim};

/// Every Job of the cluster is watched, so nothing is kept of one that is of no concern.
#[derive(Debug, PartialEq)]
pub(super) struct Job {
    pub(super) run: Option<Box<Run>>,
    pub(super) opted_in: Option<Box<OptedIn>>,
}

/// A Job that a CronJob has started.
#[derive(Debug, PartialEq)]
pub(super) struct Run {
    pub(super) namespace: Name,
    pub(super) cron_job: Name,
    pub(super) created: Timestamp,
    /// The pods that it wants now.
    pub(super) pods: u32,
    /// How long it ran, once it has succeeded.
    pub(super) took: Option<Duration>,
    /// When it is stopped at the latest.
    pub(super) deadline: Option<Timestamp>,
    /// Its [`JobSpec::revision`].
    pub(super) revision: u64,
}

/// A Job with the annotation `fleetnode.dev/follow`.
#[derive(Debug, PartialEq)]
pub(super) struct OptedIn {
    pub(super) meta: Meta,
    pub(super) settings: Settings,
    pub(super) template: SlimTemplate,
    pub(super) pods: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::fleets) struct RawJob {
    pub(in crate::fleets) metadata: RawMeta,
    pub(super) spec: JobSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::fleets) struct JobSpec {
    parallelism: Option<Count>,
    completions: Option<Count>,
    active_deadline_seconds: Option<u64>,
    suspend: bool,
    managed_by: Option<String>,
    /// Read only where it is followed.
    template: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    start_time: Option<Timestamp>,
    completion_time: Option<Timestamp>,
    active: u32,
    succeeded: u32,
    /// Like `1,3-5`. None of them is tried again.
    failed_indexes: Option<String>,
    uncounted_terminated_pods: Value,
    conditions: Vec<Condition>,
}

impl JobSpec {
    /// The pods that it starts with.
    pub(in crate::fleets) fn pods_at_first(&self) -> u32 {
        self.pods(0, 0)
    }

    fn pods(&self, succeeded: u32, active: u32) -> u32 {
        // Another manager, such as MultiKueue, runs its pods in another cluster.
        let elsewhere = self.managed_by.as_ref().is_some_and(|by| by != JOB_CONTROLLER);
        let left = match self.completions {
            _ if self.suspend || elsewhere => 0,
            Some(Count(all)) => all.saturating_sub(succeeded),
            // A success says that the queue is empty: the others run on, and none is replaced.
            None if succeeded > 0 => active,
            None => u32::MAX,
        };
        self.parallelism.map_or(1, |count| count.0).min(left)
    }

    /// The template of the spec that is at `field`.
    pub(in crate::fleets) fn template(&self, field: &str) -> Result<PodTemplate, String> {
        parse_part(&format!("{field}.template"), &self.template)
    }

    /// Equal for a CronJob and the Jobs of its present template.
    pub(super) fn revision(&self) -> u64 {
        digest(&self.template["spec"])
    }
}

const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";

impl RawJob {
    /// The pods that it wants now; 0 once its outcome is settled.
    pub(in crate::fleets) fn pods(&self) -> u32 {
        let Status { conditions, succeeded, active, uncounted_terminated_pods, .. } = &self.status;
        let holds = |kind| Condition::find(conditions, kind).is_some_and(|it| it.is(true));
        let ends = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
        if ends.into_iter().any(holds) || self.metadata.deletion_timestamp.is_some() {
            return 0;
        }
        let uncounted = uncounted_terminated_pods["succeeded"].as_array().map_or(0, Vec::len);
        let ranges = self.status.failed_indexes.iter().flat_map(|list| list.split(','));
        let failed = ranges.filter_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
        });
        let ended = failed.fold(*succeeded, u32::saturating_add);
        self.spec.pods(ended.saturating_add(uncounted.try_into().unwrap_or(u32::MAX)), *active)
    }

    /// How long it ran, once it has succeeded.
    pub(in crate::fleets) fn took(&self) -> Option<Duration> {
        Some(elapsed(self.status.start_time?, self.status.completion_time?))
    }
}

impl Slim for Job {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let job: RawJob = parse(json)?;
        let (meta, settings) = (job.metadata.slim(), job.metadata.settings(faults));
        let run = meta.owner.as_ref().filter(|it| it.is("batch", "CronJob")).map(|owner| Run {
            namespace: meta.namespace.clone(),
            cron_job: owner.name.clone(),
            created: meta.created,
            pods: job.pods(),
            took: job.took(),
            deadline: job.spec.active_deadline_seconds.map(|seconds| {
                after(job.status.start_time.unwrap_or(meta.created), Duration::from_secs(seconds))
            }),
            revision: job.spec.revision(),
        });
        let mut opted_in = None;
        if settings.follow == Some(true) {
            let template = job.spec.template("spec")?.slim(&meta.namespace);
            opted_in = Some(Box::new(OptedIn { meta, settings, template, pods: job.pods() }));
        }
        Ok(Self { run: run.map(Box::new), opted_in })
    }
}
