//! A kind of object: where the API server has it, and where it is kept. Also the built-in kinds.

use kube::api::ListParams;
use serde_json::Value;

use super::objects::Objects;
use super::slim::{
    Crd, CsiNode, LimitRange, Namespace, PRIORITY_EXPANDER, PersistentVolume,
    PersistentVolumeClaim, Priorities, Quota, RuntimeClass, StorageClass, Target,
};
use super::table::{AnyTable, Slim};

type Place = for<'a> fn(&'a mut Objects, &Kind) -> &'a mut dyn AnyTable;

/// One kind of object, or those of its objects that a selector picks.
#[derive(Debug, Clone)]
pub(crate) struct Kind {
    /// Empty for the core group.
    pub(crate) group: String,
    pub(super) version: String,
    /// The version to try when `version` is not served.
    pub(super) other_version: Option<String>,
    pub(crate) name: String,
    /// Empty for a target's kind until discovery has named it.
    pub(crate) plural: String,
    pub(crate) origin: Origin,
    /// The CRD without which it is of no use, where that is not its own.
    needs_crd: Option<&'static str>,
    /// A label that its objects must have.
    pub(super) label: Option<&'static str>,
    /// One that they must lack.
    without_label: Option<&'static str>,
    pub(super) fields: Option<String>,
    /// A JSON pointer to the count, for a kind whose `/scale` is not `spec.replicas`.
    pub(super) replicas_at: Option<String>,
    /// Whether its objects point at workloads, whose kinds may need watches of their own.
    pub(super) has_targets: bool,
    /// Whether each of its objects stands for one pod, and chooses that pod's host ports.
    pub(crate) wraps_pod: bool,
    place: Place,
}

/// Where a kind comes from, which decides what it means to be without it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// No plan can be made without it.
    Essential,
    /// Part of Kubernetes.
    BuiltIn,
    /// There while its CRD is.
    Crd,
    /// Read only while a scaler points at an object of it.
    Target,
}

pub(super) const CRD: &str = "CustomResourceDefinition";
/// The label of fleetnode's pulling pods. No list of pods shows them, so that they count for nothing.
pub(crate) const PREPULL_LABEL: &str = "fleetnode.dev/prepull";
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const BY_NAME: &str = "metadata.name=";

/// The kinds that bear on every fleet.
pub(crate) fn built_in() -> Vec<Kind> {
    use Origin::{BuiltIn, Essential};
    vec![
        Kind::of::<Crd>(BuiltIn, "apiextensions.k8s.io/v1", CRD),
        Kind::new(Essential, "v1", "Node", |all, _| &mut all.nodes),
        Kind::pods(),
        Kind::daemon_sets(),
        Kind::of::<Priorities>(BuiltIn, "v1", "ConfigMap").named(PRIORITY_EXPANDER),
        Kind::of::<Quota>(BuiltIn, "v1", "ResourceQuota"),
        Kind::of::<LimitRange>(BuiltIn, "v1", "LimitRange"),
        Kind::of::<RuntimeClass>(BuiltIn, "node.k8s.io/v1", "RuntimeClass"),
        Kind::of::<Namespace>(BuiltIn, "v1", "Namespace"),
        Kind::of::<PersistentVolume>(BuiltIn, "v1", "PersistentVolume"),
        Kind::of::<PersistentVolumeClaim>(BuiltIn, "v1", "PersistentVolumeClaim"),
        Kind::of::<StorageClass>(BuiltIn, "storage.k8s.io/v1", "StorageClass"),
        Kind::of::<CsiNode>(BuiltIn, "storage.k8s.io/v1", "CSINode"),
    ]
}

