//! What the service offers to cluster-autoscaler and to operators.

mod bytes;
mod capacity;
mod failover;
mod kubelet;
mod private;
mod released;
mod removal;
mod rig_checks;
mod seeing;
mod starting;
mod templates;
mod tls;
mod why;
mod wire;

use std::fmt::Debug;

use tonic::{Code, Status};

use crate::rig::aws::{Aws, DISCOVER, GroupSpec};
use crate::rig::{Crds, Fleetnode, Kube, Service, eventually_eq, fleetnode};

/// A cluster and an account.
struct World {
    kube: Kube,
    aws: Aws,
}

impl World {
    async fn start(crds: &[Crds], groups: impl IntoIterator<Item = GroupSpec>) -> Self {
        let (kube, aws) = tokio::join!(Kube::start(crds), Aws::start());
        for group in groups {
            aws.create_group(group).await;
        }
        Self { kube, aws }
    }

    /// `run`, with short waits and no forecast.
    fn run(&self, flags: &str) -> Fleetnode {
        let line = format!("run {DISCOVER} --hold=2s --forecast=off --refresh-interval=2s {flags}");
        fleetnode(&line).envs(self.aws.env()).kube(&self.kube)
    }

    async fn instances(&self, group: &str) -> Vec<String> {
        self.aws.group(group).await.provider_ids()
    }

    /// Makes a Ready node of each of the group's instances, and waits until the plan has them.
    async fn join(&self, service: &Service, group: &str) -> Vec<String> {
        let instances = self.instances(group).await;
        self.kube.join(&instances).await;
        let ready = async || service.group(group).await["ready"].clone();
        eventually_eq("ready nodes", instances.len(), ready).await;
        instances
    }

    async fn grows_to(&self, group: &str, size: u32) {
        eventually_eq("desired capacity", size, async || self.aws.desired(group).await).await;
    }

    fn terminations(&self) -> usize {
        self.aws.calls_to("TerminateInstanceInAutoScalingGroup").len()
    }
}

/// The name of an instance's node, which is also its ID.
fn node_of(provider_id: &str) -> &str {
    provider_id.rsplit('/').next().unwrap()
}

#[track_caller]
fn assert_refused(result: Result<impl Debug, Status>, code: Code, words: &str) {
    let status = result.unwrap_err();
    assert!(status.code() == code && status.message().contains(words), "{status:?}");
}
