//! Which groups could take a pod set's pods, and in what order they are tried.

use rustc_hash::FxHashMap;

use super::pool::Pool;
use crate::cloud::GroupName;
use crate::planner::demand::pod_set::PodSet;

use crate::planner::survey::room::DISK;
use crate::pod::{NodeTerm, Operator, PodShape};

/// With so few groups, trying them all is quicker than building an index.
const FEW: usize = 8;
/// Waste is counted in thousandths of a node.
const WHOLE: u64 = 1000;

/// Finds and ranks pools, which are known by their place in the order of names.
pub(crate) struct Chooser<'a> {
    /// The pools that have each label, so that a selector need not be tried on all of them.
    by_label: Option<FxHashMap<(&'a str, &'a str), Vec<usize>>>,
    /// Each pool's priority in cluster-autoscaler's expander; empty if none has one.
    priorities: Vec<Option<i32>>,
    /// For each pool, the first whose new nodes are of the same size; empty with few pools.
    sizes: Vec<usize>,
    prefer_price: bool,
}

/// The place of the pool with this name.
pub(crate) fn find(pools: &[Pool], name: &GroupName) -> Option<usize> {
    pools.binary_search_by_key(&name, |pool| &pool.survey.group.name).ok()
}

impl<'a> Chooser<'a> {
    pub(crate) fn new(pools: &[Pool<'a>], given: &[(GroupName, i32)], prefer_price: bool) -> Self {
        let mut priorities = vec![None; if given.is_empty() { 0 } else { pools.len() }];
        for (name, priority) in given {
            if let Some(at) = find(pools, name) {
                priorities[at] = priorities[at].max(Some(*priority));
            }
        }
        let many = pools.len() > FEW;
        let sizes = if many { sizes(pools) } else { Vec::new() };
        Self { by_label: many.then(|| index(pools)), priorities, sizes, prefer_price }
    }

    /// The pools whose new nodes would take the pod set's pods, in the order of their names.
    pub(crate) fn candidates(&self, pools: &[Pool], set: &PodSet) -> Vec<usize> {
        let mut found = self.shortlist(pools, set);
        let mut per_node = self.once_a_size(found.len(), |at| pools[at].per_node(set.shape));
        found.retain(|&at| {
            let pool = &pools[at];
            pool.admits(set.shape) && pool.survey.is_sized() && per_node(at) > 0
        });
        found
    }

    /// The pools that are worth a closer look, in the order of their names.
    pub(crate) fn shortlist(&self, pools: &[Pool], set: &PodSet) -> Vec<usize> {
        let mut found = match set.groups() {
            [] => self.labelled(set.shape).unwrap_or_else(|| (0..pools.len()).collect()),
            names => names.iter().filter_map(|name| find(pools, name)).collect(),
        };
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Its choices for `count` pods, in order: by the annotation, preferred affinity, priority, and then
    /// by least waste or the price of a replica.
    pub(crate) fn ranked(&self, pools: &[Pool], set: &PodSet, count: u64) -> Vec<usize> {
        let (pod, named, mut choices) = (set.shape, set.groups(), set.choices.clone());
        let mut waste = self.once_a_size(set.choices.len(), |at| waste(&pools[at], pod, count));
        if self.prefer_price {
            choices.sort_by_cached_key(|&at| waste(at));
        }
        choices.sort_by_cached_key(|&at| {
            let pool = &pools[at];
            let traits = pool.new_node().map(|(traits, _)| traits);
            let digits = [
                named.iter().position(|name| *name == pool.survey.group.name).unwrap_or(0) as u32,
                descending(traits.map_or(0, |traits| traits.preference(pod))),
                self.priority(at).map_or(u32::MAX, descending),
                u32::from(traits.is_some_and(|traits| traits.discourages(pod))) << 31
                    | if self.prefer_price { price(pool, pod) } else { waste(at) as u32 },
            ];
            // One number sorts several times as fast as a tuple.
            digits.into_iter().fold(0, |key, digit| key << 32 | u128::from(digit))
        });
        choices
    }

    /// A pool's priority in cluster-autoscaler's expander.
    pub(crate) fn priority(&self, pool: usize) -> Option<i32> {
        *self.priorities.get(pool)?
    }

    /// Works `figure` out once for each size of node: hundreds of groups share a few types.
    fn once_a_size(&self, pools: usize, figure: impl Fn(usize) -> u64) -> impl FnMut(usize) -> u64 {
        let mut known = vec![None; if pools > FEW { self.sizes.len() } else { 0 }];
        move |at| match self.sizes.get(at).and_then(|size| known.get_mut(*size)) {
            Some(known) => *known.get_or_insert_with(|| figure(at)),
            None => figure(at),
        }
    }

    /// All pools that may match the pod's selector and affinity, if the index can narrow them down.
    fn labelled(&self, pod: &PodShape) -> Option<Vec<usize>> {
        let by_label = self.by_label.as_ref()?;
        let with = |key: &str, value: &str| -> Vec<usize> {
            by_label.get(&(key, value)).cloned().unwrap_or_default()
        };
        let for_term = |term: &NodeTerm| {
            let listed = term.iter().filter(|it| it.operator == Operator::In);
            listed
                .map(|it| it.values.iter().flat_map(|value| with(&it.key, value)).collect())
                .min_by_key(Vec::len)
        };
        let terms: Option<Vec<Vec<usize>>> = pod.required_affinity.iter().map(for_term).collect();
        let by_affinity = terms.filter(|terms| !terms.is_empty()).map(|terms| terms.concat());
        let selector = pod.node_selector.iter();
        selector.map(|(key, value)| with(key, value)).chain(by_affinity).min_by_key(Vec::len)
    }
}

/// What an hour of such a pod costs on a full node, in 31 bits. No price is the highest.
fn price(pool: &Pool, pod: &PodShape) -> u32 {
    const UNKNOWN: u64 = u32::MAX as u64 >> 1;
    let price = pool.survey.group.price.map(|it| it.hourly.0 / pool.per_node(pod).max(1));
    price.unwrap_or(UNKNOWN).min(UNKNOWN) as u32
}

/// A key by which higher numbers sort first.
fn descending(number: i32) -> u32 {
    i32::MAX.abs_diff(number)
}

fn index<'a>(pools: &[Pool<'a>]) -> FxHashMap<(&'a str, &'a str), Vec<usize>> {
    let mut by_label = FxHashMap::<_, Vec<_>>::default();
    for (at, pool) in pools.iter().enumerate() {
        let Some((traits, _)) = pool.new_node() else { continue };
        let labels = traits.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let varying = traits
            .varying
            .iter()
            .flat_map(|(key, values)| values.iter().flatten().map(|it| (*key, *it)));
        labels.chain(varying).for_each(|label| by_label.entry(label).or_default().push(at));
    }
    by_label
}

