//! A Kubernetes client that speaks plain JSON.
//!
//! Objects are named by kind and by `name` (in the `default` namespace) or `namespace/name`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Certificate, Method};
use serde_json::{Value, json};

const KINDS: [(&str, &str); 17] = [
    ("v1", "ResourceQuota LimitRange"),
    ("v1", "Node Pod Namespace ConfigMap Secret Service ServiceAccount Event"),
    ("apps/v1", "Deployment StatefulSet DaemonSet ReplicaSet"),
    ("batch/v1", "Job"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("coordination.k8s.io/v1", "Lease"),
    ("policy/v1", "PodDisruptionBudget"),
    ("networking.k8s.io/v1", "NetworkPolicy"),
    ("rbac.authorization.k8s.io/v1", "Role RoleBinding ClusterRole ClusterRoleBinding"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("agones.dev/v1", "Fleet GameServer GameServerSet"),
    ("autoscaling.agones.dev/v1", "FleetAutoscaler"),
    ("keda.sh/v1alpha1", "ScaledObject ScaledJob"),
    ("flagger.app/v1beta1", "Canary"),
    ("argoproj.io/v1alpha1", "Rollout"),
    ("fleetnode.dev/v1alpha1", "FleetScaler"),
];
const CLUSTER_SCOPED: [&str; 13] = [
    "PersistentVolume",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "Node",
    "Namespace",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "PriorityClass",
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

/// An administrator's client. Methods panic on a refusal, unless they return the HTTP status.
#[derive(Clone)]
pub(crate) struct Api {
    http: reqwest::Client,
    url: String,
    token: String,
    /// Each kind's `apiVersion`; applying an object adds its kind.
    versions: Arc<Mutex<HashMap<String, String>>>,
}

impl Api {
    pub(super) fn new(url: String, authority: &str, token: &str) -> Self {
        let http = reqwest::Client::builder()
            .tls_certs_only([Certificate::from_pem(authority.as_bytes()).unwrap()])
            .no_proxy()
            .timeout(Duration::from_secs(120))
            .build()
            .unwrap();
        let versions = KINDS.iter().flat_map(|(version, kinds)| {
            kinds.split(' ').map(|kind| (kind.to_owned(), (*version).to_owned()))
        });
        let versions = Arc::new(Mutex::new(versions.collect()));
        Self { http, url, token: token.to_owned(), versions }
    }

    /// Any request, with the HTTP status of the answer: 0 if none came. A `PATCH` is a merge patch.
    pub(crate) async fn request(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let media = if method == "PATCH" { "merge-patch+json" } else { "json" };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send(method, path, media, body).await
    }

    pub(super) async fn send(
        &self,
        method: &str,
        path: &str,
        media: &str,
        body: String,
    ) -> (u16, Value) {
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        let request = self.http.request(method, format!("{}{path}", self.url));
        let request = request.header("content-type", format!("application/{media}")).body(body);
        match request.bearer_auth(&self.token).send().await {
            Ok(reply) => (reply.status().as_u16(), reply.json().await.unwrap_or_default()),
            Err(error) => (0, json!({"message": format!("{error:?}")})),
        }
    }

    /// A request that must succeed.
    pub(crate) async fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        let (status, reply) = self.request(method, path, body).await;
        assert!((200..300).contains(&status), "{method} {path}: {status} {}", reply["message"]);
        reply
    }

    /// The path of an object; with an empty name, as in `games/`, that of its collection.
    pub(crate) fn path(&self, kind: &str, name: &str) -> String {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        let scope = match CLUSTER_SCOPED.contains(&kind) {
            true => String::new(),
            false => format!("/namespaces/{namespace}"),
        };
        format!("{}{scope}/{}/{name}", self.prefix(kind), plural(kind)).trim_end_matches('/').into()
    }

    fn prefix(&self, kind: &str) -> String {
        match self.versions.lock().get(kind).map(String::as_str) {
            Some("v1") => "/api/v1".to_owned(),
            Some(version) => format!("/apis/{version}"),
            None => panic!("the kind {kind} is not known: apply one first, or use `request`"),
        }
    }

    /// Tries to create an object, and gives the HTTP status with the answer.
    pub(crate) async fn try_create(&self, object: &Value) -> (u16, Value) {
        let kind = object["kind"].as_str().expect("a kind");
        let version = object["apiVersion"].as_str().expect("an apiVersion");
        self.versions.lock().insert(kind.to_owned(), version.to_owned());
        self.request("POST", &self.path(kind, &format!("{}/", namespace(object))), object).await
    }

    /// Creates an object or merges it into the one there, `status` included.
    pub(crate) async fn apply(&self, object: &Value) -> Value {
        let (status, created) = self.try_create(object).await;
        let kind = object["kind"].as_str().unwrap();
        let name = object["metadata"]["name"].as_str().expect("a name");
        let path = self.path(kind, &format!("{}/{name}", namespace(object)));
        let stored = match status {
            201 => created,
            409 => self.must("PATCH", &path, object).await,
            _ => panic!("POST {path}: {status} {}", created["message"]),
        };
        let mut wanted = stored["status"].clone();
        json_patch::merge(&mut wanted, &object["status"]);
        if object["status"].is_null() || wanted == stored["status"] {
            return stored;
        }
        self.must("PATCH", &format!("{path}/status"), &json!({"status": object["status"]})).await
    }

    /// Applies every document of a YAML text.
    pub(crate) async fn apply_yaml(&self, text: &str) {
        for object in serde_saphyr::from_multiple::<Value>(text).unwrap() {
            if !object.is_null() {
                self.apply(&object).await;
            }
        }
    }

    /// An object, or null if there is none.
    pub(crate) async fn get(&self, kind: &str, name: &str) -> Value {
        match self.request("GET", &self.path(kind, name), &Value::Null).await {
            (200, object) => object,
            (404, _) => Value::Null,
            (status, reply) => panic!("GET {kind} {name}: {status} {}", reply["message"]),
        }
    }

    /// The objects of a kind in all namespaces.
    pub(crate) async fn list(&self, kind: &str) -> Vec<Value> {
        let path = format!("{}/{}", self.prefix(kind), plural(kind));
        let mut list = self.must("GET", &path, &Value::Null).await;
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// Merges a patch into an object; null removes a field.
    pub(crate) async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.must("PATCH", &self.path(kind, name), &patch).await
    }

    /// Merges fields into an object's `status` subresource.
    pub(crate) async fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        let path = format!("{}/status", self.path(kind, name));
        self.must("PATCH", &path, &json!({"status": status})).await
    }

    /// Sets `spec.replicas`.
    pub(crate) async fn scale(&self, kind: &str, name: &str, replicas: u32) {
        self.patch(kind, name, json!({"spec": {"replicas": replicas}})).await;
    }

    /// Deletes an object with no grace period, since no kubelet would confirm it.
    pub(crate) async fn delete(&self, kind: &str, name: &str) {
        let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        self.must("DELETE", &self.path(kind, name), &options).await;
    }
}

fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or("default")
}

pub(super) fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}
