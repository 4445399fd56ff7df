//! Allocation overflow: marks the allocated pods or game servers that should wind down.

use std::cmp::Ordering;
use std::collections::HashMap;

use fleetnode_core::policy::{DeletionOrder, Server};
use kube::api::{ApiResource, ObjectMeta};
use kube::runtime::events::EventType;
use serde_json::json;

use super::client::resource;
use super::floor::{Removal, ordinal};
use super::marks;
use super::problem::{Problem, Reason};
use super::record::Record;
use super::workload::Workload;
use crate::fleets::agones::{self, Fleet, ServerState, Servers, is_fleet};
use crate::fleets::fleet_scaler::resource::{Overflow, TextMap};
use crate::kubernetes::api::found;
use crate::kubernetes::slim::Pod;
use crate::kubernetes::{LabelSet, Objects, Revisions};

pub(super) fn game_servers() -> ApiResource {
    resource("agones.dev/v1", "GameServer")
}

/// An allocated pod or game server.
struct Candidate {
    server: Server,
    outdated: bool,
    marked: bool,
}

/// The names of those to mark: every outdated one, and as many others as exceed `wanted`.
fn excess(
    mut allocated: Vec<Candidate>,
    wanted: u32,
    order: impl Fn(&Server, &Server) -> Ordering,
) -> Vec<String> {
    let staying = allocated.iter().filter(|one| !one.outdated && !one.marked).count();
    let over = staying.saturating_sub(usize::try_from(wanted).unwrap_or(usize::MAX));
    allocated.retain(|one| !one.marked);
    allocated.sort_by(|a, b| order(&a.server, &b.server));
    let (outdated, current): (Vec<_>, Vec<_>) = allocated.into_iter().partition(|one| one.outdated);
    outdated.into_iter().chain(current.into_iter().take(over)).map(|one| one.server.name).collect()
}

impl Overflow {
    fn is_on(&self, labels: &LabelSet, has_annotation: impl Fn(&str, &str) -> bool) -> bool {
        self.labels.iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
            && self.annotations.iter().flatten().all(|(key, value)| has_annotation(key, value))
    }

    pub(super) fn is_on_pod(&self, pod: &Pod) -> bool {
        self.is_on(&pod.labels, |key, value| pod.annotations.has(key, value))
    }

    /// Whether an object's `metadata` has all the marks.
    pub(super) fn is_in(&self, meta: &ObjectMeta) -> bool {
        [(&self.labels, &meta.labels), (&self.annotations, &meta.annotations)].iter().all(
            |(marks, on)| {
                marks
                    .iter()
                    .flatten()
                    .all(|(key, value)| on.as_ref().and_then(|on| on.get(key)) == Some(value))
            },
        )
    }
}

impl<'a> Workload<'a> {
    /// Takes note of the marks, unless they would take a pod out of the target.
    pub(super) fn mark_with(&mut self, overflow: &'a Overflow) -> Result<(), Problem> {
        let read = |key: &&String| {
            self.selector.iter().flat_map(|it| it.requirements()).any(|it| it.key == **key)
        };
        if let Some(key) = overflow.labels.iter().flat_map(TextMap::keys).find(read) {
            return Err(Reason::InvalidSpec.because(format!(
                "spec.allocationOverflow.labels[{key}]: {} selects its pods by this label",
                self.title()
            )));
        }
        let has_marks = [&overflow.labels, &overflow.annotations]
            .into_iter()
            .flatten()
            .any(|marks| !marks.is_empty());
        self.overflow = has_marks.then_some(overflow);
        Ok(())
    }

