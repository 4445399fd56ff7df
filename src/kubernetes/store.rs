//! What fleetnode keeps in the cluster: small documents, one ConfigMap each.

use std::io::{BufReader, Read};

use flate2::read::GzDecoder;
use fleetnode_core::gate::Permit;
use k8s_openapi::ByteString;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ObjectMeta, Patch, PatchParams};

use super::api::{ApiError, ErrorKind, call, write};

const DEFAULT_NAME: &str = "fleetnode";
const TEXT_KEY: &str = "document.json";
const BINARY_KEY: &str = "document.bin";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_UNPACKED: u64 = 64 << 20;

/// Where this installation keeps its own objects.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct HomeFlags {
    /// The namespace of fleetnode's Lease and ConfigMaps [default: that of the pod or kubeconfig]
    #[arg(long, env = "FLEETNODE_NAMESPACE", value_parser = dns_label)]
    namespace: Option<String>,
    /// The name of this installation, with which the names of those objects start
    #[arg(long, env = "FLEETNODE_NAME", default_value = DEFAULT_NAME, value_parser = dns_label)]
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
    /// Whether the flags say nothing of which installation is meant.
    pub(crate) fn are_defaults(&self) -> bool {
        self.namespace.is_none() && self.name == DEFAULT_NAME
    }

    pub(crate) fn has_namespace(&self) -> bool {
        self.namespace.is_some()
    }

    pub(crate) fn open(&self, client: &kube::Client) -> Store {
        let namespace = self.namespace.as_deref().unwrap_or(client.default_namespace());
        Store {
            maps: Api::namespaced(client.clone(), namespace),
            leases: Api::namespaced(client.clone(), namespace),
            namespace: namespace.to_owned(),
            name: self.name.clone(),
        }
    }
}

/// The ConfigMaps `NAME-TOPIC` of one installation. Each holds a JSON object with a `version`,
/// as text or gzipped.
#[derive(Clone)]
pub(crate) struct Store {
    maps: Api<ConfigMap>,
    leases: Api<Lease>,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Store {
    /// The ConfigMap of a topic, for messages.
    pub(crate) fn describe(&self, topic: &str) -> String {
        format!("ConfigMap {}/{}-{topic}", self.namespace, self.name)
    }

    /// A number that stands for this installation: the start of its Lease's random UID.
    pub(crate) async fn installation(&self) -> Result<u32, ApiError> {
        let doing = || format!("read the Lease {}/{}", self.namespace, self.name);
        let uid = call(doing, self.leases.get(&self.name)).await?.metadata.uid;
        let uid = uid.and_then(|uid| uuid::Uuid::parse_str(&uid).ok());
        Ok(uid.map_or_else(|| fastrand::u32(..), |uid| uid.as_fields().0))
    }

    /// The document, or `None` if its ConfigMap does not exist.
    pub(crate) async fn load(&self, topic: &str) -> Result<Option<Vec<u8>>, ApiError> {
        Ok(self.get(topic).await?.as_ref().map(|map| document_of(map).to_vec()))
    }

    /// Replaces the document, unless a later fleetnode wrote it in a later version.
    pub(crate) async fn save(
        &self,
        permit: &Permit,
        topic: &str,
        document: Vec<u8>,
    ) -> Result<(), ApiError> {
        let stored = self.get(topic).await?.unwrap_or_default();
        if let (Some(theirs), Some(ours)) =
            (version_of(document_of(&stored)), version_of(&document))
            && theirs > ours
        {
            let message = format!(
                "{} has version {theirs}, from a later fleetnode, and is left as it is; run that \
                 fleetnode again, or delete the ConfigMap",
                self.describe(topic)
            );
            return Err(ApiError::new(ErrorKind::Invalid, message));
        }
        let name = format!("{}-{topic}", self.name);
        let labels = [("app.kubernetes.io/managed-by".to_owned(), "fleetnode".to_owned())];
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            labels: Some(labels.into()),
            // A write that arrives after the next leader's then fails.
            resource_version: stored.metadata.resource_version,
            ..Default::default()
        };
        let mut map = ConfigMap { metadata, ..Default::default() };
        // Text is kept as text, so that `kubectl` shows it.
        match String::from_utf8(document) {
            Ok(text) => map.data = Some([(TEXT_KEY.to_owned(), text)].into()),
            Err(binary) => {
                let bytes = ByteString(binary.into_bytes());
                map.binary_data = Some([(BINARY_KEY.to_owned(), bytes)].into());
            }
        }
        let (params, patch) = (PatchParams::apply("fleetnode").force(), Patch::Apply(map));
        let doing = || format!("write {}", self.describe(topic));
        write(permit, doing, self.maps.patch(&name, &params, &patch)).await.map(drop)
    }

    async fn get(&self, topic: &str) -> Result<Option<ConfigMap>, ApiError> {
        let name = format!("{}-{topic}", self.name);
        call(|| format!("read {}", self.describe(topic)), self.maps.get_opt(&name)).await
    }
}

fn document_of(map: &ConfigMap) -> &[u8] {
    let text = map.data.as_ref().and_then(|data| data.get(TEXT_KEY));
    let binary = map.binary_data.as_ref().and_then(|data| data.get(BINARY_KEY));
    text.map(String::as_bytes).or(binary.map(|bytes| &bytes.0[..])).unwrap_or_default()
}

/// The version of a document, whatever else it holds; `None` if it is damaged.
pub(crate) fn version_of(document: &[u8]) -> Option<u64> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u64,
    }
    let read: serde_json::Result<Versioned> = if document.starts_with(&GZIP_MAGIC) {
        serde_json::from_reader(BufReader::new(GzDecoder::new(document).take(MAX_UNPACKED)))
    } else {
        serde_json::from_slice(document)
    };
    read.ok().map(|document| document.version)
}
