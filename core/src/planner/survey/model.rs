//! The node that a group is sized by: a real one, the last one seen, or its template.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::matching::{is_passing, is_zone};
use super::members::{Member, State};
use crate::cloud::Group;
use crate::cluster::{Node, NodeShape, Role};
use crate::pod::Taint;
use crate::resources::Resources;
use crate::time::Monotonic;

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// What the next node of a group will offer.
#[derive(Debug, Clone)]
pub(crate) struct Model {
    pub(crate) shape: Arc<NodeShape>,
    pub(crate) origin: Origin,
    /// What a real node's own pods ask for; static pods show nowhere else.
    pub(crate) daemons: Resources,
}

/// Where a model came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Real,
    Remembered,
    Template,
}

/// A group's last real node, good for as long as its template stays the same.
#[derive(Debug, Clone, Default)]
pub(crate) struct LastNode {
    pub(crate) shape: Option<Arc<NodeShape>>,
    template: Option<Arc<NodeShape>>,
    /// When the template was seen to change. Older nodes were made from another one.
    changed: Option<Monotonic>,
}

impl LastNode {
    /// The group's model, if anything is known of its nodes.
    pub(crate) fn model(
        &mut self,
        group: &Group,
        members: &[Member],
        now: Monotonic,
    ) -> Option<Model> {
        self.follow_template(group, now);
        let template = self.template.as_ref();
        let outdated = |shape: &NodeShape| {
            !group.mixed && template.is_some_and(|template| other_type(shape, template))
        };
        self.shape.take_if(|shape| outdated(shape));

        let current = |member: &Member, node: &Node| {
            Some(member.history.since) >= self.changed && !outdated(&node.shape)
        };
        let (samples, current) = best_samples(members, current);
        let mut model = match typical(&samples) {
            Some(node) => {
                let young = samples.iter().all(|(_, young)| *young);
                let expected = self.shape.as_ref().or(template).filter(|_| young);
                let mut shape = merge(node, &samples, expected.map(|shape| &**shape));
                self.drop_taints_set_by_hand(&mut shape, members);
                if current {
                    self.shape = Some(Arc::clone(&shape));
                }
                Model { shape, origin: Origin::Real, daemons: daemons(node) }
            }
            None => {
                let remembered = self.shape.as_ref().map(|shape| (shape, Origin::Remembered));
                let (shape, origin) = remembered.or(template.map(|new| (new, Origin::Template)))?;
                Model { shape: Arc::clone(shape), origin, daemons: Resources::default() }
            }
        };
        if let Some(template) = template.filter(|_| model.origin != Origin::Template) {
            if group.mixed {
                shrink_to(&mut model.shape, template);
            } else if outdated(&model.shape) {
                change_type(&mut model, template);
            }
        }
        Some(model)
    }

    /// A new taint on one old node, or on nodes that are being drained, is not the group's.
    /// Taken for that, it would keep pods from asking for the node that would show otherwise.
    fn drop_taints_set_by_hand(&self, shape: &mut Arc<NodeShape>, members: &[Member]) {
        let mut witnesses = members.iter().filter(|member| member.state == State::Ready);
        let believed = witnesses
            .next()
            .is_some_and(|first| first.young || self.shape.is_none() || witnesses.next().is_some());
        let known = |taint: &Taint| {
            [&self.shape, &self.template].into_iter().flatten().any(|it| it.taints.contains(taint))
        };
        if !believed && !shape.taints.iter().all(known) {
            Arc::make_mut(shape).taints.retain(known);
        }
    }

    /// A template that cannot be read for the moment is no change.
    fn follow_template(&mut self, group: &Group, now: Monotonic) {
        let Ok(new) = &group.template else { return };
        match &self.template {
            Some(old) if old != new => (self.shape, self.changed) = (None, Some(now)),
            Some(_) => {}
            // A restored node is older than this process, and the template may have changed since.
            None => drop(self.shape.take_if(|shape| contradicts(new, shape))),
        }
        self.template = Some(Arc::clone(new));
    }
}

/// Whether the template has a taint that the node lacks, or another value for one of its labels.
fn contradicts(template: &NodeShape, node: &NodeShape) -> bool {
    let varies = |key: &str| is_zone(key) || key.ends_with("/instance-type");
    let differs = |(key, value): (&String, &String)| {
        !varies(key) && node.labels.get(key).is_some_and(|seen| seen != value)
    };
    template.labels.iter().any(differs)
        || template.taints.iter().any(|taint| !is_passing(taint) && !node.taints.contains(taint))
}

