//! The arithmetic behind a floor, in words.

use std::cmp::Reverse;
use std::fmt::{Display, from_fn};

use super::Snapshot;
use super::floor::Figures;
use super::members::State;
use super::model::Origin;
use super::pool::{Pool, Share};
use super::survey::Survey;
use super::wants::{Tier, Want};
use super::words::{Amount, Count, Name, Takes, line_of};
use crate::time::format_duration;

/// The most fleets whose sums are spelled out for one group.
const FLEETS: usize = 10;

/// Why the floor is what it is: the fleets' sums, the two figures, and what changed the result.
pub(super) fn reasons(
    pool: &Pool,
    wants: &[Want],
    figures: &Figures,
    snapshot: &Snapshot,
) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(why) = &pool.survey.group.refused {
        return vec![line_of!("not sized, so its floor is its min of {}: {why}", figures.floor)];
    }
    fleets(pool, wants, &mut lines);
    two_figures(pool, figures, &mut lines);
    closed(pool.survey, &mut lines);
    adjustments(pool, figures, snapshot, &mut lines);
    lines
}

fn fleets(pool: &Pool, wants: &[Want], lines: &mut Vec<String>) {
    let size = |share: &Share| share.running + share.outgoing + share.coming.up_to(Tier::Forecast);
    let mut shares: Vec<_> = pool.shares.iter().filter(|share| size(share) > 0).collect();
    // What is still to come is what moves the floor.
    let order = |share: &&Share| {
        let coming = share.coming.up_to(Tier::Forecast);
        (Reverse((coming, size(share))), wants[share.want].identity())
    };
    if shares.len() > FLEETS {
        shares.select_nth_unstable_by_key(FLEETS, order);
    }
    let told = shares.len().min(FLEETS);
    let (told, rest) = shares.split_at_mut(told);
    told.sort_unstable_by_key(order);
    for share in told {
        fleet(pool, &wants[share.want], share, lines);
    }
    if !rest.is_empty() {
        let replicas = Count(rest.iter().map(|share| size(share)).sum(), "replica");
        lines.push(line_of!("{} with {replicas}", Count(rest.len() as u64, "more fleet")));
    }
}

fn fleet(pool: &Pool, want: &Want, share: &Share, lines: &mut Vec<String>) {
    let name = Name(want);
    let here = |tier| share.running + share.coming.up_to(tier);
    let per_node = pool.per_node(want.shape);
    let so = |tier| {
        from_fn(move |f| match per_node {
            0 => Ok(()),
            _ => write!(f, ", so {}", Count(here(tier).div_ceil(per_node), "node")),
        })
    };
    let size = from_fn(|f| {
        let Some(limit) = pool.fresh.as_ref().and_then(|(_, room)| room.tightest(want.shape))
        else {
            return Ok(());
        };
        let fit = if per_node == 1 { "fits" } else { "fit" };
        let node = Amount(limit.name, limit.free);
        write!(f, " of {}: {per_node} {fit} a node of {node}", Takes(limit))
    });
    let (decided, sum) = (here(Tier::Decided), so(Tier::Decided));
    let Some(demand) = want.demand else {
        return lines.push(line_of!("{}{size}{sum}", Count(decided, "unschedulable pod")));
    };
    let replicas = Count(demand.replicas.into(), "replica");
    let by = aside("decided by", &demand.decided_by);
    lines.push(if decided == replicas.0 {
        line_of!("{name} wants {replicas}{by}{size}{sum}")
    } else {
        line_of!("{name} wants {replicas}{by}; this group counts {decided}{size}{sum}")
    });
    if share.outgoing > 0 {
        let (old, surge) = (Count(share.outgoing, "old pod"), demand.surge);
        lines.push(line_of!("{name} is in a rollout with a surge of {surge}: {old} still here"));
    }
    if let more @ 1.. = share.coming[Tier::Known] {
        let sum = so(Tier::Known);
        lines.push(match want.known.filter(|known| known.replicas > demand.replicas) {
            Some(known) => line_of!(
                "{name} has known demand for {} ({}): {more} more here{sum}",
                Count(known.replicas.into(), "replica"),
                known.reason
            ),
            None => line_of!(
                "{name} has known demand for new pods that will not fit where the old ones are: \
                 {more} more here{sum}"
            ),
        });
    }
    if let more @ 1.. = share.coming[Tier::Forecast] {
        let (replicas, sum) = (Count(want.forecast(), "replica"), so(Tier::Forecast));
        let basis = aside("from", demand.forecast_basis);
        lines.push(line_of!("{name} has a forecast of {replicas}{basis}: {more} more here{sum}"));
    }
}

