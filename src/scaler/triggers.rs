//! Which FleetScalers a change in the cluster's watches or in the plan concerns.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::api::DynamicObject;
use kube::runtime::reflector::ObjectRef;
use rustc_hash::FxBuildHasher;

use super::conflicts::watched;
use super::controller::Context;
use crate::fleets::agones::FleetAutoscaler;
use crate::fleets::flagger::Canary;
use crate::fleets::fleet_scaler::FleetScaler;
use crate::fleets::hpa::Hpa;
use crate::fleets::keda::ScaledObject;
use crate::kubernetes::Key;

/// Changes that come within this time are taken together.
pub(super) const DEBOUNCE: Duration = Duration::from_secs(1);

pub(super) fn digest(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// The FleetScalers whose target came or went, got a new revision, changed node groups, or gained
/// or lost another autoscaler, and those whose Canary moved on.
pub(super) fn changed_targets(
    context: Arc<Context>,
) -> impl Stream<Item = ObjectRef<DynamicObject>> {
    let start = (context.watches.changes(), context.plans.clone(), digests(&context), context);
    let batches = stream::unfold(start, |(mut changes, mut plans, before, context)| async move {
        tokio::select! {
            Ok(()) = changes.changed() => {}
            Ok(()) = plans.changed() => {}
            else => return None,
        }
        tokio::time::sleep(DEBOUNCE).await;
        changes.mark_unchanged();
        plans.mark_unchanged();
        let now = digests(&context);
        let changed = now.iter().filter(|(key, digest)| before.get(*key) != Some(*digest));
        let changed =
            changed.map(|((namespace, name), _)| context.scalers.reference(namespace, name));
        Some((stream::iter(changed.collect::<Vec<_>>()), (changes, plans, now, context)))
    });
    batches.flatten()
}

/// For each FleetScaler, a digest of those things.
fn digests(context: &Context) -> HashMap<Key, u64> {
    let plan = context.plans.borrow().clone();
    let objects = context.watches.read();
    // By namespace and name alone: a needless sync does no harm. A sum ignores the order.
    let mut by_target = HashMap::<(&str, &str), u64>::new();
    let mut add = |namespace, name, part: u64| {
        let sum = by_target.entry((namespace, name)).or_default();
        *sum = sum.wrapping_add(part);
    };
    let scalers = (objects.all::<Hpa>().iter().map(|it| (&it.meta, &it.target.name)))
        .chain(objects.all::<ScaledObject>().iter().map(|it| (&it.meta, &it.target.name)))
        .chain(objects.all::<FleetScaler>().iter().map(|it| (&it.meta, &it.target.name)))
        .chain(objects.all::<FleetAutoscaler>().iter().map(|it| (&it.meta, &it.target.name)));
    scalers.for_each(|(meta, target)| add(&*meta.namespace, &**target, digest(&meta.uid)));
    for it in objects.all::<Canary>().iter() {
        let phase = std::mem::discriminant(&it.phase);
        let state = (&it.meta.uid, phase, it.autoscaler.is_some(), &it.last_promoted_spec);
        add(&*it.meta.namespace, &*it.target.name, digest(state));
    }
    for set in objects.apps("ReplicaSet") {
        let Some(owner) = &set.meta.owner else { continue };
        let name = owner.name.strip_suffix("-primary").into_iter().chain([&*owner.name]);
        let state = (&set.meta.uid, set.revision, objects.is_being_recreated(set));
        name.for_each(|name| add(&*set.meta.namespace, name, digest(state)));
    }
    for set in objects.apps("StatefulSet") {
        add(&*set.meta.namespace, &*set.meta.name, digest(&set.update_revision));
    }
    for group in plan.iter().flat_map(|plan| &plan.groups) {
        for share in &group.fleets {
            add(&*share.fleet.namespace, &*share.fleet.name, digest(&group.name));
        }
    }
    let digests = objects.all::<FleetScaler>().iter().map(|scaler| {
        let (namespace, target) = (&scaler.meta.namespace, &scaler.target);
        let own = watched(&objects, namespace, target).map(|meta| (&meta.uid, meta.deleting));
        let others = by_target.get(&(&**namespace, &*target.name));
        ((namespace.clone(), scaler.meta.name.clone()), digest((own, others)))
    });
    digests.collect()
}
