//! Finds a running fleetnode under another namespace or name than a command was given.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, ListParams, ResourceExt};

use crate::failure::Failure;
use crate::kubernetes::api::call;

/// The label of every Lease of fleetnode's.
pub(super) const LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "fleetnode");

/// Wide enough for two machines' clocks to differ.
const SLACK_SECONDS: i64 = 60;

/// Refuses if no fleetnode has ever had this Lease, and one runs under another. A kubeconfig's
/// namespace is seldom the service's, and a Lease of its own would let the command write beside
/// it. Whoever may not list Leases, such as the chart's service account, learns nothing.
pub(crate) async fn refuse_if_running_elsewhere(
    client: &kube::Client,
    namespace: &str,
    name: &str,
) -> Result<(), Failure> {
    let doing = || "look for fleetnode's Leases".to_owned();
    let own = Api::<Lease>::namespaced(client.clone(), namespace);
    if !matches!(call(doing, own.get_opt(name)).await, Ok(None)) {
        return Ok(());
    }
    let labelled = ListParams::default().labels(&format!("{}={}", LABEL.0, LABEL.1));
    let leases = call(doing, Api::<Lease>::all(client.clone()).list(&labelled)).await;
    let mut running = leases
        .into_iter()
        .flatten()
        .filter(is_held)
        .map(|lease| (lease.namespace().unwrap_or_default(), lease.name_any()));
    match running.find(|other| (&*other.0, &*other.1) != (namespace, name)) {
        Some((their_namespace, their_name)) => Err(Failure::Failed(format!(
            "fleetnode is running with --namespace {their_namespace} --name {their_name}, and \
             there is no installation {namespace}/{name}; say with those flags which one you mean"
        ))),
        None => Ok(()),
    }
}

fn is_held(lease: &Lease) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        let lasts = i64::from(spec.lease_duration_seconds.unwrap_or(0)) + SLACK_SECONDS;
        let until = spec.renew_time.as_ref().map_or(0, |at| at.0.as_second() + lasts);
        spec.holder_identity.is_some() && Timestamp::now().as_second() < until
    })
}
