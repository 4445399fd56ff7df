//! One suite for every `CloudProvider`, so that what holds on the simulated cloud holds on AWS.
//!
//! Each cloud starts with `games` (1 to 10, 2 instances), `other` (1 instance), `scarce` (with
//! capacity for 1 instance) and the unregistered `outside`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{
    Bounds, CloudError, CloudProvider, Group, GroupName, InstanceId, InstanceState,
};
use fleetnode_sim::SimCloud;
use futures::FutureExt;
use jiff::Timestamp;

use super::PERMIT;
use crate::rig::Aws;
use crate::rig::aws::GroupSpec;

const GROUPS: [(&str, u32, u32); 4] =
    [("games", 1, 2), ("other", 0, 1), ("scarce", 0, 0), ("outside", 0, 0)];

#[tokio::test]
async fn aws_conforms() {
    let aws = Aws::start().await;
    for (name, min, desired) in GROUPS {
        let spec = GroupSpec::new(name).bounds(min, 10).desired(desired);
        aws.create_group(if name == "outside" { spec.untagged() } else { spec }).await;
    }
    aws.limit_capacity("scarce", Some(1));
    aws.linger(true);
    conforms(&super::registry(&aws).await).await;
}

#[tokio::test]
async fn the_simulated_cloud_conforms() {
    let sim = SimCloud::new(Timestamp::now(), Duration::ZERO);
    for (name, min, desired) in GROUPS {
        let mut group = Group::new(name.into(), Bounds { min, max: 10 });
        group.desired = desired;
        sim.add_group(group);
    }
    sim.limit_capacity(&"scarce".into(), Some(1));
    sim.unregister(&"outside".into());
    conforms(&sim).await;
}

async fn conforms(cloud: &dyn CloudProvider) {
    let games = &GroupName::from("games");
    lists_and_finds_owners(cloud, games).await;
    resizes_within_bounds(cloud, games).await;
    moves_the_minimum(cloud, games).await;
    protects(cloud, games).await;
    terminates_only_its_own(cloud, games).await;
    tags_any_group(cloud).await;
    reports_failed_launches(cloud).await;
    knows_no_such_group(cloud).await;
    let calls = cloud.stats().calls;
    assert!(
        calls[&("SetDesiredCapacity", "ok")] > 0 && calls[&("SetDesiredCapacity", "error")] > 0
    );
}

/// Checks that memory shows something at once, and that the cloud agrees.
async fn shows<T: PartialEq + std::fmt::Debug>(
    cloud: &dyn CloudProvider,
    name: &GroupName,
    part: impl Fn(&Group) -> T,
    want: T,
) -> Arc<Group> {
    assert_eq!(part(&cloud.group(name).unwrap()), want, "in memory");
    let read = cloud.read(name).await.unwrap();
    assert_eq!(part(&read), want, "when read");
    read
}

fn first_live(cloud: &dyn CloudProvider, name: &GroupName) -> InstanceId {
    cloud.group(name).unwrap().live().next().unwrap().id.clone()
}

async fn lists_and_finds_owners(cloud: &dyn CloudProvider, games: &GroupName) {
    let names: Vec<_> = cloud.groups().iter().map(|group| group.name.to_string()).collect();
    assert_eq!(names, ["games", "other", "scarce"]);
    let sizes = |group: &Group| (group.min(), group.max(), group.desired, group.live().count());
    let version = cloud.version();
    let group = shows(cloud, games, sizes, (1, 10, 2, 2)).await;
    cloud.refresh().await.unwrap();
    assert_eq!(cloud.changed(version).now_or_never(), None, "nothing has changed");

    assert_eq!(cloud.group_for(&group.instances[0].provider_id).await, Ok(Some(games.clone())));
    let elsewhere = format!("gce://project/zone/{}", group.instances[0].id);
    for foreign in ["", "aws:///us-east-1a/i-0fffffffffffffff0", &elsewhere] {
        assert_eq!(cloud.group_for(foreign).await, Ok(None), "{foreign}");
    }
}

async fn resizes_within_bounds(cloud: &dyn CloudProvider, games: &GroupName) {
    let version = cloud.version();
    cloud.set_desired(&PERMIT, games, 3).await.unwrap();
    assert_eq!(cloud.changed(version).now_or_never(), Some(()));
    assert_eq!(shows(cloud, games, |group| group.desired, 3).await.missing(), 0);
    for outside in [0, 11] {
        assert!(matches!(
            cloud.set_desired(&PERMIT, games, outside).await,
            Err(CloudError::Refused(_))
        ));
    }
    shows(cloud, games, |group| group.desired, 3).await;
}

