//! The `plan` command, from files and from a cluster.

use super::*;

const EXAMPLE: &str = "examples/plan/weekend.yaml";
const MANIFESTS: &str = include_str!("../../../examples/plan/weekend.yaml");
const TOURNAMENT: &str = "2031-03-08T17:00:00Z";

#[tokio::test]
async fn the_example_gives_what_the_manual_shows() {
    let aws = games().await;
    let table = command(&aws, &format!("plan -f {EXAMPLE} --at {TOURNAMENT}")).output().await;
    assert!(include_str!("../../../docs/fleets.md").contains(table.success()), "{}", table.stdout);

    // Instances whose nodes are not in the files are room, and nothing to replace.
    launch(&aws, 3).await;
    // The limit on growth holds the tournament's first raise.
    for (at, floor, target) in [
        (TOURNAMENT, 134, 100),
        ("2031-03-08T17:50:00+01:00", 7, 7),
        ("2031-03-10T09:00:00Z", 8, 8),
    ] {
        let plan = command(&aws, "plan -f - -o json")
            .args(["--at", at])
            .stdin(MANIFESTS)
            .output()
            .await
            .json();
        let games = &plan["groups"][0];
        assert_eq!(
            [&games["desired"], &games["floor"], &games["target"]],
            [3, floor, target],
            "{at}"
        );
    }
}

#[tokio::test]
async fn a_cluster_gives_the_same_answer_as_its_manifests_and_its_export() {
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones, Crds::Keda]), games());
    kube.apply_yaml(MANIFESTS).await;
    let mut items = Vec::new();
    for kind in ["Fleet", "FleetAutoscaler", "Deployment", "ScaledObject"] {
        items.push(kube.must("GET", &kube.path(kind, ""), &Value::Null).await);
    }
    let export = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();

    let plan = |more: &str| command(&aws, &format!("plan -o json --at {TOURNAMENT} {more}"));
    let live = plan("").kube(&kube).output().await.json();
    assert_eq!(live["groups"][0]["floor"], 134);
    assert_eq!(plan("-f examples/plan").output().await.json(), live);
    assert_eq!(plan("-f -").stdin(export).output().await.json(), live);
}

#[tokio::test]
async fn bad_input_is_refused_before_anything_is_called() {
    let plan = |more: &str| fleetnode(&format!("plan --nodes 0:9:games {more}"));
    let bad = MANIFESTS.replace("1Gi", "1GB");
    plan("-f -")
        .stdin(bad)
        .output()
        .await
        .assert_failure(2, "standard input: Fleet default/arena: spec.");
    plan("-f missing.yaml").output().await.assert_failure(2, "cannot read missing.yaml");
    plan("-f src").output().await.assert_failure(2, "no .yaml, .yml or .json file");
    plan("--at tomorrow").output().await.assert_failure(2, "like 2031-03-08T17:00:00Z");
    plan("--kubeconfig missing").output().await.assert_failure(2, "cannot use the kubeconfig");
    plan("").output().await.assert_failure(1, "no cluster is configured");

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 32).unwrap();
    plan("-f").arg(huge.path()).output().await.assert_failure(2, "larger than 64 MiB");
}
