//! The fifteen calls. They only translate: the executor decides what is safe.

use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fleetnode_core::cloud::{Group, GroupName};
use parking_lot::Mutex;
use tonic::{Request, Response, Status};

use super::proto::cloud_provider_server::CloudProvider;
use super::proto::*;
use super::{instances, options, pricing, template};
use crate::executor::{self, Refusal};
use crate::serve::shorten;
use crate::service::Engine;

const GPU_LABEL: &str = "k8s.amazonaws.com/accelerator";
/// The values of that label which cluster-autoscaler's own AWS provider knows.
const GPU_TYPES: [&str; 8] = [
    "nvidia-tesla-k80",
    "nvidia-tesla-p100",
    "nvidia-tesla-v100",
    "nvidia-tesla-t4",
    "nvidia-tesla-a100",
    "nvidia-a10g",
    "nvidia-l4",
    "nvidia-l40s",
];
/// AWS's limit on a group's name.
const NAME_BYTES: usize = 255;

/// How long a lookup of an unknown instance waits for AWS.
const LOOKUP: Duration = Duration::from_secs(1);
/// How long lookups then wait for nothing, so that a hung AWS does not cost a second a node.
const HURRY: Duration = Duration::from_secs(10);

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct Provider {
    engine: Engine,
    slow_lookup_at: Mutex<Option<Instant>>,
}

impl Provider {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, slow_lookup_at: Mutex::default() }
    }

    fn group(&self, id: &str) -> Result<Arc<Group>, Refusal> {
        let unknown = || Refusal::UnknownGroup(shorten(id, NAME_BYTES).as_str().into());
        self.engine.group(&id.into()).ok_or_else(unknown)
    }

    /// An error would stop the client's loop, so a lookup that fails or is slow finds no group.
    async fn owner(&self, provider_id: &str) -> Option<GroupName> {
        if let Some(name) = instances::placeholder_group(provider_id) {
            return Some(name.into());
        }
        let hurried = self.slow_lookup_at.lock().is_some_and(|at| at.elapsed() < HURRY);
        let patience = if hurried { Duration::ZERO } else { LOOKUP };
        let found =
            tokio::time::timeout(patience, self.engine.cloud().group_for(provider_id)).await;
        if found.is_err() && !hurried {
            *self.slow_lookup_at.lock() = Some(Instant::now());
        }
        found.ok()?.ok()?
    }

    async fn change<T: Default>(&self, group: &Group, request: executor::Request) -> Reply<T> {
        self.engine.request(group.name.clone(), request).await?;
        reply(T::default())
    }
}

fn describe(group: &Group, min_size: u32) -> NodeGroup {
    let (name, max) = (group.name.as_str(), group.max());
    let mut debug = String::with_capacity(name.len() + 40);
    let _ = write!(debug, "{name} (floor {min_size}, max {max})");
    NodeGroup { id: name.to_owned(), min_size: size(min_size), max_size: size(max), debug }
}

fn size(count: u32) -> i32 {
    i32::try_from(count).unwrap_or(i32::MAX)
}

fn reply<T>(message: T) -> Reply<T> {
    Ok(Response::new(message))
}

#[tonic::async_trait]
impl CloudProvider for Provider {
    async fn node_groups(&self, _: Request<NodeGroupsRequest>) -> Reply<NodeGroupsResponse> {
        let node_groups =
            self.engine.groups().iter().map(|(group, min)| describe(group, *min)).collect();
        reply(NodeGroupsResponse { node_groups })
    }

    async fn node_group_for_node(
        &self,
        request: Request<NodeGroupForNodeRequest>,
    ) -> Reply<NodeGroupForNodeResponse> {
        let node = request.into_inner().node;
        let node = node.ok_or_else(|| Status::invalid_argument("the request has no node"))?;
        let group = self.owner(&node.provider_id).await.and_then(|name| self.engine.group(&name));
        let group = group.filter(|group| !instances::is_set_aside(group, &node.provider_id));
        let node_group = Some(
            group.map(|group| describe(&group, self.engine.min_size(&group))).unwrap_or_default(),
        );
        reply(NodeGroupForNodeResponse { node_group })
    }

    async fn pricing_node_price(
        &self,
        request: Request<PricingNodePriceRequest>,
    ) -> Reply<PricingNodePriceResponse> {
        let price = pricing::of_node(&self.engine.cloud().groups(), request.get_ref());
        reply(PricingNodePriceResponse { price })
    }

