//! What makes a node busy. Plans and the check before a removal share these rules.

use std::fmt;

use rustc_hash::FxHashMap;

use super::flagger;
use crate::kubernetes::slim::{FleetScaler, GameServer, Pod, ServerState};
use crate::kubernetes::{LabelSet, Name, Objects, Selector, SelectorIndex};

/// Why a pod must not be interrupted.
pub(super) enum Busy<'a> {
    Server(&'a GameServer),
    Allocated(&'a Pod, &'a FleetScaler),
    /// The pod, or its GameServer, cannot be seen into.
    Unknown(&'a Pod),
}

impl fmt::Display for Busy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(GameServer { namespace, name, state: ServerState::Unknown, .. }) => {
                write!(f, "game server {namespace}/{name}, whose state cannot be read")
            }
            Self::Server(GameServer { namespace, name, state, .. }) => {
                write!(f, "{state:?} game server {namespace}/{name}")
            }
            Self::Allocated(Pod { namespace, name, .. }, scaler) => {
                write!(f, "pod {namespace}/{name}, allocated for FleetScaler {}", scaler.meta.name)
            }
            Self::Unknown(Pod { namespace, name, .. }) => {
                write!(f, "pod {namespace}/{name}, whose state cannot be read")
            }
        }
    }
}

/// Which pods FleetScalers count as allocated.
pub(super) struct Allocations<'a> {
    /// Each FleetScaler under its target's selector.
    scalers: SelectorIndex<'a, &'a FleetScaler>,
    answers: FxHashMap<(&'a Name, &'a LabelSet), Option<&'a FleetScaler>>,
}

impl<'a> Allocations<'a> {
    /// For the FleetScalers of `objects`, whose targets are looked up in `workloads`.
    pub(super) fn new(objects: &'a Objects, workloads: &'a Objects) -> Self {
        static ANY_POD: Selector = Selector::EVERYTHING;
        let mut scalers = SelectorIndex::new();
        for scaler in objects.fleet_scalers.sorted() {
            if scaler.allocated.is_none() || scaler.target.is("agones.dev", "Fleet") {
                continue;
            }
            // With the target out of sight, any pod that looks allocated may be one of its own.
            let target = workloads.workload(&scaler.meta.namespace, &scaler.target);
            let selector = target.map_or(&ANY_POD, |target| &target.selector);
            scalers.insert(&scaler.meta.namespace, selector, scaler);
            // Under a Canary it is the primary's pods that serve.
            let primary =
                workloads.workload(&scaler.meta.namespace, &flagger::primary(&scaler.target));
            if let Some(primary) = primary.filter(|primary| flagger::is_primary(primary)) {
                scalers.insert(&scaler.meta.namespace, &primary.selector, scaler);
            }
        }
        Self { scalers, answers: FxHashMap::default() }
    }

    fn holder(&mut self, pod: &'a Pod) -> Option<&'a FleetScaler> {
        if pod.daemon || pod.finished || !self.scalers.covers(&pod.namespace) {
            return None;
        }
        *self.answers.entry((&pod.namespace, &pod.labels)).or_insert_with(|| {
            let mut scalers = self.scalers.matching(&pod.namespace, &pod.labels).into_iter();
            scalers.find(|scaler| scaler.allocated.iter().any(|own| own.matches(&pod.labels)))
        })
    }

    /// The allocated pods of each FleetScaler, by its namespace and name.
    pub(super) fn count(&mut self, objects: &'a Objects) -> FxHashMap<(&'a Name, &'a Name), u32> {
        let mut counts = FxHashMap::default();
        let namespaces: Vec<_> = self.scalers.namespaces().collect();
        for pod in namespaces.into_iter().flat_map(|namespace| objects.pods.within(namespace)) {
            if let Some(scaler) = self.holder(pod).filter(|_| !pod.deleting) {
                *counts.entry((&scaler.meta.namespace, &scaler.meta.name)).or_default() += 1;
            }
        }
        counts
    }

    /// Judges a pod, together with its GameServer if one was found.
    pub(super) fn busy(
        &mut self,
        pod: &'a Pod,
        server: Option<&'a GameServer>,
    ) -> Option<Busy<'a>> {
        match server {
            Some(server) if server.is_busy() => Some(Busy::Server(server)),
            None if pod.game_server && !pod.deleting => Some(Busy::Unknown(pod)),
            _ if pod.unreadable => Some(Busy::Unknown(pod)),
            _ => self.holder(pod).map(|scaler| Busy::Allocated(pod, scaler)),
        }
    }
}

/// What makes a node busy, from `fresh` objects that hold its pods and no others.
pub(crate) fn busy_with(fresh: &Objects, cached: &Objects, node: &Name) -> Option<String> {
    let mut allocations = Allocations::new(fresh, cached);
    let by_pod = fresh.pods.sorted().into_iter().find_map(|pod| {
        let server = fresh.game_servers.get(&pod.namespace, &pod.name).filter(|_| pod.game_server);
        allocations.busy(pod, server.map(|server| &**server))
    });
    let by_server = || {
        let mut servers = fresh.game_servers.sorted().into_iter();
        servers.find(|server| server.is_busy() && server.node.as_ref() == Some(node))
    };
    by_pod.or_else(|| by_server().map(Busy::Server)).map(|busy| busy.to_string())
}
