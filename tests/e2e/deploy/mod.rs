//! The Helm chart, what is generated from it, and the dashboard and alerts.

mod generated;
mod install;
mod kubelet;
mod monitoring;
mod rbac;
mod values;

use serde_json::{Value, json};

use crate::rig::objects::{deployment, with};

/// A followed Deployment whose pods each need this much CPU; at 3, an m5.xlarge holds one.
fn followed(name: &str, replicas: u32, cpu: &str) -> Value {
    let metadata = json!({"annotations": {"fleetnode.dev/follow": "true"}});
    with(deployment(name, replicas, cpu), json!({"metadata": metadata}))
}

/// The elements of a JSON array; none for a missing one.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

/// A file of the checkout.
fn read(path: &str) -> String {
    let file = crate::rig::root().join(path);
    std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{path}: {error}"))
}
