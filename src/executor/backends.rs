//! What the executor works on. The cluster is asked through its API server, never through a cache.

use std::sync::Arc;

use async_trait::async_trait;
use fleetnode_core::cloud::CloudProvider;
use fleetnode_core::gate::Permit;

use crate::kubernetes::api::ApiError;

/// The real cloud and cluster, or simulated ones.
#[derive(Clone)]
pub(crate) struct Backends {
    pub(crate) cloud: Arc<dyn CloudProvider>,
    pub(crate) nodes: Arc<dyn NodeAccess>,
    pub(crate) records: Arc<dyn RecordStore>,
}

#[async_trait]
pub(crate) trait NodeAccess: Send + Sync {
    /// What makes the node busy, if anything does.
    async fn busy(&self, node: &str) -> Result<Option<String>, ApiError>;

    /// Why the node is not an empty one that may go, if it is not.
    async fn occupied(&self, node: &str) -> Result<Option<String>, ApiError>;

    /// Sets or lifts the taint that keeps pods off a node that is about to go.
    async fn set_taint(&self, permit: &Permit, node: &str, tainted: bool) -> Result<(), ApiError>;
}

/// Where the executor's records are kept.
#[async_trait]
pub(crate) trait RecordStore: Send + Sync {
    async fn load(&self) -> Result<Option<Vec<u8>>, ApiError>;

    async fn save(&self, permit: &Permit, document: Vec<u8>) -> Result<(), ApiError>;

    /// A number that stands for this installation, and is the same after the records are lost.
    async fn installation(&self) -> Result<u32, ApiError>;
}
