//! The calls that read launch templates, launch configurations and EKS managed node groups.

use aws_sdk_ec2::types::{LaunchTemplateVersion, MarketType};
use aws_sdk_eks::types::{Nodegroup, NodegroupStatus};
use fleetnode_core::cloud::CloudError;
use fleetnode_core::pod::{Labels, Taint};

use super::{Pages, Sdk, requirements};
use crate::api::{Kind, NodeGroup, NodeGroupId, SSM, Settings, Source};
use crate::template::effect;

const DESCRIBE_VERSIONS: &str = "ec2:DescribeLaunchTemplateVersions";

pub(super) async fn settings(sdk: &Sdk, source: &Source) -> Result<Settings, CloudError> {
    let call = sdk.ec2.describe_launch_template_versions();
    let call = match source {
        Source::Configuration(name) => return configuration(sdk, name).await,
        Source::TemplateId { id, version } => call.launch_template_id(id).versions(version),
        Source::TemplateName { name, version } => call.launch_template_name(name).versions(version),
    };
    let first =
        |found: &[LaunchTemplateVersion]| found.first().and_then(of_version).ok_or_else(gone);
    let found = sdk.done(DESCRIBE_VERSIONS, call.clone().send().await)?;
    let settings = first(found.launch_template_versions())?;
    if !names_a_parameter(&settings) {
        return Ok(settings);
    }
    // The role may not be allowed to read the parameter, and the rest is still of use.
    let found = sdk.done_if_allowed(DESCRIBE_VERSIONS, call.resolve_alias(true).send().await);
    match found.and_then(|found| first(found.launch_template_versions())) {
        Ok(found) => Ok(Settings { image_resolved: !names_a_parameter(&found), ..found }),
        Err(error) if error.is_transient() => Err(error),
        Err(_) => Ok(settings),
    }
}

fn names_a_parameter(settings: &Settings) -> bool {
    settings.image.as_ref().is_some_and(|image| image.starts_with(SSM))
}

pub(super) async fn current_settings(sdk: &Sdk) -> Result<Vec<(Source, Settings)>, CloudError> {
    let mut found = Vec::new();
    for alias in ["$Latest", "$Default"] {
        let call = sdk.ec2.describe_launch_template_versions().versions(alias).max_results(200);
        let mut pages = Pages::default();
        loop {
            let page = call.clone().set_next_token(pages.token.take()).send().await;
            let page = sdk.done(DESCRIBE_VERSIONS, page)?;
            let versions = page.launch_template_versions().iter();
            found.extend(versions.filter_map(|version| by_every_name(version, alias)).flatten());
            if !pages.more(page.next_token)? {
                break;
            }
        }
    }
    Ok(found)
}

fn by_every_name(listed: &LaunchTemplateVersion, alias: &str) -> Option<Vec<(Source, Settings)>> {
    let (id, name) = (listed.launch_template_id()?, listed.launch_template_name()?);
    // One with a parameter is left to be read by name, which resolves it.
    let settings = of_version(listed).filter(|settings| !names_a_parameter(settings))?;
    let names = [alias.to_owned(), listed.version_number?.to_string()].map(|version| {
        [
            Source::TemplateId { id: id.to_owned(), version: version.clone() },
            Source::TemplateName { name: name.to_owned(), version },
        ]
    });
    Some(names.into_iter().flatten().map(|source| (source, settings.clone())).collect())
}

fn of_version(version: &LaunchTemplateVersion) -> Option<Settings> {
    let data = version.launch_template_data()?;
    let named = data.instance_type().map(|name| Kind::Type(name.as_str().to_owned()));
    let volumes = data.block_device_mappings().iter();
    let efas = data.network_interfaces().iter();
    let efas = efas.filter(|it| matches!(it.interface_type(), Some("efa" | "efa-only")));
    let vcpus = |cpu: &aws_sdk_ec2::types::LaunchTemplateCpuOptions| {
        Some(i64::from(cpu.core_count?) * i64::from(cpu.threads_per_core?))
    };
    Some(Settings {
        kind: named.or_else(|| data.instance_requirements().map(requirements::of_template)),
        image: data.image_id.clone(),
        volumes: volumes.filter_map(|it| volume(it.device_name(), it.ebs()?.volume_size)).collect(),
        efas: efas.map(|_| 1).sum(),
        vcpus: data.cpu_options().and_then(vcpus),
        version: version.version_number,
        image_resolved: false,
        spot: data.instance_market_options().and_then(|it| it.market_type())
            == Some(&MarketType::Spot),
    })
}

async fn configuration(sdk: &Sdk, name: &str) -> Result<Settings, CloudError> {
    let call = sdk.scaling.describe_launch_configurations().launch_configuration_names(name);
    let found = sdk.done("autoscaling:DescribeLaunchConfigurations", call.send().await)?;
    let found = found.launch_configurations().first().ok_or_else(gone)?;
    let volumes = found.block_device_mappings().iter();
    Ok(Settings {
        kind: found.instance_type.clone().map(Kind::Type),
        image: found.image_id.clone(),
        volumes: volumes.filter_map(|it| volume(it.device_name(), it.ebs()?.volume_size)).collect(),
        spot: found.spot_price().is_some_and(|most| !most.is_empty()),
        ..Settings::default()
    })
}

fn gone() -> CloudError {
    CloudError::NotFound("it does not exist".to_owned())
}

fn volume(device: Option<&str>, gib: Option<i32>) -> Option<(String, i64)> {
    Some((device?.to_owned(), gib?.into()))
}

pub(super) async fn node_group(sdk: &Sdk, id: &NodeGroupId) -> Result<NodeGroup, CloudError> {
    let call = sdk.eks.describe_nodegroup().cluster_name(&id.cluster).nodegroup_name(&id.name);
    let found = sdk.done("eks:DescribeNodegroup", call.send().await)?.nodegroup.ok_or_else(gone)?;
    let taint = |taint: &aws_sdk_eks::types::Taint| {
        Some(Taint {
            key: taint.key()?.to_owned(),
            value: taint.value().unwrap_or("").to_owned(),
            effect: effect(taint.effect()?.as_str())?,
        })
    };
    Ok(NodeGroup {
        labels: labels(&found),
        updating: found.status() == Some(&NodegroupStatus::Updating),
        taints: found.taints().iter().filter_map(taint).collect(),
        tags: found.tags.into_iter().flatten().collect(),
        ami_type: found.ami_type.map(|name| name.as_str().to_owned()),
        disk_gib: found.disk_size.map(i64::from),
    })
}

fn labels(group: &Nodegroup) -> Labels {
    let image = group.ami_type().map(|image| image.as_str());
    let disk = group.disk_size.map(|gib| gib.to_string());
    let made = [
        ("eks.amazonaws.com/nodegroup", group.nodegroup_name()),
        ("eks.amazonaws.com/capacityType", group.capacity_type().map(|kind| kind.as_str())),
        ("amiType", image),
        ("diskSize", disk.as_deref()),
        ("k8sVersion", group.version()),
    ];
    let made =
        made.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())));
    made.chain(group.labels.clone().into_iter().flatten()).collect()
}
