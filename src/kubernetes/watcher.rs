//! Keeps one kind in step with the API server: a paged list, then a watch, for ever.

use std::sync::Arc;
use std::time::Duration;

use futures::AsyncBufReadExt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::api::{self, ApiError, Metadata, Page, Request};
use super::health::{Crds, Health};
use super::kinds::{CRD, Kind, Origin};
use super::watches::Shared;

const PAGE_SIZE: &str = "500";
const PAGE_LIMIT: Duration = Duration::from_secs(65);
/// How long the API server may take to start a watch, or to end it after its time.
const GRACE: Duration = Duration::from_secs(10);
/// The server ends each watch after this long. One that it does not end has gone dead.
const WATCH_SPAN: Duration = Duration::from_secs(60);
/// The span of one cheap watch, by which a server that hangs is noticed for all of them.
const PULSE_SPAN: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// The longest pause before a server that was lost is tried again, and one that refused.
const LONGEST_PAUSE: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
/// Failures that are put down to bad luck while a kind has never been listed.
const PATIENCE: u32 = 3;

pub(super) struct Watcher {
    shared: Arc<Shared>,
    kind: Kind,
    /// The path of the list that last worked.
    path: String,
    /// Where to resume the watch; `None` calls for a list.
    version: Option<String>,
    failures: u32,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    what: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Watcher {
    pub(super) fn new(shared: Arc<Shared>, kind: Kind) -> Self {
        Self { shared, kind, path: String::new(), version: None, failures: 0 }
    }

    /// Runs until no scaler points at the kind any more; for most kinds, for ever.
    pub(super) async fn run(mut self) {
        let mut crds = self.shared.crds.subscribe();
        let shared = Arc::clone(&self.shared);
        while !shared.retire(&self.kind) {
            let installed = crds.borrow_and_update().serves(&self.kind);
            let pause = match (self.kind.origin, installed) {
                (Origin::Crd, None) if *crds.borrow() == Crds::Loading => WATCH_SPAN,
                (Origin::Crd, Some(false)) => self.absent(),
                _ => tokio::select! {
                    outcome = self.step() => match outcome {
                        Ok(()) => continue,
                        Err(error) => self.failed(&error, installed),
                    },
                    // This watch's connection is probably as dead as the other's.
                    () = shared.hung.notified() => self.failed(&ApiError::Silent(GRACE), installed),
                },
            };
            let by_crd = matches!(self.kind.origin, Origin::Crd | Origin::Target);
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                _ = crds.changed(), if by_crd => {}
            }
        }
    }

    async fn step(&mut self) -> Result<(), ApiError> {
        if self.kind.plural.is_empty() {
            self.discover().await?;
        }
        match self.version.clone() {
            Some(version) => self.watch(&version).await,
            None => self.list().await,
        }
    }

    /// Forgets the objects of a kind that is not installed.
    fn absent(&mut self) -> Duration {
        (self.version, self.failures) = (None, 0);
        self.shared.clear(&self.kind);
        self.shared.set_health(&self.kind, Health::Absent);
        WATCH_SPAN
    }

    /// Records a failure, and says how long to pause.
    fn failed(&mut self, error: &ApiError, installed: Option<bool>) -> Duration {
        let optional = matches!(self.kind.origin, Origin::Crd | Origin::Target);
        if *error == ApiError::NotFound && optional && installed != Some(true) {
            return self.absent();
        }
        self.failures = self.failures.saturating_add(1);
        let refused = matches!(error, ApiError::Forbidden(_) | ApiError::NotFound);
        if refused {
            self.version = None;
        }
        // A new CRD is not served at once, and one failed request is no outage.
        let certain = matches!(error, ApiError::Forbidden(_) | ApiError::Silent(_));
        if certain || self.failures >= PATIENCE || !self.path.is_empty() {
            self.shared.set_health(&self.kind, self.diagnose(error));
        }
        let longest = if refused { LONGEST_PAUSE.1 } else { LONGEST_PAUSE.0 };
        let pause = FIRST_PAUSE.saturating_mul(1 << (self.failures - 1).min(16)).min(longest);
        pause.mul_f64(0.75 + fastrand::f64() / 2.0)
    }

    fn diagnose(&self, error: &ApiError) -> Health {
        let resource = self.kind.resource();
        let problem = match (error, self.kind.origin) {
            (ApiError::Forbidden(cause), _) => {
                format!("{cause}; grant get, list and watch on {resource}")
            }
            (ApiError::NotFound, Origin::Target) => {
                format!("a scaler points at {resource}, which is not served with /scale")
            }
            // Anyone can point a scaler at a broken kind, which must not freeze every group.
            (ApiError::NotFound, _) | (_, Origin::Target) => {
                format!("cannot list {resource}: {error}")
            }
            _ => return Health::Lost(error.to_string()),
        };
        let frozen = self.kind.origin == Origin::Essential
            || !self.kind.shelf(&mut self.shared.write()).is_empty();
        Health::Refused { problem, frozen }
    }

    /// Finds the resource of a target's kind, and where its `/scale` keeps the count.
    async fn discover(&mut self) -> Result<(), ApiError> {
        let version = self.kind.versions.first().ok_or(ApiError::NotFound)?;
        let served = self.get(&self.kind.api_path(version)).await?;
        let resources = || served["resources"].as_array().into_iter().flatten();
        let scales = |name: &&str| resources().any(|sub| sub["name"] == format!("{name}/scale"));
        let plural = resources()
            .filter(|resource| resource["kind"] == *self.kind.name)
            .find_map(|resource| resource["name"].as_str().filter(scales))
            .ok_or(ApiError::NotFound)?;

        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        let crd = match self.get(&format!("{crds}/{plural}.{}", self.kind.group)).await {
            Err(ApiError::NotFound | ApiError::Forbidden(_)) => Value::Null,
            crd => crd?,
        };
        let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        self.kind.replicas_at = versions
            .find(|served| served["name"] == **version)
            .and_then(|served| served["subresources"]["scale"]["specReplicasPath"].as_str())
            .filter(|path| *path != ".spec.replicas")
            .map(|path| path.replace('.', "/"));
        self.kind.plural = plural.to_owned();
        Ok(())
    }

