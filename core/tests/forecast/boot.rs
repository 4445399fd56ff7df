//! Boot times.

use fleetnode_core::cloud::{Bounds, Group, Instance, InstanceState, LaunchFailure};
use fleetnode_core::cluster::Node;

use super::*;

struct Cloud {
    learned: Learned,
    cluster: Cluster,
    group: Group,
    second: i64,
}

impl Cloud {
    fn new() -> Self {
        let group = Group::new("games".into(), Bounds { min: 0, max: 100 });
        Self { learned: Learned::default(), cluster: Cluster::default(), group, second: 0 }
    }

    /// The boot time as it is seen this many seconds later.
    fn after(&mut self, seconds: i64) -> u64 {
        self.second += seconds;
        let groups = [Arc::new(self.group.clone())];
        self.learned.boot_times(&self.cluster, &groups, None, at(self.second))["games"].as_secs()
    }

    fn list_instance(&mut self) {
        let id = format!("i-{}", self.group.instances.len());
        self.group.instances.push(Instance::new(id.as_str().into(), &id, InstanceState::Pending));
    }

    /// The newest instance's node becomes Ready this many seconds from now.
    fn ready_in(&mut self, seconds: i64) {
        let provider_id = Arc::clone(&self.group.instances.last().unwrap().provider_id);
        let ready_changed = at(self.second + seconds);
        self.cluster.nodes.push(Node {
            provider_id,
            ready: true,
            ready_changed,
            ..Node::default()
        });
    }

    /// One launch. The cloud lists it after 20 s, and its node is seen 7 s late.
    fn boot(&mut self, seconds: i64) -> u64 {
        self.after(60);
        self.group.desired += 1;
        self.after(0);
        self.list_instance();
        self.after(20);
        self.ready_in(seconds - 20);
        self.after(seconds - 20 + 7)
    }
}

#[test]
fn it_is_learned_from_the_request_and_the_odd_slow_boot_does_not_count() {
    let mut cloud = Cloud::new();
    let learned = [900, 45, 45, 45, 45, 1200, 45].map(|seconds| cloud.boot(seconds));
    assert_eq!(learned, [120, 120, 45, 45, 45, 45, 45]);
}

#[test]
fn it_follows_a_lasting_change_and_survives_a_restart() {
    let mut cloud = Cloud::new();
    assert_eq!([60; 30].map(|seconds| cloud.boot(seconds))[29], 60);
    assert_eq!([300; 6].map(|seconds| cloud.boot(seconds))[5], 300);
    cloud.learned = Learned::decode(&cloud.learned.encode()).unwrap();
    assert_eq!(cloud.after(1), 300);
}

#[test]
fn a_given_boot_time_is_fixed() {
    let mut cloud = Cloud::new();
    assert_eq!([45; 3].map(|seconds| cloud.boot(seconds))[2], 45);
    let (groups, fixed) = ([Arc::new(cloud.group)], Duration::from_secs(200));
    assert_eq!(
        cloud.learned.boot_times(&cloud.cluster, &groups, Some(fixed), at(DAY))["games"],
        fixed
    );
}

#[test]
fn instances_from_before_the_start_are_not_timed() {
    let mut cloud = Cloud::new();
    for _ in 0..3 {
        cloud.list_instance();
        cloud.ready_in(15);
    }
    let nodes = std::mem::take(&mut cloud.cluster.nodes);
    cloud.after(0);
    cloud.cluster.nodes = nodes;
    assert_eq!(cloud.after(15), 120);
}

#[test]
fn a_wait_for_capacity_is_no_boot_time() {
    let mut cloud = Cloud::new();
    cloud.after(0);
    cloud.group.desired = 3;
    cloud.after(1);
    let failure = LaunchFailure { at: at(5), out_of_capacity: true, message: String::new() };
    cloud.group.launch_failure = Some(failure);
    cloud.after(10);
    for _ in 0..3 {
        cloud.list_instance();
        cloud.after(600);
        cloud.ready_in(50);
        cloud.after(50);
    }
    assert_eq!(cloud.after(0), 50);
}

#[test]
fn a_new_leader_adopts_what_the_last_one_timed() {
    let (mut leader, mut standby) = (Cloud::new(), Cloud::new());
    assert_eq!([90; 3].map(|seconds| leader.boot(seconds))[2], 90);
    assert_eq!([30; 3].map(|seconds| standby.boot(seconds))[2], 30);
    standby.learned.adopt_boot_times(Learned::decode(&leader.learned.encode()).unwrap());
    assert_eq!(standby.after(1), 90);
}

#[test]
fn the_stragglers_of_a_large_raise_do_not_decide() {
    let mut cloud = Cloud::new();
    cloud.after(0);
    cloud.group.desired = 40;
    cloud.after(0);
    for place in 0..40 {
        cloud.list_instance();
        cloud.ready_in(if place % 6 == 3 { 400 } else { 50 });
    }
    let nodes = std::mem::take(&mut cloud.cluster.nodes);
    cloud.after(0);
    cloud.cluster.nodes = nodes;
    assert_eq!(cloud.after(400), 50);
}

#[test]
fn a_launch_that_is_first_seen_half_done_is_not_timed() {
    let mut cloud = Cloud::new();
    cloud.after(0);
    for _ in 0..3 {
        cloud.group.desired += 1;
        cloud.list_instance();
        cloud.after(60);
        cloud.ready_in(15);
        assert_eq!(cloud.after(15), 120);
    }
}
