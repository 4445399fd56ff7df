//! Whether IAM allows the calls that a mode makes.

use clap::ValueEnum;
use fleetnode_core::cloud::CloudError;
use fleetnode_core::retiring::Cause;
use futures::{StreamExt, stream};

use super::Status::{self, Fail, Warn};
use super::{Finding, Setup};
use crate::cloud::Account;
use crate::executor::Mode;

/// An action, how bad it is to lack it, and what then does not work.
type Need = (&'static str, Status, &'static str);

#[rustfmt::skip]
const READS: [Need; 12] = [
    ("autoscaling:DescribeAutoScalingGroups", Fail, "no group can be read"),
    ("autoscaling:DescribeScalingActivities", Fail, "failed launches go unseen"),
    ("ec2:DescribeLaunchTemplateVersions", Fail, "no group can grow from zero"),
    ("ec2:DescribeInstanceTypes", Fail, "no group can grow from zero"),
    ("autoscaling:DescribeLaunchConfigurations", Warn, "launch configurations cannot be read"),
    ("ec2:DescribeAvailabilityZones", Warn, "an empty group has no zone-id label"),
    ("ec2:DescribeImages", Warn, "instance requirements cannot be matched, nor Windows told from Linux"),
    ("ec2:GetInstanceTypesFromInstanceRequirements", Warn, "instance requirements cannot be matched"),
    ("eks:DescribeNodegroup", Warn, "managed groups' labels and taints are unknown"),
    ("ec2:DescribeInstances", Warn, "an instance passes for current when its image's parameter changes"),
    ("ec2:DescribeSpotPriceHistory", Warn, "a Spot group has no price but its tag's"),
    ("pricing:GetProducts", Warn, "an On-Demand group has no price but its tag's"),
];

const WRITES: [Need; 2] = [
    ("autoscaling:SetDesiredCapacity", Fail, "no group can be resized"),
    ("autoscaling:SetInstanceProtection", Fail, "busy nodes get no scale-in protection"),
];

const TERMINATE: Need =
    ("autoscaling:TerminateInstanceInAutoScalingGroup", Fail, "no instance can be removed");

/// The other modes' own policies allow it.
const RETIRE: Need = (TERMINATE.0, Fail, "no retiring node can be removed");

/// Here cluster-autoscaler does the terminating.
const ALONGSIDE: [Need; 3] = [
    ("autoscaling:UpdateAutoScalingGroup", Fail, "no floor can be written as MinSize"),
    ("autoscaling:CreateOrUpdateTags", Fail, "your own MinSize cannot be kept in its tag"),
    ("autoscaling:DeleteTags", Fail, "no group can be released"),
];

const OUTDATED: [Need; 1] = [(
    "autoscaling:DescribeInstanceRefreshes",
    Fail,
    "a roll cannot stand back for an instance refresh",
)];

const POLLING: [Need; 2] = [
    ("ec2:DescribeSpotInstanceRequests", Fail, "Spot warnings go unseen"),
    ("ec2:DescribeInstanceStatus", Fail, "scheduled maintenance goes unseen"),
];

pub(super) async fn check(account: &Account, setup: Setup, queue: Option<&str>) -> Vec<Finding> {
    let groups = account.provider().groups();
    let of_groups = groups.iter().map(|group| setup.retire.for_group(group));
    let causes: Vec<_> = of_groups.chain([setup.retire]).collect();
    let is_on = |cause| causes.iter().any(|causes| causes.contains(cause));
    let (writes, alongside) = (!setup.dry_run, setup.mode == Mode::Alongside);
    // A dry run takes no message, so it polls.
    let queue = queue.filter(|_| writes);
    let mode = setup.mode.to_possible_value();
    let mode = mode.as_ref().map_or("", |mode| mode.get_name());
    let policies: [(bool, &str, &[Need]); 7] = [
        (true, mode, &READS),
        (writes, mode, &WRITES),
        (writes && !alongside, mode, &[TERMINATE]),
        (writes && alongside, mode, &ALONGSIDE),
        (writes && alongside && causes.iter().any(|it| !it.is_empty()), "retire", &[RETIRE]),
        (is_on(Cause::Outdated), "outdated", &OUTDATED),
        (is_on(Cause::Interrupted) && queue.is_none(), "interrupted", &POLLING),
    ];
    let needed = policies.into_iter().filter(|(needed, ..)| *needed);
    let needs = needed.flat_map(|(_, policy, needs)| needs.iter().map(move |it| (it, policy)));
    let tries: Vec<_> = needs.map(|(need, policy)| try_action(account, need, policy)).collect();
    let count = tries.len();
    let mut findings: Vec<_> =
        stream::iter(tries).buffered(4).filter_map(std::future::ready).collect().await;
    if findings.is_empty() {
        findings.push(Status::Ok.of("iam", format!("all {count} actions are allowed")));
    }
    if let Some(queue) = queue {
        findings.push(try_queue(account, queue, is_on(Cause::Interrupted)).await);
    }
    findings
}

async fn try_action(account: &Account, need: &Need, policy: &str) -> Option<Finding> {
    let (action, status, loss) = need;
    let policy = format!("deploy/iam/{policy}.json");
    let reads = action.contains(":Describe") || action.contains(":Get");
    Some(match account.permits(action).await.err()? {
        CloudError::Denied(_) if reads => {
            status.of("iam", format!("{action} is denied, so {loss}; allow it as {policy} does"))
        }
        CloudError::Denied(_) => status.of(
            "iam",
            format!(
                "{action} is denied on a trial group, and without it {loss}; allow it as {policy} \
                 does, its Doctor statement included"
            ),
        ),
        error => Warn.of("iam", format!("{action} could not be checked: {error}")),
    })
}

async fn try_queue(account: &Account, queue: &str, is_used: bool) -> Finding {
    let (status, message) = match account.permits_queue(queue).await {
        Ok(()) if is_used => (Status::Ok, format!("{queue} can be read")),
        Ok(()) => (Warn, "its notices close no node; add `interrupted` to --retire".to_owned()),
        Err(error) if error.is_transient() => (Warn, format!("it could not be checked: {error}")),
        Err(error @ CloudError::Denied(_)) => (Fail, format!("{error}; see deploy/iam/queue.json")),
        Err(error) => (Fail, format!("{error}; make {queue} with deploy/interruption-queue.yaml")),
    };
    status.of("queue", message)
}
