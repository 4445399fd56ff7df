//! Capacity and allocatable of an instance type, with the reserves of EKS's node images.

use std::collections::BTreeMap;

use fleetnode_core::resources::Resources;

use super::Launch;
use super::os::Os;

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
pub(super) const STORAGE: &str = "ephemeral-storage";
/// EKS makes each Windows pod ask for one.
const WINDOWS_ADDRESS: &str = "vpc.amazonaws.com/PrivateIPv4Address";
/// The kubelet's own limit.
const DEFAULT_PODS: i64 = 110;

pub(super) struct Size {
    pub(super) capacity: Resources,
    pub(super) allocatable: Resources,
}

impl Size {
    /// Each amount in `tagged` becomes both capacity and allocatable.
    pub(super) fn of(
        launch: &Launch,
        os: Os,
        disk_gib: i64,
        set_up_by_eks: bool,
        tagged: &BTreeMap<String, i64>,
    ) -> Self {
        let machine = &launch.machine;
        let vcpus = launch.settings.vcpus.unwrap_or(machine.vcpus);
        let network_pods = machine.network_pods.unwrap_or(DEFAULT_PODS);
        let pods = match (tagged.get("pods"), os) {
            (Some(pods), _) => *pods,
            (None, Os::Windows { .. }) => machine.interface_pods.unwrap_or(DEFAULT_PODS),
            _ if set_up_by_eks => network_pods.min(if vcpus <= 30 { DEFAULT_PODS } else { 250 }),
            _ => network_pods,
        };
        // The hypervisor and the kernel keep up to 7.5% of the nominal memory.
        let memory = (machine.memory_mib.saturating_mul(925) / 1000).saturating_mul(MIB);
        let mut capacity = Resources::new(vcpus.saturating_mul(1000), memory, pods);
        for (name, count) in &machine.accelerators {
            capacity.set(name, capacity.get(name).saturating_add(*count));
        }
        let disk = disk_gib.saturating_mul(GIB);
        capacity.set(STORAGE, disk);
        capacity.set("vpc.amazonaws.com/efa", launch.settings.efas);
        capacity.set(WINDOWS_ADDRESS, if os.is_windows() { pods } else { 0 });

        let reserved_for = match os {
            // Amazon Linux works out its reserve before it reads any other limit on pods.
            Os::Linux => network_pods,
            Os::Bottlerocket => pods,
            Os::Windows { .. } => DEFAULT_PODS,
        };
        // The kubelet's 255 MiB and 11 MiB a pod, and its eviction threshold.
        let memory = reserved_for.saturating_mul(11).saturating_add(255 + 100).saturating_mul(MIB);
        let huge_pages = tagged.iter().filter(|(name, _)| name.starts_with("hugepages-"));
        let memory = huge_pages.fold(memory, |sum, (_, bytes)| sum.saturating_add(*bytes));
        let mut reserved = Resources::new(reserved_cpu(vcpus), memory, 0);
        reserved.set(STORAGE, GIB + disk / 10);
        let mut allocatable = capacity.clone();
        allocatable.subtract(&reserved);
        for (name, amount) in tagged {
            capacity.set(name, *amount);
            allocatable.set(name, *amount);
        }
        Self { capacity, allocatable }
    }
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_cpu(vcpus: i64) -> i64 {
    match vcpus {
        ..=1 => 60,
        2..=4 => 60 + vcpus * 5,
        _ => 70 + vcpus.saturating_mul(5) / 2,
    }
}

/// The smaller of each resource.
pub(super) fn least(a: &Resources, b: &Resources) -> Resources {
    let mut least = Resources::new(a.cpu.min(b.cpu), a.memory.min(b.memory), a.pods.min(b.pods));
    for (name, amount) in a.others() {
        least.set(name, amount.min(b.get(name)));
    }
    least
}
