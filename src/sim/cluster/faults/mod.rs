//! Seeded fault schedules against the real cycle, executor and AWS registry, in all three modes.
//! Half of them retire surplus nodes, and most of those cordoned, outdated and interrupted ones too.
//!
//! `FLEETNODE_FAULT_SCHEDULES` sets how many run, and `FLEETNODE_FAULT_FIRST_SEED` the first. A
//! failure names its seed, and `FLEETNODE_FAULT_SEED` runs that one alone, with its log.

#![allow(clippy::unwrap_used, reason = "clippy does not see that this is all test code")]

mod account;
mod aws;
mod kubernetes;
mod link;
mod others;
mod process;
mod promises;
mod rolls;
mod schedule;
mod world;

use tracing_subscriber::util::SubscriberInitExt;

use crate::executor::Mode;
use schedule::Schedule;
use world::Sabotage;

const QUICK_SHARE: u64 = 150;
const MODES: [Mode; 3] = [Mode::Plugin, Mode::Alongside, Mode::Standalone];

/// The number of writes that were made, or the promise that was broken.
fn run(seed: u64, mode: Mode, sabotage: Sabotage) -> Result<u32, String> {
    run_with(seed, mode, sabotage, seed / MODES.len() as u64 % 2 == 1)
}

fn run_with(seed: u64, mode: Mode, sabotage: Sabotage, retiring: bool) -> Result<u32, String> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    fastrand::seed(seed);
    runtime.block_on(async { Schedule::new(mode, sabotage, retiring).run().await })
}

#[test]
fn no_fault_schedule_breaks_a_promise() {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let only = setting("FLEETNODE_FAULT_SEED");
    let first = only.or(setting("FLEETNODE_FAULT_FIRST_SEED")).unwrap_or(0);
    let count = only.map_or(setting("FLEETNODE_FAULT_SCHEDULES").unwrap_or(QUICK_SHARE), |_| 1);
    let _log = only.map(|_| {
        let log = tracing_subscriber::fmt().with_ansi(false).with_target(false).with_level(false);
        log.with_timer(world::Uptime::default()).with_test_writer().finish().set_default()
    });
    let broken: Vec<_> = (first..first + count)
        .filter_map(|seed| {
            let mode = MODES[seed as usize % MODES.len()];
            let promise = run(seed, mode, Sabotage::None).err()?;
            Some(format!("seed {seed}, {mode:?}: {promise}"))
        })
        .collect();
    assert!(broken.is_empty(), "{} of {count} failed:\n{}", broken.len(), broken.join("\n"));
}

#[test]
fn a_seed_gives_the_same_schedule_every_time() {
    for (seed, mode) in (0..6).zip(MODES.into_iter().cycle()) {
        assert_eq!(run(seed, mode, Sabotage::None), run(seed, mode, Sabotage::None));
    }
}

/// Some schedule that keeps every promise breaks this one under the sabotage.
fn assert_caught(mode: Mode, sabotage: Sabotage, words: &str) {
    // Only retiring deletes replicas. It would only slow down the search for the other faults.
    let retiring = sabotage == Sabotage::UnconditionalWrites;
    let caught = (0..1500).any(|seed| {
        run_with(seed, mode, sabotage, retiring).is_err_and(|promise| promise.contains(words))
            && run_with(seed, mode, Sabotage::None, retiring).is_ok()
    });
    assert!(caught, "no schedule noticed {sabotage:?}");
}

#[test]
fn a_write_that_is_sent_again_after_a_lost_reply_ends_instances() {
    assert_caught(Mode::Standalone, Sabotage::Retries, "as a victim");
    assert_caught(Mode::Plugin, Sabotage::Retries, "as a victim");
}

#[test]
fn without_the_gate_a_write_starts_after_its_term() {
    assert_caught(Mode::Standalone, Sabotage::EndlessTerms, "after its term");
}

#[test]
fn without_its_cluster_tag_a_foreign_group_is_written_to() {
    assert_caught(Mode::Standalone, Sabotage::MistaggedGroup, "another cluster");
}

#[test]
fn without_the_last_check_a_busy_node_is_terminated() {
    assert_caught(Mode::Plugin, Sabotage::BlindChecks, "busy");
    assert_caught(Mode::Standalone, Sabotage::BlindChecks, "busy");
}

#[test]
fn without_the_conditional_write_a_move_ends_a_session() {
    for mode in MODES {
        assert_caught(mode, Sabotage::UnconditionalWrites, "was deleted in a session");
    }
}

#[test]
fn without_the_records_a_peak_becomes_the_minimum() {
    assert_caught(Mode::Alongside, Sabotage::LostRecords, "permanent");
}

#[test]
fn without_the_records_protection_is_left_behind() {
    assert_caught(Mode::Plugin, Sabotage::LostRecords, "is protected");
}

#[test]
fn without_the_records_an_instance_is_decremented_twice() {
    assert_caught(Mode::Plugin, Sabotage::LostRecords, "twice");
}
