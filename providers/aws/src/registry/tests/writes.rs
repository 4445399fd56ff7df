//! Writes against late and stale listings.

use std::collections::BTreeMap;

use fleetnode_core::cloud::InstanceState;
use futures::FutureExt;
use futures::future::join_all;

use super::super::recent_writes::SETTLE;
use super::*;

impl World {
    /// One write of each kind. Returns the group as they leave it.
    async fn write_everything(&self) -> Arc<Group> {
        let (cloud, name) = (&self.registry, &games());
        cloud.set_desired(&PERMIT, name, 6).await.unwrap();
        cloud.terminate(&PERMIT, name, &"i-1".into(), true).await.unwrap();
        cloud.set_min_size(&PERMIT, name, 4).await.unwrap();
        cloud.set_protection(&PERMIT, name, &["i-2".into()], true).await.unwrap();
        cloud.set_tags(&PERMIT, name, &BTreeMap::from([("a".into(), "1".into())])).await.unwrap();
        let group = self.games();
        assert_eq!((group.desired, group.cloud.min, &*group.tags["a"]), (5, 4, "1"));
        assert_eq!(group.instances[0].state, InstanceState::Terminating);
        assert!(group.instances[1].protected);
        group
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
    world.registry.set_desired(&PERMIT, &games(), 6).await.unwrap();
    let old = world.aws.lock().stale.take();
    world.refresh().await;
    world.aws.lock().stale = old;
    assert_eq!(world.registry.read(&games()).await.unwrap().desired, 6);
}

#[tokio::test(start_paused = true)]
async fn an_outside_change_shows_at_once_and_an_outside_undo_soon() {
    let world = World::new().await;
    world.run();
    world.registry.set_desired(&PERMIT, &games(), 6).await.unwrap();
    world.aws.lock().group("games").desired = 9;
    assert_eq!(world.registry.read(&games()).await.unwrap().desired, 9);

    world.registry.set_min_size(&PERMIT, &games(), 3).await.unwrap();
    world.aws.lock().group("games").cloud.min = 0;
    pass((SETTLE + CONFIRM_TIME).as_secs() + 10).await;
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
    tokio::join!(world.registry.terminate(&PERMIT, &name, &first, true), list_meanwhile).0.unwrap();
    assert_eq!(world.games().desired, 1);

    for _ in 0..2 {
        world.registry.terminate(&PERMIT, &name, &second, true).await.unwrap();
    }
    assert_eq!((world.games().desired, world.aws.count("write")), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_caller_gave_up_shows_within_seconds() {
    let world = World::new().await;
    world.run();
    world.aws.lock().delay = seconds(3);
    let name = games();
    assert!(
        tokio::time::timeout(seconds(1), world.registry.set_desired(&PERMIT, &name, 6))
            .await
            .is_err()
    );
    pass(8).await;
    assert_eq!(world.games().desired, 6);
}

#[tokio::test(start_paused = true)]
async fn a_terminate_whose_reply_is_lost_shows_although_it_undoes_a_raise() {
    let world = World::new().await;
    world.registry.set_desired(&PERMIT, &games(), 3).await.unwrap();
    world.aws.lock().delay = seconds(1);
    let (name, id) = (games(), "i-1".into());
    assert_eq!(world.registry.terminate(&PERMIT, &name, &id, true).now_or_never(), None);
    assert_eq!(world.registry.read(&name).await.unwrap().desired, 2);
}

#[tokio::test(start_paused = true)]
async fn protection_goes_in_batches_of_fifty() {
    let world = World::new().await;
    let ids: Vec<_> = (100..220).map(|n| format!("i-{n}").as_str().into()).collect();
    world.registry.set_protection(&PERMIT, &games(), &ids, true).await.unwrap();
    assert_eq!(world.aws.count("write"), 3);
}

#[tokio::test(start_paused = true)]
async fn terminates_at_the_same_time_each_count_once_whenever_a_listing_lands() {
    for listed_after in [0, 15, 25, 100] {
        let world = World::new().await;
        let ids: Vec<_> = (10..20).map(|n| format!("i-{n}")).collect();
        ids.iter().for_each(|id| world.aws.lock().launch("games", id));
        world.refresh().await;
        let terminate = async |(id, delay): (&String, u64)| {
            world.aws.lock().delay = Duration::from_millis(delay * 10);
            world.registry.terminate(&PERMIT, &games(), &id.as_str().into(), true).await.unwrap();
        };
        let list = async {
            world.aws.lock().delay = Duration::from_millis(listed_after);
            world.refresh().await;
        };
        tokio::join!(biased; join_all(ids.iter().zip(1..).map(terminate)), list);
        let group = world.games();
        assert_eq!((group.desired, group.live().count(), group.unconfirmed), (2, 2, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_reply_to_our_raise_does_not_undercut_a_higher_one_seen_meanwhile() {
    let (world, name) = (World::new().await, games());
    world.aws.lock().delay = seconds(2);
    let theirs = async {
        world.aws.lock().delay = Duration::ZERO;
        world.aws.lock().group("games").desired = 12;
        world.refresh().await;
    };
    tokio::join!(biased; world.registry.set_desired(&PERMIT, &name, 6), theirs).0.unwrap();
    assert_eq!(world.games().desired, 12);
}

#[tokio::test(start_paused = true)]
async fn a_raise_waits_while_our_own_cancel_may_hide_a_higher_one() {
    let (world, name) = (World::new().await, games());
    world.registry.set_desired(&PERMIT, &name, 12).await.unwrap();
    world.refresh().await;
    world.registry.set_desired(&PERMIT, &name, 2).await.unwrap();
    world.aws.lock().group("games").desired = 12;
    assert_eq!(world.registry.read(&name).await.unwrap().desired, 2);
    assert!(world.registry.set_desired(&PERMIT, &name, 6).await.unwrap_err().is_transient());
    assert_eq!(world.aws.lock().group("games").desired, 12);

    world.aws.lock().group("games").desired = 2;
    world.refresh().await;
    world.registry.set_min_and_desired(&PERMIT, &name, 5, 6).await.unwrap();
    assert_eq!((world.games().cloud.min, world.games().desired), (5, 6));
}
