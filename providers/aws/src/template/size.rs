//! Capacity and allocatable of an instance type, with the reserves of EKS's node images.

use fleetnode_core::resources::Resources;

use crate::api::Machine;

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const STORAGE: &str = "ephemeral-storage";
/// The root volume of EKS's images.
const DEFAULT_DISK_GIB: i64 = 20;

pub(super) struct Size {
    pub(super) capacity: Resources,
    pub(super) allocatable: Resources,
}

impl Size {
    /// `pods` is the limit that a tag gives.
    pub(super) fn of(
        machine: &Machine,
        disk_gib: Option<i64>,
        pods: Option<i64>,
        managed: bool,
    ) -> Self {
        let cap = if machine.vcpus <= 30 { 110 } else { 250 };
        let network_pods = machine.network_pods.unwrap_or(cap);
        let limit = pods.unwrap_or(network_pods.min(cap));
        // The hypervisor and the kernel keep up to 7.5% of the nominal memory.
        let memory = (machine.memory_mib.saturating_mul(925) / 1000).saturating_mul(MIB);
        let mut capacity = Resources::new(machine.vcpus.saturating_mul(1000), memory, limit);
        for (name, count) in &machine.accelerators {
            capacity.set(name, capacity.get(name).saturating_add(*count));
        }
        let disk = disk_gib.unwrap_or(DEFAULT_DISK_GIB).saturating_mul(GIB);
        capacity.set(STORAGE, disk);

        // A self-managed node may run with the uncapped limit, and then reserves for it.
        let reserved_for = if managed { limit } else { pods.unwrap_or(network_pods) };
        // The kubelet's 255 MiB and 11 MiB a pod, and its eviction threshold.
        let memory = reserved_for.saturating_mul(11).saturating_add(255 + 100).saturating_mul(MIB);
        let mut reserved = Resources::new(reserved_cpu(machine.vcpus), memory, 0);
        reserved.set(STORAGE, GIB + disk / 10);
        let mut allocatable = capacity.clone();
        allocatable.subtract(&reserved);
        Self { capacity, allocatable }
    }

    /// The smaller of each resource.
    pub(super) fn smaller(self, other: Self) -> Self {
        Self {
            capacity: least(&self.capacity, &other.capacity),
            allocatable: least(&self.allocatable, &other.allocatable),
        }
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

fn least(a: &Resources, b: &Resources) -> Resources {
    let mut least = Resources::new(a.cpu.min(b.cpu), a.memory.min(b.memory), a.pods.min(b.pods));
    for (name, amount) in a.others() {
        least.set(name, amount.min(b.get(name)));
    }
    least
}
