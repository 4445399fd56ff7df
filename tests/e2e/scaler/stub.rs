//! A web server on loopback that plays webhooks, module hosts and metrics adapters.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::rig::{Identity, background};

#[derive(Default)]
struct Script {
    /// By path; none is a request that hangs. Any other path is not found.
    replies: HashMap<String, Option<Vec<u8>>>,
    /// The code and the location, by path.
    redirects: HashMap<String, (u16, String)>,
    requests: Vec<(Uri, Value)>,
}

pub(super) struct Stub {
    pub(super) port: u16,
    scheme: &'static str,
    script: Arc<Mutex<Script>>,
}

impl Stub {
    pub(super) fn start(tls: Option<&Identity>) -> Self {
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = Arc::clone(&script);
        let router = axum::Router::new().fallback(async move |uri: Uri, body: String| {
            let path = uri.path().to_owned();
            let reply = shared.lock().replies.get(&path).cloned();
            shared.lock().requests.push((uri, serde_json::from_str(&body).unwrap_or_default()));
            if let Some((code, to)) = shared.lock().redirects.get(&path).cloned() {
                return (StatusCode::from_u16(code).unwrap(), [(LOCATION, to)]).into_response();
            }
            match reply {
                Some(Some(body)) => body.into_response(),
                Some(None) => std::future::pending().await,
                None => StatusCode::NOT_FOUND.into_response(),
            }
        });
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let acceptor = tls.map(acceptor);
        background().spawn(async move {
            let listener = TcpListener::from_std(listener).unwrap();
            let Some(acceptor) = acceptor else {
                return axum::serve(listener, router).await.unwrap();
            };
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, service) =
                    (acceptor.accept(stream), TowerToHyperService::new(router.clone()));
                tokio::spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    Builder::new(TokioExecutor::new()).serve_connection(stream, service).await.ok()
                });
            }
        });
        Self { port, scheme: if tls.is_some() { "https" } else { "http" }, script }
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("{}://localhost:{}{path}", self.scheme, self.port)
    }

    pub(super) fn answer(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.script.lock().replies.insert(path.to_owned(), Some(body.into()));
    }

    pub(super) fn redirect(&self, path: &str, code: u16, to: &str) {
        self.script.lock().redirects.insert(path.to_owned(), (code, to.to_owned()));
    }

    pub(super) fn hang(&self, path: &str) {
        self.script.lock().replies.insert(path.to_owned(), None);
    }

    /// The URIs and JSON bodies of the requests for this path, oldest first.
    pub(super) fn requests(&self, path: &str) -> Vec<(Uri, Value)> {
        self.script.lock().requests.iter().filter(|(uri, _)| uri.path() == path).cloned().collect()
    }
}

fn acceptor(identity: &Identity) -> TlsAcceptor {
    let cert = CertificateDer::from_pem_slice(identity.cert.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(config.with_single_cert(vec![cert], key).unwrap()).into()
}
