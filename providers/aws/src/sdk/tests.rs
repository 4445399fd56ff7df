//! The SDK's clients against a socket of the test's own.

use std::net::Ipv4Addr;

use aws_credential_types::credential_fn::provide_credentials_fn;
use jiff::SignedDuration;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::TcpListener;

use super::*;

/// A client whose credentials take this long to load, and the server that it calls.
async fn client(load_time: Duration) -> (Sdk, TcpListener) {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let keys = provide_credentials_fn(move || async move {
        tokio::time::sleep(load_time).await;
        Ok(Credentials::new("testing", "testing", None, None, "test"))
    });
    let config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(format!("http://{}", server.local_addr().unwrap()))
        .region(Region::new("us-east-1"))
        .credentials_provider(SharedCredentialsProvider::new(keys));
    (Sdk::new(config.build()), server)
}

#[tokio::test(start_paused = true)]
async fn a_write_is_not_sent_after_a_slow_load_of_credentials() {
    let (sdk, server) = client(Duration::from_secs(3)).await;
    let error = sdk.write(&"games".into(), &Write::Desired(6)).await.unwrap_err();
    assert!(error.is_transient() && error.to_string().contains("was not sent"), "{error}");
    assert!(server.into_std().unwrap().accept().is_err());
}

#[tokio::test]
async fn the_clock_follows_the_date_of_awss_replies() {
    let (sdk, server) = client(Duration::ZERO).await;
    tokio::spawn(async move {
        let (mut socket, _) = server.accept().await.unwrap();
        let reply = "HTTP/1.1 403 No\r\ndate: Mon, 01 Jan 2024 00:00:00 GMT\r\n\
                     content-length: 0\r\nconnection: close\r\n\r\n";
        socket.readable().await.unwrap();
        socket.write_all(reply.as_bytes()).await.unwrap();
        copy(&mut socket, &mut sink()).await
    });
    sdk.groups_named(&["games".into()]).await.unwrap_err();
    let since = sdk.now().duration_since("2024-01-01T00:00:00Z".parse().unwrap());
    assert!(since.abs() < SignedDuration::from_hours(1), "{since}");
}
