//! A group of instances, as last read from the cloud.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::price::Price;
use super::selection::{ChosenBy, cluster_named_by};
use crate::cluster::NodeShape;
use crate::min_size;
use crate::pod::Labels;

macro_rules! identity {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

identity! {
    /// The name of a group.
    GroupName
}
identity! {
    /// The cloud's ID of an instance, such as `i-0abc`.
    InstanceId
}

/// The least and the most instances of a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

/// A group of like instances.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Group {
    pub name: GroupName,
    /// The cloud's ID, which differs for a group that is made again under the same name.
    pub id: Option<String>,
    /// The group's own bounds in the cloud. See [`min`](Self::min) for the operator's.
    pub cloud: Bounds,
    /// The bounds given with `--nodes`.
    pub given: Option<Bounds>,
    pub chosen_by: ChosenBy,
    /// Desired capacity.
    pub desired: u32,
    /// Whether the cloud's latest reply lacked the group, or showed a lower size or fewer
    /// instances than are shown here. It may have been stale, so more replies are awaited.
    pub unconfirmed: bool,
    /// Whether every instance has scale-in protection from its launch.
    pub protects_new_instances: bool,
    /// All listed instances, terminating ones too.
    pub instances: Vec<Instance>,
    pub zones: Vec<String>,
    pub tags: BTreeMap<String, String>,
    /// What a new node would offer, or why that is not known.
    pub template: Result<Arc<NodeShape>, String>,
    /// Whether more than one instance type may launch; the template is then the smallest.
    pub mixed: bool,
    /// A template for each instance type of a mixed group; empty for any other group.
    pub types: Vec<Arc<NodeShape>>,
    /// By zone, the labels that a node there has in place of the template's.
    pub zone_labels: BTreeMap<String, Labels>,
    /// Whether the template's `ephemeral-storage` is a guess, so that a real node may have more.
    pub disk_guessed: bool,
    /// cluster-autoscaler settings that the group's tags override.
    pub options: AutoscalingOptions,
    /// The latest failed launch since desired capacity last rose, while instances are missing
    /// and no zone delivers.
    pub launch_failure: Option<LaunchFailure>,
    /// Whether the cloud will start no instance.
    pub launch_suspended: bool,
    /// Whether the cloud will end no instance.
    pub terminate_suspended: bool,
    /// What it launches now, such as a template and its version. It changes when they do.
    pub revision: Option<Arc<str>>,
    /// Who else is replacing its instances now, such as `an instance refresh`.
    pub rolled_by: Option<String>,
    /// What a new instance costs, if that is known.
    pub price: Option<Price>,
    /// Why fleetnode must not size this group, such as capacity that is not counted in instances.
    pub refused: Option<String>,
    /// Risky settings and skipped tags, each with its remedy.
    pub warnings: Vec<String>,
}

impl Group {
    /// An empty group with no template.
    pub fn new(name: GroupName, cloud: Bounds) -> Self {
        Self {
            name,
            id: None,
            cloud,
            given: None,
            chosen_by: ChosenBy::OwnTag,
            desired: cloud.min,
            unconfirmed: false,
            protects_new_instances: false,
            instances: Vec::new(),
            zones: Vec::new(),
            tags: BTreeMap::new(),
            template: Err("its template has not been read".to_owned()),
            mixed: false,
            types: Vec::new(),
            zone_labels: BTreeMap::new(),
            disk_guessed: false,
            options: AutoscalingOptions::default(),
            launch_failure: None,
            launch_suspended: false,
            terminate_suspended: false,
            revision: None,
            rolled_by: None,
            price: None,
            refused: None,
            warnings: Vec::new(),
        }
    }

    /// The group's own minimum as the operator set it, whatever floor is written over it.
    pub fn operator_min(&self) -> u32 {
        min_size::operator_min(&self.tags, self.cloud.min).min(self.cloud.max)
    }

