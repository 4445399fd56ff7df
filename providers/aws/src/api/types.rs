//! What the calls to AWS take and give.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_ec2::types::InstanceRequirementsRequest;
use fleetnode_core::cloud::{Group, InstanceId, Money, Notice};
use fleetnode_core::pod::{Labels, Taint};
use jiff::Timestamp;

/// A group as one listing shows it: all but what other calls must add.
#[derive(Debug, Clone)]
pub struct Asg {
    pub group: Group,
    /// What it may launch; a mixed policy has several.
    pub choices: Vec<Choice>,
    /// What each instance was launched from.
    pub launched: Arc<BTreeMap<InstanceId, Launched>>,
    /// A mixed policy's split between On-Demand and Spot.
    pub distribution: Option<Distribution>,
}

/// What the listing says of an instance's launch.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Launched {
    pub instance_type: String,
    /// An attached instance has none.
    pub origin: Option<Origin>,
    /// Listed only where it is not the launch template's.
    pub image: Option<String>,
}

/// The launch settings that an instance came from.
#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    Configuration(String),
    Template { id: String, name: String, version: Option<i64> },
}

/// So many instances are On-Demand, and this percentage of the rest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Distribution {
    pub base: u32,
    pub percent: u32,
}

/// A group that brings its own template.
impl From<Group> for Asg {
    fn from(group: Group) -> Self {
        Self { group, choices: Vec::new(), launched: Arc::default(), distribution: None }
    }
}

/// One kind of instance that a group may launch.
#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    pub source: Source,
    /// A mixed policy's override of the type in `source`.
    pub kind: Option<Kind>,
    /// Its override of the image.
    pub image: Option<String>,
}

/// Where launch settings are kept.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Configuration(String),
    TemplateId { id: String, version: String },
    TemplateName { name: String, version: String },
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Configuration(name) => write!(f, "launch configuration {name}"),
            Self::TemplateId { id: name, version } | Self::TemplateName { name, version } => {
                write!(f, "version {version} of launch template {name}")
            }
        }
    }
}

/// An instance type, or a description of several.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Type(String),
    Requirements(Box<InstanceRequirementsRequest>),
}

/// What a launch template or configuration says of a node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    pub kind: Option<Kind>,
    /// An ID, or `resolve:ssm:` and a parameter that could not be resolved.
    pub image: Option<String>,
    /// The volumes whose size it names, each by its device and in GiB.
    pub volumes: Vec<(String, i64)>,
    /// Its Elastic Fabric Adapters.
    pub efas: i64,
    /// The vCPUs that its CPU options leave.
    pub vcpus: Option<i64>,
    /// The number of the launch template's version.
    pub version: Option<i64>,
    /// Whether `image` is the present value of a parameter, and so may change with no new version.
    pub image_resolved: bool,
    /// Whether it asks for Spot instances.
    pub spot: bool,
}

/// An Amazon Machine Image.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Image {
    pub id: String,
    pub name: String,
    pub arm: bool,
    pub windows: bool,
}

/// Requirements, and the architecture that the types must have.
#[derive(Debug, Clone, PartialEq)]
pub struct TypeQuery {
    pub requirements: InstanceRequirementsRequest,
    pub arm: bool,
}

/// An instance type.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Machine {
    pub name: String,
    pub vcpus: i64,
    pub memory_mib: i64,
    pub arm: bool,
    /// The pods that the VPC CNI has addresses for.
    pub network_pods: Option<i64>,
    /// The addresses that one interface has for pods. A Windows node uses no more.
    pub interface_pods: Option<i64>,
    /// Whether it has disks of its own.
    pub local_disks: bool,
    /// GPUs and the like, by the resource name of their device plugin.
    pub accelerators: Vec<(&'static str, i64)>,
}

/// Names an EKS managed node group.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NodeGroupId {
    pub cluster: String,
    pub name: String,
}

/// What EKS gives the nodes of a managed group.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeGroup {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub tags: BTreeMap<String, String>,
    /// Such as `BOTTLEROCKET_x86_64`, or `CUSTOM`.
    pub ami_type: Option<String>,
    pub disk_gib: Option<i64>,
    /// Whether EKS was updating it.
    pub updating: bool,
}

/// Something that AWS has a price for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offer {
    pub spot: bool,
    pub instance_type: String,
    pub windows: bool,
}

/// An offer's price in one zone, or in all.
#[derive(Debug, Clone, PartialEq)]
pub struct Rate {
    pub zone: Option<String>,
    pub hourly: Money,
}

/// What AWS has said of one event of one instance.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub instance: InstanceId,
    /// Of the reports of one event, the latest holds.
    pub event: String,
    pub at: Timestamp,
    /// `None` once the event is over or called off.
    pub notice: Option<Notice>,
}

/// A message from a queue.
#[derive(Debug, Clone)]
pub struct Message {
    pub body: String,
    pub receipt: String,
}

/// A scaling activity that launches an instance.
#[derive(Debug, Clone, PartialEq)]
pub struct Attempt {
    pub began: Timestamp,
    /// AWS's words, if it failed.
    pub failure: Option<String>,
    /// JSON that names the subnet and the zone, or nothing.
    pub details: String,
}

/// One call that changes a group.
#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    Desired(u32),
    MinSize(u32),
    MinAndDesired { min: u32, desired: u32 },
    Terminate { instance: InstanceId, decrement: bool },
    Protect { instances: Vec<InstanceId>, protected: bool },
    SetTags(BTreeMap<String, String>),
    DeleteTags(Vec<String>),
}
