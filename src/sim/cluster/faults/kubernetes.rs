//! The API server as one process meets it: down, or with no reply to a call that it carried out.

use async_trait::async_trait;
use fleetnode_core::cluster::{Cluster, Removal};
use fleetnode_core::demand::FleetRef;
use fleetnode_core::gate::Permit;
use fleetnode_core::retiring::Retiring;
use tokio::time::sleep;

use super::aws::LATENCY;
use super::link::Link;
use super::world::{Sabotage, up_to};
use crate::executor::{NodeAccess, RecordStore};
use crate::kubernetes::api::{ApiError, ErrorKind};
use crate::sim::cluster::nodes::Replica;

fn no_reply() -> ApiError {
    ApiError::new(ErrorKind::Other, "no reply".to_owned())
}

impl Link {
    async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let down = self.world.faults.lock().api_down;
        if down || self.world.fault() {
            return Err(no_reply());
        }
        let answer = call.await;
        self.maybe_interrupt();
        sleep(up_to(LATENCY / 4)).await;
        if self.world.fault() { Err(no_reply()) } else { answer }
    }

    async fn change<T>(
        &self,
        permit: &Permit,
        write: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let write = async {
            self.world.check_term(self.term() == Some(permit.term()));
            write.await
        };
        permit.send(self.call(write)).await.map_err(|_| no_reply())?
    }

    /// Deletes replicas that were read a moment ago, each by a write of its own.
    async fn delete(
        &self,
        permit: &Permit,
        node: &str,
        read: Vec<Replica>,
    ) -> Result<u32, ApiError> {
        let (world, mut deleted) = (&self.world, 0);
        for replica in read {
            let write = async {
                world.race_an_allocation(node);
                let sessions = world.cluster.fleet().sessions();
                if world.sabotage == Sabotage::UnconditionalWrites {
                    world.cluster.fleet().delete(replica.id);
                }
                let deleted = world.cluster.delete_unchanged(&[replica]);
                tracing::info!("  process {} deletes {deleted} of the replicas on {node}", self.id);
                if world.cluster.fleet().sessions() < sessions {
                    world.report(format!("a replica on {node} was deleted in a session"));
                }
                Ok(deleted)
            };
            deleted += self.change(permit, write).await?;
        }
        Ok(deleted)
    }

    fn can_see(&self) -> bool {
        self.world.sabotage != Sabotage::BlindChecks
    }
}

#[async_trait]
impl NodeAccess for Link {
    async fn just_joined(
        &self,
        provider_id: &str,
        seen: &Cluster,
    ) -> Result<Option<String>, ApiError> {
        let is_new = seen.nodes.iter().all(|node| *node.name != *provider_id);
        let joined = self.world.cluster.fleet().nodes.id(provider_id).is_some();
        self.call(async { Ok((is_new && joined).then(|| provider_id.to_owned())) }).await
    }

    async fn busy(&self, node: &str) -> Result<Option<String>, ApiError> {
        let busy = self.call(self.world.cluster.busy(node)).await?;
        // No check could stop this, so a closed node must have no Ready server by now.
        if busy.is_none() && self.world.cluster.retiring(node).await?.is_some() {
            self.world.race_an_allocation(node);
        }
        Ok(busy.filter(|_| self.can_see()))
    }

    async fn occupied(&self, node: &str) -> Result<Option<String>, ApiError> {
        // The scheduler had already chosen the node, and a player got the server.
        if self.world.fault() {
            self.world.start_session_on(node);
        }
        Ok(self.call(self.world.cluster.occupied(node)).await?.filter(|_| self.can_see()))
    }

    async fn set_taint(
        &self,
        permit: &Permit,
        node: &str,
        removal: Option<Removal>,
    ) -> Result<(), ApiError> {
        let write = async {
            tracing::info!("  process {} sets the taint of {node}: {removal:?}", self.id);
            self.world.cluster.set_taint(permit, node, removal).await
        };
        self.change(permit, write).await
    }

    async fn retiring(&self, node: &str) -> Result<Option<Retiring>, ApiError> {
        self.world.race_an_allocation(node);
        self.call(self.world.cluster.retiring(node)).await
    }

    async fn set_retiring(
        &self,
        permit: &Permit,
        node: &str,
        retiring: Option<Retiring>,
    ) -> Result<bool, ApiError> {
        let write = async {
            tracing::info!(
                "  process {} closes {node}: {:?}",
                self.id,
                retiring.map(|it| it.cause)
            );
            self.world.race_an_allocation(node);
            self.world.cluster.set_retiring(permit, node, retiring).await
        };
        self.change(permit, write).await
    }

    async fn mark_sessions(
        &self,
        permit: &Permit,
        node: &str,
        retiring: Retiring,
    ) -> Result<u32, ApiError> {
        self.change(permit, self.world.cluster.mark_sessions(permit, node, retiring)).await
    }

    async fn move_idle(
        &self,
        permit: &Permit,
        node: &str,
        _: &FleetRef,
        keep: u32,
    ) -> Result<u32, ApiError> {
        let read = self.call(async { Ok(self.world.cluster.idle_beyond(node, keep)) }).await?;
        self.delete(permit, node, read).await
    }

    async fn evict_idle(&self, permit: &Permit, node: &str, urgent: bool) -> Result<u32, ApiError> {
        let read = self.call(async { Ok(self.world.cluster.evictable(node, urgent)) }).await?;
        self.delete(permit, node, read).await
    }
}

#[async_trait]
impl RecordStore for Link {
    async fn installation(&self) -> Result<u32, ApiError> {
        self.call(self.world.cluster.installation()).await
    }

    async fn load(&self) -> Result<Option<Vec<u8>>, ApiError> {
        let term = self.term();
        let document = self.call(self.world.cluster.load()).await?;
        let again = std::mem::replace(&mut self.state.lock().loaded, term) == term;
        Ok(document.filter(|_| again || self.world.sabotage != Sabotage::LostRecords))
    }

    async fn save(&self, permit: &Permit, document: Vec<u8>) -> Result<(), ApiError> {
        let write = async {
            if self.world.faults.lock().records_are_later {
                self.world.report("records of a later version were overwritten".to_owned());
            }
            self.world.faults.lock().records_deleted = false;
            self.world.cluster.save(permit, document).await
        };
        self.change(permit, write).await
    }
}
