//! What must hold in every schedule: at each write, at each step, once it is calm, and at the end.

use std::collections::BTreeSet;
use std::time::Duration;

use fleetnode_aws::api::Write;
use fleetnode_core::cloud::{Group, GroupName, InstanceId};
use fleetnode_core::min_size::FloorTags;
use fleetnode_core::retiring::RETIRING_TAINT;
use serde_json::Value;
use tokio::time::Instant;

use super::account::{STALENESS, min_in};
use super::aws::LATENESS;
use super::world::{DISCOVERED, FOREIGN, MAX, MIN, NAMED, WARM_UP, World};
use crate::executor::Mode;
use crate::sim::cluster::nodes::Node;

#[derive(Default)]
pub(super) struct Promises {
    pub(super) broken: Option<String>,
    pub(super) writes: u32,
    /// Every instance that was terminated by its ID.
    terminated: BTreeSet<InstanceId>,
    /// Every instance that the cloud ended of its own accord.
    pub(super) taken_back: BTreeSet<InstanceId>,
    /// Each `MinSize` that the operator gave the named group.
    edits: Vec<Edit>,
    /// When they last did.
    pub(super) edited_at: Option<Instant>,
    /// Each value that fleetnode sent for that `MinSize`, or replaced, and when.
    floors: Vec<(u32, Instant)>,
}

struct Edit {
    version: u64,
    min: u32,
    /// Whether fleetnode had a way to learn of it. `MinSize` does not say who wrote it, and there
    /// is no compare-and-set: an edit to a floor's own value, or one that is overwritten before
    /// any reply shows it, cannot be known.
    knowable: bool,
}

impl Promises {
    /// What may stand as the operator's min: the last knowable edit, or one after it.
    fn operator_mins(&self) -> Vec<u32> {
        let last = self.edits.iter().rposition(|edit| edit.knowable);
        let edits = self.edits[last.unwrap_or(0)..].iter().map(|edit| edit.min);
        edits.chain(last.is_none().then_some(MIN)).collect()
    }
}

impl World {
    pub(super) fn report(&self, promise: String) {
        tracing::info!("BROKEN: {promise}");
        let at = self.began.elapsed().as_secs();
        self.promises.lock().broken.get_or_insert(format!("at {at} s {promise}"));
    }

    pub(super) fn check_term(&self, in_term: bool) {
        self.promises.lock().writes += 1;
        if !in_term {
            self.report("a write started after its term".to_owned());
        }
    }

    pub(super) fn check_sent(&self, name: &GroupName, write: &Write, in_term: bool) {
        self.check_term(in_term);
        if name.as_str() == FOREIGN {
            self.report(format!("{write:?} was sent to another cluster's group"));
        }
        if let Some(min) = min_in(write).filter(|_| name.as_str() == NAMED) {
            let floors = [min, self.group(NAMED).cloud.min].map(|min| (min, Instant::now()));
            self.promises.lock().floors.extend(floors);
        }
    }

    pub(super) fn check_landed(&self, name: &GroupName, write: &Write) {
        if let Write::Terminate { instance, .. } = write
            && !self.promises.lock().terminated.insert(instance.clone())
        {
            self.report(format!("{instance} was decremented twice"));
        }
        let least = self.promises.lock().edits.iter().map(|edit| edit.min).fold(MIN, u32::min);
        let desired = self.group(name.as_str()).desired;
        if !(least..=MAX).contains(&desired) {
            self.report(format!("{name} left its bounds, at {desired}"));
        }
    }

    /// With `may_choose`, the cloud was left to choose among the instances that have no session.
    pub(super) fn check_ended(&self, gone: &[Node], may_choose: bool) {
        for node @ Node { instance, .. } in gone {
            let by_id = self.promises.lock().terminated.contains(instance);
            let how = if by_id { "by its ID" } else { "as a victim" };
            if node.sessions() > 0 {
                self.report(format!("the busy node {instance} was terminated {how}"));
            } else if !by_id && !may_choose && node.joined + WARM_UP <= self.cluster.now() {
                self.report(format!("the cloud chose {instance} {how}"));
            }
        }
    }

    /// Only the taint tells of marks, so none may outlast it.
    pub(super) fn check_marks(&self) {
        let nodes = &self.cluster.fleet().nodes;
        if nodes.marked.iter().any(|(id, marks)| !marks.is_empty() && nodes.retiring(*id).is_none())
        {
            self.report("a session of an open node is marked as retiring".to_owned());
        }
    }

