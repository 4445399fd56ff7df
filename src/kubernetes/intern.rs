//! One shared copy of each name and shape, however many objects have it.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use fleetnode_core::cluster::NodeShape;
use fleetnode_core::pod::PodShape;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Deserializer};

use super::slim::Charge;

static NAMES: LazyLock<Mutex<Pool<str>>> = LazyLock::new(Pool::new);
static POD_SHAPES: LazyLock<Mutex<Pool<PodShape>>> = LazyLock::new(Pool::new);
static CHARGES: LazyLock<Mutex<Pool<Charge>>> = LazyLock::new(Pool::new);
static NODE_SHAPES: LazyLock<Mutex<Pool<NodeShape>>> = LazyLock::new(Pool::new);

struct Pool<T: ?Sized> {
    values: FxHashSet<Arc<T>>,
    /// The size at which values that only the pool still holds are dropped.
    sweep_at: usize,
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    const LEAST_SWEEP: usize = 256;

    fn new() -> Mutex<Self> {
        Mutex::new(Self { values: FxHashSet::default(), sweep_at: Self::LEAST_SWEEP })
    }

    fn share(&mut self, value: &T, own: impl FnOnce(&T) -> Arc<T>) -> Arc<T> {
        if let Some(shared) = self.values.get(value) {
            return Arc::clone(shared);
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|held| Arc::strong_count(held) > 1);
            self.sweep_at = (self.values.len() * 5 / 4).max(Self::LEAST_SWEEP);
        }
        let shared = own(value);
        self.values.insert(Arc::clone(&shared));
        shared
    }
}

pub(crate) fn pod_shape(shape: &PodShape) -> Arc<PodShape> {
    POD_SHAPES.lock().share(shape, |shape| Arc::new(shape.clone()))
}

pub(super) fn charge(charge: &Charge) -> Arc<Charge> {
    CHARGES.lock().share(charge, |charge| Arc::new(charge.clone()))
}

pub(super) fn node_shape(shape: &NodeShape) -> Arc<NodeShape> {
    NODE_SHAPES.lock().share(shape, |shape| Arc::new(shape.clone()))
}

/// Shared text. Equal names have one address, so they compare and hash without being read.
#[derive(Clone)]
pub(crate) struct Name(Arc<str>);

impl Name {
    pub(crate) fn shared(&self) -> Arc<str> {
        Arc::clone(&self.0)
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(NAMES.lock().share(text, |text| text.into()))
    }
}

impl Default for Name {
    fn default() -> Self {
        static EMPTY: LazyLock<Name> = LazyLock::new(|| Name::from(""));
        EMPTY.clone()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.0.as_ptr().addr());
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.0.cmp(&other.0) }
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::from(&*text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_forgets_only_what_nobody_holds() {
        let mut pool = Pool::<str>::new().into_inner();
        let held = pool.share("held", |text| text.into());
        for number in 0..10_000 {
            pool.share(&number.to_string(), |text| text.into());
        }
        assert!(pool.values.len() <= Pool::<str>::LEAST_SWEEP);
        assert!(Arc::ptr_eq(&held, &pool.share("held", |text| text.into())));
    }
}
