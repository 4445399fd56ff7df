//! Which of a group's nodes are being replaced: the interrupted, and in turn the cordoned and outdated.
//!
//! Such a node offers no room from the moment that it is chosen, so the later stages buy what its
//! pods will need before it is closed.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::members::{Member, State};
use super::taints::is_leaving;
use crate::cloud::{Group, InstanceId, Notice};
use crate::cluster::{CORDON_TAINT, Node, PodKind};
use crate::planner::clock::Clock;
use crate::planner::input::Settings;
use crate::pod::Taint;
use crate::retiring::{Cause, Causes};
use crate::time::Monotonic;

/// A new instance is given three boot times to become a ready node, and at least this long. That is
/// less than cluster-autoscaler gives it, which would take the evidence away.
const JOIN_TIME: Duration = Duration::from_secs(5 * 60);
/// A roll is tried again this long after the instance that halted it has gone.
const HALT_TIME: Duration = Duration::from_secs(3600);

/// Why a member is being replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Departure {
    pub(crate) cause: Cause,
    pub(crate) deadline: Option<Timestamp>,
}

/// Why a group's cordoned and outdated nodes are not being replaced.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Halt {
    /// Someone else is replacing them.
    RolledBy(String),
    CannotLaunch,
    NotJoined(InstanceId),
    /// A new instance, and how it differs from what the group launches.
    StillOutdated(InstanceId, Arc<str>),
    /// No group can get the nodes that this node's pods need.
    NoRoom(Arc<str>),
    /// The nodes that were bought for this node's pods are long overdue.
    Overdue(Arc<str>),
}

impl Halt {
    pub(crate) fn stops(&self, cause: Cause) -> bool {
        match self {
            Self::StillOutdated(..) => cause == Cause::Outdated,
            _ => cause != Cause::Interrupted,
        }
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RolledBy(who) => write!(f, "{who} is rolling the group"),
            Self::CannotLaunch => f.write_str("the group cannot launch instances now"),
            Self::NotJoined(id) => write!(
                f,
                "the new instance {id} has not joined as a ready node; check its image and user data"
            ),
            Self::StillOutdated(id, how) => {
                write!(f, "the new instance {id} looks outdated too ({how})")
            }
            Self::NoRoom(node) => write!(
                f,
                "the pods of node {node} have no room elsewhere, and no node can be bought for them; \
                 check the groups' max, and that a new node has the labels that those pods select"
            ),
            Self::Overdue(node) => write!(
                f,
                "the nodes that were bought for the pods of node {node} have not become ready; check \
                 the groups that are booting"
            ),
        }
    }
}

/// What is remembered while a group has nodes to replace. Which are closed is kept on the Nodes.
#[derive(Debug, Clone)]
pub(crate) struct Roll {
    revision: Option<Arc<str>>,
    /// The instances that the group had when the roll began.
    old: FxHashSet<InstanceId>,
    /// Those that were asked for by then, or replaced one, and were not yet listed. They may be of
    /// the last revision.
    unlisted: usize,
    chosen: FxHashSet<InstanceId>,
    /// The instances for which this process has seen a notice with a deadline.
    warned: FxHashSet<InstanceId>,
    /// Whether it has replaced an instance on a recommendation.
    rebalanced: bool,
    /// How many nodes go at once since more found no room, and the group's max at the time.
    narrowed: Option<(usize, u32)>,
    /// What a new instance has shown, and until when that counts.
    fault: Option<(Halt, Monotonic)>,
}

/// How a group's roll stands.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) halt: Option<Halt>,
    /// The nodes whose turn has not come, each with its cause.
    pub(crate) queued: Vec<(InstanceId, Cause)>,
}

/// What a roll depends on besides its group's members.
pub(crate) struct Conditions<'a> {
    pub(crate) group: &'a Group,
    pub(crate) settings: &'a Settings,
    pub(crate) boot_time: Duration,
    pub(crate) failing: bool,
}

