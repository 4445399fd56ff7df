//! An HPA or PodDisruptionBudget that a FleetScaler keeps as it wants it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Preconditions};
use serde_json::Value;

use super::cache::Cache;
use super::client::{Client, RETRIES, lost_race, resource};
use super::problem::{Problem, Reason};
use super::record::Identity;
use crate::fleets::fleet_scaler::resource::{API_VERSION, KIND, TextMap};
use crate::kubernetes::api::{ApiError, ErrorKind, found};

/// On every owned object, with its owner's UID; the watches of owned objects select by it.
pub(super) const OWNER_LABEL: &str = "fleetnode.dev/scaler-uid";

pub(super) fn hpas() -> ApiResource {
    resource("autoscaling/v2", "HorizontalPodAutoscaler")
}

pub(super) fn budgets() -> ApiResource {
    resource("policy/v1", "PodDisruptionBudget")
}

/// The parts of an object that its owner decides.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Content {
    pub(super) labels: TextMap,
    pub(super) annotations: TextMap,
    pub(super) spec: Value,
}

impl Content {
    pub(super) fn of(object: &DynamicObject) -> Self {
        let (labels, annotations) = (object.labels().clone(), object.annotations().clone());
        Self { labels, annotations, spec: object.data["spec"].clone() }
    }

    pub(super) fn put_in(self, object: &mut DynamicObject) {
        object.metadata.labels = Some(self.labels);
        object.metadata.annotations = Some(self.annotations);
        object.data["spec"] = self.spec;
    }
}

pub(super) struct Owned {
    owner: Identity,
    pub(super) name: String,
    /// What was last written, and what the API server made of it with its defaults. Only with
    /// both can a difference be told from a respelling.
    written: Option<(Content, Content)>,
}

impl Owned {
    pub(super) fn new(owner: &Identity, suffix: &str) -> Self {
        Self { owner: owner.clone(), name: owner.owned_name(suffix), written: None }
    }

    /// The object's content, if it needs no write.
    fn settled(&self, object: &DynamicObject, wanted: &Content, update: bool) -> Option<Content> {
        let stored = Content::of(object);
        let attached = object.owner_references().first().is_some_and(|it| it.uid == self.owner.uid);
        let respelt = self.written.as_ref().is_some_and(|(was, is)| (was, is) == (wanted, &stored));
        (attached && (!update || *wanted == stored || respelt)).then_some(stored)
    }

    /// Creates the object if it is missing. If `update`, also corrects one that differs.
    /// Gives its content as stored.
    pub(super) async fn keep(
        &mut self,
        client: &Client,
        cache: &Cache,
        mut wanted: Content,
        update: bool,
    ) -> Result<Content, Problem> {
        wanted.labels.insert(OWNER_LABEL.to_owned(), self.owner.uid.clone());
        let cached = cache.get(&self.owner.namespace, &self.name);
        // A caller that leaves the content as it is goes on from it, so that must not be old.
        let is_latest =
            |it: &Content| update || self.written.as_ref().is_none_or(|(_, is)| is == it);
        if let Some(stored) =
            cached.and_then(|it| self.settled(&it, &wanted, update)).filter(is_latest)
        {
            return Ok(stored);
        }
        let (api, mut retries) = (client.api(&cache.resource, &self.owner.namespace), 0..RETRIES);
        loop {
            let stored = found(api.get(&self.name).await)?;
            if stored.as_ref().is_some_and(|object| !self.is_ours(object)) {
                let (kind, name) = (&cache.resource.kind, &self.name);
                return Err(Reason::NameTaken.because(format!(
                    "{kind} {name} belongs to someone else; delete it, or rename this FleetScaler"
                )));
            }
            let mut object =
                stored.unwrap_or_else(|| DynamicObject::new(&self.name, &cache.resource));
            if let Some(stored) = self.settled(&object, &wanted, update) {
                return Ok(stored);
            }
            wanted.clone().put_in(&mut object);
            object.metadata.owner_references = Some(vec![OwnerReference {
                api_version: API_VERSION.to_owned(),
                kind: KIND.to_owned(),
                name: self.owner.name.clone(),
                uid: self.owner.uid.clone(),
                controller: Some(true),
                ..OwnerReference::default()
            }]);
            match api.put(&object).await {
                result if lost_race(&result) && retries.next().is_some() => {}
                Err(error) if error.kind == ErrorKind::Invalid => {
                    return Err(Reason::InvalidSpec.because(error));
                }
                result => {
                    return Ok(self.written.insert((wanted, Content::of(&result?))).1.clone());
                }
            }
        }
    }

    /// Deletes the object, if there is one and it is this owner's.
    pub(super) async fn remove(&mut self, client: &Client, cache: &Cache) -> Result<(), ApiError> {
        let namespace = &self.owner.namespace;
        let absent = cache.loaded().await && cache.get(namespace, &self.name).is_none();
        if absent && self.written.is_none() {
            return Ok(());
        }
        let api = client.api(&cache.resource, namespace);
        if let Some(object) = found(api.get(&self.name).await)?.filter(|it| self.is_ours(it)) {
            let same = Preconditions { uid: object.metadata.uid, resource_version: None };
            found(api.delete(&self.name, &DeleteParams::default().preconditions(same)).await)?;
        }
        self.written = None;
        Ok(())
    }

    /// Also true of one that was orphaned, or left by an earlier FleetScaler of this name.
    fn is_ours(&self, object: &DynamicObject) -> bool {
        match object.owner_references().first() {
            None => object.labels().contains_key(OWNER_LABEL),
            Some(owner) => owner.kind == KIND && owner.name == self.owner.name,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::Json;
    use axum::http::{Method, StatusCode};
    use fleetnode_core::gate::Gate;
    use parking_lot::Mutex;
    use serde_json::json;

    use super::*;

    /// No kube-apiserver loses races on demand.
    #[tokio::test]
    async fn a_conflict_is_retried_from_a_fresh_read() {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&calls);
        let server = async move |method: Method, body: String| {
            log.lock().push(method);
            let owners =
                json!([{"apiVersion": API_VERSION, "kind": KIND, "name": "web", "uid": "1"}]);
            let stored = json!({"name": "a", "resourceVersion": "7", "ownerReferences": owners});
            match log.lock().len() {
                2 => (StatusCode::CONFLICT, Json(json!({"status": "Failure", "code": 409}))),
                4 => (StatusCode::OK, Json(serde_json::from_str(&body).unwrap())),
                _ => (StatusCode::OK, Json(json!({"metadata": stored}))),
            }
        };
        let kube = kube::Client::new(axum::Router::new().fallback(server), "default");
        let (cache, _) = Cache::new(&kube, hpas(), OWNER_LABEL);
        let client = Client::new(kube, Gate::sole_writer().permit().unwrap());
        let owner = Identity { namespace: "shop".into(), name: "web".into(), uid: "1".into() };
        let wanted = Content { spec: json!({"maxReplicas": 9}), ..Content::default() };
        let stored = Owned::new(&owner, "").keep(&client, &cache, wanted.clone(), true).await;
        assert_eq!(stored.unwrap().spec, wanted.spec);
        assert_eq!(*calls.lock(), [Method::GET, Method::PUT, Method::GET, Method::PUT]);
    }
}
