//! What LimitRanges and ResourceQuotas make of a template of which no pod has been seen.

use super::{Shapes, Template};
use crate::kubernetes::slim::{Charge, LimitRange, Quota, Requests};

impl Shapes<'_> {
    /// What quotas will charge for its pod, or why admission will refuse the pod.
    pub(crate) fn charge(&self, template: Template, written: &Charge) -> Result<Charge, String> {
        let ranges = self.limit_ranges(template.namespace);
        let (shape, requests) = self.admit(template);
        let mut limits = template.details.limits.clone();
        ranges.iter().for_each(|range| limits.default_to(&range.limits));
        for range in ranges {
            if let Some(breach) = breach(range, &requests, &limits) {
                return Err(format!("under the LimitRange {}, {breach}", range.name));
            }
        }
        let total = limits.total();
        let charge = Charge { limits: Charge::LIMITED.map(|it| total.get(it)), ..written.clone() };

        let quotas = self.objects.all::<Quota>().within(template.namespace);
        let quotas =
            quotas.filter(|it| !requests.has_pod_level() && it.covers(&shape.requests, &charge));
        let required = quotas.flat_map(|quota| &quota.limits).filter_map(|limit| limit.requires());
        let missing = required.filter_map(|(field, resource)| {
            let amounts = if field == "limits" { &limits } else { &requests };
            let (name, _) = amounts.written().find(|(_, stated)| !stated.contains_key(resource))?;
            Some(format!("a ResourceQuota needs {field}.{resource}, and container {name} has none"))
        });
        missing.min().map_or(Ok(charge), Err)
    }
}

fn breach(range: &LimitRange, requests: &Requests, limits: &Requests) -> Option<String> {
    for ((name, asks), (_, limits)) in requests.written().zip(limits.written()) {
        for (resource, amount) in asks {
            let limit = limits.get(resource).unwrap_or(amount);
            let fault = if range.min.get(resource).is_some_and(|min| amount < min) {
                "is below the minimum"
            } else if range.max.get(resource).is_some_and(|max| amount.max(limit) > max) {
                "is above the maximum"
            } else if amount > limit && range.limits.get(resource) == Some(limit) {
                "request is above the default limit"
            } else if range.ratio.get(resource).is_some_and(|ratio| {
                i128::from(*limit) * 1000 > i128::from(*amount) * i128::from(*ratio)
            }) {
                "limit is too many times its request"
            } else {
                continue;
            };
            return Some(format!("container {name}'s {resource} {fault}"));
        }
    }
    let mut most = requests.total();
    most.raise_to(&limits.total());
    let (resource, _) = range.pod_max.iter().find(|(resource, max)| most.get(resource) > **max)?;
    Some(format!("the pod's {resource} is above the maximum"))
}
