//! The controller's requests to the API server. No write is sent without its term's permit.

use std::collections::HashMap;
use std::time::Duration;

use fleetnode_core::gate::Permit;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
    PostParams,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::problem::{Problem, Reason};
use crate::kubernetes::api::{ApiError, ErrorKind, call_within, discover, found};
use crate::kubernetes::slim::Target;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Keeps a thousand first syncs from opening a thousand connections.
const AT_ONCE: usize = 32;

const PAGE: u32 = 500;

/// How often a write that lost to another is made again, each time from a fresh read.
pub(super) const RETRIES: usize = 4;

/// A kind whose plural is regular.
pub(super) fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub(super) fn lost_race<T>(result: &Result<T, ApiError>) -> bool {
    result.as_ref().is_err_and(|error| error.kind == ErrorKind::Conflict)
}

pub(super) struct Client {
    kube: kube::Client,
    permit: Permit,
    slots: Semaphore,
    /// The kinds that were found to have `/scale`, by API version and kind.
    scalable: Mutex<HashMap<(String, String), ApiResource>>,
}

impl Client {
    pub(super) fn new(kube: kube::Client, permit: Permit) -> Self {
        Self { kube, permit, slots: Semaphore::new(AT_ONCE), scalable: Mutex::default() }
    }

    /// The objects of a kind in one namespace, or in all if that is empty.
    pub(super) fn api(&self, resource: &ApiResource, namespace: &str) -> Api<'_> {
        let api = match namespace {
            "" => kube::Api::all_with(self.kube.clone(), resource),
            _ => kube::Api::namespaced_with(self.kube.clone(), namespace, resource),
        };
        Api { client: self, api, kind: resource.kind.clone() }
    }

    pub(super) fn pods(&self, namespace: &str) -> Api<'_> {
        self.api(&resource("v1", "Pod"), namespace)
    }

    /// Reads from an API that another server provides. It may hang, so it takes no slot.
    pub(super) async fn get_aggregated(&self, uri: &str) -> Result<Value, ApiError> {
        let read = async {
            let request = http::Request::get(uri).body(Vec::new());
            self.kube.request(request.map_err(kube::Error::HttpError)?).await
        };
        call_within(TIME_LIMIT, || format!("get {uri}"), read).await
    }

    /// Looks a target's kind up, and says whether it has `/scale`.
    pub(super) async fn discover(&self, target: &Target) -> Result<(ApiResource, bool), Problem> {
        let key = (target.api_version.to_string(), target.kind.to_string());
        let _slot = self.slots.acquire().await;
        if let Some(known) = self.scalable.lock().get(&key) {
            return Ok((known.clone(), true));
        }
        let (resource, scalable) = found(discover(&self.kube, target).await)?.ok_or_else(|| {
            let (api_version, kind) = &key;
            Reason::TargetNotFound
                .because(format!("the cluster has no namespaced kind {kind} in {api_version}"))
        })?;
        self.scalable.lock().extend(scalable.then(|| (key, resource.clone())));
        Ok((resource, scalable))
    }
}

pub(super) struct Api<'a> {
    client: &'a Client,
    api: kube::Api<DynamicObject>,
    kind: String,
}

impl Api<'_> {
    async fn read<T>(
        &self,
        (verb, name): (&str, &str),
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        let _slot = self.client.slots.acquire().await;
        call_within(TIME_LIMIT, || format!("{verb} {} {name}", self.kind), Box::pin(request)).await
    }

    async fn write<T>(
        &self,
        what: (&str, &str),
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        let sent = self.client.permit.send(self.read(what, Box::pin(request))).await;
        sent.map_err(|closed| ApiError::new(ErrorKind::Other, closed.to_string()))?
    }

    pub(super) async fn get(&self, name: &str) -> Result<DynamicObject, ApiError> {
        self.read(("get", name), self.api.get(name)).await
    }

    pub(super) async fn get_scale(&self, name: &str) -> Result<DynamicObject, ApiError> {
        self.read(("get the scale of", name), self.api.get_subresource("scale", name)).await
    }

    /// What `keep` makes of each object that a label selector matches.
    pub(super) async fn list<T>(
        &self,
        selector: &str,
        keep: impl Fn(DynamicObject) -> Option<T>,
    ) -> Result<Vec<T>, ApiError> {
        let (mut params, mut all) = (ListParams::default().labels(selector).limit(PAGE), vec![]);
        loop {
            let page = self.read(("list", "objects"), self.api.list(&params)).await?;
            all.extend(page.items.into_iter().filter_map(&keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// Applies a JSON merge patch.
    pub(super) async fn patch(&self, name: &str, patch: &Value) -> Result<DynamicObject, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        self.write(("patch", name), self.api.patch(name, &params, &patch)).await
    }

    pub(super) async fn patch_subresource(
        &self,
        subresource: &str,
        name: &str,
        patch: &Value,
    ) -> Result<DynamicObject, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        let request = self.api.patch_subresource(subresource, name, &params, &patch);
        self.write((&format!("patch the {subresource} of"), name), request).await
    }

    /// Replaces an object that was read, or creates one that was not.
    pub(super) async fn put(&self, object: &DynamicObject) -> Result<DynamicObject, ApiError> {
        let (name, params) = (object.metadata.name.as_deref().unwrap_or(""), PostParams::default());
        match object.metadata.resource_version {
            Some(_) => self.write(("update", name), self.api.replace(name, &params, object)).await,
            None => self.write(("create", name), self.api.create(&params, object)).await,
        }
    }

    pub(super) async fn delete(&self, name: &str, params: &DeleteParams) -> Result<(), ApiError> {
        self.write(("delete", name), self.api.delete(name, params)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::SeqCst;

    use axum::{Json, Router};
    use fleetnode_core::gate::{Gate, Term};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn no_write_starts_after_its_term_even_in_the_next() {
        let (term, requests) = (Arc::new(AtomicU64::new(1)), Arc::new(AtomicU64::new(0)));
        let (current, counted) = (Arc::clone(&term), Arc::clone(&requests));
        let server = Router::new().fallback(async move || {
            counted.fetch_add(1, SeqCst);
            Json(json!({"metadata": {}}))
        });
        let gate = Gate::new(move || Some(Term::new(current.load(SeqCst))));
        let client = Client::new(kube::Client::new(server, "default"), gate.permit().unwrap());
        let (pods, patch) = (client.pods("shop"), json!({}));
        let object = pods.patch("web", &patch).await.unwrap();

        // This one is waiting for a connection when the term ends.
        let all_slots = client.slots.acquire_many(AT_ONCE as u32).await;
        let mut waiting = Box::pin(pods.patch_subresource("scale", "web", &patch));
        assert!(futures::poll!(&mut waiting).is_pending());
        term.store(2, SeqCst);
        drop(all_slots);
        assert!(waiting.await.is_err());
        assert!(pods.patch("web", &patch).await.is_err());
        assert!(pods.put(&object).await.is_err());
        assert!(pods.delete("web", &DeleteParams::default()).await.is_err());
        assert_eq!(requests.load(SeqCst), 1);
    }
}
