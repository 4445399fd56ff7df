//! An HPA or PodDisruptionBudget that a FleetScaler keeps as it wants it.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::api::{Api, ApiError, CONFLICT, INVALID, Path, found};
use super::problem::{Problem, Reason};
use super::record::Identity;
use super::resource::{API_VERSION, KIND, TextMap};

/// On every owned object, with its owner's UID; the watches of owned objects select by it.
pub(super) const OWNER_LABEL: &str = "fleetnode.dev/scaler-uid";

const TRIES: u32 = 5;
const BETWEEN_TRIES: Duration = Duration::from_millis(10);

/// How long an object is trusted to be unchanged, should its watch have missed something.
const TRUST: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    HorizontalPodAutoscaler,
    PodDisruptionBudget,
}

impl Kind {
    pub(super) async fn api_version(self, api: &Api) -> Result<&'static str, ApiError> {
        match self {
            Self::HorizontalPodAutoscaler => api.hpa_version().await,
            Self::PodDisruptionBudget => Ok("policy/v1"),
        }
    }

    pub(super) fn plural(self) -> String {
        format!("{self:?}s").to_lowercase()
    }
}

/// The parts of an object that its owner decides.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Content {
    pub(super) labels: TextMap,
    pub(super) annotations: TextMap,
    pub(super) spec: Value,
}

impl Content {
    fn of(object: &Value) -> Self {
        let map =
            |key: &str| serde_json::from_value(object["metadata"][key].clone()).unwrap_or_default();
        Self {
            labels: map("labels"),
            annotations: map("annotations"),
            spec: object["spec"].clone(),
        }
    }
}

pub(super) struct Owned {
    kind: Kind,
    owner: Identity,
    pub(super) name: String,
    /// What was last written, and what the API server made of it with its defaults. Only with
    /// both can a difference be told from a respelling.
    written: Option<(Content, Content)>,
    /// What the last look found, and when.
    seen: Option<(Option<Content>, Instant)>,
}

impl Owned {
    pub(super) fn new(kind: Kind, owner: &Identity, suffix: &str) -> Self {
        Self {
            kind,
            owner: owner.clone(),
            name: owner.owned_name(suffix),
            written: None,
            seen: None,
        }
    }

    /// Makes the next call look at the object again.
    pub(super) fn doubt(&mut self) {
        self.seen = None;
    }

    fn trusted(&self) -> Option<Option<&Content>> {
        self.seen
            .as_ref()
            .filter(|(_, at)| at.elapsed() < TRUST)
            .map(|(content, _)| content.as_ref())
    }

    fn matches(&self, wanted: &Content, stored: &Content) -> bool {
        wanted == stored
            || self.written.as_ref().is_some_and(|(was, became)| (was, became) == (wanted, stored))
    }

