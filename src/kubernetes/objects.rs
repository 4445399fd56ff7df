//! Everything that fleetnode knows of a cluster, whether from watches or from files.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::intern::Name;
use super::kinds::Kind;
use super::slim::{
    Canary, Crd, DaemonSet, Fleet, FleetAutoscaler, FleetScaler, GameServer, GameServerSet, Hpa,
    Job, Node, Pod, Priorities, ScaledJob, ScaledObject, Target, Workload,
};
use super::table::{Key, Shelf, Table};

/// What is wrong with each faulty object of one kind.
type Faults = BTreeMap<Key, Vec<String>>;

#[derive(Default)]
pub(crate) struct Objects {
    pub(super) crds: Table<Crd>,
    pub(crate) nodes: Table<Node>,
    /// Pods that have not finished.
    pub(crate) pods: Table<Pod>,
    pub(crate) daemon_sets: Table<DaemonSet>,
    /// The Jobs of ScaledJobs.
    pub(crate) jobs: Table<Job>,
    pub(crate) hpas: Table<Hpa>,
    pub(crate) priorities: Table<Priorities>,
    pub(crate) fleets: Table<Fleet>,
    pub(crate) game_server_sets: Table<GameServerSet>,
    pub(crate) game_servers: Table<GameServer>,
    pub(crate) fleet_autoscalers: Table<FleetAutoscaler>,
    pub(crate) scaled_objects: Table<ScaledObject>,
    pub(crate) scaled_jobs: Table<ScaledJob>,
    pub(crate) canaries: Table<Canary>,
    pub(crate) fleet_scalers: Table<FleetScaler>,
    /// Deployments, ReplicaSets, StatefulSets and other kinds with `/scale`, by kind and group.
    workloads: FxHashMap<(Name, Name), Table<Workload>>,
    faults: BTreeMap<String, Faults>,
}

/// A whole new list of one kind, gathered beside the old one.
pub(super) struct Staged {
    shelf: Box<dyn Shelf>,
    faults: Faults,
}

impl Objects {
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

    pub(super) fn workload_shelf<'a>(&'a mut self, kind: &Kind) -> &'a mut dyn Shelf {
        self.workloads.entry((Name::from(&*kind.name), Name::from(&*kind.group))).or_default()
    }

    /// The kinds that scalers point at and that are not read anyway.
    pub(crate) fn target_kinds(&self) -> Vec<Kind> {
        let hpas = self.hpas.iter().map(|hpa| &hpa.target);
        let keda = self.scaled_objects.iter().map(|scaler| &scaler.target);
        let own = self.fleet_scalers.iter().map(|scaler| &scaler.target);
        let mut seen = FxHashSet::default();
        hpas.chain(keda)
            .chain(own)
            .filter(|target| seen.insert((&target.kind, &target.group)))
            .filter(|target| Kind::known(&target.group, &target.kind).is_none())
            .map(Kind::of_target)
            .collect()
    }

    /// Adds or replaces an object, and says whether that could change a plan.
    pub(crate) fn put(&mut self, kind: &Kind, key: &Key, json: &str) -> bool {
        let mut faults = Vec::new();
        let changed = kind.shelf(self).put(key, &standard(kind, json), &mut faults, None);
        self.set_faults(kind, key, faults) || changed
    }

    pub(super) fn remove(&mut self, kind: &Kind, key: &Key) -> bool {
        let removed = kind.shelf(self).remove(key);
        self.set_faults(kind, key, Vec::new()) || removed
    }

    fn set_faults(&mut self, kind: &Kind, key: &Key, faults: Vec<String>) -> bool {
        if faults.is_empty() {
            return self.faults.get_mut(&kind.name).is_some_and(|all| all.remove(key).is_some());
        }
        let all = self.faults.entry(kind.name.clone()).or_default();
        all.insert(key.clone(), faults.clone()) != Some(faults)
    }

    pub(super) fn begin_list(&mut self, kind: &Kind) -> Staged {
        Staged { shelf: kind.shelf(self).blank(), faults: Faults::new() }
    }

    pub(super) fn stage(&mut self, kind: &Kind, key: &Key, json: &str, staged: &mut Staged) {
        let mut faults = Vec::new();
        kind.shelf(self).put(key, &standard(kind, json), &mut faults, Some(&mut *staged.shelf));
        if !faults.is_empty() {
            staged.faults.insert(key.clone(), faults);
        }
    }

    /// Swaps the new list in, and leaves the old one in `staged`.
    pub(super) fn end_list(&mut self, kind: &Kind, staged: &mut Staged) {
        kind.shelf(self).swap(&mut *staged.shelf);
        self.faults.insert(kind.name.clone(), std::mem::take(&mut staged.faults));
    }

    /// What is wrong with this object, each with its field.
    pub(crate) fn faults_of(&self, kind: &Kind, key: &Key) -> &[String] {
        self.faults.get(&kind.name).and_then(|all| all.get(key)).map_or(&[], Vec::as_slice)
    }

    /// One line for each fault. When very many objects of a kind have one, the first few.
    pub(crate) fn problems(&self) -> Vec<String> {
        const SHOWN: usize = 20;
        let mut lines = Vec::new();
        for (kind, objects) in &self.faults {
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
