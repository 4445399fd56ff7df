//! The AWS provider, and the commands that read it.

mod conformance;

use fleetnode_aws::{CloudProvider, Endpoint, Registry};

use crate::rig::Aws;

/// A registry that has read the groups of `GroupSpec::new`.
async fn registry(aws: &Aws) -> Registry {
    let registry = Registry::at(Endpoint {
        url: aws.url.clone(),
        region: "us-east-1".to_owned(),
        access_key_id: "testing".to_owned(),
        secret_access_key: "testing".to_owned(),
    });
    registry.discover("asg:tag=fleetnode-test".parse().unwrap());
    registry.refresh().await.unwrap();
    registry
}
