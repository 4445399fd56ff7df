//! What the registry asks of AWS, in plain types, so that tests can stand in for it.

mod types;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use fleetnode_core::cloud::{CloudError, GroupName, InstanceId, TagFilter};
use jiff::Timestamp;

pub use types::*;

/// How an image is named by a Systems Manager parameter.
pub(crate) const SSM: &str = "resolve:ssm:";

/// Calls by operation and outcome.
pub type Calls = BTreeMap<(&'static str, &'static str), u64>;

/// Each method follows every page and keeps to AWS's batch sizes.
///
/// A stand-in needs only those that have no default.
#[async_trait]
pub trait Api: Send + Sync {
    fn region(&self) -> &str;

    /// The time by AWS's clock, which dates its activities.
    fn now(&self) -> Timestamp;

    /// The groups that match. The empty filter makes no call.
    async fn groups_tagged(&self, filter: &TagFilter) -> Result<Vec<Asg>, CloudError>;

    /// Those of the groups that exist. No names make no call.
    async fn groups_named(&self, names: &[GroupName]) -> Result<Vec<Asg>, CloudError>;

    /// The latest attempts to launch an instance.
    async fn launches(&self, group: &GroupName) -> Result<Vec<Attempt>, CloudError>;

    /// Sends it once, at most.
    async fn write(&self, group: &GroupName, write: &Write) -> Result<(), CloudError>;

    fn calls(&self) -> Calls {
        Calls::new()
    }

    /// The instances that the group's latest activities have terminated.
    async fn terminated(&self, _: &GroupName) -> Result<Vec<InstanceId>, CloudError> {
        Ok(Vec::new())
    }

    async fn settings(&self, _: &Source) -> Result<Settings, CloudError> {
        Ok(Settings::default())
    }

    /// The latest and the default version of every launch template, under each of their names.
    async fn current_settings(&self) -> Result<Vec<(Source, Settings)>, CloudError> {
        Ok(Vec::new())
    }

    /// The instance types with these names. Unknown ones are left out.
    async fn machines(&self, _: &[String]) -> Result<Vec<Machine>, CloudError> {
        Ok(Vec::new())
    }

    /// The images with these IDs. Unknown ones are left out.
    async fn images(&self, _: &[String]) -> Result<Vec<Image>, CloudError> {
        Ok(Vec::new())
    }

    /// The ID of each of the region's zones, by its name in this account.
    async fn zone_ids(&self) -> Result<BTreeMap<String, String>, CloudError> {
        Ok(BTreeMap::new())
    }

    /// The names of the instance types that meet the requirements.
    async fn matching(&self, _: &TypeQuery) -> Result<Vec<String>, CloudError> {
        Ok(Vec::new())
    }

    async fn node_group(&self, _: &NodeGroupId) -> Result<NodeGroup, CloudError> {
        Ok(NodeGroup::default())
    }

    /// The image that each of these instances runs. Unknown ones are left out.
    async fn instance_images(
        &self,
        _: &[InstanceId],
    ) -> Result<Vec<(InstanceId, String)>, CloudError> {
        Ok(Vec::new())
    }

    /// Whether an instance refresh is under way.
    async fn is_refreshing(&self, _: &GroupName) -> Result<bool, CloudError> {
        Ok(false)
    }

    /// What an instance costs for an hour; nothing if AWS lists no price.
    async fn rates(&self, _: &Offer) -> Result<Vec<Rate>, CloudError> {
        Ok(Vec::new())
    }

    /// The region's Spot instances that AWS is taking back.
    async fn spot_warnings(&self) -> Result<Vec<Report>, CloudError> {
        Ok(Vec::new())
    }

    /// The region's scheduled events, finished ones too.
    async fn scheduled_events(&self) -> Result<Vec<Report>, CloudError> {
        Ok(Vec::new())
    }

    /// The URL of the queue with this name or URL.
    async fn queue_url(&self, queue: &str) -> Result<String, CloudError> {
        Ok(queue.to_owned())
    }

    /// Waits a while for messages, and hides those that it returns from readers for `hidden`.
    async fn receive(&self, _url: &str, _hidden: Duration) -> Result<Vec<Message>, CloudError> {
        std::future::pending().await
    }

    /// Deletes messages of one [`receive`](Self::receive).
    async fn delete(&self, _url: &str, _receipts: &[String]) -> Result<(), CloudError> {
        Ok(())
    }

    /// Tries the calls on a queue in a way that neither takes nor deletes a message.
    async fn permits_queue(&self, _url: &str) -> Result<(), CloudError> {
        Ok(())
    }

    /// Tries an IAM action in a way that changes nothing.
    async fn permits(&self, _: &str) -> Result<(), CloudError> {
        Ok(())
    }
}
