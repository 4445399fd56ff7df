//! The calls that cluster-autoscaler makes.

use tonic::Status;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

use super::Identity;

#[allow(unreachable_pub, clippy::all, reason = "generated")]
pub(crate) mod proto {
    tonic::include_proto!("clusterautoscaler.cloudprovider.v1.externalgrpc");
}

use proto::cloud_provider_client::CloudProviderClient;

/// One connection, made on first use. Methods that read panic on an error.
#[derive(Clone)]
pub(crate) struct Grpc(pub(crate) Channel);

impl Grpc {
    pub(crate) fn plain(address: &str) -> Self {
        Self(Endpoint::from_shared(format!("http://{address}")).unwrap().connect_lazy())
    }

    /// A client that trusts this authority's PEM.
    pub(crate) fn tls(address: &str, authority: &str, identity: Option<&Identity>) -> Self {
        let mut tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority));
        if let Some(Identity { cert, key }) = identity {
            tls = tls.identity(tonic::transport::Identity::from_pem(cert, key));
        }
        let endpoint = Endpoint::from_shared(format!("https://{address}")).unwrap();
        Self(endpoint.tls_config(tls).unwrap().connect_lazy())
    }

    /// The generated client, for any call.
    pub(crate) fn client(&self) -> CloudProviderClient<Channel> {
        CloudProviderClient::new(self.0.clone())
    }

    pub(crate) async fn try_groups(&self) -> Result<Vec<proto::NodeGroup>, Status> {
        Ok(self.client().node_groups(proto::NodeGroupsRequest {}).await?.into_inner().node_groups)
    }

    /// A group's `minSize`.
    pub(crate) async fn min_size(&self, group: &str) -> i32 {
        let groups = self.try_groups().await.unwrap();
        groups.iter().find(|each| each.id == group).expect("the group").min_size
    }

    pub(crate) async fn group_for(&self, provider_id: &str) -> Option<proto::NodeGroup> {
        let request = proto::NodeGroupForNodeRequest { node: Some(node(provider_id)) };
        let reply = self.client().node_group_for_node(request).await.unwrap();
        reply.into_inner().node_group.filter(|group| !group.id.is_empty())
    }

    pub(crate) async fn target_size(&self, group: &str) -> i32 {
        let request = proto::NodeGroupTargetSizeRequest { id: group.to_owned() };
        self.client().node_group_target_size(request).await.unwrap().into_inner().target_size
    }

    pub(crate) async fn instances(&self, group: &str) -> Vec<proto::Instance> {
        let request = proto::NodeGroupNodesRequest { id: group.to_owned() };
        self.client().node_group_nodes(request).await.unwrap().into_inner().instances
    }

    pub(crate) async fn increase(&self, group: &str, delta: i32) -> Result<(), Status> {
        let request = proto::NodeGroupIncreaseSizeRequest { id: group.to_owned(), delta };
        self.client().node_group_increase_size(request).await.map(drop)
    }

    pub(crate) async fn decrease(&self, group: &str, delta: i32) -> Result<(), Status> {
        let request = proto::NodeGroupDecreaseTargetSizeRequest { id: group.to_owned(), delta };
        self.client().node_group_decrease_target_size(request).await.map(drop)
    }

    pub(crate) async fn delete(
        &self,
        group: &str,
        provider_ids: &[impl AsRef<str>],
    ) -> Result<(), Status> {
        let nodes = provider_ids.iter().map(|id| node(id.as_ref())).collect();
        let request = proto::NodeGroupDeleteNodesRequest { id: group.to_owned(), nodes };
        self.client().node_group_delete_nodes(request).await.map(drop)
    }
}

/// A node named as [`objects::node`](super::objects::node) names it.
pub(crate) fn node(provider_id: &str) -> proto::ExternalGrpcNode {
    proto::ExternalGrpcNode {
        provider_id: provider_id.to_owned(),
        name: provider_id.rsplit('/').next().unwrap_or_default().to_owned(),
    }
}
