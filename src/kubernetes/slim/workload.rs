//! Whatever has replicas and a pod template, and DaemonSets.

use std::sync::Arc;

use fleetnode_core::pod::{PodShape, Toleration};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::charge::Charge;
use super::meta::{Condition, Meta, Raw, Settings, Target};
use super::shape::{PodTemplate, TemplateDetails};
use super::storage::ClaimTemplate;
use crate::kubernetes::intern::{Name, pod_shape};
use crate::kubernetes::json::{Count, Share, parse, parse_part};
use crate::kubernetes::labels::Selector;
use crate::kubernetes::table::Slim;

/// A Deployment, ReplicaSet, StatefulSet, Argo Rollout, or other object with `/scale`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Workload {
    pub(crate) meta: Meta,
    pub(crate) settings: Settings,
    pub(crate) replicas: u32,
    /// `status.replicas`.
    pub(crate) current: u32,
    /// The ordinal of a StatefulSet's first pod.
    pub(crate) first_ordinal: u32,
    pub(crate) selector: Selector,
    pub(crate) template: Option<Arc<PodShape>>,
    pub(crate) details: TemplateDetails,
    pub(crate) charge: Charge,
    /// A hash of the template's images.
    pub(crate) images: u64,
    /// The Deployment from which an Argo Rollout takes its template.
    pub(crate) template_from: Option<Target>,
    /// The surge of its rollouts, if its kind has rollouts and it says so itself.
    pub(crate) surge: Option<Share>,
    /// Whether a changed template is kept from rolling out.
    pub(crate) paused: bool,
    /// A ReplicaSet's place among those of its owner; the highest is the newest.
    pub(crate) revision: u64,
    /// The `controller-revision-hash` of a StatefulSet's current pods.
    pub(crate) update_revision: Option<Name>,
    /// `status.readyReplicas`, if there are any.
    pub(crate) ready: Option<u32>,
    /// The pods that its status says are of an older template.
    pub(crate) outdated: u32,
    /// Whether it has pods, and its status counts none as of the present template.
    pub(crate) none_updated: bool,
    /// Whether its rollout is past its progress deadline.
    pub(crate) stalled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<Count>,
    selector: Value,
    template: PodTemplate,
    workload_ref: Option<Target>,
    strategy: Value,
    paused: bool,
    volume_claim_templates: Vec<ClaimTemplate>,
    ordinals: Ordinals,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    replicas: u32,
    ready_replicas: Option<u32>,
    updated_replicas: Option<u32>,
    update_revision: Option<Name>,
    abort: bool,
    conditions: Vec<Condition>,
}

/// The surge that a Deployment's, Fleet's or Argo Rollout's `strategy` sets.
pub(crate) fn surge(strategy: &Value) -> Result<Option<Share>, String> {
    if strategy["type"] == "Recreate" {
        return Ok(Some(Share::Pods(0)));
    }
    if strategy["blueGreen"].is_object() {
        return Ok(Some(Share::Percent(100)));
    }
    let block = if strategy["canary"].is_object() { "canary" } else { "rollingUpdate" };
    match &strategy[block]["maxSurge"] {
        // With traffic routing the stable set keeps its size while the new one grows to match.
        _ if strategy[block]["trafficRouting"].is_object()
            && strategy[block]["dynamicStableScale"] != true =>
        {
            Ok(Some(Share::Percent(100)))
        }
        Value::Null => Ok((block == "canary").then_some(Share::DEFAULT_SURGE)),
        surge => parse_part(&format!("spec.strategy.{block}.maxSurge"), surge).map(Some),
    }
}

/// A label selector, or the plain map of labels that a ReplicationController has.
fn selector(written: &Value) -> Result<Selector, String> {
    match written {
        Value::String(text) => {
            Selector::parse(text).map_err(|cause| format!("spec.selector: {cause}"))
        }
        Value::Object(fields) if fields.values().all(Value::is_string) => {
            parse_part("spec.selector", &serde_json::json!({ "matchLabels": fields }))
        }
        Value::Null => Ok(Selector::default()),
        _ => parse_part("spec.selector", written),
    }
}

impl Slim for Workload {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Spec, Status> { metadata, spec, status } = parse(json)?;
        let revision = ["deployment.kubernetes.io/revision", "rollout.argoproj.io/revision"]
            .iter()
            .find_map(|key| metadata.annotation(key)?.parse().ok());
        Ok(Self {
            meta: metadata.slim(),
            settings: metadata.settings(faults),
            replicas: spec.replicas.map_or(1, |count| count.0),
            current: status.replicas,
            first_ordinal: spec.ordinals.start,
            charge: Charge::of(&spec.template.spec),
            stalled: Condition::find(&status.conditions, "Progressing")
                .is_some_and(|it| it.is(false) && it.reason == "ProgressDeadlineExceeded"),
            selector: selector(&spec.selector)?,
            template: spec.template.shape(&metadata.namespace),
            details: spec.template.details().with_claims(spec.volume_claim_templates),
            images: spec.template.images(),
            template_from: spec.workload_ref,
            surge: if status.abort { Some(Share::Pods(0)) } else { surge(&spec.strategy)? },
            paused: spec.paused,
            revision: revision.unwrap_or_default(),
            update_revision: status.update_revision,
            none_updated: status.replicas > 0 && status.updated_replicas.unwrap_or(0) == 0,
            ready: status.ready_replicas.filter(|ready| *ready > 0),
            outdated: status.updated_replicas.map_or(0, |new| status.replicas.saturating_sub(new)),
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct DaemonSet {
    pub(crate) meta: Meta,
    pub(crate) template: Arc<PodShape>,
    pub(crate) details: TemplateDetails,
}

/// The taints that the DaemonSet controller lets every one of its pods tolerate.
const DAEMON_TOLERATIONS: [&str; 6] = [
    "not-ready",
    "unreachable",
    "disk-pressure",
    "memory-pressure",
    "pid-pressure",
    "unschedulable",
];

impl Slim for DaemonSet {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Spec, IgnoredAny> { metadata, spec, .. } = parse(json)?;
        let mut shape = spec.template.unshared(&metadata.namespace);
        shape.tolerations.extend(DAEMON_TOLERATIONS.iter().map(|taint| Toleration {
            key: Some(format!("node.kubernetes.io/{taint}")),
            ..Toleration::default()
        }));
        Ok(Self {
            meta: metadata.slim(),
            template: pod_shape(&shape),
            details: spec.template.details(),
        })
    }
}
