//! Where and how the service listens.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::BoolishValueParser;
use fleetnode_core::time::parse_duration;

use crate::failure::Failure;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Serving")]
pub(crate) struct ServeFlags {
    /// Where cluster-autoscaler reaches fleetnode, in plugin mode
    #[arg(long, env = "FLEETNODE_GRPC_ADDRESS", default_value = "127.0.0.1:8086")]
    #[arg(value_name = "IP:PORT", value_parser = listen_address)]
    pub(super) grpc_address: SocketAddr,
    /// Where /healthz, /readyz and /metrics are served, and to callers on loopback the page, /why, /plan and /nodes
    #[arg(long, env = "FLEETNODE_HTTP_ADDRESS", default_value = "127.0.0.1:8087")]
    #[arg(value_name = "IP:PORT", value_parser = listen_address)]
    pub(super) http_address: SocketAddr,
    /// Name fleets in /metrics to every caller, and not only on loopback
    #[arg(long, env = "FLEETNODE_METRICS_FLEET_NAMES", value_parser = BoolishValueParser::new())]
    pub(crate) metrics_fleet_names: bool,
    /// The gRPC server's certificate chain (PEM); the three TLS files are reloaded when they change
    #[arg(long, env = "FLEETNODE_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The private key of that certificate (PEM)
    #[arg(long, env = "FLEETNODE_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The authorities, one of which must have signed a client's certificate (PEM)
    #[arg(long, env = "FLEETNODE_TLS_CLIENT_CA", value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// Allow gRPC without TLS off loopback: whoever reaches the port can add and remove nodes
    #[arg(long, env = "FLEETNODE_INSECURE", value_parser = BoolishValueParser::new())]
    insecure: bool,
    /// Require an address at which other replicas reach this one; a run that writes always holds the Lease
    #[arg(long, env = "FLEETNODE_LEADER_ELECT", value_parser = BoolishValueParser::new())]
    leader_elect: bool,
    /// How long the other replicas wait for a leader that has gone silent
    #[arg(long, env = "FLEETNODE_LEASE_DURATION", default_value = "15s")]
    #[arg(value_name = "DURATION", value_parser = lease_duration)]
    pub(crate) lease_duration: Duration,
    /// The IP at which other replicas reach this one [default: that of --grpc-address]
    #[arg(long, env = "FLEETNODE_ADVERTISE_IP", value_name = "IP")]
    advertise_ip: Option<IpAddr>,
}

impl ServeFlags {
    /// The certificate, key and client authorities; `None` where plaintext is allowed.
    pub(super) fn tls_files(&self) -> Result<Option<[&Path; 3]>, Failure> {
        const ALL: &str = "--tls-cert, --tls-key and --tls-client-ca";
        let loopback = self.grpc_address.ip().to_canonical().is_loopback();
        match [&self.tls_cert, &self.tls_key, &self.tls_client_ca].map(Option::as_deref) {
            [Some(cert), Some(key), Some(client_ca)] => Ok(Some([cert, key, client_ca])),
            [None, None, None] if loopback || self.insecure => Ok(None),
            [None, None, None] => Err(Failure::Input(format!(
                "--grpc-address {} is not on loopback, and whoever reaches it could remove nodes; \
                 give {ALL}, or --insecure",
                self.grpc_address
            ))),
            _ => Err(Failure::Input(format!("gRPC has mutual TLS or none; give all of {ALL}"))),
        }
    }

    /// The IP to which a standby forwards calls while this replica leads, if one is known.
    pub(super) fn advertised_ip(&self) -> Result<Option<IpAddr>, Failure> {
        let ip = self.advertise_ip.unwrap_or(self.grpc_address.ip());
        if self.leader_elect && ip.is_unspecified() {
            return Err(Failure::Input(format!(
                "other replicas cannot reach a leader at {ip}; set --advertise-ip to the pod's IP"
            )));
        }
        Ok(Some(ip).filter(|ip| !ip.is_unspecified()))
    }
}

/// Reads `IP:PORT`, `localhost:PORT`, or Go's `:PORT` for every interface.
pub(crate) fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.trim().split_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}").parse(),
        Some(("localhost", port)) => format!("127.0.0.1:{port}").parse(),
        _ => text.trim().parse(),
    };
    address.map_err(|_| "write an IP address and a port, like 127.0.0.1:8086 or [::]:8086")
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let span = parse_duration(text).map_err(|error| error.to_string())?;
    if !(5..=600).contains(&span.as_secs()) || span.subsec_nanos() != 0 {
        return Err("give whole seconds, from 5s to 10m".to_owned());
    }
    Ok(span)
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn parse(line: &str) -> Result<ServeFlags, clap::Error> {
        let command = ServeFlags::augment_args(Command::new("run").no_binary_name(true));
        ServeFlags::from_arg_matches(&command.try_get_matches_from(line.split_whitespace())?)
    }

    fn tls(line: &str) -> Result<bool, Failure> {
        parse(line).unwrap().tls_files().map(|files| files.is_some())
    }

    #[test]
    fn plaintext_is_for_loopback_unless_asked_for() {
        for address in ["127.0.0.1:1", "127.8.8.8:1", "localhost:1", "[::1]:1"] {
            assert_eq!(tls(&format!("--grpc-address {address}")), Ok(false), "{address}");
        }
        for address in ["0.0.0.0:1", ":1", "[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1"] {
            let line = format!("--grpc-address {address}");
            assert!(matches!(tls(&line), Err(Failure::Input(why)) if why.contains("--insecure")));
            assert_eq!(tls(&format!("{line} --insecure")), Ok(false));
            assert_eq!(
                tls(&format!("{line} --tls-cert a --tls-key b --tls-client-ca c")),
                Ok(true)
            );
        }
    }

    #[test]
    fn part_of_the_tls_files_never_means_plaintext() {
        for line in ["--tls-cert a --tls-key b", "--tls-client-ca c --insecure"] {
            assert!(matches!(tls(line), Err(Failure::Input(_))), "{line}");
        }
    }

    #[test]
    fn a_leader_needs_an_address_that_others_can_reach() {
        let ip = |line| parse(line).unwrap().advertised_ip().map(|ip| ip.unwrap().to_string());
        assert_eq!(parse("--grpc-address :1").unwrap().advertised_ip(), Ok(None));
        assert_eq!(ip("--leader-elect").unwrap(), "127.0.0.1");
        assert!(ip("--leader-elect --grpc-address :1").is_err());
        assert_eq!(
            ip("--leader-elect --grpc-address :1 --advertise-ip fd00::1").unwrap(),
            "fd00::1"
        );
    }

    #[test]
    fn refuses_malformed_values() {
        for line in ["--grpc-address 8086", "--http-address host:1", "--lease-duration 1s"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
