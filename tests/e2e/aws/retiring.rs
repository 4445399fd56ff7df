//! `run` replaces outdated and interrupted nodes, with no more rights than are shipped for that.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::iam::{actions, called};
use crate::rig::aws::{DISCOVER, GroupSpec, spot_warning};
use crate::rig::objects::fleet;
use crate::rig::{Aws, Crds, Kube, Service, eventually, eventually_eq, fleetnode, stays};

/// A group of one node, which holds the session `last`.
struct Stage {
    kube: Kube,
    aws: Aws,
    old: String,
}

impl Stage {
    async fn new() -> Self {
        let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones]), Aws::start());
        let games = aws.create_group(GroupSpec::new("games").bounds(1, 5).desired(1)).await;
        let old = kube.join(&games.provider_ids()).await.remove(0);
        kube.apply(&fleet("arena", 2, "400m")).await;
        kube.start_game_server("arena", "last", Some(&old), "Allocated").await;
        kube.start_game_server("arena", "idle", Some(&old), "Ready").await;
        Self { kube, aws, old }
    }

    /// IAM allows only the mode's policy and this one.
    async fn run(&self, cause: &str, policy: &str, flags: &str) -> Service {
        self.aws.allow_only(["standalone", policy].into_iter().flat_map(actions).collect());
        let values = json!({"mode": "standalone", "retire": [cause]});
        let config = self.kube.kubeconfig_for(&self.kube.chart_account(values).await);
        let line = format!(
            "run --mode standalone --retire {cause} --hold 1s --forecast off --refresh-interval 1s {flags}"
        );
        fleetnode(&line).arg(DISCOVER).envs(self.aws.env()).env("KUBECONFIG", config).serve().await
    }

    async fn taint(&self) -> Value {
        self.kube.get("Node", &self.old).await["spec"]["taints"][0]["value"].clone()
    }

    async fn grows_to(&self, size: u32) {
        eventually_eq("desired capacity", size, async || self.aws.desired("games").await).await;
    }

    fn assert_called_just(&self, policy: &str) {
        assert_eq!(&called(&self.aws) - &actions("standalone"), actions(policy));
    }
}

#[tokio::test]
async fn a_new_template_version_replaces_the_node_once_an_instance_refresh_has_ended() {
    let stage = Stage::new().await;
    let Stage { kube, aws, old } = &stage;
    let _service = stage.run("outdated", "outdated", "").await;
    aws.set_refresh("games", "InProgress");
    aws.add_template_version("games").await;
    eventually("the question", async || aws.calls_to("DescribeInstanceRefreshes").pop()).await;
    let roll = async || (aws.desired("games").await, stage.taint().await);
    stays("the size and the taint", (1, Value::Null), Duration::from_secs(4), roll).await;

    aws.set_refresh("games", "Cancelled");
    stage.grows_to(2).await;
    let mut new = aws.group("games").await.provider_ids();
    new.retain(|id| !id.ends_with(old));
    let node = kube.join(&new).await.remove(0);
    eventually_eq("the taint", "outdated", async || stage.taint().await).await;
    eventually_eq("the servers", 1, async || kube.list("GameServer").await.len()).await;
    kube.delete("Pod", "idle").await;
    kube.start_game_server("arena", "moved", Some(&node), "Ready").await;
    assert_eq!(aws.group("games").await.instances.len(), 2, "the session still runs");

    kube.end_game_server("last").await;
    eventually_eq("the instances", new, async || aws.group("games").await.provider_ids()).await;
    stage.assert_called_just("outdated");
}

#[tokio::test]
async fn a_warning_on_the_queue_closes_the_node_tells_its_session_and_buys_a_replacement() {
    let stage = Stage::new().await;
    let Stage { kube, aws, old } = &stage;
    let queue = aws.create_queue("notices").await;
    let _service = stage.run("interrupted", "queue", "--interruption-queue notices").await;
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let warnings = ["i-0123456789abcdef0", old, old].map(|id| spot_warning(id, now));
    aws.send(&queue, &warnings).await;

    eventually_eq("the taint", "interrupted", async || stage.taint().await).await;
    let deadline = async || {
        kube.get("GameServer", "last").await["metadata"]["annotations"]["fleetnode.dev/deadline"]
            .clone()
    };
    eventually_eq("the deadline", (now + SignedDuration::from_mins(2)).to_string(), deadline).await;
    stage.grows_to(2).await;
    eventually_eq("the messages", 0, async || aws.queued(&queue).await).await;
    assert_eq!(kube.get("GameServer", "last").await["status"]["state"], "Allocated");
    assert_eq!(aws.group("games").await.instances.len(), 2);
    stage.assert_called_just("queue");
}
