//! The controller's JSON requests to the API server, and its cached discovery.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};

use super::problem::{Problem, Reason};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Keeps a thousand first syncs from opening a thousand connections.
const AT_ONCE: usize = 32;

/// A refusal or a failure, with the request that met it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(super) struct ApiError {
    /// The HTTP status; 0 if none came.
    pub(super) code: u16,
    message: String,
}

pub(super) const NOT_FOUND: u16 = 404;
pub(super) const CONFLICT: u16 = 409;
pub(super) const INVALID: u16 = 422;

/// The innermost cause; the layers around it add only their own names.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}

/// Turns "not found" into `None`.
pub(super) fn found(answer: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match answer {
        Err(error) if error.code == NOT_FOUND => Ok(None),
        other => other.map(Some),
    }
}

/// A request's path and query. Names come from users, so each part is escaped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Path {
    parts: Vec<String>,
    query: Vec<(&'static str, String)>,
}

impl Path {
    fn group(api_version: &str) -> Self {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let parts = [root].into_iter().chain(api_version.splitn(2, '/')).map(str::to_owned);
        Self { parts: parts.collect(), query: Vec::new() }
    }

    /// A collection in a namespace.
    pub(super) fn new(api_version: &str, namespace: &str, plural: &str) -> Self {
        Self::group(api_version).join("namespaces").join(namespace).join(plural)
    }

    pub(super) fn join(&self, part: &str) -> Self {
        let mut path = self.clone();
        path.parts.push(part.to_owned());
        path
    }

    pub(super) fn with(mut self, key: &'static str, value: String) -> Self {
        self.query.push((key, value));
        self
    }

    fn uri(&self) -> Option<String> {
        let mut url = Url::parse("http://api/").ok()?;
        url.path_segments_mut().ok()?.pop_if_empty().extend(&self.parts);
        url.query_pairs_mut().extend_pairs(&self.query);
        // The URL standard leaves these two in a path, and HTTP does not.
        let path = url.path().replace('|', "%7C").replace('^', "%5E");
        Some(format!("{path}?{}", url.query().unwrap_or_default()))
    }
}

/// What discovery says of a kind.
#[derive(Debug, Clone)]
pub(super) struct Resource {
    pub(super) plural: String,
    pub(super) scalable: bool,
}

type Discovered = HashMap<(String, String), Arc<OnceCell<Resource>>>;

pub(super) struct Api {
    client: kube::Client,
    slots: Semaphore,
    discovered: Mutex<Discovered>,
    hpa_version: OnceCell<&'static str>,
}

impl Api {
    pub(super) fn new(client: kube::Client) -> Self {
        let slots = Semaphore::new(AT_ONCE);
        Self { client, slots, discovered: Mutex::default(), hpa_version: OnceCell::new() }
    }

    pub(super) async fn get(&self, path: &Path) -> Result<Value, ApiError> {
        self.send(Method::GET, path, &Value::Null).await
    }

    /// Applies a JSON merge patch.
    pub(super) async fn patch(&self, path: &Path, patch: &Value) -> Result<Value, ApiError> {
        self.send(Method::PATCH, path, patch).await
    }

    pub(super) async fn send(
        &self,
        method: Method,
        path: &Path,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let _slot = self.slots.acquire().await;
        self.exchange(method, path, body).await
    }

    /// Reads from an API that another server provides. It may hang, so it takes no slot.
    pub(super) async fn get_aggregated(&self, path: &Path) -> Result<Value, ApiError> {
        self.exchange(Method::GET, path, &Value::Null).await
    }

    async fn exchange(&self, method: Method, path: &Path, body: &Value) -> Result<Value, ApiError> {
        let failed = |code, cause: String| ApiError {
            code,
            message: format!("{method} /{}: {cause}", path.parts.join("/")),
        };
        let media = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let request = http::Request::builder()
            .method(&method)
            .uri(path.uri().unwrap_or_default())
            .header(http::header::CONTENT_TYPE, format!("application/{media}"))
            .body(if body.is_null() { Vec::new() } else { body.to_string().into_bytes() })
            .map_err(|error| failed(0, error.to_string()))?;
        match tokio::time::timeout(TIME_LIMIT, self.client.request_text(request)).await {
            Ok(Ok(text)) => {
                serde_json::from_str(&text).map_err(|error| failed(0, error.to_string()))
            }
            Ok(Err(kube::Error::Api(status))) => Err(failed(status.code, status.message)),
            Ok(Err(error)) => Err(failed(0, root_cause(&error))),
            Err(_) => Err(failed(0, format!("no answer in {}s", TIME_LIMIT.as_secs()))),
        }
    }

    /// Looks a namespaced kind up. A kind that is found and has `/scale` is looked up only once.
    pub(super) async fn resource(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Resource, Problem> {
        let key = (api_version.to_owned(), kind.to_owned());
        let cell = Arc::clone(self.discovered.lock().entry(key.clone()).or_default());
        let resource = cell.get_or_try_init(|| self.discover(api_version, kind)).await.cloned();
        if !resource.as_ref().is_ok_and(|resource| resource.scalable) {
            self.discovered.lock().remove(&key);
        }
        resource
    }

    async fn discover(&self, api_version: &str, kind: &str) -> Result<Resource, Problem> {
        let list = found(self.get_aggregated(&Path::group(api_version)).await)?.unwrap_or_default();
        let resources = || list["resources"].as_array().into_iter().flatten();
        let plural = resources()
            .filter(|resource| resource["kind"] == kind && resource["namespaced"] == true)
            .find_map(|resource| resource["name"].as_str().filter(|name| !name.contains('/')))
            .ok_or_else(|| {
                let message = format!("the cluster has no namespaced kind {kind} in {api_version}");
                Reason::TargetNotFound.because(message)
            })?;
        let scale = format!("{plural}/scale");
        let scalable = resources().any(|resource| resource["name"] == *scale);
        Ok(Resource { plural: plural.to_owned(), scalable })
    }

    /// `autoscaling/v2`, or `v2beta2` where that is all the server offers.
    pub(super) async fn hpa_version(&self) -> Result<&'static str, ApiError> {
        const STABLE: &str = "autoscaling/v2";
        let ask = async || {
            let served = found(self.get(&Path::group(STABLE)).await)?.is_some();
            Ok(if served { STABLE } else { "autoscaling/v2beta2" })
        };
        self.hpa_version.get_or_try_init(ask).await.copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_part_of_the_path() {
        let path = Path::new("apps/v1", "games", "deployments").join("a/../b|c?d");
        let uri = path.with("labelSelector", "app in (a,b)".to_owned()).uri().unwrap();
        assert_eq!(
            uri,
            "/apis/apps/v1/namespaces/games/deployments/a%2F..%2Fb%7Cc%3Fd?labelSelector=app+in+%28a%2Cb%29"
        );
        assert_eq!(
            Path::new("v1", "games", "pods").uri().unwrap(),
            "/api/v1/namespaces/games/pods?"
        );
    }
}
