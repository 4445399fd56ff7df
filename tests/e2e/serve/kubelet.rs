//! As much of a kubelet as a port-forward needs, in the WebSocket protocol `v4.channel.k8s.io`.

use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use crate::rig::Authority;

/// Forwards to `port` on loopback for the pod `default/NAME` alone, and gives its own port.
pub(super) async fn forward(name: &str, port: u16) -> u16 {
    let identity = Authority::new().server();
    let cert = CertificateDer::from_pem_slice(identity.cert.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![cert], key);
    let (tls, listener) = (
        TlsAcceptor::from(Arc::new(config.unwrap())),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let (own, path) =
        (listener.local_addr().unwrap().port(), format!("/portForward/default/{name}?port={port}"));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(carry(tls.clone(), stream, path.clone(), port));
        }
    });
    own
}

async fn carry(tls: TlsAcceptor, stream: TcpStream, path: String, port: u16) -> Option<()> {
    #[allow(clippy::result_large_err, reason = "the library sets the signature")]
    let agree = |request: &Request, mut response: Response| {
        assert_eq!(request.uri().to_string(), path);
        response
            .headers_mut()
            .insert("Sec-WebSocket-Protocol", "v4.channel.k8s.io".parse().unwrap());
        Ok(response)
    };
    let mut socket =
        tokio_tungstenite::accept_hdr_async(tls.accept(stream).await.ok()?, agree).await.ok()?;
    // The channel for data and the one for errors each begin with the port.
    for channel in [0, 1] {
        socket.send(Message::binary([&[channel][..], &port.to_le_bytes()].concat())).await.ok()?;
    }
    let (mut pod, mut buffer) = (TcpStream::connect(("127.0.0.1", port)).await.ok()?, [0; 4096]);
    loop {
        tokio::select! {
            message = socket.next() => pod.write_all(message?.ok()?.into_data().get(1..)?).await.ok()?,
            read = pod.read(&mut buffer) => {
                let read = read.ok().filter(|read| *read > 0)?;
                socket.send(Message::binary([&[0], &buffer[..read]].concat())).await.ok()?;
            }
        }
    }
}
