//! Where a fleet with no pod is expected to run: where it last did, or where one like it does.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::counting::PodCounts;
use crate::demand::Demand;
use crate::pod::PodShape;

/// Where each fleet last ran, by [`FleetRef::key`](crate::demand::FleetRef::key).
#[derive(Debug, Clone, Default)]
pub(crate) struct Locations(FxHashMap<String, Location>);

#[derive(Debug, Clone)]
enum Location {
    /// It has had a pod in a registered group since it last had none. Where its last pods
    /// linger, such as on the Node of a terminated instance, says nothing.
    Inside,
    /// It ran on other nodes only, with this [`selection`].
    Outside(String),
}

impl Locations {
    /// Notes where each fleet runs, and marks as outside those at zero that are expected there.
    pub(crate) fn locate(&mut self, fleets: &[Demand], counts: &mut [PodCounts]) {
        let mut before = std::mem::take(&mut self.0);
        for (fleet, pods) in fleets.iter().zip(&mut *counts) {
            let key = fleet.fleet.key();
            let location = match (pods.inside, pods.outside, before.remove(&key)) {
                (true, ..) | (_, true, Some(Location::Inside)) => Location::Inside,
                (_, true, _) => Location::Outside(selection(&fleet.shape)),
                (.., Some(Location::Outside(then))) if then == selection(&fleet.shape) => {
                    pods.outside = true;
                    Location::Outside(then)
                }
                _ => continue,
            };
            self.0.insert(key, location);
        }
        for (at, fleet) in fleets.iter().enumerate() {
            let like = fleet.runs_like.and_then(|like| counts.get(like as usize));
            let outside = like.is_some_and(|like| like.outside && !like.inside);
            counts[at].outside |= outside;
        }
    }

    /// The fleets that last ran outside the groups, each with its selection.
    pub(crate) fn elsewhere(&self) -> BTreeMap<String, String> {
        let outside = self.0.iter().filter_map(|(key, location)| match location {
            Location::Outside(selection) => Some((key.clone(), selection.clone())),
            Location::Inside => None,
        });
        outside.collect()
    }

    /// Takes back what [`elsewhere`](Self::elsewhere) gave.
    pub(crate) fn restore(&mut self, elsewhere: BTreeMap<String, String>) {
        for (key, selection) in elsewhere {
            self.0.entry(key).or_insert(Location::Outside(selection));
        }
    }
}

/// The labels that a pod asks of its node, as JSON. If they change, its past says nothing.
fn selection(pod: &PodShape) -> String {
    serde_json::to_string(&(&pod.node_selector, &pod.required_affinity)).unwrap_or_default()
}
