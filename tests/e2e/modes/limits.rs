//! What `run` does not buy: nodes in another cluster's group, and more than the limit on growth.

use tokio::time::sleep;

use super::{A_WHILE, Stage};
use crate::rig::aws::GroupSpec;

#[tokio::test]
async fn another_clusters_group_is_never_written_to() {
    let stage =
        Stage::new(GroupSpec::new("games").desired(1).tag("eks:cluster-name", "prod")).await;
    let theirs = GroupSpec::new("a-theirs").desired(3).tag("kubernetes.io/cluster/other", "owned");
    stage.aws.create_group(theirs).await;
    stage.join().await;
    let service = stage.run("").await;
    stage.scale(21).await;
    stage.reaches(7).await;
    service.logged("tagged for the cluster other, and this cluster is prod").await;

    let listed = service.grpc().try_groups().await.unwrap();
    assert_eq!(listed.iter().map(|group| &*group.id).collect::<Vec<_>>(), ["games"]);
    assert!(service.grpc().increase("a-theirs", 1).await.is_err());
    assert_eq!(stage.aws.desired("a-theirs").await, 3);
}

#[tokio::test]
async fn restarts_do_not_get_round_the_limit_on_growth() {
    let stage = Stage::new(GroupSpec::new("games").bounds(0, 50)).await;
    stage.scale(90).await;
    let run = async || {
        let service = stage.run("--max-growth 5 --boot-time 10m").await;
        stage.reaches(5).await;
        sleep(A_WHILE).await;
        assert_eq!(stage.aws.desired("games").await, 5);
        service
    };
    let service = run().await;
    assert!(service.terminate().await.success());
    // Once the nodes have joined, only the stored sizes tell that they are new.
    stage.join().await;
    run().await;
}