fn other_type(node: &NodeShape, template: &NodeShape) -> bool {
    let types = node.labels.get(INSTANCE_TYPE).zip(template.labels.get(INSTANCE_TYPE));
    types.is_some_and(|(real, next)| real != next)
}

/// The working nodes, each with whether it is young: those of the current template if there are
/// any, and whether there are.
fn best_samples<'a>(
    members: &[Member<'a>],
    current: impl Fn(&Member, &Node) -> bool,
) -> (Vec<(&'a Node, bool)>, bool) {
    let working = members.iter().filter_map(|member| {
        let node = member.node.filter(|node| node.ready && node.shape.allocatable.pods > 0)?;
        (member.state != State::Coming).then_some((member, node))
    });
    let sample = |(member, node): (&Member, &'a Node)| (node, member.young);
    let samples: Vec<_> = working.clone().filter(|it| current(it.0, it.1)).map(sample).collect();
    if samples.is_empty() { (working.map(sample).collect(), false) } else { (samples, true) }
}

/// The node whose labels and taints stand for the group's, so that one odd node spoils nothing.
fn typical<'a>(samples: &[(&'a Node, bool)]) -> Option<&'a Node> {
    let mut label_counts = FxHashMap::<usize, u32>::default();
    for (node, _) in samples {
        *label_counts.entry(node.shape.labels.len()).or_default() += 1;
    }
    let oddness = |&&(node, young): &&(&'a Node, bool)| {
        let taints = node.shape.taints.iter().filter(|taint| !is_passing(taint)).count();
        let peers = label_counts.get(&node.shape.labels.len()).copied();
        (taints, young, Reverse(peers), node.created, &node.name)
    };
    samples.iter().min_by_key(oddness).map(|(node, _)| *node)
}

/// The typical node with the smallest of each resource, and what young nodes have yet to report.
fn merge(node: &Node, samples: &[(&Node, bool)], expected: Option<&NodeShape>) -> Arc<NodeShape> {
    let mut allocatable = node.shape.allocatable.clone();
    for (sample, _) in samples.iter().filter(|(other, _)| !Arc::ptr_eq(&other.shape, &node.shape)) {
        lower(&mut allocatable, &sample.shape.allocatable);
    }
    let mut shape = Arc::clone(&node.shape);
    if let Some(expected) = expected {
        for (name, amount) in expected.allocatable.others() {
            if allocatable.get(name) == 0 {
                allocatable.set(name, amount);
            }
        }
        for (key, value) in &expected.labels {
            if !shape.labels.contains_key(key) {
                Arc::make_mut(&mut shape).labels.insert(key.clone(), value.clone());
            }
        }
    }
    if shape.allocatable != allocatable {
        Arc::make_mut(&mut shape).allocatable = allocatable;
    }
    if shape.taints.iter().any(is_passing) {
        Arc::make_mut(&mut shape).taints.retain(|taint| !is_passing(taint));
    }
    shape
}

/// Lowers each resource to that of `other`. A device that one node fails to report is not lost.
fn lower(least: &mut Resources, other: &Resources) {
    least.cpu = least.cpu.min(other.cpu);
    least.memory = least.memory.min(other.memory);
    least.pods = least.pods.min(other.pods);
    for (name, amount) in other.others() {
        let known = least.get(name);
        if known == 0 || amount < known {
            least.set(name, amount);
        }
    }
}

/// Allows for a smaller type than any that has been seen so far.
fn shrink_to(shape: &mut Arc<NodeShape>, template: &NodeShape) {
    // A kubelet reports a few percent less memory than its type is sold with.
    let smaller = |name: &str| {
        let (next, seen) = (template.capacity.get(name), shape.capacity.get(name));
        next > 0 && next < seen - seen / 8
    };
    let devices = template.capacity.others().map(|(name, _)| name);
    if ["cpu", "memory"].into_iter().chain(devices).any(smaller) {
        let shape = Arc::make_mut(shape);
        lower(&mut shape.capacity, &template.capacity);
        lower(&mut shape.allocatable, &template.allocatable);
    }
}

/// Gives the model the template's machine, and keeps the labels that only real nodes show.
fn change_type(model: &mut Model, template: &NodeShape) {
    let shape = Arc::make_mut(&mut model.shape);
    shape.labels.extend(template.labels.clone());
    shape.capacity = template.capacity.clone();
    shape.allocatable = template.allocatable.clone();
    model.origin = Origin::Template;
}

fn daemons(node: &Node) -> Resources {
    let mut total = Resources::default();
    for pod in node.pods.iter().filter(|pod| pod.role == Role::Daemon) {
        total.add(&pod.shape.requests);
    }
    total
}
