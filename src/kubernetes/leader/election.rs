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
use kube::runtime::{WatchStreamExt, watcher};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Leadership;
use crate::kubernetes::store::{ApiError, call};

/// The annotation with the holder's gRPC address.
const ADDRESS: &str = "fleetnode.dev/grpc-address";
const RETRY: Duration = Duration::from_secs(1);

/// A running election. Dropping it resigns too, without waiting.
pub(crate) struct Election(Option<(DropGuard, JoinHandle<()>)>);

impl Election {
    /// Stops leading and frees the Lease, so that a standby takes over at once.
    pub(crate) async fn resign(self) {
        if let Some((running, task)) = self.0 {
            drop(running);
            let _ = task.await;
        }
    }
}

/// What a replica stands for election with.
pub(crate) struct Candidacy {
    pub(crate) leases: Api<Lease>,
    pub(crate) name: String,
    pub(crate) duration: Duration,
    /// This replica's gRPC address, if it serves gRPC.
    pub(crate) address: Option<SocketAddr>,
}

impl Candidacy {
    pub(crate) fn start(self, leadership: &Leadership) -> Election {
        if !leadership.0.elected {
            return Election(None);
        }
        // A restarted container keeps its host name, but not its predecessor's rights.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "fleetnode".to_owned());
        let identity = format!("{host}_{}", uuid::Uuid::new_v4());
        let elector = Elector {
            candidacy: self,
            identity,
            leadership: leadership.clone(),
            seen: None,
            taken_until: Instant::now(),
            complaint: None,
        };
        let stop = CancellationToken::new();
        Election(Some((stop.clone().drop_guard(), tokio::spawn(elector.run(stop)))))
    }
}

struct Elector {
    candidacy: Candidacy,
    identity: String,
    leadership: Leadership,
    /// The Lease as last read or written.
    seen: Option<Lease>,
    /// Until when another replica may be writing.
    taken_until: Instant,
    complaint: Option<ApiError>,
}

impl Elector {
    async fn run(mut self, stop: CancellationToken) {
        let leadership = self.leadership.clone();
        // Beside the campaign, which may be waiting for the API server when the time runs out.
        let lapses = async {
            let mut leading = leadership.changes();
            while leading.wait_for(|leading| *leading).await.is_ok() {
                sleep_until(leadership.until().unwrap_or_else(Instant::now)).await;
                leadership.announce();
            }
        };
        stop.run_until_cancelled(futures::future::join(self.campaign(), lapses)).await;
        leadership.set(None, leadership.other());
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

    /// Ticks when another replica changes the Lease. It only hastens the next look, so a watch
    /// that lags or fails cannot mislead.
    fn news(&self) -> impl Stream<Item = ()> + use<> {
        let Candidacy { leases, name, .. } = &self.candidacy;
        let identity = self.identity.clone();
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        watcher(leases.clone(), config).default_backoff().applied_objects().filter_map(
            move |lease| {
                let foreign = lease.is_ok_and(|lease| holder(&lease) != identity);
                std::future::ready(foreign.then_some(()))
            },
        )
    }

    /// Renews the Lease, or takes it if it is free. Gives the time of the next step.
    async fn step(&mut self) -> Result<Instant, ApiError> {
        let renewal = self.candidacy.duration / 5;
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
        self.seen.as_ref().is_some_and(|lease| holder(lease) == self.identity)
    }

    async fn look(&mut self) -> Result<(), ApiError> {
        let Candidacy { leases, name, duration, .. } = &self.candidacy;
        let lease = call(|| format!("read the Lease {name}"), leases.get_opt(name)).await?;
        // The holder of a deleted Lease may have renewed it just before, and still leads.
        match lease.as_ref().or(self.seen.as_ref()) {
            None => {}
            Some(latest) if holder(latest) == self.identity => self.taken_until = Instant::now(),
            Some(latest) if holder(latest).is_empty() => {
                self.taken_until = Instant::now();
                self.leadership.set(None, None);
            }
            Some(latest) => {
                let [now, before] =
                    [&lease, &self.seen].map(|lease| lease.as_ref().map(|l| &l.spec));
                if now != before {
                    self.taken_until =
                        Instant::now() + stated_duration(latest).unwrap_or(*duration);
                }
                let address = latest.annotations().get(ADDRESS).and_then(|text| text.parse().ok());
                self.leadership.set(None, address.filter(|_| address != self.candidacy.address));
            }
        }
        self.seen = lease;
        Ok(())
    }

    /// Writes this replica's name over the Lease as last seen. False if it has changed since.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let Candidacy { name, duration, address, .. } = &self.candidacy;
        let (sent, now) = (Instant::now(), MicroTime(Timestamp::now()));
        let until = sent + *duration * 2 / 3;
        let mut lease = self.seen.clone().unwrap_or_default();
        lease.metadata.name = Some(name.clone());
        lease.annotations_mut().remove(ADDRESS);
        lease.annotations_mut().extend(address.map(|at| (ADDRESS.to_owned(), at.to_string())));
        let spec = lease.spec.get_or_insert_default();
        if !self.holds() {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = i32::try_from(duration.as_secs()).ok();
        let written = self.write(&lease).await?;
        if written {
            self.leadership.set(Some(until), None);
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
        let Candidacy { leases, name, .. } = &self.candidacy;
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
