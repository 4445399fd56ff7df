//! What is left of the limits on the whole cluster: fleetnode's own, and cluster-autoscaler's.

use std::fmt;

use crate::cluster::NodeShape;
use crate::planner::input::Snapshot;
use crate::planner::survey::Survey;
use crate::planner::survey::members::NodeIndex;

/// The label by which cluster-autoscaler tells kinds of GPU apart on AWS.
const GPU_LABEL: &str = "k8s.amazonaws.com/accelerator";

/// A limit on all nodes together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClusterLimit {
    Nodes,
    AutoscalerNodes,
    Cores,
    Memory,
    Gpus(String),
}

impl fmt::Display for ClusterLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nodes => "--max-nodes-total",
            Self::AutoscalerNodes => "cluster-autoscaler's --max-nodes-total",
            Self::Cores => "cluster-autoscaler's --cores-total",
            Self::Memory => "cluster-autoscaler's --memory-total",
            Self::Gpus(_) => "cluster-autoscaler's --gpu-total",
        })
    }
}

impl ClusterLimit {
    /// How much of it such a node takes.
    fn cost(&self, node: Option<&NodeShape>) -> u64 {
        let capacity = |name| node.map_or(0, |node| node.capacity.get(name).max(0).unsigned_abs());
        match self {
            Self::Nodes | Self::AutoscalerNodes => 1,
            Self::Cores => capacity("cpu").div_ceil(1000),
            Self::Memory => capacity("memory"),
            Self::Gpus(kind) if node.and_then(|it| it.labels.get(GPU_LABEL)) == Some(kind) => {
                capacity("nvidia.com/gpu")
            }
            Self::Gpus(_) => 0,
        }
    }

    fn cost_of_new(&self, survey: &Survey, nodes: u64) -> u64 {
        self.cost(survey.model.as_ref().map(|model| &*model.shape)).saturating_mul(nodes)
    }

    /// What a group takes: its nodes at their own size, and the rest at that of its model.
    fn taken_by(&self, survey: &Survey) -> u64 {
        let nodes = survey.members.iter().filter_map(|member| member.node);
        let coming = survey.size().saturating_sub(nodes.clone().count() as u64);
        let costs = nodes.map(|node| self.cost(Some(&node.shape)));
        costs.fold(self.cost_of_new(survey, coming), u64::saturating_add)
    }
}

/// What is left of each limit that is set.
#[derive(Debug, Clone)]
pub(crate) struct Budget(Vec<(ClusterLimit, u64)>);

impl Budget {
    /// What the cluster's nodes, and those on their way, leave.
    pub(crate) fn new(snapshot: &Snapshot, index: &NodeIndex, surveys: &[Survey]) -> Self {
        let theirs = &snapshot.cluster.limits;
        let limits = [
            (ClusterLimit::Nodes, snapshot.settings.max_nodes_total.map(u64::from)),
            (ClusterLimit::AutoscalerNodes, theirs.nodes.map(u64::from)),
            (ClusterLimit::Cores, theirs.cores),
            (ClusterLimit::Memory, theirs.memory),
        ];
        let gpus = theirs.gpus.iter().map(|(kind, most)| (ClusterLimit::Gpus(kind.clone()), *most));
        let limits = limits.into_iter().filter_map(|(limit, most)| Some((limit, most?)));
        let left = limits.chain(gpus).map(|(limit, most)| {
            let others = index.others().map(|(node, _)| limit.cost(Some(&node.shape)));
            let ours = surveys.iter().filter(|survey| survey.ownership.is_ours());
            let groups = ours.map(|survey| limit.taken_by(survey));
            let left = others.chain(groups).fold(most, u64::saturating_sub);
            (limit, left)
        });
        Self(left.collect())
    }

    /// The limit that allows this group the fewest more nodes, and how many.
    pub(crate) fn tightest(&self, survey: &Survey) -> Option<(&ClusterLimit, u64)> {
        let nodes = self.0.iter().filter_map(|(limit, left)| {
            Some((limit, left.checked_div(limit.cost_of_new(survey, 1))?))
        });
        nodes.min_by_key(|(_, nodes)| *nodes)
    }

    /// How many more nodes this group may get.
    pub(crate) fn affords(&self, survey: &Survey) -> u64 {
        self.tightest(survey).map_or(u64::MAX, |(_, nodes)| nodes)
    }

    pub(crate) fn spend(&mut self, survey: &Survey, nodes: u64) {
        for (limit, left) in &mut self.0 {
            *left = left.saturating_sub(limit.cost_of_new(survey, nodes));
        }
    }

    pub(crate) fn refund(&mut self, survey: &Survey, nodes: u64) {
        for (limit, left) in &mut self.0 {
            *left = left.saturating_add(limit.cost_of_new(survey, nodes));
        }
    }
}
