//! The node that a group is sized by: a real one, the last one seen, or its template.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::matching::ZONES;
use super::members::{Member, State};
use super::room::DISK;
use super::taints::{Taints, is_passing, may_last};
use super::variants::Variants;
use crate::cloud::Group;
use crate::cluster::{Cluster, Node, NodeShape, Role};
use crate::planner::clock::Clock;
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
    taints: Taints,
    had_nodes: bool,
}

impl LastNode {
    /// The group's model, if anything is known of its nodes. Judges the members' taints by it.
    pub(crate) fn model(
        &mut self,
        group: &Group,
        members: &mut [Member],
        cluster: &Cluster,
        clock: &mut Clock,
    ) -> Option<Model> {
        self.follow_template(group, clock.now.monotonic);
        self.follow_taints(members, cluster, clock);
        let template = self.template.as_ref();
        let outdated = |shape: &NodeShape| {
            !group.mixed && template.is_some_and(|template| other_type(shape, template))
        };
        self.shape.take_if(|shape| outdated(shape));

        let current = |member: &Member, node: &Node| {
            Some(member.history.since) >= self.changed && !outdated(&node.shape)
        };
        let (samples, current) = best_samples(members, current);
        self.taints.learn(&samples, cluster);
        let new_taints = template
            .iter()
            .flat_map(|it| &it.taints)
            .filter(|it| !current && !samples.is_empty() && may_last(it, cluster));
        for taint in new_taints {
            if !self.taints.expected.contains(taint) {
                self.taints.expected.push(taint.clone());
            }
        }
        self.taints.close_tainted(members, cluster);
        let mut model = match typical(&samples) {
            Some(node) => {
                let young = samples.iter().all(|(_, young)| *young);
                let expected = self.shape.as_ref().or(template).filter(|_| young);
                let mut shape = merge(node, &samples, expected.map(|shape| &**shape));
                set_taints(&mut shape, &self.taints.expected);
                if current {
                    self.shape = Some(Arc::clone(&shape));
                }
                Model { shape, origin: Origin::Real, daemons: daemons(node) }
            }
            None => {
                let remembered = self.shape.as_ref().map(|shape| (shape, Origin::Remembered));
                let (shape, origin) = remembered.or(template.map(|new| (new, Origin::Template)))?;
                let mut shape = Arc::clone(shape);
                set_taints(&mut shape, &self.taints.expected);
                Model { shape, origin, daemons: Resources::default() }
            }
        };
        if let Some(template) = template.filter(|_| model.origin != Origin::Template) {
            if group.mixed {
                shrink_to(&mut model.shape, template, &group.types);
            } else if outdated(&model.shape) {
                change_type(&mut model, template);
            }
        }
        Some(model)
    }

    /// Once the last node has gone, only the taints that nodes were seen to join with are kept. Any
    /// other, taken for the group's, would keep pods from asking for the node that shows otherwise.
    fn follow_taints(&mut self, members: &mut [Member], cluster: &Cluster, clock: &mut Clock) {
        let has_nodes = members.iter().any(|member| member.node.is_some());
        let had_nodes = std::mem::replace(&mut self.had_nodes, has_nodes);
        if let Some(shape) = self.shape.as_mut().filter(|_| had_nodes && !has_nodes) {
            let mut kept = shape.taints.clone();
            let in_template =
                |taint: &Taint| self.template.as_ref().is_some_and(|it| it.taints.contains(taint));
            kept.retain(|taint| self.taints.confirmed.contains(taint) || in_template(taint));
            set_taints(shape, &kept);
        }
        if !(had_nodes && has_nodes) || self.shape.is_none() {
            let known = self.shape.iter().chain(&self.template).take(1).flat_map(|it| &it.taints);
            self.taints.expected =
                known.filter(|taint| may_last(taint, cluster)).cloned().collect();
        }
        self.taints.observe(members, self.shape.is_some(), cluster, clock);
    }

