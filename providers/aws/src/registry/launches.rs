//! Decides from a group's scaling activities whether its missing instances have failed to launch.

use std::time::Duration;

use fleetnode_core::cloud::{Group, LaunchFailure};
use fleetnode_core::time::{before, elapsed};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::api::Attempt;

/// How old a failure may be, in a group that was already short when it was first seen.
const RECENT: Duration = Duration::from_secs(600);

/// How long AWS is given to launch in another zone, before the group counts as failing.
const OTHER_ZONE_TIME: Duration = Duration::from_secs(45);

/// AWS's words, in lower case, for a zone that lacks capacity or whose subnet lacks addresses.
const ZONE_IS_FULL: [&str; 8] = [
    "insufficientinstancecapacity",
    "unfulfillablecapacity",
    "do not have sufficient",
    "no spot capacity",
    "capacity-not-available",
    "reservationcapacityexceeded",
    "insufficientfreeaddressesinsubnet",
    "not enough free addresses",
];
/// Its words for an instance type that a zone does not offer.
const ZONE_LACKS_TYPE: &str = "not supported in your requested availability zone";
/// Its words for a quota, which holds in every zone.
const OVER_QUOTA: [&str; 4] =
    ["limitexceeded", "vcpu limit", "spot instance count exceeded", "maxspotinstancecountexceeded"];

#[derive(Debug, Default)]
pub(super) struct Launches {
    /// When the group was last full or its desired capacity last rose. Older failures are history.
    since: Option<Instant>,
    pub(super) failure: Option<LaunchFailure>,
    /// Why the activities cannot be read.
    pub(super) unreadable: Option<String>,
}

impl Launches {
    /// Whether the group lacks instances that AWS should be starting.
    pub(super) fn are_awaited(group: &Group) -> bool {
        group.missing() > 0 && !group.launch_suspended && group.refused.is_none()
    }

    /// Makes history of every failure before this time.
    pub(super) fn restart(&mut self, at: Instant) {
        self.since = self.since.max(Some(at));
        self.failure = None;
    }

    /// `now` is by AWS's clock, as the attempts' times are.
    pub(super) fn observe(&mut self, attempts: &[Attempt], zones: &[String], now: Timestamp) {
        // With no record of the last resize, a launch that went well since is the best sign of one.
        let good = attempts.iter().filter(|attempt| attempt.failure.is_none());
        let good = good.map(|attempt| attempt.began).fold(before(now, RECENT), Timestamp::max);
        let since = self.since.map_or(good, |since| before(now, since.elapsed()));
        let failures = attempts.iter().filter(|it| it.failure.is_some() && it.began >= since);

        let fruitless = failures.clone().filter(|attempt| attempt.began > good);
        let fruitless_since = fruitless.clone().map(|it| it.began).min().unwrap_or(good);
        let untried = zones.iter().filter(|zone| !fruitless.clone().any(|it| failed_in(it, zone)));
        let untried: Vec<_> = untried.collect();
        let patient = zones.len() > 1 && elapsed(fruitless_since, now) < OTHER_ZONE_TIME;

        let failures = failures.filter_map(|it| Some((it.began, it.failure.as_ref()?)));
        let latest = failures.filter(|(_, text)| !(patient && may_work_in(text, &untried))).max();
        self.failure = latest.map(|(at, message)| {
            let out_of_capacity = says(message, &ZONE_IS_FULL) || says(message, &OVER_QUOTA);
            LaunchFailure { at, out_of_capacity, message: message.clone() }
        });
        self.unreadable = None;
    }
}

fn says(message: &str, phrases: &[&str]) -> bool {
    let message = message.to_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

fn failed_in(attempt: &Attempt, zone: &str) -> bool {
    attempt.details.contains(&format!("\"{zone}\""))
}

/// Whether a launch that failed with this message may succeed in one of these zones.
fn may_work_in(message: &str, zones: &[&String]) -> bool {
    // Some messages end by naming the zones that have capacity.
    match message.split_once("choosing ") {
        Some((_, offered)) => zones.iter().any(|zone| offered.contains(zone.as_str())),
        None => {
            !zones.is_empty() && (says(message, &ZONE_IS_FULL) || says(message, &[ZONE_LACKS_TYPE]))
        }
    }
}
