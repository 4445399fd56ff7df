//! Kubernetes Events for what the executor does, and for what a plan cannot do.

use std::collections::HashMap;

use fleetnode_core::demand::FleetRef;
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::{Plan, Unplaced};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tokio::sync::broadcast::error::RecvError;

use super::shorten;
use crate::executor::{Action, ActionKind};
use crate::kubernetes::api::{ApiError, write};
use crate::kubernetes::store::Store;
use crate::service::Engine;

/// The API server's limit on an Event's note.
const NOTE_BYTES: usize = 1024;
/// How many different messages are remembered, so that repeats can be merged.
const REMEMBERED: usize = 256;

/// Publishes until the executor is gone. An action that no fleet caused goes on the ConfigMap
/// with fleetnode's records of the groups.
pub(crate) fn publish_events(
    client: kube::Client,
    home: &Store,
    engine: &Engine,
) -> impl Future<Output = ()> + use<> {
    let home = ObjectReference {
        api_version: Some("v1".to_owned()),
        kind: Some("ConfigMap".to_owned()),
        namespace: Some(home.namespace.clone()),
        name: Some(format!("{}-groups", home.name)),
        ..Default::default()
    };
    let (mut actions, mut plans, gate) = (engine.actions(), engine.plans(), engine.gate().clone());
    plans.mark_changed();
    let mut events = Events { client, gate, home, recorders: HashMap::new(), complaint: None };
    async move {
        let mut told = None;
        loop {
            tokio::select! {
                action = actions.recv() => match action {
                    Ok(action) => events.publish(&action).await,
                    Err(RecvError::Lagged(lost)) => {
                        tracing::warn!("dropped {lost} Events; the log has them")
                    }
                    Err(RecvError::Closed) => return,
                },
                Ok(()) = plans.changed() => {
                    // A new leader says again what the last may not have.
                    let plan = plans.borrow_and_update().clone().filter(|_| events.gate.permit().is_ok());
                    if let Some(plan) = &plan {
                        events.publish_obstacles(plan, told.as_deref()).await;
                    }
                    told = plan;
                }
            }
        }
    }
}

struct Events {
    gate: Gate,
    client: kube::Client,
    home: ObjectReference,
    /// One for each message: a recorder merges Events by reason alone, and keeps the first note.
    recorders: HashMap<String, Recorder>,
    complaint: Option<ApiError>,
}

impl Events {
    async fn publish(&mut self, action: &Action) {
        // These follow every allocation, and would bury the rest.
        if matches!(action.kind, ActionKind::Protected | ActionKind::Unprotected) {
            return;
        }
        let fleets = action.fleets.iter();
        let fleets = fleets.map(|it| (reference(it), action.text(Some(&it.namespace))));
        let mut objects: Vec<_> = fleets.collect();
        if objects.is_empty() {
            objects.push((self.home.clone(), action.text(None)));
        }
        objects.extend(action.node.as_deref().map(|it| (node_reference(it), action.text(None))));
        let type_ = if action.kind.is_warning() { EventType::Warning } else { EventType::Normal };
        for (object, text) in &objects {
            self.send(object, type_, action.kind.reason(), text).await;
        }
    }

    /// Tells of fleets that get no node, and of rolls that have halted, when that begins.
    async fn publish_obstacles(&mut self, plan: &Plan, last: Option<&Plan>) {
        let (home, mut news) = (self.home.clone(), Vec::new());
        for Unplaced { fleet, replicas, reason, object, .. } in plan.newly_unplaced(last) {
            let object = object.as_deref().map_or_else(|| home.clone(), reference);
            news.push((
                object,
                "ReplicasUnplaced",
                format!("no node is bought for {replicas} of {fleet}: {reason}"),
            ));
        }
        for group in &plan.groups {
            let Some(halt) = &group.retire.halt else { continue };
            let mut before = last.iter().flat_map(|last| &last.groups);
            if !before.any(|it| it.name == group.name && it.retire.halt == group.retire.halt) {
                news.push((
                    home.clone(),
                    "ReplacingHalted",
                    format!("replacing the nodes of {} has halted: {halt}", group.name),
                ));
            }
        }
        for (object, reason, text) in news {
            self.send(&object, EventType::Warning, reason, &text).await;
        }
    }

    async fn send(&mut self, object: &ObjectReference, type_: EventType, reason: &str, text: &str) {
        let Ok(permit) = self.gate.permit() else { return };
        let event = Event {
            type_,
            reason: reason.to_owned(),
            note: Some(shorten(&without_arns(text), NOTE_BYTES)),
            action: "SizeGroup".to_owned(),
            secondary: None,
        };
        let (recorder, doing) = (self.recorder(text), || "publish an Event".to_owned());
        let failure = write(&permit, doing, recorder.publish(&event, object)).await.err();
        if let Some(error) = &failure
            && failure != self.complaint
        {
            tracing::warn!("{error}");
        }
        self.complaint = failure;
    }

    fn recorder(&mut self, message: &str) -> Recorder {
        if self.recorders.len() >= REMEMBERED {
            self.recorders.clear();
        }
        let new = || {
            let instance = std::env::var("HOSTNAME").ok();
            Recorder::new(
                self.client.clone(),
                Reporter { controller: "fleetnode".into(), instance },
            )
        };
        self.recorders.entry(message.to_owned()).or_insert_with(new).clone()
    }
}

/// AWS's errors name the account and the role, and whoever owns a fleet may read its Events.
fn without_arns(message: &str) -> String {
    let mut parts = message.split("arn:aws");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| {
        let rest = part.trim_start_matches(|c: char| !c.is_whitespace() && !"\"')".contains(c));
        text + "<ARN>" + rest
    })
}

/// Its name stands for its UID, as in the kubelet's Events, so `kubectl describe` finds them.
fn node_reference(name: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".to_owned()),
        kind: Some("Node".to_owned()),
        name: Some(name.to_owned()),
        uid: Some(name.to_owned()),
        ..Default::default()
    }
}

fn reference(fleet: &FleetRef) -> ObjectReference {
    ObjectReference {
        api_version: Some(fleet.api_version.clone()),
        kind: Some(fleet.kind.clone()),
        namespace: Some(fleet.namespace.clone()),
        name: Some(fleet.name.clone()),
        uid: Some(fleet.uid.clone()),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_names_no_role_or_account() {
        let denied = "(User: arn:aws:sts::123456789012:assumed-role/nodes/x is not authorized on \
                      arn:aws-cn:autoscaling:cn-north-1:123456789012:group/games); allow it";
        assert_eq!(without_arns(denied), "(User: <ARN> is not authorized on <ARN>); allow it");
        assert_eq!(without_arns("raised games to 4 nodes"), "raised games to 4 nodes");
    }
}
