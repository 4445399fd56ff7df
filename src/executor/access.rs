//! What the executor needs of the cluster, asked of the API server and never of a cache.

use async_trait::async_trait;

use crate::kubernetes::store::ApiError;

#[async_trait]
pub(crate) trait NodeAccess: Send + Sync {
    /// What makes the node busy, if anything does.
    async fn busy(&self, node: &str) -> Result<Option<String>, ApiError>;

    /// Why the node is not an empty one that may go, if it is not.
    async fn occupied(&self, node: &str) -> Result<Option<String>, ApiError>;

    /// Sets or lifts the taint that keeps pods off a node that is about to go.
    async fn set_taint(&self, node: &str, tainted: bool) -> Result<(), ApiError>;
}

/// Where the executor's records are kept.
#[async_trait]
pub(crate) trait Shelf: Send + Sync {
    async fn load(&self) -> Result<Option<Vec<u8>>, ApiError>;

    async fn save(&self, document: Vec<u8>) -> Result<(), ApiError>;
}
