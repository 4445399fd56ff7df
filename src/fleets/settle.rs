//! Gives each fleet its next pod and its surge, and holds it to the pods that can run.

use std::sync::Arc;

use fleetnode_core::demand::Known;
use fleetnode_core::pod::PodShape;

use super::draft::{Context, Draft, Fleets};
use super::exclusive;
use crate::kubernetes::{Objects, Samples, Shapes, Share, Template};

impl Fleets<'_> {
    /// Call it once the fleets' pods have been seen.
    pub(super) fn settle(&mut self, shapes: &mut Shapes) {
        self.context.samples.keep(self.drafts.iter().map(|draft| &draft.demand.fleet));
        for at in 0..self.drafts.len() {
            let (earlier, [draft, ..]) = self.drafts.split_at_mut(at) else { break };
            if let Some(model) = draft.sized_like.and_then(|place| earlier.get(place)) {
                draft.demand.shape = Arc::clone(&model.demand.shape);
                draft.charge.clone_from(&model.charge);
                if model.limited {
                    draft.limit(0);
                }
            } else {
                draft.limit_to_claims(self.objects);
                draft.settle(shapes, self.context, &mut self.problems);
            }
            draft.limit_spare_room();
        }
    }
}

impl Draft<'_> {
    /// No more than so many of its pods can run, whatever is decided or known.
    fn limit(&mut self, most: u32) {
        self.demand.replicas = self.demand.replicas.min(most);
        self.demand.max_replicas = Some(most);
        self.demand.known.clear();
        self.limited = true;
    }

    /// Admission may have made its pods larger than their template.
    fn limit_spare_room(&mut self) {
        for (resource, most) in self.spare_within.unwrap_or_default() {
            let fit = most.checked_div(self.demand.shape.requests.get(resource));
            let fit = fit.and_then(|fit| u32::try_from(fit).ok()).unwrap_or(u32::MAX);
            self.demand.known.iter_mut().for_each(|known| known.replicas = known.replicas.min(fit));
        }
    }

    /// Of replicas that share a `ReadWriteOncePod` claim one runs, unless another pod has it.
    fn limit_to_claims(&mut self, objects: &Objects) {
        let volumes = self.details.map_or(&[][..], |template| &template.volumes);
        let Some(claim) = exclusive::claims(objects, self.namespace, volumes).next() else {
            return;
        };
        let is_taken = self.seen.kept_out > 0 && self.seen.kept_out == self.seen.staying;
        let (demand, most) = (&mut self.demand, u32::from(!is_taken));
        if demand.replicas > most {
            demand.replicas = most;
            demand.decided_by +=
                &format!(", less those that wait for ReadWriteOncePod claim {claim}");
        }
        demand.known.iter_mut().for_each(|known| known.replicas = known.replicas.min(most));
        (demand.max_replicas, self.surge) = (Some(most), Share::Pods(0));
    }

    /// What its next pod will be; without a template, like its newest.
    fn next_pod(
        &mut self,
        shapes: &mut Shapes,
        samples: &Samples,
        problems: &mut Vec<String>,
    ) -> Option<Arc<PodShape>> {
        let (newest, newest_shape) = self.seen.newest.take().unzip();
        newest.inspect(|pod| self.charge.clone_from(&pod.charge));
        let Some((shape, details)) = &self.template.clone().zip(self.details) else {
            return newest_shape;
        };
        let template = Template {
            namespace: self.namespace,
            shape,
            details,
            sample: newest,
            sidecar: self.sidecar,
        };
        let stand_in = shapes.stand_in(samples, &self.demand.fleet, template);
        let template = Template { sample: newest.or(stand_in.as_deref()), ..template };
        // A pod that admission has let through overrules what is expected of admission.
        match template
            .sample
            .map_or_else(|| shapes.charge(template, &self.charge), |pod| Ok((*pod.charge).clone()))
        {
            Ok(charge) => self.charge = charge,
            Err(cause) => {
                let fleet = &self.demand.fleet;
                problems.push(format!("{} {fleet}: its new pods will be refused, so no node is bought for them: {cause}", fleet.kind));
                self.demand.decided_by += ", less those that admission will refuse";
                self.surge = Share::Pods(0);
                self.demand.rollout_stalled = true;
                self.limit(self.seen.staying);
            }
        }
        self.demand.with_volumes =
            shapes.replicas_with_volumes(template, &self.demand.fleet.name, self.first_ordinal);
        Some(shapes.next_pod(template))
    }

    /// Gives its demand a shape and a surge.
    fn settle(&mut self, shapes: &mut Shapes, context: &Context, problems: &mut Vec<String>) {
        let Some(shape) = self.next_pod(shapes, context.samples, problems) else {
            let fleet = &self.demand.fleet;
            problems.push(format!(
                "{} {fleet}: it has neither a pod template nor a pod, so its size is unknown",
                fleet.kind
            ));
            return self.limit(0);
        };
        self.demand.shape = shape;
        if let gated @ 1.. = self.seen.gated {
            let free = self.seen.staying - gated;
            // Pods that are yet to be made will wait at the same gates.
            self.limit(free);
            self.demand.decided_by += &format!(", less those behind scheduling gates ({gated})");
        } else if self.details.is_some_and(|template| template.gated) {
            if self.demand.replicas > self.seen.staying {
                self.demand.decided_by += ", less those that will start behind scheduling gates";
            }
            self.limit(self.seen.staying);
        }
        let surge = self.surge.of(self.demand.replicas).min(self.demand.replicas);
        self.demand.surge = surge.min(self.seen.outgoing);
        let unseen = match self.rollout.take() {
            _ if self.seen.outgoing > 0 => None,
            Some((from, cause)) => Some((from, cause, surge)),
            None if self.seen.any => None,
            None => Some((context.now, "its rollout".to_owned(), surge.min(self.outdated))),
        };
        if let Some((from, cause, surge @ 1..)) = unseen {
            let replicas = self.demand.replicas;
            self.demand.known.push(Known {
                from,
                until: None,
                replicas: replicas.saturating_add(surge),
                scheduled: false,
                reason: format!("{cause}: {replicas} + surge {surge}"),
            });
        }
    }
}
