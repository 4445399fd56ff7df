//! AutoscalingRunnerSets, their EphemeralRunnerSets, and those sets' EphemeralRunners.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{API, GROUP, SCALE_SET, SCALE_SET_LABEL};
use crate::kubernetes::json::{Count, parse, parse_without_nulls};
use crate::kubernetes::slim::meta::{Raw, RawMeta, salvaged};
use crate::kubernetes::slim::shape::PodTemplate;
use crate::kubernetes::slim::{Meta, Settings, SlimTemplate, Target};
use crate::kubernetes::{LabelSet, Name, Slim};

/// An AutoscalingRunnerSet.
#[derive(Debug, PartialEq)]
pub(super) struct ScaleSet {
    pub(super) meta: Meta,
    pub(super) target: Target,
    pub(super) settings: Settings,
    pub(super) template: SlimTemplate,
    pub(super) min: u32,
    pub(super) max: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaleSetSpec {
    min_runners: Count,
    max_runners: Option<Count>,
    template: PodTemplate,
}

impl Slim for ScaleSet {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<ScaleSetSpec, IgnoredAny> { metadata, spec, .. } = parse(json)?;
        let max = spec.max_runners.map(|max| max.0);
        Ok(Self {
            meta: metadata.slim(),
            target: Target::new(API, SCALE_SET, &metadata.name),
            settings: metadata.settings(faults),
            template: spec.template.slim(&metadata.namespace),
            min: spec.min_runners.0.min(max.unwrap_or(u32::MAX)),
            max,
        })
    }
}

/// An EphemeralRunnerSet: the runners of one template, at the count that the listener asks for.
#[derive(Debug, PartialEq)]
pub(super) struct RunnerSet {
    pub(super) meta: Meta,
    pub(super) scale_set: Option<Name>,
    pub(super) replicas: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RunnerSetSpec {
    replicas: Count,
}

impl Slim for RunnerSet {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<RunnerSetSpec, IgnoredAny> { metadata, spec, .. } = parse(json)?;
        let owner = metadata.owner().filter(|owner| owner.is(GROUP, SCALE_SET));
        Ok(Self {
            meta: metadata.slim(),
            scale_set: owner.map(|it| it.name).or(metadata.label(SCALE_SET_LABEL).map(Name::from)),
            replicas: spec.replicas.0,
        })
    }
}

/// An EphemeralRunner. It has one pod, of the same name.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Runner {
    pub(super) namespace: Name,
    pub(super) set: Option<Name>,
    pub(super) labels: LabelSet,
    pub(super) state: State,
    pub(super) deleting: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum State {
    /// Starting, or waiting for a job.
    #[default]
    Idle,
    Busy,
    Finished,
    /// It has no pod, and its set does not replace it.
    Failed,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawRunner {
    metadata: RawMeta,
    status: Option<RunnerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunnerStatus {
    phase: Option<String>,
    job_id: Option<String>,
    /// In place of `jobId` before 0.13.
    job_request_id: Option<i64>,
}

impl Slim for Runner {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let RawRunner { metadata, status } = parse_without_nulls(json)?;
        let RunnerStatus { phase, job_id, job_request_id } = status.unwrap_or_default();
        let has_job = job_id.is_some_and(|id| !id.is_empty()) || job_request_id > Some(0);
        Ok(Self {
            set: metadata.owner().map(|owner| owner.name),
            labels: LabelSet::new(&metadata.labels),
            state: match phase.as_deref() {
                Some("Succeeded") => State::Finished,
                Some("Failed") => State::Failed,
                _ if has_job => State::Busy,
                _ => State::Idle,
            },
            deleting: metadata.deletion_timestamp.is_some(),
            namespace: metadata.namespace,
        })
    }

    fn salvage(object: &Value, last: Option<&Self>) -> Option<Self> {
        Some(Self {
            namespace: salvaged(object, "/metadata/namespace").unwrap_or_default(),
            state: State::Busy,
            ..last.cloned().unwrap_or_default()
        })
    }
}