    async fn pricing_pod_price(
        &self,
        request: Request<PricingPodPriceRequest>,
    ) -> Reply<PricingPodPriceResponse> {
        reply(PricingPodPriceResponse { price: pricing::of_pod(request.get_ref()) })
    }

    async fn gpu_label(&self, _: Request<GpuLabelRequest>) -> Reply<GpuLabelResponse> {
        reply(GpuLabelResponse { label: GPU_LABEL.to_owned() })
    }

    async fn get_available_gpu_types(
        &self,
        _: Request<GetAvailableGpuTypesRequest>,
    ) -> Reply<GetAvailableGpuTypesResponse> {
        let groups = self.engine.groups();
        let in_use = groups
            .iter()
            .filter_map(|(group, _)| self.engine.model(group).ok()?.labels.get(GPU_LABEL).cloned());
        let names = GPU_TYPES.into_iter().map(str::to_owned).chain(in_use);
        let gpu_types = names.map(|name| (name, Default::default())).collect();
        reply(GetAvailableGpuTypesResponse { gpu_types })
    }

    async fn cleanup(&self, _: Request<CleanupRequest>) -> Reply<CleanupResponse> {
        reply(CleanupResponse {})
    }

    async fn refresh(&self, _: Request<RefreshRequest>) -> Reply<RefreshResponse> {
        reply(RefreshResponse {})
    }

    async fn node_group_target_size(
        &self,
        request: Request<NodeGroupTargetSizeRequest>,
    ) -> Reply<NodeGroupTargetSizeResponse> {
        let target_size = size(self.group(&request.get_ref().id)?.desired);
        reply(NodeGroupTargetSizeResponse { target_size })
    }

    async fn node_group_increase_size(
        &self,
        request: Request<NodeGroupIncreaseSizeRequest>,
    ) -> Reply<NodeGroupIncreaseSizeResponse> {
        let NodeGroupIncreaseSizeRequest { id, delta } = request.into_inner();
        let group = self.group(&id)?;
        if delta <= 0 {
            return Err(Status::invalid_argument(format!(
                "an increase must be positive, not {delta}"
            )));
        }
        self.change(&group, executor::Request::Increase(delta.unsigned_abs())).await
    }

    async fn node_group_delete_nodes(
        &self,
        request: Request<NodeGroupDeleteNodesRequest>,
    ) -> Reply<NodeGroupDeleteNodesResponse> {
        let NodeGroupDeleteNodesRequest { id, nodes } = request.into_inner();
        let group = self.group(&id)?;
        self.change(&group, instances::deletion(&group, &nodes)?).await
    }

    async fn node_group_decrease_target_size(
        &self,
        request: Request<NodeGroupDecreaseTargetSizeRequest>,
    ) -> Reply<NodeGroupDecreaseTargetSizeResponse> {
        let NodeGroupDecreaseTargetSizeRequest { id, delta } = request.into_inner();
        let group = self.group(&id)?;
        if delta >= 0 {
            return Err(Status::invalid_argument(format!(
                "a decrease must be negative, not {delta}"
            )));
        }
        self.change(&group, executor::Request::Decrease(delta.unsigned_abs())).await
    }

    async fn node_group_nodes(
        &self,
        request: Request<NodeGroupNodesRequest>,
    ) -> Reply<NodeGroupNodesResponse> {
        let group = self.group(&request.get_ref().id)?;
        reply(NodeGroupNodesResponse { instances: instances::list(&group) })
    }

    async fn node_group_template_node_info(
        &self,
        request: Request<NodeGroupTemplateNodeInfoRequest>,
    ) -> Reply<NodeGroupTemplateNodeInfoResponse> {
        let group = self.group(&request.get_ref().id)?;
        reply(template::reply(&group.name, self.engine.model(&group)))
    }

    async fn node_group_get_options(
        &self,
        request: Request<NodeGroupAutoscalingOptionsRequest>,
    ) -> Reply<NodeGroupAutoscalingOptionsResponse> {
        let NodeGroupAutoscalingOptionsRequest { id, defaults } = request.into_inner();
        let options = options::merge(&self.group(&id)?.options, defaults)?;
        reply(NodeGroupAutoscalingOptionsResponse { node_group_autoscaling_options: Some(options) })
    }
}
