//! What the kubelet and Agones would do, since neither runs in a test.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::Api;
use super::objects::{self, object, owned_by, with};

impl Api {
    /// Registers a Ready node for each provider ID, and gives the nodes' names.
    pub(crate) async fn join(&self, provider_ids: &[impl AsRef<str>]) -> Vec<String> {
        let mut names = Vec::new();
        for provider_id in provider_ids {
            let node = self.apply(&objects::node(provider_id.as_ref())).await;
            names.push(node["metadata"]["name"].as_str().unwrap().to_owned());
        }
        names
    }

    /// Makes one GameServer of a Fleet in `default`, with its pod, and recounts the Fleet.
    /// With no node, the pod is left to the scheduler.
    pub(crate) async fn start_game_server(
        &self,
        fleet: &str,
        name: &str,
        node: Option<&str>,
        state: &str,
    ) {
        let set = self.game_server_set(fleet).await;
        let labels = json!({
            "agones.dev/fleet": fleet,
            "agones.dev/gameserverset": set["metadata"]["name"],
        });
        let server =
            object("agones.dev/v1", "GameServer", name, set["spec"]["template"]["spec"].clone());
        let server = with(
            server,
            json!({
                "metadata": {"labels": labels, "ownerReferences": owned_by(&set)},
                "status": {"state": state, "nodeName": node},
            }),
        );
        let server = self.apply(&server).await;
        self.apply(&game_server_pod(&server, node)).await;
        self.recount(fleet).await;
    }

    /// Moves a GameServer to a state such as `Allocated`, and recounts its Fleet.
    pub(crate) async fn set_game_server_state(&self, name: &str, state: &str) {
        let server = self.patch("GameServer", name, json!({"status": {"state": state}})).await;
        self.recount(fleet_of(&server)).await;
    }

    /// Ends a session as Agones does: the server and its pod are deleted, and both stay until the
    /// kubelet is done. The Fleet's status is yet to follow.
    pub(crate) async fn shut_down_game_server(&self, name: &str) {
        let metadata = json!({"finalizers": ["agones.dev/controller"]});
        let patch = json!({"metadata": metadata, "status": {"state": "Shutdown"}});
        self.patch("GameServer", name, patch).await;
        for kind in ["GameServer", "Pod"] {
            self.must("DELETE", &self.path(kind, name), &json!({})).await;
        }
    }

    /// Shuts a GameServer down, lets it and its pod go, and recounts its Fleet.
    pub(crate) async fn end_game_server(&self, name: &str) {
        let server = self.get("GameServer", name).await;
        self.shut_down_game_server(name).await;
        // A pod that had no node is gone already.
        self.request("DELETE", &self.path("Pod", name), &json!({"gracePeriodSeconds": 0})).await;
        self.patch("GameServer", name, json!({"metadata": {"finalizers": null}})).await;
        self.recount(fleet_of(&server)).await;
    }

    /// The set for the Fleet's present template; a changed template gets a new one.
    async fn game_server_set(&self, fleet: &str) -> Value {
        let owner = self.get("Fleet", fleet).await;
        let template = &owner["spec"]["template"];
        let mut sets = self.list("GameServerSet").await;
        sets.retain(|set| fleet_of(set) == fleet);
        let at = sets.iter().position(|set| set["spec"]["template"] == *template);
        let name = format!("{fleet}-set{}", at.unwrap_or(sets.len()));
        let spec = json!({"replicas": owner["spec"]["replicas"], "template": template});
        let metadata =
            json!({"labels": {"agones.dev/fleet": fleet}, "ownerReferences": owned_by(&owner)});
        let set = object("agones.dev/v1", "GameServerSet", &name, spec);
        self.apply(&with(set, json!({"metadata": metadata}))).await
    }

    async fn recount(&self, fleet: &str) {
        let mut servers = self.list("GameServer").await;
        servers.retain(|server| fleet_of(server) == fleet);
        let count = |state| servers.iter().filter(|each| each["status"]["state"] == state).count();
        let status = json!({
            "replicas": servers.len() - count("Shutdown"),
            "readyReplicas": count("Ready"),
            "reservedReplicas": count("Reserved"),
            "allocatedReplicas": count("Allocated"),
        });
        self.patch_status("Fleet", fleet, status).await;
    }
}

fn fleet_of(object: &Value) -> &str {
    object["metadata"]["labels"]["agones.dev/fleet"].as_str().unwrap_or_default()
}

fn game_server_pod(server: &Value, node: Option<&str>) -> Value {
    let name = server["metadata"]["name"].as_str().unwrap();
    let mut spec = server["spec"]["template"]["spec"].clone();
    spec["containers"].as_array_mut().unwrap().push(json!({
        "name": "agones-gameserver-sidecar",
        "image": "example.test/sidecar",
        "resources": {"requests": {"cpu": "30m"}},
    }));
    // The port allocator gives out a different one each time.
    static NEXT_PORT: AtomicU32 = AtomicU32::new(0);
    let ports = server["spec"]["ports"].as_array().into_iter().flatten().map(|port| {
        let chosen = 7000 + NEXT_PORT.fetch_add(1, Ordering::Relaxed) % 1001;
        let host_port = match port["portPolicy"].as_str() {
            Some("Static" | "None") => port["hostPort"].clone(),
            _ => json!(chosen),
        };
        json!({"containerPort": port["containerPort"], "hostPort": host_port, "protocol": "UDP"})
    });
    spec["containers"][0]["ports"] = ports.collect();
    let safe = server["spec"]["eviction"]["safe"].as_str().unwrap_or("Never");
    let metadata = json!({
        "labels": {
            "agones.dev/role": "gameserver",
            "agones.dev/gameserver": name,
            "agones.dev/safe-to-evict": (safe != "Never").to_string(),
        },
        "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": (safe == "Always").to_string()},
        "ownerReferences": owned_by(server),
    });
    // What the template sets itself wins.
    let own = server["spec"]["template"].get("metadata").cloned().unwrap_or(json!({}));
    let patch = json!({
        "metadata": with(metadata, own),
        "spec": {"nodeName": node},
        "status": node.map(|_| json!({"phase": "Running"})),
    });
    with(object("v1", "Pod", name, spec), patch)
}
