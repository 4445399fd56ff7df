//! The DaemonSets that could not replace their pods on a retiring node.

use fleetnode_core::retiring::{Cause, Causes, RETIRING_TAINT};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Toleration;
use kube::ResourceExt;
use kube::api::{Api, ListParams};

use super::{Finding, Status};
use crate::kubernetes::api::call;

pub(super) async fn check(client: &kube::Client, retire: Causes) -> Option<Finding> {
    if retire.is_empty() {
        return None;
    }
    let (sets, all) = (Api::<DaemonSet>::all(client.clone()), ListParams::default());
    match call(|| "list DaemonSets".to_owned(), sets.list(&all)).await {
        Ok(sets) => finding(&sets.items, retire),
        Err(error) => Some(Status::Warn.of("retiring", error)),
    }
}

fn finding(sets: &[DaemonSet], retire: Causes) -> Option<Finding> {
    let kept_off = sets.iter().filter(|set| {
        let pod = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
        let tolerations = || pod.iter().flat_map(|pod| pod.tolerations.iter().flatten());
        let mut causes = Cause::ALL.into_iter().filter(|cause| retire.contains(*cause));
        !causes.all(|cause| tolerations().any(|toleration| tolerates(toleration, cause)))
    });
    let name =
        |set: &DaemonSet| format!("{}/{}", set.namespace().unwrap_or_default(), set.name_any());
    let names = kept_off.map(name).collect::<Vec<_>>().join(", ");
    let message = format!(
        "these DaemonSets cannot replace a pod on a retiring node: {names}; give each the \
         toleration {{key: {RETIRING_TAINT}, operator: Exists}}"
    );
    (!names.is_empty()).then(|| Status::Warn.of("retiring", message))
}

fn tolerates(toleration: &Toleration, cause: Cause) -> bool {
    let Toleration { key, operator, value, effect, .. } = toleration;
    let any_or = |field: &Option<String>, wanted: &str| {
        field.as_deref().is_none_or(|text| text.is_empty() || text == wanted)
    };
    any_or(key, RETIRING_TAINT)
        && any_or(effect, "NoSchedule")
        && (operator.as_deref() == Some("Exists") || value.as_deref() == Some(cause.as_str()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_names_those_that_do_not_tolerate_the_taint() {
        let sets = [
            ("all", json!({"operator": "Exists"})),
            ("by-cause", json!({"key": RETIRING_TAINT, "value": "surplus"})),
            ("evictions", json!({"operator": "Exists", "effect": "NoExecute"})),
            ("gpu", json!({"key": "gpu", "operator": "Exists"})),
        ];
        let sets = sets.map(|(name, toleration)| {
            let template = json!({"spec": {"containers": [], "tolerations": [toleration]}});
            let spec = json!({"selector": {}, "template": template});
            let set = json!({"metadata": {"namespace": "a", "name": name}, "spec": spec});
            serde_json::from_value(set).unwrap()
        });
        let surplus = Cause::Surplus.into();
        assert!(finding(&sets, surplus).unwrap().message.contains(": a/evictions, a/gpu; "));
        assert!(finding(&sets[..2], surplus).is_none());
        assert!(finding(&sets[..2], Causes::ALL).unwrap().message.contains(": a/by-cause; "));
    }
}
