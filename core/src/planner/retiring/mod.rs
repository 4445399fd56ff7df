//! The fifth stage: which nodes are closed so that they empty, and which are opened again.
//!
//! The stages before take a surplus node for room like any other, closed or not. So it counts in the
//! floor while it holds a session, and nothing is bought for pods that it could take.

mod buffer;
mod candidates;
mod packing;
pub(crate) mod replacing;
pub(crate) mod steps;
mod surplus;

use std::time::Duration;

use rustc_hash::FxHashMap;

use self::buffer::{Spare, is_movable};
use self::candidates::{Candidate, candidates};
use self::packing::Need;
use self::replacing::Wait;
use self::steps::{NodeRef, RetireSteps};
use crate::cloud::InstanceId;
use crate::cluster::{Pod, Role};
use crate::planner::clock::Clock;
use crate::planner::demand::pod_set::PodSet;
use crate::planner::demand::tier::Tier;
use crate::planner::floor::Figures;
use crate::planner::floor::hold::Hold;
use crate::planner::input::{Snapshot, narrow};
use crate::planner::placement::pool::Pool;
use crate::planner::survey::hosts::ShapeCounts;
use crate::planner::survey::members::Member;
use crate::planner::survey::roll::{Halt, Roll};
use crate::pod::{PodShape, Rule, RuleKind};
use crate::retiring::Cause;

/// A node is closed once it has been surplus for this many holds, but for no longer than
/// [`LONGEST_WAIT`] unless one hold is.
const HOLDS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// What is remembered of one group's retiring. Which nodes are closed is kept on the Nodes.
#[derive(Debug, Clone, Default)]
pub(crate) struct RetireMemory {
    /// The hold on the nodes that must stay open.
    open: Option<Hold>,
    /// The last plan's choice, which stands until the watch shows it.
    closing: Vec<NodeRef>,
    awaited: FxHashMap<InstanceId, Wait>,
}

/// Works out the steps of one group after another.
pub(crate) struct Retirer<'r, 'a> {
    snapshot: &'r Snapshot<'a>,
    sets: &'r [PodSet<'a>],
    /// The pods that the scheduler has found no node for and that no pod set stands for.
    unfollowed: Vec<(&'a PodShape, u64)>,
    /// The shapes of those whose constraints may rule out room that the sums see.
    refused: Vec<&'a PodShape>,
    spare: Option<Spare>,
    /// By pod set, the room on ready nodes that is left for the successors of its replicas.
    room: FxHashMap<usize, u64>,
}

