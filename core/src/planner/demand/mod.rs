//! The second stage: how many pods of each fleet still need room.

pub(crate) mod counting;
pub(crate) mod location;
pub(crate) mod pod_set;
pub(crate) mod stall;
pub(crate) mod tier;
