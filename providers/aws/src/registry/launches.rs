//! Decides from a group's scaling activities whether its missing instances have failed to launch.

use std::time::Duration;

use fleetnode_core::cloud::{Group, LaunchFailure};
use fleetnode_core::time::{before, elapsed};
use jiff::Timestamp;

use crate::api::Attempt;

/// How old a failure may be, in a group that was already short when it was first seen.
const RECENT: Duration = Duration::from_secs(600);

/// How long AWS is given to try a zone that it says has capacity, before the group counts as failing.
const OTHER_ZONE_TIME: Duration = Duration::from_secs(45);

/// AWS's words for a lack of capacity or quota, in lower case.
const LACKING: [&str; 10] = [
    "insufficientinstancecapacity",
    "unfulfillablecapacity",
    "do not have sufficient",
    "no spot capacity",
    "capacity-not-available",
    "reservationcapacityexceeded",
    "limitexceeded",
    "vcpu limit",
    "spot instance count exceeded",
    "maxspotinstancecountexceeded",
];

#[derive(Debug, Default)]
pub(super) struct Launches {
    /// When the group was last whole or its desired capacity last rose. Older failures are history.
    since: Option<Timestamp>,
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
    pub(super) fn restart(&mut self, at: Timestamp) {
        self.since = self.since.max(Some(at));
        self.failure.take_if(|failure| failure.at < at);
    }

    pub(super) fn observe(&mut self, attempts: &[Attempt], zones: &[String], now: Timestamp) {
        // With no record of the last resize, a launch that went well since is the best sign of one.
        let good = attempts.iter().filter(|attempt| attempt.failure.is_none());
        let good = good.map(|attempt| attempt.began).fold(before(now, RECENT), Timestamp::max);
        let since = self.since.unwrap_or(good);
        let failures = attempts.iter().filter_map(|it| Some((it.began, it.failure.as_ref()?)));
        let failures = failures.filter(|(began, _)| *began >= since);
        let began = failures.clone().map(|(began, _)| began);
        let fruitless_since = began.filter(|began| *began > good).min().unwrap_or(good);
        let patient = elapsed(fruitless_since, now) < OTHER_ZONE_TIME;
        let latest = failures.filter(|(_, message)| !(patient && offers(message, zones))).max();
        self.failure = latest.map(|(at, message)| {
            let words = message.to_lowercase();
            let out_of_capacity = LACKING.iter().any(|phrase| words.contains(phrase));
            LaunchFailure { at, out_of_capacity, message: message.clone() }
        });
        self.unreadable = None;
    }
}

/// Whether a failure's message ends by naming one of these zones as having capacity.
fn offers(message: &str, zones: &[String]) -> bool {
    let offered = message.split_once("choosing ").map_or("", |(_, offered)| offered);
    zones.len() > 1 && zones.iter().any(|zone| offered.contains(zone))
}
