//! Where a fleet with no pod is expected to run: where it last did, or where one like it does.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::census::Headcount;
use crate::demand::{Demand, FleetRef};
use crate::pod::PodShape;

#[derive(Debug, Clone, Default)]
pub(super) struct Homes(FxHashMap<Arc<FleetRef>, Home>);

#[derive(Debug, Clone)]
enum Home {
    /// It has had a pod in a registered group since it last had none. Where its last pods
    /// linger, such as on the Node of a terminated instance, says nothing.
    Inside,
    /// It ran on other nodes only, with this shape.
    Outside(Arc<PodShape>),
}

impl Homes {
    /// Notes where each fleet runs, and marks as outside those at zero that are expected there.
    pub(super) fn locate(&mut self, fleets: &[Demand], heads: &mut [Headcount]) {
        let mut before = std::mem::take(&mut self.0);
        for (fleet, heads) in fleets.iter().zip(&mut *heads) {
            let home = match (heads.inside, heads.outside, before.remove(&fleet.fleet)) {
                (true, ..) | (_, true, Some(Home::Inside)) => Home::Inside,
                (_, true, _) => Home::Outside(Arc::clone(&fleet.shape)),
                (.., Some(Home::Outside(shape))) if shape.selects_like(&fleet.shape) => {
                    heads.outside = true;
                    Home::Outside(shape)
                }
                _ => continue,
            };
            self.0.insert(Arc::clone(&fleet.fleet), home);
        }
        for (at, fleet) in fleets.iter().enumerate() {
            let like = fleet.runs_like.and_then(|like| heads.get(like as usize));
            let outside = like.is_some_and(|like| like.outside && !like.inside);
            heads[at].outside |= outside;
        }
    }
}
