//! Takes, renews and gives up a Lease.
//!
//! No two clocks are compared. The leader counts from just before it sent its latest renewal, and
//! stops after two thirds of the Lease's duration. A standby counts from when it saw that
//! renewal, and waits for the whole duration.

use std::net::SocketAddr;
use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, PostParams, ResourceExt};
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::elsewhere::{LABEL, refuse_if_running_elsewhere};
use super::identity::Identity;
use super::{Deadline, Leadership};
use crate::failure::Failure;
use crate::kubernetes::api::{ApiError, call};

/// The annotation with the holder's gRPC address.
const ADDRESS: &str = "fleetnode.dev/grpc-address";
const RETRY: Duration = Duration::from_secs(1);
/// The duration of a Lease that a command takes.
const COMMAND_LEASE: Duration = Duration::from_secs(15);

/// A running election. Dropping it resigns too, without waiting.
pub(crate) struct Election(DropGuard, JoinHandle<()>);

impl Election {
    /// Stops leading and frees the Lease, so that a standby takes over at once.
    pub(crate) async fn resign(self) {
        drop(self.0);
        let _ = self.1.await;
    }
}

/// Takes the Lease for a command that must not run beside the service. It waits out a holder that
/// has gone silent, and refuses one that renews.
pub(crate) async fn take(
    client: &kube::Client,
    namespace: &str,
    name: &str,
) -> Result<(Leadership, Election), Failure> {
    refuse_if_running_elsewhere(client, namespace, name).await?;
    let leases = Api::namespaced(client.clone(), namespace);
    let candidate =
        Candidate { leases, name: name.to_owned(), duration: COMMAND_LEASE, address: None };
    let leadership = Leadership::default();
    let mut elector = Elector::new(candidate, &leadership);
    let failed = |error: ApiError| Failure::Failed(error.message);
    elector.step().await.map_err(failed)?;
    let renewed = |elector: &Elector| elector.seen.as_ref().and_then(|lease| lease.spec.clone());
    let first = renewed(&elector);
    while !leadership.is_leader() {
        let other = elector.seen.as_ref().map_or("", holder);
        if renewed(&elector) != first && !other.is_empty() && !elector.holds() {
            return Err(Failure::Failed(format!(
                "fleetnode is running: {other} holds the Lease {namespace}/{name}; \
                 stop it first, or pass --stop-deployment"
            )));
        }
        sleep(RETRY / 4).await;
        elector.step().await.map_err(failed)?;
    }
    Ok((leadership, elector.start()))
}

/// What a replica stands for election with.
pub(crate) struct Candidate {
    pub(crate) leases: Api<Lease>,
    pub(crate) name: String,
    pub(crate) duration: Duration,
    /// This replica's gRPC address, if it serves gRPC.
    pub(crate) address: Option<SocketAddr>,
}

impl Candidate {
    pub(crate) fn start(self, leadership: &Leadership) -> Election {
        Elector::new(self, leadership).start()
    }
}

struct Elector {
    candidate: Candidate,
    identity: Identity,
    leadership: Leadership,
    /// The Lease as last read or written.
    seen: Option<Lease>,
    /// Until when another replica may be writing.
    taken_until: Instant,
    complaint: Option<ApiError>,
}

impl Elector {
    fn new(candidate: Candidate, leadership: &Leadership) -> Self {
        Self {
            candidate,
            identity: Identity::new(),
            leadership: leadership.clone(),
            seen: None,
            taken_until: Instant::now(),
            complaint: None,
        }
    }

    fn start(self) -> Election {
        let stop = CancellationToken::new();
        Election(stop.clone().drop_guard(), tokio::spawn(self.run(stop)))
    }

    async fn run(mut self, stop: CancellationToken) {
        let leadership = self.leadership.clone();
        // Beside the campaign, which may be waiting for the API server when the time runs out.
        let lapses = async {
            let mut terms = leadership.terms();
            while let Ok(Some(term)) = terms.wait_for(Option::is_some).await.map(|term| *term) {
                tracing::info!("this replica now leads");
                while let Some(left) = leadership.remaining(term) {
                    let _ = tokio::time::timeout(left, terms.changed()).await;
                }
                tracing::info!("this replica no longer leads");
                leadership.announce();
            }
        };
        stop.run_until_cancelled(futures::future::join(self.campaign(), lapses)).await;
        leadership.follow(leadership.other());
        if let Err(error) = self.release().await {
            tracing::warn!("{error}; a standby takes over once the Lease has expired");
        }
    }

    async fn campaign(&mut self) {
        let mut news = std::pin::pin!(self.news());
        loop {
            let next = match self.step().await {
                Ok(next) => {
                    self.complaint = None;
                    next
                }
                Err(error) => {
                    if self.complaint.as_ref() != Some(&error) {
                        tracing::warn!(
                            "{error}; a replica writes only while it can renew the Lease"
                        );
                    }
                    self.complaint = Some(error);
                    Instant::now() + RETRY
                }
            };
            tokio::select! {
                () = sleep_until(next) => {}
                Some(()) = news.next() => {}
            }
        }
    }

