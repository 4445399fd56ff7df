//! TLS from PEM files, which are read again for each new connection.

mod peers;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ServerConfig};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::failure::Failure;
use peers::Peers;

/// Several times the largest bundle of public authorities.
const MOST_BYTES: u64 = 1 << 20;
/// Refused handshakes are logged at most this often.
const QUIET: Duration = Duration::from_secs(10);

/// A server's certificate and, for mutual TLS, the authorities of its clients.
#[derive(Clone)]
pub(crate) struct Tls(Arc<Shared>);

struct Shared {
    files: Files,
    loaded: Mutex<Loaded>,
    refused_at: Mutex<Option<Instant>>,
}

struct Files {
    cert: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
}

/// The content of each of the [`Files`].
type Contents = (Vec<u8>, Vec<u8>, Option<Vec<u8>>);

struct Loaded {
    /// What the latest reading gave, usable or not.
    read: Result<Contents, String>,
    /// From the latest usable reading.
    configs: Configs,
}

#[derive(Clone)]
struct Configs {
    server: Arc<ServerConfig>,
    /// For calls to another replica; only with mutual TLS.
    client: Option<Arc<ClientConfig>>,
}

impl Tls {
    /// Reads the files for the first time. Without `client_ca`, any client may connect.
    pub(crate) async fn load(
        cert: &Path,
        key: &Path,
        client_ca: Option<&Path>,
    ) -> Result<Self, Failure> {
        let files =
            Files { cert: cert.into(), key: key.into(), client_ca: client_ca.map(Into::into) };
        let contents = files.read().await.map_err(Failure::Input)?;
        let configs = files.parse(&contents).map_err(Failure::Input)?;
        let loaded = Mutex::new(Loaded { read: Ok(contents), configs });
        Ok(Self(Arc::new(Shared { files, loaded, refused_at: Mutex::default() })))
    }

    pub(super) async fn accept(
        &self,
        stream: TcpStream,
    ) -> io::Result<server::TlsStream<TcpStream>> {
        TlsAcceptor::from(self.current().await.server).accept(stream).await
    }

    /// Greets another replica.
    pub(super) async fn connect(
        &self,
        stream: TcpStream,
    ) -> io::Result<client::TlsStream<TcpStream>> {
        let config = self.current().await.client.ok_or_else(|| io::Error::other("no client CA"))?;
        TlsConnector::from(config).connect(stream.peer_addr()?.ip().into(), stream).await
    }

    /// Logs a failed handshake, without letting a stranger fill the log.
    pub(super) fn note_refusal(&self, peer: SocketAddr, error: &io::Error) {
        let mut refused_at = self.0.refused_at.lock();
        if refused_at.is_none_or(|at| at.elapsed() >= QUIET) {
            *refused_at = Some(Instant::now());
            tracing::warn!("no TLS session with {peer}: {error}; check both sides' certificates");
        }
    }

    async fn current(&self) -> Configs {
        let files = &self.0.files;
        let read = files.read().await;
        let mut loaded = self.0.loaded.lock();
        if read != loaded.read {
            match read.clone().and_then(|contents| files.parse(&contents)) {
                Ok(configs) => {
                    tracing::info!("reloaded the certificate {}", files.cert.display());
                    loaded.configs = configs;
                }
                // As when a new certificate is in place before its key.
                Err(error) => tracing::warn!("keeping the previous certificate: {error}"),
            }
            loaded.read = read;
        }
        loaded.configs.clone()
    }
}

impl Files {
    async fn read(&self) -> Result<Contents, String> {
        let client_ca = match &self.client_ca {
            Some(path) => Some(read_pem(path).await?),
            None => None,
        };
        Ok((read_pem(&self.cert).await?, read_pem(&self.key).await?, client_ca))
    }

    fn parse(&self, (cert, key, client_ca): &Contents) -> Result<Configs, String> {
        let (cert_file, key_file) = (self.cert.display(), self.key.display());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let chain = certificates(&self.cert, cert)?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| format!("{key_file} holds no private key; give one in unencrypted PEM"))?;
        let own = CertifiedKey::from_der(chain.clone(), key, &provider).map_err(|error| {
            format!("{cert_file} and {key_file} are not a certificate and its key: {error}")
        })?;
        let own = Arc::new(SingleCertAndKey::from(own));
        let peers = self.client_ca.as_ref().zip(client_ca.as_ref()).map(|(path, pem)| {
            Peers::new(chain.into_iter().next(), certificates(path, pem)?, provider.clone())
                .map_err(|error| format!("{} holds an unusable authority: {error}", path.display()))
        });
        Configs::new(own, peers.transpose()?.map(Arc::new), provider).map_err(|e| e.to_string())
    }
}

impl Configs {
    fn new(
        own: Arc<SingleCertAndKey>,
        peers: Option<Arc<Peers>>,
        provider: Arc<rustls::crypto::CryptoProvider>,
    ) -> Result<Self, rustls::Error> {
        let server = ServerConfig::builder_with_provider(provider.clone());
        let server = server.with_safe_default_protocol_versions()?;
        let mut server = match peers.clone() {
            Some(peers) => server.with_client_cert_verifier(peers),
            None => server.with_no_client_auth(),
        }
        .with_cert_resolver(own.clone());
        server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];

        let client = ClientConfig::builder_with_provider(provider);
        let client = client.with_safe_default_protocol_versions()?;
        let client = peers.map(|peers| {
            let client = client.dangerous().with_custom_certificate_verifier(peers);
            let mut client = client.with_client_cert_resolver(own);
            client.alpn_protocols = vec![b"h2".into()];
            Arc::new(client)
        });
        Ok(Self { server: Arc::new(server), client })
    }
}

async fn read_pem(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = async {
        tokio::fs::File::open(path).await?.take(MOST_BYTES + 1).read_to_end(&mut bytes).await
    };
    match read.await {
        Ok(length) if length as u64 > MOST_BYTES => {
            Err(format!("{} is over 1 MiB, too large for a PEM file", path.display()))
        }
        // An editor's byte-order mark would hide the first line.
        Ok(_) => Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec()),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

fn certificates(path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| format!("{} holds no whole certificate; give one in PEM", path.display()))
}
