//! What the registry asks of AWS, in plain types, so that tests can stand in for it.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_ec2::types::InstanceRequirementsRequest;
use fleetnode_core::cloud::{CloudError, Group, GroupName, InstanceId, TagFilter};
use fleetnode_core::pod::{Labels, Taint};
use jiff::Timestamp;

/// Calls by operation and outcome.
pub(crate) type Calls = BTreeMap<(&'static str, &'static str), u64>;

/// Each method follows every page and keeps to AWS's batch sizes.
#[async_trait]
pub(crate) trait Api: Send + Sync {
    fn region(&self) -> &str;

    fn calls(&self) -> Calls;

    /// The groups that match. The empty filter makes no call.
    async fn groups_tagged(&self, filter: &TagFilter) -> Result<Vec<Asg>, CloudError>;

    /// Those of the groups that exist. No names make no call.
    async fn groups_named(&self, names: &[GroupName]) -> Result<Vec<Asg>, CloudError>;

    /// The latest attempts to launch an instance.
    async fn launches(&self, group: &GroupName) -> Result<Vec<Attempt>, CloudError>;

    async fn write(&self, group: &GroupName, write: &Write) -> Result<(), CloudError>;

    async fn settings(&self, source: &Source) -> Result<Settings, CloudError>;

    /// The latest and the default version of every launch template, under each of their names.
    async fn current_settings(&self) -> Result<Vec<(Source, Settings)>, CloudError>;

    /// The instance types with these names. Unknown ones are left out.
    async fn machines(&self, names: &[String]) -> Result<Vec<Machine>, CloudError>;

    /// The names of the instance types that meet the requirements.
    async fn matching(&self, wanted: &Wanted) -> Result<Vec<String>, CloudError>;

    async fn node_group(&self, id: &NodeGroupId) -> Result<NodeGroup, CloudError>;

    /// Tries an IAM action in a way that changes nothing.
    async fn permits(&self, action: &str) -> Result<(), CloudError>;
}

/// A group as one listing shows it: all but what other calls must add.
#[derive(Debug, Clone)]
pub(crate) struct Asg {
    pub(crate) group: Group,
    /// What it may launch; a mixed policy has several.
    pub(crate) choices: Vec<Choice>,
}

/// One kind of instance that a group may launch.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Choice {
    pub(crate) source: Source,
    /// A mixed policy's override of the type in `source`.
    pub(crate) kind: Option<Kind>,
}

/// Where launch settings are kept.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Configuration(String),
    TemplateId { id: String, version: String },
    TemplateName { name: String, version: String },
}

/// An instance type, or a description of several.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Kind {
    Type(String),
    Requirements(Box<InstanceRequirementsRequest>),
}

/// What a launch template or configuration says of a node.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Settings {
    pub(crate) kind: Option<Kind>,
    pub(crate) image: Option<String>,
    /// The size of the volume that holds pods' files.
    pub(crate) disk_gib: Option<i64>,
    /// The vCPUs that its CPU options leave.
    pub(crate) vcpus: Option<i64>,
}

/// Requirements, and the image whose architecture the types must have.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Wanted {
    pub(crate) requirements: InstanceRequirementsRequest,
    pub(crate) image: Option<String>,
}

/// An instance type.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Machine {
    pub(crate) name: String,
    pub(crate) vcpus: i64,
    pub(crate) memory_mib: i64,
    pub(crate) arm: bool,
    /// The pods that the VPC CNI has addresses for.
    pub(crate) network_pods: Option<i64>,
    /// GPUs and the like, by the resource name of their device plugin.
    pub(crate) accelerators: Vec<(&'static str, i64)>,
}

/// Names an EKS managed node group.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct NodeGroupId {
    pub(crate) cluster: String,
    pub(crate) name: String,
}

/// What EKS gives the nodes of a managed group.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct NodeGroup {
    pub(crate) labels: Labels,
    pub(crate) taints: Vec<Taint>,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) disk_gib: Option<i64>,
}

/// A scaling activity that launches an instance.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Attempt {
    pub(crate) began: Timestamp,
    /// AWS's words, if it failed.
    pub(crate) failure: Option<String>,
}

/// One call that changes a group.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Write {
    Desired(u32),
    MinSize(u32),
    MinAndDesired { min: u32, desired: u32 },
    Terminate { instance: InstanceId, decrement: bool },
    Protect { instances: Vec<InstanceId>, protected: bool },
    SetTags(BTreeMap<String, String>),
    DeleteTags(Vec<String>),
}
