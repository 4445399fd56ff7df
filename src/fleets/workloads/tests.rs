//! Deployments, StatefulSets and Rollouts.

use crate::fleets::tests::*;

fn replica_set(owner: &Value, revision: u32) -> Value {
    let name = format!("{}-r{revision}", owner["metadata"]["name"].as_str().unwrap());
    let patch = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}});
    let set = owned(with(owner.clone(), patch), owner);
    annotated(set, "deployment.kubernetes.io/revision", &revision.to_string())
}

/// Ten pods of 1 CPU on three nodes, of a ReplicaSet of `owner`.
fn running(owner: &Value) -> World {
    let set = replica_set(owner, 1);
    let pods: Vec<_> =
        (0..10).map(|at| owned(pod("web", at, "1", &format!("n{}", at / 4)), &set)).collect();
    World::of(pods.into_iter().chain(["n0", "n1", "n2"].map(node)).chain([set, owner.clone()]))
}

#[test]
fn a_plain_workload_is_followed_only_if_it_opts_in() {
    let web = deployment("web", 20, "1");
    let mut world = running(&web);
    assert_eq!((world.now().fleets.len(), world.count(Role::Other), world.floor()), (0, 10, 3));
    world.put(&followed(web.clone()));
    assert_eq!((world.count(Role::Replica), world.floor()), (10, 5));

    world.put(&hpa("web", 1, 50));
    world.put(&annotated(web, "fleetnode.dev/follow", "false"));
    assert!(world.now().fleets.is_empty() && world.now().problems.is_empty());
}

#[test]
fn a_rollout_surges_by_its_strategy() {
    let web = followed(deployment("web", 10, "1"));
    let mut world = running(&web);
    assert_eq!((world.demand("web").surge, world.floor()), (0, 3));
    world.put(&replica_set(&web, 2));
    assert_eq!((world.count(Role::Outgoing), world.floor()), (10, 4));
    for (spec, surge) in [
        (json!({}), 3),
        (json!({"strategy": {"rollingUpdate": {"maxSurge": 7}}}), 7),
        (json!({"strategy": {"rollingUpdate": {"maxSurge": "200%"}}}), 10),
        (json!({"strategy": {"type": "Recreate"}}), 0),
        (json!({"paused": true}), 0),
    ] {
        world.put(&with(web.clone(), json!({"spec": spec})));
        assert_eq!(world.demand("web").surge, surge, "{spec}");
    }
}

#[test]
fn the_size_is_a_running_pods_until_the_template_changes() {
    let web = followed(deployment("web", 10, "900m"));
    let mut world = running(&web);
    assert_eq!(world.demand("web").shape.requests.cpu, 1000, "with the injected sidecar");
    world.put(&followed(deployment("web", 10, "2")));
    assert_eq!((world.demand("web").shape.requests.cpu, world.count(Role::Outgoing)), (2000, 10));
}

#[test]
fn a_rollout_shows_in_the_status_when_no_pod_is_in_sight() {
    let status = json!({"status": {"replicas": 12, "updatedReplicas": 4}});
    let world = World::of([with(followed(deployment("web", 10, "1")), status)]);
    assert_eq!(known(&world.demand("web")), [13]);
}

#[test]
fn a_stateful_set_rolls_without_surge() {
    let patch = json!({"kind": "StatefulSet", "status": {"updateRevision": "db-new"}});
    let db = with(followed(deployment("db", 2, "1")), patch);
    let revised = |at, revision| {
        let labels = json!({"metadata": {"labels": {"controller-revision-hash": revision}}});
        with(owned(pod("db", at, "1", "n0"), &db), labels)
    };
    let world = World::of([revised(0, "db-old"), revised(1, "db-new"), node("n0"), db.clone()]);
    assert_eq!((world.count(Role::Outgoing), world.count(Role::Replica)), (1, 1));
    assert_eq!(world.demand("db").surge, 0);
}

#[test]
fn an_argo_rollout_may_borrow_its_template() {
    let kind = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"});
    let blue_green = json!({"spec": {"strategy": {"blueGreen": {}}}});
    let rollout = with(with(deployment("web", 10, "1"), kind.clone()), blue_green);
    let mut world = running(&rollout);
    world.put(&with(hpa("web", 1, 50), json!({"spec": {"scaleTargetRef": kind}})));
    assert_eq!((world.count(Role::Replica), world.objects.target_kinds().len()), (10, 1));

    world.put(&deployment("base", 0, "2"));
    world.put(&with(rollout, json!({"spec": {"template": null, "workloadRef": {"name": "base"}}})));
    let demand = world.demand("web");
    assert_eq!(
        (&*demand.fleet.kind, demand.shape.requests.cpu, demand.surge),
        ("Rollout", 2000, 10)
    );
}

#[test]
fn a_job_with_a_deployments_labels_is_not_one_of_its_replicas() {
    let migration =
        owned(pod("web", 0, "3", "n0"), &object("batch/v1", "Job", "migrate", json!({})));
    let orphan = pod("web", 1, "1", "n0");
    let world = World::of([followed(deployment("web", 2, "1")), migration, orphan, node("n0")]);
    assert_eq!((world.count(Role::Replica), world.count(Role::Other)), (1, 1));
}

#[test]
fn in_files_any_edit_of_a_deployments_pods_starts_a_rollout() {
    let web = followed(deployment("web", 10, "1"));
    let mut image = web.clone();
    image["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2".into();
    let tolerant =
        json!({"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}});
    let mut world = running(&web);
    world.from_files = true;
    for (edited, outgoing) in [(web.clone(), 0), (image, 10), (with(web, tolerant), 10)] {
        world.put(&edited);
        assert_eq!(world.count(Role::Outgoing), outgoing, "{edited}");
    }
}

#[test]
fn priorities_come_from_the_expanders_config_map() {
    let expander = |namespace: &str, text: &str| {
        let map = object("v1", "ConfigMap", "cluster-autoscaler-priority-expander", json!({}));
        with(map, json!({"metadata": {"namespace": namespace}, "data": {"priorities": text}}))
    };
    let mut world = World::of([expander("autoscaler", "10:\n- .*\n50:\n- ame\n90:\n- ^spot")]);
    assert_eq!(world.now().priorities, [("games".into(), 50)]);
    world.put(&expander("tenant", "99: [games]"));
    assert_eq!((world.now().priorities.len(), world.now().problems.len()), (0, 1));
    world.put(&expander("kube-system", "7: [games]"));
    world.put(&expander("kube-system", "8: ['(']"));
    assert_eq!(world.now().priorities, [("games".into(), 7)]);
    assert!(
        world.now().problems[0].contains("data.priorities.8: \"(\" is not a regular expression")
    );
}

#[test]
fn a_rollout_past_its_deadline_is_stalled() {
    let web = followed(deployment("web", 10, "1"));
    for (reason, stalled) in [("ProgressDeadlineExceeded", true), ("ReplicaSetCreateError", false)]
    {
        let conditions = json!([{"type": "Progressing", "status": "False", "reason": reason}]);
        let world = World::of([with(web.clone(), json!({"status": {"conditions": conditions}}))]);
        assert_eq!(world.demand("web").rollout_stalled, stalled);
    }
}
