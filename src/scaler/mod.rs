//! The FleetScaler controller.
//!
//! `controller` syncs each object with a `worker`, which applies its `policy` or looks after its
//! `hpa`. Every replica count passes through `resize`, and every write through `client`. Allocated
//! pods are kept by a `floor`, by deletion `costs`, and by the admission policy that `safety` checks.

mod activation;
mod admission;
mod cache;
mod check;
mod client;
mod conflicts;
mod controller;
mod costs;
#[cfg(test)]
mod crd;
mod floor;
mod hpa;
mod marks;
mod overflow;
mod owned;
mod policy;
mod problem;
mod record;
mod release;
mod remote;
mod resize;
mod safety;
mod triggers;
mod worker;
mod workload;

pub(crate) use admission::admission;
pub(crate) use controller::run;
pub(crate) use release::release;
pub(crate) use remote::refuse_policies;
#[cfg(feature = "wasm")]
pub(crate) use remote::serve_if_wasm_process;
