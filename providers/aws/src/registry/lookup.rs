//! Which group owns an instance: from memory, or after one refresh that all callers share.

use std::time::Duration;

use fleetnode_core::cloud::{CloudError, CloudStats, GroupName, InstanceId};
use moka::sync::Cache;
use rustc_hash::FxHashMap;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::Registry;
use super::state::{State, Tick};

/// The least time between two refreshes that misses start.
pub(super) const MISS_GAP: Duration = Duration::from_secs(5);
/// How long misses wait for such a refresh: cluster-autoscaler gives up on a call after 5 s.
const MISS_TIMEOUT: Duration = Duration::from_secs(4);
/// A long life is safe, because the instance map is asked first.
pub(super) const NEGATIVE_LIFE: Duration = Duration::from_secs(1800);
/// The most entries of the negative cache, and the most misses that await a refresh.
pub(super) const MOST_ABSENT: usize = 50_000;

type Outcome = watch::Receiver<Option<Result<(), CloudError>>>;

/// The instances that were asked about and not found.
pub(super) struct Misses {
    /// When each expires. moka only reclaims the memory, as it does not follow tokio's clock.
    pub(super) negative: Cache<InstanceId, Instant>,
    /// When each was first missed, until a refresh has looked for it.
    open: FxHashMap<InstanceId, Tick>,
    /// The latest refresh that a miss started.
    refresh: Option<(Instant, Outcome)>,
    pub(super) stats: CloudStats,
}

impl Default for Misses {
    fn default() -> Self {
        let negative =
            Cache::builder().max_capacity(MOST_ABSENT as u64).time_to_live(NEGATIVE_LIFE);
        let (open, stats) = Default::default();
        Self { negative: negative.build(), open, refresh: None, stats }
    }
}

impl Misses {
    /// Empties the negative cache.
    pub(super) fn forget(&mut self) {
        self.negative.invalidate_all();
    }

    /// Takes a good listing: what was missed before it began and is still unknown is nobody's.
    pub(super) fn settle(&mut self, began: Tick, known: impl Fn(&InstanceId) -> bool) {
        let expires = Instant::now() + NEGATIVE_LIFE;
        for (id, _) in self.open.extract_if(|_, missed| *missed < began) {
            if !known(&id) {
                self.negative.insert(id, expires);
            }
        }
    }
}

enum Lookup {
    Answered(Option<GroupName>),
    Wait(Instant, Outcome),
}

impl Registry {
    /// The registered group that owns the instance with this ID, such as `i-0abc`.
    ///
    /// A known instance, and one known to be nobody's, is answered from memory. Any other may
    /// start one refresh, at most once in 5 s and shared by all callers, and fails only if that
    /// refresh does. In between, the answer is `None` at once.
    pub async fn find_for_instance(&self, id: &str) -> Result<Option<GroupName>, CloudError> {
        self.find(id, None).await
    }

    /// The same for `aws:///ZONE/ID`. Any other form is not an instance of a group.
    pub(super) async fn find_for_node(&self, node: &str) -> Result<Option<GroupName>, CloudError> {
        match node.strip_prefix("aws:///").and_then(|rest| rest.split_once('/')) {
            Some((zone, id)) if !zone.is_empty() => self.find(id, Some(node)).await,
            _ => Ok(None),
        }
    }

    async fn find(&self, id: &str, node: Option<&str>) -> Result<Option<GroupName>, CloudError> {
        let (deadline, mut outcome) = match self.look_up(id, node) {
            Lookup::Answered(group) => return Ok(group),
            Lookup::Wait(deadline, outcome) => (deadline, outcome),
        };
        let outcome = match timeout_at(deadline, outcome.wait_for(Option::is_some)).await {
            Ok(Ok(outcome)) => outcome.clone(),
            _ => None,
        };
        outcome.transpose()?;
        Ok(known(&self.0.state.lock(), id, node).flatten())
    }

    fn look_up(&self, id: &str, node: Option<&str>) -> Lookup {
        let mut state = self.0.state.lock();
        if let Some(group) = known(&state, id, node) {
            state.misses.stats.hits += 1;
            return Lookup::Answered(group);
        }
        if !is_instance_id(id) {
            return Lookup::Answered(None);
        }
        let now = Instant::now();
        if state.misses.negative.get(id).is_some_and(|expires| now < expires) {
            state.misses.stats.negative_hits += 1;
            return Lookup::Answered(None);
        }
        state.misses.stats.misses += 1;
        if state.misses.open.len() < MOST_ABSENT {
            let tick = state.now().tick;
            state.misses.open.entry(id.into()).or_insert(tick);
        }
        // Its group may list it a moment from now, whatever the next listing says.
        state.pace.hurry();
        self.0.wake.notify_one();
        self.share_refresh(&mut state, now)
    }

    fn share_refresh(&self, state: &mut State, now: Instant) -> Lookup {
        match &state.misses.refresh {
            Some((began, outcome)) if outcome.borrow().is_none() => {
                return Lookup::Wait(*began + MISS_TIMEOUT, outcome.clone());
            }
            Some((began, _)) if now < *began + MISS_GAP => return Lookup::Answered(None),
            _ if state.pace.is_backing_off() => return Lookup::Answered(None),
            _ => {}
        }
        let (done, outcome) = watch::channel(None);
        state.misses.refresh = Some((now, outcome.clone()));
        // A task of its own, so that a caller who leaves does not end it for the others.
        let registry = self.clone();
        tokio::spawn(async move { done.send_replace(Some(registry.refresh_listing().await)) });
        Lookup::Wait(now + MISS_TIMEOUT, outcome)
    }
}

/// `Some(None)` for a known instance whose node, in another zone, is not this one.
fn known(state: &State, id: &str, node: Option<&str>) -> Option<Option<GroupName>> {
    let owner = state.owners.get(id)?;
    Some(node.is_none_or(|node| node == &*owner.provider_id).then(|| owner.group.clone()))
}

pub(super) fn is_instance_id(text: &str) -> bool {
    let digits = text.strip_prefix("i-").unwrap_or("");
    (1..=64).contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_alphanumeric())
}
