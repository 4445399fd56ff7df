//! Registering, the instance map and the negative cache.

use fleetnode_core::cloud::{Bounds, InstanceState, NamedGroup};
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::Instant;

use super::super::lookup::{MOST_ABSENT, NEGATIVE_LIFE};
use super::super::owners::LINGER;
use super::*;

fn named(text: &str) -> NamedGroup {
    text.parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn register_and_unregister_say_whether_anything_changed() {
    let world = World::new().await;
    let registry = &world.registry;
    assert_eq!([0, 1].map(|_| registry.register(named("1:5:games"))), [true, false]);
    assert!(registry.register(named("1:6:games")));
    assert_eq!(world.games().given, Some(Bounds { min: 1, max: 6 }));
    assert!(!registry.discover(TagFilter::key("ours")));

    assert_eq!([0, 1].map(|_| registry.unregister(&games())), [true, false]);
    world.aws.lock().group("games").tags.clear();
    assert_eq!(world.owner("i-1").await, None);
    assert_eq!(world.owner("i-3").await.unwrap(), "batch");
}

#[tokio::test(start_paused = true)]
async fn bounds_outside_the_groups_own_give_way_with_one_warning() {
    let world = World::new().await;
    world.aws.lock().group("games").cloud = Bounds { min: 2, max: 8 };
    world.registry.register(named("0:20:games"));
    world.refresh().await;
    world.refresh().await;
    let group = world.games();
    assert_eq!((group.min(), group.max(), group.warnings.len()), (2, 8, 1));
    world.registry.register(named("3:7:games"));
    let group = world.games();
    assert_eq!((group.min(), group.max(), group.warnings.len()), (3, 7, 0));
}

#[tokio::test(start_paused = true)]
async fn a_named_group_is_picked_up_once_it_exists() {
    let world = World::new().await;
    world.registry.register(named("0:5:later"));
    world.refresh().await;
    assert!(world.registry.warnings()[0].contains("no group named later"));
    world.aws.lock().add("later", &["i-9"]);
    world.aws.lock().group("later").tags.clear();
    assert_eq!(world.owner("i-9").await.unwrap(), "later");
    assert_eq!(world.registry.warnings(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_share_one_refresh_even_if_the_first_caller_leaves() {
    let world = World::new().await;
    world.aws.lock().launch("games", "i-9");
    world.aws.lock().delay = seconds(1);
    assert_eq!(world.owner("i-8").now_or_never(), None);
    let owners = join_all((0..50).map(|_| world.owner("i-9"))).await;
    assert!(owners.iter().all(|owner| owner.as_deref() == Some("games")));
    assert_eq!(world.listings(), 2);
}

#[tokio::test(start_paused = true)]
async fn misses_start_a_refresh_at_most_once_in_five_seconds() {
    let world = World::new().await;
    assert_eq!(world.owner("i-8").await, None);
    world.aws.lock().launch("games", "i-9");
    pass(4).await;
    assert_eq!(world.owner("i-9").now_or_never(), Some(None));
    pass(1).await;
    assert_eq!(world.owner("i-9").await.unwrap(), "games");
    assert_eq!(world.listings(), 3);
}

#[tokio::test(start_paused = true)]
async fn foreign_nodes_asked_about_every_ten_seconds_are_answered_from_memory() {
    let world = World::new().await;
    world.run();
    let ids: Vec<_> = (100..400).map(|n| format!("i-{n}")).collect();
    for round in 0..60 {
        for id in &ids {
            let answer = if round == 0 {
                Some(world.owner(id).await)
            } else {
                world.owner(id).now_or_never()
            };
            assert_eq!(answer, Some(None));
        }
        pass(10).await;
    }
    assert_eq!(world.registry.stats().negative_hits, 300 * 59);
    assert!(world.listings() <= 15, "{} listings in 10 minutes", world.listings());
}

#[tokio::test(start_paused = true)]
async fn an_instance_asked_about_just_before_it_is_listed_is_found_within_seconds() {
    let world = World::new().await;
    world.run();
    assert_eq!(world.owner("i-9").await, None);
    pass(1).await;
    world.aws.lock().launch("games", "i-9");
    pass(5).await;
    assert_eq!(world.owner("i-9").await.unwrap(), "games");
}

#[tokio::test(start_paused = true)]
async fn a_negative_entry_ends_at_expiry_registration_or_regeneration() {
    let world = World::new().await;
    let asks_aws = async || {
        pass(5).await;
        let before = world.listings();
        assert_eq!(world.owner("i-9").await, None);
        world.listings() > before
    };
    assert_eq!((asks_aws().await, asks_aws().await), (true, false));
    pass(NEGATIVE_LIFE.as_secs() - 11).await;
    assert_eq!((asks_aws().await, asks_aws().await), (false, true));
    world.registry.register(named("0:5:games"));
    assert_eq!((asks_aws().await, asks_aws().await), (true, false));
    world.registry.register(named("0:5:games"));
    assert!(!asks_aws().await, "nothing has changed");
    world.registry.regenerate().await.unwrap();
    assert!(asks_aws().await);
}

#[tokio::test(start_paused = true)]
async fn only_a_good_refresh_begun_after_the_miss_makes_a_negative_entry() {
    let world = World::new().await;
    world.slow_refresh(10).await;
    world.aws.lock().launch("games", "i-9");
    world.throttle("list");
    assert!(world.registry.find_for_instance("i-9").await.is_err());
    assert_eq!(world.owner("i-1").await.unwrap(), "games");
    world.heal();
    pass(11).await;
    assert_eq!(world.owner("i-9").await.unwrap(), "games");
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_foreign_ids_takes_bounded_memory() {
    let world = World::new().await;
    for n in 100..MOST_ABSENT + 1000 {
        world.owner(&format!("i-{n}")).await;
    }
    world.refresh().await;
    let negative = world.registry.0.state.lock().misses.negative.clone();
    negative.run_pending_tasks();
    assert!((1..=MOST_ABSENT as u64).contains(&negative.entry_count()));
}

#[tokio::test(start_paused = true)]
async fn while_aws_hangs_a_hit_does_not_wait_and_misses_wait_four_seconds_in_all() {
    let world = World::new().await;
    world.aws.lock().delay = seconds(100);
    let start = Instant::now();
    assert_eq!((world.owner("i-8").await, world.owner("i-9").await), (None, None));
    assert_eq!(start.elapsed(), seconds(4));
    assert_eq!(world.owner("i-1").now_or_never().unwrap().unwrap(), "games");
}

#[tokio::test(start_paused = true)]
async fn a_provider_id_of_anything_else_has_no_group_and_costs_no_call() {
    let world = World::new().await;
    assert_eq!(world.registry.group_for("aws:///us-east-1a/i-1").await, Ok(Some(games())));
    for foreign in [
        "",
        "i-1",
        "aws:////i-1",
        "aws://us-east-1a/i-1",
        "aws:///us-east-1b/i-1",
        "aws:///us-east-1a/0123abcd/i-1",
        "aws:///us-east-1a/0123abcd/fargate-ip-10-0-0-1.ec2.internal",
        "aws:///use1-az1/sagemaker/cluster/hyperpod-abc-i-1",
        "aws:///us-east-1a/i-placeholder-games-3",
        "eks-hybrid:///us-east-1/cluster/i-1",
        "gce://project/zone/i-1",
    ] {
        assert_eq!(world.registry.group_for(foreign).await, Ok(None), "{foreign}");
    }
    assert_eq!(world.listings(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_loses_its_tag_or_is_deleted_owns_nothing() {
    let world = World::new().await;
    world.aws.lock().add("gone", &["i-4"]);
    world.refresh().await;
    world.aws.lock().group("games").tags.clear();
    world.aws.lock().groups.remove("gone");
    world.confirm().await;
    assert_eq!((world.owner("i-1").await, world.owner("i-4").await), (None, None));
    assert_eq!(world.owner("i-3").await.unwrap(), "batch");

    world.aws.lock().group("batch").tags.clear();
    for _ in 0..3 {
        world.registry.read(&"batch".into()).await.unwrap();
        pass(CONFIRM_TIME.as_secs() / 2).await;
    }
    assert_eq!(world.registry.groups(), []);
}

#[tokio::test(start_paused = true)]
async fn a_terminated_instance_keeps_its_group_for_a_while_and_a_detached_one_does_not() {
    let world = World::new().await;
    world.aws.lock().group("games").instances[0].state = InstanceState::Terminating;
    world.aws.lock().group("games").instances[1].state = InstanceState::Inactive;
    world.refresh().await;
    world.aws.lock().group("games").instances.clear();
    world.registry.regenerate().await.unwrap();
    world.confirm().await;
    assert_eq!(world.owner("i-2").await, None);
    pass((LINGER - CONFIRM_TIME).as_secs() - 1).await;
    assert_eq!(world.owner("i-1").await.unwrap(), "games");
    pass(1).await;
    assert_eq!(world.owner("i-1").await, None);
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_moves_belongs_to_its_new_group() {
    let world = World::new().await;
    for (from, to) in [("games", "batch"), ("batch", "games")] {
        world.aws.lock().group(from).instances.retain(|instance| instance.id.as_str() != "i-1");
        world.aws.lock().launch(to, "i-1");
        world.refresh().await;
        assert_eq!(world.owner("i-1").await.unwrap(), to);
    }
}
