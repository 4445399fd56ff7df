//! Whether the groups' settings and tags suit the mode.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetnode_core::cloud::{ChosenBy, Group};
use fleetnode_core::min_size::{FLOOR_TAG, OPERATOR_TAG};

use super::{Finding, Status};
use crate::executor::Mode;

/// The tag by which cluster-autoscaler usually discovers its groups.
const AUTOSCALER_TAG: &str = "k8s.io/cluster-autoscaler/enabled";
/// The start of the tag on which the shipped IAM policies allow changes.
const CLUSTER_TAG: &str = "kubernetes.io/cluster/";
const MOST_TAGS: usize = 50;

/// `unmatched` says which of the flags found no group.
pub(super) fn check(groups: &[Arc<Group>], unmatched: Vec<String>, mode: Mode) -> Vec<Finding> {
    let mut findings: Vec<_> = unmatched.iter().map(|it| Status::Fail.of("aws", it)).collect();
    findings.extend(several_clusters(groups));
    for group in groups {
        let check = format!("group {}", group.name);
        // A group that is refused or has no template lists that among its faults, and first.
        let fatal = usize::from(group.refused.is_some()) + usize::from(group.template.is_err());
        let statuses =
            std::iter::repeat_n(Status::Fail, fatal).chain(std::iter::repeat(Status::Warn));
        let mut found: Vec<_> = statuses.zip(group.faults()).chain(risks(group, mode)).collect();
        match group.tags.keys().find_map(|key| key.strip_prefix(CLUSTER_TAG)) {
            None => {
                let message = format!(
                    "it has no tag {CLUSTER_TAG}NAME, without which the shipped IAM policies allow \
                     no change to it; tag it, unless your policy differs"
                );
                found.push((Status::Warn, message));
            }
            Some(cluster) if found.is_empty() => {
                let (min, max) = (group.min(), group.max());
                found.push((Status::Ok, format!("{min} to {max} nodes, of cluster {cluster}")));
            }
            Some(_) => {}
        }
        findings.extend(found.iter().map(|(status, message)| status.of(&check, message)));
    }
    findings
}

fn several_clusters(groups: &[Arc<Group>]) -> Option<Finding> {
    let discovered = groups.iter().filter(|group| group.chosen_by != ChosenBy::Name);
    let named: Vec<_> = discovered.map(|it| it.clusters()).filter(|it| !it.is_empty()).collect();
    let all: BTreeSet<_> = named.iter().flatten().copied().collect();
    if all.is_empty() || all.iter().any(|cluster| named.iter().all(|it| it.contains(cluster))) {
        return None;
    }
    let message = format!(
        "discovery finds groups of the clusters {}; add {CLUSTER_TAG}NAME to its tags",
        Vec::from_iter(all).join(", ")
    );
    Some(Status::Warn.of("aws", message))
}

fn risks(group: &Group, mode: Mode) -> impl Iterator<Item = (Status, String)> {
    let own_tags =
        [OPERATOR_TAG, FLOOR_TAG].iter().filter(|it| group.tags.contains_key(**it)).count();
    let (discoverable, alongside) =
        (group.tags.contains_key(AUTOSCALER_TAG), mode == Mode::Alongside);
    let suspended = |process: &str| {
        format!(
            "{process} is suspended; run `aws autoscaling resume-processes --scaling-processes \
             {process} --auto-scaling-group-name {}`",
            group.name
        )
    };
    let warn = |holds: bool, message: String| holds.then_some((Status::Warn, message));
    [
        warn(group.launch_suspended, suspended("Launch")),
        warn(group.terminate_suspended, suspended("Terminate")),
        warn(
            group.min() == group.max(),
            format!("its min and max are both {}, so it cannot scale; raise its max", group.max()),
        ),
        group.launch_failure.as_ref().map(|failure| {
            let remedy = match failure.out_of_capacity {
                true => "add instance types, zones or quota",
                false => "mend its launch template",
            };
            (Status::Warn, format!("a launch failed ({}); {remedy}", failure.message))
        }),
        warn(
            mode == Mode::Standalone && discoverable,
            format!("cluster-autoscaler may be sizing it too; delete its tag {AUTOSCALER_TAG}"),
        ),
        warn(
            alongside && !discoverable,
            format!(
                "it lacks the tag {AUTOSCALER_TAG}, and cluster-autoscaler sees the floor only in \
                 groups that it discovers by tag; tag it"
            ),
        ),
        warn(
            !alongside && own_tags > 0,
            "it has the tags of --mode alongside, so its MinSize may be a floor; run `fleetnode \
             release` unless that mode is still in use"
                .to_owned(),
        ),
        (alongside && group.tags.len() - own_tags + 2 > MOST_TAGS).then(|| {
            let message =
                format!("fleetnode's two tags would take it past {MOST_TAGS}; delete some");
            (Status::Fail, message)
        }),
    ]
    .into_iter()
    .flatten()
}

#[cfg(test)]
mod tests {
    use fleetnode_core::cloud::Bounds;

    use super::*;

    #[test]
    fn discovery_that_spans_clusters_is_found() {
        let group = |cluster: &str| {
            let mut group = Group::new(cluster.into(), Bounds { min: 0, max: 1 });
            group.tags.insert(format!("{CLUSTER_TAG}{cluster}"), "owned".to_owned());
            Arc::new(group)
        };
        assert!(several_clusters(&[]).is_none());
        assert!(several_clusters(&[group("prod"), group("prod")]).is_none());
        let finding = several_clusters(&[group("prod"), group("test")]).unwrap();
        assert!(finding.message.contains("clusters prod, test"));
    }
}
