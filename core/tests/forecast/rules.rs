//! Each fleet picks its own rule.

use super::*;

/// For how many samples a node boots, and stays unneeded.
const BOOT: usize = 12;
const UNNEEDED: usize = 60;

/// A fleet's replicas each 10 s, with what was forecast and why.
struct Replay {
    replicas: Vec<u32>,
    floors: Vec<u32>,
    bases: Vec<&'static str>,
}

impl Story {
    fn replay(&mut self, seconds: Range<i64>, demand: impl Fn(i64) -> u32) -> Replay {
        let mut replay = Replay { replicas: Vec::new(), floors: Vec::new(), bases: Vec::new() };
        for second in seconds.step_by(10) {
            let replicas = demand(second);
            replay.replicas.push(replicas);
            replay.floors.push(self.see(second, replicas).max(replicas));
            replay.bases.push(self.demand().forecast_basis);
        }
        replay
    }
}

impl Replay {
    /// The replicas that waited, and the room that was paid for, with these floors.
    fn wait_and_cost(&self, floors: &[u32]) -> (u64, u64) {
        let most = |floors: &[u32]| u64::from(*floors.iter().max().unwrap());
        let spans = floors.windows(UNNEEDED).zip(&self.replicas[UNNEEDED - 1..]);
        spans.fold((0, 0), |(wait, cost), (floors, replicas)| {
            let ready = most(&floors[..UNNEEDED - BOOT]);
            (wait + u64::from(*replicas).saturating_sub(ready), cost + most(floors))
        })
    }

    /// The forecast's wait, and that of the least fixed headroom that costs as much.
    fn waits(&self) -> (u64, u64) {
        let (wait, cost) = self.wait_and_cost(&self.floors);
        let headroom = |per_mille: u32| {
            let floors = self.replicas.iter().map(|count| count + count * per_mille / 1000);
            self.wait_and_cost(&Vec::from_iter(floors))
        };
        let least = Vec::from_iter(0..1000).partition_point(|it| headroom(*it).1 < cost);
        (wait, headroom(least as u32).0)
    }

    /// The rule that was named most often.
    fn rule(&self) -> &'static str {
        let mut counts = BTreeMap::<&str, usize>::new();
        for basis in self.bases.iter().filter(|basis| !basis.is_empty()) {
            *counts.entry(basis).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).unwrap().0
    }
}

#[test]
fn noise_is_met_without_a_trend_and_waves_with_one_and_each_beats_headroom() {
    let mut story = Story::new();
    story.play(0..DAY, spiky);
    let noise = story.replay(DAY..3 * DAY, spiky);
    assert!(!noise.rule().contains("trend"), "{}", noise.rule());
    let (wait, with_headroom) = noise.waits();
    assert!(wait < with_headroom, "{wait} {with_headroom}");

    let smooth = Story::new().replay(0..DAY, waves);
    assert!(smooth.rule().contains("trend"), "{}", smooth.rule());
    let (wait, with_headroom) = smooth.waits();
    assert!(wait * 4 < with_headroom, "{wait} {with_headroom}");
}

#[test]
fn a_fleet_that_changes_its_ways_changes_its_rule() {
    let mut story = Story::new();
    let before = story.replay(0..DAY, waves).rule();
    story.play(DAY..2 * DAY, spiky);
    let after = story.replay(2 * DAY..3 * DAY, spiky).rule();
    assert!(before.contains("latest") && !after.contains("latest"), "{before}; {after}");
}

#[test]
fn no_rule_ignores_a_steady_rise() {
    let mut story = Story::new();
    story.play(0..DAY, spiky);
    let ramp = |second: i64| 1000 + 3 * (second - DAY) as u32;
    story.play(DAY..DAY + 10 * MINUTE, ramp);
    assert!(story.demand().forecast >= ramp(DAY + 11 * MINUTE), "{}", story.demand().forecast);
}

#[test]
fn a_rise_at_the_same_time_each_day_is_bought_for_before_it_starts() {
    // Too gentle for a jump. The fleet falls for the rest of the day, so it has no rising trend.
    let day = |second: i64| match second % DAY - 8 * HOUR {
        since @ 0..HOUR => 1000 + (since * 2300 / HOUR) as u32,
        since => 3300 - ((since - HOUR).rem_euclid(DAY) * 2300 / (23 * HOUR)) as u32,
    };
    let mut story = Story::new();
    let fifth = 4 * DAY + 8 * HOUR;
    story.play(0..fifth - 100, day);
    assert_eq!(story.demand().forecast_basis, "its daily pattern and recent error");
    assert!(story.demand().forecast >= day(fifth + 100), "{}", story.demand().forecast);
}

#[test]
fn a_margin_from_a_large_past_does_not_dwarf_a_small_fleet() {
    let mut story = Story::new();
    story.play(0..DAY, spiky);
    story.play(DAY..DAY + 30 * MINUTE, noisy(10, 1));
    let Replay { floors, bases, .. } = story.replay(DAY + 30 * MINUTE..DAY + HOUR, noisy(10, 1));
    let by_rule = floors.iter().zip(bases).filter(|(_, basis)| !basis.contains("jump"));
    let (most, basis) = by_rule.max().unwrap();
    assert!((12..=40).contains(most), "{most} from {basis}");
}

#[test]
fn a_change_of_level_takes_effect_at_once_whatever_the_rule() {
    let mut story = Story::new();
    story.play(0..DAY, spiky);
    let forecasts = [Level::Lean, Level::Balanced, Level::Eager]
        .map(|level| Story { level, ..story.clone() }.see(DAY, 950));
    assert!(forecasts.is_sorted_by(|less, more| less + 20 < *more), "{forecasts:?}");
}
