//! What a plan keeps of its working, so that a size can be broken down when someone asks.

use std::sync::Arc;

use super::row::{Nodes, Owner, Purpose, Row};
use crate::cloud::InstanceId;
use crate::planner::demand::pod_set::PodSet;
use crate::planner::demand::tier::Tier;
use crate::planner::floor::Figures;
use crate::planner::placement::pool::Pool;
use crate::planner::survey::members::State;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Sizing {
    /// The pods that have no node yet, and are meant for this group.
    pub(crate) coming: Vec<Row>,
    /// The floor before the hold and the min, and what the min alone would make it.
    pub(crate) needed: u64,
    pub(crate) least: u64,
    /// The instances that sit above the floor.
    pub(crate) above: u64,
    /// Those that are not ready nodes, by ID.
    states: Vec<(InstanceId, State)>,
}

impl Sizing {
    pub(crate) fn new(pool: &Pool, sets: &[PodSet], figures: &Figures) -> Self {
        let mut coming = Vec::new();
        for share in pool.shares.iter().filter(|it| it.coming.up_to(Tier::Forecast) > 0) {
            let set = &sets[share.set];
            let scheduled =
                set.demand.zip(set.known).is_some_and(|(it, known)| known.replicas > it.replicas);
            let known = share.coming[Tier::Known];
            let replacing = if scheduled { set.successors_in(share) } else { known };
            let counts = [
                (Purpose::Waiting, share.coming[Tier::Decided]),
                (Purpose::Schedule, known - replacing),
                (Purpose::Replacements, replacing),
                (Purpose::Forecast, share.coming[Tier::Forecast]),
            ];
            coming.extend(counts.into_iter().filter(|(_, pods)| *pods > 0).map(
                |(purpose, pods)| {
                    let owner = set.demand.map(|demand| Owner::Fleet(Arc::clone(&demand.fleet)));
                    Row::new(purpose, owner, pods, Nodes::filled_by(pods, pool.per_node(set.shape)))
                },
            ));
        }
        coming.extend(pool.displaced.iter().map(|&(pod, pods)| {
            Row::new(Purpose::Replacements, None, pods, Nodes::filled_by(pods, pool.per_node(pod)))
        }));
        let survey = pool.survey;
        let others = survey.members.iter().filter(|member| member.state != State::Ready);
        let mut states: Vec<_> = others.map(|it| (it.instance.id.clone(), it.state)).collect();
        states.sort_unstable();
        let (needed, least) = (figures.needed + survey.holding, figures.least);
        Self { coming: merged(coming), needed, least, above: survey.above, states }
    }

    pub(crate) fn state(&self, instance: &InstanceId) -> State {
        let found = self.states.binary_search_by(|(id, _)| id.cmp(instance));
        found.map_or(State::Ready, |at| self.states[at].1)
    }
}

/// One row for each purpose and owner, in that order.
pub(crate) fn merged(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_unstable_by(|one, other| {
        (one.purpose, &one.owner).cmp(&(other.purpose, &other.owner))
    });
    rows.dedup_by(|row, kept| {
        let same = (row.purpose, &row.owner) == (kept.purpose, &kept.owner);
        if same {
            (kept.pods, kept.nodes.0) =
                (kept.pods + row.pods, kept.nodes.0.saturating_add(row.nodes.0));
        }
        same
    });
    rows
}
