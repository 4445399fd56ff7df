//! The FleetScaler controller.
//!
//! `roster` keeps one `worker` for each object. A worker's sync either applies the `policy` or
//! looks after the `hpa`, and every replica count that it writes passes through `resize`.

mod activation;
mod admission;
mod api;
mod check;
#[cfg(test)]
mod crd;
mod endpoint;
mod hpa;
mod overflow;
mod owned;
mod policy;
mod problem;
mod protect;
mod record;
mod resize;
mod resource;
mod rivals;
mod roster;
mod twin;
mod wasm;
mod webhook;
mod worker;
mod workload;

pub(crate) use admission::admission;
pub(crate) use roster::run;
