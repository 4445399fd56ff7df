//! ScaledJobs, and the Jobs that they make.

use std::time::Duration;

use fleetnode_core::demand::Known;
use fleetnode_core::time::elapsed;
use serde::Deserialize;
use serde_json::Value;

use super::objects::{DEFAULT_MAX, Status, switch};
use super::triggers::{Combine, Triggers};
use crate::fleets::jobs::{JobSpec, RawJob};
use crate::kubernetes::json::{Count, Text, parse};
use crate::kubernetes::slim::meta::Raw;
use crate::kubernetes::slim::{Meta, Settings, SlimTemplate};
use crate::kubernetes::{Name, Selector, Slim};

pub(super) const SCALED_JOB_LABEL: &str = "scaledjob.keda.sh/name";

#[derive(Debug, PartialEq)]
pub(crate) struct ScaledJob {
    pub(crate) meta: Meta,
    pub(crate) settings: Settings,
    pub(crate) template: SlimTemplate,
    /// Selects the pods of its Jobs.
    pub(crate) selector: Selector,
    /// The pods that each Job runs at once.
    pub(crate) pods_per_job: u32,
    pub(crate) min: u32,
    pub(crate) max: u32,
    pub(super) triggers: Triggers,
    pub(crate) paused: bool,
    /// Whether KEDA has found that it cannot act on it.
    pub(super) refused: bool,
    /// Whether Jobs of an older template run to their end.
    pub(super) gradual: bool,
    strategy: Strategy,
    poll: Duration,
}

/// How many Jobs each poll starts: what the triggers ask for, less `deduction`, less a share of
/// the Jobs that run.
#[derive(Debug, PartialEq)]
struct Strategy {
    deduction: u32,
    running_share: f64,
}

impl Strategy {
    fn read(written: &Value) -> Self {
        let share = written["customScalingRunningJobPercentage"].as_str();
        let share =
            share.and_then(|text| text.parse().ok()).filter(|share: &f64| share.is_finite());
        let deduction = written["customScalingQueueLengthDeduction"].as_u64().unwrap_or(0);
        let (deduction, running_share) = match (written["strategy"].as_str(), share) {
            // These take a running Job to have left the queue, but a cron trigger never runs dry.
            (Some("eager" | "accurate"), _) => (0, 0.0),
            (Some("custom"), Some(share)) => (deduction.try_into().unwrap_or(u32::MAX), share),
            _ => (0, 1.0),
        };
        Self { deduction, running_share }
    }
}

impl ScaledJob {
    /// The most Jobs that run together in a window of its cron triggers.
    pub(super) fn jobs_for(&self, window: &Known, jobs: &Jobs) -> u32 {
        let Strategy { deduction, running_share } = self.strategy;
        let room = self.max - self.min;
        let each = window.replicas.min(room).saturating_sub(deduction);
        // Jobs pile up until the window closes, or the first of them ends.
        let open = window.until.map(|until| elapsed(window.from, until));
        let span = open.into_iter().chain(jobs.longest).min().unwrap_or(Duration::MAX);
        let polls = span.div_duration_f64(self.poll).ceil().max(1.0);
        let most = f64::from(each) * polls.min(1.0 / running_share.clamp(f64::EPSILON, 1.0));
        // They come on top of the minimum.
        self.min + (most.ceil() as u32).min(room)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScaledJobSpec {
    job_target_ref: JobSpec,
    #[serde(default)]
    min_replica_count: Count,
    max_replica_count: Option<Count>,
    polling_interval: Option<u32>,
    #[serde(default)]
    rollout: Value,
    rollout_strategy: Option<String>,
    #[serde(default)]
    scaling_strategy: Value,
    #[serde(default)]
    triggers: Vec<Value>,
}

impl Slim for ScaledJob {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<ScaledJobSpec, Status> { metadata, spec, status } = parse(json)?;
        let Count(min) = spec.min_replica_count;
        let max = spec.max_replica_count.map_or(min.saturating_add(DEFAULT_MAX), |max| max.0);
        let rollout = spec.rollout_strategy.as_deref().filter(|older| !older.is_empty());
        let combine = match spec.scaling_strategy["multipleScalersCalculation"].as_str() {
            Some("min") => Combine::Min,
            Some("avg") => Combine::Average,
            Some("sum") => Combine::Sum,
            _ => Combine::Max,
        };
        let mut template = spec.job_target_ref.template("spec.jobTargetRef")?;
        let labels = &mut template.metadata.labels;
        labels.insert(SCALED_JOB_LABEL.to_owned(), Text(metadata.name.to_string()));
        Ok(Self {
            meta: metadata.slim(),
            settings: metadata.settings(faults),
            template: template.slim(&metadata.namespace),
            selector: Selector::on(SCALED_JOB_LABEL, &metadata.name),
            pods_per_job: spec.job_target_ref.pods_at_first(),
            min: min.min(max),
            refused: status.unready() == Some("ScaledJobCheckFailed"),
            gradual: rollout.or(spec.rollout["strategy"].as_str()) == Some("gradual"),
            strategy: Strategy::read(&spec.scaling_strategy),
            poll: Duration::from_secs(spec.polling_interval.unwrap_or(30).max(1).into()),
            max,
            triggers: Triggers::read(&spec.triggers, combine, faults),
            paused: switch(&metadata, "paused"),
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Job {
    pub(crate) namespace: Name,
    pub(crate) scaled_job: Option<Name>,
    /// The pods that it wants now; 0 once it has finished.
    pods: u32,
    /// How long it ran, once it has succeeded.
    took: Option<Duration>,
}

/// The Jobs of one ScaledJob.
#[derive(Default)]
pub(super) struct Jobs {
    pub(super) pods: u32,
    /// The longest that one of those in its history ran.
    longest: Option<Duration>,
}

impl Jobs {
    pub(super) fn add(&mut self, job: &Job) {
        self.pods = self.pods.saturating_add(job.pods);
        self.longest = self.longest.max(job.took);
    }
}

impl Slim for Job {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let job: RawJob = parse(json)?;
        Ok(Self {
            scaled_job: job.metadata.label(SCALED_JOB_LABEL).map(Name::from),
            pods: job.pods(),
            took: job.took(),
            namespace: job.metadata.namespace,
        })
    }
}
