//! The labels that the kubelet, AWS's cloud controller and EKS's images give every node.

use fleetnode_core::pod::Labels;

use super::os::Os;
use crate::api::Machine;

pub(super) const OS: &str = "kubernetes.io/os";
pub(super) const ZONE: &str = "topology.kubernetes.io/zone";
const ARCH: &str = "kubernetes.io/arch";
const TYPE: &str = "node.kubernetes.io/instance-type";
const REGION: &str = "topology.kubernetes.io/region";

/// Nodes still have the deprecated name of each of these labels too.
const OLD_NAMES: [(&str, &str); 5] = [
    (OS, "beta.kubernetes.io/os"),
    (ARCH, "beta.kubernetes.io/arch"),
    (TYPE, "beta.kubernetes.io/instance-type"),
    (REGION, "failure-domain.beta.kubernetes.io/region"),
    (ZONE, "failure-domain.beta.kubernetes.io/zone"),
];

pub(super) fn of_machine(machine: &Machine, os: Os, region: &str) -> Labels {
    let nvidia = machine.accelerators.iter().any(|(name, _)| *name == "nvidia.com/gpu");
    let build = match os {
        Os::Windows { build } => build,
        _ => None,
    };
    collect([
        (ARCH, Some(if machine.arm { "arm64" } else { "amd64" })),
        (OS, Some(if os.is_windows() { "windows" } else { "linux" })),
        (TYPE, Some(&machine.name)),
        (REGION, Some(region)),
        ("node.kubernetes.io/windows-build", build),
        ("nvidia.com/gpu.present", (nvidia && os == Os::Linux).then_some("true")),
    ])
}

pub(super) fn of_zone(zone: &str, id: Option<&str>) -> Labels {
    let mut labels = collect([
        (ZONE, Some(zone)),
        ("topology.ebs.csi.aws.com/zone", Some(zone)),
        ("topology.k8s.aws/zone-id", id),
    ]);
    add_old_names(&mut labels);
    labels
}

pub(super) fn add_old_names(labels: &mut Labels) {
    for (name, old_name) in OLD_NAMES {
        if let Some(value) = labels.get(name).cloned() {
            labels.insert(old_name.to_owned(), value);
        }
    }
}

fn collect<const N: usize>(labels: [(&str, Option<&str>); N]) -> Labels {
    labels.into_iter().filter_map(|(key, it)| Some((key.to_owned(), it?.to_owned()))).collect()
}
