//! What fleetnode keeps in the cluster: small documents, one ConfigMap each.

use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ObjectMeta, Patch, PatchParams};

const TIMEOUT: Duration = Duration::from_secs(3);
const TEXT_KEY: &str = "document.json";
const BINARY_KEY: &str = "document.bin";

/// Where this installation keeps its own objects.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct HomeFlags {
    /// The namespace of fleetnode's Lease and ConfigMaps [default: that of the pod or kubeconfig]
    #[arg(long, env = "FLEETNODE_NAMESPACE", value_parser = dns_label)]
    namespace: Option<String>,
    /// The name of this installation, with which the names of those objects start
    #[arg(long, env = "FLEETNODE_NAME", default_value = "fleetnode", value_parser = dns_label)]
    name: String,
}

fn dns_label(text: &str) -> Result<String, &'static str> {
    let allowed = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-';
    let valid = (1..=63).contains(&text.len()) && text.trim_matches('-') == text;
    if valid && text.bytes().all(allowed) {
        return Ok(text.to_owned());
    }
    Err("use at most 63 lower-case letters, digits and inner hyphens")
}

impl HomeFlags {
    pub(crate) fn open(&self, client: &kube::Client) -> Store {
        let namespace = self.namespace.as_deref().unwrap_or(client.default_namespace());
        Store {
            maps: Api::namespaced(client.clone(), namespace),
            namespace: namespace.to_owned(),
            name: self.name.clone(),
        }
    }
}

/// A call to the API server that failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    pub(crate) message: String,
    /// Whether trying again may help. A missing permission or namespace needs the operator.
    pub(crate) transient: bool,
}

/// Makes one call to the API server, for a bounded time. `doing` reads like "read node a".
pub(crate) async fn call<T>(
    doing: impl FnOnce() -> String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    let (cause, transient) = match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            (status.message, !matches!(status.code, 403 | 404 | 413 | 422))
        }
        Ok(Err(error)) => (error.to_string(), true),
        Err(_) => ("the API server did not answer in time".to_owned(), true),
    };
    Err(ApiError { message: format!("cannot {}: {cause}", doing()), transient })
}

/// The ConfigMaps `NAME-TOPIC` of one installation.
#[derive(Clone)]
pub(crate) struct Store {
    maps: Api<ConfigMap>,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Store {
    /// The ConfigMap of a topic, for messages.
    pub(crate) fn describe(&self, topic: &str) -> String {
        format!("ConfigMap {}/{}-{topic}", self.namespace, self.name)
    }

    /// The document, or `None` if its ConfigMap does not exist.
    pub(crate) async fn load(&self, topic: &str) -> Result<Option<Vec<u8>>, ApiError> {
        let name = format!("{}-{topic}", self.name);
        let doing = || format!("read {}", self.describe(topic));
        Ok(call(doing, self.maps.get_opt(&name)).await?.map(|map| {
            let text = map.data.and_then(|mut data| data.remove(TEXT_KEY));
            let binary = map.binary_data.and_then(|mut data| data.remove(BINARY_KEY));
            text.map(String::into_bytes).or(binary.map(|bytes| bytes.0)).unwrap_or_default()
        }))
    }

    /// Replaces the document. Text is kept as text, so that `kubectl` shows it.
    pub(crate) async fn save(&self, topic: &str, document: Vec<u8>) -> Result<(), ApiError> {
        let name = format!("{}-{topic}", self.name);
        let labels = [("app.kubernetes.io/managed-by".to_owned(), "fleetnode".to_owned())];
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            labels: Some(labels.into()),
            ..Default::default()
        };
        let mut map = ConfigMap { metadata, ..Default::default() };
        match String::from_utf8(document) {
            Ok(text) => map.data = Some([(TEXT_KEY.to_owned(), text)].into()),
            Err(binary) => {
                let bytes = ByteString(binary.into_bytes());
                map.binary_data = Some([(BINARY_KEY.to_owned(), bytes)].into());
            }
        }
        let (params, patch) = (PatchParams::apply("fleetnode").force(), Patch::Apply(map));
        let doing = || format!("write {}", self.describe(topic));
        call(doing, self.maps.patch(&name, &params, &patch)).await.map(drop)
    }
}
