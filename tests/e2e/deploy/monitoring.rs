//! A real Prometheus scrapes the service, and evaluates the dashboard and the alerts.

use std::collections::BTreeSet;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{followed, items, read, text};
use crate::rig::aws::{Aws, DISCOVER, Fault, GroupSpec};
use crate::rig::{
    CHART, Kube, Process, Service, eventually, eventually_eq, fleetnode, free_port, root, tool,
};

struct Prometheus {
    url: String,
    http: reqwest::Client,
    process: Process,
    _folder: TempDir,
}

impl Prometheus {
    fn scrape(service: &Service) -> Self {
        let target =
            json!({"targets": [service.http_address], "labels": {"namespace": "fleetnode"}});
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [root().join(CHART).join("files/alerts.yaml")],
            "scrape_configs": [{"job_name": "fleetnode", "static_configs": [target]}],
        });
        let (folder, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new(tool("prometheus"));
        command.arg(format!("--web.listen-address={address}")).current_dir(folder.path());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self {
            url: format!("http://{address}/api/v1"),
            http,
            process: Process::spawn(&command),
            _folder: folder,
        }
    }

    /// Null until the server is up.
    async fn get(&self, path: &str, query: &str) -> Value {
        self.process.assert_running();
        let url =
            reqwest::Url::parse_with_params(&format!("{}/{path}", self.url), [("query", query)]);
        let Ok(reply) = self.http.get(url.unwrap()).send().await else { return Value::Null };
        let mut reply: Value = reply.json().await.unwrap_or_default();
        assert_ne!(reply["status"], "error", "{query}: {reply}");
        reply["data"].take()
    }

    /// Waits until the query has a result, and gives the names of its labels.
    async fn labels(&self, query: &str) -> BTreeSet<String> {
        eventually(query, async || {
            let data = self.get("query", query).await;
            Some(data["result"][0]["metric"].as_object()?.keys().cloned().collect())
        })
        .await
    }

    /// Checks that each selector matches series, which have every label that the query groups by.
    async fn assert_served(&self, query: &str) {
        let grouped = captures(r"\b(?:by|on) \(([^)]*)\)", query).join(", ");
        let selectors = captures(r"(\w+\{[^}]*\})", query);
        assert_eq!(selectors.len(), captures(r"\b(fleetnode_\w+|up)\b", query).len(), "{query}");
        for selector in selectors {
            let served = self.labels(selector).await;
            for label in
                captures(r"(\w+)", &grouped).into_iter().chain(captures(r"(\w+)[!=]", selector))
            {
                assert!(served.contains(label), "{selector} has no label {label}");
            }
        }
    }

    /// The alerts whose condition holds, whether or not it has held for long enough.
    async fn alerts(&self) -> BTreeSet<String> {
        let data = self.get("alerts", "").await;
        items(&data["alerts"]).map(|alert| text(&alert["labels"]["alertname"]).to_owned()).collect()
    }
}

fn captures<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

#[tokio::test]
async fn the_dashboard_and_the_alerts_use_what_is_served() {
    let (kube, aws) = tokio::join!(Kube::start(&[]), Aws::start());
    aws.create_group(
        GroupSpec::new("games").bounds(0, 3).desired(1).tag("fleetnode.dev/price", "1"),
    )
    .await;
    // Trouble, so that every series exists: a fleet past the max, and a raise that AWS denies.
    aws.fail("SetDesiredCapacity", Fault::Deny);
    kube.apply(&followed("arena", 5, "3")).await;
    let service = fleetnode(&format!("run {DISCOVER}")).envs(aws.env()).kube(&kube).serve().await;
    let prometheus = Prometheus::scrape(&service);
    service.grpc().try_groups().await.unwrap();

    check_dashboard(&prometheus).await;
    check_alerts(&prometheus).await;
    let manual = read("docs/monitoring.md");
    let metrics = service.metrics().await;
    let served = BTreeSet::from_iter(captures(r"# TYPE (\w+)", &metrics));
    let listed = BTreeSet::from_iter(captures(r"`(fleetnode_\w+?)(?:_total|_info)?`", &manual));
    assert_eq!(listed, served);

    service.grpc().try_groups().await.unwrap();
    let trouble = ["GroupAtMax", "GroupBelowFloor", "GroupChangesFailing", "ReplicasUnplaced"]
        .map(|name| format!("Fleetnode{name}"));
    eventually_eq("the alerts", BTreeSet::from(trouble), async || {
        // These depend on when AWS was last tried.
        let mut alerts = prometheus.alerts().await;
        alerts.retain(|name| !name.contains("AwsCalls") && !name.contains("Warnings"));
        alerts
    })
    .await;
    service.kill().await;
    eventually("FleetnodeDown", async || prometheus.alerts().await.take("FleetnodeDown")).await;
}

async fn check_dashboard(prometheus: &Prometheus) {
    let dashboard = read(&format!("{CHART}/files/dashboard.json"));
    let variables = [("$job", "fleetnode"), ("$group", ".+"), ("$__rate_interval", "5m")];
    let dashboard =
        variables.iter().fold(dashboard, |text, (name, value)| text.replace(name, value));
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let targets =
        Vec::from_iter(items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"])));
    assert!(targets.len() > 10);
    for target in targets {
        prometheus.assert_served(text(&target["expr"])).await;
        let labels = prometheus.labels(text(&target["expr"])).await;
        let legend = captures(r"\{\{(\w+)\}\}", text(&target["legendFormat"]));
        assert!(legend.iter().all(|label| labels.contains(*label)), "{target}: {labels:?}");
    }
    for variable in items(&dashboard["templating"]["list"]).filter(|each| each["type"] == "query") {
        let arguments = captures(r"^label_values\((.*)\)$", text(&variable["query"]))[0];
        let (selector, label) = arguments.rsplit_once(", ").unwrap();
        assert!(prometheus.labels(selector).await.contains(label), "{variable}");
    }
}

async fn check_alerts(prometheus: &Prometheus) {
    let file: Value = serde_saphyr::from_str(&read(&format!("{CHART}/files/alerts.yaml"))).unwrap();
    let (manual, mut names) = (read("docs/monitoring.md"), BTreeSet::new());
    for rule in items(&file["groups"]).flat_map(|group| items(&group["rules"])) {
        let query = text(&rule["expr"]);
        prometheus.assert_served(query).await;
        let kept = captures(r"\bby \(([^)]*)\)", query).first().copied().unwrap_or("instance");
        for label in captures(r"\$labels\.(\w+)", text(&rule["annotations"]["description"])) {
            assert!(kept.contains(label), "{} has no label {label}", rule["alert"]);
        }
        names.insert(format!("{}` | {}", text(&rule["alert"]), text(&rule["labels"]["severity"])));
    }
    let listed = captures(r"`(Fleetnode\w+` \| \w+)", &manual);
    assert_eq!(BTreeSet::from_iter(listed.into_iter().map(str::to_owned)), names);
}
