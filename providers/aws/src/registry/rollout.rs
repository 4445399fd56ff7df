//! Which of a group's instances are outdated, and whether AWS is replacing them itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Group, InstanceId};
use fleetnode_core::retiring::Cause;
use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::Registry;
use crate::api::{Api, Asg};
use crate::outdated;
use crate::template::{Catalog, node_group_id};

const AT_ONCE: usize = 4;

/// Its parts are shown together, so that no roll starts before it is known who else is rolling.
#[derive(Debug, Clone, Default)]
pub(super) struct Rollout {
    revision: Option<Arc<str>>,
    outdated: BTreeMap<InstanceId, Arc<str>>,
    rolled_by: Option<&'static str>,
    /// When AWS was last asked who is rolling, and why it did not say.
    asked: Option<Instant>,
    unreadable: Option<String>,
}

impl Rollout {
    pub(super) fn complete(&self, group: &mut Group) {
        group.revision = self.revision.clone().or(group.revision.take());
        group.rolled_by = self.rolled_by.map(str::to_owned).or(group.rolled_by.take());
        group.warnings.extend(self.unreadable.clone());
        for instance in &mut group.instances {
            instance.outdated =
                self.outdated.get(&instance.id).cloned().or(instance.outdated.take());
        }
    }
}

/// A group as listed, what was last known of it, and the causes that are on for it.
struct Review {
    asg: Asg,
    rollout: Rollout,
    retires_outdated: bool,
    retires_cordoned: bool,
}

impl Review {
    /// Whether an instance differs that was not known to.
    fn has_suspects(&self, catalog: &Catalog) -> bool {
        let mut others =
            self.asg.launched.keys().filter(|id| !self.rollout.outdated.contains_key(*id));
        others.any(|id| outdated::difference(&self.asg, id, catalog).is_some())
    }

    /// An instance may be newer than what is known of `$Latest`, so it takes a reading made after
    /// it was `listed` to call it outdated.
    fn compare(&mut self, catalog: &Catalog, listed: Instant) {
        let (asg, known) = (&self.asg, &self.rollout.outdated);
        let settled = asg.choices.iter().all(|choice| catalog.is_settled(&choice.source, listed));
        let judge = |id: &InstanceId| match known.get(id) {
            // The listing has left it out, which is not believed yet.
            known if !asg.launched.contains_key(id) => known.cloned(),
            None if !settled => None,
            _ => outdated::difference(asg, id, catalog).map(Arc::from),
        };
        let ids = asg.group.instances.iter().map(|instance| &instance.id);
        let outdated: BTreeMap<_, _> =
            ids.filter_map(|id| Some((id.clone(), judge(id)?))).collect();
        if outdated.keys().any(|id| !known.contains_key(id)) {
            self.rollout.asked = None;
        }
        self.rollout.outdated = outdated;
        self.rollout.revision = outdated::revision(asg, catalog);
    }

    /// Each call is for one group, so it is made only where the answer would change a plan.
    async fn ask_who_rolls(&mut self, api: &dyn Api, gap: Duration) {
        if self.rollout.asked.is_some_and(|at| at.elapsed() < gap) {
            return;
        }
        let (group, rollout) = (&self.asg.group, &mut self.rollout);
        let would_roll = self.retires_outdated && !rollout.outdated.is_empty();
        let managed = node_group_id(&group.tags).filter(|_| would_roll || self.retires_cordoned);
        rollout.asked = (would_roll || managed.is_some()).then(Instant::now);
        let by_eks = match managed {
            Some(id) => api.node_group(&id).await.map(|managed| managed.updating),
            None => Ok(false),
        };
        let by_refresh = if would_roll { api.is_refreshing(&group.name).await } else { Ok(false) };
        rollout.unreadable = None;
        match (by_eks, by_refresh) {
            (Ok(true), _) => rollout.rolled_by = Some("an EKS update"),
            (_, Ok(true)) => rollout.rolled_by = Some("an instance refresh"),
            (Ok(false), Ok(false)) => rollout.rolled_by = None,
            (Err(error), _) | (_, Err(error)) => {
                // A passing failure is no sign that a roll has ended.
                rollout.rolled_by.take_if(|_| !error.is_transient());
                rollout.unreadable = Some(format!("a roll by AWS itself would go unseen: {error}"));
            }
        }
    }
}

impl Registry {
    /// Compares each instance with its group, after the templates have been read.
    pub(super) async fn read_rollouts(&self) {
        let (api, mut catalog) = (&*self.0.api, self.0.catalog.lock().await);
        let (mut reviews, gap) = self.reviews();
        let listed = Instant::now();
        let ids = reviews.iter().flat_map(|it| outdated::unlisted_images(&it.asg, &catalog));
        let ids = ids.collect();
        catalog.fill_instance_images(api, ids).await;

        let suspects = reviews.iter().filter(|review| review.has_suspects(&catalog));
        let suspects: Vec<_> = suspects.map(|review| review.asg.clone()).collect();
        if !suspects.is_empty() {
            let choices = || suspects.iter().flat_map(|asg| &asg.choices);
            catalog
                .expire_aliases(Duration::ZERO, |source| choices().any(|it| it.source == *source));
            // What stays unread passes for current, and the next refresh tries again.
            let _ = catalog.fill(api, &suspects).await;
            self.update(|state| state.take_hardware(&catalog));
        }
        reviews.iter_mut().for_each(|review| review.compare(&catalog, listed));

        let asks: Vec<_> = reviews.iter_mut().map(|it| it.ask_who_rolls(api, gap)).collect();
        stream::iter(asks).buffer_unordered(AT_ONCE).count().await;
        self.update(|state| {
            for Review { asg, rollout, .. } in reviews {
                state.edit(&asg.group.name, |entry| entry.rollout = rollout);
            }
        });
    }

    /// The groups to review, and the least time between two questions about one of them.
    fn reviews(&self) -> (Vec<Review>, Duration) {
        let state = self.0.state.lock();
        let entries = state.groups.values().filter(|entry| !entry.asg.choices.is_empty());
        let reviews = entries.map(|entry| Review {
            asg: entry.asg.clone(),
            rollout: entry.rollout.clone(),
            retires_outdated: state.retire.for_group(&entry.view).contains(Cause::Outdated),
            retires_cordoned: state.retire.for_group(&entry.view).contains(Cause::Cordoned),
        });
        (reviews.collect(), state.pace.interval.unwrap_or_default() / 2)
    }
}
