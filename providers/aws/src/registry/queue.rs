//! Reads notices from an SQS queue, and deletes each message once losing it would do no harm.

use std::time::Duration;

use fleetnode_core::cloud::{CloudError, InstanceId};
use fleetnode_core::gate::{Gate, Permit};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};

use super::Registry;
use super::notices::tell_once;
use crate::api::Message;
use crate::notice;

/// How long a message is left in the queue, so that its node is closed before it is deleted.
const KEEP: Duration = Duration::from_secs(10);
/// A message that was not deleted comes again after this long, to whoever leads by then.
const HIDDEN: Duration = Duration::from_secs(15);
/// A listing that began this long after a message came, and lacks its instance, shows it foreign.
const LISTING_LAG: Duration = Duration::from_secs(3);
/// One call waits while the queue is empty. Each that brings messages starts two, up to this many.
const MOST_CALLS: usize = 8;
/// How often the gate is asked, and the pause after a failure.
const GATE_CHECK: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);

/// A message that has been taken in.
struct Taken {
    receipt: String,
    /// The instances that it names and that no group listed.
    unlisted: Vec<InstanceId>,
}

impl Registry {
    /// Whether the queue with this name or URL exists, and IAM allows reading it. It is not read.
    pub async fn permits_queue(&self, queue: &str) -> Result<(), CloudError> {
        self.0.api.permits_queue(&self.0.api.queue_url(queue).await?).await
    }

    pub(super) async fn follow_queue(&self, queue: &str, gate: &Gate) {
        if !self.0.state.lock().retires_interrupted() {
            tracing::warn!("the notices in {queue} close no node until --retire has `interrupted`");
        }
        let mut told = None;
        loop {
            if let Ok(permit) = gate.permit()
                && let Ok(Err(error)) =
                    permit.send(self.read_queue(queue, &permit, &mut told)).await
            {
                tell_once(&mut told, &format!("cannot read the queue {queue}"), Some(error));
                sleep(RETRY).await;
            }
            sleep(GATE_CHECK).await;
        }
    }

    /// Reads until a call fails or the term ends.
    async fn read_queue(
        &self,
        queue: &str,
        permit: &Permit,
        told: &mut Option<CloudError>,
    ) -> Result<(), CloudError> {
        let url = self.0.api.queue_url(queue).await?;
        let (mut calls, mut deletions) = (FuturesUnordered::new(), FuturesUnordered::new());
        let (mut wanted, mut told_of_deletion) = (1, None);
        while permit.check().is_ok() {
            while calls.len() < wanted {
                calls.push(self.0.api.receive(&url, HIDDEN));
            }
            tokio::select! {
                Some(messages) = calls.next() => {
                    let messages = messages?;
                    *told = None;
                    wanted = if messages.is_empty() { 1 } else { MOST_CALLS.min(calls.len() + 2) };
                    if !messages.is_empty() {
                        deletions.push(self.delete_later(&url, self.take_messages(messages)));
                    }
                }
                Some(deleted) = deletions.next() => {
                    let failure = Result::err(deleted);
                    tell_once(&mut told_of_deletion, "messages stay in the queue", failure);
                }
                // A call that went on waiting after the term would take the next leader's message.
                () = sleep(GATE_CHECK) => {}
            }
        }
        Ok(())
    }

    fn take_messages(&self, messages: Vec<Message>) -> Vec<Taken> {
        let take = |message: Message| {
            let reports = notice::reports(&message.body).unwrap_or_else(|fault| {
                let fault: String = fault.escape_debug().take(200).collect();
                tracing::warn!("dropping a message that is not an EventBridge notice: {fault}");
                Vec::new()
            });
            Taken { receipt: message.receipt, unlisted: self.take_reports(reports) }
        };
        let taken: Vec<_> = messages.into_iter().map(take).collect();
        if taken.iter().any(|message| !message.unlisted.is_empty()) {
            self.update(|state| state.pace.hurry());
        }
        taken
    }

    /// A message whose instance has been listed meanwhile, or may yet be, is left to come again.
    async fn delete_later(&self, url: &str, mut taken: Vec<Taken>) -> Result<(), CloudError> {
        let came = Instant::now();
        sleep(KEEP).await;
        {
            let state = self.0.state.lock();
            let looked = state.listed_at.is_some_and(|began| began >= came + LISTING_LAG);
            taken.retain(|message| message.unlisted.iter().all(|id| looked && !state.lists(id)));
        }
        let receipts: Vec<_> = taken.into_iter().map(|message| message.receipt).collect();
        if receipts.is_empty() { Ok(()) } else { self.0.api.delete(url, &receipts).await }
    }
}
