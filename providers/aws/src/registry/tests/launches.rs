//! When a group's launches count as failed.

use fleetnode_core::time::before;

use super::*;
use crate::api::{Api, Attempt};

const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

impl World {
    fn attempt(&self, seconds_ago: u64, failure: Option<&str>) {
        self.attempt_in(ZONES[0], seconds_ago, failure);
    }

    fn attempt_in(&self, zone: &str, seconds_ago: u64, failure: Option<&str>) {
        let began = before(self.aws.now(), seconds(seconds_ago));
        let details = format!(r#"{{"Subnet ID":"subnet-1","Availability Zone":"{zone}"}}"#);
        let attempt = Attempt { began, failure: failure.map(str::to_owned), details };
        self.aws.lock().attempts.push(attempt);
    }

    async fn out_of_capacity(&self) -> Option<bool> {
        self.refresh().await;
        self.games().launch_failure.as_ref().map(|failure| failure.out_of_capacity)
    }

    /// `games` spans three zones, and has just been raised.
    async fn raised_in_three_zones() -> Self {
        let world = Self::new().await;
        world.aws.lock().group("games").zones = ZONES.map(str::to_owned).into();
        world.registry.set_desired(&PERMIT, &games(), 20).await.unwrap();
        pass(1).await;
        world
    }
}

#[tokio::test(start_paused = true)]
async fn a_launch_has_failed_only_if_it_did_so_since_the_latest_raise() {
    let world = World::new().await;
    world.attempt(1, Some("InsufficientInstanceCapacity"));
    assert_eq!((world.out_of_capacity().await, world.aws.count("launches")), (None, 0));
    world.registry.set_desired(&PERMIT, &games(), 4).await.unwrap();
    assert_eq!(world.out_of_capacity().await, None);
    pass(1).await;
    world.attempt(0, Some("You have requested more vCPU capacity than your current vCPU limit"));
    assert_eq!(world.out_of_capacity().await, Some(true));
    pass(1).await;
    world.attempt(0, Some("InvalidFleetConfiguration"));
    assert_eq!(world.out_of_capacity().await, Some(false));

    pass(1).await;
    world.refresh().await;
    world.aws.lock().group("games").desired = 5;
    assert_eq!(world.out_of_capacity().await, None, "someone else has raised it");
    pass(1).await;
    world.attempt(0, Some("UnfulfillableCapacity"));
    assert_eq!(world.out_of_capacity().await, Some(true));
    pass(1).await;
    world.registry.set_desired(&PERMIT, &games(), 2).await.unwrap();
    assert_eq!(world.games().launch_failure, None);
    world.aws.lock().group("games").instances.pop();
    world.confirm().await;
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

#[tokio::test(start_paused = true)]
async fn a_group_has_not_failed_while_any_zone_delivers() {
    for message in [
        "There is no Spot capacity available that matches your request.",
        "There are not enough free addresses in subnet 'subnet-1' to satisfy the requested number",
    ] {
        let world = World::raised_in_three_zones().await;
        for _ in 0..10 {
            world.attempt(0, Some(message));
            pass(15).await;
            assert_eq!(world.out_of_capacity().await, None, "{message}");
            world.attempt_in(ZONES[1], 0, None);
            pass(15).await;
            assert_eq!(world.out_of_capacity().await, None, "{message}");
        }
        pass(45).await;
        assert_eq!(world.out_of_capacity().await, Some(true), "nothing comes any more");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quota_or_a_failure_in_every_zone_counts_at_once() {
    for (zones, message) in [(&ZONES[..1], "VcpuLimitExceeded"), (&ZONES, "no Spot capacity")] {
        let world = World::raised_in_three_zones().await;
        zones.iter().for_each(|zone| world.attempt_in(zone, 0, Some(message)));
        assert_eq!(world.out_of_capacity().await, Some(true), "{message}");
    }
}
