//! A group's instances as cluster-autoscaler names them, placeholders included.

use fleetnode_core::cloud::{Group, InstanceId, InstanceState, LaunchFailure};
use tonic::Status;

use super::proto::instance_status::InstanceState as WireState;
use super::proto::{self, ExternalGrpcNode, InstanceErrorInfo, InstanceStatus};
use crate::executor::Request;
use crate::serve::shorten;

const PLACEHOLDER: &str = "i-placeholder-";
/// With [`MESSAGE_BYTES`], this keeps a reply under the client's limit of 4 MiB.
const MOST_PLACEHOLDERS: usize = 5000;
const MESSAGE_BYTES: usize = 300;
const OUT_OF_RESOURCES: i32 = 1;
const OTHER_ERROR: i32 = 99;

/// The instances, and a placeholder for each unit of desired capacity that has none.
pub(super) fn list(group: &Group) -> Vec<proto::Instance> {
    let real = group.instances.iter().filter_map(|instance| {
        let state = match instance.state {
            InstanceState::Pending => WireState::InstanceCreating,
            InstanceState::Running => WireState::InstanceRunning,
            InstanceState::Terminating => WireState::InstanceDeleting,
            // Listed with no Node, it would be taken for a failed launch and deleted.
            InstanceState::Inactive => return None,
        };
        Some(listed(instance.provider_id.to_string(), state, None))
    });
    let zone = group.zones.first().map_or("unknown", String::as_str);
    let error = group.launch_failure.as_ref().map(error_info);
    let missing = (group.desired - group.missing()..group.desired).take(MOST_PLACEHOLDERS);
    let placeholders = missing.map(|number| {
        let id = format!("aws:///{zone}/{PLACEHOLDER}{}-{number}", group.name);
        listed(id, WireState::InstanceCreating, error.clone())
    });
    real.chain(placeholders).collect()
}

fn listed(id: String, state: WireState, error_info: Option<InstanceErrorInfo>) -> proto::Instance {
    proto::Instance {
        id,
        status: Some(InstanceStatus { instance_state: state.into(), error_info }),
    }
}

fn error_info(failure: &LaunchFailure) -> InstanceErrorInfo {
    InstanceErrorInfo {
        error_code: "placeholder-cannot-be-fulfilled".to_owned(),
        error_message: shorten(&failure.message, MESSAGE_BYTES),
        instance_error_class: if failure.out_of_capacity { OUT_OF_RESOURCES } else { OTHER_ERROR },
    }
}

/// What follows the zone in `aws:///ZONE/ID`.
fn tail(provider_id: &str) -> Option<&str> {
    let (zone, id) = provider_id.strip_prefix("aws:///")?.split_once('/')?;
    (!zone.is_empty()).then_some(id)
}

/// The name of the group, if this is a placeholder. Names may hold hyphens and slashes.
pub(super) fn placeholder_group(provider_id: &str) -> Option<&str> {
    let (group, number) = tail(provider_id)?.strip_prefix(PLACEHOLDER)?.rsplit_once('-')?;
    number.parse::<u32>().is_ok().then_some(group)
}

/// Whether it is on standby or in a warm pool. cluster-autoscaler must not drain such a node,
/// since it cannot be removed.
pub(super) fn is_set_aside(group: &Group, provider_id: &str) -> bool {
    let mut inactive = group.instances.iter().filter(|each| each.state == InstanceState::Inactive);
    inactive.any(|instance| *instance.provider_id == *provider_id)
}

/// Turns nodes into a request. The executor checks against AWS that each instance is the group's.
pub(super) fn deletion(group: &Group, nodes: &[ExternalGrpcNode]) -> Result<Request, Status> {
    let (mut instances, mut placeholders) = (Vec::new(), false);
    for ExternalGrpcNode { provider_id, name } in nodes {
        if placeholder_group(provider_id) == Some(group.name.as_str()) {
            placeholders = true;
            continue;
        }
        instances.push(instance_id(group, provider_id).ok_or_else(|| {
            let [name, provider_id] = [name, provider_id].map(|text| shorten(text, MESSAGE_BYTES));
            Status::invalid_argument(format!(
                "node {name:?} has the provider ID {provider_id:?}, which is not of an instance in {}",
                group.name
            ))
        })?);
    }
    Ok(Request::Delete { instances, placeholders })
}

fn instance_id(group: &Group, provider_id: &str) -> Option<InstanceId> {
    if let Some(known) = group.instances.iter().find(|each| *each.provider_id == *provider_id) {
        return Some(known.id.clone());
    }
    // Not listed: it may have just come or gone. A listed ID in another zone is another machine.
    let id = tail(provider_id)?;
    let digits = id.strip_prefix("i-").filter(|digits| (1..=32).contains(&digits.len()))?;
    let id = digits.bytes().all(|digit| digit.is_ascii_hexdigit()).then(|| id.into())?;
    group.instance(&id).is_none().then_some(id)
}

#[cfg(test)]
mod tests {
    use fleetnode_core::cloud::{Bounds, Instance};
    use prost::Message;

    use super::*;

    fn group(name: &str, desired: u32) -> Group {
        let mut group = Group::new(name.into(), Bounds { min: 0, max: u32::MAX });
        let known = Instance::new("i-1".into(), "aws:///z/i-1", InstanceState::Running);
        (group.desired, group.instances, group.zones) = (desired, vec![known], vec!["z".into()]);
        group
    }

    fn delete(group: &Group, provider_id: &str) -> Option<(usize, bool)> {
        let node = ExternalGrpcNode { provider_id: provider_id.into(), name: String::new() };
        match deletion(group, &[node]).ok()? {
            Request::Delete { instances, placeholders } => Some((instances.len(), placeholders)),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_placeholder_leads_back_to_its_group_whatever_the_name() {
        for name in ["games", "games-1", "eks/a,b=C-2-", "i-placeholder-x"] {
            let group = group(name, 2);
            let id = &list(&group)[1].id;
            assert_eq!(placeholder_group(id), Some(name));
            assert_eq!(delete(&group, id), Some((0, true)));
        }
    }

    #[test]
    fn only_an_instance_or_the_groups_own_placeholder_can_be_deleted() {
        let group = group("games", 2);
        assert_eq!(delete(&group, "aws:///z/i-1"), Some((1, false)));
        assert_eq!(delete(&group, "aws:///z/i-2f"), Some((1, false)));
        for id in [
            "",
            "i-1",
            "aws:///elsewhere/i-1",
            "aws:////i-2",
            "aws://z/i-1",
            "gce:///z/i-1",
            "aws:///z/fargate/i-1",
            "aws:///z/i-placeholder-games-1-1",
            "aws:///z/i-placeholder-games-x",
        ] {
            assert_eq!(delete(&group, id), None, "{id}");
        }
    }

    #[test]
    fn the_largest_reply_fits_the_clients_limit() {
        let mut group = group(&"n".repeat(255), u32::MAX);
        let (at, message) = (Default::default(), "x".repeat(10_000));
        group.launch_failure = Some(LaunchFailure { at, out_of_capacity: true, message });
        let reply = proto::NodeGroupNodesResponse { instances: list(&group) };
        assert!(reply.instances.len() > 1000 && reply.encoded_len() < 7 << 19);
    }
}
