//! The servers and processes that tests and benchmarks run. All listen on loopback only.

#![allow(dead_code, unused_imports, reason = "each test and benchmark uses a part of the rig")]
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod api;
pub(crate) mod aws;
mod browser;
mod chart;
mod crds;
mod fleetnode;
pub(crate) mod grpc;
mod kube;
mod link;
pub(crate) mod objects;
mod pki;
mod play;
mod process;
mod wait;

pub(crate) use api::Api;
pub(crate) use aws::Aws;
pub(crate) use browser::look;
pub(crate) use chart::{CHART, chart_values, helm, render};
pub(crate) use crds::Crds;
pub(crate) use fleetnode::{Fleetnode, Output, Service, fleetnode};
pub(crate) use kube::Kube;
pub(crate) use link::Link;
pub(crate) use pki::{Authority, Identity};
pub(crate) use process::{Process, background, free_port, root, test_data, tool};
pub(crate) use wait::{eventually, eventually_eq, stays};
