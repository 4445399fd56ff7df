//! From a pod's spec or template to its shape.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetnode_core::pod::{Claim, NODE_NAME, PodShape};
use fleetnode_core::resources::Resources;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::charge::Charge;
use super::images::Images;
use super::placement::{Affinity, RawToleration, place};
use super::requests::Requests;
use super::rules::{PodTerm, selects_by_own};
use super::storage::{ClaimTemplate, Named, VolumeSource};
use crate::kubernetes::intern::{Name, pod_shape};
use crate::kubernetes::json::{Quantity, Text, TextMap, hash};
use crate::kubernetes::labels::LabelSet;

pub(crate) type Amounts = BTreeMap<String, Quantity>;

pub(crate) fn resources(amounts: &Amounts) -> Resources {
    let mut resources = Resources::default();
    amounts.iter().for_each(|(name, amount)| resources.set(name, amount.of(name)));
    resources
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodTemplate {
    pub(crate) metadata: TemplateMeta,
    pub(crate) spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TemplateMeta {
    pub(crate) labels: TextMap,
    pub(crate) annotations: TextMap,
}

/// The pod template in an object's `spec`. Kinds keep it at different depths.
pub(crate) fn template_in(value: &Value) -> Option<&Value> {
    if value["spec"]["containers"].is_array() {
        return Some(value);
    }
    value.as_object()?.values().find_map(template_in)
}

/// What a template says beyond its shape, for working out what admission will make of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct TemplateDetails {
    pub(crate) labels: LabelSet,
    /// A hash of its annotations, which tell webhooks what to inject.
    annotations: u64,
    pub(crate) requests: Requests,
    pub(crate) limits: Requests,
    pub(crate) images: Images,
    /// Whether its pods start behind scheduling gates.
    pub(crate) gated: bool,
    pub(crate) runtime_class: Option<Name>,
    pub(crate) volumes: Vec<VolumeSource>,
    /// The name and the StorageClass of each of a StatefulSet's `volumeClaimTemplates`.
    pub(crate) claim_templates: Vec<(Name, Option<Name>)>,
}

impl TemplateDetails {
    pub(super) fn with_claims(self, claims: Vec<ClaimTemplate>) -> Self {
        let claims = claims.into_iter().map(|it| (it.metadata.name, it.spec.storage_class_name));
        Self { claim_templates: claims.collect(), ..self }
    }
}

/// What is kept of a pod template.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct SlimTemplate {
    pub(crate) shape: Option<Arc<PodShape>>,
    pub(crate) details: TemplateDetails,
    pub(crate) charge: Charge,
}

impl PodTemplate {
    pub(crate) fn slim(&self, namespace: &str) -> SlimTemplate {
        let (shape, details) = (self.shape(namespace), self.details());
        SlimTemplate { shape, details, charge: Charge::of(&self.spec) }
    }

    /// The shape of its pods; none if it has no container, as in a kind whose template is not a pod's.
    pub(crate) fn shape(&self, namespace: &str) -> Option<Arc<PodShape>> {
        (!self.spec.containers.is_empty()).then(|| pod_shape(&self.unshared(namespace)))
    }

    /// A hash of its containers' images.
    pub(crate) fn images(&self) -> u64 {
        hash(self.spec.containers.iter().map(|it| &*it.image).collect::<Vec<_>>())
    }

    pub(crate) fn details(&self) -> TemplateDetails {
        let Self { metadata, spec } = self;
        let annotations: Vec<_> =
            metadata.annotations.iter().map(|(key, it)| (key, &it.0)).collect();
        TemplateDetails {
            labels: LabelSet::new(&self.labels()),
            annotations: hash(annotations),
            requests: Requests::of(spec),
            limits: Requests::limits_of(spec),
            images: Images::of(spec),
            gated: !spec.scheduling_gates.is_empty(),
            runtime_class: spec.runtime_class_name.clone(),
            volumes: spec.volumes.iter().filter_map(|volume| volume.source(None)).collect(),
            claim_templates: Vec::new(),
        }
    }

    /// Its pods' labels. Their controller adds a hash of the template, which a rule may select by.
    fn labels(&self) -> TextMap {
        let hashes =
            ["pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash"];
        let used = hashes.into_iter().filter(|key| selects_by_own(&self.spec, key));
        let hashes = used.map(|key| (key.to_owned(), Text("(next)".to_owned())));
        hashes.chain(self.metadata.labels.clone()).collect()
    }

