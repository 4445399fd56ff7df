//! Kubernetes Events for what the executor does, on the fleets that caused it and on the Node.

use std::collections::HashMap;

use fleetnode_core::demand::FleetRef;
use fleetnode_core::gate::Gate;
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
    let (mut actions, gate) = (engine.actions(), engine.gate().clone());
    let mut events = Events { client, gate, home, recorders: HashMap::new(), complaint: None };
    async move {
        loop {
            match actions.recv().await {
                Ok(action) => events.publish(&action).await,
                Err(RecvError::Lagged(lost)) => {
                    tracing::warn!("dropped {lost} Events; the log has them")
                }
                Err(RecvError::Closed) => return,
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
        let Ok(permit) = self.gate.permit() else { return };
        for (object, text) in &objects {
            let event = Event {
                type_: if action.kind.is_warning() {
                    EventType::Warning
                } else {
                    EventType::Normal
                },
                reason: action.kind.reason().to_owned(),
                note: Some(shorten(&without_arns(text), NOTE_BYTES)),
                action: "SizeGroup".to_owned(),
                secondary: None,
            };
            let recorder = self.recorder(text);
            let doing = || "publish an Event".to_owned();
            let failure = write(&permit, doing, recorder.publish(&event, object)).await.err();
            if let Some(error) = &failure
                && failure != self.complaint
            {
                tracing::warn!("{error}");
            }
            self.complaint = failure;
        }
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
