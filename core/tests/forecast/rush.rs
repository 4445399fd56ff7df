//! A fleet whose buffer runs out, so that those who wait do not show in its count.

use fleetnode_core::cluster::{Node, Pod, PodKind, Role};

use super::*;

const PER_NODE: u32 = 6;

/// A fleet with a buffer, on a group that keeps each node for two boot times after it is needed.
#[derive(Clone, Copy)]
struct Arena {
    boot: i64,
    buffer: u32,
    /// Whether the forecast is told what its count is made of.
    buffered: bool,
    most_nodes: u32,
    /// The idle replicas that are always still starting.
    starting: u32,
}

const ARENA: Arena =
    Arena { boot: 60, buffer: 10, buffered: true, most_nodes: u32::MAX, starting: 0 };

#[derive(Debug, Default)]
struct Outcome {
    /// In seconds, over all players.
    wait: u32,
    node_seconds: u32,
    most_forecast: u32,
    last_forecast: u32,
}

impl Arena {
    fn play(self, seconds: i64, players: impl Fn(i64) -> u32) -> Outcome {
        let (mut story, mut outcome) = (Story::new(), Outcome::default());
        story.boot_times.insert("games".into(), Duration::from_secs(self.boot as u64));
        story.demand().buffered = self.buffered;
        let boot = self.boot as usize;
        let mut floors = vec![(players(0) + self.buffer).div_ceil(PER_NODE); 3 * boot];
        let most = |floors: &[u32]| *floors.iter().rev().take(2 * boot).max().unwrap();
        for second in 0..seconds {
            let room = most(&floors[..floors.len() - boot]).min(most(&floors)) * PER_NODE;
            let sessions = players(second).min(room);
            let replicas = sessions + self.buffer;
            let pod = Pod { fleet: Some(0), role: Role::Replica, ..Pod::default() };
            let pods = (0..replicas.min(room)).map(|n| match n < sessions {
                true => Pod { kind: PodKind::Session, ..pod.clone() },
                false => Pod { ready: n >= sessions + self.starting, ..pod.clone() },
            });
            story.cluster.nodes = vec![Node { pods: pods.collect(), ..Node::default() }];
            let pending = replicas.saturating_sub(room) as usize;
            story.cluster.pending = vec![Pod { unschedulable: true, ..pod }; pending];

            outcome.last_forecast = story.see(second, replicas);
            let floor = outcome.last_forecast.max(replicas).div_ceil(PER_NODE);
            floors.push(floor.min(self.most_nodes));
            outcome.wait += players(second) - sessions;
            outcome.node_seconds += most(&floors);
            outcome.most_forecast = outcome.most_forecast.max(outcome.last_forecast);
        }
        outcome
    }
}

/// From `start` on, players come at random for `length` seconds, `more` of them on average.
fn arrivals(seed: u64, first: u32, more: u32, start: i64, length: i64) -> impl Fn(i64) -> u32 {
    let mut random = fastrand::Rng::with_seed(seed);
    let times: Vec<_> = (0..more).map(|_| start + random.i64(0..length)).collect();
    move |second| first + times.iter().filter(|at| **at <= second).count() as u32
}

/// The sums over a few seeds, with the forecast told of the buffer and not.
fn both<F: Fn(i64) -> u32>(arena: Arena, seconds: i64, players: impl Fn(u64) -> F) -> [Outcome; 2] {
    [true, false].map(|buffered| {
        let runs = (0..6).map(|seed| Arena { buffered, ..arena }.play(seconds, players(seed)));
        runs.fold(Outcome::default(), |sum, it| Outcome {
            wait: sum.wait + it.wait,
            node_seconds: sum.node_seconds + it.node_seconds,
            ..it
        })
    })
}

#[test]
fn a_rush_that_outruns_the_buffer_waits_under_half_as_long_for_under_a_tenth_more() {
    for (boot, buffer, first, more, boots) in
        [(60, 10, 30, 160, 5), (120, 10, 100, 200, 5), (120, 40, 1000, 1000, 5)]
    {
        let players = |seed| arrivals(seed, first, more, 60 + seed as i64, boots * boot);
        let [told, blind] = both(Arena { boot, buffer, ..ARENA }, (boots + 8) * boot, players);
        assert!(told.wait * 2 < blind.wait, "{more}: {told:?} {blind:?}");
        assert!(told.node_seconds * 10 < blind.node_seconds * 11, "{more}: {told:?} {blind:?}");
        assert_eq!(told.last_forecast, 0);
    }
}

#[test]
fn a_burst_that_empties_the_buffer_at_once_has_no_pace() {
    let outcome = ARENA.play(55, |second| if second < 15 { 30 } else { 60 });
    assert!(outcome.wait > 0);
    assert_eq!(outcome.most_forecast, 0);
}

#[test]
fn steady_demand_that_empties_a_small_buffer_by_chance_costs_little_more() {
    // 300 sessions of ten minutes.
    let players = |seed| {
        let came = arrivals(seed, 0, 1500, -600, 3000);
        move |second| came(second) - came(second - 600)
    };
    let [told, blind] = both(Arena { boot: 120, buffer: 5, ..ARENA }, 2400, players);
    assert!(told.wait <= blind.wait, "{told:?} {blind:?}");
    assert!(told.node_seconds * 100 < blind.node_seconds * 102, "{told:?} {blind:?}");
}

#[test]
fn a_rush_is_forecast_at_twice_the_replicas_at_most_and_given_up_if_no_node_comes() {
    let players = |second: i64| 30 + (second - 60).max(0) as u32 / 2;
    let outcome = Arena { most_nodes: 7, ..ARENA }.play(300, players);
    assert_eq!((outcome.most_forecast, outcome.last_forecast), (2 * (42 + 10), 0));
}

#[test]
fn a_rush_ends_once_pods_have_nodes_although_most_of_the_buffer_is_always_starting() {
    // A minute's rush, and then a slow rise.
    let players = |second: i64| (30 + (second - 60).clamp(0, 60) / 2 + second / 30) as u32;
    let outcome = Arena { starting: 8, ..ARENA }.play(600, players);
    assert!(outcome.most_forecast > players(120) + 30, "{outcome:?}");
    assert!(outcome.last_forecast < players(600) + 10 + PER_NODE, "{outcome:?}");
}
