//! HTTP requests to an address that a policy names, limited in time, size and reach.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use fleetnode_core::policy::{Endpoint, Invalid};
use http::header::{LOCATION, USER_AGENT};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, StatusCode, Url, redirect};
use rustls::ClientConfig;
use serde_json::Value;

use super::{Failure, tls};
use crate::kubernetes::api::root_cause;

/// As in Agones.
const TIME_LIMIT: Duration = Duration::from_secs(15);
const MOST_REQUESTS: usize = 10;

/// The `User-Agent` of every request that a policy makes.
const AGENT: &str = "fleetnode-policy";

const OFF_LIMITS: &str = "link-local addresses are refused, since AWS serves credentials there";

/// Keeps policies out of fleetnode's listeners. A list of addresses could not: a name, a redirect,
/// a Service or a proxy may lead to this replica or to another.
pub(crate) async fn refuse_policies(request: Request, next: Next) -> Response {
    if request.headers().get_all(USER_AGENT).iter().any(|agent| agent == AGENT) {
        return StatusCode::FORBIDDEN.into_response();
    }
    next.run(request).await
}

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

/// Checks a URL's own address. That of a name is checked when it is resolved.
fn allowed(url: Url) -> Result<Url, &'static str> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host.parse().is_ok_and(is_off_limits) { Err(OFF_LIMITS) } else { Ok(url) }
}

fn allowed_addresses(found: Vec<SocketAddr>) -> Result<Addrs, &'static str> {
    let refused = found.iter().any(|address| is_off_limits(address.ip()));
    if refused { Err(OFF_LIMITS) } else { Ok(Box::new(found.into_iter())) }
}

/// The system's resolver, without the names that lead off limits.
struct Guarded;

impl Resolve for Guarded {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            Ok(allowed_addresses(tokio::net::lookup_host((name.as_str(), 0)).await?.collect())?)
        })
    }
}

fn redirected(from: &Url, location: &str) -> Result<Url, &'static str> {
    allowed(from.join(location).map_err(|_| "a redirect has no valid location")?)
}

fn read(endpoint: &Endpoint) -> Result<(Url, Option<ClientConfig>), Invalid> {
    let field = if endpoint.service.is_some() { "service" } else { "url" };
    let url = Url::parse(&endpoint.address())
        .map_err(|error| Invalid::new(field, format!("is not a valid address: {error}")))?;
    let not_pem = || Invalid::new("caBundle", "is not the base64 of PEM certificates");
    let tls = endpoint.roots().map(|bundle| tls::trusting(bundle).ok_or_else(not_pem));
    Ok((allowed(url).map_err(|cause| Invalid::new(field, cause))?, tls.transpose()?))
}

pub(in crate::scaler) fn check(endpoint: &Endpoint) -> Result<(), Invalid> {
    read(endpoint).map(drop)
}

/// A client for one endpoint.
pub(super) struct Caller {
    client: Client,
    url: Url,
}

impl Caller {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self, String> {
        let (url, tls) = read(endpoint).map_err(|invalid| invalid.to_string())?;
        // Agones uses no proxy either, and one would resolve names past the guard.
        let builder = || {
            let builder = Client::builder().no_proxy().dns_resolver(Guarded);
            builder.user_agent(AGENT).redirect(redirect::Policy::none())
        };
        let client = match tls {
            Some(tls) => builder().tls_backend_preconfigured(tls).build(),
            // Plain HTTP must work where the system has no certificates.
            None => builder().build().or_else(|_| builder().tls_certs_only([]).build()),
        };
        Ok(Self { client: client.map_err(|error| root_cause(&error))?, url })
    }

    /// Posts `body`, or gets the address if there is none.
    pub(super) async fn fetch(
        &self,
        body: Option<&Value>,
        limit: usize,
    ) -> Result<Vec<u8>, Failure> {
        // The rest of the URL may hold a token, and messages end up in Events and logs.
        let server = self.url.origin().ascii_serialization();
        match tokio::time::timeout(TIME_LIMIT, self.follow(body, limit)).await {
            Ok(Ok(body)) => Ok(body),
            Ok(Err(Failure::Public(cause))) => Err(Failure::Public(format!("{server}: {cause}"))),
            Ok(Err(Failure::Private(cause))) => Err(Failure::Private(format!("{server}: {cause}"))),
            Err(_) => Err(Failure::Public(format!(
                "{server} gave no answer in {}s",
                TIME_LIMIT.as_secs()
            ))),
        }
    }

    /// Follows redirects as Go's client does. reqwest's own way would not say which request failed.
    async fn follow(&self, mut body: Option<&Value>, limit: usize) -> Result<Vec<u8>, Failure> {
        let private = |error: reqwest::Error| Failure::Private(root_cause(&error.without_url()));
        let mut url = self.url.clone();
        for made in 0..MOST_REQUESTS {
            let request = match body {
                Some(body) => self.client.post(url.clone()).json(body),
                None => self.client.get(url.clone()),
            };
            let mut reply = request.send().await.map_err(|error| match made {
                0 if error.is_connect() => Failure::Public(root_cause(&error)),
                _ => private(error),
            })?;
            let location = reply.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            match (reply.status().as_u16(), location) {
                (200, _) => {}
                (code @ (301..=303 | 307 | 308), Some(location)) => {
                    url = redirected(&url, location).map_err(|it| Failure::Private(it.into()))?;
                    body = body.filter(|_| code >= 307);
                    continue;
                }
                _ => return Err(Failure::Private(format!("it answered {}", reply.status()))),
            }
            let mut bytes = Vec::new();
            while let Some(chunk) = reply.chunk().await.map_err(private)? {
                if bytes.len() + chunk.len() > limit {
                    return Err(Failure::Private(format!(
                        "it answered with more than {} KiB",
                        limit / 1024
                    )));
                }
                bytes.extend_from_slice(&chunk);
            }
            return Ok(bytes);
        }
        Err(Failure::Private(format!("it redirected {MOST_REQUESTS} times")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing is sent here: these are the checks that come before any connection.
    #[test]
    fn link_local_addresses_are_off_limits_as_a_url_a_redirect_or_a_names_address() {
        let from = Url::parse("http://sizer.test/").unwrap();
        for (host, refused) in [
            ("169.254.0.1", true),
            ("[::ffff:169.254.0.1]", true),
            ("[fe80::1]", true),
            ("[fd00:ec2::1]", true),
            ("10.0.0.1", false),
            ("127.0.0.1", false),
            ("[fd12::1]", false),
        ] {
            let endpoint = serde_json::json!({"url": format!("http://{host}/")});
            assert_eq!(
                check(&serde_json::from_value(endpoint).unwrap()).is_err(),
                refused,
                "{host}"
            );
            assert_eq!(redirected(&from, &format!("//{host}/a")).is_err(), refused, "{host}");
            let found = ["10.0.0.2:80", &format!("{host}:80")].map(|it| it.parse().unwrap());
            assert_eq!(allowed_addresses(found.into()).is_err(), refused, "{host}");
        }
        for respelt in ["http://2851995649/", "http://0xa9.0xfe.0.1/"] {
            assert_eq!(redirected(&from, respelt), Err(OFF_LIMITS), "{respelt}");
        }
    }
}
