//! HTTP requests to an address that a policy names, limited in time and size.

use std::net::IpAddr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fleetnode_core::policy::{Endpoint, Invalid};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, RequestBuilder, StatusCode, Url, redirect};
use serde_json::Value;

use super::api::root_cause;

/// As in Agones.
const TIME_LIMIT: Duration = Duration::from_secs(15);

const OFF_LIMITS: &str = "link-local addresses are refused, since AWS serves credentials there";

/// Whether instance metadata or pod identity may be served there. Whoever can write a FleetScaler
/// must not reach them with fleetnode's identity.
fn is_off_limits(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || matches!(address.segments(), [0xfd00, 0xec2, ..])
        }
    }
}

/// The system's resolver, without the names that lead off limits.
struct Guarded;

impl Resolve for Guarded {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if found.iter().any(|address| is_off_limits(address.ip())) {
                return Err(OFF_LIMITS.into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

fn url(endpoint: &Endpoint) -> Result<Url, Invalid> {
    let field = if endpoint.service.is_some() { "service" } else { "url" };
    let url = Url::parse(&endpoint.address());
    let url =
        url.map_err(|error| Invalid::new(field, format!("is not a valid address: {error}")))?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host.parse().is_ok_and(is_off_limits) {
        return Err(Invalid::new(field, OFF_LIMITS));
    }
    Ok(url)
}

fn roots(endpoint: &Endpoint) -> Result<Option<Vec<Certificate>>, Invalid> {
    let read = |bundle: &str| {
        let pem = STANDARD.decode(bundle.split_whitespace().collect::<String>()).ok();
        let roots = pem.and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
        let roots = roots.filter(|roots| !roots.is_empty());
        roots.ok_or_else(|| Invalid::new("caBundle", "is not the base64 of PEM certificates"))
    };
    endpoint.roots().map(read).transpose()
}

pub(super) fn check(endpoint: &Endpoint) -> Result<(), Invalid> {
    url(endpoint).and(roots(endpoint)).map(drop)
}

/// A client for one endpoint.
pub(super) struct Caller {
    client: Client,
    url: Url,
}

impl Caller {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self, String> {
        let url = url(endpoint).map_err(|invalid| invalid.to_string())?;
        let mut client = Client::builder()
            .timeout(TIME_LIMIT)
            .redirect(redirect::Policy::none())
            .dns_resolver(Guarded);
        if endpoint.service.is_some() {
            client = client.no_proxy();
        }
        let roots = roots(endpoint).map_err(|invalid| invalid.to_string())?;
        // Plain HTTP must work where the system has no certificates.
        if roots.is_some() || url.scheme() == "http" {
            client = client.tls_certs_only(roots.unwrap_or_default());
        }
        Ok(Self { client: client.build().map_err(|error| root_cause(&error))?, url })
    }

    pub(super) async fn get(&self, limit: usize) -> Result<Vec<u8>, String> {
        self.fetch(self.client.get(self.url.clone()), limit).await
    }

    pub(super) async fn post(&self, body: &Value, limit: usize) -> Result<Vec<u8>, String> {
        self.fetch(self.client.post(self.url.clone()).json(body), limit).await
    }

    async fn fetch(&self, request: RequestBuilder, limit: usize) -> Result<Vec<u8>, String> {
        // The rest of the URL may hold a token, and messages end up in Events and logs.
        let server = self.url.origin().ascii_serialization();
        let failed = |error: reqwest::Error| match error.is_timeout() {
            true => format!("{server} gave no answer in {}s", TIME_LIMIT.as_secs()),
            false => format!("{server}: {}", root_cause(&error)),
        };
        let mut reply = request.send().await.map_err(failed)?;
        if reply.status() != StatusCode::OK {
            return Err(format!("{server} answered {}", reply.status()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > limit {
                return Err(format!("{server} answered with more than {} KiB", limit / 1024));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_addresses_are_off_limits() {
        for (address, refused) in [
            ("169.254.0.1", true),
            ("::ffff:169.254.0.1", true),
            ("fe80::1", true),
            ("fd00:ec2::1", true),
            ("10.0.0.1", false),
            ("127.0.0.1", false),
            ("fd12::1", false),
        ] {
            assert_eq!(is_off_limits(address.parse().unwrap()), refused, "{address}");
        }
    }
}
