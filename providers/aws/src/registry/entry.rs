//! One registered group: its latest listing, the writes since, and the view that callers get.

use std::sync::Arc;

use fleetnode_core::cloud::{Bounds, Group};
use jiff::Timestamp;

use super::launches::Launches;
use super::state::{Moment, Tick};
use super::unconfirmed::{Change, Unconfirmed};
use crate::api::Asg;
use crate::template::{self, Hardware};

pub(super) struct Entry {
    /// The latest listing, with the writes since.
    pub(super) asg: Asg,
    /// When that listing began.
    pub(super) read: Moment,
    pub(super) unconfirmed: Unconfirmed,
    pub(super) hardware: Hardware,
    pub(super) launches: Launches,
    pub(super) view: Arc<Group>,
}

impl Entry {
    pub(super) fn new(asg: Asg, read: Moment) -> Self {
        let view = Arc::new(asg.group.clone());
        let (unconfirmed, hardware, launches) = Default::default();
        let mut entry = Self { asg, read, unconfirmed, hardware, launches, view };
        entry.note_if_whole(read.at);
        entry
    }

    /// Takes a listing that began after the one it has.
    pub(super) fn list(&mut self, mut asg: Asg, began: Moment) {
        self.unconfirmed.replay(&mut asg.group, began.tick);
        if asg.group.desired > self.asg.group.desired {
            // Someone else raised it, at some time after the listing before this one.
            self.launches.restart(self.read.at);
        }
        (self.asg, self.read) = (asg, began);
        self.note_if_whole(began.at);
    }

    /// Takes a write that was sent at `sent` and has just been answered.
    pub(super) fn wrote(&mut self, changes: Vec<Change>, sent: Timestamp, now: Tick) {
        if changes.iter().any(|change| matches!(change, Change::Desired { from, to } if to > from))
        {
            self.launches.restart(sent);
        }
        self.unconfirmed.add(changes, now, &mut self.asg.group);
        self.note_if_whole(sent);
    }

    fn note_if_whole(&mut self, at: Timestamp) {
        if self.asg.group.missing() == 0 {
            self.launches.restart(at);
            (self.launches.failure, self.launches.unreadable) = (None, None);
        }
    }

    /// Makes the view anew, and returns the old one if it differs.
    pub(super) fn render(&mut self, given: Option<Bounds>, region: &str) -> Option<Arc<Group>> {
        let mut group = template::complete(&self.asg, &self.hardware, region);
        group.given = given;
        if Launches::are_awaited(&group) {
            group.launch_failure.clone_from(&self.launches.failure);
        }
        group.warnings.extend(self.launches.unreadable.clone());
        group.warnings.extend(loose_bounds(&group));
        if group.template == self.view.template {
            group.template.clone_from(&self.view.template);
        }
        (group != *self.view).then(|| std::mem::replace(&mut self.view, Arc::new(group)))
    }
}

fn loose_bounds(group: &Group) -> Option<String> {
    let (given, own_min, own_max) = (group.given?, group.operator_min(), group.cloud.max);
    (given.min < own_min || given.max > own_max).then(|| {
        format!(
            "--nodes {}:{} lies outside its own bounds {own_min}:{own_max}, so {}:{} holds; \
             change the flag or the group",
            given.min,
            given.max,
            group.min(),
            group.max()
        )
    })
}
