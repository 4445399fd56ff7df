//! The little that fleetnode keeps of each kind of object, and how it is read from JSON.

mod agones;
mod charge;
mod eviction;
mod flagger;
mod fleet_scaler;
mod hpa;
mod keda;
pub(crate) mod meta;
mod node;
mod placement;
mod pod;
mod priorities;
pub(crate) mod shape;
pub(crate) mod workload;

pub(crate) use agones::{
    Fleet, FleetAutoscaler, GameServer, GameServerSet, SIDECAR, SIDECAR_CPU_MILLIS, ServerState,
};
pub(crate) use flagger::{Canary, Phase, PrimaryBounds};
pub(crate) use fleet_scaler::FleetScaler;
pub(crate) use hpa::{Hpa, Metric};
pub(crate) use keda::{Combine, Job, SCALED_JOB_LABEL, ScaledJob, ScaledObject, Triggers};
pub(crate) use meta::{Crd, Meta, Settings, Target};
pub(crate) use node::Node;
pub(crate) use placement::Company;
pub(crate) use pod::Pod;
pub(crate) use priorities::{PRIORITY_EXPANDER, Priorities};
pub(crate) use workload::{DaemonSet, Workload};
