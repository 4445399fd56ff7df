//! How long a group is left in peace after a failed launch.

use std::time::Duration;

use jiff::Timestamp;

use crate::cloud::Group;
use crate::planner::clock::Clock;
use crate::time::{Monotonic, after};

const FIRST_WAIT: Duration = Duration::from_secs(5 * 60);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);
/// After this long without a failure, the next one counts as the first.
const FORGET_AFTER: Duration = Duration::from_secs(3 * 3600);

/// A group's run of failed launches.
#[derive(Debug, Clone, Default)]
pub(crate) struct Backoff {
    /// The newest failure that has been taken into account.
    handled: Option<Timestamp>,
    wait: Option<Wait>,
}

/// The pause after a failure.
#[derive(Debug, Clone)]
pub(crate) struct Wait {
    until: Monotonic,
    /// The same on the wall clock, to be shown.
    pub(crate) retry_at: Timestamp,
    pub(crate) message: String,
    length: Duration,
    /// The group's instances at the failure; more than that shows that launches work again.
    live: usize,
}

impl Backoff {
    /// Takes in the group's latest failure, and answers the pause that is in force.
    pub(crate) fn update(&mut self, group: &Group, clock: &mut Clock) -> Option<&Wait> {
        let now = clock.now.monotonic;
        // The cloud tries other zones by itself, and a group grows while any of them delivers.
        let delivers = |wait: &mut Wait| group.live().count() > wait.live;
        self.wait
            .take_if(|wait| wait.until > now && group.launch_failure.is_none() && delivers(wait));
        let waiting = self.wait.as_ref().is_some_and(|wait| wait.until > now);
        let failure = group.launch_failure.as_ref().filter(|new| Some(new.at) > self.handled);
        if let Some(failure) = failure {
            self.handled = Some(failure.at);
        }
        // The cloud retries by itself, so one purchase fails many times over; that is one failure.
        if !waiting {
            self.wait.take_if(|wait| {
                let recovered = group.missing() == 0 && delivers(wait);
                recovered || now.since(wait.until) >= FORGET_AFTER
            });
            if let Some(failure) = failure {
                let last = self.wait.as_ref();
                let length = last.map_or(FIRST_WAIT, |last| (last.length * 2).min(LONGEST_WAIT));
                self.wait = Some(Wait {
                    until: now.after(length),
                    retry_at: after(clock.now.wall, length),
                    message: failure.message.clone(),
                    length,
                    live: group.live().count(),
                });
            }
        }
        self.wait.as_ref().filter(|wait| !clock.reached(wait.until))
    }
}
