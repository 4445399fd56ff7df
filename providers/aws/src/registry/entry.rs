//! One registered group: its latest listing, the writes since, and the view that callers get.

use std::sync::Arc;

use fleetnode_core::cloud::{Bounds, ChosenBy, Group, InstanceId};
use tokio::time::Instant;

use super::confirm::Losses;
use super::launches::Launches;
use super::recent_writes::{Change, RecentWrites};
use super::rollout::Rollout;
use super::state::{Moment, Tick};
use crate::api::{Asg, Write};
use crate::notice::Notices;
use crate::price::{self, PriceList};
use crate::template::{Hardware, Template};

pub(super) struct Entry {
    /// The latest listing, with the writes since and without the losses that are unconfirmed.
    pub(super) asg: Asg,
    /// When that listing began.
    pub(super) read: Moment,
    /// Its desired capacity, if our own lowering hides that. It is probably stale, but someone
    /// may have raised the group back.
    pub(super) hidden_size: Option<u32>,
    /// When a write was last answered.
    pub(super) written: Option<Tick>,
    pub(super) writes: RecentWrites,
    pub(super) losses: Losses,
    pub(super) hardware: Hardware,
    /// `None` once what it follows from has changed. Requirements can match hundreds of types.
    pub(super) template: Option<Template>,
    pub(super) launches: Launches,
    pub(super) rollout: Rollout,
    pub(super) view: Arc<Group>,
}

impl Entry {
    pub(super) fn new(asg: Asg, read: Moment) -> Self {
        let view = Arc::new(asg.group.clone());
        let (writes, losses, hardware, launches) = Default::default();
        let mut entry = Self {
            asg,
            read,
            hidden_size: None,
            written: None,
            writes,
            losses,
            hardware,
            template: None,
            launches,
            rollout: Rollout::default(),
            view,
        };
        entry.note_if_full(read.at);
        entry
    }

    /// Takes a listing that began after the one it has.
    pub(super) fn list(&mut self, mut asg: Asg, began: Moment) {
        let size =
            Some(asg.group.desired).filter(|_| !self.writes.prove_stale(&asg.group, began.tick));
        self.writes.replay(&self.asg.group, &mut asg.group, began.tick);
        self.losses.weigh(&self.asg.group, &mut asg.group, began.at);
        self.hidden_size = size.filter(|size| *size > asg.group.desired);
        if asg.group.desired > self.asg.group.desired {
            // Someone else raised it, at some time after the listing before this one.
            self.launches.restart(self.read.at);
        }
        (self.asg, self.read) = (asg, began);
        self.note_if_full(began.at);
    }

    /// Takes a write that has just been answered. It was sent at `sent`, to the group `before`.
    pub(super) fn wrote(&mut self, write: &Write, before: &Group, sent: Instant, now: Tick) {
        self.written = Some(now);
        let group = &mut self.asg.group;
        // A terminate counts down from wherever others have left the size. The rest set it.
        let relative = matches!(write, Write::Terminate { .. });
        let changes = Change::of(write, if relative { group } else { before });
        for change in &changes {
            match change {
                Change::Desired { from, to } if !relative => {
                    self.losses.desired_was_written();
                    if to > from {
                        self.launches.restart(sent);
                    }
                }
                Change::Min { .. } => self.losses.min_was_written(),
                _ => {}
            }
        }
        // Which came last is not known if someone else's raise was listed while the write ran.
        let raised_to = (!relative && group.desired > before.desired).then_some(group.desired);
        self.writes.add(changes, now, group);
        group.desired = group.desired.max(raised_to.unwrap_or(0));
        self.note_if_full(sent);
    }

    /// Takes the word of the group's activities on instances that its listing lacks.
    pub(super) fn terminated(&mut self, ids: Vec<InstanceId>, now: Tick) {
        let group = &mut self.asg.group;
        let lacking =
            ids.into_iter().filter(|id| group.instance(id).is_some_and(|it| it.unconfirmed));
        let changes = lacking.map(Change::Terminated).collect();
        self.writes.add(changes, now, group);
    }

    fn note_if_full(&mut self, at: Instant) {
        if self.asg.group.missing() == 0 {
            self.launches.restart(at);
            self.launches.unreadable = None;
        }
    }

    /// Makes the view anew, and returns the old one if it differs.
    pub(super) fn render(
        &mut self,
        chosen_by: ChosenBy,
        given: Option<Bounds>,
        region: &str,
        notices: &Notices,
        prices: &PriceList,
    ) -> Option<Arc<Group>> {
        let listed = &self.asg.group;
        self.template.take_if(|_| listed.tags != self.view.tags || listed.zones != self.view.zones);
        let template =
            self.template.get_or_insert_with(|| Template::of(listed, &self.hardware, region));
        let mut group = template.complete(listed.clone());
        (group.chosen_by, group.given, group.unconfirmed) = (chosen_by, given, self.losses.any());
        if Launches::are_awaited(&group) {
            group.launch_failure.clone_from(&self.launches.failure);
        }
        group.warnings.extend(self.launches.unreadable.clone());
        group.warnings.extend(loose_bounds(&group));
        self.rollout.complete(&mut group);
        for instance in &mut group.instances {
            instance.notice = notices.most_pressing(&instance.id).or(instance.notice);
        }
        let tagged = price::tagged(&group).unwrap_or_else(|fault| {
            group.warnings.push(fault);
            None
        });
        group.price = tagged.or_else(|| prices.of(&self.asg, &self.hardware)).or(group.price);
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
