//! The planner through its public API: stories on a fake clock, and properties of random clusters.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod capacity;
mod choice;
mod demand;
mod future;
mod kubernetes;
mod model;
mod properties;
mod removal;
mod shortfall;
mod world;