/// Marks the members that are being replaced.
pub(crate) fn choose(
    memory: &mut Option<Roll>,
    members: &mut [Member],
    Conditions { group, settings, boot_time, failing }: Conditions,
    clock: &mut Clock,
) -> Progress {
    let causes = settings.retire.for_group(group);
    let possible = !causes.is_empty() && group.refused.is_none();
    let warned =
        |it: &Member| memory.as_ref().is_some_and(|roll| roll.warned.contains(&it.instance.id));
    let due = members.iter().enumerate().filter(|_| possible);
    let mut due: Vec<_> =
        due.filter_map(|(at, it)| Some((at, is_due(it, group, causes, warned(it))?))).collect();
    due.retain(|(_, it)| !group.terminate_suspended || it.deadline.is_some());
    let on_trial = |roll: &Roll| {
        roll.rebalanced && members.iter().any(|it| it.young && !roll.old.contains(&it.instance.id))
    };
    memory.take_if(|roll| (due.is_empty() && !on_trial(roll)) || roll.revision != group.revision);
    if due.is_empty() {
        return Progress::default();
    }
    let roll = memory.get_or_insert_with(|| Roll {
        revision: group.revision.clone(),
        old: members.iter().map(|member| member.instance.id.clone()).collect(),
        unlisted: group.missing() as usize + group.live().filter(|it| it.unconfirmed).count(),
        chosen: FxHashSet::default(),
        warned: FxHashSet::default(),
        rebalanced: false,
        narrowed: None,
        fault: None,
    });
    let warned = group.live().filter(|it| it.notice.and_then(Notice::deadline).is_some());
    roll.warned.extend(warned.map(|instance| instance.id.clone()));
    roll.watch_new_instances(members, causes, boot_time, clock);
    let halt = (group.rolled_by.clone().map(Halt::RolledBy))
        .or(roll.fault.clone().map(|(halt, _)| halt))
        .or(failing.then_some(Halt::CannotLaunch));

    let was_chosen = std::mem::take(&mut roll.chosen);
    due.sort_by_cached_key(|&(at, Departure { cause, .. })| {
        let (member, id) = (&members[at], &members[at].instance.id);
        let pods = member.node.iter().flat_map(|node| &node.pods);
        let count = |kind| pods.clone().filter(|pod| pod.kind == kind).count();
        let begun = (member.closed_for().is_none(), !was_chosen.contains(id));
        (begun, cause, count(PodKind::Blocker) > 0, count(PodKind::Session), id.clone())
    });
    roll.narrowed.take_if(|(_, max)| *max != group.max());
    let most = roll.narrowed.map_or(settings.max_retiring.of(roll.old.len()), |(most, _)| most);
    let mut queued = Vec::new();
    for (at, departure @ Departure { cause, deadline }) in due {
        let member = &mut members[at];
        let (id, closed) = (&member.instance.id, member.closed_for() == Some(cause));
        let goes = match cause {
            // A pool that is short warns of each new instance too, which would be bought without end.
            Cause::Interrupted => {
                roll.rebalanced |= deadline.is_none();
                closed || deadline.is_some() || roll.old.contains(id) || !member.young
            }
            _ => {
                let may_begin = was_chosen.contains(id) || !clock.is_stale();
                let halted = halt.as_ref().is_some_and(|halt| halt.stops(cause));
                let goes = closed || (may_begin && !halted && roll.chosen.len() < most);
                roll.chosen.extend(goes.then(|| id.clone()));
                goes
            }
        };
        if !goes {
            queued.push((id.clone(), cause));
        } else if member.state > State::Dead {
            (member.state, member.departure) = (State::Retiring, Some(departure));
        }
    }
    let waiting = members.iter().filter_map(|it| it.departure).map(|it| it.cause);
    let mut waiting = waiting.chain(queued.iter().map(|(_, cause)| *cause));
    Progress { halt: halt.filter(|halt| waiting.any(|cause| halt.stops(cause))), queued }
}

