//! Pods by name, for an answer to `why`. The planner knows only their shapes.

use std::sync::Arc;

use fleetnode_core::demand::FleetRef;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as api;
use kube::api::{Api, ListParams};
use serde::Serialize;

use super::draft::Fleets;
use super::live::Watches;
use super::sessions::Judges;
use super::{owners, pods};
use crate::kubernetes::api::call;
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
    #[serde(skip)]
    pub(crate) gated: bool,
}

/// The pods that pass the test, oldest first.
pub(super) fn find(fleets: &mut Fleets<'_>, test: impl Fn(&Pod) -> bool) -> Vec<Resident> {
    let (objects, mut judges) = (fleets.objects, Judges::new(owners(), fleets.view()));
    let mut fleet_of = pods::fleet_finder(fleets);
    let found = objects.pods.iter().filter(|pod| test(pod)).map(|pod| {
        let verdict = judges.verdict(pod);
        Resident {
            pod: format!("{}/{}", pod.namespace, pod.name),
            created: pod.created,
            session: verdict.session.map(|session| session.to_string()),
            node: pod.node.as_ref().map(ToString::to_string),
            fleet: fleet_of(pod, &verdict),
            gated: pod.gated,
        }
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by(|one, other| (one.created, &one.pod).cmp(&(other.created, &other.pod)));
    found
}

impl Watches {
    /// Why the scheduler finds no node for this pod, or for this fleet's oldest pod that waits.
    /// Watches do not keep its message, so the API server is asked.
    pub(crate) async fn scheduler_says(&self, subject: &str) -> Option<String> {
        let (namespace, _) = subject.split_once('/')?;
        let waits = |it: &Pod| it.unschedulable && it.node.is_none() && *it.namespace == *namespace;
        let Resident { pod, .. } = self.residents(waits).into_iter().find(|it| {
            it.pod == subject || it.fleet.as_ref().is_some_and(|of| of.to_string() == subject)
        })?;
        let named =
            ListParams::default().fields(&format!("metadata.name={}", pod.split_once('/')?.1));
        let pods = Api::<api::Pod>::namespaced(self.client.clone(), namespace);
        let found =
            call(|| format!("read pod {pod}"), pods.list(&named)).await.ok()?.items.pop()?;
        let mut conditions = found.status?.conditions?.into_iter();
        let message = conditions.find(|it| it.type_ == "PodScheduled")?.message?;
        Some(format!("The scheduler says of pod {pod}: {message}"))
    }
}
