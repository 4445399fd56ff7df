//! The images of a pod template, and the credentials with which its pods pull them.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use super::shape::PodSpec;
use crate::kubernetes::intern::Name;

/// Every ReplicaSet has one, so each list is one shared text with spaces in it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Images {
    references: Name,
    secrets: Name,
    /// Empty for the namespace's default one.
    pub(crate) service_account: Name,
}

impl Images {
    pub(super) fn of(spec: &PodSpec) -> Self {
        let containers = spec.init_containers.iter().chain(&spec.containers);
        let pulled = containers.filter(|it| it.image_pull_policy != "Never").map(|it| &*it.image);
        let secrets = spec.image_pull_secrets.iter().map(|secret| &*secret.name);
        let joined = |all: BTreeSet<&str>| Name::from(Vec::from_iter(all).join(" ").trim());
        Self {
            references: joined(pulled.collect()),
            secrets: joined(secrets.collect()),
            service_account: Name::from(&*spec.service_account_name),
        }
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &str> {
        self.references.split_whitespace()
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.split_whitespace()
    }
}

/// It adds nothing to a template's hash: what admission made of its last pod holds for a new image.
impl Hash for Images {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
