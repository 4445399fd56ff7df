//! How `run` starts: through outages and proxies, beside another run, and after its own crash.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::World;
use crate::rig::aws::{DISCOVER, Fault, GroupSpec};
use crate::rig::{Service, eventually_eq, fleetnode, stays};

async fn start() -> World {
    World::start(&[], [GroupSpec::new("games")]).await
}

async fn leads(service: &Service) -> bool {
    service.metric("fleetnode_leader").await == Some(1.0)
}

#[tokio::test]
async fn it_waits_unready_for_aws_and_the_api_server() {
    let world = start().await;
    let (link, kubeconfig) = world.kube.link();
    link.cut();
    world.aws.fail("*", Fault::Throttle);
    let service = world.run("").env("KUBECONFIG", kubeconfig).spawn();
    service.logged("cannot reach the cluster").await;
    link.mend();
    let tries = async || {
        service.logs().lines().any(|it| it.contains("not ready") && !it.contains("the cluster"))
    };
    eventually_eq("a warning about AWS", true, tries).await;
    assert_eq!((service.get("/healthz").await.0, service.get("/readyz").await.0), (200, 503));
    assert_eq!(service.metric("fleetnode_ready").await, Some(0.0));
    world.aws.heal();
    service.ready().await;
    assert_eq!(service.group("games").await["floor"], 0);
}

#[tokio::test]
async fn one_run_writes_with_no_flag_and_a_restart_does_not_wait_for_the_lease() {
    let world = start().await;
    let first = world.run("--lease-duration=10m").serve().await;
    eventually_eq("leadership", true, async || leads(&first).await).await;
    // A suspended holder is not a dead one.
    first.process.signal("STOP");
    let second = world.run("").serve().await;
    stays("the second's leadership", false, Duration::from_secs(2), async || leads(&second).await)
        .await;
    assert!(second.terminate().await.success());

    first.kill().await;
    let again = world.run("").serve().await;
    eventually_eq("leadership", true, async || leads(&again).await).await;
}

#[tokio::test]
async fn a_command_that_missed_the_services_namespace_does_not_write_beside_it() {
    let world = start().await;
    let admin = world.kube.admin_kubeconfig();
    let first = world.run("--namespace kube-public").env("KUBECONFIG", &admin).serve().await;
    eventually_eq("leadership", true, async || leads(&first).await).await;
    let remedy = "--namespace kube-public --name fleetnode";
    let ports = "--http-address 127.0.0.1:0 --mode standalone";
    for line in [format!("run {DISCOVER} {ports}"), format!("release {DISCOVER} --name typo")] {
        let command = fleetnode(&line).envs(world.aws.env()).env("KUBECONFIG", &admin);
        command.output().await.assert_failure(1, remedy);
    }
    let second = world.run("--name second").env("KUBECONFIG", &admin).serve().await;
    eventually_eq("the second installation's leadership", true, async || leads(&second).await)
        .await;
}

/// An HTTP proxy that tunnels every CONNECT to `server`.
async fn proxy_to(server: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let mut server = TcpStream::connect(&server).await.unwrap();
            tokio::spawn(async move {
                let (mut client, mut head) = (BufReader::new(client), String::new());
                while client.read_line(&mut head).await.unwrap() > 2 {}
                assert!(head.starts_with("CONNECT cluster.invalid:443 "), "{head}");
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            });
        }
    });
    address
}

#[tokio::test]
async fn a_cluster_is_reached_through_a_proxy() {
    let world = start().await;
    let path = world.kube.kubeconfig();
    let mut config: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let cluster = &mut config["clusters"][0]["cluster"];
    let proxy = proxy_to(cluster["server"].as_str().unwrap().replace("https://", "")).await;
    cluster["server"] = json!("https://cluster.invalid");
    cluster["tls-server-name"] = json!("localhost");
    std::fs::write(&path, config.to_string()).unwrap();
    let variables = [("HTTPS_PROXY", &*proxy), ("NO_PROXY", ",127.0.0.1")];
    world.run("").env("KUBECONFIG", &path).envs(variables).serve().await;

    config["clusters"][0]["cluster"]["proxy-url"] = json!(format!("http://{proxy}"));
    std::fs::write(&path, config.to_string()).unwrap();
    world.run("").env("KUBECONFIG", &path).env("NO_PROXY", "*").serve().await;
}
