//! A game server's spec, and the pod that Agones makes of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetnode_core::pod::{Claim, PodShape};
use serde::Deserialize;
use serde_json::Value;

use crate::kubernetes::json::{Text, digest, parse_part};
use crate::kubernetes::pod_shape;
use crate::kubernetes::slim::shape::{Container, PodTemplate, host_port};
use crate::kubernetes::slim::{Charge, Eviction, TemplateDetails};

const SIDECAR: &str = "agones-gameserver-sidecar";
const SIDECAR_CPU_MILLIS: i64 = 30;
/// Ports 7000 to 8000, unless Agones' controller says otherwise.
const PORTS_IN_RANGE: u32 = 1001;

/// A GameServer's `spec`, which is also the heart of a Fleet's template.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ServerSpec {
    ports: Vec<ServerPort>,
    template: PodTemplate,
    eviction: ServerEviction,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServerPort {
    port_policy: PortPolicy,
    range: Option<String>,
    host_port: u32,
    protocol: Option<String>,
}

#[derive(Default, Deserialize)]
enum PortPolicy {
    #[default]
    #[serde(alias = "")]
    Dynamic,
    Passthrough,
    Static,
    None,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerEviction {
    safe: String,
}

impl ServerSpec {
    /// An annotation in its template wins over `eviction.safe`.
    pub(super) fn is_evictable(&self) -> bool {
        match Eviction::of(&self.template.metadata.annotations, &self.template.spec) {
            Eviction::Safe => true,
            Eviction::Refused | Eviction::OnCompletion => false,
            Eviction::LosesData | Eviction::Unstated => self.eviction.safe == "Always",
        }
    }

    /// The pod that Agones makes of it.
    pub(super) fn shape(&mut self, namespace: &str) -> Arc<PodShape> {
        let pod = &mut self.template;
        pod.metadata.labels.insert("agones.dev/role".to_owned(), Text("gameserver".to_owned()));
        if !pod.spec.containers.iter().chain(&pod.spec.init_containers).any(|c| c.name == SIDECAR) {
            pod.spec.containers.push(Container::assumed(SIDECAR, SIDECAR_CPU_MILLIS));
        }
        let mut shape = pod.unshared(namespace);
        let mut ranges = BTreeMap::<&str, u32>::new();
        for port in &self.ports {
            match (&port.port_policy, port.protocol.as_deref().unwrap_or("UDP")) {
                (PortPolicy::Dynamic | PortPolicy::Passthrough, _) => {
                    *ranges.entry(port.range.as_deref().unwrap_or("default")).or_default() += 1;
                }
                (PortPolicy::Static, "TCPUDP") => {
                    shape.claims.extend(["TCP", "UDP"].map(|each| host_port(port.host_port, each)));
                }
                (PortPolicy::Static, one) => shape.claims.push(host_port(port.host_port, one)),
                (PortPolicy::None, _) => {}
            }
        }
        shape.claims.extend(ranges.into_iter().map(|(range, takes)| Claim {
            name: range_claim(range),
            takes,
            per_node: PORTS_IN_RANGE,
        }));
        shape.claims.sort();
        shape.claims.dedup();
        pod_shape(&shape)
    }
}

/// The template of a Fleet or a GameServerSet.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ServerTemplate {
    pub(crate) shape: Arc<PodShape>,
    pub(crate) details: TemplateDetails,
    pub(crate) charge: Charge,
    /// A hash of its images.
    pub(crate) images: u64,
    /// Of all of it, since any change makes a new set.
    pub(crate) digest: u64,
}

impl ServerTemplate {
    pub(super) fn read(written: &Value, namespace: &str) -> Result<Self, String> {
        let mut spec: ServerSpec = parse_part("spec.template.spec", &written["spec"])?;
        let (images, shape) = (spec.template.images(), spec.shape(namespace));
        Ok(Self {
            shape,
            details: spec.template.details(),
            charge: Charge::of(&spec.template.spec),
            images,
            digest: digest(written),
        })
    }
}

/// The name of the claim on a range of ports.
pub(super) fn range_claim(range: &str) -> String {
    format!("Agones' {range} port range")
}
