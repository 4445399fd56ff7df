//! Mutual TLS, and certificates that change under a running server.

use tempfile::TempDir;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::World;
use crate::rig::aws::GroupSpec;
use crate::rig::grpc::Grpc;
use crate::rig::{Authority, Identity, Service};

/// A server's files, and a client that matches them. The two sides have different authorities.
pub(super) struct Certificates {
    folder: TempDir,
    servers: Authority,
    clients: Authority,
}

impl Certificates {
    pub(super) fn new() -> Self {
        Self::write_in(TempDir::new().unwrap())
    }

    fn write_in(folder: TempDir) -> Self {
        let new = Self { folder, servers: Authority::new(), clients: Authority::new() };
        let Identity { cert, key } = new.servers.server();
        for (name, text) in [("cert", cert), ("key", key), ("client-ca", new.clients.pem())] {
            new.write(name, &text);
        }
        new
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    pub(super) fn flags(&self) -> [String; 3] {
        let flag = |name| format!("--tls-{name}={}", self.folder.path().join(name).display());
        ["cert", "key", "client-ca"].map(flag)
    }

    pub(super) fn client(&self, service: &Service) -> Grpc {
        self.client_as(service, Some(&self.clients.client()))
    }

    fn client_as(&self, service: &Service, identity: Option<&Identity>) -> Grpc {
        Grpc::tls(&service.grpc_address, &self.servers.pem(), identity)
    }
}

async fn can_do_nothing(grpc: Grpc) {
    assert!(grpc.try_groups().await.is_err());
    assert!(grpc.increase("games", 1).await.is_err());
    assert!(HealthClient::new(grpc.0).check(HealthCheckRequest::default()).await.is_err());
}

#[tokio::test]
async fn only_a_valid_certificate_gets_in_and_new_files_need_no_restart() {
    let world = World::start(&[], [GroupSpec::new("games")]).await;
    let old = Certificates::new();
    let partial = world.run("").args(&old.flags()[..2]);
    partial.output().await.assert_failure(2, "give all of --tls-cert");
    let missing = world.run("--tls-client-ca=no-such-file").args(&old.flags()[..2]);
    missing.output().await.assert_failure(2, "cannot read no-such-file");

    let service = world.run("").args(old.flags()).serve().await;
    let expired = old.clients.issue(|params| params.not_after = rcgen::date_time_ymd(2020, 1, 1));
    for identity in [Authority::new().client(), old.servers.client(), old.clients.server(), expired]
    {
        can_do_nothing(old.client_as(&service, Some(&identity))).await;
    }
    can_do_nothing(old.client_as(&service, None)).await;
    can_do_nothing(service.grpc()).await;
    service.logged("no TLS session").await;
    assert!(world.aws.writes().is_empty());
    let connected = old.client(&service);
    connected.increase("games", 1).await.unwrap();

    // Half way through a rotation, the files do not match.
    old.write("key", &old.servers.server().key);
    assert_eq!(old.client(&service).target_size("games").await, 1);
    service.logged("keeping the previous certificate").await;

    let (distrusting, retired) = (old.client(&service), old.clients.client());
    let new = Certificates::write_in(old.folder);
    assert_eq!(new.client(&service).target_size("games").await, 1);
    assert_eq!(connected.target_size("games").await, 1, "an open connection stays");
    can_do_nothing(distrusting).await;
    can_do_nothing(new.client_as(&service, Some(&retired))).await;
}
