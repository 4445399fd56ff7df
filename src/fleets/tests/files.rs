//! Files as people have them, good and bad.

use super::*;
use crate::fleets::Manifests;
use crate::kubernetes::manifests::documents;

pub(in crate::fleets) const EVENT: &str = include_str!("../../../examples/plan/weekend.yaml");
pub(in crate::fleets) const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {fleetnode.dev/follow: true, fleetnode.dev/forecast: off}
  labels:
spec:
  template:
    spec:
      tolerations:
      containers:
      - name: limited
        resources: {limits: {cpu: 0.5}}
      - name: bare
        resources:
";

pub(in crate::fleets) fn parse(bytes: impl Into<Vec<u8>>) -> Result<Cluster, String> {
    let manifests = Manifests::parse(vec![("a.yaml".to_owned(), bytes.into())])?;
    Ok(manifests.cluster(&[], "2031-03-08T19:00:00Z".parse().unwrap()))
}

fn fleets(bytes: impl Into<Vec<u8>>) -> String {
    let cluster = parse(bytes).unwrap();
    assert!(!cluster.fleets.is_empty());
    format!("{:?}", cluster.fleets)
}

#[track_caller]
pub(in crate::fleets) fn refused(bytes: impl Into<Vec<u8>>, words: &str) {
    let error = parse(bytes).expect_err("it was read");
    assert!(error.starts_with("a.yaml: ") && error.contains(words), "{error}");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = fleets(EVENT);
    let windows = format!("\u{feff}{}", EVENT.replace('\n', "\r\n"));
    assert_eq!(fleets(&*windows), clean);
    assert_eq!(
        fleets(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        clean
    );
    assert_eq!(fleets([b"# caf\xe9\n", EVENT.as_bytes()].concat()), clean);
    assert_eq!(fleets(EVENT.replace("---\n", "\u{feff}---\n")), clean);
}

#[test]
fn lists_and_streams_read_as_documents_do() {
    let items = documents::Reader::default().read(EVENT.as_bytes()).unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    let lines: Vec<_> = items.iter().rev().map(Value::to_string).collect();
    let yaml = format!("apiVersion: v1\nkind: List\nitems:\n- {}", lines.join("\n- "));
    for text in
        [list.to_string(), list["items"].to_string(), lines.join("\n"), lines.join("\n---\n"), yaml]
    {
        assert_eq!(fleets(text), fleets(EVENT));
    }
    let mut web = documents::Reader::default().read(WEB.as_bytes()).unwrap().remove(0);
    web.as_object_mut().unwrap().retain(|field, _| field == "metadata" || field == "spec");
    let raw = json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [web]});
    assert_eq!(fleets(raw.to_string()), fleets(WEB));
}

#[test]
fn helm_output_has_empty_documents_and_unrelated_kinds() {
    let chart = format!(
        "Pulled: example.test/chart:1\n---\n# Source: a.yaml\n---\n---\n{EVENT}\n---\n\
         apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: tcp, labels: {{a: b, a: b}}}}\n\
         data: {{9000: web, sha: 1e999}}\n---\n\
         apiVersion: batch/v1\nkind: Job\nmetadata: {{generateName: hook-}}\n...\n"
    );
    assert_eq!(fleets(&*chart), fleets(EVENT));
    let skipped = ["a.yaml: document 1 is not a Kubernetes object; skipped"];
    assert_eq!(parse(chart).unwrap().problems, skipped);
}

#[test]
fn the_defaults_of_a_cluster_apply() {
    let web = &parse(WEB).unwrap().fleets[0];
    assert_eq!((web.fleet.to_string(), web.replicas), ("default/web".to_owned(), 1));
    assert_eq!(web.shape.requests.cpu, 500);

    let admitted = format!(
        "{WEB}      runtimeClassName: kata\n---\n{EVENT}\n---\n\
         {{apiVersion: v1, kind: LimitRange, metadata: {{name: d}}, spec: {{limits: [\
           {{type: Container, defaultRequest: {{cpu: 100m}}, default: {{cpu: 2, memory: 1Mi}}}}]}}}}\n---\n\
         {{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {{name: kata}}, \
           overhead: {{podFixed: {{cpu: 250m}}}}, scheduling: {{nodeSelector: {{kata: 'yes'}}}}}}"
    );
    let cluster = parse(admitted).unwrap();
    let shape = |name: &str| &cluster.fleets.iter().find(|it| it.fleet.name == name).unwrap().shape;
    assert_eq!((shape("web").requests.cpu, shape("web").requests.memory), (850, 2 << 20));
    assert_eq!(shape("web").node_selector["kata"], "yes");
    // Agones' sidecar names no memory, so it gets the default.
    assert_eq!(
        (shape("arena").requests.cpu, shape("arena").requests.memory),
        (1130, (1 << 30) + (1 << 20))
    );
}

#[test]
fn a_fault_names_its_file_object_and_field() {
    let arena = "Fleet default/arena: spec.template.spec.template.spec.containers[0]";
    refused(
        EVENT.replace("1100m", "1100 m"),
        &format!("{arena}.resources.requests.cpu: \"1100 m\""),
    );
    refused(EVENT.replace("replicas: 20", "replicas: -1"), "Fleet default/arena: spec.replicas: ");
    let period = "FleetAutoscaler default/arena: spec.policy.chain[0].schedule.activePeriod";
    refused(EVENT.replace("0 18 * * SAT", "0 25 * * SAT"), &format!("{period}.startCron: "));
    refused(EVENT.replace("Europe/Berlin", "Berlin"), &format!("{period}.timezone: "));
    refused(EVENT.replace("minReplicas: 400", "minReplicas: 4000"), "buffer.minReplicas: ");
    refused(EVENT.replace("0 8 * * MON-FRI", "daily"), "spec.triggers[0].metadata.start: ");
    refused(WEB.replace("off", "never"), "metadata.annotations[fleetnode.dev/forecast]: \"never\"");
    refused(WEB.replace("kind:", "Kind:"), "object 1: kind: is required");
    refused(WEB.replace("Deployment", "deployment"), "kind: write it as Deployment");
    refused(WEB.replace("Deployment", "'Deployment '"), "is not a kind's name");
    refused(WEB.replace("name: web", "nom: web"), "metadata.name: is required");
}

#[test]
fn what_is_no_manifest_is_refused() {
    refused("", "no Kubernetes object");
    refused("just words", "no Kubernetes object");
    refused("a: [1,\nb: 2", "not valid YAML");
    refused(
        "{\"kind\": \"List\",\n\"items\": [",
        "not valid JSON: EOF while parsing a list at line 2",
    );
    refused("a: {{ .Values.a }}-x\n", "render it first");
    refused(*b"\x1f\x8b\x08\0\0\0\0\0\x02", "not text");
}

#[test]
fn depth_and_alias_bombs_are_refused() {
    let too_deep = "more than 100 levels deep";
    refused("[".repeat(100_000), too_deep);
    refused(format!("{}{}", "[".repeat(110), "]".repeat(110)), too_deep);
    refused(format!("a: {}", "[".repeat(100_000)), too_deep);
    refused(
        (0..200).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect::<String>(),
        too_deep,
    );

    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    refused(format!("a0: &a0 x\n{}", (1..30).map(level).collect::<String>()), "aliases expand");
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 18), "*a,".repeat(40_000));
    refused(wide, "aliases expand");
    // Each document is harmless, and all together are not.
    let small = format!("a0: &a0 x\n{}---\n", (1..6).map(level).collect::<String>());
    refused(small.repeat(5_000), "aliases expand");
}