impl Kind {
    fn new(origin: Origin, api_version: &str, name: &str, place: Place) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let singular = name.to_lowercase();
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            name: name.to_owned(),
            plural: match singular.strip_suffix('y') {
                Some(stem) => format!("{stem}ies"),
                None if singular.ends_with('s') => format!("{singular}es"),
                None => format!("{singular}s"),
            },
            origin,
            other_version: None,
            needs_crd: None,
            label: None,
            without_label: None,
            fields: None,
            replicas_at: None,
            has_targets: false,
            wraps_pod: false,
            place,
        }
    }

    /// A kind whose objects are found with [`Objects::all`].
    pub(crate) fn of<T: Slim>(origin: Origin, api_version: &str, name: &str) -> Self {
        let kind = Self::new(origin, api_version, name, |all, _| all.table::<T>());
        Self { has_targets: T::SCALES.is_some(), ..kind }
    }

    /// A kind of the `apps` group whose objects are found with [`Objects::workload`].
    pub(crate) fn workload(name: &str) -> Self {
        Self::new(Origin::BuiltIn, "apps/v1", name, Objects::workload_table)
    }

    /// The kind of a scaler's target, such as an Argo Rollout.
    pub(crate) fn of_target(target: &Target) -> Self {
        let kind =
            Self::new(Origin::Target, &target.api_version, &target.kind, Objects::workload_table);
        Self { plural: String::new(), ..kind }
    }

    pub(crate) fn pods() -> Self {
        let kind = Self::new(Origin::Essential, "v1", "Pod", |all, _| &mut all.pods);
        Self { fields: Some(UNFINISHED.to_owned()), without_label: Some(PREPULL_LABEL), ..kind }
    }

    pub(crate) fn pods_on(node: &str) -> Self {
        Self { fields: Some(format!("spec.nodeName={node},{UNFINISHED}")), ..Self::pods() }
    }

    pub(super) fn daemon_sets() -> Self {
        Self::new(Origin::Essential, "apps/v1", "DaemonSet", |all, _| &mut all.daemon_sets)
    }

    /// Only the objects of this name.
    pub(crate) fn named(self, name: &str) -> Self {
        Self { fields: Some(format!("{BY_NAME}{name}")), ..self }
    }

    /// Only the objects that have this label.
    pub(crate) fn labelled(self, key: &'static str) -> Self {
        Self { label: Some(key), ..self }
    }

    /// For a kind whose CRD has this version in some releases.
    pub(crate) fn or_version(self, version: &str) -> Self {
        Self { other_version: Some(version.to_owned()), ..self }
    }

    /// Only while the CRD of this name is installed.
    pub(crate) fn only_with(self, crd: &'static str) -> Self {
        Self { origin: Origin::Crd, needs_crd: Some(crd), ..self }
    }

    /// The name of the CRD that it depends on.
    pub(super) fn crd(&self) -> String {
        self.needs_crd.map_or_else(|| self.resource(), str::to_owned)
    }

    /// The API group of that CRD, if there is one.
    pub(crate) fn crd_group(&self) -> Option<&str> {
        let other = self.needs_crd.and_then(|crd| crd.split_once('.'));
        (self.origin == Origin::Crd).then(|| other.map_or(&*self.group, |(_, group)| group))
    }

    pub(crate) fn wrapping_pods(self) -> Self {
        Self { wraps_pod: true, ..self }
    }

    pub(crate) fn is(&self, group: &str, name: &str) -> bool {
        self.name == name && self.group == group
    }

    /// The one name that its objects have, if it is limited to one.
    pub(crate) fn only_name(&self) -> Option<&str> {
        self.fields.as_deref()?.strip_prefix(BY_NAME)
    }

    /// Whether a watch of this kind would show the object.
    pub(crate) fn selects(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        self.only_name().is_none_or(|name| metadata["name"] == name)
            && self.label.is_none_or(|key| !metadata["labels"][key].is_null())
            && self.without_label.is_none_or(|key| metadata["labels"][key].is_null())
    }

    /// What tells it from every other kind: `Deployment.apps`.
    pub(super) fn id(&self) -> String {
        let kind = self.qualified(&self.name);
        self.only_name()
            .or(self.label)
            .map_or_else(|| kind.clone(), |name| format!("{kind} {name}"))
    }

    /// Its name in RBAC rules and CRDs: `deployments.apps`.
    pub(super) fn resource(&self) -> String {
        self.qualified(if self.plural.is_empty() { &self.name } else { &self.plural })
    }

    fn qualified(&self, name: &str) -> String {
        if self.group.is_empty() { name.to_owned() } else { format!("{name}.{}", self.group) }
    }

    pub(super) fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').to_owned()
    }

    /// Makes the requests for its objects, in one namespace or in all.
    pub(super) fn requests(&self, namespace: Option<&str>) -> kube::core::Request {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        kube::core::Request::new(format!("/{root}/{}{scope}/{}", self.api_version(), self.plural))
    }

    pub(super) fn list_params(&self) -> ListParams {
        let without = self.without_label.map(|key| format!("!{key}"));
        let labels = self.label.map(str::to_owned).into_iter().chain(without);
        let label_selector = labels.reduce(|one, other| format!("{one},{other}"));
        let field_selector = self.fields.clone();
        ListParams { label_selector, field_selector, ..ListParams::default() }
    }

    pub(super) fn table<'a>(&self, objects: &'a mut Objects) -> &'a mut dyn AnyTable {
        (self.place)(objects, self)
    }
}
