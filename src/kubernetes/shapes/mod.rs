//! Completes the shapes of pods and nodes with what other objects say: admission's defaults,
//! volumes, attach limits, and the rules of other pods.

mod dry_run;
mod next_pod;
mod peers;
mod refusal;
mod samples;
mod volumes;

use std::sync::Arc;

use fleetnode_core::cluster::NodeShape;
use fleetnode_core::pod::PodShape;
pub(crate) use next_pod::Template;
use peers::PeerIndex;
use rustc_hash::FxHashMap;
pub(crate) use samples::Samples;
use volumes::{Volumes, mount};

use super::intern::{Name, node_shape, pod_shape};
use super::labels::LabelSet;
use super::objects::Objects;
use super::slim::{CsiNode, Node, Pod, VolumeSource};

/// The address of a shape as written, its sets, and the addresses of its volumes' needs.
type PodKey = (usize, Vec<usize>, Vec<usize>);

/// Good for one reading of the cluster. Objects that are alike get one shape.
pub(crate) struct Shapes<'a> {
    objects: &'a Objects,
    sets: PeerIndex<'a>,
    volumes: Volumes<'a>,

    /// Each entry keeps the written shape, lest its address be used again.
    pods: FxHashMap<PodKey, [Arc<PodShape>; 2]>,
    nodes: FxHashMap<(*const NodeShape, &'a CsiNode), Arc<NodeShape>>,
}

impl<'a> Shapes<'a> {
    /// The rules of these templates count, besides those of pods and DaemonSets.
    pub(crate) fn new(objects: &'a Objects, templates: impl Iterator<Item = &'a PodShape>) -> Self {
        let pods = objects.pods.iter().filter(|pod| !pod.finished).map(|pod| &*pod.shape);
        let daemons = objects.daemon_sets.iter().map(|set| &*set.template);
        Self {
            objects,
            sets: PeerIndex::new(objects, templates.chain(daemons).chain(pods)),
            volumes: Volumes::new(objects),
            pods: FxHashMap::default(),
            nodes: FxHashMap::default(),
        }
    }

    /// Completes `shape`, which is this pod's.
    pub(crate) fn of_pod(&mut self, pod: &Pod, shape: &Arc<PodShape>) -> Arc<PodShape> {
        self.complete(&pod.namespace, &pod.labels, pod.volumes(), shape)
    }

    /// The node's shape, with its attach limits among its allocatable resources.
    pub(crate) fn of_node(&mut self, node: &'a Node) -> Arc<NodeShape> {
        let limits = self.objects.all::<CsiNode>().get(&Name::default(), &node.name);
        let Some(limits) = limits.filter(|it| !it.0.is_empty()) else {
            return Arc::clone(&node.shape);
        };
        Arc::clone(self.nodes.entry((Arc::as_ptr(&node.shape), &**limits)).or_insert_with(|| {
            let mut shape = NodeShape::clone(&node.shape);
            limits.0.iter().for_each(|(name, count)| shape.allocatable.set(name, (*count).into()));
            node_shape(&shape)
        }))
    }

    fn complete(
        &mut self,
        namespace: &Name,
        labels: &LabelSet,
        volumes: &[VolumeSource],
        shape: &Arc<PodShape>,
    ) -> Arc<PodShape> {
        let sets = self.sets.matching(namespace, labels);
        if sets.is_empty() && volumes.is_empty() && shape.rules.is_empty() {
            return Arc::clone(shape);
        }
        let needs: Vec<_> = volumes.iter().map(|it| self.volumes.needs(namespace, it)).collect();
        let address = |shape: &Arc<PodShape>| Arc::as_ptr(shape).addr();
        let key = (address(shape), sets, needs.iter().copied().map(address).collect());
        let [_, whole] = self.pods.entry(key).or_insert_with_key(|(_, sets, _)| {
            let mut whole = PodShape::clone(shape);
            self.sets.enter(&mut whole, sets);
            needs.iter().for_each(|needs| mount(&mut whole, needs));
            [Arc::clone(shape), pod_shape(&whole)]
        });
        Arc::clone(whole)
    }
}
