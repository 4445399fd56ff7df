//! Keeps one kind in step with the API server: a paged list, then a watch, for ever.

use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryFutureExt};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, ListParams, WatchParams};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::api::{self, ApiError, ErrorKind};
use super::cache::Shared;
use super::health::{Crds, Health};
use super::kinds::{CRD, Kind, Origin};
use super::list::{self, Metadata, Page};
use super::slim::Target;

const PAGE_SIZE: u32 = 500;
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
    /// Whether a list has ever worked.
    listed: bool,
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
        Self { shared, kind, listed: false, version: None, failures: 0 }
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
                    () = shared.hung.notified() => self.failed(&ApiError::timeout(GRACE), installed),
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
        if let (ErrorKind::NotFound, Some(other)) = (error.kind, &mut self.kind.other_version) {
            std::mem::swap(&mut self.kind.version, other);
        }
        let optional = matches!(self.kind.origin, Origin::Crd | Origin::Target);
        if error.kind == ErrorKind::NotFound && optional && installed != Some(true) {
            return self.absent();
        }
        self.failures = self.failures.saturating_add(1);
        let refused = !error.is_transient();
        if refused {
            self.version = None;
        }
        // A new CRD is not served at once, and one failed request is no outage.
        let certain = matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Timeout);
        if certain || self.failures >= PATIENCE || self.listed {
            self.shared.set_health(&self.kind, self.diagnose(error));
        }
        let longest = if refused { LONGEST_PAUSE.1 } else { LONGEST_PAUSE.0 };
        let pause = FIRST_PAUSE.saturating_mul(1 << (self.failures - 1).min(16)).min(longest);
        pause.mul_f64(0.75 + fastrand::f64() / 2.0)
    }

    fn diagnose(&self, error: &ApiError) -> Health {
        let resource = self.kind.resource();
        let problem = match (error.kind, self.kind.origin) {
            (ErrorKind::Forbidden, _) => {
                format!("{error}; grant get, list and watch on {resource}")
            }
            (ErrorKind::NotFound, Origin::Target) => {
                format!("a scaler points at {resource}, which is not served with /scale")
            }
            // Anyone can point a scaler at a broken kind, which must not freeze every group.
            (ErrorKind::NotFound, _) | (_, Origin::Target) => {
                format!("cannot list {resource}: {error}")
            }
            _ => return Health::Lost(error.to_string()),
        };
        let frozen = self.kind.origin == Origin::Essential
            || !self.kind.table(&mut self.shared.write()).is_empty();
        Health::Refused { problem, frozen }
    }

    /// Finds the resource of a target's kind, and where its `/scale` keeps the count.
    async fn discover(&mut self) -> Result<(), ApiError> {
        let (client, kind) = (&self.shared.client, &mut self.kind);
        let target = Target::new(&kind.api_version(), &kind.name, "");
        let (resource, true) = api::discover(client, &target).await? else {
            return Err(ApiError::new(ErrorKind::NotFound, "it has no /scale"));
        };
        let crds = Api::<CustomResourceDefinition>::all(client.clone());
        let name = format!("{}.{}", resource.plural, kind.group);
        let crd = match api::within(GRACE, crds.get(&name)).await {
            Err(error) if !error.is_transient() => None,
            crd => Some(crd?),
        };
        let mut versions = crd.into_iter().flat_map(|crd| crd.spec.versions);
        kind.replicas_at = versions
            .find(|served| served.name == kind.version)
            .and_then(|served| Some(served.subresources?.scale?.spec_replicas_path))
            .filter(|path| path != ".spec.replicas")
            .map(|path| path.replace('.', "/"));
        kind.plural = resource.plural;
        Ok(())
    }

    /// Reads every page and only then swaps them in, so that no plan sees half a list.
    async fn list(&mut self) -> Result<(), ApiError> {
        let mut staged = self.shared.write().begin_list(&self.kind);
        let mut params = self.kind.list_params().limit(PAGE_SIZE);
        let version = loop {
            let text =
                list::fetch(&self.shared.client, &self.kind, None, &params, PAGE_LIMIT).await?;
            let page = Page::read(&text)?;
            for item in page.items() {
                let key = Metadata::of(item)?.key();
                self.shared.write().stage(&self.kind, &key, item, &mut staged);
                tokio::task::consume_budget().await;
            }
            if page.metadata.next_page.is_empty() {
                break page.metadata.resource_version;
            }
            params.continue_token = Some(page.metadata.next_page);
        };
        self.shared.write().end_list(&self.kind, &mut staged);
        (self.version, self.listed) = (Some(version), true);
        self.shared.changed(&self.kind);
        self.shared.set_health(&self.kind, Health::Live);
        Ok(())
    }

    /// Applies events until the server ends the watch.
    async fn watch(&mut self, version: &str) -> Result<(), ApiError> {
        let span = if self.kind.name == "DaemonSet" { PULSE_SPAN } else { WATCH_SPAN };
        let ListParams { label_selector, field_selector, .. } = self.kind.list_params();
        let timeout = span.as_secs().try_into().ok();
        let params = WatchParams { label_selector, field_selector, timeout, ..Default::default() };
        let request = match &*self.kind.name {
            CRD => self.kind.requests(None).watch_metadata(&params, version),
            _ => self.kind.requests(None).watch(&params, version),
        };
        let request = request.map_err(kube::Error::BuildRequest)?;
        let shared = Arc::clone(&self.shared);
        let started = Instant::now();
        let stream = api::within(GRACE, shared.client.request_stream(request)).await;
        let mut stream = std::pin::pin!(stream.inspect_err(|error| self.interrupted(error))?);
        shared.set_health(&self.kind, Health::Live);
        loop {
            let mut line = String::new();
            let read = stream.read_line(&mut line).map_err(kube::Error::ReadEvents);
            let read = api::within(span + GRACE, read).await;
            if read.inspect_err(|error| self.interrupted(error))? == 0 {
                break;
            }
            self.apply(&line)?;
            self.failures = 0;
            tokio::task::consume_budget().await;
        }
        if started.elapsed() < Duration::from_secs(1) {
            return Err(ApiError::new(ErrorKind::Other, "the API server ended the watch at once"));
        }
        self.failures = 0;
        Ok(())
    }

    fn interrupted(&mut self, error: &ApiError) {
        match error.kind {
            ErrorKind::Expired => self.version = None,
            ErrorKind::Timeout if self.failures == 0 && self.kind.origin == Origin::Essential => {
                self.shared.hung.notify_waiters();
            }
            _ => {}
        }
    }

    /// Gives up the place in the stream of changes, so that the next step is a list.
    fn expire(&mut self, cause: &str) -> ApiError {
        self.version = None;
        ApiError::new(ErrorKind::Expired, cause)
    }

    fn apply(&mut self, line: &str) -> Result<(), ApiError> {
        let event: Event<'_> = serde_json::from_str(line)
            .map_err(|error| self.expire(&list::not_understood(error).to_string()))?;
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
