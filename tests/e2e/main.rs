//! End-to-end tests: the real binary against a real kube-apiserver and moto.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod aws;
mod deploy;
mod fleets;
mod forecast;
mod modes;
mod rig;
mod scaler;
mod scheduler;
mod serve;