    pub(crate) fn unshared(&self, namespace: &str) -> PodShape {
        let mut shape = self.spec.shape(namespace, &self.labels(), &Requests::of(&self.spec));
        if !self.spec.node_name.is_empty() {
            shape.node_selector.insert(NODE_NAME.to_owned(), self.spec.node_name.clone());
        }
        shape
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub(crate) node_name: String,
    pub(crate) containers: Vec<Container>,
    pub(crate) init_containers: Vec<Container>,
    pub(crate) resources: Requirements,
    pub(crate) priority_class_name: String,
    pub(crate) active_deadline_seconds: Option<IgnoredAny>,
    pub(crate) scheduling_gates: Vec<IgnoredAny>,
    pub(super) overhead: Amounts,
    runtime_class_name: Option<Name>,
    pub(super) scheduler_name: String,
    pub(super) service_account_name: String,
    pub(super) image_pull_secrets: Vec<Named>,
    host_network: bool,
    pub(crate) node_selector: TextMap,
    pub(crate) affinity: Affinity,
    pub(crate) tolerations: Vec<RawToleration>,
    pub(crate) topology_spread_constraints: Vec<PodTerm>,
    pub(crate) volumes: Vec<Volume>,
    pub(crate) resource_claims: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Volume {
    pub(crate) name: String,
    persistent_volume_claim: Option<ClaimReference>,
    ephemeral: Option<Ephemeral>,
    pub(crate) host_path: Option<IgnoredAny>,
    pub(crate) empty_dir: Option<TextMap>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimReference {
    claim_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ephemeral {
    volume_claim_template: ClaimTemplate,
}

impl Volume {
    /// Where it comes from, if it is persistent. Only a real pod has a name.
    pub(super) fn source(&self, pod: Option<&str>) -> Option<VolumeSource> {
        Some(match (&self.persistent_volume_claim, &self.ephemeral, pod) {
            (Some(claim), ..) => VolumeSource::Claim(claim.claim_name.clone()),
            (_, Some(_), Some(pod)) => {
                VolumeSource::Claim(format!("{pod}-{}", self.name).as_str().into())
            }
            (_, made, _) => VolumeSource::Class(
                made.as_ref()?.volume_claim_template.spec.storage_class_name.clone(),
            ),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) image: Text,
    pub(super) image_pull_policy: String,
    pub(crate) resources: Requirements,
    restart_policy: String,
    #[serde(skip)]
    pub(super) assumed: bool,
    pub(crate) ports: Vec<Port>,
}

impl Container {
    /// One that a controller is expected to add.
    pub(crate) fn assumed(name: &str, cpu_millis: i64) -> Self {
        let requests = [("cpu".to_owned(), Quantity::from_millis(cpu_millis))].into();
        let resources = Requirements { requests, limits: Amounts::new() };
        Self { name: name.to_owned(), resources, assumed: true, ..Self::default() }
    }

    /// Whether, as an init container, it runs beside the others.
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Requirements {
    pub(crate) requests: Amounts,
    pub(crate) limits: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Port {
    container_port: u32,
    host_port: u32,
    #[serde(rename = "hostIP")]
    host_ip: String,
    protocol: String,
}

/// The claim on a port that only one pod of a node can have.
pub(crate) fn host_port(port: u32, protocol: &str) -> Claim {
    Claim { name: format!("host port {port}/{protocol}"), takes: 1, per_node: 1 }
}

impl PodSpec {
    pub(crate) fn shape(&self, namespace: &str, labels: &TextMap, requests: &Requests) -> PodShape {
        let claims = self.host_ports();
        let mut shape = PodShape { requests: requests.total(), claims, ..PodShape::default() };
        place(self, namespace, labels, &mut shape);
        shape.claims.sort();
        shape.claims.dedup();
        shape
    }

    fn host_ports(&self) -> Vec<Claim> {
        let sidecars = self.init_containers.iter().filter(|container| container.is_sidecar());
        let mut claims = Vec::new();
        for port in self.containers.iter().chain(sidecars).flat_map(|container| &container.ports) {
            let number = if self.host_network { port.container_port } else { port.host_port };
            if number == 0 {
                continue;
            }
            let everywhere =
                host_port(number, if port.protocol.is_empty() { "TCP" } else { &port.protocol });
            match &*port.host_ip {
                "" | "0.0.0.0" => claims.push(everywhere),
                address => {
                    let name = format!("{} on {address}", everywhere.name);
                    claims.push(Claim { name, ..everywhere });
                    claims.push(Claim { takes: 0, ..everywhere });
                }
            }
        }
        claims
    }
}
