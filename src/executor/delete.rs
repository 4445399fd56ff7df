//! Serves cluster-autoscaler's deletes. It sends one for each node, all at once, and gives each
//! 5 s, so those that wait for a group are served together, from one read.

use fleetnode_core::cloud::{Group, GroupName, Instance, InstanceId, InstanceState};
use fleetnode_core::gate::Permit;
use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::writer::GroupWriter;
use super::{Executor, Latest, PlanView, Refusal, lowest_size};

/// A delete that waits for its answer.
pub(super) struct Deletion {
    instances: Vec<InstanceId>,
    placeholders: bool,
    deadline: Timestamp,
    reply: oneshot::Sender<Result<(), Refusal>>,
}

impl Deletion {
    fn answer(self, result: Result<(), Refusal>) {
        // The caller may have hung up.
        let _ = self.reply.send(result);
    }
}

impl Executor {
    pub(super) async fn delete(
        &self,
        name: &GroupName,
        (mut instances, placeholders): (Vec<InstanceId>, bool),
        permit: Permit,
        deadline: Timestamp,
        latest: Latest<'_>,
    ) -> Result<(), Refusal> {
        instances.sort();
        instances.dedup();
        let (reply, mut answer) = oneshot::channel();
        let deletion = Deletion { instances, placeholders, deadline, reply };
        self.deletions.lock().entry(name.clone()).or_default().push(deletion);
        let answer = tokio::select! {
            biased;
            answer = &mut answer => answer,
            mut writer = self.writer(name, permit, Some(deadline)) => {
                writer.serve_deletions(latest).await;
                answer.await
            }
        };
        answer.unwrap_or_else(|_| {
            Err(Refusal::Unavailable(format!("the delete in {name} was cut short; ask again")))
        })
    }
}

impl GroupWriter<'_> {
    async fn serve_deletions(&mut self, latest: Latest<'_>) {
        let read = async {
            self.admit(latest)?;
            let (before, group) = (self.cached()?, self.read_unless_recent().await?);
            Ok::<_, Refusal>((before, group, self.admit(latest)?))
        };
        let read = read.await;
        let mut waiting = self.executor.deletions.lock().remove(self.name).unwrap_or_default();
        let (before, group, view) = match read {
            Ok(read) => read,
            Err(refusal) => {
                return waiting.into_iter().for_each(|it| it.answer(Err(refusal.clone())));
            }
        };
        let now = self.now();
        waiting.retain(|deletion| now <= deletion.deadline && !deletion.reply.is_closed());
        self.deadline = waiting.iter().map(|deletion| deletion.deadline).min();

        let (mut accepted, mut leaving) = (Vec::new(), Vec::new());
        for deletion in waiting {
            match self.accept(&deletion, (&before, &group), &leaving, &view).await {
                Ok(more) => {
                    leaving.extend(more);
                    accepted.push(deletion);
                }
                Err(refusal) => deletion.answer(Err(refusal)),
            }
        }
        let why = "cluster-autoscaler asked for it";
        let failures = self.terminate_all(&leaving, true, &view, why).await;
        for deletion in accepted {
            let failure = deletion.instances.iter().find_map(|id| failures.get(id));
            let result = match failure {
                Some(refusal) => Err(refusal.clone()),
                None if deletion.placeholders => {
                    let why = "cluster-autoscaler deleted a placeholder";
                    self.cancel(u32::MAX, &view, why, None).await.map(drop)
                }
                None => Ok(()),
            };
            deletion.answer(result);
        }
    }

    /// The instances that a delete adds to `leaving`. Whatever can be checked now refuses them all.
    async fn accept<'g>(
        &self,
        deletion: &Deletion,
        (before, group): (&Group, &'g Group),
        leaving: &[&Instance],
        view: &PlanView,
    ) -> Result<Vec<&'g Instance>, Refusal> {
        let (name, mut more) = (self.name, Vec::new());
        for id in &deletion.instances {
            match group.instance(id) {
                Some(instance) if leaving.contains(&instance) => {}
                Some(instance) if instance.is_live() => more.push(instance),
                Some(instance) if instance.state == InstanceState::Inactive => {
                    return Err(Refusal::Unsafe(format!("{id} is not in service in {name}")));
                }
                None if !self.was_terminated(id, before, view).await => {
                    return Err(Refusal::Invalid(format!("{id} is not in {name}")));
                }
                // On its way out or gone, so desired capacity has already fallen for it.
                _ => {}
            }
        }
        // Told that it worked, cluster-autoscaler 1.30 would end every loop here.
        let min = lowest_size(group);
        if deletion.placeholders && group.missing() > 0 && group.desired <= min {
            let message = format!("{name} is at its min of {min}, so its placeholders stay");
            return Err(Refusal::OutOfBounds(message));
        }
        if !more.is_empty() {
            self.check_removal(group, &more, (leaving.len() + more.len()) as u32).await?;
        }
        if more.len() > 1 {
            try_join_all(more.iter().map(|instance| self.check_not_busy(instance, view))).await?;
        }
        Ok(more)
    }

    /// Whether an instance that is not listed ended in this group a moment ago. One that was
    /// detached did not, and goes on running.
    async fn was_terminated(&self, id: &InstanceId, before: &Group, view: &PlanView) -> bool {
        let mut nodes = view.cluster.nodes.iter().map(|node| &node.provider_id);
        let provider_id = before.instance(id).map(|instance| &instance.provider_id);
        match provider_id.or_else(|| nodes.find(|known| known.ends_with(id.as_str()))) {
            Some(known) => {
                self.cloud().group_for(known).await.ok().flatten().as_ref() == Some(self.name)
            }
            None => self.record().ending.contains_key(id),
        }
    }
}
