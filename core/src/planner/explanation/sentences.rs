//! Each reason's sentence.

use std::fmt::{self, Display, Formatter};

use super::reason::{Fit, Reason};
use super::words::{Amount, Count};
use crate::planner::survey::members::State;
use crate::planner::survey::model::Origin;
use crate::time::format_duration;

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [pod, replica, node] =
            ["pod", "replica", "node"].map(|noun| move |count: &u64| Count(*count, noun));
        let adds = |f: &mut Formatter, more, nodes: &Option<u64>| match nodes {
            Some(nodes) => write!(f, " That is {more} more here, so {} in all.", node(nodes)),
            None => write!(f, " That is {more} more here."),
        };
        match self {
            Self::Decided { fleet, replicas, by, here, other_size, fit } => {
                write!(f, "{fleet} wants {}{}", replica(replicas), aside("decided by ", by))?;
                if here != replicas {
                    write!(f, ", and this group counts {here}")?;
                }
                match (other_size, fit) {
                    (1.., Some(Fit { resource, pod_takes, pods, .. })) => write!(
                        f,
                        ". A new one takes {}, and a node has room for {pods}. The group has {} of \
                         another size, and counts each as it is.",
                        Amount(resource, *pod_takes),
                        pod(other_size)
                    ),
                    _ => write!(f, ".{}", room_for(*here, fit.as_ref())),
                }
            }
            Self::Unschedulable { pods, fit } => {
                let sum = room_for(*pods, fit.as_ref());
                write!(f, "The scheduler finds no node for {} of no fleet.{sum}", pod(pods))
            }
            Self::Rollout { fleet, surge, old_pods, stalled } => {
                let old = Count(*old_pods, "old pod");
                write!(f, "{fleet} is in a rollout with a surge of {surge}, and has {old} here.")?;
                let note = " It is past its progress deadline, so only the surge counts.";
                f.write_str(if *stalled { note } else { "" })
            }
            Self::Known { fleet, replicas, source, more, nodes } => {
                write!(
                    f,
                    "{fleet} has known demand for {}{}.",
                    replica(replicas),
                    aside("", source)
                )?;
                adds(f, more, nodes)
            }
            Self::LargerPods { fleet, more, nodes } => {
                write!(f, "The new pods of {fleet} will not all fit where its old ones are.")?;
                adds(f, more, nodes)
            }
            Self::Successors { fleet, pods } => write!(
                f,
                "Room is kept for {} of {fleet} on nodes that are being replaced.",
                replica(pods)
            ),
            Self::Forecast { fleet, replicas, basis, more, nodes } => {
                write!(
                    f,
                    "{fleet} has a forecast of {}{}.",
                    replica(replicas),
                    aside("from ", basis)
                )?;
                adds(f, more, nodes)
            }
            Self::OtherFleets { fleets, replicas } => {
                let (fleets, replicas) = (Count(*fleets, "more fleet"), replica(replicas));
                write!(f, "The group also counts {replicas} of {fleets}.")
            }
            Self::Displaced { pods } => {
                write!(f, "Room is kept for {} that the next drains will evict.", pod(pods))
            }
            Self::OtherPods { pods } => write!(f, "The group also runs {} of no fleet.", pod(pods)),
            Self::Pinned { nodes, busy, sessions } => {
                let held = format!("{busy} for {}", Count(*sessions, "session"));
                let kept = format!(
                    "{} for pods that cannot be evicted, or for scale-down-disabled",
                    nodes - busy
                );
                let why = [(*busy > 0).then_some(held), (nodes > busy).then_some(kept)];
                let why: Vec<_> = why.into_iter().flatten().collect();
                write!(
                    f,
                    "Whatever the packing, {} must stay: {}.",
                    node(nodes),
                    why.join(", and ")
                )
            }
            Self::DiskUnknown => f.write_str(
                "The size of the group's disk is a guess, so requests for ephemeral-storage count \
                 only once a node has joined.",
            ),
            Self::Packed { nodes, sized_by, constrained, closed } => {
                let how = match constrained {
                    true => "Placed by their affinity, spread and volumes",
                    false => "Packed together",
                };
                write!(f, "{how}, all pods need {}", node(nodes))?;
                match closed {
                    0 => f.write_str(".")?,
                    _ => write!(f, ", on top of {closed} that can take no more.")?,
                }
                f.write_str(match sized_by {
                    Some(Origin::Real) => " A node's size comes from the group's running nodes.",
                    Some(Origin::Remembered) => " A node's size comes from the group's last node.",
                    Some(Origin::Template) => " A node's size comes from the group's template.",
                    None => "",
                })
            }
            Self::Placed { occupied, to, .. } => write!(
                f,
                "The pods to come do not fit on the {} in use, so it takes {} more: {to} in all.",
                node(occupied),
                to - occupied
            ),
            Self::Closed { instances, state, hold_pods } => {
                let (is, each) = if *instances == 1 { ("is", "It") } else { ("are", "Each") };
                let what = match state {
                    State::NeverJoined => "past the time to join the cluster",
                    State::Dead => "unready or not set up",
                    State::Tainted => "tainted, unlike the group's new nodes",
                    State::Retiring => "being replaced",
                    _ => "cordoned or being removed",
                };
                let effect = match hold_pods {
                    true => "takes no new pods, and counts in the floor until it is empty",
                    false => "is empty and does not count in the floor, so it can be removed",
                };
                write!(f, "{} {is} {what}. {each} {effect}.", Count(*instances, "instance"))
            }
            Self::Held { from, to, hold } => write!(
                f,
                "The floor is held at {to}, not {from}, until it has been too high for {}.",
                format_duration(*hold)
            ),
            Self::Stale { .. } => {
                f.write_str("A watch has lost the API server, so the floor does not fall.")
            }
            Self::CannotLaunch { cause, .. } => write!(f, "The group gets no new nodes: {cause}."),
            Self::AtMax { max, .. } => write!(f, "The group is at its max of {max}."),
            Self::AtClusterLimit { to, limit, .. } => {
                write!(f, "The floor is limited to {to} by {limit}.")
            }
            Self::AtMin { to, min, .. } => {
                write!(f, "The floor is raised to the group's min of {min}")?;
                match to.saturating_sub(*min) {
                    0 => f.write_str("."),
                    more => write!(f, ", on top of {more} being replaced: {to} in all."),
                }
            }
            Self::Growth { to, base, boot_time, .. } => write!(
                f,
                "The group is held at {} for now, since it had {base} within the last boot time \
                 of {} (--max-growth).",
                node(to),
                format_duration(*boot_time)
            ),
            Self::Retiring { nodes } => write!(
                f,
                "The group is retiring {} that it can do without. Each takes no new pods, and goes \
                 when its sessions have ended.",
                node(nodes)
            ),
            Self::Replacing { cause, closed, awaiting, queued } => {
                let stages = [
                    (closed, "closed, until empty"),
                    (awaiting, "waiting for room on ready nodes"),
                    (queued, "waiting for a turn"),
                ];
                let stages = stages.iter().filter(|(count, _)| **count > 0);
                let stages: Vec<_> =
                    stages.map(|(count, stage)| format!("{count} {stage}")).collect();
                let all = node(&(closed + awaiting + queued));
                write!(f, "The group has {all} to replace as {cause}: {}.", stages.join("; "))
            }
            Self::Halted(halt) => write!(f, "Replacing nodes has halted: {halt}."),
            Self::Reopened { nodes } => {
                write!(f, "The group stops retiring {}, to take pods again.", node(nodes))
            }
            Self::Retirable { nodes } => {
                write!(f, "--retire surplus would free {}, as the sessions there end.", node(nodes))
            }
            Self::NotSized { min, cause } => {
                write!(f, "The group is not sized, and its floor is its min of {min}: {cause}.")
            }
            Self::Unneeded => f.write_str("No pod or fleet needs a node here."),
        }
    }
}

/// Words in brackets, if there are any.
fn aside(lead_in: &str, words: &str) -> impl Display {
    fmt::from_fn(move |f| if words.is_empty() { Ok(()) } else { write!(f, " ({lead_in}{words})") })
}

/// The sum from so many pods to nodes.
fn room_for(count: u64, fit: Option<&Fit>) -> impl Display {
    fmt::from_fn(move |f| {
        let Some(Fit { resource, pod_takes, node_has, pods }) = fit else { return Ok(()) };
        let (takes, has) = (Amount(resource, *pod_takes), Amount(resource, *node_has));
        write!(f, " Each takes {takes}, and a node has room for {pods} ({has})")?;
        match count.min(*pods) {
            0 => f.write_str("."),
            _ => write!(f, ", so that makes {}.", Count(count.div_ceil(*pods), "node")),
        }
    })
}
