//! A cache of launch settings, instance types and managed node groups, shared by all groups.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fleetnode_core::cloud::CloudError;
use futures::{StreamExt, stream};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::Hardware;
use super::tags::node_group_id;
use crate::api::{
    Api, Asg, Choice, Kind, Machine, NodeGroup, NodeGroupId, Settings, Source, Wanted,
};

/// When to ask again for what was denied or not found, so that a repair needs no restart.
const RETRY: Duration = Duration::from_secs(300);
/// From this many templates on, listing all of the account's takes fewer calls.
const MANY_TEMPLATES: usize = 8;
const AT_ONCE: usize = 4;

#[derive(Default)]
pub(crate) struct Catalog {
    settings: Shelf<Source, Settings>,
    /// By the text of [`Wanted`], whose floats keep it from being a key.
    matches: Shelf<String, Vec<String>>,
    machines: Shelf<String, Machine>,
    node_groups: Shelf<NodeGroupId, NodeGroup>,
    eks_silent_since: Option<Instant>,
}

impl Catalog {
    /// Makes the next [`fill`](Self::fill) read everything again, and forgets what the last
    /// regeneration has left unused. Each answer serves until a new one has come.
    pub(crate) fn expire(&mut self) {
        self.settings.expire();
        self.matches.expire();
        self.machines.expire();
        self.node_groups.expire();
    }

    /// Reads what these groups need and it lacks. The error is a passing one that left gaps.
    pub(crate) async fn fill(&mut self, api: &dyn Api, groups: &[Asg]) -> Result<(), CloudError> {
        let choices: Vec<_> = groups.iter().flat_map(|asg| &asg.choices).collect();
        let hardware = self.fill_hardware(api, &choices).await;
        hardware.and(self.fill_node_groups(api, groups).await)
    }

    async fn fill_node_groups(&mut self, api: &dyn Api, groups: &[Asg]) -> Result<(), CloudError> {
        let ids = groups.iter().filter_map(|asg| node_group_id(&asg.group.tags));
        let mut due = self.node_groups.due(ids);
        // A private cluster may have no way to EKS at all, which is as lasting as a denial.
        let given_up = self.eks_silent_since.is_some_and(|since| since.elapsed() >= RETRY);
        let answered = &AtomicBool::new(false);
        let read = |id| async move {
            let answer = api.node_group(&id).await;
            answered.fetch_or(!matches!(answer, Err(CloudError::Unavailable(_))), Relaxed);
            match answer {
                Err(CloudError::Unavailable(cause)) if given_up => {
                    Err(CloudError::Denied(format!("{cause}; is there a route to the EKS API?")))
                }
                answer => answer,
            }
        };
        // IAM allows this call cluster by cluster, so one's denial says nothing of another.
        due.sort_by(|one, other| one.cluster.cmp(&other.cluster));
        let mut result = Ok(());
        for ids in due.chunk_by(|one, other| one.cluster == other.cluster) {
            result = result.and(self.node_groups.load(ids.to_vec(), read).await);
        }
        if answered.load(Relaxed) {
            self.eks_silent_since = None;
        } else if result.is_err() {
            self.eks_silent_since.get_or_insert_with(Instant::now);
        }
        result
    }

    async fn fill_hardware(&mut self, api: &dyn Api, of: &[&Choice]) -> Result<(), CloudError> {
        let settings = self.fill_settings(api, of).await;

        let wanted: FxHashMap<_, _> = of.iter().filter_map(|choice| self.wanted(choice)).collect();
        let due = self.matches.due(wanted.keys().cloned());
        let matches = self.matches.load(due, |key| api.matching(&wanted[&key])).await;

        let names = of.iter().filter_map(|choice| self.types(choice).ok()).flatten();
        let names: BTreeSet<_> = names.cloned().collect();
        let due = self.machines.due(names.into_iter());
        let found = if due.is_empty() { Ok(Vec::new()) } else { api.machines(&due).await };
        let machines = self.machines.load(due, |name| {
            let found = found.as_ref().map_err(Clone::clone);
            std::future::ready(found.and_then(|found| {
                let unknown = || CloudError::NotFound(format!("{} has no such type", api.region()));
                found.iter().find(|machine| machine.name == name).cloned().ok_or_else(unknown)
            }))
        });
        settings.and(matches).and(machines.await)
    }

