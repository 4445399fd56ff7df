//! The calls that read instance types.

use aws_sdk_ec2::types::{
    ArchitectureType, GpuDeviceInfo, InstanceTypeInfo, NetworkInfo, NeuronDeviceInfo,
    VirtualizationType,
};
use fleetnode_core::cloud::CloudError;

use super::{Pages, Sdk};
use crate::api::{Machine, TypeQuery};

const BATCH: usize = 100;

pub(super) async fn named(sdk: &Sdk, names: &[String]) -> Result<Vec<Machine>, CloudError> {
    let mut found = Vec::new();
    let mut batches: Vec<_> = names.chunks(BATCH).collect();
    while let Some(batch) = batches.pop() {
        match describe(sdk, batch).await {
            Ok(machines) => found.extend(machines),
            // One unknown name fails the whole call, so halve the batch until it stands alone.
            Err(CloudError::Refused(_) | CloudError::NotFound(_)) => {
                if batch.len() > 1 {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)));
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

async fn describe(sdk: &Sdk, names: &[String]) -> Result<Vec<Machine>, CloudError> {
    let names = names.iter().map(|name| name.as_str().into()).collect();
    let call = sdk.ec2.describe_instance_types().set_instance_types(Some(names));
    let (mut found, mut pages) = (Vec::new(), Pages::default());
    loop {
        let page = call.clone().set_next_token(pages.token.take()).send().await;
        let page = sdk.done("ec2:DescribeInstanceTypes", page)?;
        found.extend(page.instance_types().iter().filter_map(machine));
        if !pages.more(page.next_token)? {
            return Ok(found);
        }
    }
}

fn machine(info: &InstanceTypeInfo) -> Option<Machine> {
    let gpus = info.gpu_info().into_iter().flat_map(|info| info.gpus()).filter_map(gpu);
    let neurons = info.neuron_info().into_iter().flat_map(|info| info.neuron_devices());
    let addresses = info.network_info().and_then(|network| network.ipv4_addresses_per_interface);
    let architectures = info.processor_info().map_or(&[][..], |cpu| cpu.supported_architectures());
    Some(Machine {
        name: info.instance_type()?.as_str().to_owned(),
        vcpus: info.v_cpu_info()?.default_v_cpus?.into(),
        memory_mib: info.memory_info()?.size_in_mib?,
        arm: architectures.contains(&ArchitectureType::Arm64),
        network_pods: info.network_info().and_then(network_pods),
        interface_pods: addresses.map(|addresses| i64::from(addresses) - 1),
        local_disks: info.instance_storage_supported == Some(true),
        accelerators: gpus.chain(neurons.flat_map(neuron)).collect(),
    })
}

fn gpu(device: &GpuDeviceInfo) -> Option<(&'static str, i64)> {
    let resource = match device.manufacturer()?.to_lowercase().as_str() {
        "nvidia" => "nvidia.com/gpu",
        "amd" => "amd.com/gpu",
        "habana" => "habana.ai/gaudi",
        _ => return None,
    };
    // A share of a GPU is listed as none, and the device plugin offers it as one.
    Some((resource, device.count?.max(1).into()))
}

/// The device plugin offers the same chips whole, under a new and an old name, and by the core.
fn neuron(device: &NeuronDeviceInfo) -> [(&'static str, i64); 3] {
    let chips = i64::from(device.count.unwrap_or(0));
    let cores = i64::from(device.core_info().and_then(|cores| cores.count).unwrap_or(0));
    [
        ("aws.amazon.com/neuron", chips),
        ("aws.amazon.com/neurondevice", chips),
        ("aws.amazon.com/neuroncore", chips * cores),
    ]
}

/// Each interface of the first card keeps one address, and two pods use the host's network.
fn network_pods(network: &NetworkInfo) -> Option<i64> {
    let mut cards = network.network_cards().iter();
    let card = cards.find(|card| card.network_card_index == network.default_network_card_index);
    let interfaces = card.and_then(|card| card.maximum_network_interfaces);
    let interfaces = i64::from(interfaces.or(network.maximum_network_interfaces)?);
    Some(interfaces * (i64::from(network.ipv4_addresses_per_interface?) - 1) + 2)
}

pub(super) async fn matching(sdk: &Sdk, query: &TypeQuery) -> Result<Vec<String>, CloudError> {
    let call = sdk
        .ec2
        .get_instance_types_from_instance_requirements()
        .architecture_types(if query.arm {
            ArchitectureType::Arm64
        } else {
            ArchitectureType::X8664
        })
        .virtualization_types(VirtualizationType::Hvm)
        .instance_requirements(query.requirements.clone());
    let (mut found, mut pages) = (Vec::new(), Pages::default());
    loop {
        let page = call.clone().set_next_token(pages.token.take()).send().await;
        let page = sdk.done("ec2:GetInstanceTypesFromInstanceRequirements", page)?;
        found.extend(page.instance_types().iter().filter_map(|it| it.instance_type.clone()));
        if !pages.more(page.next_token)? {
            return Ok(found);
        }
    }
}
