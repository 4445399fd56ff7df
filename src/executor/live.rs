//! The executor's access to a real cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use fleetnode_core::cluster::{Cluster, DELETION_TAINT, REMOVAL_TAINT, Removal};
use fleetnode_core::demand::FleetRef;
use fleetnode_core::gate::Permit;
use fleetnode_core::retiring::{RETIRING_TAINT, Retiring};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{Api, ListParams};

use super::backends::{NodeAccess, RecordStore};
use crate::fleets::{Watches, lift_retiring};
use crate::kubernetes::api::{ApiError, ErrorKind, call};
use crate::kubernetes::changes::{self, taint_of};
use crate::kubernetes::slim::{DEADLINE, RETIRING_SINCE, SCALE_DOWN_DISABLED};
use crate::kubernetes::store::Store;

const TOPIC: &str = "groups";

pub(crate) struct LiveNodes {
    pub(crate) client: kube::Client,
    pub(crate) watches: Watches,
}

#[async_trait]
impl NodeAccess for LiveNodes {
    async fn just_joined(
        &self,
        provider_id: &str,
        seen: &Cluster,
    ) -> Result<Option<String>, ApiError> {
        // No selector takes a provider ID, so only names are listed, and only new nodes are read.
        let seen: BTreeSet<&str> = seen.nodes.iter().map(|node| &*node.name).collect();
        let nodes = Api::<Node>::all(self.client.clone());
        let mut params = ListParams::default().limit(500);
        loop {
            let page = call(|| "list the nodes".to_owned(), nodes.list_metadata(&params)).await?;
            for listed in page.items {
                let name = listed.name_any();
                if seen.contains(name.as_str()) {
                    continue;
                }
                let id = changes::node(&self.client, &name)
                    .await?
                    .and_then(|node| node.spec?.provider_id);
                if id.as_deref() == Some(provider_id) {
                    return Ok(Some(name));
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(None);
            }
        }
    }

    async fn busy(&self, node: &str) -> Result<Option<String>, ApiError> {
        self.watches.busy_now(node).await.map_err(|error| {
            ApiError::new(
                ErrorKind::Other,
                format!("cannot tell whether node {node} is busy: {error}"),
            )
        })
    }

    async fn occupied(&self, node: &str) -> Result<Option<String>, ApiError> {
        let object = changes::node(&self.client, node).await?;
        if object.as_ref().is_some_and(is_kept) {
            return Ok(Some(format!("it has the annotation {SCALE_DOWN_DISABLED}")));
        }
        let running = format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed");
        let (pods, params) =
            (Api::<Pod>::all(self.client.clone()), ListParams::default().fields(&running));
        let pods =
            call(|| format!("list the pods of node {node}"), pods.list_metadata(&params)).await?;
        // With no kubelet to confirm it, a dead node's pods stay terminating for ever.
        let conditions = object.and_then(|node| node.status?.conditions).unwrap_or_default();
        let ready = conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True");
        let mut pods = pods.iter().filter(|pod| ready || pod.metadata.deletion_timestamp.is_none());
        // DaemonSet pods and static pods, which their Node owns, come and go with the node.
        let workload = pods.find(|pod| {
            !pod.annotations().contains_key("kubernetes.io/config.mirror")
                && !pod
                    .owner_references()
                    .iter()
                    .any(|owner| ["DaemonSet", "Node"].contains(&&*owner.kind))
        });
        Ok(workload.map(|pod| {
            format!("it runs pod {}/{}", pod.namespace().unwrap_or_default(), pod.name_any())
        }))
    }

    async fn set_taint(
        &self,
        permit: &Permit,
        node: &str,
        removal: Option<Removal>,
    ) -> Result<(), ApiError> {
        match changes::node(&self.client, node).await? {
            Some(node) => set_taint(permit, &self.client, node, removal).await.map(drop),
            None if removal == Some(Removal::Exclusive) => {
                let message = format!("node {node} is gone, so its instance may be on its way out");
                Err(ApiError::new(ErrorKind::Conflict, message))
            }
            None => Ok(()),
        }
    }

    async fn retiring(&self, node: &str) -> Result<Option<Retiring>, ApiError> {
        Ok(changes::node(&self.client, node).await?.and_then(|node| {
            let cause = taint_of(&node, RETIRING_TAINT)?.parse().ok()?;
            let time = |key| node.annotations().get(key)?.parse().ok();
            let since = time(RETIRING_SINCE).unwrap_or_default();
            Some(Retiring { cause, since, deadline: time(DEADLINE) })
        }))
    }

    async fn set_retiring(
        &self,
        permit: &Permit,
        node: &str,
        retiring: Option<Retiring>,
    ) -> Result<bool, ApiError> {
        self.watches.set_retiring(permit, node, retiring).await
    }

    async fn mark_sessions(
        &self,
        permit: &Permit,
        node: &str,
        retiring: Retiring,
    ) -> Result<u32, ApiError> {
        self.watches.mark_sessions(permit, node, retiring).await
    }

    async fn move_idle(
        &self,
        permit: &Permit,
        node: &str,
        fleet: &FleetRef,
        keep: u32,
    ) -> Result<u32, ApiError> {
        self.watches.move_idle(permit, node, fleet, keep).await
    }

    async fn evict_idle(&self, permit: &Permit, node: &str, urgent: bool) -> Result<u32, ApiError> {
        self.watches.evict_idle(permit, node, urgent).await
    }
}

fn is_exclusive(node: &Node) -> bool {
    taint_of(node, REMOVAL_TAINT) == Some(Removal::Exclusive.as_str())
}

/// Whether it has `scale-down-disabled`, and not from fleetnode.
fn is_kept(node: &Node) -> bool {
    node.annotations().get(SCALE_DOWN_DISABLED).is_some_and(|it| it == "true")
        && !is_exclusive(node)
}

/// Whether the node had to be changed.
async fn set_taint(
    permit: &Permit,
    client: &kube::Client,
    node: Node,
    removal: Option<Removal>,
) -> Result<bool, ApiError> {
    let exclusive = removal == Some(Removal::Exclusive);
    if exclusive && (taint_of(&node, DELETION_TAINT).is_some() || is_kept(&node)) {
        let message = format!("node {} is cluster-autoscaler's to remove or keep", node.name_any());
        return Err(ApiError::new(ErrorKind::Conflict, message));
    }
    let note = (SCALE_DOWN_DISABLED, exclusive.then(|| "true".to_owned()));
    let notes = Vec::from_iter((exclusive || is_exclusive(&node)).then_some(note));
    changes::taint(permit, client, node, (REMOVAL_TAINT, removal.map(Removal::as_str)), &notes)
        .await
}

/// Lifts fleetnode's taints and marks from the nodes with these provider IDs. Gives the key of each
/// taint that it lifted, with its node.
pub(crate) async fn lift_taints(
    permit: &Permit,
    client: &kube::Client,
    provider_ids: &BTreeSet<Arc<str>>,
) -> Result<Vec<(&'static str, String)>, ApiError> {
    let (nodes, mut params) = (Api::<Node>::all(client.clone()), ListParams::default().limit(100));
    let mut lifted = Vec::new();
    loop {
        let page = call(|| "list the nodes".to_owned(), nodes.list(&params)).await?;
        for node in page.items {
            let id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref());
            let (name, ours) = (node.name_any(), id.is_some_and(|id| provider_ids.contains(id)));
            let retiring = taint_of(&node, RETIRING_TAINT).is_some();
            if ours && set_taint(permit, client, node, None).await? {
                lifted.push((REMOVAL_TAINT, name.clone()));
            }
            if ours && retiring && lift_retiring(permit, client, &name).await? {
                lifted.push((RETIRING_TAINT, name));
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(lifted);
        }
    }
}

#[async_trait]
impl RecordStore for Store {
    async fn load(&self) -> Result<Option<Vec<u8>>, ApiError> {
        Store::load(self, TOPIC).await
    }

    async fn save(&self, permit: &Permit, document: Vec<u8>) -> Result<(), ApiError> {
        Store::save(self, permit, TOPIC, document).await
    }

    async fn installation(&self) -> Result<u32, ApiError> {
        Store::installation(self).await
    }
}
