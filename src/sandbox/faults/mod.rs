//! Seeded fault schedules against the real planner and executor, in all three modes.
//!
//! `FLEETNODE_FAULT_SCHEDULES` sets how many run; a failure names its seed.

mod flaky;
mod others;
mod world;

use futures::executor::block_on;

use crate::executor::Mode;
use world::{Sabotage, World};

const QUICK_SHARE: u64 = 150;
const MODES: [Mode; 3] = [Mode::Plugin, Mode::Alongside, Mode::Standalone];

fn run(seed: u64, mode: Mode, sabotage: Sabotage) -> Result<(), String> {
    block_on(World::new(seed, mode, sabotage).run())
}

#[test]
fn no_fault_schedule_breaks_a_promise() {
    let count =
        std::env::var("FLEETNODE_FAULT_SCHEDULES").map_or(QUICK_SHARE, |n| n.parse().unwrap());
    let broken: Vec<_> = (0..count)
        .filter_map(|seed| {
            let mode = MODES[seed as usize % MODES.len()];
            let fault = run(seed, mode, Sabotage::None).err()?;
            Some(format!("seed {seed}, {mode:?}: {fault}"))
        })
        .collect();
    let first = &broken[..broken.len().min(10)];
    assert!(broken.is_empty(), "{} of {count} schedules failed: {first:#?}", broken.len());
}

fn assert_caught(mode: Mode, sabotage: Sabotage, words: &str) {
    let caught =
        (0..300).filter_map(|seed| run(seed, mode, sabotage).err()).any(|e| e.contains(words));
    assert!(caught, "no schedule noticed {sabotage:?}");
}

#[test]
fn without_the_last_check_a_busy_node_is_terminated() {
    assert_caught(Mode::Plugin, Sabotage::BlindChecks, "busy");
    assert_caught(Mode::Standalone, Sabotage::BlindChecks, "busy");
}

#[test]
fn without_the_records_a_peak_becomes_the_minimum() {
    assert_caught(Mode::Alongside, Sabotage::LostRecords, "permanent");
}

#[test]
fn without_the_records_an_instance_is_decremented_twice() {
    assert_caught(Mode::Plugin, Sabotage::LostRecords, "twice");
}
