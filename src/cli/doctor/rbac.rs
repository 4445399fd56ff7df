//! Which CRDs are installed, and whether RBAC allows what `run` does.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};

use super::{Finding, Setup, Status};
use crate::executor::Mode;
use crate::kubernetes::store::{ApiError, Store, call};

const READ: &str = "list watch";
const SCALERS: &str = "fleetnode.dev";

/// The optional API groups, each with its product and the resources that are read.
const OPTIONAL: [(&str, &str, &str); 5] = [
    ("agones.dev", "Agones Fleets", "fleets gameserversets gameservers"),
    ("autoscaling.agones.dev", "Agones FleetAutoscalers", "fleetautoscalers"),
    ("keda.sh", "KEDA", "scaledobjects scaledjobs"),
    ("flagger.app", "Flagger", "canaries"),
    (SCALERS, "FleetScalers", "fleetscalers"),
];

/// Verbs on resources, both with spaces between them; cluster-wide unless it has a namespace.
#[derive(Default)]
struct Rule {
    group: &'static str,
    resources: &'static str,
    verbs: &'static str,
    namespace: Option<String>,
    name: Option<String>,
}

pub(super) async fn check(client: &kube::Client, home: &Store, setup: Setup) -> Vec<Finding> {
    let checked = async {
        let served = call(|| "list API groups".to_owned(), client.list_api_groups()).await?.groups;
        let served: Vec<_> = served.iter().map(|group| group.name.as_str()).collect();
        let mut findings = vec![crds(&served)];
        let mut rules = reads(&served, home);
        if !setup.dry_run {
            rules.extend(writes(&served, home, setup));
        }
        for rule in &rules {
            findings.extend(review(client, rule).await?);
        }
        if findings.len() == 1 {
            findings.push(Status::Ok.of("rbac", "this identity may do all that `run` does"));
        }
        Ok(findings)
    };
    checked.await.unwrap_or_else(|error: ApiError| vec![Status::Fail.of("rbac", error)])
}

fn crds(served: &[&str]) -> Finding {
    let products = |installed: bool| {
        let chosen = OPTIONAL.iter().filter(|(group, ..)| served.contains(group) == installed);
        let names: Vec<_> = chosen.map(|(_, product, _)| *product).collect();
        if names.is_empty() { "none".to_owned() } else { names.join(", ") }
    };
    let mut message = format!("installed: {}; absent: {}", products(true), products(false));
    if !served.contains(&SCALERS) {
        message.push_str("; to use FleetScalers, apply deploy/crd/fleetscalers.yaml");
    }
    Status::Ok.of("crds", message)
}

fn rule(group: &'static str, resources: &'static str, verbs: &'static str) -> Rule {
    Rule { group, resources, verbs, ..Rule::default() }
}

/// The same rule for the installation's own object, whose name has this ending.
fn own(home: &Store, ending: &str, rule: Rule) -> Rule {
    let name = Some(format!("{}{ending}", home.name));
    Rule { namespace: Some(home.namespace.clone()), name, ..rule }
}

fn documents(home: &Store, verbs: &'static str) -> [Rule; 2] {
    ["-groups", "-learned"].map(|ending| own(home, ending, rule("", "configmaps", verbs)))
}

fn reads(served: &[&str], home: &Store) -> Vec<Rule> {
    let priorities = Some("cluster-autoscaler-priority-expander".to_owned());
    let mut rules = vec![
        rule("", "nodes pods", "get list watch"),
        rule("apps", "daemonsets deployments replicasets statefulsets", READ),
        rule("batch", "jobs", READ),
        rule("autoscaling", "horizontalpodautoscalers", READ),
        rule("apiextensions.k8s.io", "customresourcedefinitions", READ),
        Rule { name: priorities, ..rule("", "configmaps", READ) },
    ];
    let installed = OPTIONAL.iter().filter(|(group, ..)| served.contains(group));
    rules.extend(installed.map(|(group, _, resources)| rule(group, resources, READ)));
    rules.extend(documents(home, "get"));
    rules
}

fn writes(served: &[&str], home: &Store, setup: Setup) -> Vec<Rule> {
    let mut rules = vec![rule("events.k8s.io", "events", "create patch")];
    rules.extend(documents(home, "create patch"));
    if setup.mode == Mode::Standalone {
        rules.push(rule("", "nodes", "patch"));
    }
    if setup.leader_elect {
        let leases = |verbs| own(home, "", rule("coordination.k8s.io", "leases", verbs));
        rules.extend([leases("get list watch update"), Rule { name: None, ..leases("create") }]);
    }
    if setup.fleet_scalers && served.contains(&SCALERS) {
        rules.extend([
            rule(SCALERS, "fleetscalers fleetscalers/status", "patch"),
            rule("apps", "deployments/scale statefulsets/scale", "get patch"),
            rule("", "pods", "patch"),
            rule("autoscaling", "horizontalpodautoscalers", "create update delete"),
            rule("policy", "poddisruptionbudgets", "list watch create update delete"),
        ]);
        if served.contains(&"agones.dev") {
            rules.push(rule("agones.dev", "fleets/scale gameservers", "patch"));
        }
    }
    rules
}

/// A finding for each resource on which some verb is denied. The API server stores no review.
async fn review(client: &kube::Client, rule: &Rule) -> Result<Vec<Finding>, ApiError> {
    let mut findings = Vec::new();
    for resource in rule.resources.split(' ') {
        let asked = stream::iter(rule.verbs.split(' ')).map(|verb| async move {
            Ok((!allows(client, rule, resource, verb).await?).then_some(verb))
        });
        let denied: Vec<_> = asked.buffered(8).try_collect::<Vec<_>>().await?;
        let verbs = denied.into_iter().flatten().collect::<Vec<_>>().join(", ");
        if verbs.is_empty() {
            continue;
        }
        let role = (rule.namespace.as_ref())
            .map_or("ClusterRole".to_owned(), |namespace| format!("Role in {namespace}"));
        let names = rule.name.as_ref().map(|name| format!(", resourceNames: [{name}]"));
        let message = format!(
            "cannot {verbs} {resource}; add to its {role}: {{apiGroups: [{:?}], resources: \
             [{resource}]{}, verbs: [{verbs}]}}",
            rule.group,
            names.unwrap_or_default()
        );
        findings.push(Status::Fail.of("rbac", message));
    }
    Ok(findings)
}

async fn allows(
    client: &kube::Client,
    rule: &Rule,
    resource: &str,
    verb: &str,
) -> Result<bool, ApiError> {
    let mut parts = resource.split('/').map(str::to_owned);
    let attributes = ResourceAttributes {
        group: Some(rule.group.to_owned()),
        resource: parts.next(),
        subresource: parts.next(),
        verb: Some(verb.to_owned()),
        namespace: rule.namespace.clone(),
        name: rule.name.clone(),
        ..Default::default()
    };
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let question = SelfSubjectAccessReview { spec, ..Default::default() };
    let (reviews, params) = (Api::all(client.clone()), PostParams::default());
    let answer = call(|| "review access".to_owned(), reviews.create(&params, &question)).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
