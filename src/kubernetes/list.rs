//! Lists as text. `kube::Api` would fail a whole list for one object that it cannot read.

use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{self, ApiError, ErrorKind};
use super::kinds::{CRD, Kind};
use super::table::Key;

/// The text of one page, from one namespace or from all.
pub(super) async fn fetch(
    client: &Client,
    kind: &Kind,
    namespace: Option<&str>,
    params: &ListParams,
    limit: Duration,
) -> Result<String, ApiError> {
    let requests = kind.requests(namespace);
    // A CRD's schema runs to megabytes, and only its name matters.
    let request =
        if kind.name == CRD { requests.list_metadata(params) } else { requests.list(params) };
    api::within(limit, client.request_text(request.map_err(kube::Error::BuildRequest)?)).await
}

/// One page of a list, its objects still unread.
#[derive(Deserialize)]
pub(super) struct Page<'a> {
    #[serde(default)]
    pub(super) metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl<'a> Page<'a> {
    pub(super) fn read(text: &'a str) -> Result<Self, ApiError> {
        serde_json::from_str(text).map_err(not_understood)
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &'a str> {
        self.items.iter().flatten().map(|item| item.get())
    }
}

/// The fields of `metadata` that the API server itself vouches for.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    namespace: String,
    name: String,
    pub(super) resource_version: String,
    #[serde(rename = "continue")]
    pub(super) next_page: String,
}

impl Metadata {
    pub(super) fn of(object: &str) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        serde_json::from_str(object).map(|head: Head| head.metadata).map_err(not_understood)
    }

    pub(super) fn key(&self) -> Key {
        ((&*self.namespace).into(), (&*self.name).into())
    }
}

pub(super) fn not_understood(error: serde_json::Error) -> ApiError {
    let message = format!("the answer is not that of a Kubernetes API server: {error}");
    ApiError::new(ErrorKind::Other, message)
}