    /// Takes note that the operator is about to set the named group's `MinSize`.
    pub(super) fn note_edit(&self, min: u32) {
        const IN_DOUBT: Duration = LATENESS.saturating_add(STALENESS);
        let (group, version) = (self.group(NAMED), self.account.lock().latest().number + 1);
        let marks = FloorTags::read(&group.tags);
        // A floor is recorded before it is sent, so a leader must reckon with any that is recorded.
        let records = self.cluster.records().clone().unwrap_or_default();
        let records: Value = serde_json::from_slice(&records).unwrap_or_default();
        let record = &records["groups"][NAMED];
        let mut promises = self.promises.lock();
        let is_a_floor = min == group.cloud.min
            || marks.is_some_and(|marks| [marks.old, marks.new].contains(&min))
            || ["old", "new"].iter().any(|floor| record["minSize"][0][floor] == min)
            || !record["unansweredMinSize"][min.to_string()].is_null()
            || promises.floors.iter().any(|(floor, at)| *floor == min && at.elapsed() < IN_DOUBT);
        // This edit also hides the last one, unless the tags have taken that up.
        let hidden = promises.edits.last().map(|last| last.min).filter(|_| min != group.cloud.min);
        for last in promises.edits.iter_mut().rev().take_while(|it| Some(it.min) == hidden) {
            last.knowable &= marks.is_some_and(|marks| marks.operator == last.min);
        }
        promises.edited_at = Some(Instant::now());
        promises.edits.push(Edit { version, min, knowable: !is_a_floor });
    }

    /// Takes note of a `MinSize` from a process that had been shown the group at this version.
    pub(super) fn note_min_written(&self, name: &GroupName, shown: u64) {
        for edit in &mut self.promises.lock().edits {
            edit.knowable &= name.as_str() != NAMED || edit.version <= shown;
        }
    }

    /// The same for a floor that it chose: one that equals an edit which it had not been shown.
    pub(super) fn note_floor_chosen(&self, name: &GroupName, write: &Write, shown: u64) {
        let Write::SetTags(tags) = write else { return };
        let floor = FloorTags::read(tags).filter(|_| name.as_str() == NAMED).map(|it| it.new);
        for edit in &mut self.promises.lock().edits {
            edit.knowable &= floor != Some(edit.min) || edit.version <= shown;
        }
    }

    /// What is not yet as it should be under steady demand.
    pub(super) fn unrest(&self, retiring: bool) -> Option<String> {
        if self.faults.lock().records_deleted {
            return Some("the records were not written again".to_owned());
        }
        let has_records = !self.faults.lock().rolled_back;
        let fleet = self.cluster.fleet();
        if fleet.pending() > 0 || fleet.sessions() > 0 {
            return Some(format!(
                "{} replicas wait, {} are busy",
                fleet.pending(),
                fleet.sessions()
            ));
        }
        [NAMED, DISCOVERED].into_iter().find_map(|name| {
            let (group, mut kept, mut closed) = (self.group(name), 0, 0);
            for instance in group.live() {
                let Some(node) = fleet.nodes.named(&instance.provider_id) else { continue };
                let (id, used) = (&instance.id, !node.replicas.is_empty());
                kept += u32::from(used || instance.protected);
                // Protection with no record passes for the operator's, and keeps a closed node.
                let stays_closed =
                    |key| key == RETIRING_TAINT && instance.protected && !has_records;
                closed += u32::from(!node.taints.is_empty());
                if !node.taints.iter().all(|taint| stays_closed(&*taint.key)) {
                    return Some(format!("{id} is tainted"));
                } else if retiring
                    && has_records
                    && (instance.outdated.is_some() || instance.notice.is_some())
                {
                    return Some(format!("{id} has not been replaced"));
                } else if used && !instance.protected {
                    return Some(format!("{id} may get a session, and has no protection"));
                } else if !used && instance.protected && has_records {
                    return Some(format!("{id} is empty, and is protected"));
                }
            }
            let (desired, live) = (group.desired, group.live().count() as u32);
            // The min is kept on top of the nodes that are being replaced.
            (desired != live || desired > kept.max(group.min().max(self.given_min()) + closed))
                .then(|| format!("{name} wants {desired} nodes, has {live} and uses {kept}"))
        })
    }

    fn given_min(&self) -> u32 {
        if self.mode == Mode::Alongside { 0 } else { MIN }
    }

    /// Checks that `min` is what the operator last asked of the group.
    pub(super) fn check_operator_min(&self, group: &Group, min: u32) {
        let named = group.name.as_str() == NAMED;
        let given = match self.mode {
            Mode::Alongside if named => self.promises.lock().operator_mins(),
            _ => vec![if named { 0 } else { MIN }],
        };
        if !given.contains(&min) {
            let name = &group.name;
            self.report(format!("{min} became {name}'s permanent minimum, in place of {given:?}"));
        }
    }

    pub(super) fn check_released(&self, group: &Group) {
        self.check_operator_min(group, group.cloud.min);
        if let Some(key) = group.tags.keys().find(|key| key.starts_with("fleetnode.dev/")) {
            self.report(format!("release left {key} on {}", group.name));
        }
        let has_records = !self.faults.lock().rolled_back;
        if let Some(instance) = group.live().find(|instance| instance.protected && has_records) {
            self.report(format!("after the release {} is protected", instance.id));
        }
    }
}
