//! A cluster with the FleetScaler CRD and a running fleetnode, and ways to look at them.

use std::ops::Deref;

use serde_json::{Value, json};

use crate::rig::aws::{Aws, DISCOVER, GroupSpec};
use crate::rig::objects::{object, running_pod, with};
use crate::rig::{Api, Crds, Kube, Service, eventually, eventually_eq, fleetnode, render};

pub(super) const CRD: &str = include_str!("../../../deploy/crd/fleetscalers.yaml");
pub(super) const HPA: &str = "HorizontalPodAutoscaler";
pub(super) const POLICY: &str = "ValidatingAdmissionPolicy";
pub(super) const BINDING: &str = "ValidatingAdmissionPolicyBinding";
pub(super) const COST: &str = "/metadata/annotations/controller.kubernetes.io~1pod-deletion-cost";

pub(super) struct Stage {
    pub(super) service: Service,
    pub(super) kube: Kube,
    pub(super) aws: Aws,
}

impl Deref for Stage {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.kube
    }
}

/// A FleetScaler for the Deployment of the same name, which syncs every second.
pub(super) fn scaler(name: &str, spec: Value) -> Value {
    let base = json!({
        "scaleTargetRef": {"name": name},
        "allocatedSelector": {"matchLabels": {"busy": "true"}},
        "sync": {"fixedInterval": {"seconds": 1}},
    });
    object("fleetnode.dev/v1alpha1", "FleetScaler", name, with(base, spec))
}

pub(super) fn buffer(size: impl Into<Value>, min: u32, max: u32) -> Value {
    let size = size.into();
    json!({"type": "Buffer", "buffer": {"bufferSize": size, "minReplicas": min, "maxReplicas": max}})
}

/// A busy pod of the workload `app`, for tests that run no controller.
pub(super) fn busy_pod(app: &str, name: &str, node: &str) -> Value {
    with(
        running_pod(name, "100m", node),
        json!({"metadata": {"labels": {"app": app, "busy": "true"}}}),
    )
}

/// Installs the chart's admission policy and its binding, both named `fleetnode.default`.
pub(super) async fn install_policy(api: &Api) {
    for object in render("-s templates/admission-policy.yaml", json!({})).await {
        api.apply(&object).await;
    }
}

impl Stage {
    pub(super) async fn start(crds: &[Crds]) -> Self {
        Self::start_with(crds, 0, "").await
    }

    /// With this many nodes in the group `pool`. The CRD comes only once fleetnode runs.
    pub(super) async fn start_with(crds: &[Crds], nodes: u32, flags: &str) -> Self {
        let (kube, aws) = tokio::join!(Kube::start(crds), Aws::start());
        let group = aws.create_group(GroupSpec::new("pool").desired(nodes)).await;
        kube.join(&group.provider_ids()).await;
        let service = Self::serve(&kube, &aws, flags).await;
        kube.install_crd(CRD).await;
        install_policy(&kube).await;
        Self { service, kube, aws }
    }

    pub(super) async fn serve(kube: &Kube, aws: &Aws, flags: &str) -> Service {
        let line = format!("run {DISCOVER} --forecast=off {flags}");
        fleetnode(&line).envs(aws.env()).kube(kube).serve().await
    }

    pub(super) async fn edit(&self, name: &str, spec: Value) {
        self.patch("FleetScaler", name, json!({"spec": spec})).await;
    }

    /// Waits until a field of an object, given as a JSON pointer, has this value.
    pub(super) async fn reaches(
        &self,
        kind: &str,
        name: &str,
        field: &str,
        want: impl Into<Value>,
    ) {
        let read = async || self.get(kind, name).await.pointer(field).cloned().unwrap_or_default();
        eventually_eq(&format!("{field} of {kind} {name}"), want.into(), read).await;
    }

    pub(super) async fn scales_to(&self, kind: &str, name: &str, replicas: u32) {
        self.reaches(kind, name, "/spec/replicas", replicas).await;
    }

    pub(super) async fn goes(&self, kind: &str, name: &str) {
        self.reaches(kind, name, "/metadata/name", Value::Null).await;
    }

    /// Waits until the present generation has a condition such as `Ready=False PolicyFailed`,
    /// with these words in its message.
    pub(super) async fn shows(&self, name: &str, condition: &str, words: &str) {
        let read = async || {
            let scaler = self.get("FleetScaler", name).await;
            let current =
                scaler["status"]["observedGeneration"] == scaler["metadata"]["generation"];
            let conditions = scaler["status"]["conditions"].as_array().cloned().unwrap_or_default();
            let lines = conditions.iter().map(|it| {
                let text = |key: &str| it[key].as_str().unwrap();
                format!(
                    "{}={} {}: {}",
                    text("type"),
                    text("status"),
                    text("reason"),
                    text("message")
                )
            });
            let lines: Vec<String> = lines.collect();
            let found =
                current && lines.iter().any(|it| it.starts_with(condition) && it.contains(words));
            if found { words.to_owned() } else { format!("{lines:?}") }
        };
        eventually_eq(&format!("{condition} of {name}"), words, read).await;
    }

    /// Waits for an Event of this reason with these words.
    pub(super) async fn tells(&self, reason: &str, words: &str) {
        eventually(&format!("an Event {reason} with {words:?}"), async || {
            let says =
                |event: &Value| event["message"].as_str().is_some_and(|it| it.contains(words));
            self.list("Event")
                .await
                .into_iter()
                .find(|event| event["reason"] == reason && says(event))
        })
        .await;
    }

    /// The names of the objects that have this label and are not being deleted, in order.
    pub(super) async fn labelled(&self, kind: &str, key: &str, value: &str) -> Vec<String> {
        let all = self.list(kind).await;
        let metadata = all.iter().map(|object| &object["metadata"]);
        let live =
            metadata.filter(|it| it["labels"][key] == value && it["deletionTimestamp"].is_null());
        live.map(|it| it["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until the workload has this many pods, and gives their names.
    pub(super) async fn pods(&self, app: &str, count: usize) -> Vec<String> {
        let names = async || self.labelled("Pod", "app", app).await;
        eventually_eq(&format!("the pods of {app}"), count, async || names().await.len()).await;
        names().await
    }

    pub(super) async fn label(&self, pods: &[String], key: &str, value: &str) {
        for pod in pods {
            self.patch("Pod", pod, json!({"metadata": {"labels": {key: value}}})).await;
        }
    }

    /// The versions of everything that the controller could write.
    pub(super) async fn versions(&self) -> Vec<Value> {
        let mut all = Vec::new();
        for kind in ["FleetScaler", "Deployment", "Pod", "PodDisruptionBudget", HPA] {
            all.extend(
                self.list(kind).await.iter().map(|it| it["metadata"]["resourceVersion"].clone()),
            );
        }
        all
    }
}
