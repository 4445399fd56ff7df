//! Everything that fleetnode knows of a cluster, whether from watches or from files.

use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::intern::Name;
use super::kinds::Kind;
use super::slim::{DaemonSet, Node, Pod, Settings, Target, Workload};
use super::table::{AnyTable, Key, Slim, Table};

/// What is wrong with each faulty object of one kind.
type Faults = BTreeMap<Key, Vec<String>>;

#[derive(Default)]
pub(crate) struct Objects {
    /// The kinds that are always read.
    kinds: &'static [Kind],
    pub(crate) nodes: Table<Node>,
    /// Pods that have not finished.
    pub(crate) pods: Table<Pod>,
    pub(crate) daemon_sets: Table<DaemonSet>,
    /// Every other kind that has a type of its own.
    tables: BTreeMap<TypeId, Box<dyn AnyTable>>,
    /// Deployments, ReplicaSets, StatefulSets and other kinds with `/scale`, by kind and group.
    workloads: FxHashMap<(Name, Name), Table<Workload>>,
    /// By [`Kind::id`].
    faults: BTreeMap<String, Faults>,
}

/// A whole new list of one kind, gathered beside the old one.
pub(super) struct Staged {
    table: Box<dyn AnyTable>,
    faults: Faults,
}

impl Objects {
    pub(crate) fn new(kinds: &'static [Kind]) -> Self {
        Self { kinds, ..Self::default() }
    }

    /// The objects of a kind that was declared with [`Kind::of`].
    pub(crate) fn all<T: Slim>(&self) -> &Table<T> {
        let table = self.tables.get(&TypeId::of::<T>());
        let table = table.and_then(|table| (&**table as &dyn Any).downcast_ref());
        table.unwrap_or(const { &Table::EMPTY })
    }

    pub(super) fn table<T: Slim>(&mut self) -> &mut dyn AnyTable {
        &mut **self.tables.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(Table::<T>::EMPTY))
    }

    /// The object that a scaler or an owner reference points at.
    pub(crate) fn workload(&self, namespace: &Name, target: &Target) -> Option<&Workload> {
        let table = self.workloads.get(&(target.kind.clone(), target.group.clone()))?;
        table.get(namespace, &target.name).map(|workload| &**workload)
    }

    /// The objects of one kind of the `apps` group.
    pub(crate) fn apps(&self, kind: &str) -> impl Iterator<Item = &Workload> + use<'_> {
        let table = self.workloads.get(&(kind.into(), "apps".into()));
        table.into_iter().flat_map(Table::iter).map(|workload| &**workload)
    }

    /// The workloads of every kind.
    pub(crate) fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.values().flat_map(Table::iter).map(|workload| &**workload)
    }

    pub(super) fn workload_table<'a>(&'a mut self, kind: &Kind) -> &'a mut dyn AnyTable {
        self.workloads.entry((Name::from(&*kind.name), Name::from(&*kind.group))).or_default()
    }

    /// What each scaler points at, with its namespace and its annotations.
    pub(crate) fn targets(&self) -> impl Iterator<Item = (&Name, &Target, &Settings)> {
        self.tables.values().flat_map(|table| table.targets())
    }

    /// The kinds that scalers point at and that are not read anyway.
    pub(crate) fn target_kinds(&self) -> Vec<Kind> {
        let mut seen = FxHashSet::default();
        (self.targets().map(|(_, target, _)| target))
            .filter(|target| seen.insert((&target.kind, &target.group)))
            .filter(|target| !self.kinds.iter().any(|kind| kind.is(&target.group, &target.kind)))
            .map(Kind::of_target)
            .collect()
    }

    /// Adds or replaces an object, and says whether that could change a plan.
    pub(crate) fn put(&mut self, kind: &Kind, key: &Key, json: &str) -> bool {
        let (kinds, mut faults) = (self.kinds, Vec::new());
        let changed = kind.table(self).put(key, &standard(kind, json), kinds, &mut faults, None);
        self.set_faults(kind, key, faults) || changed
    }

    pub(super) fn remove(&mut self, kind: &Kind, key: &Key) -> bool {
        let removed = kind.table(self).remove(key);
        self.set_faults(kind, key, Vec::new()) || removed
    }

    fn set_faults(&mut self, kind: &Kind, key: &Key, faults: Vec<String>) -> bool {
        if faults.is_empty() {
            return self.faults.get_mut(&kind.id()).is_some_and(|all| all.remove(key).is_some());
        }
        let all = self.faults.entry(kind.id()).or_default();
        all.insert(key.clone(), faults.clone()) != Some(faults)
    }

    pub(super) fn begin_list(&mut self, kind: &Kind) -> Staged {
        Staged { table: kind.table(self).blank(), faults: Faults::new() }
    }

    pub(super) fn stage(&mut self, kind: &Kind, key: &Key, json: &str, staged: &mut Staged) {
        let (kinds, mut faults) = (self.kinds, Vec::new());
        kind.table(self).put(
            key,
            &standard(kind, json),
            kinds,
            &mut faults,
            Some(&mut *staged.table),
        );
        if !faults.is_empty() {
            staged.faults.insert(key.clone(), faults);
        }
    }

    /// Swaps the new list in, and leaves the old one in `staged`.
    pub(super) fn end_list(&mut self, kind: &Kind, staged: &mut Staged) {
        kind.table(self).swap(&mut *staged.table);
        self.faults.insert(kind.id(), std::mem::take(&mut staged.faults));
    }

    /// What is wrong with this object, each with its field.
    pub(crate) fn faults_of(&self, kind: &Kind, key: &Key) -> &[String] {
        self.faults.get(&kind.id()).and_then(|all| all.get(key)).map_or(&[], Vec::as_slice)
    }

    /// One line for each fault. When very many objects of a kind have one, the first few.
    pub(crate) fn problems(&self) -> Vec<String> {
        const SHOWN: usize = 20;
        let mut lines = Vec::new();
        for (id, objects) in &self.faults {
            let kind = id.split(['.', ' ']).next().unwrap_or(id);
            for (key, faults) in objects.iter().take(SHOWN) {
                lines.extend(faults.iter().map(|fault| format!("{}: {fault}", title(kind, key))));
            }
            if objects.len() > SHOWN {
                lines.push(format!("{} more of kind {kind} have faults", objects.len() - SHOWN));
            }
        }
        lines
    }
}

/// How an object is named in messages: `Fleet default/arena`.
pub(crate) fn title(kind: &str, (namespace, name): &Key) -> String {
    if namespace.is_empty() {
        format!("{kind} {name}")
    } else {
        format!("{kind} {namespace}/{name}")
    }
}

/// The object with its count at `spec.replicas`, wherever its CRD keeps it.
fn standard<'a>(kind: &Kind, json: &'a str) -> Cow<'a, str> {
    let moved = kind.replicas_at.as_ref().and_then(|pointer| {
        let mut object: Value = serde_json::from_str(json).ok()?;
        let replicas = object.pointer(pointer)?.clone();
        object.get_mut("spec")?.as_object_mut()?.insert("replicas".to_owned(), replicas);
        Some(object.to_string())
    });
    moved.map_or(Cow::Borrowed(json), Cow::Owned)
}
