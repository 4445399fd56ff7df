//! fleetnode's domain types and decisions. Nothing here does I/O, and time is an argument.
//!
//! [`cloud`], [`gate`] and [`resources`] are the library's interface. The rest is public only so
//! that fleetnode's own crates can share it, and changes with the program.

pub mod cloud;
pub mod gate;
pub mod resources;

#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod cycle;
#[doc(hidden)]
pub mod demand;
#[doc(hidden)]
pub mod forecast;
#[doc(hidden)]
pub mod min_size;
#[doc(hidden)]
pub mod planner;
#[doc(hidden)]
pub mod pod;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod retiring;
#[doc(hidden)]
pub mod time;
