//! Reads from the API server itself, for a decision that no watch is fresh enough for.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;

use super::api::{ApiError, ErrorKind, found};
use super::cache::Cache;
use super::intern::Name;
use super::kinds::{Kind, Origin};
use super::list::{self, Metadata, Page};
use super::objects::Objects;
use super::table::Key;

const LIMIT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 16;

/// Some objects of one kind.
pub(crate) struct Lookup {
    pub(crate) kind: Kind,
    pub(crate) namespace: Option<Name>,
    /// Whether a refusal means that there are none.
    pub(crate) may_be_forbidden: bool,
}

/// The resource version of each object that was read, by the name of its kind and its key.
pub(crate) type Versions = HashMap<(String, Key), String>;

impl Cache {
    /// Adds the objects to `fresh` as the API server has them at this moment.
    pub(crate) async fn look_up(
        &self,
        lookups: Vec<Lookup>,
        fresh: &mut Objects,
    ) -> Result<Versions, ApiError> {
        let fetch = |Lookup { kind, namespace, may_be_forbidden }| async move {
            if kind.origin == Origin::Crd && self.0.crds.borrow().serves(&kind) == Some(false) {
                return Ok(None);
            }
            let params: ListParams = kind.list_params();
            match list::fetch(&self.0.client, &kind, namespace.as_deref(), &params, LIMIT).await {
                Err(error) if error.kind == ErrorKind::Forbidden && may_be_forbidden => Ok(None),
                answer if kind.origin == Origin::Crd => found(answer.map(|text| (kind, text))),
                answer => answer.map(|text| Some((kind, text))),
            }
        };
        let lists: Vec<_> =
            stream::iter(lookups).map(fetch).buffer_unordered(AT_ONCE).try_collect().await?;
        let mut versions = Versions::new();
        for (kind, text) in lists.into_iter().flatten() {
            for item in Page::read(&text)?.items() {
                let metadata = Metadata::of(item)?;
                fresh.put(&kind, &metadata.key(), item);
                versions.insert((kind.name.clone(), metadata.key()), metadata.resource_version);
            }
        }
        Ok(versions)
    }
}
