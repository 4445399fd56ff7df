//! The little that fleetnode keeps of each kind of object, and how it is read from JSON.

mod charge;
mod eviction;
pub(crate) mod meta;
mod node;
mod placement;
mod pod;
mod priorities;
mod program;
mod quota;
pub(crate) mod shape;
pub(crate) mod workload;

pub(crate) use charge::Charge;
pub(crate) use eviction::Eviction;
pub(crate) use meta::{Crd, Meta, Settings, Target};
pub(crate) use node::Node;
pub(crate) use placement::Company;
pub(crate) use pod::Pod;
pub(crate) use priorities::{PRIORITY_EXPANDER, Priorities};
pub(crate) use program::Programs;
pub(crate) use quota::{Quota, QuotaLimit};
pub(crate) use workload::{DaemonSet, Workload};
