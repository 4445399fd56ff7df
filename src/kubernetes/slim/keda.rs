//! KEDA's ScaledObjects and ScaledJobs, and the Jobs that the latter make.

use std::sync::Arc;

use fleetnode_core::pod::PodShape;
use fleetnode_core::policy::CronTrigger;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::meta::{Condition, Meta, Raw, RawMeta, Settings, Target};
use super::placement::Company;
use super::shape::PodTemplate;
use crate::kubernetes::intern::Name;
use crate::kubernetes::json::{Compiled, Text, TextMap, parse, parse_part};
use crate::kubernetes::labels::Selector;
use crate::kubernetes::table::Slim;

pub(crate) const SCALED_JOB_LABEL: &str = "scaledjob.keda.sh/name";
const DEFAULT_MAX: u32 = 100;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ScaledObject {
    pub(crate) meta: Meta,
    pub(crate) target: Target,
    pub(crate) min: u32,
    pub(crate) max: u32,
    pub(crate) idle: Option<u32>,
    pub(crate) triggers: Triggers,
    /// The count that `paused-replicas` holds.
    pub(crate) paused_at: Option<u32>,
    /// Whether it is kept from scaling out.
    pub(crate) paused: bool,
    pub(crate) forced_active: bool,
}

/// The triggers whose future is written down.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Triggers {
    pub(crate) crons: Vec<Compiled<CronTrigger>>,
    pub(crate) combine: Combine,
}

/// How the counts of several triggers become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Combine {
    Max,
    Sum,
    /// In a way that may give less than a cron trigger asks for.
    Otherwise,
}

impl Triggers {
    fn read(triggers: &[Value], combine: Combine, faults: &mut Vec<String>) -> Self {
        let cron = |at: usize, written: &Value| {
            let field = format!("spec.triggers[{at}].metadata");
            let metadata: TextMap = parse_part(&field, written)?;
            let metadata = metadata.into_iter().map(|(key, Text(value))| (key, value)).collect();
            let trigger =
                CronTrigger::new(&metadata).map_err(|invalid| invalid.under(&field).to_string())?;
            Ok(Compiled::new(written, trigger))
        };
        let crons = triggers.iter().enumerate().filter(|(_, trigger)| trigger["type"] == "cron");
        let crons = crons.map(|(at, trigger)| cron(at, &trigger["metadata"]));
        let crons = crons.filter_map(|read| read.map_err(|fault| faults.push(fault)).ok());
        Self { crons: crons.collect(), combine }
    }
}

/// One of KEDA's switches. It takes whatever is not plainly false for true.
fn switch(metadata: &RawMeta, name: &str) -> bool {
    let value = metadata.annotation(&format!("autoscaling.keda.sh/{name}"));
    value.is_some_and(|value| !matches!(value, "0" | "f" | "F" | "false" | "FALSE" | "False"))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ObjectSpec {
    scale_target_ref: Target,
    #[serde(default)]
    min_replica_count: u32,
    max_replica_count: Option<u32>,
    idle_replica_count: Option<u32>,
    #[serde(default)]
    advanced: Value,
    #[serde(default)]
    triggers: Vec<Value>,
}

impl Slim for ScaledObject {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<ObjectSpec, IgnoredAny> { metadata, spec, .. } = parse(json)?;
        let (min, max) = (spec.min_replica_count, spec.max_replica_count.unwrap_or(DEFAULT_MAX));
        if min > max {
            return Err(format!("spec.minReplicaCount: {min} is above maxReplicaCount, {max}"));
        }
        let count = |text: &str| text.parse().map_err(|_| format!("{text:?} is not a count"));
        let formula = spec.advanced["scalingModifiers"]["formula"].is_string();
        let combine = if formula { Combine::Otherwise } else { Combine::Max };
        Ok(Self {
            meta: metadata.slim(),
            target: spec.scale_target_ref,
            min,
            max,
            idle: spec.idle_replica_count,
            triggers: Triggers::read(&spec.triggers, combine, faults),
            paused_at: metadata.read_annotation(
                "autoscaling.keda.sh/paused-replicas",
                faults,
                count,
            ),
            paused: switch(&metadata, "paused") || switch(&metadata, "paused-scale-out"),
            forced_active: switch(&metadata, "force-activation"),
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ScaledJob {
    pub(crate) meta: Meta,
    pub(crate) settings: Settings,
    pub(crate) template: Option<Arc<PodShape>>,
    pub(crate) company: Company,
    /// Selects the pods of its Jobs.
    pub(crate) selector: Selector,
    /// The pods that each Job runs at once.
    pub(crate) pods_per_job: u32,
    pub(crate) min: u32,
    pub(crate) max: u32,
    pub(crate) triggers: Triggers,
    pub(crate) paused: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScaledJobSpec {
    job_target_ref: JobSpec,
    #[serde(default)]
    min_replica_count: u32,
    max_replica_count: Option<u32>,
    #[serde(default)]
    scaling_strategy: Value,
    #[serde(default)]
    triggers: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobSpec {
    parallelism: Option<u32>,
    completions: Option<u32>,
    suspend: bool,
    template: PodTemplate,
}

impl JobSpec {
    /// The pods that it runs at once after this many have succeeded.
    fn pods(&self, succeeded: u32) -> u32 {
        let left = self.completions.map_or(u32::MAX, |all| all.saturating_sub(succeeded));
        if self.suspend { 0 } else { self.parallelism.unwrap_or(1).min(left) }
    }
}

impl Slim for ScaledJob {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<ScaledJobSpec, IgnoredAny> { metadata, mut spec, .. } = parse(json)?;
        let max = spec.max_replica_count.unwrap_or(DEFAULT_MAX);
        let combine = match spec.scaling_strategy["multipleScalersCalculation"].as_str() {
            Some("min" | "avg") if spec.triggers.len() > 1 => Combine::Otherwise,
            Some("sum") => Combine::Sum,
            _ => Combine::Max,
        };
        let job = &mut spec.job_target_ref;
        let labels = &mut job.template.metadata.labels;
        labels.insert(SCALED_JOB_LABEL.to_owned(), Text(metadata.name.to_string()));
        Ok(Self {
            meta: metadata.slim(),
            settings: metadata.settings(faults),
            template: job.template.shape(&metadata.namespace),
            company: job.template.company(&metadata.namespace),
            selector: Selector::on(SCALED_JOB_LABEL, &metadata.name),
            pods_per_job: job.pods(0),
            min: spec.min_replica_count.min(max),
            max,
            triggers: Triggers::read(&spec.triggers, combine, faults),
            paused: switch(&metadata, "paused"),
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Job {
    pub(crate) namespace: Name,
    pub(crate) scaled_job: Option<Name>,
    /// The pods that it wants now; 0 once it has finished.
    pub(crate) pods: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobStatus {
    succeeded: u32,
    conditions: Vec<Condition>,
}

impl Slim for Job {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<JobSpec, JobStatus> { metadata, spec, status } = parse(json)?;
        let holds = |kind| Condition::find(&status.conditions, kind).is_some_and(|c| c.is(true));
        let over = holds("Complete") || holds("Failed") || metadata.deletion_timestamp.is_some();
        Ok(Self {
            scaled_job: metadata.label(SCALED_JOB_LABEL).map(Name::from),
            pods: if over { 0 } else { spec.pods(status.succeeded) },
            namespace: metadata.namespace,
        })
    }
}
