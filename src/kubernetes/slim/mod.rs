//! The little that fleetnode keeps of each kind of object, and how it is read from JSON.

mod admission;
mod charge;
mod eviction;
mod images;
pub(crate) mod meta;
mod node;
mod placement;
mod pod;
mod priorities;
mod program;
mod quota;
mod requests;
mod rules;
pub(crate) mod shape;
mod storage;
pub(crate) mod workload;

pub(crate) use admission::{LimitRange, Namespace, RuntimeClass};
pub(crate) use charge::Charge;
pub(crate) use eviction::Eviction;
pub(crate) use images::Images;
pub(crate) use meta::{Crd, Meta, Settings, Target};
pub(crate) use node::{DEADLINE, Node, RETIRING_SINCE, SCALE_DOWN_DISABLED};
pub(crate) use pod::Pod;
pub(crate) use priorities::{PRIORITY_EXPANDER, Priorities};
pub(crate) use program::Programs;
pub(crate) use quota::{Quota, QuotaLimit};
pub(crate) use requests::{Requests, Stated};
pub(crate) use shape::{SlimTemplate, TemplateDetails};
pub(crate) use storage::{
    CsiNode, PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeSource,
};
pub(crate) use workload::{DaemonSet, Workload};
