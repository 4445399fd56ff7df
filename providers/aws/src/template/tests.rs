//! Template nodes from instance types and tags.

use std::time::Duration;

use fleetnode_core::pod::{Effect, Taint};

use super::*;
use crate::fake::{asg, machine};

const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template";

fn complete(launches: Vec<Launch>, tags: &[(&str, &str)], managed: Option<NodeGroup>) -> Group {
    let mut group = asg("games", &[]).group;
    group.zones.push("us-east-1b".to_owned());
    group.tags.extend(tags.iter().map(|(key, it)| (format!("{PREFIX}/{key}"), it.to_string())));
    let zone_ids = [("us-east-1a", "use1-az6"), ("us-east-1b", "use1-az1")];
    let zone_ids = zone_ids.map(|(name, id)| (name.to_owned(), id.to_owned())).into();
    let hardware = Hardware { launches: Ok(launches), managed, zone_ids, warnings: Vec::new() };
    Template::of(&group, &hardware, "us-east-1").complete(group)
}

fn group(machines: &[Machine], tags: &[(&str, &str)], managed: Option<NodeGroup>) -> Group {
    let launch = |machine: &Machine| Launch { machine: machine.clone(), ..Launch::default() };
    complete(machines.iter().map(launch).collect(), tags, managed)
}

/// An m5.xlarge with an image of this name, and these volumes.
fn launch(image: &str, volumes: &[(&str, i64)]) -> Launch {
    let windows = image.starts_with("Windows");
    let image = Some(Image { name: image.to_owned(), windows, ..Image::default() });
    let volumes = volumes.iter().map(|(device, gib)| (format!("/dev/{device}"), *gib)).collect();
    let settings = Settings { volumes, ..Settings::default() };
    Launch { machine: machine("m5.xlarge", 4, 16), settings, image }
}

fn managed(ami_type: &str) -> Option<NodeGroup> {
    Some(NodeGroup { ami_type: Some(ami_type.to_owned()), ..NodeGroup::default() })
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
        let (got_cpu, _, got_pods) =
            room(&group(&[machine], &[], managed("AL2023_x86_64_STANDARD")));
        assert_eq!((got_cpu, got_pods), (cpu, pods));
    }
}

#[test]
fn a_mixed_group_has_the_smallest_of_each_resource() {
    let gpu = Machine { accelerators: vec![("nvidia.com/gpu", 1)], ..machine("g", 8, 16) };
    let group = group(&[gpu, machine("r", 4, 32)], &[], None);
    assert_eq!((room(&group), group.mixed), ((3920, 14162, 58), true));
    assert_eq!(group.template.unwrap().allocatable.get("nvidia.com/gpu"), 0);
    let types = group.types.iter().map(|node| {
        (&*node.labels["node.kubernetes.io/instance-type"], node.allocatable.get("nvidia.com/gpu"))
    });
    assert_eq!(types.collect::<Vec<_>>(), [("r", 0), ("g", 1)]);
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
    assert_eq!(room(&tagged(&[("resources/pods", "9e99")])), (3920, 14162, i64::MAX));
}

#[test]
fn a_managed_node_group_beats_the_tags() {
    let taint = Taint { key: "a".into(), value: "eks".into(), effect: Effect::NoSchedule };
    let managed = NodeGroup {
        updating: false,
        labels: [("pool".into(), "eks".into())].into(),
        taints: vec![taint.clone()],
        tags: [(format!("{PREFIX}/resources/cpu"), "2".into())].into(),
        ami_type: None,
        disk_gib: Some(100),
    };
    let tags = [("label/pool", "asg"), ("taint/a", "asg:NoSchedule"), ("resources/cpu", "3")];
    let node = group(&[machine("m5.xlarge", 4, 16)], &tags, Some(managed)).template.unwrap();
    assert_eq!((&*node.labels["pool"], &node.taints), ("eks", &vec![taint]));
    assert_eq!((node.allocatable.cpu, node.capacity.get("ephemeral-storage")), (2000, 100 << 30));
}

#[test]
fn a_template_has_the_old_names_of_labels_and_each_zone_has_its_own() {
    let group = tagged(&[("label/kubernetes.io/arch", "arm64")]);
    let node = group.template.unwrap();
    for (label, value) in [
        ("beta.kubernetes.io/os", "linux"),
        ("beta.kubernetes.io/arch", "arm64"),
        ("beta.kubernetes.io/instance-type", "m5.xlarge"),
        ("failure-domain.beta.kubernetes.io/region", "us-east-1"),
        ("failure-domain.beta.kubernetes.io/zone", "us-east-1a"),
        ("topology.k8s.aws/zone-id", "use1-az6"),
    ] {
        assert_eq!(node.labels[label], value);
    }
    assert_eq!(group.zone_labels["us-east-1b"]["topology.k8s.aws/zone-id"], "use1-az1");
    let node = tagged(&[("label/topology.kubernetes.io/zone", "us-east-1b")]).template.unwrap();
    assert_eq!(node.labels["topology.k8s.aws/zone-id"], "use1-az1");
}

