//! Which closed nodes a group needs back, and which open ones it could do without.
//!
//! A node is closed only if the rest have room for every pod, its sessions' successors too. It is
//! opened only when a pod that is wanted within one boot time has no room. Steady demand lies between.

use rustc_hash::FxHashMap;

use super::candidates::{Candidate, stays_in_group};
use super::packing::{Need, Packing};
use crate::cluster::PodKind;

/// For each node, whether it is closed and must be opened. `min` stay open in any case.
pub(super) fn needed_back<'a>(
    nodes: &[Candidate<'a>],
    coming: Vec<Need<'a>>,
    min: usize,
) -> Vec<bool> {
    let mut back: Vec<_> = nodes.iter().map(|node| node.is_closed() && !node.can_retire).collect();
    let mut packing = Packing::default();
    let mut open = 0;
    for (node, _) in nodes.iter().zip(&back).filter(|(node, back)| **back || !node.is_closed()) {
        open += 1;
        if node.host.ready {
            packing.add_node(node.host);
        }
    }
    packing.add_pods(coming);
    for (node, back) in nodes.iter().zip(&mut back).filter(|(it, back)| it.is_closed() && !**back) {
        if open < min || (node.host.ready && packing.could_use(node.host)) {
            (*back, open) = (true, open + 1);
            packing.add_node(node.host);
        }
    }
    packing.drop_waiting();
    let closed = nodes.iter().zip(&mut back).filter(|(node, back)| node.is_closed() && !**back);
    for (node, back) in closed.rev() {
        let idle = Need::leaving(node.host, |pod| stays_in_group(pod) && pod.kind == PodKind::Idle);
        packing.add_pods(idle);
        if !packing.all_fit() {
            *back = true;
            packing.drop_waiting();
            packing.add_node(node.host);
        }
    }
    back
}

/// The open nodes that could be closed, the best first and at most `most`.
///
/// Of the empty nodes only `kept_empty` are room: the others are above the floor, and will go. A
/// spread counts closed nodes, so each value of the `spread_keys` keeps an open one.
pub(super) fn closable<'n, 'a>(
    nodes: &'n [Candidate<'a>],
    coming: Vec<Need<'a>>,
    kept_empty: usize,
    spread_keys: &[&str],
    most: usize,
) -> Vec<&'n Candidate<'a>> {
    let open = nodes.iter().filter(|node| !node.is_closed() && node.host.ready);
    let empty = open.clone().filter(|node| !node.member.occupied).take(kept_empty);
    let open = open.filter(|node| node.member.occupied).chain(empty);
    let domains = |node: &Candidate<'a>| {
        let traits = node.host.traits;
        spread_keys.iter().map(move |key| (*key, traits.label(key)))
    };
    let mut in_domain = FxHashMap::<_, u32>::default();
    open.clone().flat_map(domains).for_each(|domain| *in_domain.entry(domain).or_default() += 1);

    let (undecided, staying): (Vec<_>, Vec<_>) = open.partition(|node| node.needs_retiring());
    let mut packing = Packing::default();
    staying.iter().for_each(|node| packing.add_node(node.host));
    packing.add_pods(coming);
    for node in nodes.iter().filter(|node| node.is_closed()) {
        packing.add_pods(Need::leaving(node.host, stays_in_group));
    }

    // Nodes are closed from the one end, and kept from the other as their room is needed.
    let (mut undecided, mut closable) = (undecided.into_iter(), Vec::new());
    while closable.len() < most
        && let Some(node) = undecided.next_back()
    {
        if domains(node).any(|domain| in_domain.get(&domain) == Some(&1)) {
            packing.add_node(node.host);
            continue;
        }
        packing.add_pods(Need::leaving(node.host, stays_in_group));
        while !packing.all_fit() {
            let Some(kept) = undecided.next() else { return closable };
            packing.add_node(kept.host);
        }
        domains(node).for_each(|domain| *in_domain.entry(domain).or_default() -= 1);
        closable.push(node);
    }
    closable
}
