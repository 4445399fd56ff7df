//! Seeded fault schedules against the real planner and executor, in all three modes.
//!
//! `FLEETNODE_FAULT_SCHEDULES` sets how many run. A failure names its seed, and
//! `FLEETNODE_FAULT_SEED` runs that one alone, with fleetnode's log.

mod flaky;
mod others;
mod world;

use futures::executor::block_on;
use tracing_subscriber::util::SubscriberInitExt;

use crate::executor::Mode;
use world::{Sabotage, World};

const QUICK_SHARE: u64 = 150;
const MODES: [Mode; 3] = [Mode::Plugin, Mode::Alongside, Mode::Standalone];

fn run(seed: u64, mode: Mode, sabotage: Sabotage) -> Result<(), String> {
    block_on(World::new(seed, mode, sabotage).run())
}

#[test]
fn no_fault_schedule_breaks_a_promise() {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let only = setting("FLEETNODE_FAULT_SEED");
    let seeds = match only {
        Some(seed) => seed..seed + 1,
        None => 0..setting("FLEETNODE_FAULT_SCHEDULES").unwrap_or(QUICK_SHARE),
    };
    let _log = only.map(|_| {
        tracing_subscriber::fmt().without_time().with_test_writer().finish().set_default()
    });
    let count = seeds.end - seeds.start;
    let broken: Vec<_> = seeds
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
        (0..3000).filter_map(|seed| run(seed, mode, sabotage).err()).any(|e| e.contains(words));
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
