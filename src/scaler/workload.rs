//! A target at the start of a sync: its replica count, and the pods that it has.

use std::sync::Arc;

use serde_json::Value;

use super::check::Allocated;
use super::client::Api;
use super::conflicts::watched;
use super::controller::Context;
use super::costs::CostRule;
use super::floor::Removal;
use super::problem::{Problem, Reason};
use crate::fleets::agones::{Fleet, GameServer, ServerState, is_fleet};
use crate::fleets::fleet_scaler::resource::Overflow;
use crate::kubernetes::api::found;
use crate::kubernetes::slim::{Pod, Target};
use crate::kubernetes::{Objects, Selector};

pub(super) struct Workload<'a> {
    pub(super) context: &'a Context,
    pub(super) namespace: &'a str,
    pub(super) target: Target,
    pub(super) api: Api<'a>,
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

/// The selector in the `status` of a `/scale`.
pub(super) fn scale_selector(status: &Value) -> Option<Selector> {
    Selector::parse(status["selector"].as_str()?).ok().filter(|selector| !selector.is_empty())
}

impl<'a> Workload<'a> {
    pub(super) async fn read(
        context: &'a Context,
        namespace: &'a str,
        target: Target,
        allocated_by: Option<&'a Allocated>,
    ) -> Result<Self, Problem> {
        let (resource, scalable) = context.client.discover(&target).await?;
        if !scalable {
            return Err(
                Reason::TargetNotScalable.because(format!("a {} has no /scale", target.kind))
            );
        }
        let mut workload = Self {
            context,
            namespace,
            api: context.client.api(&resource, namespace),
            replicas: 0,
            current: 0,
            selector: None,
            allocated_by: allocated_by.filter(|_| !is_fleet(&target)),
            pods: Vec::new(),
            allocated: 0,
            overflow: None,
            target,
        };
        if workload.read_from_watch().is_none() {
            workload.read_scale().await?;
        }
        workload.count_pods(&context.watches.read())?;
        Ok(workload)
    }

    /// Only for the kinds whose fields are known: any other's `/scale` may point anywhere.
    fn read_from_watch(&mut self) -> Option<()> {
        let watches = Some(&self.context.watches).filter(|watches| !watches.is_stale())?;
        let objects = watches.read();
        (self.replicas, self.current, self.selector) = match self.removal() {
            Removal::Unknown => return None,
            Removal::Agones => {
                let fleet = objects.all::<Fleet>().find(self.namespace, &self.target.name)?;
                (fleet.replicas, fleet.status.replicas, None)
            }
            Removal::DeletionCost | Removal::Ordinals => {
                let found = objects.workload(&self.namespace.into(), &self.target);
                let found = found.filter(|it| !it.selector.is_empty())?;
                (found.replicas, found.current, Some(found.selector.clone()))
            }
        };
        Some(())
    }

    async fn read_scale(&mut self) -> Result<Option<String>, Problem> {
        let missing = || Reason::TargetNotFound.because(format!("{} does not exist", self.title()));
        let scale = found(self.api.get_scale(&self.target.name).await)?.ok_or_else(missing)?;
        let status = &scale.data["status"];
        self.replicas = count(&scale.data["spec"]["replicas"]);
        self.current = count(&status["replicas"]);
        self.selector = self.selector.take().or_else(|| scale_selector(status));
        Ok(scale.metadata.resource_version)
    }

    /// Reads the count from the API server, and gives the target's `resourceVersion`.
    pub(super) async fn refresh(&mut self) -> Result<Option<String>, Problem> {
        let object = found(self.api.get(&self.target.name).await)?;
        if object.is_some_and(|object| object.metadata.deletion_timestamp.is_some()) {
            return Err(self.being_deleted());
        }
        self.read_scale().await
    }

    fn count_pods(&mut self, objects: &Objects) -> Result<(), Problem> {
        if watched(objects, self.namespace, &self.target).is_some_and(|meta| meta.deleting) {
            return Err(self.being_deleted());
        }
        if is_fleet(&self.target) {
            let servers = objects.all::<GameServer>().within(self.namespace);
            self.allocated = tally(servers.filter(|server| {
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

    /// What decides its pods' deletion costs, where those have an effect.
    pub(super) fn cost_rule(&self) -> Option<Arc<CostRule>> {
        Some(Arc::new(CostRule {
            allocated: self
                .allocated_by
                .filter(|_| self.removal() == Removal::DeletionCost)?
                .clone(),
            selector: self.selector.clone()?,
            namespace: self.namespace.into(),
            overflow: self.overflow.cloned(),
        }))
    }

    /// `Deployment transcoder`.
    pub(super) fn title(&self) -> String {
        format!("{} {}", self.target.kind, self.target.name)
    }

    fn being_deleted(&self) -> Problem {
        Reason::TargetDeleting
            .because(format!("{} is being deleted, and is left alone", self.title()))
    }

    pub(super) fn lacks_selector(&self, field: &str) -> Problem {
        let title = self.title();
        Reason::TargetMismatch
            .because(format!("spec.{field} needs a selector in /scale, and {title} has none"))
    }
}
