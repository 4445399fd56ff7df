//! Which CRDs are installed, and whether RBAC allows what `run` does.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};

use super::{Finding, Setup, Status};
use crate::executor::Mode;
use crate::fleets::{FleetKind, KINDS, Permission, WATCHED};
use crate::kubernetes::api::{ApiError, call};
use crate::kubernetes::store::Store;

const SCALERS: &str = "fleetnode.dev";

/// The installation's namespace and name.
type Home<'a> = (&'a str, &'a str);

/// Verbs on resources, both with spaces between them; cluster-wide unless it has a namespace.
#[derive(Default)]
struct Rule {
    group: &'static str,
    resources: &'static str,
    verbs: &'static str,
    namespace: Option<String>,
    name: Option<String>,
    /// Whether only an optional kind of fleet is lost without it.
    optional: bool,
}

pub(super) async fn check(client: &kube::Client, home: &Store, setup: Setup) -> Vec<Finding> {
    let home = (&*home.namespace, &*home.name);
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

/// Whether the cluster has its objects. None is needed for a kind that is built in.
fn is_installed(kind: &FleetKind, served: &[&str]) -> Option<bool> {
    (kind.objects)().iter().filter_map(|it| Some(served.contains(&it.crd_group()?))).max()
}

fn crds(served: &[&str]) -> Finding {
    let products = |installed: bool| {
        let chosen = KINDS.iter().filter(|kind| is_installed(kind, served) == Some(installed));
        let names: Vec<_> = chosen.map(|kind| kind.name).collect();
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
fn own((namespace, name): Home<'_>, ending: &str, rule: Rule) -> Rule {
    let name = Some(format!("{name}{ending}"));
    Rule { namespace: Some(namespace.to_owned()), name, ..rule }
}

fn documents(home: Home<'_>, verbs: &'static str) -> [Rule; 2] {
    ["-groups", "-learned"].map(|ending| own(home, ending, rule("", "configmaps", verbs)))
}

fn reads(served: &[&str], home: Home<'_>) -> Vec<Rule> {
    let optional = KINDS.iter().filter(|kind| kind.optional).flat_map(|kind| (kind.objects)());
    let optional: Vec<_> = optional.collect();
    let (mut rules, mut seen) = (Vec::new(), BTreeSet::new());
    for kind in WATCHED.iter().filter(|it| it.crd_group().is_none_or(|it| served.contains(&it))) {
        // Two kinds of fleet may watch the same objects.
        if seen.insert((&kind.group, &kind.plural, kind.only_name())) {
            rules.push(Rule {
                name: kind.only_name().map(str::to_owned),
                optional: optional.iter().any(|it| it.is(&kind.group, &kind.name)),
                ..rule(&kind.group, &kind.plural, "list watch")
            });
        }
    }
    rules.push(rule("", "nodes pods", "get"));
    rules.extend(documents(home, "get"));
    rules
}

fn writes(served: &[&str], home: Home<'_>, setup: Setup) -> Vec<Rule> {
    let mut rules = vec![rule("events.k8s.io", "events", "create patch")];
    rules.extend(documents(home, "create patch"));
    if setup.mode != Mode::Alongside || !setup.retire.is_empty() {
        rules.push(rule("", "nodes", "patch"));
    }
    if !setup.retire.is_empty() {
        rules.extend([rule("", "pods", "patch"), rule("", "pods/eviction", "create")]);
        rules.extend(of_kinds(served, |kind| kind.retiring));
    }
    if setup.prepull {
        rules.push(rule("", "pods", "create delete"));
    }
    let leases = |verbs| own(home, "", rule("coordination.k8s.io", "leases", verbs));
    rules.extend([leases("get list watch update"), Rule { name: None, ..leases("create") }]);
    if setup.fleet_scalers && served.contains(&SCALERS) {
        rules.extend(of_kinds(served, |kind| kind.scaling));
    }
    rules
}

/// What the kinds that the cluster has declare for one purpose.
fn of_kinds(served: &[&str], needs: fn(&FleetKind) -> &'static [Permission]) -> Vec<Rule> {
    let kinds = KINDS.iter().filter(|kind| is_installed(kind, served) != Some(false));
    let rules = kinds.flat_map(|kind| {
        let optional = kind.optional;
        needs(kind)
            .iter()
            .map(move |it| Rule { optional, ..rule(it.group, it.resources, it.verbs) })
    });
    rules.collect()
}

/// A finding for each resource on which some verb is denied. The API server stores no review.
async fn review(client: &kube::Client, rule: &Rule) -> Result<Vec<Finding>, ApiError> {
    let mut findings = Vec::new();
    for resource in rule.resources.split(' ') {
        let asked = stream::iter(rule.verbs.split(' ')).map(|verb| async move {
            Ok::<_, ApiError>((!allows(client, rule, resource, verb).await?).then_some(verb))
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
        findings.push(if rule.optional { Status::Warn } else { Status::Fail }.of("rbac", message));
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

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// The plain manifests are rendered from the chart, and a test keeps them current.
    #[test]
    fn the_chart_grants_what_the_kinds_declare_and_reads_none_of_their_other_objects() {
        let manifests = include_str!("../../../deploy/manifests/standalone.yaml");
        let objects: Vec<Value> = serde_saphyr::from_multiple(manifests).unwrap();
        let roles = objects.iter().filter(|it| {
            it["metadata"]["name"].as_str().is_some_and(|name| !name.contains("release"))
        });
        let granted: Vec<_> = roles.filter_map(|it| it["rules"].as_array()).flatten().collect();
        let lists = |list: &Value, word: &str| list.as_array().unwrap().contains(&word.into());

        let served: Vec<_> = WATCHED.iter().map(|kind| &*kind.group).collect();
        let (mode, home) = (Mode::Standalone, ("fleetnode", "fleetnode"));
        let setup = Setup {
            mode,
            dry_run: false,
            leader_elect: true,
            fleet_scalers: true,
            retire: Default::default(),
            prepull: false,
        };
        let mut needed = reads(&served, home);
        needed.extend(writes(&served, home, setup));
        for Rule { group, resources, verbs, name, .. } in &needed {
            for (resource, verb) in
                resources.split(' ').flat_map(|r| verbs.split(' ').map(move |v| (r, v)))
            {
                let grants = |rule: &&Value| {
                    let names = &rule["resourceNames"];
                    lists(&rule["apiGroups"], group)
                        && lists(&rule["resources"], resource)
                        && lists(&rule["verbs"], verb)
                        && (names.is_null() || name.as_ref().is_some_and(|name| lists(names, name)))
                };
                assert!(
                    granted.iter().any(grants),
                    "the chart lacks {verb} on {resource} of {group:?}"
                );
            }
        }
        for group in WATCHED.iter().filter_map(|it| it.crd_group()) {
            let rules = granted.iter().filter(|rule| lists(&rule["apiGroups"], group));
            for resource in rules.flat_map(|rule| rule["resources"].as_array().unwrap()) {
                let declares =
                    |it: &Rule| it.group == group && it.resources.split(' ').any(|r| resource == r);
                assert!(needed.iter().any(declares), "no kind declares {resource} of {group}");
            }
        }
    }
}
