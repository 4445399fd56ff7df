//! What retiring does to a node and its pods. Each step judges them as the API server has them at
//! that moment, and removes a pod only if nothing has changed since.

use std::collections::BTreeSet;

use fleetnode_core::cluster::PodKind;
use fleetnode_core::demand::FleetRef;
use fleetnode_core::gate::Permit;
use fleetnode_core::retiring::{RETIRING_TAINT, Retiring};
use jiff::Timestamp;
use kube::{Client, ResourceExt};

use super::WATCHED;
use super::live::Watches;
use super::occupants::{Occupant, Removal};
use super::sessions::MARK;
use crate::kubernetes::api::{ApiError, ErrorKind};
use crate::kubernetes::slim::{DEADLINE, RETIRING_SINCE};
use crate::kubernetes::{Kind, changes};

impl Watches {
    /// Closes a node, or opens it again. Says whether its taint had to be changed.
    pub(crate) async fn set_retiring(
        &self,
        permit: &Permit,
        node: &str,
        retiring: Option<Retiring>,
    ) -> Result<bool, ApiError> {
        let Some(Retiring { cause, since, deadline }) = retiring else {
            return lift_retiring(permit, &self.client, node).await;
        };
        let Some(node) = changes::node(&self.client, node).await? else { return Ok(false) };
        let closed = changes::taint_of(&node, RETIRING_TAINT).is_some();
        let earlier = node.annotations().get(RETIRING_SINCE).filter(|_| closed).cloned();
        let since = earlier.or(stamp(Some(since)));
        let notes = [(RETIRING_SINCE, since), (DEADLINE, stamp(deadline))];
        let taint = (RETIRING_TAINT, Some(cause.as_str()));
        changes::taint(permit, &self.client, node, taint, &notes).await
    }

    /// Marks the node's sessions that lack the mark, or with a deadline all, and counts them.
    pub(crate) async fn mark_sessions(
        &self,
        permit: &Permit,
        node: &str,
        Retiring { cause, deadline, .. }: Retiring,
    ) -> Result<u32, ApiError> {
        let (label, mut marked) = ((MARK, Some(cause.as_str())), 0);
        for Occupant { key, kind, object, mark, .. } in self.occupants(node).await? {
            if kind == PodKind::Session && (deadline.is_some() || mark.as_deref() != label.1) {
                let note = (DEADLINE, stamp(deadline));
                let done = changes::mark(permit, &self.client, &object, &key, label, note).await?;
                marked += u32::from(done);
            }
        }
        Ok(marked)
    }

    /// Removes a fleet's idle replicas from the node until `keep` are left, and counts them.
    pub(crate) async fn move_idle(
        &self,
        permit: &Permit,
        node: &str,
        fleet: &FleetRef,
        keep: u32,
    ) -> Result<u32, ApiError> {
        let mut idle = self.occupants(node).await?;
        idle.retain(|it| {
            it.kind == PodKind::Idle && !it.ending && it.fleet.as_deref() == Some(fleet)
        });
        // Those that can take no session yet are no part of the buffer.
        idle.sort_by_key(|it| it.ready);
        idle.truncate(idle.len().saturating_sub(keep.try_into().unwrap_or(usize::MAX)));
        self.remove(permit, idle).await
    }

    /// Removes a node's idle pods, and counts them. Unless it is `urgent`, it removes none while the
    /// node has any other pod.
    pub(crate) async fn evict_idle(
        &self,
        permit: &Permit,
        node: &str,
        urgent: bool,
    ) -> Result<u32, ApiError> {
        let mut all = self.occupants(node).await?;
        if !urgent && all.iter().any(|it| it.kind != PodKind::Idle) {
            return Ok(0);
        }
        all.retain(|it| it.kind == PodKind::Idle && !it.ending);
        self.remove(permit, all).await
    }

    /// One pod that cannot be removed does not hold up the others.
    async fn remove(&self, permit: &Permit, idle: Vec<Occupant>) -> Result<u32, ApiError> {
        let (mut removed, mut failure) = (0, None);
        for Occupant { key, object, removal, .. } in idle {
            let outcome = match removal {
                Some(Removal::Evict(version)) => {
                    changes::evict(permit, &self.client, &key, &version).await
                }
                Some(Removal::Delete(version)) => {
                    changes::delete(permit, &self.client, &object, &key, &version).await
                }
                None => Ok(false),
            };
            match outcome {
                Ok(done) => removed += u32::from(done),
                Err(error) if error.kind == ErrorKind::Timeout => return Err(error),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(removed), Err)
    }
}

/// Takes every mark off a node's pods, and then its taint. Says whether it had the taint.
///
/// The taint is all that tells of marks that are left, so it goes last.
pub(crate) async fn lift_retiring(
    permit: &Permit,
    client: &Client,
    node: &str,
) -> Result<bool, ApiError> {
    let pods = Kind::pods_on(node);
    let mut marked = Vec::new();
    for key in changes::keys(client, &pods.clone().labelled(MARK)).await? {
        marked.push((&pods, key));
    }
    let here = BTreeSet::from_iter(changes::keys(client, &pods).await?);
    for kind in WATCHED.iter().filter(|kind| kind.wraps_pod) {
        let keys = match changes::keys(client, &kind.clone().labelled(MARK)).await {
            // A kind that is not installed, or that fleetnode may not read, has none of its marks.
            Err(error) if !error.is_transient() => Vec::new(),
            keys => keys?,
        };
        marked.extend(keys.into_iter().filter(|key| here.contains(key)).map(|key| (kind, key)));
    }
    for (kind, key) in marked {
        changes::mark(permit, client, kind, &key, (MARK, None), (DEADLINE, None)).await?;
    }
    let Some(node) = changes::node(client, node).await? else { return Ok(false) };
    let notes = [(RETIRING_SINCE, None), (DEADLINE, None)];
    changes::taint(permit, client, node, (RETIRING_TAINT, None), &notes).await
}

fn stamp(time: Option<Timestamp>) -> Option<String> {
    time.map(|time| format!("{time:.0}"))
}
