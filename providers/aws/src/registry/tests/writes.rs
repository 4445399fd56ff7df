//! Writes against late and stale listings, and failed launches.

use std::collections::BTreeMap;

use fleetnode_core::cloud::InstanceState;
use fleetnode_core::time::before;
use futures::FutureExt;
use jiff::Timestamp;

use super::super::unconfirmed::SETTLE;
use super::*;
use crate::api::Attempt;

impl World {
    /// From now on, listings show the groups as they are now.
    fn freeze(&self) {
        let mut account = self.aws.lock();
        account.stale = Some(account.groups.clone());
    }

    /// One write of each kind. Returns the group as they leave it.
    async fn write_everything(&self) -> Arc<Group> {
        let (cloud, name) = (&self.registry, &games());
        cloud.set_desired(name, 6).await.unwrap();
        cloud.terminate(name, &"i-1".into(), true).await.unwrap();
        cloud.set_min_size(name, 4).await.unwrap();
        cloud.set_protection(name, &["i-2".into()], true).await.unwrap();
        cloud.set_tags(name, &BTreeMap::from([("a".into(), "1".into())])).await.unwrap();
        let group = self.games();
        assert_eq!((group.desired, group.cloud.min, &*group.tags["a"]), (5, 4, "1"));
        assert_eq!(group.instances[0].state, InstanceState::Terminating);
        assert!(group.instances[1].protected);
        group
    }

    fn attempt(&self, seconds_ago: u64, failure: Option<&str>) {
        let began = before(Timestamp::now(), seconds(seconds_ago));
        self.aws.lock().attempts.push(Attempt { began, failure: failure.map(str::to_owned) });
    }

