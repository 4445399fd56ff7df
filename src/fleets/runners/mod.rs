//! The runner scale sets of GitHub's actions-runner-controller.

mod objects;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

use self::objects::{Runner, RunnerSet, ScaleSet, State};
use super::draft::{Draft, Fleets};
use super::kind::{
    FleetKind, Judge, Member, OwnsPods, Permission, Session, Verdict, View, Wrapper,
};
use crate::kubernetes::slim::{Eviction, Pod};
use crate::kubernetes::{Kind, Lookup, Name, Objects, Origin};

const GROUP: &str = "actions.github.com";
const API: &str = "actions.github.com/v1alpha1";
const SCALE_SET: &str = "AutoscalingRunnerSet";
const RUNNER: &str = "EphemeralRunner";
const SCALE_SET_LABEL: &str = "actions.github.com/scale-set-name";

pub(super) static KIND: FleetKind = FleetKind {
    name: "actions-runner-controller",
    objects: || {
        vec![
            Kind::of::<ScaleSet>(Origin::Crd, API, SCALE_SET),
            Kind::of::<RunnerSet>(Origin::Crd, API, "EphemeralRunnerSet"),
            runners(),
        ]
    },
    scaling: &[],
    retiring: &[Permission { group: GROUP, resources: "ephemeralrunners", verbs: "delete" }],
    optional: true,
    owner: Some(&Runners),
    scaler: None,
};

fn runners() -> Kind {
    Kind::of::<Runner>(Origin::Crd, API, RUNNER)
}

fn is_owned_by(pod: &Pod, kind: &str) -> bool {
    pod.owner.as_ref().is_some_and(|owner| owner.is(GROUP, kind))
}

/// Each scale set's EphemeralRunnerSet, by namespace and name. After a change the older ones stay
/// until their jobs have ended.
struct Sets<'a> {
    objects: &'a Objects,
    current: FxHashMap<(&'a Name, &'a Name), &'a RunnerSet>,
}

impl<'a> Sets<'a> {
    fn new(objects: &'a Objects) -> Self {
        let mut sets = objects.all::<RunnerSet>().sorted();
        sets.retain(|set| !set.meta.deleting);
        sets.sort_by_key(|set| set.meta.created);
        let keyed =
            |set: &'a RunnerSet| Some(((&set.meta.namespace, set.scale_set.as_ref()?), set));
        Self { objects, current: sets.into_iter().filter_map(keyed).collect() }
    }

    /// The runner's scale set, and whether the runner is of an older template.
    fn of(&self, runner: &Runner) -> Option<(&'a ScaleSet, bool)> {
        let (namespace, scale_sets) = (&runner.namespace, self.objects.all::<ScaleSet>());
        let own = |name| self.objects.all::<RunnerSet>().get(namespace, name);
        // The watch of sets may be behind that of runners.
        let Some(set) = runner.set.as_ref().and_then(own) else {
            return Some((scale_sets.find(namespace, runner.labels.get(SCALE_SET_LABEL)?)?, false));
        };
        let scale_set = scale_sets.get(namespace, set.scale_set.as_ref()?)?;
        let current = self.current.get(&(&set.meta.namespace, &scale_set.meta.name));
        Some((scale_set, current.is_none_or(|current| current.meta.name != set.meta.name)))
    }
}

/// The runners of one scale set that bear on its count.
#[derive(Default)]
struct Counts {
    busy: u32,
    /// Those with a job that the current set does not count as its own.
    leaving: u32,
    failed: u32,
}

struct Runners;

impl OwnsPods for Runners {
    fn follow(&self, fleets: &mut Fleets<'_>) {
        let (objects, mut counts) = (fleets.objects, FxHashMap::<_, Counts>::default());
        let sets = Sets::new(objects);
        for runner in objects.all::<Runner>().iter() {
            let Some((of, outdated)) = sets.of(runner) else { continue };
            let counts = counts.entry((&of.meta.namespace, &of.meta.name)).or_default();
            match (runner.state, outdated || runner.deleting) {
                (State::Busy, false) => counts.busy += 1,
                (State::Busy, true) => counts.leaving += 1,
                (State::Failed, false) => counts.failed += 1,
                _ => {}
            }
        }
        for scale_set in objects.all::<ScaleSet>().sorted() {
            let ScaleSet { meta, target, settings, template, min, max } = scale_set;
            let draft = Draft::new(meta, target, 0).with_template(template);
            let Some(draft) = fleets.add(meta, target, settings, draft) else { continue };
            let key = (&meta.namespace, &meta.name);
            let Counts { busy, leaving, failed } = counts.remove(&key).unwrap_or_default();
            let asked = sets.current.get(&key).map_or(0, |set| set.replicas);
            let by = |what| format!("{SCALE_SET} {}, {what}", meta.name);
            draft.set(min.saturating_sub(failed), by("its minimum"));
            draft.raise(busy, by("its runners that have jobs"));
            draft.raise(asked.saturating_sub(failed), by("its listener's count"));
            if leaving > 0 {
                draft.demand.replicas = draft.demand.replicas.saturating_add(leaving);
                draft.demand.decided_by += &format!(" + {leaving} whose jobs have yet to end");
            }
            draft.demand.max_replicas = max.map(|max| max.saturating_add(leaving));
        }
    }

    fn judge<'a>(&self, view: View<'a>) -> Option<Judge<'a>> {
        let (runners, sets) = (view.objects.all::<Runner>(), Sets::new(view.cached));
        Some(Box::new(move |pod, verdict| {
            if is_owned_by(pod, "AutoscalingListener") {
                // It runs no job, and never ends by itself.
                verdict.replaceable = true;
            } else if is_owned_by(pod, RUNNER)
                && let Some(runner) = runners.get(&pod.namespace, &pod.name)
            {
                // Without its runner it stays a custom controller's pod, which is a session.
                if let Some((of, outdated)) = sets.of(runner) {
                    verdict.member = Member::Of { fleet: &of.target, outdated };
                }
                judge(pod, runner, verdict);
            }
        }))
    }

    fn lookups(&self, view: View<'_>, _: &Name) -> Vec<Lookup> {
        let pods = view.objects.pods.iter().filter(|pod| is_owned_by(pod, RUNNER));
        pods.map(|pod| Lookup {
            kind: runners().named(&pod.name),
            namespace: Some(pod.namespace.clone()),
            may_be_forbidden: true,
        })
        .collect()
    }
}

fn judge<'a>(pod: &'a Pod, runner: &'a Runner, verdict: &mut Verdict<'a>) {
    let session = |because| Some(Session { noun: "runner", ..Session::on(pod, because) });
    // cluster-autoscaler evicts no pod of a custom controller.
    verdict.pinned = pod.eviction != Eviction::Safe;
    // The annotation is on the template, for the sake of idle runners.
    verdict.always_a_session = true;
    match runner.state {
        State::Busy => (verdict.session, verdict.spared) = (session("which has a job"), true),
        // A job shows in the status only after it has begun. The controller deletes the pod once
        // GitHub has confirmed that there is none.
        State::Idle if runner.deleting && !pod.deleting => {
            (verdict.session, verdict.ending) = (session("which may have a job"), true);
        }
        state => {
            verdict.idle = true;
            verdict.ending = runner.deleting || state != State::Idle;
            verdict.allocatable = !verdict.ending;
            verdict.wrapper =
                Some(Wrapper { kind: runners, labels: &runner.labels, deletable: true });
        }
    }
}