/// How long a new instance is given to become a ready node.
pub(crate) fn patience(boot_time: Duration) -> Duration {
    boot_time.saturating_mul(3).max(JOIN_TIME)
}

impl Roll {
    /// Chooses fewer nodes from the next plan on, if it can. Those that it gives up are room again.
    pub(crate) fn narrow(&mut self, group: &Group) -> bool {
        let fewer = Some(self.chosen.len() / 2).filter(|most| *most > 0);
        self.narrowed = fewer.map(|most| (most, group.max())).or(self.narrowed);
        fewer.is_some()
    }

    fn watch_new_instances(
        &mut self,
        members: &[Member],
        causes: Causes,
        boot_time: Duration,
        clock: &mut Clock,
    ) {
        let patience = patience(boot_time);
        for member in members.iter().filter(|member| member.instance.outdated.is_some()) {
            if self.unlisted > 0 && self.old.insert(member.instance.id.clone()) {
                self.unlisted -= 1;
            }
        }
        let mut faults = Vec::new();
        for member in members.iter().filter(|it| !self.old.contains(&it.instance.id)) {
            let (id, unready) =
                (&member.instance.id, member.state <= State::Dead || member.state == State::Coming);
            if unready && clock.witnessed(member.history.since.after(patience)) && !member.occupied
            {
                faults.push(Halt::NotJoined(id.clone()));
            } else if let Some(how) =
                member.instance.outdated.clone().filter(|_| causes.contains(Cause::Outdated))
            {
                faults.push(Halt::StillOutdated(id.clone(), how));
            } else if !unready {
                self.fault.take_if(|(halt, _)| *halt == Halt::NotJoined(id.clone()));
            }
        }
        let until = clock.now.monotonic.after(HALT_TIME);
        self.fault.take_if(|(_, until)| clock.reached(*until));
        if let Some(halt) = faults.into_iter().min_by_key(Halt::to_string) {
            self.fault = Some((halt, until));
        }
    }
}

/// Why the member is to be replaced, if it is.
fn is_due(member: &Member, group: &Group, causes: Causes, warned: bool) -> Option<Departure> {
    let (instance, was) = (member.instance, |cause| member.closed_for() == Some(cause));
    let kept = member.node.is_some_and(|node| node.scale_down_disabled);
    // A notice comes once, so after a restart only the Node knows of it. One that was seen and has
    // gone was called off.
    if causes.contains(Cause::Interrupted)
        && (instance.notice.is_some() || (was(Cause::Interrupted) && !warned))
    {
        let given = instance.notice.and_then(Notice::deadline);
        let given = given.and_then(|at| Timestamp::from_second(at.as_second()).ok());
        let deadline = given.or(member.node.and_then(|it| it.retiring?.deadline));
        if deadline.is_some() || !kept {
            return Some(Departure { cause: Cause::Interrupted, deadline });
        }
    }
    let node = member.node.filter(|it| !kept && member.state > State::Dead && !is_anothers(it))?;
    let cordoned = node.cordoned && (was(Cause::Cordoned) || group.rolled_by.is_none());
    let outdated = match &instance.outdated {
        _ if was(Cause::Outdated) => instance.outdated.is_some() || group.revision.is_none(),
        Some(_) => !was(Cause::Surplus) && !node.cordoned && member.state != State::Coming,
        None => false,
    };
    let due = [(Cause::Cordoned, cordoned), (Cause::Outdated, outdated)];
    let (cause, _) = due.into_iter().find(|(cause, due)| *due && causes.contains(*cause))?;
    Some(Departure { cause, deadline: None })
}

/// Whether cluster-autoscaler, a termination handler or an EKS update is taking it away.
fn is_anothers(node: &Node) -> bool {
    let theirs = |taint: &Taint| {
        (is_leaving(taint) && taint.key != CORDON_TAINT)
            || (taint.key == "eks.amazonaws.com/nodegroup" && taint.value == "unschedulable")
    };
    node.deleting || node.cordoned_by_controller || node.shape.taints.iter().any(theirs)
}
