//! The calls that the provider really sends: their shape, their number, and their failures.

use std::time::Instant;

use fleetnode_core::cloud::{CloudError, CloudProvider, GroupName, NamedGroup, TagFilter};
use futures::FutureExt;
use jiff::Timestamp;

use super::{PERMIT, registry};
use crate::rig::aws::{Fault, GroupSpec};
use crate::rig::{Aws, eventually};

const LIST: &str = "DescribeAutoScalingGroups";
const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";

#[tokio::test]
async fn many_groups_are_filtered_on_the_server_paged_and_cheap() {
    let aws = Aws::start().await;
    let registry = registry(&aws).await;
    for n in 0..120 {
        let spec = GroupSpec::new(&format!("g{n}"));
        let spec = match n {
            0..20 => spec,
            _ => spec
                .with("LaunchTemplate.LaunchTemplateName", "g0")
                .with("LaunchTemplate.Version", 1),
        };
        aws.create_group(if n < 105 { spec } else { spec.untagged() }).await;
    }
    assert_eq!((registry.groups().len(), aws.calls().len()), (0, 1), "the tag matched nothing");

    aws.clear_calls();
    registry.refresh().await.unwrap();
    assert_eq!(registry.groups().iter().filter(|group| group.template.is_ok()).count(), 105);
    assert_eq!(
        aws.calls().len(),
        2 + 2 + 3,
        "two pages, all templates twice, types, images, zones"
    );
    let filtered = |call: &crate::rig::aws::Call| {
        call.get("Filters.member.1.Values.member.1") == "fleetnode-test"
    };
    assert!(aws.calls_to(LIST).iter().all(filtered));

    registry.discover(TagFilter::default());
    aws.clear_calls();
    registry.refresh().await.unwrap();
    assert_eq!((registry.groups().len(), aws.calls().len()), (0, 0), "nothing is chosen");

    for n in 0..120 {
        registry.register(NamedGroup { name: format!("g{n}").as_str().into(), bounds: None });
    }
    registry.refresh().await.unwrap();
    let batches: Vec<_> =
        aws.calls().iter().map(|call| call.list("AutoScalingGroupNames").len()).collect();
    assert_eq!((registry.groups().len(), batches), (120, vec![100, 20]));
}

#[tokio::test]
async fn foreign_ids_are_cheap_and_faults_lose_nothing() {
    let aws = Aws::start().await;
    let known = aws.create_group(GroupSpec::new("games").desired(2)).await.instances;
    let (registry, games) = (registry(&aws).await, GroupName::from("games"));

    aws.clear_calls();
    let start = Instant::now();
    for n in (0..1000).chain(0..1000) {
        assert_eq!(registry.find_for_instance(&format!("i-f{n:016x}")).await, Ok(None));
    }
    eprintln!("2,000 lookups: {} calls in {:?}", aws.calls().len(), start.elapsed());
    assert!(aws.calls().len() <= 25);

    aws.clear_calls();
    aws.fail("*", Fault::Hang);
    let hung = tokio::spawn({
        let registry = registry.clone();
        async move { registry.refresh().await }
    });
    eventually("the call to hang", async || aws.calls().pop()).await;
    let owner = registry.group_for(&known[0].provider_id).now_or_never();
    assert_eq!(owner, Some(Ok(Some(games.clone()))));
    assert!(hung.await.unwrap().unwrap_err().to_string().contains("did not answer"));

    aws.fail("*", Fault::Throttle);
    assert!(matches!(registry.refresh().await, Err(CloudError::Throttled(_))));
    assert_eq!(registry.stats().calls[&(LIST, "throttled")], 1);
    assert_eq!(registry.group(&games).unwrap().live().count(), 2);
    aws.heal();

    no_write_is_sent_twice(&aws, &registry, &games, &known[0].id).await;
    registry.set_desired(&PERMIT, &games, 3).await.unwrap();
    for fault in [Fault::Throttle, Fault::LoseReply] {
        aws.clear_calls();
        aws.fail_next(1, TERMINATE, fault);
        let error =
            registry.terminate(&PERMIT, &games, &(*known[0].id).into(), true).await.unwrap_err();
        assert_eq!((error.is_transient(), aws.calls_to(TERMINATE).len()), (true, 1), "{error}");
    }
    assert_eq!(registry.read(&games).await.unwrap().desired, 2);

    aws.set_desired("games", 4).await;
    assert_eq!(registry.read(&games).await.unwrap().desired, 4, "someone else's raise");
    only_a_new_failed_launch_counts(&aws, &registry, &games).await;
}

async fn no_write_is_sent_twice(aws: &Aws, cloud: &dyn CloudProvider, games: &GroupName, id: &str) {
    let tags = [("a".to_owned(), "b".to_owned())].into();
    for fault in [Fault::Throttle, Fault::Down] {
        aws.clear_calls();
        aws.fail("*", fault);
        let results = [
            cloud.set_desired(&PERMIT, games, 3).await,
            cloud.set_min_size(&PERMIT, games, 1).await,
            cloud.set_min_and_desired(&PERMIT, games, 1, 3).await,
            cloud.set_protection(&PERMIT, games, &[id.into()], true).await,
            cloud.set_tags(&PERMIT, games, &tags).await,
            cloud.delete_tags(&PERMIT, games, &["a"]).await,
        ];
        assert!(results.iter().all(|it| it.as_ref().is_err_and(CloudError::is_transient)));
        assert_eq!(aws.writes().len(), results.len(), "{fault:?}");
        aws.heal();
    }
}

async fn only_a_new_failed_launch_counts(aws: &Aws, cloud: &dyn CloudProvider, games: &GroupName) {
    aws.add_failure("games", Timestamp::now(), "InsufficientInstanceCapacity");
    aws.rewrite_group("games", |group| group.at("Instances").children.truncate(4));
    cloud.set_desired(&PERMIT, games, 5).await.unwrap();
    let failure = async || {
        cloud.refresh().await.unwrap();
        cloud.group(games).unwrap().launch_failure.clone()
    };
    assert_eq!(failure().await, None);
    aws.add_failure("games", Timestamp::now(), "VcpuLimitExceeded");
    assert_eq!(failure().await.unwrap().message, "VcpuLimitExceeded");

    // Activities under way come first, and can fill a page.
    aws.fake(|call| {
        let member = "<member><Description>Terminating EC2 instance: i-0</Description>\
                      <StatusCode>InProgress</StatusCode></member>";
        let page =
            format!("<Activities>{}</Activities><NextToken>2</NextToken>", member.repeat(100));
        let first = call.action == "DescribeScalingActivities" && call.get("NextToken").is_empty();
        first.then(|| call.answer(&page))
    });
    assert_eq!(failure().await.unwrap().message, "VcpuLimitExceeded");

    // A scale-in that protection has cancelled is no failed launch.
    aws.rewrite(|_, reply| reply.body = reply.body.replace("Launching a new", "Could not scale"));
    assert_eq!(failure().await, None);
    aws.fail("DescribeScalingActivities", Fault::Deny);
    assert_eq!(failure().await, None);
    assert!(cloud.group(games).unwrap().warnings[0].starts_with("failed launches go unseen"));
}