    /// Marks the excess over `wanted`. Marks are never taken off, so only a live view will do.
    pub(super) async fn mark_overflow(&self, wanted: u32, record: &Record) -> Result<(), Problem> {
        let Some(overflow) = self.overflow else { return Ok(()) };
        if self.allocated == 0 || self.context.watches.is_stale() {
            return Ok(());
        }
        let client = &self.context.client;
        let (api, noun) = match is_fleet(&self.target) {
            true => (client.api(&game_servers(), self.namespace), "game servers"),
            false => (client.pods(self.namespace), "pods"),
        };
        let names = {
            let objects = self.context.watches.read();
            let (allocated, mut order) = match is_fleet(&self.target) {
                true => self.allocated_servers(&objects, overflow),
                false => self.allocated_pods(&objects, overflow, wanted),
            };
            order.scheduling = overflow.scheduling.unwrap_or(order.scheduling);
            // A StatefulSet can only lose its highest ordinals.
            let first = |a: &Server, b: &Server| match self.removal() {
                Removal::Ordinals => ordinal(&b.name).cmp(&ordinal(&a.name)),
                _ => order.compare(a, b),
            };
            excess(allocated, wanted, first)
        };
        if names.is_empty() {
            return Ok(());
        }
        for name in &names {
            // The watch does not keep the values that the marks replace.
            let Some(replica) = found(api.get(name).await)? else { continue };
            let marked = marks::put_on(&replica.metadata, overflow);
            found(api.patch(name, &json!({"metadata": marked})).await)?;
        }
        let (count, allocated, names) = (names.len(), self.allocated, names.join(", "));
        let or =
            if wanted < u32::MAX { format!(" or in excess of {wanted}") } else { String::new() };
        let note =
            format!("Marked {count} of {allocated} allocated {noun} as outdated{or}: {names}");
        record.publish(client, EventType::Normal, "AllocationOverflow", &note).await;
        Ok(())
    }

    fn allocated_servers(
        &self,
        objects: &Objects,
        overflow: &Overflow,
    ) -> (Vec<Candidate>, DeletionOrder) {
        let Some(fleet) = objects.all::<Fleet>().find(self.namespace, &self.target.name) else {
            return Default::default();
        };
        let (servers, revisions) = (Servers::new(objects), agones::Revisions::new(objects, false));
        let allocated =
            servers.of(fleet).iter().filter(|server| server.state == ServerState::Allocated);
        let candidates = allocated.map(|server| Candidate {
            server: servers.server(server),
            outdated: revisions.is_outdated(server),
            marked: overflow.is_on(&server.labels, |key, value| server.annotations.has(key, value)),
        });
        (candidates.collect(), fleet.order.clone())
    }

    fn allocated_pods(
        &self,
        objects: &Objects,
        overflow: &Overflow,
        wanted: u32,
    ) -> (Vec<Candidate>, DeletionOrder) {
        // Counting every node's pods is worth it only when there is a choice to make.
        let mut loads = HashMap::<&str, u32>::new();
        if self.allocated > wanted {
            let staying = objects.pods.iter().filter(|pod| !pod.daemon && !pod.deleting);
            staying
                .filter_map(|pod| pod.node.as_deref())
                .for_each(|node| *loads.entry(node).or_default() += 1);
        }
        let revisions = Revisions::new(objects);
        let candidates = self.pods.iter().filter(|pod| self.is_allocated(pod)).map(|pod| {
            let node = pod.node.as_deref().unwrap_or_default();
            Candidate {
                server: Server {
                    name: pod.name.to_string(),
                    node: node.to_owned(),
                    node_load: loads.get(node).copied().unwrap_or_default(),
                    created: pod.created,
                    ..Server::default()
                },
                outdated: revisions.is_outdated(pod),
                marked: overflow.is_on_pod(pod),
            }
        });
        (candidates.collect(), DeletionOrder::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A server for each letter, on ever fuller nodes: `a` allocated, `m` marked, `o` outdated.
    fn marked(servers: &str, wanted: u32) -> String {
        let candidate = |(letter, node_load): (char, u32)| Candidate {
            server: Server { name: node_load.to_string(), node_load, ..Server::default() },
            outdated: letter == 'o',
            marked: letter == 'm',
        };
        let mut candidates: Vec<_> = servers.chars().zip(1..).map(candidate).collect();
        candidates.reverse();
        excess(candidates, wanted, |a, b| DeletionOrder::default().compare(a, b)).concat()
    }

    #[test]
    fn exactly_the_excess_is_marked() {
        assert_eq!(marked("aaaa", 4), "");
        assert_eq!(marked("aaaa", 1), "123");
        assert_eq!(marked("aaam", 2), "1", "those already marked count");
        assert_eq!(marked("mmma", 2), "");
        assert_eq!(marked("aoao", 9), "24", "an outdated one is in excess at any size");
        assert_eq!(marked("aoao", 1), "241");
        assert_eq!(marked("", 0), "");
    }
}