    async fn get(&self, path: &str) -> Result<Value, ApiError> {
        let text = api::fetch(&self.shared.client, api::request(path, &[])?, GRACE).await?;
        serde_json::from_str(&text).map_err(api::not_understood)
    }

    fn request(
        &self,
        path: &str,
        query: &[(&str, Option<&str>)],
        metadata_only: &'static str,
    ) -> Result<Request, ApiError> {
        let selectors =
            [("labelSelector", self.kind.labels), ("fieldSelector", self.kind.fields.as_deref())];
        let mut request = api::request(path, &[query, &selectors].concat())?;
        // A CRD's schema runs to megabytes, and only its name matters.
        if self.kind.name == CRD {
            let accept = http::HeaderValue::from_static(metadata_only);
            request.headers_mut().insert(http::header::ACCEPT, accept);
        }
        Ok(request)
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        for version in self.kind.versions.clone() {
            let path = format!("{}/{}", self.kind.api_path(&version), self.kind.plural);
            match self.list_at(&path).await {
                Err(ApiError::NotFound) => continue,
                listed => self.version = Some(listed?),
            }
            self.path = path;
            self.shared.changed(&self.kind);
            self.shared.set_health(&self.kind, Health::Live);
            return Ok(());
        }
        Err(ApiError::NotFound)
    }

    /// Reads every page and only then swaps them in, so that no plan sees half a list.
    async fn list_at(&self, path: &str) -> Result<String, ApiError> {
        const ACCEPT: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        let mut staged = self.shared.write().begin_list(&self.kind);
        let mut next_page = None;
        loop {
            let query = [("limit", Some(PAGE_SIZE)), ("continue", next_page.as_deref())];
            let request = self.request(path, &query, ACCEPT)?;
            let text = api::fetch(&self.shared.client, request, PAGE_LIMIT).await?;
            let page = Page::read(&text)?;
            for item in page.items() {
                let key = Metadata::of(item)?.key();
                self.shared.write().stage(&self.kind, &key, item, &mut staged);
                tokio::task::consume_budget().await;
            }
            if page.metadata.next_page.is_empty() {
                self.shared.write().end_list(&self.kind, &mut staged);
                return Ok(page.metadata.resource_version);
            }
            next_page = Some(page.metadata.next_page);
        }
    }

    /// Applies events until the server ends the watch.
    async fn watch(&mut self, version: &str) -> Result<(), ApiError> {
        const ACCEPT: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let span = if self.kind.name == "DaemonSet" { PULSE_SPAN } else { WATCH_SPAN };
        let seconds = span.as_secs().to_string();
        let query = [
            ("watch", Some("true")),
            ("allowWatchBookmarks", Some("true")),
            ("timeoutSeconds", Some(&*seconds)),
            ("resourceVersion", Some(version)),
        ];
        let request = self.request(&self.path, &query, ACCEPT)?;
        let shared = Arc::clone(&self.shared);
        let started = Instant::now();
        let stream = match api::within(GRACE, shared.client.request_stream(request)).await {
            Ok(Err(kube::Error::Api(status))) if status.code == 410 => {
                return Err(self.expire(&status.message));
            }
            opened => opened.inspect_err(|_| self.suspect_all())??,
        };
        let mut stream = std::pin::pin!(stream);
        shared.set_health(&self.kind, Health::Live);
        loop {
            let mut line = String::new();
            let read = api::within(span + GRACE, stream.read_line(&mut line)).await;
            let read = read.inspect_err(|_| self.suspect_all())?;
            if read.map_err(|error| ApiError::failed(&error))? == 0 {
                break;
            }
            self.apply(&line)?;
            self.failures = 0;
            tokio::task::consume_budget().await;
        }
        if started.elapsed() < Duration::from_secs(1) {
            return Err(ApiError::Failed("the API server ended the watch at once".to_owned()));
        }
        self.failures = 0;
        Ok(())
    }

    fn suspect_all(&self) {
        if self.failures == 0 && self.kind.origin == Origin::Essential {
            self.shared.hung.notify_waiters();
        }
    }

    /// Gives up the place in the stream of changes, so that the next step is a list.
    fn expire(&mut self, cause: &str) -> ApiError {
        self.version = None;
        ApiError::Failed(cause.to_owned())
    }

    fn apply(&mut self, line: &str) -> Result<(), ApiError> {
        let event: Event<'_> = serde_json::from_str(line)
            .map_err(|error| self.expire(&api::not_understood(error).to_string()))?;
        let object = event.object.get();
        if event.what == "ERROR" {
            let status: Value = serde_json::from_str(object).unwrap_or_default();
            return Err(self.expire(status["message"].as_str().unwrap_or("the watch failed")));
        }
        let metadata = Metadata::of(object).inspect_err(|_| self.version = None)?;
        let changed = match event.what {
            "ADDED" | "MODIFIED" => self.shared.write().put(&self.kind, &metadata.key(), object),
            "DELETED" => self.shared.write().remove(&self.kind, &metadata.key()),
            _ => false,
        };
        if changed {
            self.shared.changed(&self.kind);
        }
        self.version = Some(metadata.resource_version);
        Ok(())
    }
}
