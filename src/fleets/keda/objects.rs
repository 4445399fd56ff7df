//! ScaledObjects.

use serde::Deserialize;
use serde_json::Value;

use super::formula::Formula;
use super::triggers::{Combine, Triggers};
use crate::fleets::hpa::ScaleUp;
use crate::kubernetes::json::{Count, parse};
use crate::kubernetes::slim::meta::{Condition, Raw, RawMeta};
use crate::kubernetes::slim::{Meta, Settings, Target};
use crate::kubernetes::{Scales, Slim};

pub(super) const DEFAULT_MAX: u32 = 100;

#[derive(Debug, PartialEq)]
pub(crate) struct ScaledObject {
    pub(crate) meta: Meta,
    pub(crate) target: Target,
    settings: Settings,
    pub(crate) min: u32,
    pub(crate) max: u32,
    pub(crate) idle: Option<u32>,
    pub(super) triggers: Triggers,
    /// What KEDA will give its HPA.
    pub(super) behavior: ScaleUp,
    /// The count that `paused-replicas` holds.
    pub(crate) paused_at: Option<u32>,
    /// Whether it is kept from scaling out.
    pub(crate) paused: bool,
    pub(crate) forced_active: bool,
    /// The reason for which `Ready` is false.
    pub(super) unready: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    conditions: Vec<Condition>,
}

impl Status {
    pub(super) fn unready(&self) -> Option<&str> {
        let ready = Condition::find(&self.conditions, "Ready")?;
        ready.is(false).then_some(&ready.reason)
    }
}

/// One of KEDA's switches. It takes whatever is not plainly false for true.
pub(super) fn switch(metadata: &RawMeta, name: &str) -> bool {
    let value = metadata.annotation(&format!("autoscaling.keda.sh/{name}"));
    value.is_some_and(|value| !matches!(value, "0" | "f" | "F" | "false" | "FALSE" | "False"))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ObjectSpec {
    scale_target_ref: Target,
    #[serde(default)]
    min_replica_count: Count,
    max_replica_count: Option<Count>,
    idle_replica_count: Option<Count>,
    #[serde(default)]
    advanced: Value,
    #[serde(default)]
    triggers: Vec<Value>,
}

impl Slim for ScaledObject {
    const SCALES: Scales<Self> = Some(|it| (&it.target, &it.settings));

    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<ObjectSpec, Status> { metadata, spec, status } = parse(json)?;
        let (min, max) =
            (spec.min_replica_count.0, spec.max_replica_count.map_or(DEFAULT_MAX, |max| max.0));
        if min > max {
            return Err(format!("spec.minReplicaCount: {min} is above maxReplicaCount, {max}"));
        }
        let count = |text: &str| text.parse().map_err(|_| format!("{text:?} is not a count"));
        let modifiers = &spec.advanced["scalingModifiers"];
        let combine = match modifiers["formula"].as_str() {
            None | Some("") => Combine::Max,
            Some(_) => Formula::read(modifiers).map_or(Combine::Otherwise, Combine::Formula),
        };
        Ok(Self {
            meta: metadata.slim(),
            target: spec.scale_target_ref,
            min,
            max,
            idle: spec.idle_replica_count.map(|idle| idle.0),
            settings: metadata.settings(faults),
            unready: status.unready().map(str::to_owned),
            triggers: Triggers::read(&spec.triggers, combine, faults),
            behavior: ScaleUp::read(
                "spec.advanced.horizontalPodAutoscalerConfig.behavior",
                &spec.advanced["horizontalPodAutoscalerConfig"]["behavior"],
            )?,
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
