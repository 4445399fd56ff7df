//! From a kubeconfig to a client's settings, with the proxy that kubectl would use.
//!
//! kube's own loader applies NO_PROXY to `proxy-url` and not to subdomains, sends loopback through
//! the proxy, and fails on an empty entry in NO_PROXY.

use std::error::Error;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;
use kube::config::Kubeconfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// The settings of the file's current context.
pub(super) fn settings(file: Kubeconfig) -> Result<Config, Box<dyn Error>> {
    let name = file.current_context.ok_or("it has no current-context")?;
    let context = file.contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context);
    let context = context.ok_or_else(|| format!("it has no context {name:?}"))?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster);
    let cluster = cluster.and_then(|it| it.cluster);
    let cluster = cluster.ok_or_else(|| format!("it has no cluster {:?}", context.cluster))?;
    let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());

    let server = cluster.server.as_deref().ok_or("its cluster has no server")?;
    let mut config = Config::new(server.parse().map_err(|error| format!("server: {error}"))?);
    config.auth_info = user.and_then(|it| it.auth_info).unwrap_or_default();
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some((&cluster).try_into()?);
    }
    let authorities = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) => Some(BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""))?),
        (None, Some(path)) => Some(std::fs::read(path).map_err(|e| format!("{path}: {e}"))?),
        (None, None) => None,
    };
    if let Some(pem) = authorities {
        let each = CertificateDer::pem_slice_iter(&pem).map(|der| der.map(|der| der.to_vec()));
        config.root_cert = Some(each.collect::<Result<_, _>>()?);
    }
    let variable = |name: &str| std::env::var(name).ok();
    config.proxy_url = proxy(&config.cluster_url, cluster.proxy_url, variable)?;
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    Ok(config)
}

/// `proxy-url` always holds. Without it, the variables decide as they do in Go.
fn proxy(
    server: &Uri,
    proxy_url: Option<String>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, String> {
    let set = |name: &str| {
        let cases = [name.to_owned(), name.to_lowercase()];
        cases.iter().filter_map(|name| variable(name)).find(|value| !value.is_empty())
    };
    let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let (source, url) = match (proxy_url.filter(|url| !url.is_empty()), set(name)) {
        (Some(url), _) => ("proxy-url", url),
        (None, Some(url)) if !exempt(server, &set("NO_PROXY").unwrap_or_default()) => (name, url),
        (None, _) => return Ok(None),
    };
    let url = if url.contains("://") { url } else { format!("http://{url}") };
    let url = url.parse::<Uri>().ok();
    let known =
        |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    // The URL is not shown, since it may hold a password.
    url.filter(known).map(Some).ok_or(format!("{source} is not an http, https or socks5 URL"))
}

fn exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        return true;
    }
    let usual = if server.scheme_str() == Some("http") { 80 } else { 443 };
    let port = format!(":{}", server.port_u16().unwrap_or(usual));
    // The matcher knows neither ports nor `*.`.
    let entries = no_proxy.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let entries = entries.map(|entry| match entry.strip_suffix(&port).unwrap_or(entry) {
        "*" => "*,0.0.0.0/0,::/0",
        entry => entry.trim_start_matches('*').trim_matches(['[', ']']),
    });
    let matcher = Matcher::builder().all("http://proxy").no(Vec::from_iter(entries).join(","));
    matcher.build().intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, proxy_url: Option<&str>, no_proxy: &str) -> Option<String> {
        let variable = |name: &str| match name {
            "https_proxy" => Some("proxy.test:3128".to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        let url = proxy(&server.parse().unwrap(), proxy_url.map(Into::into), variable);
        url.unwrap().map(|url| url.to_string())
    }

    #[test]
    fn the_variables_decide_as_in_kubectl() {
        let (named, numbered) = ("https://api.eks.test", "https://10.1.2.3:6443");
        for (server, no_proxy) in
            [(named, ""), (named, "ks.test,eks.test:80"), (numbered, "10.1.2.4")]
        {
            assert_eq!(chosen(server, None, no_proxy).unwrap(), "http://proxy.test:3128/");
        }
        for (server, no_proxy) in [
            (named, "eks.test"),
            (named, ", other, .eks.test,"),
            (named, "*.eks.test"),
            (named, "api.eks.test:443"),
            (numbered, "*"),
            (numbered, "10.0.0.0/8"),
            (numbered, "10.1.2.3:6443"),
            ("https://127.0.0.1:6443", ""),
            ("https://[::1]:6443", ""),
            ("https://localhost", ""),
            ("http://api.eks.test", ""),
        ] {
            assert_eq!(chosen(server, None, no_proxy), None, "{server} under {no_proxy:?}");
        }
    }

    #[test]
    fn the_kubeconfigs_own_proxy_always_holds() {
        let url = chosen("https://127.0.0.1", Some("socks5://127.0.0.1:1080"), "*");
        assert_eq!(url.unwrap(), "socks5://127.0.0.1:1080/");
        let error = proxy(&Uri::default(), Some("ftp://me:secret@a".into()), |_| None).unwrap_err();
        assert!(error.starts_with("proxy-url is not") && !error.contains("secret"));
    }
}
