//! fleetnode's domain types and decisions. Nothing here does I/O, and time is an argument.

pub mod cloud;
pub mod cluster;
pub mod demand;
pub mod forecast;
pub mod min_size;
pub mod planner;
pub mod pod;
pub mod policy;
pub mod resources;
pub mod time;