fn sizes(pools: &[Pool]) -> Vec<usize> {
    let mut first = FxHashMap::default();
    let sizes = pools.iter().enumerate().map(|(at, pool)| {
        let offer = pool.survey.model.as_ref().map(|model| &model.shape.allocatable);
        *first.entry((offer, pool.new_node().map(|(_, room)| room))).or_insert(at)
    });
    sizes.collect()
}

/// The shares of CPU and memory that `count` pods would leave idle on new nodes, added up.
///
/// An idle accelerator costs more than both together.
fn waste(pool: &Pool, pod: &PodShape, count: u64) -> u64 {
    let Some(model) = &pool.survey.model else { return 0 };
    let offer = &model.shape.allocatable;
    let nodes = count.div_ceil(pool.per_node(pod).max(1)).max(1);
    let idle = |takes: i64, has: i64| {
        let used = (takes.max(0) as u64).saturating_mul(count).saturating_mul(WHOLE);
        WHOLE.saturating_sub(used / (has.max(1) as u64).saturating_mul(nodes))
    };
    let idle_accelerator = offer.others().any(|(name, _)| {
        (name.ends_with("/gpu") || name.ends_with("/neuron")) && pod.requests.others().all(is_disk)
    });
    idle(pod.requests.cpu, offer.cpu)
        + idle(pod.requests.memory, offer.memory)
        + if idle_accelerator { 2 * WHOLE } else { 0 }
}

fn is_disk((name, _): (&str, i64)) -> bool {
    name == DISK
}
