//! Flagger's Canaries.

use std::time::Duration;

use fleetnode_core::time::{after, parse_duration};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::fleets::draft::PrimaryBounds;
use crate::kubernetes::Slim;
use crate::kubernetes::json::{parse, parse_part};
use crate::kubernetes::slim::meta::Raw;
use crate::kubernetes::slim::{Meta, Target};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Canary {
    pub(crate) meta: Meta,
    pub(crate) target: Target,
    /// The HPA or ScaledObject of `autoscalerRef`.
    pub(crate) autoscaler: Option<Target>,
    /// The bounds in which the primary's scaler differs from that one.
    pub(crate) primary_bounds: PrimaryBounds,
    pub(crate) phase: Phase,
    pub(crate) suspended: bool,
    /// `status.lastPromotedSpec`.
    pub(crate) last_promoted_spec: Option<String>,
    /// The earliest time at which the analysis under way can end in promotion, if it can be told.
    pub(crate) promotion: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum Phase {
    Initializing,
    Initialized,
    Waiting,
    Progressing,
    WaitingPromotion,
    Promoting,
    Finalising,
    Succeeded,
    Failed,
    Terminating,
    Terminated,
    /// Flagger has not seen it yet, or names a phase that it did not have.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    target_ref: Target,
    #[serde(default)]
    autoscaler_ref: Value,
    #[serde(default)]
    suspend: bool,
    #[serde(default)]
    skip_analysis: bool,
    #[serde(default)]
    analysis: Analysis,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Analysis {
    interval: Option<String>,
    iterations: u32,
    max_weight: u32,
    step_weight: u32,
    step_weights: Vec<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    last_promoted_spec: Option<String>,
    canary_weight: u32,
    iterations: u32,
    last_transition_time: Option<Timestamp>,
}

impl Analysis {
    fn interval(&self) -> Result<Duration, String> {
        let written = parse_duration(self.interval.as_deref().unwrap_or("60s"));
        let interval = written.map_err(|error| format!("spec.analysis.interval: {error}"))?;
        Ok(interval.max(Duration::from_secs(10)))
    }

    /// The steps before the one that promotes.
    fn steps_left(&self, status: &Status) -> u32 {
        if self.iterations > 0 {
            return self.iterations.saturating_sub(status.iterations);
        }
        if self.step_weight > 0 {
            let max = if self.max_weight > 0 { self.max_weight } else { 100 };
            return max.saturating_sub(status.canary_weight).div_ceil(self.step_weight);
        }
        self.step_weights.iter().map(|weight| u32::from(*weight > status.canary_weight)).sum()
    }
}

impl Slim for Canary {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Spec, Status> { metadata, spec, status } = parse(json)?;
        let interval = spec.analysis.interval().map_err(|fault| faults.push(fault)).ok();
        let steps = if spec.skip_analysis { 0 } else { spec.analysis.steps_left(&status) };
        let last_step = status.last_transition_time.filter(|_| status.phase == Phase::Progressing);
        let bounds = &spec.autoscaler_ref["primaryScalerReplicas"];
        let bounds: Option<_> = parse_part("spec.autoscalerRef.primaryScalerReplicas", bounds)?;
        Ok(Self {
            meta: metadata.slim(),
            target: spec.target_ref,
            autoscaler: parse_part("spec.autoscalerRef", &spec.autoscaler_ref)?,
            primary_bounds: bounds.unwrap_or_default(),
            phase: status.phase,
            suspended: spec.suspend,
            last_promoted_spec: status.last_promoted_spec,
            promotion: last_step.zip(interval).map(|(last_step, interval)| {
                after(last_step, interval.saturating_mul(steps.saturating_add(1)))
            }),
        })
    }
}
