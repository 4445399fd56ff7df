//! What an operator on call can learn: `why`, `/nodes`, the page, Events and totals.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{World, kubelet};
use crate::rig::aws::GroupSpec;
use crate::rig::objects::{self, with};
use crate::rig::{Crds, Service, eventually, fleetnode, look};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

const FINDINGS: &str = "{
    heading: page.querySelector('h1').textContent,
    tiles: all('.nodes a').map(it => [it.className, it.style.getPropertyValue('--s'), box(it).height > 20]),
    total: page.querySelector('.group tr:last-child td').textContent,
    chart: box(page.querySelector('path.bought')).height > 50,
    changes: all('#changes tr').some(it => it.textContent.includes('raised games from 3 to 4')),
    markupIsText: page.querySelector('ul.warning').textContent.includes('onerror=alert(1)>'),
    outsiders: all('script, img, link, [src]').length,
    scrollsSideways: page.documentElement.scrollWidth > 1200,
}";

/// Three nodes with a session each, a Job's pod on the last, and a fourth node booting.
async fn three_sessions() -> (World, Service, Vec<String>) {
    let group = GroupSpec::new("games").desired(3).tag("fleetnode.dev/price", "0.3");
    let world = World::start(&[Crds::Agones], [group]).await;
    let nodes = world.kube.join(&world.instances("games").await).await;
    world.kube.apply(&objects::fleet("arena", 10, "1100m")).await;
    for (at, node) in nodes.iter().enumerate() {
        world.kube.start_game_server("arena", &format!("s{at}"), Some(node), "Allocated").await;
    }
    world.kube.start_game_server("arena", "late", None, "Starting").await;
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "build", "uid": "1", "controller": true}]);
    let job = objects::running_pod("build-a", "1100m", &nodes[2]);
    world.kube.apply(&with(job, json!({"metadata": {"ownerReferences": owner}}))).await;
    let nowhere = json!({"metadata": {"annotations": {"fleetnode.dev/groups": MARKUP}}});
    world.kube.apply(&with(objects::fleet("lost", 2, "1"), nowhere)).await;
    let service = world.run("").serve().await;
    let booting = async || service.get("/nodes").await.1.contains("booting").then_some(());
    eventually("the fourth instance", booting).await;
    (world, service, nodes)
}

#[tokio::test]
async fn a_size_a_node_and_a_wait_are_each_explained_by_one_command() {
    let (world, service, nodes) = three_sessions().await;
    let why = |line: &str| fleetnode(&format!("why {line} --server {}", service.http_address));
    for (subject, words) in [
        ("games", ["3 nodes must stay: 3 for 4 sessions", "Job default/build", "4.00   in all"]),
        (
            &nodes[2],
            [
                "kept by 1 session of default/arena",
                "pod default/build-a, a Job's pod",
                "--retire surplus",
            ],
        ),
        ("default/arena", ["7 cannot start yet", "1 node booting", "about 2m after"]),
        (
            "default/late",
            ["Pod default/late has no node", "Fleet default/arena wants 10", "booting"],
        ),
        ("default/lost", ["2 cannot start yet", "No node is bought for 2", "is not registered"]),
    ] {
        let answer = why(subject).output().await;
        words.iter().for_each(|words| {
            assert!(answer.success().contains(words), "no {words:?} in {}", answer.stdout)
        });
    }
    why("arena").output().await.assert_failure(2, "try default/arena");
    let rows = why("games -o json").output().await.json()["breakdown"].take();
    let sum = |field: &str| {
        rows.as_array().unwrap().iter().map(|it| it[field].as_f64().unwrap()).sum::<f64>()
    };
    assert!((sum("nodes") - 4.0).abs() < 1e-9 && (sum("hourlyCost") - 1.2).abs() < 1e-9, "{rows}");

    let listed: Vec<Value> = serde_json::from_str(&service.get("/nodes").await.1).unwrap();
    let last = listed.iter().find(|node| node["name"] == nodes[2]).unwrap();
    let fields = ["group", "state", "sessions", "idle", "keptBy"].map(|field| last[field].clone());
    let kept_by = ["1 session of default/arena", "1 session of Job default/build"];
    assert_eq!((listed.len(), json!(fields)), (4, json!(["games", "ready", 2, 0, kept_by])));

    service.logged("no node is bought for 2 of default/lost").await;
    let event = eventually("an Event", async || {
        world.kube.list("Event").await.into_iter().find(|it| it["reason"] == "ReplicasUnplaced")
    });
    assert_eq!(event.await["involvedObject"]["name"], "lost");
    for total in ["node_seconds", "node_cost"] {
        let series = format!(
            r#"fleetnode_{total}_total{{group="games",purpose="sessions",fleet="default/arena"}}"#
        );
        eventually(&series, async || service.metric(&series).await.filter(|it| *it > 0.0)).await;
    }

    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("page.html"), service.get("/").await.1).unwrap();
    let tiles = [("ready", "67%"), ("ready", "33%"), ("ready", "33%"), ("booting", "0%")];
    let seen = json!({
        "heading": "4 sessions on 4 nodes in 1 group",
        "tiles": tiles.map(|(state, sessions)| json!([state, sessions, true])),
        "total": "4.00",
        "chart": true,
        "changes": true,
        "markupIsText": true,
        "outsiders": 0,
        "scrollsSideways": false,
    });
    assert_eq!(look(folder.path(), FINDINGS).await, seen);
}

#[tokio::test]
async fn with_no_address_the_leader_is_asked_through_the_api_server() {
    let world = World::start(&[], [GroupSpec::new("games")]).await;
    let why = || fleetnode("why games").env("KUBECONFIG", world.kube.admin_kubeconfig()).output();
    why().await.assert_failure(1, "no running pod has the label");

    let service = world.run("").env("HOSTNAME", "b-leader").serve().await;
    let port: u16 = service.http_address.rsplit(':').next().unwrap().parse().unwrap();
    let status = json!({"status": {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet::forward("b-leader", port).await}},
    }});
    world.kube.apply(&with(objects::node("other:///host"), status)).await;
    for name in ["a-standby", "b-leader", "c-standby"] {
        let mut pod = objects::running_pod(name, "1", "host");
        pod["metadata"]["labels"] = json!({"app.kubernetes.io/name": "fleetnode"});
        pod["spec"]["containers"][0]["ports"] = json!([{"name": "http", "containerPort": port}]);
        world.kube.apply(&pod).await;
    }
    assert!(why().await.success().starts_with("Group games has 0 nodes"));
}

#[tokio::test]
async fn the_readmes_what_if_needs_no_account() {
    let readme = std::fs::read_to_string(crate::rig::root().join("README.md")).unwrap();
    let line = readme.lines().find_map(|line| {
        line.strip_prefix("fleetnode ").filter(|it| it.contains("--assume-group"))
    });
    let answer = fleetnode(line.unwrap()).output().await;
    let total = answer.success().lines().find(|line| line.contains("in all")).unwrap();
    assert!(readme.contains(total.trim()), "{}", answer.stdout);
    fleetnode("plan --assume-group a:cpu=1,memory=1Gi")
        .output()
        .await
        .assert_failure(2, "--filename");
}