#[test]
fn a_gpu_node_has_its_label_and_the_adapters_of_its_launch_template() {
    let mut launch = launch("", &[]);
    (launch.machine.accelerators, launch.settings.efas) = (vec![("nvidia.com/gpu", 8)], 4);
    let node = complete(vec![launch], &[], None).template.unwrap();
    assert_eq!(node.labels["nvidia.com/gpu.present"], "true");
    assert_eq!(node.allocatable.get("vpc.amazonaws.com/efa"), 4);
    assert!(!tagged(&[]).template.unwrap().labels.contains_key("nvidia.com/gpu.present"));
}

#[test]
fn huge_pages_come_out_of_memory() {
    let group = tagged(&[("resources/hugepages-2Mi", "2Gi"), ("resources/hugepages-1Gi", "6Gi")]);
    assert_eq!(room(&group), (3920, 14162 - 8192, 58));
    assert_eq!(room(&tagged(&[("resources/hugepages-1Gi", "64Gi")])).1, 0);
}

#[test]
fn each_image_has_its_own_reserve_and_limit_on_pods() {
    let small = Machine { network_pods: Some(17), ..machine("t3.medium", 2, 4) };
    let large = Machine { network_pods: Some(234), ..machine("m5.4xlarge", 16, 64) };
    let more_pods = [("resources/pods", "110")];
    for (machine, tags, managed, memory, pods) in [
        (&small, &more_pods[..], None, 3246, 110),
        (&small, &more_pods, managed("BOTTLEROCKET_x86_64"), 2223, 110),
        (&large, &[], None, 57691, 234),
        (&large, &[], managed("CUSTOM"), 57691, 234),
        (&large, &[], managed("AL2023_x86_64_STANDARD"), 57691, 110),
    ] {
        let (_, got_memory, got_pods) = room(&group(std::slice::from_ref(machine), tags, managed));
        assert_eq!((got_memory, got_pods), (memory, pods), "{}", machine.name);
    }
}

#[test]
fn a_windows_node_holds_the_pods_of_one_interface() {
    let image = "Windows_Server-2022-English-Core-EKS_Optimized-1.31-2025.01.15";
    for (group, build) in [
        (complete(vec![launch(image, &[])], &[], None), Some("10.0.20348")),
        (
            complete(vec![launch("", &[])], &[], managed("WINDOWS_CORE_2019_x86_64")),
            Some("10.0.17763"),
        ),
        (tagged(&[("label/kubernetes.io/os", "windows")]), None),
    ] {
        let node = group.template.unwrap();
        let addresses = node.allocatable.get("vpc.amazonaws.com/PrivateIPv4Address");
        assert_eq!((node.allocatable.pods, addresses), (14, 14));
        assert_eq!(node.labels["beta.kubernetes.io/os"], "windows");
        assert_eq!(node.labels.get("node.kubernetes.io/windows-build").map(String::as_str), build);
    }
}

#[test]
fn pods_use_the_root_volume_except_on_bottlerocket_and_a_guess_is_marked() {
    const BOTTLEROCKET: &str = "bottlerocket-aws-k8s-1.31-x86_64-v1.30.0";
    for (image, volumes, gib, guessed) in [
        (BOTTLEROCKET, &[("xvda", 10), ("xvdb", 200)][..], 200, false),
        (BOTTLEROCKET, &[("xvda", 50), ("xvdb", 30)], 30, false),
        (BOTTLEROCKET, &[("xvda", 50)], 20, true),
        ("", &[("xvda", 10), ("xvdb", 200)], 200, false),
        ("", &[("sda1", 10), ("xvdb", 200)], 10, true),
        ("", &[("xvdb", 500), ("xvda", 80)], 80, true),
        ("", &[("xvda", 80)], 80, false),
        ("", &[("sdf", 500)], 20, true),
        ("", &[], 20, true),
        ("Windows", &[], 50, true),
    ] {
        let group = complete(vec![launch(image, volumes)], &[], None);
        let disk = group.template.unwrap().capacity.get("ephemeral-storage") >> 30;
        assert_eq!((disk, group.disk_guessed), (gib, guessed), "{image} {volumes:?}");
    }
    assert!(!tagged(&[("resources/ephemeral-storage", "100G")]).disk_guessed);
}
