//! The planner through its public API: stories on a fake clock, and properties of random clusters.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod breakdown;
mod capacity;
mod choice;
mod clocks;
mod cycle;
mod demand;
mod future;
mod kubernetes;
mod model;
mod next_node;
mod ownership;
mod properties;
mod refusals;
mod removal;
mod replacing;
mod retiring;
mod rules;
mod scarcity;
mod shortfall;
mod stages;
mod world;
