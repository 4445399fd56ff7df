//! The objects of one kind, and what becomes of one that cannot be read.

use std::any::Any;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::Value;

use super::intern::Name;
use super::kinds::Kind;
use super::slim::{Settings, Target};

/// Gives a scaler's target, and the scaler's own `fleetnode.dev/` annotations.
pub(crate) type Scales<T> = Option<fn(&T) -> (&Target, &Settings)>;

/// What fleetnode keeps of one kind of object.
pub(crate) trait Slim: PartialEq + Sized + Send + Sync + 'static {
    /// Set for a kind that scales other objects.
    const SCALES: Scales<Self> = None;

    /// Reads an object. A fault that leaves the rest of it usable goes into `faults`.
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String>;

    /// A cautious stand-in for an unreadable object. Without one, its last version stays.
    fn salvage(_object: &Value, _last: Option<&Self>) -> Option<Self> {
        None
    }

    /// Adds what the object alone does not tell, from its last version or the kinds that are read.
    fn in_context(self, _last: Option<&Self>, _kinds: &[Kind]) -> Self {
        self
    }

    /// Whether no plan could tell the two apart.
    fn plans_alike(&self, other: &Self) -> bool {
        self == other
    }
}

/// An object's namespace, empty for a cluster-wide kind, and its name.
pub(crate) type Key = (Name, Name);

pub(crate) struct Table<T>(FxHashMap<Name, FxHashMap<Name, Arc<T>>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Table<T> {
    pub(super) const EMPTY: Self = Self(FxHashMap::with_hasher(FxBuildHasher));

    pub(crate) fn get(&self, namespace: &Name, name: &Name) -> Option<&Arc<T>> {
        self.0.get(namespace)?.get(name)
    }

    /// As [`get`](Self::get), from plain text.
    pub(crate) fn find(&self, namespace: &str, name: &str) -> Option<&Arc<T>> {
        self.get(&namespace.into(), &name.into())
    }

    /// The objects of one namespace, in no order.
    pub(crate) fn within(&self, namespace: &str) -> impl Iterator<Item = &Arc<T>> + use<'_, T> {
        self.0.get(&Name::from(namespace)).into_iter().flat_map(FxHashMap::values)
    }

    /// All objects, in no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.0.values().flat_map(FxHashMap::values)
    }

    /// All objects, by namespace and name.
    pub(crate) fn sorted(&self) -> Vec<&T> {
        let mut all = Vec::new();
        for (namespace, objects) in &self.0 {
            all.extend(objects.iter().map(|(name, object)| ((namespace, name), &**object)));
        }
        all.sort_unstable_by_key(|(key, _)| *key);
        all.into_iter().map(|(_, object)| object).collect()
    }
}

/// A [`Table`] of any kind, so that one watcher serves them all.
pub(crate) trait AnyTable: Any + Send + Sync {
    /// Stores an object, here or in `staged`, and says whether that could change a plan.
    fn put(
        &mut self,
        key: &Key,
        json: &str,
        kinds: &[Kind],
        faults: &mut Vec<String>,
        staged: Option<&mut dyn AnyTable>,
    ) -> bool;

    fn remove(&mut self, key: &Key) -> bool;

    fn is_empty(&self) -> bool;

    /// What each of its objects scales, with the namespace.
    fn targets(&self) -> Vec<(&Name, &Target, &Settings)>;

    /// An empty table of the same kind.
    fn blank(&self) -> Box<dyn AnyTable>;

    /// Trades contents with a table that [`blank`](Self::blank) made.
    fn swap(&mut self, other: &mut dyn AnyTable);
}

impl<T: Slim> Table<T> {
    fn of(table: &mut dyn AnyTable) -> Option<&mut Self> {
        (table as &mut dyn Any).downcast_mut()
    }
}

impl<T: Slim> AnyTable for Table<T> {
    fn put(
        &mut self,
        (namespace, name): &Key,
        json: &str,
        kinds: &[Kind],
        faults: &mut Vec<String>,
        staged: Option<&mut dyn AnyTable>,
    ) -> bool {
        let last = self.get(namespace, name).cloned();
        let read = T::read(json, faults).map_err(|fault| faults.push(fault)).ok().or_else(|| {
            T::salvage(&serde_json::from_str(json).unwrap_or_default(), last.as_deref())
        });
        let read = read.map(|new| new.in_context(last.as_deref(), kinds));
        let (object, changed) = match (read, last) {
            (Some(new), Some(last)) if new != *last => {
                let changed = !new.plans_alike(&last);
                (Arc::new(new), changed)
            }
            (_, Some(last)) => (last, false),
            (Some(new), None) => (Arc::new(new), true),
            (None, None) => return false,
        };
        let table = staged.and_then(Self::of).unwrap_or(self);
        table.0.entry(namespace.clone()).or_default().insert(name.clone(), object);
        changed
    }

    fn remove(&mut self, (namespace, name): &Key) -> bool {
        let Some(objects) = self.0.get_mut(namespace) else { return false };
        let removed = objects.remove(name).is_some();
        if objects.is_empty() {
            self.0.remove(namespace);
        }
        removed
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn targets(&self) -> Vec<(&Name, &Target, &Settings)> {
        let Some(scales) = T::SCALES else { return Vec::new() };
        let each = self.0.iter().flat_map(|(namespace, objects)| {
            let targets = objects.values().map(move |object| scales(object));
            targets.map(move |(target, settings)| (namespace, target, settings))
        });
        each.collect()
    }

    fn blank(&self) -> Box<dyn AnyTable> {
        Box::new(Self::default())
    }

    fn swap(&mut self, other: &mut dyn AnyTable) {
        if let Some(other) = Self::of(other) {
            std::mem::swap(self, other);
        }
    }
}
