//! A pulling pod: what is sent, what it may take of its namespace, and how it ends.

use std::time::Duration;

use fleetnode_core::resources::Resources;
use fleetnode_core::time::after;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use serde_json::{Value, json};

use super::wanted::{Pull, Scene};
use crate::kubernetes::slim::{Charge, LimitRange, Quota};
use crate::kubernetes::store::Store;
use crate::kubernetes::{Objects, PREPULL_LABEL};

/// With [`PREPULL_LABEL`], which has its name, this tells which installation a pod is of.
const NAMESPACE_LABEL: &str = "fleetnode.dev/prepull-namespace";
/// The kubelet pulls an image before it starts the container, so none of the image's code need run.
const NO_COMMAND: &str = "/fleetnode-only-pulls-this-image";
pub(super) const DEADLINE_SECONDS: i64 = 15 * 60;
/// Enough for the runtime to find that the command is missing.
const LIMITS: [(&str, i64); 2] = [("cpu", 100), ("memory", 32 << 20)];

/// An installation of fleetnode.
pub(crate) struct Installation {
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Installation {
    pub(crate) fn of(store: &Store) -> Self {
        Self { namespace: store.namespace.clone(), name: store.name.clone() }
    }

    /// Selects its pulling pods.
    pub(super) fn selector(&self) -> String {
        format!("{PREPULL_LABEL}={},{NAMESPACE_LABEL}={}", self.name, self.namespace)
    }
}

/// The millicores and bytes of each container.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Size {
    pub(super) requests: [i64; 2],
    pub(super) limits: [i64; 2],
}

impl Size {
    /// It requests nothing, so that it keeps no pod off its node, unless a LimitRange forbids that.
    pub(super) fn within(objects: &Objects, namespace: &str) -> Self {
        let ranges: Vec<_> = objects.all::<LimitRange>().within(namespace).collect();
        let least = |name| {
            let mins = ranges.iter().flat_map(|it| [&it.min, &it.pod_min]);
            mins.filter_map(|min| min.get(name)).max().copied().unwrap_or(0)
        };
        let limits = LIMITS.map(|(name, usual)| {
            let most = ranges.iter().filter_map(|it| it.max.get(name).copied());
            most.fold(usual.max(least(name)), i64::min)
        });
        let has_ratio = ranges.iter().any(|range| range.has_ratio);
        Self {
            requests: if has_ratio { limits } else { LIMITS.map(|(name, _)| least(name)) },
            limits,
        }
    }

    /// What a quota charges for the whole pod.
    fn charge(self, pull: &Pull<'_>) -> (Resources, Charge) {
        let containers = i64::try_from(pull.images.references().count()).unwrap_or(i64::MAX);
        let total = |each: [i64; 2]| each.map(|amount| amount.saturating_mul(containers));
        let ([cpu, memory], limits) = (total(self.requests), total(self.limits));
        let charge =
            Charge { limits: [limits[0], limits[1], 0], priority_class: None, has_deadline: true };
        (Resources::new(cpu, memory, 1), charge)
    }

    /// Whether the namespace's quotas have room for `count` such pods besides its fleets' coming ones.
    pub(super) fn fits_quotas(
        self,
        objects: &Objects,
        scene: Scene<'_>,
        pull: &Pull<'_>,
        count: i64,
    ) -> bool {
        let (namespace, (requests, charge)) = (&pull.fleet.namespace, self.charge(pull));
        let quotas = objects.all::<Quota>().within(namespace);
        quotas.filter(|quota| quota.covers(&requests, &charge)).all(|quota| {
            let fleets = scene.cluster.fleets.iter().filter(|it| it.fleet.namespace == *namespace);
            let coming = fleets.filter_map(|demand| {
                let shares = scene.plan.groups.iter().flat_map(|group| &group.fleets);
                let own = shares.filter(|share| share.fleet == demand.fleet);
                let pods = own.map(|share| i64::from(share.coming)).sum::<i64>();
                // The plan leaves out what the quota refuses, which may be for the pulling pods' sake.
                let soon = after(scene.plan.at, Duration::from_secs(DEADLINE_SECONDS as u64));
                let known = demand.known.iter().filter(|known| known.from <= soon);
                let wanted = known.map(|known| known.replicas).fold(demand.replicas, u32::max);
                let pods = pods + i64::from(wanted.saturating_sub(demand.quota.unwrap_or(wanted)));
                let theirs = (&demand.shape.requests, &scene.images.get(&demand.fleet)?.charge);
                quota.covers(theirs.0, theirs.1).then_some((theirs, pods))
            });
            let all: Vec<_> = coming.chain([((&requests, &charge), count)]).collect();
            quota.limits.iter().filter(|limit| limit.cost(&requests, &charge) > 0).all(|limit| {
                let costs =
                    all.iter().map(|(pod, count)| limit.cost(pod.0, pod.1).saturating_mul(*count));
                costs.fold(limit.used, i64::saturating_add) <= limit.hard
            })
        })
    }
}