    async fn out_of_capacity(&self) -> Option<bool> {
        self.refresh().await;
        self.games().launch_failure.as_ref().map(|failure| failure.out_of_capacity)
    }
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_began_before_a_write_never_undoes_it() {
    let world = World::new().await;
    world.slow_refresh(3 * SETTLE.as_secs()).await;
    let written = world.write_everything().await;
    pass(100).await;
    assert_eq!(world.games(), written);
}

#[tokio::test(start_paused = true)]
async fn a_stale_read_after_a_write_never_undoes_it() {
    let world = World::new().await;
    world.freeze();
    let written = world.write_everything().await;
    pass(SETTLE.as_secs() - 1).await;
    world.refresh().await;
    assert_eq!(world.registry.read(&games()).await.unwrap(), written);
}

#[tokio::test(start_paused = true)]
async fn a_raise_outlasts_a_stale_read_that_follows_a_fresh_one() {
    let world = World::new().await;
    world.freeze();
    world.registry.set_desired(&games(), 6).await.unwrap();
    let old = world.aws.lock().stale.take();
    world.refresh().await;
    world.aws.lock().stale = old;
    assert_eq!(world.registry.read(&games()).await.unwrap().desired, 6);
}

#[tokio::test(start_paused = true)]
async fn an_outside_change_shows_at_once_and_an_outside_undo_soon() {
    let world = World::new().await;
    world.run();
    world.registry.set_desired(&games(), 6).await.unwrap();
    world.aws.lock().group("games").desired = 9;
    assert_eq!(world.registry.read(&games()).await.unwrap().desired, 9);

    world.registry.set_min_size(&games(), 3).await.unwrap();
    world.aws.lock().group("games").cloud.min = 0;
    pass(SETTLE.as_secs() + 10).await;
    assert_eq!(world.games().cloud.min, 0);
}

#[tokio::test(start_paused = true)]
async fn a_terminate_counts_once_if_a_listing_shows_it_before_its_reply_or_it_is_repeated() {
    let world = World::new().await;
    world.aws.lock().delay = seconds(2);
    let list_meanwhile = async {
        world.aws.lock().delay = Duration::ZERO;
        world.refresh().await;
    };
    let (name, first, second) = (games(), "i-1".into(), "i-2".into());
    tokio::join!(world.registry.terminate(&name, &first, true), list_meanwhile).0.unwrap();
    assert_eq!(world.games().desired, 1);

    for _ in 0..2 {
        world.registry.terminate(&name, &second, true).await.unwrap();
    }
    assert_eq!((world.games().desired, world.aws.count("write")), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_caller_gave_up_shows_within_seconds() {
    let world = World::new().await;
    world.run();
    world.aws.lock().delay = seconds(3);
    let name = games();
    assert!(tokio::time::timeout(seconds(1), world.registry.set_desired(&name, 6)).await.is_err());
    pass(8).await;
    assert_eq!(world.games().desired, 6);
}

#[tokio::test(start_paused = true)]
async fn a_terminate_whose_reply_is_lost_shows_although_it_undoes_a_raise() {
    let world = World::new().await;
    world.registry.set_desired(&games(), 3).await.unwrap();
    world.aws.lock().delay = seconds(1);
    let (name, id) = (games(), "i-1".into());
    assert_eq!(world.registry.terminate(&name, &id, true).now_or_never(), None);
    assert_eq!(world.registry.read(&name).await.unwrap().desired, 2);
}

#[tokio::test(start_paused = true)]
async fn protection_goes_in_batches_of_fifty() {
    let world = World::new().await;
    let ids: Vec<_> = (100..220).map(|n| format!("i-{n}").as_str().into()).collect();
    world.registry.set_protection(&games(), &ids, true).await.unwrap();
    assert_eq!(world.aws.count("write"), 3);
}

#[tokio::test(start_paused = true)]
async fn a_launch_has_failed_only_if_it_did_so_since_the_latest_raise() {
    let world = World::new().await;
    world.attempt(1, Some("InsufficientInstanceCapacity"));
    assert_eq!((world.out_of_capacity().await, world.aws.count("launches")), (None, 0));
    world.registry.set_desired(&games(), 4).await.unwrap();
    assert_eq!(world.out_of_capacity().await, None);
    world.attempt(0, Some("You have requested more vCPU capacity than your current vCPU limit"));
    assert_eq!(world.out_of_capacity().await, Some(true));
    world.attempt(0, Some("InvalidFleetConfiguration"));
    assert_eq!(world.out_of_capacity().await, Some(false));

    world.aws.lock().group("games").desired = 5;
    assert_eq!(world.out_of_capacity().await, None, "someone else has raised it");
    world.attempt(0, Some("UnfulfillableCapacity"));
    assert_eq!(world.out_of_capacity().await, Some(true));
    world.registry.set_desired(&games(), 2).await.unwrap();
    assert_eq!(world.games().launch_failure, None);
    world.aws.lock().group("games").instances.pop();
    assert_eq!(world.out_of_capacity().await, None, "a lost instance is not a failed launch");
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_a_failure_counts_if_it_is_recent_and_the_last_word() {
    for (failed_ago, worked_ago, want) in [(60, 90, Some(true)), (60, 30, None), (900, 1000, None)]
    {
        let world = World::new().await;
        world.registry.unregister(&games());
        world.aws.lock().group("games").desired = 4;
        world.attempt(failed_ago, Some("We currently do not have sufficient m5.xlarge capacity"));
        world.attempt(worked_ago, None);
        assert_eq!(world.out_of_capacity().await, want, "{failed_ago}, {worked_ago}");
    }
}

#[tokio::test(start_paused = true)]
async fn aws_gets_a_moment_to_try_another_of_the_groups_zones() {
    for (offered, failed_ago, want) in
        [("1b", 30, None), ("1b", 60, Some(true)), ("1c", 30, Some(true))]
    {
        let world = World::new().await;
        world.registry.unregister(&games());
        world.aws.lock().group("games").desired = 4;
        world.aws.lock().group("games").zones = vec!["us-east-1a".into(), "us-east-1b".into()];
        let message = format!(
            "We do not have sufficient capacity in us-east-1a; try choosing us-east-{offered}."
        );
        [failed_ago, 1].into_iter().for_each(|ago| world.attempt(ago, Some(&message)));
        assert_eq!(world.out_of_capacity().await, want, "{offered}, {failed_ago}");
    }
}
