//! One FleetScaler as it is stored: its status, its finalizer and its Events.

use std::sync::Arc;

use http::Method;
use jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, ApiError, Path};
use super::resource::{API_VERSION, KIND, PLURAL, Status, clipped};

const FINALIZER: &str = "fleetnode.dev/finalizer";

/// Which object a worker is for.
#[derive(Debug, Clone, PartialEq, Eq)]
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

    pub(super) fn path(&self) -> Path {
        Path::new(API_VERSION, &self.namespace, PLURAL).join(&self.name)
    }

    /// The name of an object that it owns.
    pub(super) fn owned_name(&self, suffix: &str) -> String {
        format!("fleetnode-{}{suffix}", self.name)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Severity {
    Normal,
    Warning,
}

pub(super) struct Record {
    api: Arc<Api>,
    pub(super) id: Identity,
    pub(super) meta: ObjectMeta,
    pub(super) spec: Value,
    /// The status that the sync under way is putting together.
    pub(super) status: Status,
    /// The status that the API server has.
    pub(super) stored: Status,
}

impl Record {
    pub(super) fn new(api: Arc<Api>, object: &Value) -> Self {
        let meta = metadata(object);
        let status = Status::deserialize(&object["status"]).unwrap_or_default();
        let spec = object["spec"].clone();
        Self { api, id: Identity::of(&meta), meta, spec, stored: status.clone(), status }
    }

    /// Writes the status, if it changed.
    pub(super) async fn save(&mut self) -> Result<(), ApiError> {
        if self.status != self.stored {
            // The UID keeps it off a new object of the same name.
            let patch = json!({"metadata": {"uid": self.id.uid}, "status": self.status});
            let object = self.api.patch(&self.id.path().join("status"), &patch).await?;
            self.meta = metadata(&object);
            self.stored = self.status.clone();
        }
        Ok(())
    }

    pub(super) fn has_finalizer(&self, name: &str) -> bool {
        self.meta.finalizers.iter().flatten().any(|finalizer| finalizer == name)
    }

    pub(super) fn is_held(&self) -> bool {
        self.has_finalizer(FINALIZER)
    }

    /// Adds or drops the finalizer.
    pub(super) async fn hold(&mut self, held: bool) -> Result<(), ApiError> {
        if self.is_held() != held {
            let others = self.meta.finalizers.iter().flatten().map(String::as_str);
            let others = others.filter(|finalizer| *finalizer != FINALIZER);
            let finalizers: Vec<&str> = others.chain(held.then_some(FINALIZER)).collect();
            let metadata_patch =
                json!({"finalizers": finalizers, "resourceVersion": self.meta.resource_version});
            let object =
                self.api.patch(&self.id.path(), &json!({"metadata": metadata_patch})).await?;
            self.meta = metadata(&object);
        }
        Ok(())
    }

    /// Logs what happened, and publishes it as an Event. A lost Event fails no sync.
    pub(super) async fn tell(&self, severity: Severity, reason: &str, note: &str) {
        let Identity { namespace, name, uid } = &self.id;
        let (scaler, note) = (format!("{namespace}/{name}"), clipped(note));
        match severity {
            Severity::Normal => tracing::info!(scaler, reason, note, "FleetScaler"),
            Severity::Warning => tracing::warn!(scaler, reason, note, "FleetScaler"),
        }
        let now = Timestamp::now();
        let event = json!({
            "metadata": {"name": format!("{name}.{:x}", now.as_nanosecond())},
            "eventTime": format!("{now:.6}"),
            "type": format!("{severity:?}"),
            "reason": reason,
            "action": "Sync",
            "note": note,
            "reportingController": "fleetnode.dev/fleetscaler",
            "reportingInstance": "fleetnode",
            "regarding": {"apiVersion": API_VERSION, "kind": KIND, "namespace": namespace, "name": name, "uid": uid},
        });
        let events = Path::new("events.k8s.io/v1", namespace, "events");
        if let Err(error) = self.api.send(Method::POST, &events, &event).await {
            tracing::warn!(scaler, %error, "cannot publish an Event");
        }
    }
}

fn metadata(object: &Value) -> ObjectMeta {
    let meta = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
    ObjectMeta { managed_fields: None, ..meta }
}