    /// Ticks when another changes or deletes the Lease. It only hastens the next look, so a watch
    /// that lags or fails cannot mislead.
    fn news(&self) -> impl Stream<Item = ()> + use<> {
        let Candidate { leases, name, .. } = &self.candidate;
        let identity = self.identity.name.clone();
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        watcher(leases.clone(), config).default_backoff().filter_map(move |event| {
            let foreign = match event {
                Ok(Event::Apply(lease) | Event::InitApply(lease)) => holder(&lease) != identity,
                Ok(Event::Delete(_)) => true,
                _ => false,
            };
            std::future::ready(foreign.then_some(()))
        })
    }

    /// Renews the Lease, or takes it if it is free. Gives the time of the next step.
    async fn step(&mut self) -> Result<Instant, ApiError> {
        let renewal = self.candidate.duration / 5;
        if self.holds() && self.claim().await? {
            return Ok(Instant::now() + renewal);
        }
        self.look().await?;
        if Instant::now() < self.taken_until {
            return Ok(self.taken_until);
        }
        if self.claim().await? {
            return Ok(Instant::now() + renewal);
        }
        self.look().await?;
        Ok(Instant::now() + RETRY)
    }

    fn holds(&self) -> bool {
        self.seen.as_ref().is_some_and(|lease| holder(lease) == self.identity.name)
    }

    async fn look(&mut self) -> Result<(), ApiError> {
        let Candidate { leases, name, duration, .. } = &self.candidate;
        let lease = call(|| format!("read the Lease {name}"), leases.get_opt(name)).await?;
        // The holder of a deleted Lease may have renewed it just before, and still leads.
        match lease.as_ref().or(self.seen.as_ref()) {
            None => {}
            Some(latest) if holder(latest) == self.identity.name => {
                self.taken_until = Instant::now()
            }
            Some(latest) if holder(latest).is_empty() || self.identity.outlived(holder(latest)) => {
                self.taken_until = Instant::now();
                self.leadership.follow(None);
            }
            Some(latest) => {
                let [now, before] =
                    [&lease, &self.seen].map(|lease| lease.as_ref().map(|l| &l.spec));
                if now != before {
                    self.taken_until =
                        Instant::now() + stated_duration(latest).unwrap_or(*duration);
                }
                let address = latest.annotations().get(ADDRESS).and_then(|text| text.parse().ok());
                self.leadership.follow(address.filter(|_| address != self.candidate.address));
            }
        }
        self.seen = lease;
        Ok(())
    }

    /// Writes this replica's name over the Lease as last seen. False if it has changed since.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let Candidate { name, duration, address, .. } = &self.candidate;
        let (until, now) = (Deadline::after(*duration * 2 / 3), MicroTime(Timestamp::now()));
        let mut lease = self.seen.clone().unwrap_or_default();
        lease.metadata.name = Some(name.clone());
        lease.labels_mut().insert(LABEL.0.to_owned(), LABEL.1.to_owned());
        lease.annotations_mut().remove(ADDRESS);
        lease.annotations_mut().extend(address.map(|at| (ADDRESS.to_owned(), at.to_string())));
        let spec = lease.spec.get_or_insert_default();
        if !self.holds() {
            // Another may have held a Lease that was deleted.
            self.leadership.follow(None);
            spec.holder_identity = Some(self.identity.name.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = i32::try_from(duration.as_secs()).ok();
        let written = self.write(&lease).await?;
        if written {
            self.leadership.lead(until);
        }
        Ok(written)
    }

    async fn release(&mut self) -> Result<(), ApiError> {
        // A claim that the stop cut short may land before the first look, or just after it.
        for _ in 0..2 {
            self.look().await?;
            let Some(mut lease) = self.seen.clone().filter(|_| self.holds()) else { break };
            lease.spec.get_or_insert_default().holder_identity = None;
            lease.annotations_mut().remove(ADDRESS);
            if self.write(&lease).await? {
                break;
            }
        }
        Ok(())
    }

    /// False if another write came first.
    async fn write(&mut self, lease: &Lease) -> Result<bool, ApiError> {
        let Candidate { leases, name, .. } = &self.candidate;
        let (params, exists) = (PostParams::default(), self.seen.is_some());
        let request = async {
            let written = match exists {
                true => leases.replace(name, &params, lease).await,
                false => leases.create(&params, lease).await,
            };
            match written {
                Err(kube::Error::Api(no)) if no.code == 409 || exists && no.code == 404 => Ok(None),
                written => written.map(Some),
            }
        };
        let written = call(|| format!("write the Lease {name}"), request).await?;
        Ok(written.map(|lease| self.seen = Some(lease)).is_some())
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn stated_duration(lease: &Lease) -> Option<Duration> {
    let seconds = lease.spec.as_ref()?.lease_duration_seconds?;
    u64::try_from(seconds).ok().map(Duration::from_secs)
}
