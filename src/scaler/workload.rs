//! A target at the start of a sync: its `/scale`, and the pods that it has.

use std::sync::Arc;

use serde_json::Value;

use super::api::{ApiError, Path, found};
use super::check::Allocated;
use super::problem::{Problem, Reason};
use super::resource::Overflow;
use super::rivals::{is_fleet, watched};
use super::roster::Context;
use crate::fleets::agones::{GameServer, ServerState};
use crate::kubernetes::slim::{Pod, Target};
use crate::kubernetes::{Objects, Selector};

pub(super) struct Workload<'a> {
    pub(super) context: &'a Context,
    pub(super) namespace: &'a str,
    pub(super) target: Target,
    pub(super) path: Path,
    /// `spec.replicas`.
    pub(super) replicas: u32,
    /// `status.replicas`.
    pub(super) current: u32,
    /// Its pods' selector, which an Agones Fleet lacks.
    pub(super) selector: Option<Selector>,
    /// Which of them are allocated; none for a Fleet, whose servers say so themselves.
    pub(super) allocated_by: Option<&'a Allocated>,
    /// Its pods that are not being deleted, as the watch has them.
    pub(super) pods: Vec<Arc<Pod>>,
    pub(super) allocated: u32,
    /// The marks of the pods that are to wind down.
    pub(super) overflow: Option<&'a Overflow>,
}

/// A count in an object; Kubernetes leaves a zero out.
pub(super) fn count(value: &Value) -> u32 {
    value.as_u64().map_or(0, |count| u32::try_from(count).unwrap_or(u32::MAX))
}

/// The number of items, as a replica count.
pub(super) fn tally(items: impl IntoIterator) -> u32 {
    u32::try_from(items.into_iter().count()).unwrap_or(u32::MAX)
}

impl<'a> Workload<'a> {
    pub(super) async fn read(
        context: &'a Context,
        namespace: &'a str,
        target: Target,
        allocated_by: Option<&'a Allocated>,
    ) -> Result<Self, Problem> {
        let Target { api_version, kind, name, .. } = &target;
        let resource = context.api.resource(api_version, kind).await?;
        if !resource.scalable {
            return Err(Reason::TargetNotScalable.because(format!("a {kind} has no /scale")));
        }
        let path = Path::new(api_version, namespace, &resource.plural).join(name);
        let scale = found(context.api.get(&path.join("scale")).await)?;
        let missing = || Reason::TargetNotFound.because(format!("{kind} {name} does not exist"));
        let scale = scale.ok_or_else(missing)?;
        let selector =
            scale["status"]["selector"].as_str().and_then(|text| Selector::parse(text).ok());
        let mut workload = Self {
            context,
            namespace,
            path,
            replicas: count(&scale["spec"]["replicas"]),
            current: count(&scale["status"]["replicas"]),
            selector: selector.filter(|selector| !selector.is_empty()),
            allocated_by: allocated_by.filter(|_| !is_fleet(&target)),
            pods: Vec::new(),
            allocated: 0,
            overflow: None,
            target,
        };
        workload.take_census(&context.watches.read())?;
        Ok(workload)
    }

    fn take_census(&mut self, objects: &Objects) -> Result<(), Problem> {
        if watched(objects, self.namespace, &self.target).is_some_and(|meta| meta.deleting) {
            return Err(self.being_deleted());
        }
        if is_fleet(&self.target) {
            self.allocated =
                tally(objects.all::<GameServer>().within(self.namespace).filter(|server| {
                    server.fleet.as_ref() == Some(&self.target.name)
                        && server.state == ServerState::Allocated
                        && !server.deleting
                }));
        } else if let Some(selector) = &self.selector {
            let pods = objects.pods.within(self.namespace);
            self.pods = pods
                .filter(|pod| !pod.deleting && selector.matches(&pod.labels))
                .cloned()
                .collect();
            self.allocated = tally(self.pods.iter().filter(|pod| self.is_allocated(pod)));
        } else if self.allocated_by.is_some() {
            return Err(self.lacks_selector("allocatedSelector"));
        }
        Ok(())
    }

    pub(super) fn is_allocated(&self, pod: &Pod) -> bool {
        self.allocated_by.is_some_and(|by| by.watched.matches(&pod.labels))
    }

    /// The whole object, fresh from the API server.
    pub(super) async fn object(&self) -> Result<Value, ApiError> {
        self.context.api.get(&self.path).await
    }

    pub(super) fn pods_path(&self) -> Path {
        Path::new("v1", self.namespace, "pods")
    }

    /// `Deployment transcoder`.
    pub(super) fn title(&self) -> String {
        format!("{} {}", self.target.kind, self.target.name)
    }

    pub(super) fn being_deleted(&self) -> Problem {
        Reason::TargetDeleting
            .because(format!("{} is being deleted, and is left alone", self.title()))
    }

    pub(super) fn lacks_selector(&self, field: &str) -> Problem {
        let title = self.title();
        Reason::TargetMismatch
            .because(format!("spec.{field} needs a selector in /scale, and {title} has none"))
    }
}
