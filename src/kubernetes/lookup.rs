//! Reads from the API server itself, for a decision that no watch is fresh enough for.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;

use super::api::{ApiError, ErrorKind, found};
use super::cache::Cache;
use super::intern::Name;
use super::kinds::{Kind, Origin, UNFINISHED};
use super::list::{self, Metadata, Page};
use super::objects::Objects;

const LIMIT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 16;

/// Some objects of one kind.
pub(crate) struct Lookup {
    pub(crate) kind: Kind,
    pub(crate) namespace: Option<Name>,
    /// Whether a refusal means that there are none.
    pub(crate) may_be_forbidden: bool,
}

impl Lookup {
    pub(crate) fn pods_on(node: &str) -> Self {
        let kind =
            Kind { fields: Some(format!("spec.nodeName={node},{UNFINISHED}")), ..Kind::pods() };
        Self { kind, namespace: None, may_be_forbidden: false }
    }
}

impl Cache {
    /// Adds the objects to `fresh` as the API server has them at this moment.
    pub(crate) async fn look_up(
        &self,
        lookups: Vec<Lookup>,
        fresh: &mut Objects,
    ) -> Result<(), ApiError> {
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
        for (kind, text) in lists.into_iter().flatten() {
            for item in Page::read(&text)?.items() {
                fresh.put(&kind, &Metadata::of(item)?.key(), item);
            }
        }
        Ok(())
    }
}