    /// Creates the object if it is missing. If `update`, also corrects one that differs.
    /// Gives its content as stored.
    pub(super) async fn keep(
        &mut self,
        api: &Api,
        mut wanted: Content,
        update: bool,
    ) -> Result<Content, Problem> {
        wanted.labels.insert(OWNER_LABEL.to_owned(), self.owner.uid.clone());
        if let Some(Some(stored)) = self.trusted()
            && (!update || self.matches(&wanted, stored))
        {
            return Ok(stored.clone());
        }
        self.seen = None;
        let mut tries = 1;
        let stored = loop {
            match self.write(api, &wanted, update).await {
                Ok(stored) => break stored?,
                Err(error) if error.code == CONFLICT && tries < TRIES => tries += 1,
                Err(error) if error.code == INVALID => {
                    return Err(Reason::InvalidSpec.because(error));
                }
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        };
        self.seen = Some((Some(stored.clone()), Instant::now()));
        Ok(stored)
    }

    async fn write(
        &mut self,
        api: &Api,
        wanted: &Content,
        update: bool,
    ) -> Result<Result<Content, Problem>, ApiError> {
        let (api_version, collection) = self.collection(api).await?;
        let (kind, path) = (format!("{:?}", self.kind), collection.join(&self.name));
        let (method, path, mut object) = match found(api.get(&path).await)? {
            None => {
                let blank = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": self.name}});
                (Method::POST, collection, blank)
            }
            Some(object) if !self.is_ours(&object) => {
                let message = format!(
                    "{kind} {} belongs to someone else; delete it, or rename this FleetScaler",
                    self.name
                );
                return Ok(Err(Reason::NameTaken.because(message)));
            }
            Some(object) => {
                let stored = Content::of(&object);
                let attached = object["metadata"]["ownerReferences"][0]["uid"] == *self.owner.uid;
                if attached && (!update || self.matches(wanted, &stored)) {
                    return Ok(Ok(stored));
                }
                (Method::PUT, path, object)
            }
        };
        object["spec"] = wanted.spec.clone();
        object["metadata"]["labels"] = json!(wanted.labels);
        object["metadata"]["annotations"] = json!(wanted.annotations);
        object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": API_VERSION,
            "kind": KIND,
            "name": self.owner.name,
            "uid": self.owner.uid,
            "controller": true,
        }]);
        let stored = Content::of(&api.send(method, &path, &object).await?);
        self.written = Some((wanted.clone(), stored.clone()));
        Ok(Ok(stored))
    }

    /// Deletes the object, if there is one and it is this owner's.
    pub(super) async fn remove(&mut self, api: &Api) -> Result<(), ApiError> {
        if self.trusted() == Some(None) {
            return Ok(());
        }
        let path = self.collection(api).await?.1.join(&self.name);
        if let Some(object) = found(api.get(&path).await)?.filter(|object| self.is_ours(object)) {
            let options = json!({"preconditions": {"uid": object["metadata"]["uid"]}});
            found(api.send(Method::DELETE, &path, &options).await)?;
        }
        self.seen = Some((None, Instant::now()));
        Ok(())
    }

    async fn collection(&self, api: &Api) -> Result<(&'static str, Path), ApiError> {
        let api_version = self.kind.api_version(api).await?;
        Ok((api_version, Path::new(api_version, &self.owner.namespace, &self.kind.plural())))
    }

    /// Also true of one that was orphaned, or left by an earlier FleetScaler of this name.
    fn is_ours(&self, object: &Value) -> bool {
        match &object["metadata"]["ownerReferences"][0] {
            Value::Null => object["metadata"]["labels"][OWNER_LABEL].is_string(),
            owner => owner["kind"] == KIND && owner["name"] == *self.owner.name,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::Json;
    use axum::http::{StatusCode, Uri};
    use parking_lot::Mutex;

    use super::*;

    /// No kube-apiserver that can still be had lacks `autoscaling/v2`, or loses races on demand.
    #[tokio::test]
    async fn an_old_server_gets_v2beta2_and_a_conflict_is_retried() {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&calls);
        let server = async move |method: Method, uri: Uri, body: String| {
            log.lock().push(format!("{method} {}", uri.path()));
            let owners = json!([{"kind": KIND, "name": "web", "uid": "1"}]);
            let refusal = |code: StatusCode| {
                (code, Json(json!({"status": "Failure", "code": code.as_u16()})))
            };
            match log.lock().len() {
                1 => refusal(StatusCode::NOT_FOUND),
                3 => refusal(StatusCode::CONFLICT),
                5 => (StatusCode::OK, Json(serde_json::from_str(&body).unwrap())),
                _ => (StatusCode::OK, Json(json!({"metadata": {"ownerReferences": owners}}))),
            }
        };
        let api = Api::new(kube::Client::new(axum::Router::new().fallback(server), "default"));
        let owner = Identity { namespace: "shop".into(), name: "web".into(), uid: "1".into() };
        let mut twin = Owned::new(Kind::HorizontalPodAutoscaler, &owner, "-primary");
        let wanted = Content { spec: json!({"maxReplicas": 9}), ..Content::default() };
        for _ in 0..2 {
            assert_eq!(twin.keep(&api, wanted.clone(), true).await.unwrap().spec, wanted.spec);
        }

        let path = "/apis/autoscaling/v2beta2/namespaces/shop/horizontalpodautoscalers/fleetnode-web-primary";
        let expected = ["GET", "PUT", "GET", "PUT"].map(|method| format!("{method} {path}"));
        assert_eq!(calls.lock()[1..], expected);
    }
}