/// The pod, within the `restricted` Pod Security level. It still lacks its owner.
pub(super) fn manifest(pull: &Pull<'_>, size: Size, of: &Installation) -> Value {
    let amounts =
        |[cpu, memory]: [i64; 2]| json!({"cpu": format!("{cpu}m"), "memory": memory.to_string()});
    let containers = pull.images.references().enumerate().map(|(at, image)| {
        json!({
            "name": format!("image-{at}"),
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": [NO_COMMAND],
            "resources": {"requests": amounts(size.requests), "limits": amounts(size.limits)},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        })
    });
    let secrets = pull.images.secrets().map(|name| json!({"name": name}));
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": pull.fleet.namespace,
            "name": pull.name(),
            "labels": {
                PREPULL_LABEL: of.name,
                NAMESPACE_LABEL: of.namespace,
                "sidecar.istio.io/inject": "false",
            },
            "annotations": {
                "fleetnode.dev/fleet": format!("{} {}", pull.fleet.kind, pull.fleet),
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
                "linkerd.io/inject": "disabled",
            },
        },
        "spec": {
            // It never waits for the scheduler, so nobody buys a node for it.
            "nodeName": &*pull.node.name,
            "tolerations": [{"operator": "Exists"}],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": DEADLINE_SECONDS,
            "terminationGracePeriodSeconds": 0,
            "imagePullSecrets": Vec::from_iter(secrets),
            // For the account's own pull secrets.
            "serviceAccountName": &*pull.images.service_account,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65532,
                "runAsGroup": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": Vec::from_iter(containers),
        },
    })
}

/// Whether its images are on its node, or why they will not be; none while it is pulling.
pub(super) fn outcome(pod: &Pod) -> Option<Result<(), String>> {
    let status = pod.status.as_ref()?;
    let containers = status.container_statuses.as_deref().unwrap_or_default();
    let has_image = |it: &ContainerStatus| {
        let after_the_pull = ["StartError", "RunContainerError", "CreateContainerError"];
        !it.image_id.is_empty() || after_the_pull.contains(&reason(it))
    };
    let mut lacking = containers.iter().filter(|it| !has_image(it)).peekable();
    let phase = status.phase.as_deref();
    if phase == Some("Succeeded") || (!containers.is_empty() && lacking.peek().is_none()) {
        return Some(Ok(()));
    }
    // The others go on while one fails.
    let fails =
        |it: &ContainerStatus| matches!(reason(it), "ImagePullBackOff" | "InvalidImageName");
    match lacking.peek().copied() {
        Some(first) if lacking.all(fails) => {
            Some(Err(format!("{} for {}", reason(first), first.image)))
        }
        _ if phase == Some("Failed") => {
            Some(Err(status.reason.clone().unwrap_or_else(|| "its pod failed".to_owned())))
        }
        _ => None,
    }
}

fn reason(container: &ContainerStatus) -> &str {
    let Some(state) = &container.state else { return "" };
    let waiting = state.waiting.as_ref().and_then(|it| it.reason.as_deref());
    waiting.or_else(|| state.terminated.as_ref()?.reason.as_deref()).unwrap_or_default()
}
