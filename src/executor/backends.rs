//! What the executor works on. The cluster is asked through its API server, never through a cache.

use std::sync::Arc;

use async_trait::async_trait;
use fleetnode_core::cloud::CloudProvider;
use fleetnode_core::cluster::{Cluster, Removal};
use fleetnode_core::demand::FleetRef;
use fleetnode_core::gate::Permit;
use fleetnode_core::retiring::Retiring;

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
    /// The name of a node with this provider ID that the watches have not `seen` yet.
    async fn just_joined(
        &self,
        provider_id: &str,
        seen: &Cluster,
    ) -> Result<Option<String>, ApiError>;

    /// What makes the node busy, if anything does.
    async fn busy(&self, node: &str) -> Result<Option<String>, ApiError>;

    /// Why the node is not an empty one that may go, if it is not.
    async fn occupied(&self, node: &str) -> Result<Option<String>, ApiError>;

    /// Sets or lifts the taint that keeps pods off a node that is about to go. An exclusive removal
    /// fails if cluster-autoscaler has begun its own.
    async fn set_taint(
        &self,
        permit: &Permit,
        node: &str,
        removal: Option<Removal>,
    ) -> Result<(), ApiError>;

    /// Why the node is closed, if it is.
    async fn retiring(&self, node: &str) -> Result<Option<Retiring>, ApiError>;

    /// Closes the node, or lifts its marks and opens it. Says whether the node had to be changed.
    async fn set_retiring(
        &self,
        permit: &Permit,
        node: &str,
        retiring: Option<Retiring>,
    ) -> Result<bool, ApiError>;

    /// Marks the node's sessions, and counts those that lacked the mark.
    async fn mark_sessions(
        &self,
        permit: &Permit,
        node: &str,
        retiring: Retiring,
    ) -> Result<u32, ApiError>;

    /// Removes a fleet's idle replicas from the node until `keep` are left, and counts them. Each
    /// write loses to an allocation.
    async fn move_idle(
        &self,
        permit: &Permit,
        node: &str,
        fleet: &FleetRef,
        keep: u32,
    ) -> Result<u32, ApiError>;

    /// Evicts a node's idle pods within their budgets, and counts them. Unless it is `urgent`, it
    /// evicts none while the node has any other pod.
    async fn evict_idle(&self, permit: &Permit, node: &str, urgent: bool) -> Result<u32, ApiError>;
}

/// Where the executor's records are kept.
#[async_trait]
pub(crate) trait RecordStore: Send + Sync {
    async fn load(&self) -> Result<Option<Vec<u8>>, ApiError>;

    async fn save(&self, permit: &Permit, document: Vec<u8>) -> Result<(), ApiError>;

    /// A number that stands for this installation, and is the same after the records are lost.
    async fn installation(&self) -> Result<u32, ApiError>;
}
