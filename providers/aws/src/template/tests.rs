//! Template nodes from instance types and tags.

use std::time::Duration;

use fleetnode_core::pod::{Effect, Taint};

use super::*;
use crate::fake::{asg, machine};

const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template";

fn group(machines: &[Machine], tags: &[(&str, &str)], managed: Option<NodeGroup>) -> Group {
    let mut asg = asg("games", &[]);
    asg.group.tags.extend(tags.iter().map(|(key, it)| (format!("{PREFIX}/{key}"), it.to_string())));
    let machines = Ok(machines.iter().map(|machine| (machine.clone(), None)).collect());
    complete(&asg, &Hardware { machines, managed, warnings: Vec::new() }, "us-east-1")
}

fn tagged(tags: &[(&str, &str)]) -> Group {
    group(&[machine("m5.xlarge", 4, 16)], tags, None)
}

fn room(group: &Group) -> (i64, i64, i64) {
    let room = &group.template.as_ref().unwrap().allocatable;
    (room.cpu, room.memory >> 20, room.pods)
}

#[test]
fn allocatable_leaves_room_for_the_kubelet_and_the_system() {
    assert_eq!(room(&tagged(&[])), (3920, 14162, 58));
    assert_eq!(tagged(&[]).template.unwrap().allocatable.get("ephemeral-storage"), 17 << 30);
    for (vcpus, network_pods, cpu, pods) in
        [(1, 4, 940, 4), (2, 17, 1930, 17), (16, 234, 15890, 110), (96, 737, 95690, 250)]
    {
        let machine = Machine { network_pods: Some(network_pods), ..machine("x", vcpus, 64) };
        let (got_cpu, _, got_pods) = room(&group(&[machine], &[], None));
        assert_eq!((got_cpu, got_pods), (cpu, pods));
    }
}

#[test]
fn a_mixed_group_has_the_smallest_of_each_resource() {
    let gpu = Machine { accelerators: vec![("nvidia.com/gpu", 1)], ..machine("g", 8, 16) };
    let group = group(&[gpu, machine("r", 4, 32)], &[], None);
    assert_eq!((room(&group), group.mixed), ((3920, 14162, 58), true));
    assert_eq!(group.template.unwrap().allocatable.get("nvidia.com/gpu"), 0);
}

#[test]
fn tags_give_labels_taints_resources_and_options() {
    let group = tagged(&[
        ("label/example.com/pool", ""),
        ("label/kubernetes.io/os", "windows"),
        ("taint/example.com/only", ":NoExecute"),
        ("resources/cpu", "3500m"),
        ("resources/pods", "110"),
        ("resources/example.com/seat", "4"),
        ("autoscaling-options/scaledownutilizationthreshold", "0.25"),
        ("autoscaling-options/scaledownunneededtime", "1.5h"),
        ("autoscaling-options/ignoredaemonsetsutilization", "T"),
    ]);
    assert_eq!((room(&group), group.warnings.len()), ((3500, 13590, 110), 0));
    let (node, options) = (group.template.unwrap(), group.options);
    assert_eq!(
        (&*node.labels["example.com/pool"], &*node.labels["kubernetes.io/os"]),
        ("", "windows")
    );
    let taint =
        Taint { key: "example.com/only".into(), value: "".into(), effect: Effect::NoExecute };
    assert_eq!((&node.taints, node.capacity.get("example.com/seat")), (&vec![taint], 4));
    assert_eq!(options.scale_down_utilization_threshold, Some(0.25));
    assert_eq!(options.scale_down_unneeded_time, Some(Duration::from_secs(5400)));
    assert_eq!(options.ignore_daemon_sets_utilization, Some(true));
    assert_eq!(options.scale_down_unready_time, None);
}

#[test]
fn a_malformed_tag_is_reported_by_name_and_skipped() {
    let clean = tagged(&[]);
    for (key, value) in [
        ("taint/a", "NoSchedule"),
        ("taint/a", "a:b:NoSchedule"),
        ("resources/memory", "4GB"),
        ("resources/cpu", "-1"),
        ("label/", "x"),
        ("labels/pool", "x"),
        ("autoscaling-options/scaledownutilizationthreshold", "NaN"),
        ("autoscaling-options/scaledownunreadytime", "10"),
        ("autoscaling-options/ignoredaemonsetsutilization", "yes"),
        ("autoscaling-options/maxnodeprovisiontime", "10m"),
    ] {
        let group = tagged(&[(key, value)]);
        assert_eq!((&group.template, &group.options), (&clean.template, &clean.options));
        assert!(group.warnings[0].starts_with(&format!("tag {PREFIX}/{key} is skipped")));
    }
    assert_eq!(room(&tagged(&[("resources/pods", "9e99")])), (3920, 0, i64::MAX));
}

#[test]
fn a_managed_node_group_beats_the_tags() {
    let taint = Taint { key: "a".into(), value: "eks".into(), effect: Effect::NoSchedule };
    let managed = NodeGroup {
        labels: [("pool".into(), "eks".into())].into(),
        taints: vec![taint.clone()],
        tags: [(format!("{PREFIX}/resources/cpu"), "2".into())].into(),
        disk_gib: Some(100),
    };
    let tags = [("label/pool", "asg"), ("taint/a", "asg:NoSchedule"), ("resources/cpu", "3")];
    let node = group(&[machine("m5.xlarge", 4, 16)], &tags, Some(managed)).template.unwrap();
    assert_eq!((&*node.labels["pool"], &node.taints), ("eks", &vec![taint]));
    assert_eq!((node.allocatable.cpu, node.capacity.get("ephemeral-storage")), (2000, 100 << 30));
}
