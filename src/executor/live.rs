//! The executor's access to a real cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use fleetnode_core::cluster::{Cluster, REMOVAL_TAINT};
use fleetnode_core::demand::FleetRef;
use fleetnode_core::gate::Permit;
use fleetnode_core::retiring::{Cause, RETIRING_TAINT, Retiring};
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::ResourceExt;
use kube::api::{Api, ListParams, Patch, PatchParams};
use serde_json::json;

use super::backends::{NodeAccess, RecordStore};
use crate::fleets::{Watches, lift_retiring};
use crate::kubernetes::api::{ApiError, ErrorKind, call, write};
use crate::kubernetes::store::Store;

const TOPIC: &str = "groups";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

pub(crate) struct LiveNodes {
    pub(crate) client: kube::Client,
    pub(crate) watches: Watches,
}

impl LiveNodes {
    async fn node(&self, name: &str) -> Result<Option<Node>, ApiError> {
        call(|| format!("read node {name}"), Api::all(self.client.clone()).get_opt(name)).await
    }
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
                let id = self.node(&name).await?.and_then(|node| node.spec?.provider_id);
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
        let disabled =
            |node: &Node| node.annotations().get(SCALE_DOWN_DISABLED).is_some_and(|v| v == "true");
        let object = self.node(node).await?;
        if object.as_ref().is_some_and(disabled) {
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

    async fn set_taint(&self, permit: &Permit, node: &str, tainted: bool) -> Result<(), ApiError> {
        match self.node(node).await? {
            Some(node) => set_taint(permit, &self.client, node, tainted).await.map(drop),
            None => Ok(()),
        }
    }

    async fn retiring(&self, node: &str) -> Result<Option<Cause>, ApiError> {
        let taints = self.node(node).await?.and_then(|node| node.spec?.taints).unwrap_or_default();
        let taint = taints.into_iter().find(|taint| taint.key == RETIRING_TAINT);
        Ok(taint.and_then(|taint| taint.value?.parse().ok()))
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
        cause: Cause,
    ) -> Result<u32, ApiError> {
        self.watches.mark_sessions(permit, node, cause).await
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

    async fn evict_idle(&self, permit: &Permit, node: &str) -> Result<u32, ApiError> {
        self.watches.evict_idle(permit, node).await
    }
}

/// Whether the node had to be changed.
async fn set_taint(
    permit: &Permit,
    client: &kube::Client,
    node: Node,
    tainted: bool,
) -> Result<bool, ApiError> {
    let name = node.name_any();
    let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
    if taints.iter().any(|taint| taint.key == REMOVAL_TAINT) == tainted {
        return Ok(false);
    }
    taints.retain(|taint| taint.key != REMOVAL_TAINT);
    if tainted {
        let (key, effect) = (REMOVAL_TAINT.to_owned(), "NoSchedule".to_owned());
        taints.push(Taint { key, effect, ..Default::default() });
    }
    // The list is written whole, so the version keeps another writer's taint from being lost.
    let patch = Patch::Merge(json!({
        "metadata": {"resourceVersion": node.metadata.resource_version},
        "spec": {"taints": taints},
    }));
    let (nodes, params) = (Api::<Node>::all(client.clone()), PatchParams::default());
    let doing = || format!("change the taints of node {name}");
    write(permit, doing, nodes.patch(&name, &params, &patch)).await?;
    Ok(true)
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
            let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
            let retiring = taints.any(|taint| taint.key == RETIRING_TAINT);
            if ours && set_taint(permit, client, node, false).await? {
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
