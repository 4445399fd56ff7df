//! FleetScalers, as far as they bear on nodes.

use fleetnode_core::policy::Rules;
use serde::Deserialize;
use serde_json::Value;

use crate::fleets::draft::PrimaryBounds;
use crate::fleets::policy::rules;
use crate::kubernetes::json::{Compiled, parse, parse_part};
use crate::kubernetes::slim::meta::{Condition, Raw};
use crate::kubernetes::slim::{Meta, Settings, Target};
use crate::kubernetes::{Scales, Selector, Slim};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FleetScaler {
    pub(crate) meta: Meta,
    pub(crate) target: Target,
    settings: Settings,
    /// Which of the target's pods are allocated.
    pub(crate) allocated: Option<Selector>,
    pub(crate) rules: Option<Compiled<Rules>>,
    pub(crate) hpa: Option<Bounds>,
    pub(crate) primary_bounds: PrimaryBounds,
    /// Whether it has taken its target over.
    pub(crate) holds_target: bool,
    /// Whether its controller has found that it cannot act on it.
    pub(crate) refused: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Bounds {
    pub(crate) min_replicas: Option<u32>,
    pub(crate) max_replicas: u32,
    pub(crate) idle_replicas: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
    allocated_selector: Option<Value>,
    policy: Option<Value>,
    hpa: Option<Value>,
    primary_replicas: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    scale_target: Option<String>,
    conditions: Vec<Condition>,
}

impl Slim for FleetScaler {
    const SCALES: Scales<Self> = Some(|it| (&it.target, &it.settings));

    /// No fault of the policy may hide which pods are allocated, so each block fails alone.
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Spec, Status> { metadata, spec, status } = parse(json)?;
        let only_keeps = spec.policy.is_none() && spec.allocated_selector.is_some();
        if spec.policy.is_some() == spec.hpa.is_some() && !only_keeps {
            faults.push("spec: set exactly one of policy and hpa".to_owned());
        }
        let settings = metadata.settings(faults);
        let mut note = |fault| faults.push(fault);
        Ok(Self {
            meta: metadata.slim(),
            settings,
            holds_target: status.scale_target == Some(spec.scale_target_ref.qualified()),
            target: spec.scale_target_ref,
            // Under a selector that cannot be read, any pod may be allocated.
            allocated: spec.allocated_selector.map(|written| {
                parse_part("spec.allocatedSelector", &written)
                    .map_err(&mut note)
                    .unwrap_or_default()
            }),
            rules: spec.policy.and_then(|written| rules(&written).map_err(&mut note).ok()),
            primary_bounds: (spec.primary_replicas)
                .and_then(|it| parse_part("spec.primaryReplicas", &it).map_err(&mut note).ok())
                .unwrap_or_default(),
            hpa: spec.hpa.and_then(|written| parse_part("spec.hpa", &written).map_err(note).ok()),
            // A webhook that fails must not hide the schedules ahead of it.
            refused: Condition::find(&status.conditions, "Ready").is_some_and(|ready| {
                ready.is(false) && !matches!(&*ready.reason, "PolicyFailed" | "ApiError")
            }),
        })
    }
}
