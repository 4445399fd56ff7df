//! Agones' objects in manifests.

use crate::fleets::tests::files::{EVENT, WEB, parse, refused};

#[test]
fn a_kind_in_the_wrong_group_is_pointed_out() {
    let cluster = parse(EVENT.replace("autoscaling.agones.dev/v1", "agones.dev/v1")).unwrap();
    let skipped = "its API group is not autoscaling.agones.dev; skipped";
    assert_eq!(cluster.problems, [format!("a.yaml: FleetAutoscaler default/arena: {skipped}")]);
}

#[test]
fn a_counter_policy_needs_a_fleet_but_not_its_servers() {
    let policy = "{type: Counter, counter: {key: players, bufferSize: 100, minCapacity: MIN, maxCapacity: 9000}}";
    let export = format!(
        "{{apiVersion: agones.dev/v1, kind: Fleet, metadata: {{name: web}},
           spec: {{replicas: 400, template: {{spec: {{counters: {{players: {{capacity: 10}}}}}}}}}},
           status: {{replicas: 400, allocatedReplicas: BUSY, counters: {{players: {{capacity: 4000, count: 50}}}}}}}}\n---\n\
         {{apiVersion: autoscaling.agones.dev/v1, kind: FleetAutoscaler, metadata: {{name: web}},
           spec: {{fleetName: web, policy: {policy}}}}}"
    );
    for (min, busy, replicas) in [("100", "5", 15), ("205", "5", 21), ("100", "50", 50)] {
        let cluster = parse(export.replace("MIN", min).replace("BUSY", busy)).unwrap();
        assert_eq!(cluster.fleets[0].replicas, replicas, "{min} {busy}");
    }
    let scaler = format!(
        "{WEB}---\n{{apiVersion: fleetnode.dev/v1alpha1, kind: FleetScaler, metadata: {{name: web}},
           spec: {{scaleTargetRef: {{name: web}}, policy: {policy}}}}}"
    );
    refused(scaler.replace("MIN", "100"), "FleetScaler default/web: spec.policy: Counter and List");
}

#[test]
fn in_files_a_policy_must_fit_its_fleet() {
    let counter = "{apiVersion: autoscaling.agones.dev/v1, kind: FleetAutoscaler, metadata: {name: c}, \
        spec: {fleetName: arena, policy: {type: Counter, counter: {key: rooms, bufferSize: 5, maxCapacity: 9}}}}";
    refused(format!("{EVENT}\n---\n{counter}"), "default/c: spec.policy: the Fleet's");
}