async fn moves_the_minimum(cloud: &dyn CloudProvider, games: &GroupName) {
    let sizes = |group: &Group| (group.cloud.min, group.desired);
    cloud.set_min_and_desired(&PERMIT, games, 2, 3).await.unwrap();
    shows(cloud, games, sizes, (2, 3)).await;
    assert!(matches!(
        cloud.set_min_and_desired(&PERMIT, games, 4, 3).await,
        Err(CloudError::Refused(_))
    ));
    cloud.set_min_size(&PERMIT, games, 4).await.unwrap();
    shows(cloud, games, sizes, (4, 4)).await;
    let at_min = cloud.terminate(&PERMIT, games, &first_live(cloud, games), true).await;
    assert!(matches!(at_min, Err(CloudError::Refused(_))), "{at_min:?}");
    assert!(matches!(cloud.set_min_size(&PERMIT, games, 11).await, Err(CloudError::Refused(_))));
    cloud.set_min_size(&PERMIT, games, 1).await.unwrap();
    shows(cloud, games, sizes, (1, 4)).await;
}

async fn protects(cloud: &dyn CloudProvider, games: &GroupName) {
    let ids = [first_live(cloud, games)];
    let count = |group: &Group| group.live().filter(|instance| instance.protected).count();
    for protected in [true, false] {
        cloud.set_protection(&PERMIT, games, &ids, protected).await.unwrap();
        shows(cloud, games, count, usize::from(protected)).await;
    }
}

async fn terminates_only_its_own(cloud: &dyn CloudProvider, games: &GroupName) {
    let other = &GroupName::from("other");
    let foreign = cloud.terminate(&PERMIT, games, &first_live(cloud, other), true).await;
    assert!(matches!(foreign, Err(CloudError::NotFound(_))), "{foreign:?}");
    shows(cloud, other, |group| group.live().count(), 1).await;

    for decrement in [true, false] {
        let id = first_live(cloud, games);
        cloud.terminate(&PERMIT, games, &id, decrement).await.unwrap();
        let state = |group: &Group| (group.instance(&id).unwrap().state, group.desired);
        let group = shows(cloud, games, state, (InstanceState::Terminating, 3)).await;
        assert_eq!(group.live().count(), 3);
        let node = &group.instance(&id).unwrap().provider_id;
        assert_eq!(cloud.group_for(node).await, Ok(Some(games.clone())));
        let refusal = cloud.set_protection(&PERMIT, games, &[id], true).await;
        assert!(matches!(refusal, Err(CloudError::Refused(_))), "{refusal:?}");
    }
}

async fn tags_any_group(cloud: &dyn CloudProvider) {
    let (other, outside) = (&GroupName::from("other"), &GroupName::from("outside"));
    let tags = BTreeMap::from([("mark".to_owned(), "1:2".to_owned())]);
    let mark = |group: &Group| group.tags.get("mark").cloned();
    cloud.set_tags(&PERMIT, other, &tags).await.unwrap();
    shows(cloud, other, mark, Some("1:2".to_owned())).await;
    cloud.set_tags(&PERMIT, outside, &tags).await.unwrap();
    assert_eq!(cloud.read_tagged("mark").await.unwrap().len(), 2);

    cloud.set_min_size(&PERMIT, outside, 1).await.unwrap();
    assert_eq!(cloud.read(outside).await.unwrap().cloud.min, 1);
    assert_eq!(cloud.group(outside), None, "reading a group does not register it");

    cloud.delete_tags(&PERMIT, other, &["mark", "never-set"]).await.unwrap();
    shows(cloud, other, mark, None).await;
    cloud.delete_tags(&PERMIT, outside, &["mark"]).await.unwrap();
    assert_eq!(cloud.read_tagged("mark").await, Ok(Vec::new()));
}

async fn reports_failed_launches(cloud: &dyn CloudProvider) {
    let scarce = &GroupName::from("scarce");
    let state = |group: &Group| {
        (group.missing(), group.launch_failure.as_ref().map(|failure| failure.out_of_capacity))
    };
    cloud.set_desired(&PERMIT, scarce, 3).await.unwrap();
    cloud.refresh().await.unwrap();
    shows(cloud, scarce, state, (2, Some(true))).await;
    cloud.set_desired(&PERMIT, scarce, 1).await.unwrap();
    shows(cloud, scarce, state, (0, None)).await;
}

async fn knows_no_such_group(cloud: &dyn CloudProvider) {
    let nowhere = &GroupName::from("nowhere");
    assert!(matches!(cloud.read(nowhere).await, Err(CloudError::NotFound(_))));
    assert!(matches!(cloud.set_desired(&PERMIT, nowhere, 1).await, Err(CloudError::NotFound(_))));
    assert!(matches!(
        cloud.delete_tags(&PERMIT, nowhere, &["a"]).await,
        Err(CloudError::NotFound(_))
    ));
}