/// Words in brackets, if there are any.
fn aside(lead_in: &str, words: &str) -> impl Display {
    from_fn(move |f| if words.is_empty() { Ok(()) } else { write!(f, " ({lead_in} {words})") })
}

fn two_figures(pool: &Pool, figures: &Figures, lines: &mut Vec<String>) {
    if let evicted @ 1.. = pool.displaced.iter().map(|(_, count)| count).sum() {
        lines.push(line_of!("room is kept for {} that a drain would evict", Count(evicted, "pod")));
    }
    if figures.packed > 0 {
        let sized = match pool.survey.model.as_ref().map(|model| model.origin) {
            Some(Origin::Real) => ", sized like the group's own",
            Some(Origin::Remembered) => ", sized like the group's last real node",
            Some(Origin::Template) => ", sized by the group's template",
            None => "",
        };
        let nodes = Count(figures.packed, "node");
        lines.push(line_of!("packed: all pods and demand need {nodes}{sized}"));
    }
    let occupied = pool.hosts.len() as u64;
    if let Some(placed) = figures.placed.filter(|_| occupied > 0) {
        lines.push(line_of!(
            "placed: the replicas to come do not fit the free room of {}; {} more makes {placed}",
            Count(occupied, "occupied node"),
            placed - occupied
        ));
    }
}

fn closed(survey: &Survey, lines: &mut Vec<String>) {
    if survey.closed() == 0 {
        return;
    }
    for (state, what) in [
        (State::Leaving, "cordoned or being deleted"),
        (State::Dead, "long unready"),
        (State::NeverJoined, "never registered"),
    ] {
        for (occupied, effect) in [
            (true, "holding pods: counted in the floor, with no room"),
            (false, "empty: above the floor, with no room"),
        ] {
            if let count @ 1.. = survey.count(|it| it.state == state && it.occupied == occupied) {
                lines.push(line_of!("{} {what} and {effect}", Count(count, "instance")));
            }
        }
    }
}

fn adjustments(pool: &Pool, figures: &Figures, snapshot: &Snapshot, lines: &mut Vec<String>) {
    let Figures { needed, held, floor, .. } = *figures;
    let survey = pool.survey;
    let needed = needed + survey.holding;
    if snapshot.cluster.stale {
        lines.push(line_of!("the cluster's state is stale, so the floor stays at {floor} or more"));
    } else if held > needed && floor > needed.max(survey.min) {
        let hold = format_duration(snapshot.settings.hold);
        lines
            .push(line_of!("held at {floor}, not {needed}, until it has been too high for {hold}"));
    }
    if let Some(obstacle) = obstacle(survey) {
        lines.push(line_of!("no new nodes: {obstacle}"));
    } else if floor + survey.above >= survey.max && held > 0 {
        lines.push(line_of!("at its max of {}", survey.max));
    } else if floor < held {
        lines.push(line_of!("limited to {floor} by --max-nodes-total"));
    }
    if held < survey.min {
        lines.push(line_of!("raised to its min of {}", survey.min));
    } else if lines.is_empty() {
        lines.push("no pod or fleet needs a node here".to_owned());
    }
}

/// What keeps the group from launching instances.
pub(super) fn obstacle(survey: &Survey) -> Option<String> {
    if survey.group.launch_suspended {
        return Some("its Launch process is suspended".to_owned());
    }
    let wait = survey.backoff.as_ref()?;
    Some(line_of!("a launch failed ({}); it is tried again at {:.0}", wait.message, wait.until))
}
