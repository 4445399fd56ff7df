//! The background task: when it calls AWS, what regeneration rebuilds, and what failures leave.

use fleetnode_core::cloud::InstanceState;

use super::*;

fn cpu(group: &Group) -> Result<i64, String> {
    group.template.clone().map(|node| node.capacity.cpu)
}

#[tokio::test(start_paused = true)]
async fn refreshes_come_each_interval_until_shutdown() {
    let world = World::new().await;
    let (stop, version) = (world.run(), world.registry.version());
    pass(601).await;
    assert_eq!((world.listings(), world.registry.version()), (11, version));
    stop.cancel();
    pass(7200).await;
    assert_eq!(world.listings(), 11);
}

#[tokio::test(start_paused = true)]
async fn refreshes_come_sooner_while_instances_are_missing_or_boot() {
    let world = World::new().await;
    world.run();
    let listings_in_two_minutes = async || {
        pass(61).await;
        let before = world.listings();
        pass(120).await;
        world.listings() - before
    };
    world.aws.lock().group("games").desired = 3;
    assert_eq!(listings_in_two_minutes().await, 12);
    world.aws.lock().group("games").launch_suspended = true;
    assert_eq!(listings_in_two_minutes().await, 2, "nothing will come");
    world.aws.lock().group("games").instances[0].state = InstanceState::Pending;
    assert_eq!(listings_in_two_minutes().await, 12);
}

#[tokio::test(start_paused = true)]
async fn two_hundred_idle_groups_cost_one_listing_a_minute_and_one_look_at_latest_in_three() {
    let world = World::new().await;
    (0..198).for_each(|n| world.aws.lock().add(&format!("g{n}"), &[]));
    world.refresh().await;
    assert!(world.registry.groups().iter().all(|group| cpu(group) == Ok(4000)));
    let calls = || world.registry.stats().calls.values().sum::<u64>();
    let before = calls();
    world.run();
    pass(2 * 3600 + 1).await;
    assert_eq!(calls() - before, 2 * (60 + 20 + 1));
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_and_the_last_good_state_keeps_serving() {
    let world = World::new().await;
    let good = world.registry.groups();
    world.run();
    world.throttle("list");
    for n in 0..4000 {
        pass(1).await;
        let _ = world.registry.find_for_instance(&format!("i-x{n}")).await;
    }
    assert_eq!(world.registry.groups(), good, "also past a failed regeneration");
    assert!((30..80).contains(&world.listings()), "{} listings", world.listings());
    assert_eq!(world.registry.stats().negative_hits, 0);

    world.aws.lock().types.insert("games".to_owned(), "m5.2xlarge".to_owned());
    world.heal();
    pass(121).await;
    assert_eq!(cpu(&world.games()), Ok(8000), "the regeneration that was due");
}

#[tokio::test(start_paused = true)]
async fn regeneration_reads_templates_again_and_swaps_all_in_at_once() {
    let world = World::new().await;
    world.run();
    pass(3599).await;
    world.aws.lock().types.insert("games".to_owned(), "m5.2xlarge".to_owned());
    assert_eq!(cpu(&world.games()), Ok(4000));
    world.aws.lock().launch("games", "i-9");
    world.aws.lock().delay = seconds(2);
    world.registry.changed(world.registry.version()).await;
    assert_eq!((cpu(&world.games()), world.games().desired), (Ok(8000), 3));
}

#[tokio::test(start_paused = true)]
async fn a_template_outlasts_a_regeneration_that_cannot_read_it_and_sizes_stay_fresh() {
    let world = World::new().await;
    world.run();
    world.throttle("settings");
    world.aws.lock().types.insert("games".to_owned(), "m5.2xlarge".to_owned());
    pass(4000).await;
    world.aws.lock().launch("games", "i-9");
    pass(60).await;
    assert_eq!((cpu(&world.games()), world.games().desired), (Ok(4000), 3));
    world.heal();
    pass(181).await;
    assert_eq!(cpu(&world.games()), Ok(8000));
}

#[tokio::test(start_paused = true)]
async fn a_template_that_was_throttled_is_read_again_within_seconds() {
    let world = World::new().await;
    world.aws.lock().add("new", &[]);
    world.throttle("settings");
    world.refresh().await;
    world.heal();
    world.run();
    pass(6).await;
    assert_eq!(cpu(&world.registry.group(&"new".into()).unwrap()), Ok(4000));
}

#[tokio::test(start_paused = true)]
async fn a_broken_template_spoils_one_group_and_is_mended_without_a_restart() {
    let world = World::new().await;
    world.aws.lock().types.remove("games");
    world.registry.regenerate().await.unwrap();
    assert!(cpu(&world.games()).unwrap_err().contains("launch template games: no such template"));
    assert_eq!(cpu(&world.registry.group(&"batch".into()).unwrap()), Ok(4000));
    world.run();
    world.aws.lock().types.insert("games".to_owned(), "m5.xlarge".to_owned());
    pass(361).await;
    assert_eq!(cpu(&world.games()), Ok(4000));
}

fn add_managed(world: &World, cluster: &str, name: &str) {
    let tags = [("eks:cluster-name", cluster), ("eks:nodegroup-name", name)];
    world.aws.lock().add(name, &[]);
    world.aws.lock().group(name).tags.extend(tags.map(|(key, value)| (key.into(), value.into())));
}

#[tokio::test(start_paused = true)]
async fn a_denial_is_not_tried_for_every_group_of_its_cluster_and_spares_the_template() {
    let world = World::new().await;
    (0..50).for_each(|n| add_managed(&world, "foreign", &format!("g{n}")));
    add_managed(&world, "ours", "last");
    world.refresh().await;
    world.refresh().await;
    assert!(world.aws.count("node_group") <= 5);
    let group = world.registry.group(&"g49".into()).unwrap();
    assert_eq!(cpu(&group), Ok(4000));
    assert_eq!(group.warnings, ["cannot read its EKS node group g49: denied"]);
    assert!(world.registry.group(&"last".into()).unwrap().warnings.is_empty());
}

#[tokio::test(start_paused = true)]
async fn with_no_way_to_eks_a_managed_group_goes_by_its_tags_after_five_minutes() {
    let world = World::new().await;
    world.aws.lock().failing.insert("node_group", CloudError::Unavailable("timed out".to_owned()));
    add_managed(&world, "ours", "managed");
    let group = || world.registry.group(&"managed".into()).unwrap();
    world.run();
    pass(240).await;
    assert!(cpu(&group()).is_err());
    pass(240).await;
    assert_eq!(cpu(&group()), Ok(4000));
    assert!(group().warnings[0].contains("route to the EKS API"));
    world.heal();
    pass(400).await;
    assert!(group().warnings.is_empty());
}
