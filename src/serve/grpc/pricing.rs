//! Prices for cluster-autoscaler's `price` expander. It drops a group for which either call
//! fails, so what is not known is estimated.

use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::resources::Resources;
use k8s_pb::api::core::v1::{Container, Pod};
use prost::Message;
use prost_types::Timestamp;

use super::proto::{ExternalGrpcNode, PricingNodePriceRequest, PricingPodPriceRequest};

/// Dollars an hour, near what AWS asks on demand: an m5.xlarge comes to its 0.192.
const CORE: f64 = 0.032;
const GIB: f64 = 0.004;
const GPU: f64 = 0.4;
/// The expander divides by the pods' price, so it is never zero.
const LEAST: f64 = 0.001;

/// The group's price. An estimate is as dear, for its size, as the dearest group that has one:
/// their currency may be another, and a group must not win for lacking a price.
pub(super) fn of_node(groups: &[Arc<Group>], request: &PricingNodePriceRequest) -> f64 {
    let group = request.node.as_ref().and_then(|node| group_of(groups, node));
    let hourly = match group.and_then(|group| group.price) {
        Some(price) => price.hourly.units(),
        None => {
            let ratios = groups
                .iter()
                .filter_map(|it| Some(it.price?.hourly.units() / estimate_node(Some(it))));
            estimate_node(group) * ratios.fold(1.0, f64::max)
        }
    };
    let start = request.start_timestamp.or(request.start_time);
    hourly * hours(start, request.end_timestamp.or(request.end_time))
}

pub(super) fn of_pod(request: &PricingPodPriceRequest) -> f64 {
    let bytes = if request.pod_bytes.is_empty() { &request.pod } else { &request.pod_bytes };
    let spec = Pod::decode(bytes.as_slice()).ok().and_then(|pod| pod.spec).unwrap_or_default();
    let mut total = Resources::default();
    spec.containers.iter().for_each(|container| total.add(&requests(container)));
    let start = request.start_timestamp.or(request.start_time);
    estimate(&total) * hours(start, request.end_timestamp.or(request.end_time))
}

/// A group's model is named `template-node-for-GROUP-NUMBER`, and may have a real node's ID.
fn group_of<'a>(groups: &'a [Arc<Group>], node: &ExternalGrpcNode) -> Option<&'a Arc<Group>> {
    let name = node.name.strip_prefix("template-node-for-").and_then(|rest| rest.rsplit_once('-'));
    let named = name.and_then(|(name, _)| groups.iter().find(|group| group.name.as_str() == name));
    let owns =
        |group: &&Arc<Group>| group.instances.iter().any(|it| *it.provider_id == node.provider_id);
    named.or_else(|| groups.iter().find(owns))
}

fn estimate_node(group: Option<&Arc<Group>>) -> f64 {
    match group.map(|group| &group.template) {
        Some(Ok(node)) => estimate(&node.capacity),
        _ => estimate(&Resources::new(4000, 16 << 30, 0)),
    }
}

fn estimate(resources: &Resources) -> f64 {
    let is_gpu = |name: &str| {
        name.ends_with("/gpu") || name.ends_with("/neuron") || name.ends_with("/gaudi")
    };
    let gpus: f64 =
        resources.others().filter(|(name, _)| is_gpu(name)).map(|(_, count)| count as f64).sum();
    let (cores, gib) =
        (resources.cpu as f64 / 1000.0, resources.memory as f64 / f64::from(1 << 30));
    (cores * CORE + gib * GIB + gpus * GPU).max(LEAST)
}

fn requests(container: &Container) -> Resources {
    let mut amounts = Resources::default();
    for (name, quantity) in container.resources.iter().flat_map(|it| &it.requests) {
        // A quantity that cannot be read adds nothing to an estimate.
        let _ = amounts.set_quantity(name, quantity.string.as_deref().unwrap_or(""));
    }
    amounts
}

/// The period asked for, or else the one hour that the expander always asks for.
fn hours(start: Option<Timestamp>, end: Option<Timestamp>) -> f64 {
    let seconds = start.zip(end).map(|(start, end)| end.seconds.saturating_sub(start.seconds));
    seconds.filter(|seconds| *seconds > 0).map_or(1.0, |seconds| seconds as f64 / 3600.0)
}

#[cfg(test)]
mod tests {
    use fleetnode_core::cloud::{Bounds, Money, Price, PriceSource};
    use fleetnode_core::cluster::NodeShape;
    use k8s_pb::api::core::v1::{PodSpec, ResourceRequirements};
    use k8s_pb::apimachinery::pkg::api::resource::Quantity;

    use super::*;

    fn group(name: &str, cores: i64, price: Option<f64>) -> Arc<Group> {
        let mut group = Group::new(name.into(), Bounds { min: 0, max: 9 });
        let capacity = Resources::new(cores * 1000, (cores * 4) << 30, 58);
        group.template = Ok(Arc::new(NodeShape { capacity, ..NodeShape::default() }));
        let hourly = price.and_then(Money::from_units);
        group.price = hourly.map(|hourly| Price { hourly, source: PriceSource::Tag });
        Arc::new(group)
    }

    fn rounded(price: f64) -> f64 {
        (price * 1e6).round() / 1e6
    }

    fn model_price(groups: &[Arc<Group>], group: &str) -> f64 {
        let name = format!("template-node-for-{group}-5577006791947779410");
        let node = Some(ExternalGrpcNode { name, ..Default::default() });
        rounded(of_node(groups, &PricingNodePriceRequest { node, ..Default::default() }))
    }

    #[test]
    fn a_model_has_its_groups_price_and_an_estimate_never_undercuts_a_known_one() {
        let mut groups = vec![group("eks", 8, None), group("eks-spot", 4, Some(0.07))];
        assert_eq!(
            ["eks-spot", "eks", "gone"].map(|it| model_price(&groups, it)),
            [0.07, 0.384, 0.192]
        );
        groups.push(group("yen", 4, Some(30.0)));
        assert_eq!(model_price(&groups, "eks"), 60.0);
        assert!(of_node(&[], &Default::default()) > 0.0);
    }

    #[test]
    fn a_pod_is_priced_by_its_requests_in_either_field_and_never_at_zero() {
        let requests = [("cpu", "500m"), ("memory", "2Gi"), ("nvidia.com/gpu", "1")]
            .map(|(name, text)| (name.to_owned(), Quantity { string: Some(text.to_owned()) }));
        let resources =
            Some(ResourceRequirements { requests: requests.into(), ..Default::default() });
        let containers = vec![Container { resources, ..Default::default() }; 2];
        let spec = Some(PodSpec { containers, ..Default::default() });
        let bytes = Pod { spec, ..Default::default() }.encode_to_vec();
        let price = |pod, pod_bytes| {
            rounded(of_pod(&PricingPodPriceRequest { pod, pod_bytes, ..Default::default() }))
        };
        assert_eq!([price(bytes.clone(), vec![]), price(vec![], bytes)], [0.848; 2]);
        assert_eq!([price(vec![], vec![]), price(vec![0xff], vec![])], [LEAST; 2]);
    }
}
