//! The kinds that fleetnode reads: where the API server has each, and where it is kept.

use std::sync::LazyLock;

use super::objects::Objects;
use super::slim::{PRIORITY_EXPANDER, SCALED_JOB_LABEL, Target};
use super::table::Shelf;

type Place = for<'a> fn(&'a mut Objects, &Kind) -> &'a mut dyn Shelf;

/// One kind of object.
#[derive(Debug, Clone)]
pub(crate) struct Kind {
    /// Empty for the core group.
    pub(crate) group: String,
    pub(crate) name: String,
    /// The versions to try, best first.
    pub(super) versions: Vec<String>,
    /// Empty for a target's kind until discovery has named it.
    pub(super) plural: String,
    pub(super) origin: Origin,
    pub(super) labels: Option<&'static str>,
    pub(super) fields: Option<String>,
    /// A JSON pointer to the count, for a kind whose `/scale` is not `spec.replicas`.
    pub(super) replicas_at: Option<String>,
    place: Place,
}

/// Where a kind comes from, which decides what it means to be without it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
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
pub(super) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

pub(super) static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    use Origin::{BuiltIn, Crd, Essential};
    let kind = Kind::new;
    vec![
        kind(BuiltIn, "apiextensions.k8s.io/v1", CRD, |all, _| &mut all.crds),
        kind(Essential, "v1", "Node", |all, _| &mut all.nodes),
        Kind {
            fields: Some(UNFINISHED.to_owned()),
            ..kind(Essential, "v1", "Pod", |all, _| &mut all.pods)
        },
        kind(Essential, "apps/v1", "DaemonSet", |all, _| &mut all.daemon_sets),
        kind(BuiltIn, "apps/v1", "Deployment", Objects::workload_shelf),
        kind(BuiltIn, "apps/v1", "ReplicaSet", Objects::workload_shelf),
        kind(BuiltIn, "apps/v1", "StatefulSet", Objects::workload_shelf),
        Kind {
            labels: Some(SCALED_JOB_LABEL),
            ..kind(BuiltIn, "batch/v1", "Job", |all, _| &mut all.jobs)
        },
        Kind {
            versions: vec!["v2".to_owned(), "v2beta2".to_owned()],
            ..kind(BuiltIn, "autoscaling/v2", "HorizontalPodAutoscaler", |all, _| &mut all.hpas)
        },
        Kind {
            fields: Some(format!("metadata.name={PRIORITY_EXPANDER}")),
            ..kind(BuiltIn, "v1", "ConfigMap", |all, _| &mut all.priorities)
        },
        kind(Crd, "agones.dev/v1", "Fleet", |all, _| &mut all.fleets),
        kind(Crd, "agones.dev/v1", "GameServerSet", |all, _| &mut all.game_server_sets),
        kind(Crd, "agones.dev/v1", "GameServer", |all, _| &mut all.game_servers),
        kind(Crd, "autoscaling.agones.dev/v1", "FleetAutoscaler", |all, _| {
            &mut all.fleet_autoscalers
        }),
        kind(Crd, "keda.sh/v1alpha1", "ScaledObject", |all, _| &mut all.scaled_objects),
        kind(Crd, "keda.sh/v1alpha1", "ScaledJob", |all, _| &mut all.scaled_jobs),
        Kind {
            plural: "canaries".to_owned(),
            ..kind(Crd, "flagger.app/v1beta1", "Canary", |all, _| &mut all.canaries)
        },
        kind(Crd, "fleetnode.dev/v1alpha1", "FleetScaler", |all, _| &mut all.fleet_scalers),
    ]
});

impl Kind {
    fn new(origin: Origin, api_version: &str, name: &str, place: Place) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group: group.to_owned(),
            name: name.to_owned(),
            versions: vec![version.to_owned()],
            plural: format!("{}s", name.to_lowercase()),
            origin,
            labels: None,
            fields: None,
            replicas_at: None,
            place,
        }
    }

    /// One of the kinds that are always read.
    pub(crate) fn known(group: &str, name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name && kind.group == group)
    }

    /// The kind that is always read and has this name, in any group and any case.
    pub(crate) fn resembling(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(name))
    }

    /// The kind of a scaler's target, such as an Argo Rollout.
    pub(crate) fn of_target(target: &Target) -> Self {
        let kind =
            Self::new(Origin::Target, &target.api_version, &target.kind, Objects::workload_shelf);
        Self { plural: String::new(), ..kind }
    }

    /// What tells it from every other kind: `Fleet.agones.dev`.
    pub(super) fn id(&self) -> String {
        self.qualified(&self.name)
    }

    /// Its name in RBAC rules and CRDs: `fleets.agones.dev`.
    pub(super) fn resource(&self) -> String {
        self.qualified(if self.plural.is_empty() { &self.name } else { &self.plural })
    }

    fn qualified(&self, name: &str) -> String {
        if self.group.is_empty() { name.to_owned() } else { format!("{name}.{}", self.group) }
    }

    /// The path of its API group at this version.
    pub(super) fn api_path(&self, version: &str) -> String {
        match &*self.group {
            "" => format!("/api/{version}"),
            group => format!("/apis/{group}/{version}"),
        }
    }

    /// Whether its objects point at workloads, whose kinds may need watches of their own.
    pub(super) fn has_targets(&self) -> bool {
        matches!(&*self.name, "HorizontalPodAutoscaler" | "ScaledObject" | "FleetScaler")
    }

    pub(super) fn shelf<'a>(&self, objects: &'a mut Objects) -> &'a mut dyn Shelf {
        (self.place)(objects, self)
    }
}
