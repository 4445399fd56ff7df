//! Instance requirements: Auto Scaling and EC2 each describe them in types of their own, and EC2
//! takes them back in a third.

use aws_sdk_ec2::types as ec2;

use crate::api::Kind;

macro_rules! range {
    ($to:ident, $from:expr) => {
        $from.map(|range| ec2::$to::builder().set_min(range.min).set_max(range.max).build())
    };
}

macro_rules! names {
    ($from:expr) => {
        $from.as_ref().map(|list| list.iter().map(|item| item.as_str().into()).collect())
    };
}

/// Leaves out the price limits: more types can only make the smallest one smaller.
macro_rules! request {
    ($from:ident) => {{
        let cpu = $from.baseline_performance_factors().and_then(|factors| factors.cpu());
        let baseline =
            cpu.map(|cpu| baseline(cpu.references().iter().filter_map(|r| r.instance_family())));
        let request = ec2::InstanceRequirementsRequest::builder()
            .set_v_cpu_count(range!(VCpuCountRangeRequest, $from.v_cpu_count()))
            .set_memory_mib(range!(MemoryMiBRequest, $from.memory_mib()))
            .set_memory_gib_per_v_cpu(range!(MemoryGiBPerVCpuRequest, $from.memory_gib_per_v_cpu()))
            .set_cpu_manufacturers(names!($from.cpu_manufacturers))
            .set_instance_generations(names!($from.instance_generations))
            .set_allowed_instance_types($from.allowed_instance_types.clone())
            .set_excluded_instance_types($from.excluded_instance_types.clone())
            .set_bare_metal($from.bare_metal().map(|it| it.as_str().into()))
            .set_burstable_performance($from.burstable_performance().map(|it| it.as_str().into()))
            .set_require_hibernate_support($from.require_hibernate_support)
            .set_network_interface_count(range!(
                NetworkInterfaceCountRequest,
                $from.network_interface_count()
            ))
            .set_network_bandwidth_gbps(range!(
                NetworkBandwidthGbpsRequest,
                $from.network_bandwidth_gbps()
            ))
            .set_local_storage($from.local_storage().map(|it| it.as_str().into()))
            .set_local_storage_types(names!($from.local_storage_types))
            .set_total_local_storage_gb(range!(
                TotalLocalStorageGbRequest,
                $from.total_local_storage_gb()
            ))
            .set_baseline_ebs_bandwidth_mbps(range!(
                BaselineEbsBandwidthMbpsRequest,
                $from.baseline_ebs_bandwidth_mbps()
            ))
            .set_accelerator_types(names!($from.accelerator_types))
            .set_accelerator_count(range!(AcceleratorCountRequest, $from.accelerator_count()))
            .set_accelerator_manufacturers(names!($from.accelerator_manufacturers))
            .set_accelerator_names(names!($from.accelerator_names))
            .set_accelerator_total_memory_mib(range!(
                AcceleratorTotalMemoryMiBRequest,
                $from.accelerator_total_memory_mib()
            ))
            .set_baseline_performance_factors(baseline);
        Kind::Requirements(Box::new(request.build()))
    }};
}

pub(super) fn of_override(from: &aws_sdk_autoscaling::types::InstanceRequirements) -> Kind {
    request!(from)
}

pub(super) fn of_template(from: &ec2::InstanceRequirements) -> Kind {
    request!(from)
}

fn baseline<'a>(families: impl Iterator<Item = &'a str>) -> ec2::BaselinePerformanceFactorsRequest {
    let reference =
        |family| ec2::PerformanceFactorReferenceRequest::builder().instance_family(family).build();
    let references = Some(families.map(reference).collect());
    let cpu = ec2::CpuPerformanceFactorRequest::builder().set_references(references).build();
    ec2::BaselinePerformanceFactorsRequest::builder().cpu(cpu).build()
}
