//! AWS's answers to one kind of question, and when to ask again.

use std::time::Duration;

use fleetnode_core::cloud::CloudError;
use futures::{StreamExt, stream};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

/// When to ask again for what was denied or not found, so that a repair needs no restart.
pub(super) const RETRY: Duration = Duration::from_secs(300);
const AT_ONCE: usize = 4;

pub(super) struct Cache<K, V>(FxHashMap<K, Answer<V>>);

struct Answer<V> {
    value: Result<V, CloudError>,
    /// When to ask again; a good answer lasts until it is expired.
    due: Option<Instant>,
    used: bool,
    /// When `value` came.
    read: Instant,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Clone + Eq + std::hash::Hash, V> Cache<K, V> {
    pub(super) fn get(&self, key: &K) -> Result<&V, CloudError> {
        let unread = || CloudError::Unavailable("it has not been read yet".to_owned());
        self.0.get(key).ok_or_else(unread)?.value.as_ref().map_err(Clone::clone)
    }

    pub(super) fn expire(&mut self) {
        self.0.retain(|_, answer| {
            answer.due = Some(Instant::now());
            std::mem::take(&mut answer.used)
        });
    }

    /// Makes the good answers that `may_change` and are older than `age` due.
    pub(super) fn expire_where(&mut self, age: Duration, may_change: impl Fn(&K, &V) -> bool) {
        for (key, answer) in &mut self.0 {
            if answer.read.elapsed() >= age
                && answer.value.as_ref().is_ok_and(|it| may_change(key, it))
            {
                answer.due.get_or_insert_with(Instant::now);
            }
        }
    }

    pub(super) fn was_read_since(&self, key: &K, since: Instant) -> bool {
        self.0.get(key).is_some_and(|answer| answer.read >= since)
    }

    /// Those of the keys that must be asked for, each once.
    pub(super) fn due(&mut self, keys: impl Iterator<Item = K>) -> Vec<K> {
        let (mut due, now) = (Vec::new(), Instant::now());
        for key in keys {
            let fresh = self.0.get_mut(&key).is_some_and(|answer| {
                answer.used = true;
                answer.due.is_none_or(|due| now < due)
            });
            if !fresh && !due.contains(&key) {
                due.push(key);
            }
        }
        due
    }

    pub(super) fn put(&mut self, key: K, value: Result<V, CloudError>) {
        let due = value.as_ref().err().map(|error| {
            Instant::now() + if error.is_transient() { Duration::ZERO } else { RETRY }
        });
        // Only AWS's word that the thing is gone takes the place of a good answer.
        let gone = matches!(value, Err(CloudError::NotFound(_) | CloudError::Refused(_)));
        match self.0.get_mut(&key) {
            Some(old) if old.value.is_ok() && value.is_err() && !gone => old.due = due,
            _ => drop(self.0.insert(key, Answer { value, due, used: true, read: Instant::now() })),
        }
    }

    /// Asks for the keys that are due in one go. `find` looks for a key in the reply.
    pub(super) async fn load_together<F>(
        &mut self,
        keys: impl Iterator<Item = K>,
        read: impl FnOnce(Vec<K>) -> F,
        find: impl Fn(&K, &V) -> bool,
    ) -> Result<(), CloudError>
    where
        F: Future<Output = Result<Vec<V>, CloudError>>,
        V: Clone,
    {
        let due = self.due(keys);
        if due.is_empty() {
            return Ok(());
        }
        let reply = read(due.clone()).await;
        let unknown = || CloudError::NotFound("this region does not have it".to_owned());
        for key in due {
            let found = reply.as_ref().map_err(Clone::clone);
            let value =
                found.and_then(|all| all.iter().find(|it| find(&key, it)).ok_or_else(unknown));
            self.put(key, value.cloned());
        }
        reply.err().filter(CloudError::is_transient).map_or(Ok(()), Err)
    }

    /// Asks for each key, but stops at an error that the rest would meet too.
    pub(super) async fn load<F>(
        &mut self,
        keys: Vec<K>,
        read: impl Fn(K) -> F,
    ) -> Result<(), CloudError>
    where
        F: Future<Output = Result<V, CloudError>>,
    {
        let reads: Vec<_> = keys.iter().cloned().map(read).collect();
        let mut answers = stream::iter(reads).buffered(AT_ONCE);
        let mut general: Option<CloudError> = None;
        for key in keys {
            let answer = match &general {
                Some(error) => Some(Err(error.clone())),
                None => answers.next().await,
            };
            let Some(answer) = answer else { break };
            let error = answer.as_ref().err();
            general = error
                .filter(|it| it.is_transient() || matches!(it, CloudError::Denied(_)))
                .cloned();
            self.put(key, answer);
        }
        general.filter(CloudError::is_transient).map_or(Ok(()), Err)
    }
}
