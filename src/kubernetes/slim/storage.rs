//! PersistentVolumes, their claims, StorageClasses and CSINodes.

use std::sync::Arc;

use fleetnode_core::pod::{Claim, NodeTerm, Operator, PodShape, Requirement};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::{Raw, RawMeta};
use super::placement::NodeTerms;
use crate::kubernetes::intern::{Name, pod_shape};
use crate::kubernetes::json::parse;
use crate::kubernetes::table::Slim;

const EBS: &str = "ebs.csi.aws.com";
/// Until a node's CSINode tells: most Nitro types have 28 attachments, of which the root volume
/// and network interfaces take some.
const EBS_ATTACHMENTS: u32 = 25;
const ZONES: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

/// The name under which a node offers attachments of a driver's volumes.
fn attachments(driver: &str) -> String {
    format!("attachable-volumes-csi-{driver}")
}

/// What a volume adds to the shape of its pod: the nodes that reach it, and an attachment.
fn needs(affinity: Vec<Vec<NodeTerm>>, driver: Option<&str>) -> Arc<PodShape> {
    let attachment = driver.map(|driver| Claim {
        name: attachments(driver),
        takes: 1,
        per_node: if driver == EBS { EBS_ATTACHMENTS } else { u32::MAX },
    });
    pod_shape(&PodShape {
        volume_affinity: affinity.into_iter().filter(|terms| !terms.is_empty()).collect(),
        claims: attachment.into_iter().collect(),
        ..PodShape::default()
    })
}

/// Where a pod's volume comes from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum VolumeSource {
    /// The PersistentVolumeClaim of this name.
    Claim(Name),
    /// A claim that is made for each pod, of this StorageClass or the default one.
    Class(Option<Name>),
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PersistentVolumeClaim {
    pub(crate) volume_name: Option<Name>,
    pub(crate) storage_class_name: Option<Name>,
    /// Whether it is `ReadWriteOncePod`.
    #[serde(rename = "accessModes", deserialize_with = "is_once_pod")]
    pub(crate) exclusive: bool,
}

fn is_once_pod<'de, D: serde::Deserializer<'de>>(modes: D) -> Result<bool, D::Error> {
    Ok(Vec::<String>::deserialize(modes)?.iter().any(|mode| mode == "ReadWriteOncePod"))
}

/// The template of an ephemeral volume's claim, or of a StatefulSet's.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ClaimTemplate {
    pub(super) metadata: Named,
    pub(super) spec: PersistentVolumeClaim,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    pub(super) name: Name,
}

impl Slim for PersistentVolumeClaim {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        parse(json).map(|claim: ClaimTemplate| claim.spec)
    }
}

/// What it adds to the shape of a pod that mounts it.
#[derive(Debug, PartialEq)]
pub(crate) struct PersistentVolume(pub(crate) Arc<PodShape>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    node_affinity: VolumeAffinity,
    csi: Option<Csi>,
    aws_elastic_block_store: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: NodeTerms,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Csi {
    driver: String,
}

impl Slim for PersistentVolume {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<VolumeSpec, IgnoredAny> { metadata, spec, .. } = parse(json)?;
        // Older volumes name their zones in a label.
        let labelled = ZONES.iter().find_map(|key| metadata.label(key)).map(|zones| {
            let values = zones.split("__").map(str::to_owned).collect();
            vec![Requirement { key: ZONES[0].to_owned(), operator: Operator::In, values }]
        });
        let affinity = vec![spec.node_affinity.required.terms(), labelled.into_iter().collect()];
        let driver = spec.csi.as_ref().map(|csi| &*csi.driver);
        Ok(Self(needs(affinity, driver.or(spec.aws_elastic_block_store.map(|_| EBS)))))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct StorageClass {
    /// What a new volume adds to the shape of its pod; none if the class makes no volumes.
    pub(crate) needs: Option<Arc<PodShape>>,
    /// When it was made and its name, if it is marked as the default. The newest such class wins.
    pub(crate) default: Option<(jiff::Timestamp, Name)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawClass {
    metadata: RawMeta,
    provisioner: String,
    allowed_topologies: Vec<Topology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    match_label_expressions: Vec<TopologyLabel>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TopologyLabel {
    key: String,
    values: Vec<String>,
}

impl Slim for StorageClass {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let RawClass { metadata, provisioner, allowed_topologies } = parse(json)?;
        let one_of =
            |TopologyLabel { key, values }| Requirement { key, operator: Operator::In, values };
        let terms = allowed_topologies.into_iter();
        let terms =
            terms.map(|term| term.match_label_expressions.into_iter().map(one_of).collect());
        let driver = match &*provisioner {
            "kubernetes.io/no-provisioner" => None,
            "kubernetes.io/aws-ebs" => Some(EBS),
            driver => Some(driver),
        };
        let is_default =
            metadata.annotation("storageclass.kubernetes.io/is-default-class") == Some("true");
        Ok(Self {
            needs: driver.map(|driver| needs(vec![terms.collect()], Some(driver))),
            default: is_default.then_some((metadata.creation_timestamp, metadata.name)),
        })
    }
}

/// How many volumes of each driver a node can attach, by the name of the claim on them.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CsiNode(pub(crate) Vec<(Name, u32)>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Drivers {
    drivers: Vec<Driver>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Driver {
    name: String,
    allocatable: Allocatable,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocatable {
    count: Option<u32>,
}

impl Slim for CsiNode {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Drivers, IgnoredAny> { spec, .. } = parse(json)?;
        let limit =
            |it: &Driver| Some((Name::from(&*attachments(&it.name)), it.allocatable.count?));
        Ok(Self(spec.drivers.iter().filter_map(limit).collect()))
    }
}
