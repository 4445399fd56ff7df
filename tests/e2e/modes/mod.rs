//! `run` in each mode, `release` and `demo`.

mod alongside;
mod commands;
mod limits;
mod plugin;
mod standalone;
mod stored;

use std::time::Duration;

use crate::rig::aws::{DISCOVER, GroupSpec};
use crate::rig::{Aws, Crds, Fleetnode, Kube, Service, eventually_eq, fleetnode, objects};

/// Long enough for several plans and refreshes.
const A_WHILE: Duration = Duration::from_secs(3);

/// A cluster with the Fleet `arena` of 1100m servers at zero, and a group `games` of 4-CPU nodes.
struct Stage {
    kube: Kube,
    aws: Aws,
}

impl Stage {
    async fn new(games: GroupSpec) -> Self {
        let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones]), Aws::start());
        aws.create_group(games).await;
        kube.apply(&objects::fleet("arena", 0, "1100m")).await;
        Self { kube, aws }
    }

    fn command(&self, line: &str) -> Fleetnode {
        fleetnode(line).arg(DISCOVER).envs(self.aws.env()).kube(&self.kube)
    }

    async fn run(&self, flags: &str) -> Service {
        self.command(&format!("run --forecast off --refresh-interval 1s {flags}")).serve().await
    }

    async fn scale(&self, replicas: u32) {
        self.kube.scale("Fleet", "arena", replicas).await;
    }

    async fn reaches(&self, desired: u32) {
        eventually_eq("desired capacity", desired, async || self.aws.desired("games").await).await;
    }

    /// Makes every instance a node, and gives their names, which are the instances' IDs.
    async fn join(&self) -> Vec<String> {
        self.kube.join(&self.aws.group("games").await.provider_ids()).await
    }

    async fn protects(&self, nodes: &[&String]) {
        let mut want = nodes.iter().map(|&node| node.clone()).collect::<Vec<_>>();
        want.sort();
        eventually_eq("the protected instances", want, async || {
            let instances = self.aws.group("games").await.instances.into_iter();
            let mut ids: Vec<_> = instances.filter(|it| it.protected).map(|it| it.id).collect();
            ids.sort();
            ids
        })
        .await;
    }
}
