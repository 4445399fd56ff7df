//! The time that a fleet's pods take to start on a new node.

use fleetnode_core::cluster::{Node, Pod, Role, Started};

use super::*;

fn replica(created: i64, ready: i64) -> Pod {
    let started = Started::new(at(created), at(ready));
    Pod { fleet: Some(0), role: Role::Replica, started, ..Pod::default() }
}

impl Story {
    /// A node is Ready at `second`, and has pods that are created and Ready so many seconds later.
    /// Returns the startup that is allowed for after that.
    fn node_joins(&mut self, second: i64, pods: &[(i64, i64)]) -> u64 {
        let (created, ready_changed) = (at(second - 20), at(second));
        let name = format!("node-{second}").into();
        self.play(self.wake.min(second - 30)..second, |_| 50);
        self.cluster.nodes.push(Node {
            name,
            created,
            ready: true,
            ready_changed,
            ..Node::default()
        });
        for (created, ready) in pods {
            // Each replaces the one before, as short jobs do.
            let pod = replica(second + created, second + ready);
            self.cluster.nodes.last_mut().unwrap().pods = vec![pod];
            self.see(second + ready + 1, 50);
        }
        self.demand().startup.as_secs()
    }

    /// The same for several nodes, an hour apart.
    fn nodes_join(&mut self, hours: Range<i64>, pods: &[(i64, i64)]) -> Vec<u64> {
        hours.map(|hour| self.node_joins(hour * HOUR, pods)).collect()
    }
}

#[test]
fn it_runs_from_the_ready_node_to_its_first_ready_pod_and_survives_a_restart() {
    let mut story = Story::new();
    let pulled_then_cached = [(-100, 240), (300, 302), (400, 402), (500, 502)];
    assert_eq!(story.nodes_join(1..4, &pulled_then_cached), [0, 240, 240]);
    story.restart();
    story.see(4 * HOUR, 50);
    assert_eq!(story.demand().startup.as_secs(), 240);
}

#[test]
fn the_odd_slow_start_does_not_count_and_a_lasting_change_does() {
    let mut story = Story::new();
    story.nodes_join(1..4, &[(-100, 5)]);
    assert_eq!(story.nodes_join(4..5, &[(-100, 500)]), [5]);
    assert_eq!(story.nodes_join(5..20, &[(-100, 200)])[14], 200);
    assert_eq!(story.nodes_join(20..35, &[(-100, 5)])[14], 5);
}

#[test]
fn a_node_that_came_early_can_lengthen_it_but_not_shorten_it() {
    let mut story = Story::new();
    assert_eq!(story.nodes_join(1..4, &[(60, 300)])[2], 240);
    assert_eq!(story.nodes_join(4..24, &[(300, 302)])[19], 240);
}

#[test]
fn a_node_from_before_the_start_tells_nothing() {
    let mut story = Story::new();
    story.see(100, 50);
    let node = |name: &str| Node {
        name: name.into(),
        created: at(0),
        ready: true,
        ready_changed: at(20),
        pods: vec![replica(0, 200)],
        ..Node::default()
    };
    story.cluster.nodes = ["a", "b", "c"].map(node).into();
    story.see(201, 50);
    assert_eq!(story.demand().startup, Duration::ZERO);
}

#[test]
fn a_fleet_that_starts_slowly_is_forecast_that_much_further_ahead() {
    let mut story = Story::new();
    story.nodes_join(1..4, &[(-100, 480)]);
    let ramp = |second: i64| 50 + (second - 4 * HOUR) as u32;
    story.play(4 * HOUR..5 * HOUR, ramp);
    assert!(story.demand().forecast >= ramp(5 * HOUR + 120 + 480));

    let jump = pulse(DAY, 12 * HOUR, HOUR);
    story.play(DAY..4 * DAY + 12 * HOUR - 120 - 480, jump);
    assert!(story.demand().forecast >= 500);
}
