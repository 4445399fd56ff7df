//! From the constraints in real objects to floors.

use super::*;

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// The fleet `web`, of which three pods fit a node, with more in its pods' spec.
fn web(replicas: u32, spec: Value) -> Value {
    with(
        followed(deployment("web", replicas, "1100m")),
        json!({"spec": {"template": {"spec": spec}}}),
    )
}

fn avoiding(app: &str, more: Value) -> Value {
    let term =
        with(json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}), more);
    json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
}

/// The floor with two nodes, each of which runs a small pod of `db` with this patch.
fn floor_beside(db: Value, objects: impl IntoIterator<Item = Value>) -> u32 {
    let on = |at: u32| {
        [node(&format!("n{at}")), with(pod("db", at, "100m", &format!("n{at}")), db.clone())]
    };
    World::of(on(0).into_iter().chain(on(1)).chain(objects)).floor()
}

fn cluster_wide(version: &str, kind: &str, name: &str, fields: Value) -> Value {
    with(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}), fields)
}

#[test]
fn host_names_and_match_fields_rule_nodes_out() {
    let wanted = |key, operator, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    for (term, floor) in [
        (json!({"matchExpressions": [wanted(HOST, "NotIn", &["n0", "n1"])]}), 4),
        (json!({"matchFields": [wanted("metadata.name", "NotIn", &["n0"])]}), 3),
        (json!({"matchExpressions": [wanted(HOST, "Exists", &[])]}), 2),
    ] {
        let affinity =
            json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}});
        assert_eq!(floor_beside(json!({}), [web(6, affinity)]), floor, "{term}");
    }
}

#[test]
fn anti_affinity_holds_both_ways_within_its_namespaces() {
    let (none, elsewhere) = (json!({}), json!({"metadata": {"namespace": "shop"}}));
    let shop =
        cluster_wide("v1", "Namespace", "shop", json!({"metadata": {"labels": {"team": "a"}}}));
    let team = |name| json!({"namespaceSelector": {"matchLabels": {"team": name}}});
    for (db, own, floor) in [
        (&none, avoiding("db", json!({})), 4),
        (&json!({"spec": avoiding("web", json!({}))}), none.clone(), 4),
        (&none, avoiding("web", json!({})), 6),
        (&elsewhere, avoiding("db", json!({})), 2),
        (&elsewhere, avoiding("db", json!({"namespaces": ["shop"]})), 4),
        (&elsewhere, avoiding("db", team("a")), 4),
        (&elsewhere, avoiding("db", team("b")), 2),
        (&none, avoiding("db", json!({"matchLabelKeys": ["pod-template-hash"]})), 2),
        (&none, avoiding("web", json!({"matchLabelKeys": ["pod-template-hash"]})), 6),
    ] {
        assert_eq!(
            floor_beside(db.clone(), [web(6, own.clone()), shop.clone()]),
            floor,
            "{db} {own}"
        );
    }
}

#[test]
fn fleets_that_avoid_each_other_get_nodes_of_their_own() {
    let db = followed(deployment("db", 2, "100m"));
    let plan = World::of([web(2, avoiding("db", json!({}))), db]).plan(NOW);
    assert_eq!((plan.groups[0].floor, plan.warnings.len()), (2, 0));
}

#[test]
fn a_spread_counts_the_pods_that_its_selector_matches() {
    for (selector, floor) in [
        (json!({"matchLabels": {"app": "web"}}), 3),
        (json!({"matchLabels": {"app": "x"}}), 1),
        (Value::Null, 1),
    ] {
        let spread = json!({"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
        let web = web(3, json!({"topologySpreadConstraints": [spread]}));
        assert_eq!(World::of([web, node("foreign")]).floor(), floor, "{selector}");
    }
}

#[test]
fn a_host_port_is_shared_only_on_different_addresses() {
    let on = |address: &str| {
        let port = json!({"containerPort": 53, "hostPort": 53, "hostIP": address});
        json!({"containers": [{"name": "main", "ports": [port]}]})
    };
    for (daemon, own, floor) in [
        ("10.0.0.1", "10.0.0.2", 5),
        ("10.0.0.1", "10.0.0.1", 0),
        ("", "10.0.0.2", 0),
        ("10.0.0.1", "0.0.0.0", 0),
    ] {
        let set = with(
            deployment("dns", 0, "1"),
            json!({"kind": "DaemonSet", "spec": {"template": {"spec": on(daemon)}}}),
        );
        assert_eq!(World::of([set, web(5, on(own))]).floor(), floor, "{daemon} {own}");
    }
}

fn ebs() -> Value {
    let default = json!({"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    cluster_wide(
        "storage.k8s.io/v1",
        "StorageClass",
        "gp3",
        json!({"metadata": default, "provisioner": "ebs.csi.aws.com"}),
    )
}

#[test]
fn volumes_stay_within_the_attach_limit() {
    let volumes = json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]);
    let mut world = World::of([web(60, with(pod_spec("10m"), json!({"volumes": volumes})))]);
    assert!(world.plan(NOW).warnings[0].contains("persistent volume"));
    world.put(&ebs());
    assert_eq!(world.floor(), 3);
    let drivers =
        json!({"spec": {"drivers": [{"name": "ebs.csi.aws.com", "allocatable": {"count": 10}}]}});
    world.put(&node("n0"));
    world.put(&cluster_wide("storage.k8s.io/v1", "CSINode", "n0", drivers));
    assert_eq!(world.floor(), 6);
}

#[test]
fn a_stateful_sets_replicas_go_back_to_their_volumes() {
    let claims = json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    let in_a = with(node("n0"), json!({"metadata": {"labels": {ZONE: "a"}}}));
    let mut world = World::of([with(web(3, json!({})), claims), ebs(), in_a]);
    for (ordinal, zone) in ["a", "b"].into_iter().enumerate() {
        let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
        let spec = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
        world.put(&cluster_wide("v1", "PersistentVolume", zone, spec));
        world.put(&object(
            "v1",
            "PersistentVolumeClaim",
            &format!("data-web-{ordinal}"),
            json!({"volumeName": zone}),
        ));
    }
    let plan = world.plan(NOW);
    assert_eq!((plan.groups[0].floor, plan.unplaced[0].replicas), (1, 1));
    assert!(plan.unplaced[0].reason.contains("volume"), "{:?}", plan.unplaced);
}

#[test]
fn of_the_pods_that_share_a_read_write_once_pod_claim_one_gets_a_node() {
    let volumes =
        json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]});
    let claim =
        |mode| object("v1", "PersistentVolumeClaim", "data", json!({"accessModes": [mode]}));
    let mut world = World::of([web(9, volumes.clone()), ebs(), claim("ReadWriteMany")]);
    assert_eq!(world.floor(), 3);
    world.put(&claim("ReadWriteOncePod"));
    assert_eq!((world.floor(), world.demand("web").replicas), (1, 1));

    let mounting = |app, at, node| with(pod(app, at, "1100m", node), json!({"spec": volumes}));
    for at in 0..9 {
        world.put(&mounting("web", at, ""));
    }
    assert_eq!((world.floor(), world.now().pending.len()), (1, 1));
    world.put(&node("foreign"));
    world.put(&mounting("backup", 0, "foreign"));
    assert_eq!((world.floor(), world.now().pending.len()), (0, 0));
    assert!(world.demand("web").decided_by.contains("ReadWriteOncePod claim data"));
}
