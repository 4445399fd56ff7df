//! FleetAutoscalers.

use fleetnode_core::policy::Rules;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::fleets::policy::rules;
use crate::kubernetes::json::{Compiled, parse, parse_part};
use crate::kubernetes::slim::meta::Raw;
use crate::kubernetes::slim::{Meta, Settings, Target};
use crate::kubernetes::{Name, Scales, Slim};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FleetAutoscaler {
    pub(crate) meta: Meta,
    pub(crate) target: Target,
    settings: Settings,
    /// None if the policy is faulty and there is no earlier one.
    pub(crate) rules: Option<Compiled<Rules>>,
    /// Its last decision; none while it is unable to scale.
    pub(crate) desired: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AutoscalerSpec {
    fleet_name: Name,
    policy: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AutoscalerStatus {
    able_to_scale: bool,
    desired_replicas: u32,
}

impl Slim for FleetAutoscaler {
    const SCALES: Scales<Self> = Some(|it| (&it.target, &it.settings));

    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<AutoscalerSpec, AutoscalerStatus> { metadata, spec, status } = parse(json)?;
        Ok(Self {
            meta: metadata.slim(),
            target: super::target(&spec.fleet_name),
            settings: metadata.settings(faults),
            rules: Some(rules(&spec.policy)?),
            desired: status.able_to_scale.then_some(status.desired_replicas),
        })
    }

    /// It still owns its Fleet, whatever its policy.
    fn salvage(object: &Value, last: Option<&Self>) -> Option<Self> {
        let Raw::<AutoscalerSpec, IgnoredAny> { metadata, spec, .. } =
            parse_part("", object).ok()?;
        let rules = last.and_then(|last| last.rules.clone());
        let (target, settings) =
            (super::target(&spec.fleet_name), metadata.settings(&mut Vec::new()));
        Some(Self { meta: metadata.slim(), target, settings, rules, desired: None })
    }
}
