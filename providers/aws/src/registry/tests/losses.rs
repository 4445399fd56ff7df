//! One reply proves nothing: lower sizes, and missing groups and instances.

use fleetnode_core::cloud::{ChosenBy, InstanceState};

use super::*;

impl World {
    fn set_desired(&self, desired: u32) {
        self.aws.lock().group("games").desired = desired;
    }

    fn detach(&self, id: &str) {
        self.aws.lock().group("games").instances.retain(|instance| instance.id.as_str() != id);
    }

    async fn read(&self) -> (u32, bool) {
        let group = self.registry.read(&games()).await.unwrap();
        (group.desired, group.unconfirmed)
    }
}

#[tokio::test(start_paused = true)]
async fn a_lower_size_needs_both_time_and_several_replies() {
    for (replies, gap, want) in [(50, 0, 12), (2, 3600, 12), (3, 10, 4)] {
        let world = World::new().await;
        world.set_desired(12);
        assert_eq!(world.read().await, (12, false), "a rise shows at once");
        world.set_desired(4);
        for _ in 0..replies {
            pass(gap).await;
            world.refresh().await;
        }
        assert_eq!((world.games().desired, world.games().unconfirmed), (want, want == 12));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rise_is_not_forgotten_because_the_rest_of_its_refresh_failed() {
    let world = World::new().await;
    world.registry.register("0:9:untagged".parse().unwrap());
    world.set_desired(12);
    world.slow_refresh(1).await;
    world.throttle("list");
    pass(2).await;
    world.heal();
    world.set_desired(2);
    assert_eq!(world.read().await, (12, true));
}

#[tokio::test(start_paused = true)]
async fn a_group_that_was_last_read_without_its_tag_is_not_resized() {
    let world = World::new().await;
    let tags = std::mem::take(&mut world.aws.lock().group("games").tags);
    world.read().await;
    let refusal = world.registry.set_desired(&PERMIT, &games(), 5).await.unwrap_err();
    assert!(refusal.to_string().contains("no longer matches"), "{refusal}");
    world.aws.lock().group("games").tags = tags;
    world.read().await;
    world.registry.set_desired(&PERMIT, &games(), 5).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn one_fresh_reply_starts_the_count_again_and_only_the_highest_size_is_confirmed() {
    let world = World::new().await;
    let replies = [(12, 12), (4, 12), (4, 12), (12, 12), (8, 12), (8, 12), (3, 8), (8, 8)];
    for (listed, want) in replies {
        world.set_desired(listed);
        assert_eq!(world.read().await.0, want);
        pass(10).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_min_size_that_comes_back_within_moments_is_in_doubt_until_it_has_lasted() {
    let world = World::new().await;
    let replies = [(1, false), (1, false), (1, false), (0, true), (1, true), (1, false)];
    for (min, unconfirmed) in replies {
        pass(15).await;
        world.aws.lock().group("games").cloud.min = min;
        assert_eq!(world.read().await.1, unconfirmed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_real_fall_is_confirmed_without_waiting_for_the_refresh_interval() {
    let world = World::new().await;
    world.aws.lock().group("games").cloud.min = 2;
    world.refresh().await;
    world.run();
    world.aws.lock().group("games").cloud.min = 0;
    world.set_desired(1);
    assert_eq!((world.read().await, world.games().cloud.min), ((2, true), 2));
    pass(CONFIRM_TIME.as_secs() + 1).await;
    assert_eq!((world.games().desired, world.games().cloud.min), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_fall_that_terminating_instances_explain_shows_at_once_and_they_never_come_back() {
    let world = World::new().await;
    world.aws.lock().group("games").instances[0].state = InstanceState::Terminating;
    world.set_desired(1);
    assert_eq!(world.read().await, (1, false));
    world.set_desired(0);
    assert_eq!(world.read().await, (1, true), "one instance explains a fall of one");
    world.aws.lock().group("games").instances[0].state = InstanceState::Running;
    world.refresh().await;
    assert_eq!(world.games().live().count(), 1);
}

#[tokio::test(start_paused = true)]
async fn replies_that_lack_a_group_change_nothing_until_that_has_lasted() {
    let world = World::new().await;
    let before = world.games();
    world.aws.lock().stale = Some(Default::default());
    world.refresh().await;
    world.registry.regenerate().await.unwrap();
    assert!(world.registry.read(&games()).await.unwrap_err().is_transient());
    assert!(world.games().unconfirmed);
    assert_eq!(world.owner("i-1").await.unwrap(), "games");
    world.aws.lock().stale = None;
    world.refresh().await;
    assert_eq!(world.games(), before);

    world.aws.lock().groups.remove("games");
    world.confirm().await;
    assert!(matches!(world.registry.read(&games()).await, Err(CloudError::NotFound(_))));
    assert_eq!(world.registry.group(&games()), None);
}

#[tokio::test(start_paused = true)]
async fn a_read_registers_a_group_that_the_listing_missed() {
    let world = World::new().await;
    world.aws.lock().add("missed", &["i-9"]);
    world.registry.read(&"missed".into()).await.unwrap();
    assert_eq!(world.registry.group(&"missed".into()).unwrap().chosen_by, ChosenBy::OwnTag);
    world.registry.register("0:5:missed".parse().unwrap());
    assert_eq!(world.registry.group(&"missed".into()).unwrap().chosen_by, ChosenBy::Name);
}

#[tokio::test(start_paused = true)]
async fn a_missing_instance_stays_until_confirmed_and_is_never_terminated() {
    let (world, id) = (World::new().await, "i-1".into());
    world
        .registry
        .set_protection(&PERMIT, &games(), std::slice::from_ref(&id), true)
        .await
        .unwrap();
    pass(30).await;
    world.detach("i-1");
    let refusal = world.registry.terminate(&PERMIT, &games(), &id, true).await;
    assert!(matches!(refusal, Err(CloudError::Refused(_))), "{refusal:?}");
    assert!(world.games().instance(&id).is_some_and(|it| it.protected && it.unconfirmed));

    world.confirm().await;
    assert_eq!((world.games().instance(&id), world.owner("i-1").await), (None, None));
    assert!(world.registry.terminate(&PERMIT, &games(), &id, true).await.is_err());
    assert_eq!(world.aws.count("write"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_the_activities_show_terminated_keeps_its_group() {
    let world = World::new().await;
    world.detach("i-1");
    world.aws.lock().terminated.push("i-1".into());
    world.refresh().await;
    assert_eq!(world.games().live().count(), 1);
    world.confirm().await;
    assert_eq!(world.games().instances.len(), 1);
    assert_eq!(world.owner("i-1").await.unwrap(), "games");
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_two_groups_list_belongs_to_the_one_that_it_came_to() {
    for (from, to, id) in [("games", "batch", "i-1"), ("batch", "games", "i-3")] {
        let world = World::new().await;
        world.aws.lock().launch(to, id);
        world.refresh().await;
        assert_eq!(world.owner(id).await.unwrap(), to);
        assert!(world.registry.terminate(&PERMIT, &from.into(), &id.into(), true).await.is_err());
        world.aws.lock().group(from).instances.remove(0);
        world.confirm().await;
        assert_eq!(world.owner(id).await.unwrap(), to);
    }
}
