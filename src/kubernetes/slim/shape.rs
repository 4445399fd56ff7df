//! From a pod's spec to its shape: effective requests and host ports.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetnode_core::pod::{Claim, PodShape};
use fleetnode_core::resources::Resources;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::placement::{Affinity, Company, RawToleration, Spread, place};
use crate::kubernetes::intern::pod_shape;
use crate::kubernetes::json::{Quantity, Text, TextMap, hash};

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

impl PodTemplate {
    /// The shape of its pods; none if it has no container, as in a kind whose template is not a pod's.
    pub(crate) fn shape(&self, namespace: &str) -> Option<Arc<PodShape>> {
        (!self.spec.containers.is_empty()).then(|| pod_shape(&self.unshared(namespace)))
    }

    /// A hash of its containers' images.
    pub(crate) fn images(&self) -> u64 {
        hash(self.spec.containers.iter().map(|it| &*it.image).collect::<Vec<_>>())
    }

    pub(crate) fn company(&self, namespace: &str) -> Company {
        Company::of(&self.spec, namespace, &self.metadata.labels)
    }

    pub(crate) fn unshared(&self, namespace: &str) -> PodShape {
        let mut shape = self.spec.shape(namespace, &self.metadata.labels);
        if !self.spec.node_name.is_empty() {
            shape.unmodelled.push("a fixed nodeName".to_owned());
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
    overhead: Amounts,
    host_network: bool,
    pub(crate) node_selector: TextMap,
    pub(crate) affinity: Affinity,
    pub(crate) tolerations: Vec<RawToleration>,
    pub(crate) topology_spread_constraints: Vec<Spread>,
    pub(crate) volumes: Vec<Volume>,
    pub(crate) resource_claims: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Volume {
    pub(crate) name: String,
    pub(crate) persistent_volume_claim: Option<IgnoredAny>,
    pub(crate) host_path: Option<IgnoredAny>,
    pub(crate) empty_dir: Option<TextMap>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) image: Text,
    pub(crate) resources: Requirements,
    restart_policy: String,
    pub(crate) ports: Vec<Port>,
}

impl Container {
    pub(crate) fn asking(cpu_millis: i64) -> Self {
        let requests = [("cpu".to_owned(), Quantity::from_millis(cpu_millis))].into();
        Self { resources: Requirements { requests, limits: Amounts::new() }, ..Self::default() }
    }

    /// Whether, as an init container, it runs beside the others.
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// A limit without a request becomes the request.
    fn requests(&self) -> Resources {
        let mut requests = resources(&self.resources.limits);
        self.resources
            .requests
            .iter()
            .for_each(|(name, amount)| requests.set(name, amount.of(name)));
        requests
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
    protocol: String,
}

/// The claim on a port that only one pod of a node can have.
pub(crate) fn host_port(port: u32, protocol: &str) -> Claim {
    Claim { name: format!("host port {port}/{protocol}"), takes: 1, per_node: 1 }
}

impl PodSpec {
    pub(crate) fn shape(&self, namespace: &str, labels: &TextMap) -> PodShape {
        let claims = self.host_ports().collect();
        let mut shape = PodShape { requests: self.requests(), claims, ..PodShape::default() };
        place(self, namespace, labels, &mut shape);
        shape.claims.sort();
        shape.claims.dedup();
        shape
    }

    /// What the scheduler sets aside for the pod.
    fn requests(&self) -> Resources {
        let (mut total, mut starting) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            let mut requests = container.requests();
            if container.is_sidecar() {
                total.add(&requests);
            } else {
                requests.add(&total);
                starting.raise_to(&requests);
            }
        }
        self.containers.iter().for_each(|container| total.add(&container.requests()));
        total.raise_to(&starting);

        for (name, limit) in &self.resources.limits {
            if total.get(name) == 0 {
                total.set(name, limit.of(name));
            }
        }
        self.resources.requests.iter().for_each(|(name, amount)| total.set(name, amount.of(name)));
        total.add(&resources(&self.overhead));
        total.pods = 1;
        total
    }

    fn host_ports(&self) -> impl Iterator<Item = Claim> {
        let sidecars = self.init_containers.iter().filter(|container| container.is_sidecar());
        let ports = self.containers.iter().chain(sidecars).flat_map(|container| &container.ports);
        ports.filter_map(|port| {
            let number = if self.host_network { port.container_port } else { port.host_port };
            let protocol = if port.protocol.is_empty() { "TCP" } else { &port.protocol };
            (number > 0).then(|| host_port(number, protocol))
        })
    }
}
