//! One FleetScaler as it is stored: its status, its finalizer and its Events.

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::runtime::events::EventType;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, resource};
use crate::fleets::fleet_scaler::resource::{API_VERSION, KIND, Status, clipped};
use crate::kubernetes::api::ApiError;

const FINALIZER: &str = "fleetnode.dev/finalizer";

pub(super) fn fleet_scalers() -> ApiResource {
    resource(API_VERSION, KIND)
}

/// Which object a worker is for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
}

impl Identity {
    pub(super) fn of(meta: &ObjectMeta) -> Self {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        Self { namespace: text(&meta.namespace), name: text(&meta.name), uid: text(&meta.uid) }
    }

    /// The name of an object that it owns.
    pub(super) fn owned_name(&self, suffix: &str) -> String {
        format!("fleetnode-{}{suffix}", self.name)
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub(super) struct Record {
    pub(super) id: Identity,
    pub(super) meta: ObjectMeta,
    pub(super) spec: Value,
    /// The status that the sync under way is putting together.
    pub(super) status: Status,
    /// The status that the API server has.
    pub(super) stored: Status,
}

impl Record {
    pub(super) fn new(DynamicObject { metadata: meta, data, .. }: DynamicObject) -> Self {
        let status = Status::deserialize(&data["status"]).unwrap_or_default();
        let spec = data["spec"].clone();
        Self { id: Identity::of(&meta), meta, spec, stored: status.clone(), status }
    }

    /// Writes the status, if it changed.
    pub(super) async fn save(&mut self, client: &Client) -> Result<(), ApiError> {
        if self.status != self.stored {
            // The UID keeps it off a new object of the same name.
            let patch = json!({"metadata": {"uid": self.id.uid}, "status": self.status});
            let api = client.api(&fleet_scalers(), &self.id.namespace);
            self.meta = api.patch_subresource("status", &self.id.name, &patch).await?.metadata;
            self.stored = self.status.clone();
        }
        Ok(())
    }

    pub(super) fn has_finalizer(&self, name: &str) -> bool {
        self.meta.finalizers.iter().flatten().any(|finalizer| finalizer == name)
    }

    pub(super) fn has_own_finalizer(&self) -> bool {
        self.has_finalizer(FINALIZER)
    }

    pub(super) async fn set_finalizer(
        &mut self,
        client: &Client,
        on: bool,
    ) -> Result<(), ApiError> {
        if self.has_own_finalizer() != on {
            let others = self.meta.finalizers.iter().flatten().map(String::as_str);
            let others = others.filter(|finalizer| *finalizer != FINALIZER);
            let finalizers: Vec<&str> = others.chain(on.then_some(FINALIZER)).collect();
            let meta =
                json!({"finalizers": finalizers, "resourceVersion": self.meta.resource_version});
            let api = client.api(&fleet_scalers(), &self.id.namespace);
            self.meta = api.patch(&self.id.name, &json!({"metadata": meta})).await?.metadata;
        }
        Ok(())
    }

    /// Logs what happened, and publishes it as an Event. A lost Event fails no sync.
    ///
    /// kube's recorder would merge two Events of one reason, and lose the second one's numbers.
    pub(super) async fn publish(&self, client: &Client, kind: EventType, reason: &str, note: &str) {
        let Identity { namespace, name, uid } = &self.id;
        let (scaler, note) = (self.id.to_string(), clipped(note));
        match kind {
            EventType::Normal => tracing::info!(scaler, reason, note, "FleetScaler"),
            EventType::Warning => tracing::warn!(scaler, reason, note, "FleetScaler"),
        }
        let (events, now) = (resource("events.k8s.io/v1", "Event"), Timestamp::now());
        let event = DynamicObject::new(&format!("{name}.{:x}", now.as_nanosecond()), &events).data(json!({
            "eventTime": format!("{now:.6}"),
            "type": if kind == EventType::Normal { "Normal" } else { "Warning" },
            "reason": reason,
            "action": "Sync",
            "note": note,
            "reportingController": "fleetnode.dev/fleetscaler",
            "reportingInstance": "fleetnode",
            "regarding": {"apiVersion": API_VERSION, "kind": KIND, "namespace": namespace, "name": name, "uid": uid},
        }));
        if let Err(error) = client.api(&events, namespace).put(&event).await {
            tracing::warn!(scaler, %error, "cannot publish an Event");
        }
    }
}
