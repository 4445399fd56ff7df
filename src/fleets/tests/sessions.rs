//! Sessions, idle pods and blockers, where no kind of fleet has a say.

use fleetnode_core::cluster::PodKind::{Blocker, Idle, Session};

use super::*;
use crate::fleets::kind::View;

const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

fn of(version: &str, kind: &str) -> Value {
    owned(pod("work", 0, "1", "n0"), &object(version, kind, "owner", json!({})))
}

#[test]
fn a_pod_is_a_session_by_its_controller_and_its_annotation() {
    let (job, replica) = (of("batch/v1", "Job"), of("apps/v1", "ReplicaSet"));
    let (bare, custom) = (pod("work", 0, "1", "n0"), of("example.test/v1", "Runner"));
    let safe = |pod: &Value, value| annotated(pod.clone(), SAFE, value);
    let scratch =
        |dir| with(replica.clone(), json!({"spec": {"volumes": [{"name": "a", "emptyDir": dir}]}}));
    let deleted = |pod| with(pod, json!({"metadata": {"deletionTimestamp": NOW}}));
    for (pod, kind) in [
        (job.clone(), Session),
        (safe(&job, "false"), Session),
        (safe(&job, "true"), Idle),
        (bare.clone(), Session),
        (safe(&bare, "true"), Idle),
        (custom, Session),
        (replica.clone(), Idle),
        (safe(&replica, "on-completion"), Session),
        (safe(&replica, "false"), Blocker),
        (scratch(json!({})), Blocker),
        (scratch(json!({"medium": "Memory"})), Idle),
        (annotated(scratch(json!({})), &format!("{SAFE}-local-volumes"), "b,a"), Idle),
        (safe(&of("apps/v1", "DaemonSet"), "false"), Idle),
        (deleted(job.clone()), Idle),
        (deleted(safe(&job, "false")), Session),
    ] {
        let world = World::of([node("n0"), pod.clone()]);
        let node = &world.now().nodes[0];
        assert_eq!((node.pods[0].kind, node.busy), (kind, kind == Session), "{pod}");
        assert!(!node.may_become_busy);

        // The check before a removal agrees.
        let objects = &world.objects;
        let view = View { objects, cached: objects, now: time(NOW), from_files: false };
        let judges = crate::fleets::Judges::new(crate::fleets::owners(), view);
        let session = crate::fleets::sessions::on_node(judges, view, &"n0".into());
        assert_eq!(session.is_some_and(|it| it.starts_with("pod default/work-0, ")), node.busy);
    }
}

#[test]
fn nine_small_sessions_on_nine_nodes_keep_all_nine() {
    let placed = (0..9).flat_map(|at| {
        let name = format!("n{at}");
        let pod = owned(pod("work", at, "1100m", &name), &deployment("set", 9, "1"));
        let pod = with(pod, json!({"metadata": {"annotations": {SAFE: "on-completion"}}}));
        [node(&name), pod]
    });
    let world = World::of(placed);
    assert_eq!((world.busy_nodes().len(), world.floor()), (9, 9));
}
