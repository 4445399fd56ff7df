//! Which files are accepted, and which replicas accept each other.

use tempfile::TempDir;
use tokio::net::TcpListener;

use super::*;

#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../../../tests/e2e/rig/pki.rs"]
mod pki;

use pki::{Authority, Identity};

async fn load(files: [&[u8]; 3]) -> Result<(Tls, TempDir), Failure> {
    let folder = TempDir::new().unwrap();
    let paths = ["cert", "key", "ca"].map(|name| folder.path().join(name));
    paths.iter().zip(files).for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    Ok((Tls::load(&paths[0], &paths[1], Some(&paths[2])).await?, folder))
}

async fn replica(own: &Identity, clients: &Authority) -> (Tls, TempDir) {
    load([&own.cert, &own.key, &clients.pem()].map(String::as_bytes)).await.unwrap()
}

async fn agree(standby: &Tls, leader: &Tls) -> bool {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let outgoing = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let incoming = listener.accept().await.unwrap().0;
    let (client, server) = tokio::join!(standby.connect(outgoing), leader.accept(incoming));
    client.is_ok() && server.is_ok()
}

#[tokio::test]
async fn replicas_accept_their_shared_certificate_or_one_from_the_client_authority() {
    let (servers, clients) = (Authority::new(), Authority::new());
    let shared = servers.server();
    let (one, two) = (replica(&shared, &clients).await, replica(&shared, &clients).await);
    assert!(agree(&one.0, &two.0).await);

    let signed = replica(&clients.issue(|_| {}), &clients).await;
    assert!(agree(&signed.0, &replica(&clients.issue(|_| {}), &clients).await.0).await);

    // `one` trusts `signed` in either role, so each of these has just one side that refuses.
    assert!(!agree(&one.0, &signed.0).await);
    assert!(!agree(&signed.0, &one.0).await);
}

#[tokio::test]
async fn files_read_alike_however_they_were_saved() {
    let authority = Authority::new();
    let own = authority.server();
    let savings: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("subject=CN=x\n\n{}", text.trim_end()).into(),
    ];
    let clean = replica(&own, &authority).await;
    for save in savings {
        let saved = load([&save(&own.cert), &save(&own.key), &save(&authority.pem())]).await;
        assert!(agree(&saved.unwrap().0, &clean.0).await);
    }
}

#[tokio::test]
async fn a_bad_file_is_named() {
    let authority = Authority::new();
    let (own, other, ca) = (authority.server(), authority.server(), authority.pem());
    let huge = "x".repeat(2 << 20);
    for (files, words) in [
        (["", &own.key, &ca], "cert holds no whole certificate"),
        ([&own.cert[..100], &own.key, &ca], "cert holds no whole certificate"),
        (["0\u{1}\0\u{2}", &own.key, &ca], "cert holds no whole certificate"),
        ([&own.cert, &own.cert, &ca], "key holds no private key"),
        ([&own.cert, &other.key, &ca], "are not a certificate and its key"),
        ([&own.cert, &own.key, &own.key], "ca holds no whole certificate"),
        ([&own.cert, &own.key, &huge], "ca is over 1 MiB"),
    ] {
        let error = load(files.map(str::as_bytes)).await.err().unwrap();
        assert!(matches!(&error, Failure::Input(why) if why.contains(words)), "{error}");
    }
}