impl<'r, 'a> Retirer<'r, 'a> {
    pub(crate) fn new(snapshot: &'r Snapshot<'a>, sets: &'r [PodSet<'a>]) -> Self {
        let (mut all, mut unfollowed) = (ShapeCounts::default(), ShapeCounts::default());
        let pending = snapshot.cluster.pending.iter();
        for pod in pending.filter(|pod| pod.unschedulable && pod.role != Role::Terminating) {
            all.add(&pod.shape);
            if pod.role != Role::Replica && !snapshot.settings.buy_for_unschedulable {
                unfollowed.add(&pod.shape);
            }
        }
        let picky = all.take().into_iter().map(|(pod, _)| pod);
        let picky = picky.filter(|pod| !pod.rules.is_empty() || !pod.unmodelled.is_empty());
        let refused =
            picky.chain(sets.iter().filter(|it| it.refused.is_some()).map(|it| &**it.shape));
        Self {
            snapshot,
            sets,
            unfollowed: unfollowed.take(),
            refused: refused.collect(),
            spare: None,
            room: FxHashMap::default(),
        }
    }

    pub(crate) fn steps(
        &mut self,
        pool: &Pool<'a>,
        figures: &Figures,
        memory: &mut RetireMemory,
        roll: Option<&mut Roll>,
        clock: &mut Clock,
    ) -> RetireSteps {
        let mut steps = self.surplus(pool, figures, memory, clock);
        self.replace(pool, figures, &mut memory.awaited, &mut steps, clock);
        // A group that cannot grow may have room for the pods of fewer nodes at a time.
        let stuck = matches!(steps.halt, Some(Halt::NoRoom(_)))
            && steps.close.iter().chain(&steps.closed).all(|it| it.cause == Cause::Surplus);
        if stuck && roll.is_some_and(|roll| roll.narrow(pool.survey.group)) {
            steps.halt = None;
            clock.reached(clock.now.monotonic.after(Duration::from_secs(1)));
        }
        steps
    }

    fn spare(&mut self) -> &mut Spare {
        self.spare.get_or_insert_with(|| Spare::new(self.snapshot.cluster))
    }

    fn surplus(
        &mut self,
        pool: &Pool<'a>,
        figures: &Figures,
        memory: &mut RetireMemory,
        clock: &mut Clock,
    ) -> RetireSteps {
        let (survey, settings) = (pool.survey, self.snapshot.settings);
        let causes = settings.retire.for_group(survey.group);
        let possible = survey.is_sized() && !survey.group.terminate_suspended;
        let mut steps = RetireSteps::default();
        if !possible || !causes.contains(Cause::Surplus) {
            (memory.open, memory.closing) = Default::default();
            steps.open = closed_among(&survey.members, |_| true);
            if possible && settings.count_retirable {
                let nodes = candidates(pool, &self.refused, &[]);
                steps.retirable = narrow(self.closable(pool, figures, &nodes).len() as u64);
            }
            return steps;
        }

        let nodes = candidates(pool, &self.refused, &std::mem::take(&mut memory.closing));
        let buying = figures.target > survey.group.desired.into();
        let back = match nodes.iter().any(Candidate::is_closed) {
            true if !buying => surplus::needed_back(&nodes, self.coming(pool), survey.min as usize),
            _ => nodes.iter().map(Candidate::is_closed).collect(),
        };
        let closed = nodes.iter().zip(back).filter(|(node, _)| node.is_closed());
        let (back, closed): (Vec<_>, Vec<_>) = closed.partition(|(_, back)| *back);
        steps.open = back.iter().map(|(node, _)| node.name()).collect();
        steps.closed = closed.iter().map(|(node, _)| node.name()).collect();
        let unusable = closed_among(&survey.members, |member| !member.is_open()).into_iter();
        let (surplus, lapsed): (Vec<_>, Vec<_>) =
            unusable.partition(|it| it.cause == Cause::Surplus);
        steps.closed.extend(surplus);
        steps.open.extend(lapsed);
        if clock.is_stale() {
            return steps;
        }

        // What is on its way counts as open, or a node would be closed as soon as it had joined.
        let growing = buying || survey.coming() > 0 || !steps.open.is_empty();
        let closable = if growing { Vec::new() } else { self.closable(pool, figures, &nodes) };
        let size = pool.owned.max(figures.target.saturating_sub(survey.closed()));
        let open = size.saturating_sub(closed.len() as u64);
        let wait = settings.hold.saturating_mul(HOLDS).min(settings.hold.max(LONGEST_WAIT));
        let hold = memory.open.get_or_insert_with(|| Hold::at(open));
        let stay = hold.update(open.saturating_sub(closable.len() as u64), wait, clock);
        let closing = closable.iter().take(open.saturating_sub(stay) as usize);
        steps.close = closing.map(|node| node.name()).collect();
        memory.closing.clone_from(&steps.close);

        let (cluster, mut above) =
            (self.snapshot.cluster, u64::from(survey.group.desired).saturating_sub(figures.floor));
        for (node, _) in closed.iter().rev() {
            let (real, name) = (node.host.node, node.name());
            if real.pods.iter().any(is_movable) {
                steps.moves.extend(self.spare().moves(cluster, real, &name, &[]));
            } else if above > 0
                && node.sessions == 0
                && !real.busy
                && !survey.group.has_singled_out(node.member.instance)
            {
                above -= 1;
                steps.finish.push(name);
            }
        }
        steps
    }

    /// The pods without a node that this group is to take, within one boot time.
    fn coming(&self, pool: &Pool<'a>) -> Vec<Need<'a>> {
        let shares = pool.shares.iter().map(|share| {
            let shape: &'a PodShape = self.sets[share.set].shape;
            (shape, share.coming.up_to(Tier::Forecast))
        });
        let unfollowed = self.unfollowed.iter().filter(|(pod, _)| pool.takes(pod));
        Need::coming(shares.chain(pool.displaced.iter().chain(unfollowed).copied()))
    }

    fn closable<'n>(
        &self,
        pool: &Pool<'a>,
        figures: &Figures,
        nodes: &'n [Candidate<'a>],
    ) -> Vec<&'n Candidate<'a>> {
        let survey = pool.survey;
        let fleets = pool.shares.iter().map(|share| &**self.sets[share.set].shape);
        let pods = nodes.iter().flat_map(|node| &node.host.node.pods);
        let others = pods.filter(|pod: &&Pod| pod.fleet.is_none()).map(|pod| &*pod.shape);
        let counts_closed =
            |rule: &&Rule| matches!(rule.kind, RuleKind::Spread(it) if !it.honors_taints);
        let spreads = fleets.chain(others).flat_map(|pod| &pod.rules).filter(counts_closed);
        let mut keys: Vec<_> = spreads.map(|rule| rule.peers.topology_key.as_str()).collect();
        keys.sort_unstable();
        keys.dedup();

        let in_use = pool.hosts.occupied.len() as u64 + survey.holding;
        let kept_empty = figures.floor.saturating_sub(in_use) as usize;
        let open = nodes.iter().filter(|node| !node.is_closed());
        let (occupied, empty): (Vec<_>, Vec<_>) = open.partition(|node| node.member.occupied);
        let most =
            (occupied.len() + empty.len().min(kept_empty)).saturating_sub(survey.min as usize);
        surplus::closable(nodes, self.coming(pool), kept_empty, &keys, most)
    }
}

/// The closed nodes, by name, among the members that pass the test and are not being replaced.
fn closed_among(members: &[Member], test: impl Fn(&Member) -> bool) -> Vec<NodeRef> {
    let closed = members.iter().filter(|it| it.departure.is_none() && test(it)).filter_map(|it| {
        Some(NodeRef::new(it.instance, it.node.filter(|node| node.retiring.is_some())?))
    });
    let mut closed: Vec<_> = closed.collect();
    closed.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    closed
}