    /// A template that cannot be read for the moment is no change.
    fn follow_template(&mut self, group: &Group, now: Monotonic) {
        let Ok(new) = &group.template else { return };
        match &self.template {
            Some(old) if old != new => (self.shape, self.changed) = (None, Some(now)),
            Some(_) => {}
            // A restored node is older than this process, and the template may have changed since.
            None => drop(self.shape.take_if(|shape| contradicts(group, new, shape))),
        }
        self.template = Some(Arc::clone(new));
    }
}

/// Whether the template has a taint that the node lacks, or another value for one of its labels.
fn contradicts(group: &Group, template: &NodeShape, node: &NodeShape) -> bool {
    let variants = Variants::new(group, &template.labels);
    let varies = |key: &str| {
        ZONES.contains(&key)
            || key.ends_with("/instance-type")
            || variants.any.iter().any(|it| it.0 == key)
    };
    let differs = |(key, value): (&String, &String)| {
        !varies(key) && node.labels.get(key).is_some_and(|seen| seen != value)
    };
    template.labels.iter().any(differs)
        || template.taints.iter().any(|taint| !is_passing(taint) && !node.taints.contains(taint))
}

fn set_taints(shape: &mut Arc<NodeShape>, taints: &[Taint]) {
    if shape.taints != taints {
        Arc::make_mut(shape).taints = taints.to_vec();
    }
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

/// The node whose labels stand for the group's, so that one odd node spoils nothing. Between
/// kinds that are equally common, the one that was launched last says more of the next node.
fn typical<'a>(samples: &[(&'a Node, bool)]) -> Option<&'a Node> {
    let mut label_counts = FxHashMap::default();
    for (node, _) in samples {
        let (peers, latest) =
            label_counts.entry(node.shape.labels.len()).or_insert((0_u32, node.created));
        (*peers, *latest) = (*peers + 1, node.created.max(*latest));
    }
    let oddness = |&&(node, young): &&(&'a Node, bool)| {
        let taints = node.shape.taints.iter().filter(|taint| !is_passing(taint)).count();
        let peers = label_counts.get(&node.shape.labels.len()).copied();
        (taints, young, Reverse(peers), node.shape.labels.len(), node.created, &node.name)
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
///
/// Only a real node knows its disk, and what its device plugins make of each device.
fn shrink_to(shape: &mut Arc<NodeShape>, template: &NodeShape, types: &[Arc<NodeShape>]) {
    // A kubelet reports a few percent less memory than its type is sold with.
    let smaller = ["cpu", "memory"].into_iter().any(|name| {
        let (next, seen) = (template.capacity.get(name), shape.capacity.get(name));
        next > 0 && next < seen - seen / 8
    });
    let seen =
        types.iter().find(|it| it.labels.get(INSTANCE_TYPE) == shape.labels.get(INSTANCE_TYPE));
    let shrink = |real: &Resources, least: &Resources| {
        let mut shrunk = real.clone();
        for name in ["cpu", "memory", "pods"].into_iter().filter(|_| smaller) {
            shrunk.set(name, real.get(name).min(least.get(name)));
        }
        for (name, least) in least.others().filter(|(name, _)| *name != DISK) {
            let has = real.get(name);
            match seen.map_or(0, |seen| seen.capacity.get(name)) {
                sold @ 1.. => {
                    shrunk.set(name, has.min((has.saturating_mul(least) / sold).max(least)))
                }
                _ if smaller => shrunk.set(name, has.min(least)),
                _ => {}
            }
        }
        shrunk
    };
    let sizes = (
        shrink(&shape.capacity, &template.capacity),
        shrink(&shape.allocatable, &template.allocatable),
    );
    if (&sizes.0, &sizes.1) != (&shape.capacity, &shape.allocatable) {
        let shape = Arc::make_mut(shape);
        (shape.capacity, shape.allocatable) = sizes;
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
