//! Pods by name, for an answer to `why`. The planner knows only their shapes.

use std::sync::Arc;

use fleetnode_core::demand::FleetRef;
use jiff::Timestamp;
use serde::Serialize;

use super::draft::Fleets;
use super::sessions::Judges;
use super::{owners, pods};
use crate::kubernetes::slim::Pod;

/// One pod, as the watches show it.
#[derive(Debug, Serialize)]
pub(crate) struct Resident {
    /// `namespace/name`.
    pub(crate) pod: String,
    pub(crate) created: Timestamp,
    /// What makes it a session, if it is one.
    pub(crate) session: Option<String>,
    #[serde(skip)]
    pub(crate) node: Option<String>,
    #[serde(skip)]
    pub(crate) fleet: Option<Arc<FleetRef>>,
}

/// The pods that pass the test, oldest first, DaemonSets' aside.
pub(super) fn find(fleets: &mut Fleets<'_>, test: impl Fn(&Pod) -> bool) -> Vec<Resident> {
    let (objects, mut judges) = (fleets.objects, Judges::new(owners(), fleets.view()));
    let mut fleet_of = pods::fleet_finder(fleets);
    let found = objects.pods.iter().filter(|pod| !pod.daemon && test(pod)).map(|pod| {
        let verdict = judges.verdict(pod);
        Resident {
            pod: format!("{}/{}", pod.namespace, pod.name),
            created: pod.created,
            session: verdict.session.map(|session| session.to_string()),
            node: pod.node.as_ref().map(ToString::to_string),
            fleet: fleet_of(pod, &verdict),
        }
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by(|one, other| (one.created, &one.pod).cmp(&(other.created, &other.pod)));
    found
}
