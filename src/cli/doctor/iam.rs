//! Whether IAM allows the calls that a mode makes.

use clap::ValueEnum;
use fleetnode_core::cloud::CloudError;
use futures::{StreamExt, stream};

use super::Status::{self, Fail, Warn};
use super::{Finding, Setup};
use crate::cloud::Account;
use crate::executor::Mode;

/// An action, how bad it is to lack it, and what then does not work.
type Need = (&'static str, Status, &'static str);

#[rustfmt::skip]
const READS: [Need; 9] = [
    ("autoscaling:DescribeAutoScalingGroups", Fail, "no group can be read"),
    ("autoscaling:DescribeScalingActivities", Fail, "failed launches go unseen"),
    ("ec2:DescribeLaunchTemplateVersions", Fail, "no group can grow from zero"),
    ("ec2:DescribeInstanceTypes", Fail, "no group can grow from zero"),
    ("autoscaling:DescribeLaunchConfigurations", Warn, "launch configurations cannot be read"),
    ("ec2:DescribeAvailabilityZones", Warn, "an empty group has no zone-id label"),
    ("ec2:DescribeImages", Warn, "instance requirements cannot be matched, nor Windows told from Linux"),
    ("ec2:GetInstanceTypesFromInstanceRequirements", Warn, "instance requirements cannot be matched"),
    ("eks:DescribeNodegroup", Warn, "managed groups' labels and taints are unknown"),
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

pub(super) async fn check(account: &Account, setup: Setup) -> Vec<Finding> {
    let needs = match (setup.dry_run, setup.mode) {
        (true, _) => READS.to_vec(),
        (false, Mode::Alongside) => {
            let retire = Vec::from_iter((!setup.retire.is_empty()).then_some(RETIRE));
            [&READS[..], &WRITES, &ALONGSIDE, &retire].concat()
        }
        (false, _) => [&READS[..], &WRITES, &[TERMINATE]].concat(),
    };
    let mode = setup.mode.to_possible_value();
    let policy = format!("deploy/iam/{}.json", mode.as_ref().map_or("", |mode| mode.get_name()));
    let tried = stream::iter(&needs).map(|need| try_action(account, need, &policy)).buffered(4);
    let mut findings: Vec<_> = tried.filter_map(std::future::ready).collect().await;
    if findings.is_empty() {
        findings.push(Status::Ok.of("iam", format!("all {} actions are allowed", needs.len())));
    }
    findings
}

async fn try_action(account: &Account, need: &Need, policy: &str) -> Option<Finding> {
    let (action, status, loss) = need;
    let policy = if *need == RETIRE { "deploy/iam/retire.json" } else { policy };
    Some(match account.permits(action).await.err()? {
        CloudError::Denied(_) if READS.contains(need) => {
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