    async fn fill_settings(&mut self, api: &dyn Api, of: &[&Choice]) -> Result<(), CloudError> {
        let due = self.settings.due(of.iter().map(|choice| choice.source.clone()));
        let (configurations, mut templates): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|source| matches!(source, Source::Configuration(_)));
        if templates.len() >= MANY_TEMPLATES {
            // What this call misses, for whatever reason, is asked for by name below.
            for (source, settings) in api.current_settings().await.unwrap_or_default() {
                if let Some(at) = templates.iter().position(|due| *due == source) {
                    self.settings.put(templates.swap_remove(at), Ok(settings));
                }
            }
        }
        let read = |source| async move { api.settings(&source).await };
        let templates = self.settings.load(templates, read).await;
        templates.and(self.settings.load(configurations, read).await)
    }

    fn kind<'a>(&'a self, choice: &'a Choice) -> Result<(&'a Kind, &'a Settings), String> {
        let source = match &choice.source {
            Source::Configuration(name) => format!("launch configuration {name}"),
            Source::TemplateId { id: name, version } | Source::TemplateName { name, version } => {
                format!("version {version} of launch template {name}")
            }
        };
        let settings = self.settings.get(&choice.source);
        let settings = settings.map_err(|cause| format!("cannot read {source}: {cause}"))?;
        let kind = choice.kind.as_ref().or(settings.kind.as_ref());
        Ok((kind.ok_or_else(|| format!("{source} names no instance type; give it one"))?, settings))
    }

    fn wanted(&self, choice: &Choice) -> Option<(String, Wanted)> {
        let (Kind::Requirements(requirements), settings) = self.kind(choice).ok()? else {
            return None;
        };
        let wanted = Wanted { requirements: *requirements.clone(), image: settings.image.clone() };
        Some((format!("{wanted:?}"), wanted))
    }

    fn types<'a>(&'a self, choice: &'a Choice) -> Result<&'a [String], String> {
        if let (Kind::Type(name), _) = self.kind(choice)? {
            return Ok(std::slice::from_ref(name));
        }
        let key = self.wanted(choice).map(|(key, _)| key).unwrap_or_default();
        let names = self.matches.get(&key).map(Vec::as_slice);
        names.map_err(|cause| format!("cannot match its instance requirements: {cause}"))
    }

    /// What is known of a group's nodes. AWS launches those choices that work, so they suffice.
    pub(crate) fn hardware(&self, asg: &Asg) -> Hardware {
        let (mut machines, mut faults) = (Vec::new(), Vec::new());
        for choice in &asg.choices {
            if let Err(fault) = self.add_machines(choice, &mut machines, &mut faults) {
                faults.push(fault);
            }
        }
        faults.dedup();
        let mut machines = match faults.first() {
            Some(fault) if machines.is_empty() => Err(fault.clone()),
            None if asg.choices.is_empty() => Err("it has no launch template; give it one".into()),
            _ => Ok(machines),
        };
        let mut warnings = if machines.is_ok() { faults } else { Vec::new() };
        let managed = node_group_id(&asg.group.tags).and_then(|id| {
            let fault = |cause| format!("cannot read its EKS node group {}: {cause}", id.name);
            match self.node_groups.get(&id) {
                Ok(managed) => return Some(managed.clone()),
                // Without its taints, nodes would be bought for pods that cannot use them.
                Err(cause) if cause.is_transient() => machines = Err(fault(cause)),
                Err(cause) => warnings.push(fault(cause)),
            }
            None
        });
        Hardware { machines, managed, warnings }
    }

    fn add_machines(
        &self,
        choice: &Choice,
        machines: &mut Vec<(Machine, Option<i64>)>,
        faults: &mut Vec<String>,
    ) -> Result<(), String> {
        let (_, settings) = self.kind(choice)?;
        for name in self.types(choice)? {
            match self.machines.get(name) {
                Ok(machine) => {
                    let vcpus = settings.vcpus.unwrap_or(machine.vcpus);
                    machines.push((Machine { vcpus, ..machine.clone() }, settings.disk_gib));
                }
                Err(cause) => faults.push(format!("cannot read instance type {name}: {cause}")),
            }
        }
        Ok(())
    }
}

/// The answers to one kind of question.
struct Shelf<K, V>(FxHashMap<K, Answer<V>>);

struct Answer<V> {
    value: Result<V, CloudError>,
    /// When to ask again; a good answer lasts until it is expired.
    due: Option<Instant>,
    used: bool,
}

impl<K, V> Default for Shelf<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Clone + Eq + std::hash::Hash, V> Shelf<K, V> {
    fn get(&self, key: &K) -> Result<&V, CloudError> {
        let unread = || CloudError::Unavailable("it has not been read yet".to_owned());
        self.0.get(key).ok_or_else(unread)?.value.as_ref().map_err(Clone::clone)
    }

    fn expire(&mut self) {
        self.0.retain(|_, answer| {
            answer.due = Some(Instant::now());
            std::mem::take(&mut answer.used)
        });
    }

    /// Those of the keys that must be asked for, each once.
    fn due(&mut self, keys: impl Iterator<Item = K>) -> Vec<K> {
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

    fn put(&mut self, key: K, value: Result<V, CloudError>) {
        let due = value.as_ref().err().map(|error| {
            Instant::now() + if error.is_transient() { Duration::ZERO } else { RETRY }
        });
        // Only AWS's word that the thing is gone takes the place of a good answer.
        let gone = matches!(value, Err(CloudError::NotFound(_) | CloudError::Refused(_)));
        match self.0.get_mut(&key) {
            Some(old) if old.value.is_ok() && value.is_err() && !gone => old.due = due,
            _ => drop(self.0.insert(key, Answer { value, due, used: true })),
        }
    }

    /// Asks for each key, but stops at an error that the rest would meet too.
    async fn load<F>(&mut self, keys: Vec<K>, read: impl Fn(K) -> F) -> Result<(), CloudError>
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
