//! The replies that differ between clients, or need a rare state, byte by byte.

use std::time::Duration;

use fleetnode_core::cloud::{
    AutoscalingOptions, Bounds, Group, Instance, InstanceState, LaunchFailure,
};
use fleetnode_core::cluster::NodeShape;
use fleetnode_core::pod::{Effect, Taint};
use fleetnode_core::resources::Resources;
use prost::Message;

use super::{instances, options, proto, template};

#[path = "../../../tests/e2e/serve/bytes.rs"]
mod bytes;

use bytes::{double, int, nested, text};

/// Three durations in seconds, as clients up to 1.34 have them.
fn old(seconds: [i64; 3]) -> Vec<u8> {
    (3..).zip(seconds).flat_map(|(field, s)| nested(field, &[int(1, s * 1_000_000_000)])).collect()
}

/// The same, as clients from 1.34.2 have them.
fn new(seconds: [i64; 3]) -> Vec<u8> {
    (8..).zip(seconds).flat_map(|(field, seconds)| nested(field, &[int(1, seconds)])).collect()
}

#[test]
fn options_start_from_either_generation_and_are_sent_in_both() {
    let mut tags = AutoscalingOptions::default();
    tags.scale_down_utilization_threshold = Some(0.7);
    tags.scale_down_unneeded_time = Some(Duration::from_secs(90));
    tags.ignore_daemon_sets_utilization = Some(true);
    let (given, merged) = ([600, 1200, 900], [90, 1200, 900]);
    let want = [double(1, 0.7), double(2, 0.4), old(merged), int(6, 1), int(7, 1), new(merged)];

    for durations in [old(given), new(given), [old([1, 2, 3]), new(given)].concat()] {
        let defaults = [double(1, 0.5), double(2, 0.4), int(6, 1), durations].concat();
        let defaults = Message::decode(&*defaults).unwrap();
        let reply = options::merge(&tags, Some(defaults)).unwrap();
        assert_eq!(reply.encode_to_vec(), want.concat());
    }
}

#[test]
fn a_duration_of_zero_is_still_sent_to_old_clients() {
    let mut tags = AutoscalingOptions::default();
    tags.scale_down_unready_time = Some(Duration::ZERO);
    let reply = options::merge(&tags, Some(Default::default())).unwrap();
    let want = [old([0; 3]), nested(8, &[]), nested(9, &[]), nested(10, &[])];
    assert_eq!(reply.encode_to_vec(), want.concat());
}

fn entry(field: u64, key: &str, value: &str) -> Vec<u8> {
    nested(field, &[text(1, key), text(2, value)])
}

fn amounts(field: u64, amounts: &[(&str, &str)]) -> Vec<u8> {
    let entry = |(name, amount)| nested(field, &[text(1, name), nested(2, &[text(1, amount)])]);
    amounts.iter().copied().flat_map(entry).collect()
}

fn assert_template(model: Result<NodeShape, String>, parts: [&[Vec<u8>]; 3]) {
    let ready = nested(4, &[text(1, "Ready"), text(2, "True")]);
    let node = [nested(1, parts[0]), nested(2, parts[1]), nested(3, &[parts[2].concat(), ready])];
    let reply = template::reply(&"gpu".into(), model.map(Into::into));
    assert_eq!(reply.encode_to_vec(), [nested(1, &node), nested(2, &node)].concat());
}

#[test]
fn the_template_is_a_bare_node_in_both_fields() {
    let mut allocatable = Resources::new(3920, 1000, 29);
    allocatable.set("nvidia.com/gpu", 1);
    let shape = NodeShape {
        labels: [("tier".into(), "games".into())].into(),
        taints: vec![Taint { key: "gpu".into(), value: "yes".into(), effect: Effect::NoExecute }],
        capacity: Resources::new(4000, 2000, 29),
        allocatable,
    };
    let metadata = [
        text(1, "template-gpu"),
        entry(11, "kubernetes.io/hostname", "template-gpu"),
        entry(11, "tier", "games"),
    ];
    let spec = [nested(5, &[text(1, "gpu"), text(2, "yes"), text(3, "NoExecute")])];
    let status = [
        amounts(1, &[("cpu", "4000m"), ("memory", "2000"), ("pods", "29")]),
        amounts(
            2,
            &[("cpu", "3920m"), ("memory", "1000"), ("nvidia.com/gpu", "1"), ("pods", "29")],
        ),
    ];
    assert_template(Ok(shape), [&metadata, &spec, &status]);
}

#[test]
fn a_broken_template_is_a_node_that_fits_no_pod() {
    let broken = "fleetnode.dev/no-template";
    let metadata = [
        text(1, "template-gpu"),
        entry(11, "kubernetes.io/hostname", "template-gpu"),
        entry(12, broken, "no such type"),
    ];
    let spec = [nested(5, &[text(1, broken), text(2, ""), text(3, "NoSchedule")])];
    let status =
        [1, 2].map(|field| amounts(field, &[("cpu", "0m"), ("memory", "0"), ("pods", "0")]));
    assert_template(Err("no such type".into()), [&metadata, &spec, &status]);
}

#[test]
fn instances_carry_their_state_and_placeholders_the_failure() {
    use InstanceState::{Inactive, Pending, Running, Terminating};
    let mut group = Group::new("games".into(), Bounds { min: 0, max: 9 });
    (group.desired, group.zones) = (3, vec!["z".into()]);
    group.instances = [("a", Running), ("b", Pending), ("c", Terminating), ("d", Inactive)]
        .map(|(id, state)| Instance::new(id.into(), id, state))
        .into();
    let listed = |id, status: &[_]| nested(1, &[text(1, id), nested(2, status)]);

    for class in [None, Some(1), Some(99)] {
        group.launch_failure = class.map(|class| LaunchFailure {
            at: Default::default(),
            out_of_capacity: class == 1,
            message: "no".into(),
        });
        let code = text(1, "placeholder-cannot-be-fulfilled");
        let error = class.map(|class| nested(2, &[code, text(2, "no"), int(3, class)]));
        let status = [int(1, 2), error.unwrap_or_default()];
        let states = [[int(1, 1)], [int(1, 2)], [int(1, 3)]];
        let want = [
            listed("a", &states[0]),
            listed("b", &states[1]),
            listed("c", &states[2]),
            listed("aws:///z/i-placeholder-games-2", &status),
        ];
        let reply = proto::NodeGroupNodesResponse { instances: instances::list(&group) };
        assert_eq!(reply.encode_to_vec(), want.concat());
    }
}
