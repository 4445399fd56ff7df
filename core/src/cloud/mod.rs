//! The cloud as fleetnode uses it: groups, instances and the calls that change them.

mod group;
mod price;
mod selection;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

pub use crate::cluster::NodeShape;
use crate::gate::{GateClosed, Permit};
pub use crate::pod::{Effect, Labels, Taint};
pub use group::{
    AutoscalingOptions, Bounds, Group, GroupName, Instance, InstanceId, InstanceState,
    LaunchFailure, Notice,
};
pub use price::{Money, PRICE_TAG, Price, PriceSource};
pub(crate) use selection::cluster_named_by;
pub use selection::{ChosenBy, NamedGroup, SelectionError, TagFilter};

/// A cloud with groups of instances.
///
/// Methods that are not `async` answer from memory. When a write returns `Ok`, memory already
/// shows it, and no older reply will undo it. Writes do just what they say: the caller decides
/// what is safe. A write is sent at most once, and only while its future is polled.
///
/// One reply proves nothing. A rise shows at once, but a lower size, a missing instance and a
/// missing group show only once they have lasted; until then the group is
/// [`unconfirmed`](Group::unconfirmed).
#[async_trait]
pub trait CloudProvider: Send + Sync {
    /// The registered groups, by name.
    fn groups(&self) -> Vec<Arc<Group>>;

    /// One registered group.
    fn group(&self, name: &GroupName) -> Option<Arc<Group>>;

    /// The registered group that owns the node with this provider ID.
    ///
    /// A known instance, or one terminated a moment ago, is answered from memory. A miss may
    /// wait for one refresh, and fails only if that refresh does.
    async fn group_for(&self, provider_id: &str) -> Result<Option<GroupName>, CloudError>;

    /// Reads every group again.
    async fn refresh(&self) -> Result<(), CloudError>;

    /// Reads one group from the cloud now. A chosen group is also registered and updated.
    ///
    /// It is `NotFound` only once its absence is confirmed, and `Unavailable` until then.
    async fn read(&self, name: &GroupName) -> Result<Arc<Group>, CloudError>;

    /// Reads every group that has this tag, registered or not.
    async fn read_tagged(&self, key: &str) -> Result<Vec<Arc<Group>>, CloudError>;

    /// Sets desired capacity. Below the number of instances, the cloud chooses which to end.
    async fn set_desired(
        &self,
        permit: &Permit,
        name: &GroupName,
        desired: u32,
    ) -> Result<(), CloudError>;

    /// Sets the group's own minimum. A higher one lifts desired capacity; a lower one leaves it.
    async fn set_min_size(
        &self,
        permit: &Permit,
        name: &GroupName,
        min: u32,
    ) -> Result<(), CloudError>;

    /// Sets both in one call, so that nobody can lower the group between the two.
    async fn set_min_and_desired(
        &self,
        permit: &Permit,
        name: &GroupName,
        min: u32,
        desired: u32,
    ) -> Result<(), CloudError>;

    /// Terminates an instance of this group. Without `decrement` the cloud replaces it.
    ///
    /// Several instances of one group may be terminated at the same time.
    async fn terminate(
        &self,
        permit: &Permit,
        name: &GroupName,
        instance: &InstanceId,
        decrement: bool,
    ) -> Result<(), CloudError>;

    /// Sets or lifts scale-in protection on any number of running instances.
    async fn set_protection(
        &self,
        permit: &Permit,
        name: &GroupName,
        instances: &[InstanceId],
        protected: bool,
    ) -> Result<(), CloudError>;

    /// Sets tags on the group alone, in one call.
    async fn set_tags(
        &self,
        permit: &Permit,
        name: &GroupName,
        tags: &BTreeMap<String, String>,
    ) -> Result<(), CloudError>;

    /// Deletes tags from the group, in one call.
    async fn delete_tags(
        &self,
        permit: &Permit,
        name: &GroupName,
        keys: &[&str],
    ) -> Result<(), CloudError>;

    /// A number that changes whenever [`groups`](Self::groups) does.
    fn version(&self) -> u64;

    /// Waits until [`version`](Self::version) is other than `seen`.
    async fn changed(&self, seen: u64);

    /// Counts since the start.
    fn stats(&self) -> CloudStats;
}

/// Why a cloud call failed. Each text names the call, the cause and, where there is one, the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CloudError {
    /// Too many calls; nothing changed.
    #[error("{0}")]
    Throttled(String),
    /// No answer, or a fault of the cloud. A write may or may not have been done.
    #[error("{0}")]
    Unavailable(String),
    /// The group does not exist, or the instance is not in it.
    #[error("{0}")]
    NotFound(String),
    /// The cloud has no capacity, or the account no quota.
    #[error("{0}")]
    OutOfCapacity(String),
    /// Credentials, region or permission are missing.
    #[error("{0}")]
    Denied(String),
    /// The cloud refused the request as it stands, such as a size outside the group's bounds.
    #[error("{0}")]
    Refused(String),
}

impl From<GateClosed> for CloudError {
    /// The write may already have been on its way.
    fn from(closed: GateClosed) -> Self {
        Self::Unavailable(closed.to_string())
    }
}

impl CloudError {
    /// Whether the same call may succeed a moment later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Throttled(_) | Self::Unavailable(_))
    }
}

/// What a provider has done since it started.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloudStats {
    /// Calls by operation (`DescribeAutoScalingGroups`) and outcome (`ok`, `throttled`, `error`,
    /// or `unavailable` for any failure of a call that fleetnode can do without).
    pub calls: BTreeMap<(&'static str, &'static str), u64>,
    /// Lookups that the instance map answered.
    pub hits: u64,
    /// Lookups that the negative cache answered.
    pub negative_hits: u64,
    /// Lookups that neither answered.
    pub misses: u64,
}
