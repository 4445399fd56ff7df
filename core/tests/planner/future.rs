//! Demand that is still to come: schedules, rollouts and the forecast.

use std::time::Duration;

use fleetnode_core::cluster::Role;
use fleetnode_core::forecast::Level;

use crate::world::{World, assert_says, at, schedule};

#[test]
fn a_schedule_counts_from_one_boot_time_and_the_lead_before_it_until_it_ends() {
    let mut world = World::arena(6);
    world.boot_times.insert("games".into(), Duration::from_secs(180));
    world.fleet().lead = Duration::from_secs(20);
    world.fleet().known = vec![schedule(1000, 2000, 120), schedule(-500, -100, 150)];
    assert_eq!(world.floor(), 2);
    assert_eq!(world.plan.wake_at, Some(at(800)));
    let next = world.plan.next_change.clone().unwrap();
    assert_eq!((next.at, next.fleet.as_str()), (at(800), "default/arena"));

    assert_eq!(world.wait(799).floor(), 2);
    let group = world.wait(1).first();
    assert_eq!((group.floor, group.waiting), (40, 6));
    assert_says(
        &group.reasons,
        "known demand for 120 replicas (schedule finals). That is 114 more",
    );
    assert_eq!(world.plan.next_change.as_ref().unwrap().at, at(2000));

    world.settle();
    world.wait(200).fleet().replicas = 120;
    world.schedule(true);
    assert!(world.cluster.pending.is_empty());
    assert_eq!(world.floor(), 40, "the schedule is the whole count, not an addition");
}

#[test]
fn a_schedule_counts_earlier_by_the_time_that_its_pods_take_to_start() {
    let mut world = World::arena(6);
    world.boot_times.insert("games".into(), Duration::from_secs(180));
    world.fleet().startup = Duration::from_secs(300);
    world.fleet().known = vec![schedule(1000, 2000, 120)];
    assert_eq!(world.wait(519).floor(), 2);
    assert_eq!(world.wait(1).floor(), 40);
}

#[test]
fn nodes_bought_early_stay_until_the_need_passes() {
    let mut world = World::arena(0);
    world.fleet().lead = Duration::from_secs(3600);
    world.fleet().known = vec![schedule(3600, 4000, 30)];
    world.settle();
    assert_eq!(world.floor(), 10);
    assert_eq!(world.wait(3999).floor(), 10);
    assert!(world.first().removable.is_empty());
    assert_eq!(world.wait(1).floor(), 0);
}

#[test]
fn a_forecast_adds_within_the_scalers_max_unless_the_fleet_is_paused() {
    let mut world = World::running(30);
    world.fleet().forecast = 45;
    world.fleet().forecast_basis = "its trend";
    assert_eq!((world.floor(), world.first().waiting), (15, 0));
    assert_says(
        &world.first().reasons,
        "forecast of 45 replicas (from its trend). That is 15 more here, so 15",
    );
    world.fleet().max_replicas = Some(36);
    assert_eq!(world.floor(), 12);
    world.fleet().forecast_level = Some(Level::Off);
    assert_eq!(world.floor(), 10);
}

fn rollout(new_cpu: i64) -> World {
    let mut world = World::running(30);
    world.pods().for_each(|pod| pod.role = Role::Outgoing);
    world.shape().requests.cpu = new_cpu;
    world.fleet().surge = 6;
    world
}

#[test]
fn a_rollout_counts_old_pods_and_the_surge_each_at_its_own_size() {
    assert_eq!(rollout(1130).floor(), 12);
    assert_eq!(rollout(900).floor(), 12);
    assert_eq!(rollout(500).floor(), 10, "the surge fits the gaps");
    // 6 of surge, and of the other 24 only 8 fit where old ones stop.
    let mut larger = rollout(3000);
    assert_eq!((larger.floor(), larger.first().waiting), (32, 6));
    assert_says(&larger.first().reasons, "will not all fit where its old ones are");
}

#[test]
fn no_pod_of_a_rollout_waits_on_the_nodes_bought_at_its_start() {
    for new_cpu in [500, 1130, 1900, 3000] {
        let mut world = rollout(new_cpu);
        world.buy();
        world.boot();
        for new in 6..=30 {
            world.fleet().replicas = new;
            world.schedule(true);
            assert!(world.cluster.pending.is_empty(), "{new} pods of {new_cpu}m");
            world.pods().find(|pod| pod.role == Role::Outgoing).unwrap().role = Role::Terminating;
            let nodes = world.cluster.nodes.iter_mut();
            nodes.for_each(|node| node.pods.retain(|pod| pod.role != Role::Terminating));
        }
    }
}

#[test]
fn busy_servers_of_an_old_set_count_at_their_own_size() {
    let mut world = World::running(6);
    world.pods().for_each(|pod| pod.pinned = true);
    world.shape().requests.cpu = 3000;
    world.fleet().replicas = 9;
    assert_eq!(world.floor(), 2 + 3);
}

#[test]
fn of_a_stalled_rollout_only_the_surge_counts() {
    let mut world = rollout(3000);
    world.fleet().rollout_stalled = true;
    assert_eq!(world.floor(), 16);
    assert_says(&world.first().reasons, "past its progress deadline");
    world.fleet().known = vec![schedule(0, 9000, 33)];
    assert_eq!(world.floor(), 19, "what a schedule adds still comes");
}

#[test]
fn nothing_is_bought_past_a_quota() {
    let mut world = World::arena(0);
    (world.fleet().known, world.fleet().forecast) = (vec![schedule(0, 600, 100_000)], 500);
    world.fleet().quota = Some(0);
    assert_eq!(world.floor(), 0);
    world.assert_unplaced(100_000, "ResourceQuota");
    (world.fleet().replicas, world.fleet().quota) = (30, Some(9));
    assert_eq!((world.floor(), world.first().waiting), (3, 9));
}