    /// The operator's minimum: the tighter of the group's own and the given one.
    pub fn min(&self) -> u32 {
        self.given.map_or(0, |given| given.min).max(self.operator_min()).min(self.cloud.max)
    }

    /// The operator's maximum: the tighter of the two, and never below [`min`](Self::min).
    pub fn max(&self) -> u32 {
        self.given.map_or(self.cloud.max, |given| given.max.min(self.cloud.max).max(self.min()))
    }

    /// The Kubernetes clusters that its tags name.
    pub fn clusters(&self) -> BTreeSet<&str> {
        self.tags.iter().filter_map(|(key, value)| cluster_named_by(key, value)).collect()
    }

    /// The instance with this ID.
    pub fn instance(&self, id: &InstanceId) -> Option<&Instance> {
        self.instances.iter().find(|instance| instance.id == *id)
    }

    /// The instances that count towards desired capacity.
    pub fn live(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| instance.is_live())
    }

    /// All that is amiss with it: why it is refused, why it has no template, and its warnings.
    pub fn faults(&self) -> impl Iterator<Item = String> {
        let refused = self.refused.iter().map(|cause| format!("it is not sized, because {cause}"));
        refused.chain(self.template.clone().err()).chain(self.warnings.iter().cloned())
    }

    /// The desired capacity that has no instance.
    pub fn missing(&self) -> u32 {
        self.desired.saturating_sub(u32::try_from(self.live().count()).unwrap_or(u32::MAX))
    }
}

/// One machine of a group.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instance {
    pub id: InstanceId,
    /// What its Node has as `spec.providerID`.
    pub provider_id: Arc<str>,
    pub state: InstanceState,
    /// Whether it has scale-in protection.
    pub protected: bool,
    /// Whether the cloud's latest reply left it out, which is not believed yet.
    pub unconfirmed: bool,
    /// How it differs from what its group launches now. One that is not known to differ is current.
    pub outdated: Option<Arc<str>>,
    /// The most pressing notice that the cloud has given for it.
    pub notice: Option<Notice>,
}

impl Instance {
    /// An unprotected instance.
    pub fn new(id: InstanceId, provider_id: &str, state: InstanceState) -> Self {
        Self {
            id,
            provider_id: provider_id.into(),
            state,
            protected: false,
            unconfirmed: false,
            outdated: None,
            notice: None,
        }
    }

    /// Whether it counts towards desired capacity.
    pub fn is_live(&self) -> bool {
        matches!(self.state, InstanceState::Pending | InstanceState::Running)
    }
}

/// Where an instance is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InstanceState {
    /// Being launched.
    Pending,
    /// In service.
    Running,
    /// On its way out; it must not be terminated again.
    Terminating,
    /// Listed but not capacity: on standby, in a warm pool, or in a state that is not known.
    Inactive,
}

/// The cloud's word that it will, or may, end an instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// It takes the Spot instance back at this time.
    SpotWarning(Timestamp),
    /// It stops or reboots the instance from this time on.
    Maintenance(Timestamp),
    /// The Spot instance is at a raised risk of being taken back.
    Rebalance,
}

impl Notice {
    /// When the instance ends, if the cloud has said.
    pub fn deadline(self) -> Option<Timestamp> {
        match self {
            Self::SpotWarning(at) | Self::Maintenance(at) => Some(at),
            Self::Rebalance => None,
        }
    }
}

/// A launch that the cloud could not carry out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LaunchFailure {
    pub at: Timestamp,
    /// Whether capacity or quota was lacking, and not a setting at fault.
    pub out_of_capacity: bool,
    /// The cloud's words.
    pub message: String,
}

/// The `autoscaling-options` tags. `None` leaves cluster-autoscaler's own value in force.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct AutoscalingOptions {
    pub scale_down_utilization_threshold: Option<f64>,
    pub scale_down_gpu_utilization_threshold: Option<f64>,
    pub scale_down_unneeded_time: Option<Duration>,
    pub scale_down_unready_time: Option<Duration>,
    pub ignore_daemon_sets_utilization: Option<bool>,
}
