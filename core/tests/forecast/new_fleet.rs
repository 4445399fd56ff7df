//! A fleet of sessions with no history, whose count can only grow as far as its nodes allow.

use super::*;

const BOOT: i64 = 45;
const PER_NODE: u32 = 6;
const BUFFER: u32 = 10;

/// What came of a rise, a rest of two boot times, and a fall.
#[derive(Debug, Default)]
struct Outcome {
    /// In seconds, over all players.
    wait: u32,
    most_nodes: u32,
    /// The most spare replicas that were forecast from one boot time after the last player got in.
    spare_after_the_peak: u32,
}

/// Players go from 20 to `peak` in `boots` boot times. Those who wait do not show in the count.
fn rise_and_fall(level: Level, peak: u32, boots: i64) -> Outcome {
    let mut story = Story { level, ..Story::new() };
    story.boot_times.insert("games".into(), Duration::from_secs(BOOT as u64));
    let (length, end) = (boots * BOOT, (2 * boots + 3) * BOOT);
    let players = |second: i64| {
        let risen = (second - BOOT).min(end - second).clamp(0, length);
        20 + (peak - 20) * risen as u32 / length as u32
    };
    let mut nodes = vec![(20 + BUFFER) / PER_NODE; BOOT as usize];
    let (mut outcome, mut most_sessions, mut peaked_at) = (Outcome::default(), 0, 0);
    for second in 0..end {
        let ready = *nodes[nodes.len() - BOOT as usize..].iter().min().unwrap();
        let sessions = players(second).min(ready * PER_NODE);
        let replicas = sessions + BUFFER;
        let floor = story.see(second, replicas).max(replicas);
        // The shortest hold that makes sense: a node that was asked for is not cancelled.
        let asked = nodes.last().copied().filter(|asked| *asked > ready).unwrap_or(0);
        nodes.push(floor.div_ceil(PER_NODE).max(asked));

        outcome.wait += players(second) - sessions;
        if sessions > most_sessions {
            (most_sessions, peaked_at, outcome.spare_after_the_peak) = (sessions, second, 0);
        } else if second > peaked_at + BOOT + 15 {
            outcome.spare_after_the_peak = outcome.spare_after_the_peak.max(floor - replicas);
        }
    }
    Outcome { most_nodes: *nodes.iter().max().unwrap(), ..outcome }
}

#[test]
fn a_steady_rise_is_met_early_with_little_to_spare_at_its_end_and_nothing_after() {
    for (peak, boots) in [(130, 8), (200, 10), (200, 8), (300, 10)] {
        let (alone, outcome) =
            (rise_and_fall(Level::Off, peak, boots), rise_and_fall(Level::Balanced, peak, boots));
        let needed = (peak + BUFFER).div_ceil(PER_NODE);
        assert!(outcome.wait * 10 < alone.wait, "{peak} {boots}: {outcome:?} {alone:?}");
        assert!(outcome.most_nodes * 4 <= needed * 5, "{peak} {boots}: {outcome:?}");
        assert!(outcome.spare_after_the_peak < PER_NODE, "{peak} {boots}: {outcome:?}");
    }
}

#[test]
fn the_burst_with_which_a_fleet_catches_up_is_not_taken_for_its_pace() {
    // 30 more players each boot time, of whom only a third get in until the fifth.
    let players = |second: i64| 100 + (second / 4) as u32;
    let admitted = |second: i64| {
        let late = (second.min(480) - 4 * (second - 480).max(0)).max(0);
        players(second) - (late / 6) as u32
    };
    let mut story = Story::new();
    story.play(0..605, admitted);
    let forecast = story.demand().forecast;
    assert!((players(720)..=players(840) + 10).contains(&forecast), "{forecast}");
    assert_eq!(story.demand().forecast_basis, "its rise so far");
}
