//! What makes nodes retire besides surplus: cordons, new images good and bad, and the cloud's notices.

use std::time::Duration;

use fleetnode_core::cloud::{
    CloudProvider, GroupName, Instance, InstanceId, InstanceState, Notice,
};
use fleetnode_core::cluster::CORDON_TAINT;
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::Plan;
use futures::FutureExt;

use super::others::any_group;
use super::world::{DISCOVERED, NAMED, World, chance};

const WARNING_TIME: Duration = Duration::from_secs(120);

/// What is wrong with the instances that a group now launches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    NeverJoins,
    LooksOutdated,
}

impl World {
    /// What operators and the cloud do in one stormy step.
    pub(super) fn unsettle_nodes(&self) {
        if chance(4) {
            let flaw = [None, None, Some(Flaw::NeverJoins), Some(Flaw::LooksOutdated)];
            self.change_image(&any_group(), fastrand::choice(flaw).unwrap());
        }
        let (name, cloud) = (any_group(), &self.cluster.cloud);
        let group = self.group(name.as_str());
        let Some(chosen) = fastrand::choice(group.live().collect::<Vec<_>>()) else { return };
        if chance(8) {
            let cordon = chance(70).then_some("");
            tracing::info!("{} is cordoned: {}", chosen.id, cordon.is_some());
            self.cluster.fleet().nodes.set_taint(&chosen.provider_id, CORDON_TAINT, cordon);
        } else if chance(5) && chosen.notice.and_then(Notice::deadline).is_none() {
            let warning = Notice::SpotWarning(self.now() + WARNING_TIME);
            let notice = Some(if chance(60) { warning } else { Notice::Rebalance });
            tracing::info!("{} has the notice {notice:?}", chosen.id);
            cloud.edit(&name, |group| {
                group
                    .instances
                    .iter_mut()
                    .filter(|it| it.id == chosen.id)
                    .for_each(|it| it.notice = notice);
            });
        }
    }

    /// Gives the instances that are being launched their flaw, and takes back those whose time is up.
    pub(super) fn follow_rolls(&self) {
        for name in [NAMED, DISCOVERED].map(GroupName::from) {
            let (flaw, mut due) = (self.faults.lock().flaws.get(&name).copied(), Vec::new());
            let mut broken = Vec::new();
            self.cluster.cloud.edit(&name, |group| {
                for instance in group.instances.iter_mut().filter(|it| it.is_live()) {
                    match flaw.filter(|_| instance.state == InstanceState::Pending) {
                        Some(Flaw::NeverJoins) => broken.push(instance.id.clone()),
                        Some(Flaw::LooksOutdated) => {
                            instance.outdated = Some("a wrong answer".into())
                        }
                        None => {}
                    }
                    let deadline = instance.notice.and_then(Notice::deadline);
                    due.extend(
                        deadline.filter(|at| *at <= self.now()).map(|_| instance.id.clone()),
                    );
                }
            });
            self.cluster.state.lock().broken.extend(broken);
            due.iter().for_each(|id| self.take_back(&name, id));
        }
    }

    /// Whether every group's roll has ended, or this plan says why it has halted.
    pub(super) fn rolls_are_accounted_for(&self, plan: &Plan) -> bool {
        let flawed: Vec<_> = self.faults.lock().flaws.keys().cloned().collect();
        plan.groups.iter().filter(|it| flawed.contains(&it.name)).all(|it| {
            let has_node = |it: &Instance| self.cluster.fleet().nodes.id(&it.provider_id).is_some();
            let group = self.group(it.name.as_str());
            it.reasons.to_string().contains("has halted: ")
                || !group.live().any(|it| it.outdated.is_some() && has_node(it))
        })
    }

    /// Gives the groups a good image, and ends the instances that never joined.
    pub(super) fn mend_images(&self) {
        self.follow_rolls();
        let flawed = std::mem::take(&mut self.faults.lock().flaws);
        flawed.keys().for_each(|name| self.change_image(name, None));
        let broken = self.cluster.state.lock().broken.clone();
        for name in [NAMED, DISCOVERED].map(GroupName::from) {
            broken.iter().for_each(|id| self.take_back(&name, id));
        }
    }

    pub(super) fn uncordon_all(&self) {
        let nodes = &mut self.cluster.fleet().nodes;
        let names: Vec<_> = nodes.iter().map(|(_, node)| node.name.clone()).collect();
        names.iter().for_each(|name| nodes.set_taint(name, CORDON_TAINT, None));
    }

    fn change_image(&self, name: &GroupName, flaw: Option<Flaw>) {
        tracing::info!("{name} has a new image, with the flaw {flaw:?}");
        let flaws = &mut self.faults.lock().flaws;
        flaws.remove(name);
        flaws.extend(flaw.map(|flaw| (name.clone(), flaw)));
        self.cluster.cloud.edit(name, |group| {
            group.revision = Some(fastrand::u64(..).to_string().into());
            group.instances.iter_mut().for_each(|it| it.outdated = Some("an older image".into()));
        });
    }

    /// The cloud ends an instance, whatever runs on it, and launches another.
    fn take_back(&self, name: &GroupName, id: &InstanceId) {
        let permit = Gate::sole_writer().permit().unwrap();
        if self.cluster.cloud.terminate(&permit, name, id, false).now_or_never().unwrap().is_ok() {
            tracing::info!("the cloud takes {id} back");
            self.promises.lock().taken_back.insert(id.clone());
            self.cluster.follow_cloud();
        }
    }
}
