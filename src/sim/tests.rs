//! The model's arithmetic, and what fleetnode must achieve under it on made-up services.

use std::time::Duration;

use fleetnode_core::forecast::Level;

use super::trace::{Point, Trace};
use super::*;

const HOUR: usize = 360;
const DAY: usize = 24 * HOUR;

fn steps(replicas: impl IntoIterator<Item = u32>) -> Steps {
    Steps { replicas: replicas.into_iter().collect(), ..example(None) }
}

fn compare(steps: &Steps, model: Model) -> Comparison<'_> {
    Comparison::new(steps, model, &mut Progress::hidden())
}

fn interpolated(rows: &[(f64, f64)], peak: Option<u32>) -> Vec<u32> {
    let points = rows.iter().map(|&(seconds, value)| Point { line: 1, seconds, value }).collect();
    Trace { name: None, points }.steps("", peak).unwrap().replicas
}

#[test]
fn rows_are_interpolated_scaled_and_rounded_up() {
    assert_eq!(interpolated(&[(5.0, 0.0), (35.0, 10.0), (50.0, 1.0)], None), [0, 4, 7, 10, 4]);
    assert_eq!(interpolated(&[(0.0, 0.1), (20.0, 0.3)], Some(30)), [10, 20, 30]);
    assert_eq!(interpolated(&[(0.0, 0.0), (10.0, 0.0)], Some(30)), [0, 0]);
}

#[test]
fn a_node_costs_from_launch_holds_pods_after_its_boot_and_goes_once_unneeded() {
    let (boot_time, unneeded_time) = (Duration::from_secs(20), Duration::from_secs(30));
    let model = Model { pods_per_node: 10, boot_time, unneeded_time, ..Model::default() };
    let replicas = [10, 25, 25, 25, 5, 5, 5, 15];
    let reactive = strategy::reactive(&replicas, model);
    assert_eq!(reactive.capacity, [10, 10, 10, 30, 30, 30, 10, 10]);
    assert_eq!(reactive.wait_pod_hours, (15.0 + 15.0 + 5.0) / 360.0);
    assert_eq!(reactive.node_hours, (1.0 + 5.0 * 3.0 + 1.0 + 2.0) / 360.0);
    assert_eq!(strategy::oracle(&replicas, model).capacity, [30, 30, 30, 30, 30, 30, 20, 20]);
}

#[test]
fn changing_the_future_changes_no_earlier_floor() {
    let day = example(None);
    let floors =
        |steps: &Steps| strategy::fleetnode(steps, Model::default(), &mut Progress::hidden());
    let before = floors(&day);
    for turn in [1, HOUR, 18 * HOUR] {
        let mut changed = steps(day.replicas[..turn + HOUR].iter().copied());
        changed.replicas[turn..].iter_mut().for_each(|replicas| *replicas *= 3);
        let after = floors(&changed);
        assert_eq!(after[..turn], before[..turn]);
        assert_ne!(after[turn], before[turn]);
    }
}

#[test]
fn a_daily_jump_causes_no_wait_from_the_fourth_day_at_under_five_percent() {
    // A trace with a row each minute, or each five or fifteen, spreads the jump over that time.
    for (rise, length) in [(1, HOUR), (6, HOUR / 6), (30, 2 * HOUR), (90, 3 * HOUR)] {
        let week = steps((0..7 * DAY).map(|step| {
            let since = (step % DAY).checked_sub(9 * HOUR).filter(|since| *since < length);
            50 + since.map_or(0, |since| 450 * since.min(rise) / rise) as u32
        }));
        let comparison = compare(&week, Model::default());
        let waiting = comparison.fleetnode.waiting(&week.replicas);
        assert!(waiting[2 * DAY..3 * DAY].iter().any(|pods| *pods > 0));
        assert!(waiting[3 * DAY..].iter().all(|pods| *pods == 0), "over {rise} steps");
        assert!(comparison.extra_percent(&comparison.fleetnode) < 5.0, "over {rise} steps");
    }
}

#[test]
fn a_flat_fleet_and_one_manual_jump_get_no_spare_node() {
    let scaled = steps((0..3 * HOUR).map(|step| if step < HOUR { 16 } else { 208 }));
    let comparison = compare(&scaled, Model::default());
    assert_eq!(comparison.floors, Vec::from_iter(scaled.replicas.iter().map(|count| count / 16)));
    assert_eq!(comparison.headroom_share, 0.0);
}

#[test]
fn fleetnode_beats_headroom_of_the_same_cost_at_any_size_and_boot_time() {
    for (peak, pods_per_node, boot_time) in
        [(2000, 16, 120), (2000, 4, 60), (9000, 50, 300), (250, 4, 120)]
    {
        let day = example(Some(peak));
        let model =
            Model { pods_per_node, boot_time: Duration::from_secs(boot_time), ..Model::default() };
        let it = compare(&day, model);
        let (extra, wait) = (it.extra_percent(&it.fleetnode), it.fleetnode.wait_pod_hours);
        assert!(extra < 9.0 && (it.extra_percent(&it.headroom) - extra).abs() < 0.1, "{model:?}");
        assert!(wait * 15.0 < it.reactive.wait_pod_hours, "{model:?}: {wait}");
        assert!(wait * 1.3 < it.headroom.wait_pod_hours, "{model:?}: {wait}");
        assert_eq!(it.oracle.wait_pod_hours, 0.0);
    }
}

#[test]
fn each_level_buys_less_wait_with_more_nodes() {
    let day = example(None);
    let outcomes = [Level::Off, Level::Lean, Level::Balanced, Level::Eager]
        .map(|level| compare(&day, Model { level, ..Model::default() }).fleetnode);
    assert!(outcomes.is_sorted_by(|a, b| a.node_hours < b.node_hours && a.wait_pod_hours > b.wait_pod_hours));
    assert_eq!(outcomes[0].capacity, strategy::reactive(&day.replicas, Model::default()).capacity);
}

#[test]
fn figures_have_their_thousands_parted() {
    let figures = [(0.0, 1), (999.96, 1), (1_234_567.0, 0)]
        .map(|(it, decimals)| summary::figure(it, decimals));
    assert_eq!(figures, ["0.0", "1,000.0", "1,234,567"]);
}
