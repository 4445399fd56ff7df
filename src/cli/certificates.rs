//! The `certificates` command: makes the chart's TLS Secrets where Helm cannot look for them.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, Patch, PatchParams};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::failure::Failure;
use crate::kubernetes::api::{ApiError, call};
use crate::kubernetes::store::HomeFlags;
use crate::kubernetes::{self, ClusterFlags};

/// The keys of the Secret `NAME-tls`.
const FILES: [&str; 5] = ["ca.crt", "tls.crt", "tls.key", "client.crt", "client.key"];
const DAY: Duration = Duration::from_secs(24 * 3600);

type Files = BTreeMap<String, ByteString>;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// How long new certificates last
    #[arg(long, env = "FLEETNODE_DAYS", default_value_t = 3650)]
    days: u16,
    /// Also write the Secret NAME-client, for cluster-autoscaler, in this namespace
    #[arg(long, env = "FLEETNODE_CLIENT_NAMESPACE", value_name = "NAMESPACE")]
    client_namespace: Option<String>,
    /// Also put the authority into the webhook configurations of this name, if they exist
    #[arg(long, env = "FLEETNODE_WEBHOOK_CONFIGURATION", value_name = "NAME")]
    webhook_configuration: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    home: HomeFlags,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let client = kubernetes::connect(&args.cluster).await?;
    let home = args.home.open(&client);
    let (namespace, name) = (&home.namespace, format!("{}-tls", home.name));
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let found = call(|| format!("read Secret {namespace}/{name}"), secrets.get_opt(&name)).await;
    let found = found.map_err(failed)?.and_then(|secret| secret.data);
    let files = match found.filter(|files| FILES.iter().all(|file| files.contains_key(*file))) {
        Some(files) => files,
        None => generate(format!("{}.{namespace}.svc", home.name), args.days)
            .map_err(|error| Failure::Failed(format!("cannot make certificates: {error}")))?,
    };
    apply(&client, namespace, &name, json!(files)).await?;

    let [authority, _, _, cert, key] = FILES.map(|file| files.get(file));
    if let Some(namespace) = &args.client_namespace {
        let data = json!({"ca.crt": authority, "tls.crt": cert, "tls.key": key});
        apply(&client, namespace, &format!("{}-client", home.name), data).await?;
    }
    if let Some(name) = &args.webhook_configuration {
        let path = "/webhooks/0/clientConfig/caBundle";
        let operations = json!([{"op": "add", "path": path, "value": authority}]);
        let operations = serde_json::from_value(operations);
        let patch = Patch::<()>::Json(operations.map_err(|e| Failure::Failed(e.to_string()))?);
        let params = PatchParams::default();
        let mutating = Api::<MutatingWebhookConfiguration>::all(client.clone());
        let validating = Api::<ValidatingWebhookConfiguration>::all(client.clone());
        let both = async {
            unless_absent(mutating.patch(name, &params, &patch).await)?;
            unless_absent(validating.patch(name, &params, &patch).await)
        };
        call(|| format!("patch the webhook configurations {name}"), both).await.map_err(failed)?;
    }
    crate::output::print(&format!("The certificates are in Secret {namespace}/{name}."))
}

/// The authority's key is dropped, so it never signs a third certificate.
fn generate(host: String, days: u16) -> Result<Files, rcgen::Error> {
    let params = |name: &str, hosts: Vec<String>| {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_before = (SystemTime::now() - DAY).into();
        params.not_after = (SystemTime::now() + DAY * days.into()).into();
        Ok::<_, rcgen::Error>(params)
    };
    let mut authority = params("fleetnode authority", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let mut texts = vec![authority.pem()];
    for leaf in [params("fleetnode", vec![host])?, params("cluster-autoscaler", Vec::new())?] {
        let key = KeyPair::generate()?;
        texts.extend([leaf.signed_by(&key, &authority)?.pem(), key.serialize_pem()]);
    }
    let files = FILES.into_iter().zip(texts);
    Ok(files.map(|(file, text)| (file.to_owned(), ByteString(text.into()))).collect())
}

async fn apply(
    client: &kube::Client,
    namespace: &str,
    name: &str,
    data: serde_json::Value,
) -> Result<(), Failure> {
    // Argo CD would prune a Secret that an earlier chart had rendered.
    let annotations = json!({
        "argocd.argoproj.io/sync-options": "Prune=false",
        "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    });
    let secret = Patch::Apply(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/tls",
        "metadata": {"name": name, "annotations": annotations},
        "data": data,
    }));
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let params = PatchParams::apply("fleetnode").force();
    let doing = || format!("write Secret {namespace}/{name}");
    call(doing, secrets.patch(name, &params, &secret)).await.map(drop).map_err(failed)
}

fn unless_absent<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        result => result.map(drop),
    }
}

fn failed(error: ApiError) -> Failure {
    Failure::Failed(error.message)
}
